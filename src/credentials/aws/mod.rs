//! AWS identities: the SDK's default chain or a named profile, and a role on top of either.

mod transport;

use std::error::Error;

use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_credential_types::provider::error::CredentialsError;

pub use transport::{DEFAULT_REPLY_LIMIT, ReplyLimit};

/// Whom to act as, and where. What is left out comes from the SDK's usual variables and files.
#[derive(Clone, Copy, Default)]
pub struct Identity<'a> {
    pub region: Option<&'a str>,
    pub profile: Option<&'a str>,
    pub role_arn: Option<&'a str>,
    pub external_id: Option<&'a str>,
    pub endpoint_url: Option<&'a str>,
}

impl Identity<'_> {
    /// Settings for SDK clients, which fetch credentials on first use and renew them.
    ///
    /// The clients do not retry: their callers do, where retries are counted and bounded.
    pub async fn load(self) -> SdkConfig {
        let region = self.region.map(|region| Region::new(region.to_owned()));
        let mut loader = aws_config::defaults(BehaviorVersion::latest())
            .http_client(transport::shared())
            .retry_config(RetryConfig::disabled());
        if let Some(region) = region.clone() {
            loader = loader.region(region);
        }
        if let Some(url) = self.endpoint_url {
            loader = loader.endpoint_url(url);
        }
        if let Some(profile) = self.profile {
            // The default chain prefers keys in the environment, which would silently point
            // sources with different profiles at one account.
            let context = ProviderConfig::without_region()
                .with_region(region)
                .with_http_client(transport::shared());
            let provider = ProfileFileCredentialsProvider::builder().configure(&context);
            let provider = provider.profile_name(profile).build();
            loader = loader.profile_name(profile).credentials_provider(provider);
        }
        let config = loader.load().await;
        let Some(role_arn) = self.role_arn else { return config };

        let mut role = AssumeRoleProvider::builder(role_arn).session_name("queuewatch");
        if let Some(external_id) = self.external_id {
            role = role.external_id(external_id);
        }
        // A failed renewal makes the SDK wait a minute, and a second try has learnt STS's clock.
        let twice = RetryConfig::standard().with_max_attempts(2);
        let for_sts = config.to_builder().retry_config(twice).build();
        let provider = SharedCredentialsProvider::new(role.configure(&for_sts).build().await);
        config.into_builder().credentials_provider(provider).build()
    }
}

/// Why no credentials could be had, if that is what `error` comes down to.
///
/// The SDK's own text for these can quote a credential endpoint's reply or a helper program's
/// output, so only STS's error code is passed on.
pub fn explain(error: &(dyn Error + 'static)) -> Option<String> {
    let mut causes = causes(error).skip_while(|cause| !cause.is::<CredentialsError>()).peekable();
    let what = match causes.peek()?.downcast_ref()? {
        CredentialsError::CredentialsNotLoaded(_) => {
            "no AWS credentials were found in the environment, a profile, a web identity token, \
             a container endpoint or the instance's role"
        }
        CredentialsError::ProviderTimedOut(_) => "the source of AWS credentials did not answer",
        CredentialsError::InvalidConfiguration(_) => {
            "the AWS profile or credential variables are incomplete or malformed"
        }
        _ => "AWS credentials could not be fetched",
    };
    let code = causes.find_map(|cause| {
        cause.downcast_ref::<aws_smithy_types::error::ErrorMetadata>()?.code().map(str::to_owned)
    });
    Some(match code {
        Some(code) if code == "AccessDenied" => format!(
            "{what}: STS answered AccessDenied; check the sts:AssumeRole right, the role's \
             trust policy and external_id"
        ),
        Some(code) => format!("{what}: STS answered {code:.64}"),
        None => what.to_owned(),
    })
}

/// `error`, its source, that one's source, and so on.
pub fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}
