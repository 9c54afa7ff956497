//! The `sqs:` list.

use std::collections::HashSet;

use url::Url;

use super::{Common, FromText, Glob, Setting, SystemSettings, variable};
use crate::model::{Name, System};

/// At most $43.20 a month. It covers 500 healthy non-empty queues, or 100 late ones.
const CLOUDWATCH_METRICS_PER_HOUR: u64 = 6000;
const IN_FLIGHT_QUOTA: u64 = 120_000;
const LONGEST_QUEUE_NAME: usize = 80;
const LONGEST_QUEUE_URL: usize = 512;

source_settings! {
    /// The Amazon SQS queues of one region and account.
    #[schemars(rename = "Sqs")]
    min_interval = 60;
    /// Such as `eu-west-1`, `us-gov-west-1` or `cn-north-1`.
    region: Setting<Region>,
    /// A profile of the AWS configuration files, in place of the default credentials.
    profile: Option<Setting<String>>,
    /// A role to assume, usually in another account.
    role_arn: Option<Setting<RoleArn>>,
    /// The external id that the role's trust policy demands.
    external_id: Option<Setting<String>>,
    /// Only for emulators. It serves SQS, CloudWatch and STS.
    endpoint_url: Option<Setting<Url>>,
    /// Lists only the queues whose names start with this. Letter case matters.
    prefix: Option<Setting<String>>,
    /// The queues to watch, in place of a listing and the right to it.
    queue_urls: Option<Vec<Setting<QueueUrl>>>,
    /// Globs of the queues that serve as dead-letter queues, in place of the usual names.
    dead_letter_queues: Option<Vec<Setting<Glob>>>,
    /// Whether to read age and flow from CloudWatch. Default true.
    cloudwatch: Option<Setting<bool>>,
    /// The budget of billed CloudWatch metrics. Default 6000, which is $43.20 a month at most.
    cloudwatch_metrics_per_hour: Option<Setting<u64>>,
    /// The queue tag that names the owner, where no `queues:` entry does.
    owner_tag: Option<Setting<String>>,
    /// The messages that one queue may have in flight, if AWS has raised it. Default 120000.
    in_flight_quota: Option<Setting<u64>>,
}

impl Settings {
    pub fn region(&self) -> &str {
        &self.region.0.0
    }

    pub fn profile(&self) -> Option<&str> {
        text(&self.profile)
    }

    pub fn role_arn(&self) -> Option<&str> {
        self.role_arn.as_deref().map(|arn| arn.0.as_str())
    }

    pub fn external_id(&self) -> Option<&str> {
        text(&self.external_id)
    }

    pub fn endpoint_url(&self) -> Option<&str> {
        self.endpoint_url.as_deref().map(|url| url.as_str().trim_end_matches('/'))
    }

    pub fn prefix(&self) -> Option<&str> {
        text(&self.prefix)
    }

    pub fn lists_queues(&self) -> bool {
        self.queue_urls.is_none()
    }

    pub fn queue_urls(&self) -> impl Iterator<Item = &QueueUrl> {
        self.queue_urls.iter().flatten().map(|url| &url.0)
    }

    pub fn cloudwatch(&self) -> bool {
        self.cloudwatch.as_ref().is_none_or(Setting::value)
    }

    pub fn cloudwatch_metrics_per_hour(&self) -> u64 {
        self.cloudwatch_metrics_per_hour
            .as_ref()
            .map_or(CLOUDWATCH_METRICS_PER_HOUR, Setting::value)
    }

    pub fn owner_tag(&self) -> Option<&str> {
        text(&self.owner_tag)
    }

    pub fn in_flight_quota(&self) -> u64 {
        self.in_flight_quota.as_ref().map_or(IN_FLIGHT_QUOTA, Setting::value)
    }

    fn check_queue_urls(&self) -> Result<(), String> {
        if self.queue_urls.as_ref().is_some_and(Vec::is_empty) {
            return Err("an empty `queue_urls` would watch nothing; leave it out to list".into());
        }
        if self.prefix.is_some() && !self.lists_queues() {
            return Err("`prefix` narrows a listing, which `queue_urls` replaces; keep one".into());
        }
        let mut names = HashSet::new();
        for QueueUrl { name, region, .. } in self.queue_urls() {
            if !names.insert(name) {
                return Err(format!(
                    "two `queue_urls` end in `{name}`; remove one, or give it its own source"
                ));
            }
            if let Some(region) = region.as_ref().filter(|region| *region != self.region()) {
                return Err(format!(
                    "the queue `{name}` is in {region}, not in {}; give each region its own source",
                    self.region()
                ));
            }
        }
        Ok(())
    }
}

fn text(setting: &Option<Setting<String>>) -> Option<&str> {
    setting.as_deref().map(String::as_str)
}

impl SystemSettings for Settings {
    fn check(&self) -> Result<Common, String> {
        self.check_queue_urls()?;
        if self.external_id.is_some() && self.role_arn.is_none() {
            return Err("`external_id` is for assuming a role; add `role_arn` or remove it".into());
        }
        if self.prefix().is_some_and(|prefix| !is_queue_name(prefix)) {
            return Err("`prefix` is the plain start of a name; put patterns in `include`".into());
        }
        if self.endpoint_url.as_deref().is_some_and(|url| !is_plain_http(url)) {
            return Err("write `endpoint_url` as http://HOST:PORT or https://HOST".into());
        }
        Ok(Common {
            dead_letter_queues: self.dead_letter_queues.clone(),
            ..self.shared(System::Sqs)
        })
    }

    fn from_variables() -> Result<Option<serde_json::Value>, String> {
        let Some(region) = variable("QUEUEWATCH_SQS_REGION") else { return Ok(None) };
        let Region(region) = Region::from_text(&region)
            .map_err(|problem| format!("QUEUEWATCH_SQS_REGION: {problem}"))?;
        Ok(Some(serde_json::json!({"name": region, "region": region})))
    }
}

fn is_plain_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https") && !url.authority().contains('@')
}

pub fn is_queue_name(name: &str) -> bool {
    (1..=LONGEST_QUEUE_NAME).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

/// The end of a queue's URL, whose host has had three forms over the years.
pub fn queue_name(url: &str) -> Option<&str> {
    let (_, name) = url.rsplit_once('/')?;
    (url.len() <= LONGEST_QUEUE_URL && is_queue_name(name)).then_some(name)
}

fn is_account(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[derive(Clone, Debug, PartialEq)]
struct Region(String);

impl FromText for Region {
    fn from_text(text: &str) -> Result<Self, String> {
        let shaped = text.len() <= 32
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
            && text.split('-').count() >= 3
            && text.rsplit('-').next().is_some_and(|number| number.parse::<u8>().is_ok());
        let region = shaped.then(|| Self(text.to_ascii_lowercase()));
        region.ok_or("write a region's code, such as eu-west-1".into())
    }
}

#[derive(Clone, Debug, PartialEq)]
struct RoleArn(String);

impl FromText for RoleArn {
    fn from_text(text: &str) -> Result<Self, String> {
        match text.split(':').collect::<Vec<_>>()[..] {
            ["arn", _, "iam", "", account, role]
                if is_account(account) && role.starts_with("role/") =>
            {
                Ok(Self(text.into()))
            }
            _ => {
                Err("write a role's ARN, such as arn:aws:iam::012345678901:role/queuewatch".into())
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct QueueUrl {
    pub url: String,
    pub name: Name,
    pub account: Name,
    /// Where the host shows one.
    region: Option<String>,
}

impl FromText for QueueUrl {
    fn from_text(text: &str) -> Result<Self, String> {
        let parse = || {
            let text = text.trim_end_matches('/');
            let url = Url::parse(text).ok().filter(is_plain_http)?;
            let account = url.path_segments()?.nth_back(1).filter(|part| is_account(part))?;
            let host = url.host_str().filter(|host| host.contains(".amazonaws."));
            let region =
                host.and_then(|host| host.split('.').find_map(|p| Region::from_text(p).ok()));
            Some(Self {
                url: text.into(),
                name: queue_name(text)?.into(),
                account: account.into(),
                region: region.map(|Region(region)| region),
            })
        };
        parse().ok_or(
            "write a queue's URL, such as https://sqs.eu-west-1.amazonaws.com/012345678901/orders"
                .into(),
        )
    }
}
