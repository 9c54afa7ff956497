//! [`Api`] on the official SDK.

mod attributes;
mod clock;
mod errors;
mod metrics;

use std::cell::OnceCell;
use std::collections::HashMap;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_sqs::config::http::HttpRequest;

use super::api::{Api, Attributes, Operation, Page, Query, Reply, Series, Window};
use crate::config::sqs::Settings;
use crate::credentials::aws::{Identity, ReplyLimit};
use clock::AwsClock;
use errors::classify;

/// For a page of 1,000 URLs, or of the 100,800 datapoints that CloudWatch sends at most.
const PAGE_LIMIT: usize = 4 << 20;

/// Clients are made on first use, so an account of empty queues never loads CloudWatch's.
pub struct Sdk {
    settings: Settings,
    clock: AwsClock,
    config: tokio::sync::OnceCell<SdkConfig>,
    sqs: OnceCell<aws_sdk_sqs::Client>,
    cloudwatch: OnceCell<aws_sdk_cloudwatch::Client>,
}

impl Sdk {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            clock: AwsClock::default(),
            config: tokio::sync::OnceCell::new(),
            sqs: OnceCell::new(),
            cloudwatch: OnceCell::new(),
        }
    }

    async fn config(&self) -> &SdkConfig {
        let identity = Identity {
            region: Some(self.settings.region()),
            profile: self.settings.profile(),
            role_arn: self.settings.role_arn(),
            external_id: self.settings.external_id(),
            endpoint_url: self.settings.endpoint_url(),
        };
        // Boxed, or every open request would set aside room for this large future.
        self.config.get_or_init(|| Box::pin(identity.load())).await
    }

    async fn sqs(&self) -> &aws_sdk_sqs::Client {
        let config = self.config().await;
        self.sqs.get_or_init(|| {
            let builder = aws_sdk_sqs::config::Builder::from(config);
            aws_sdk_sqs::Client::from_conf(builder.interceptor(self.clock.clone()).build())
        })
    }

    async fn cloudwatch(&self) -> &aws_sdk_cloudwatch::Client {
        let config = self.config().await;
        self.cloudwatch.get_or_init(|| aws_sdk_cloudwatch::Client::new(config))
    }
}

fn allow_a_page(request: &mut HttpRequest) {
    request.add_extension(ReplyLimit(PAGE_LIMIT));
}

#[async_trait(?Send)]
impl Api for Sdk {
    fn now(&self) -> i64 {
        self.clock.now()
    }

    async fn list_queues(&self, prefix: Option<&str>, token: Option<&str>) -> Reply<Page<String>> {
        let request = (self.sqs().await.list_queues())
            // Without a page size, SQS stops at 1,000 queues and does not say so.
            .max_results(1000)
            .set_queue_name_prefix(prefix.map(Into::into))
            .set_next_token(token.map(Into::into));
        let reply = request.customize().mutate_request(allow_a_page).send().await;
        let reply = reply.map_err(|error| classify(Operation::ListQueues, &error))?;
        Ok(Page { items: reply.queue_urls.unwrap_or_default(), next: reply.next_token })
    }

    async fn attributes(&self, url: &str) -> Reply<Attributes> {
        let request = self.sqs().await.get_queue_attributes().queue_url(url);
        let reply = request.set_attribute_names(Some(attributes::NEEDED.into())).send().await;
        let reply = reply.map_err(|error| classify(Operation::GetQueueAttributes, &error))?;
        Ok(attributes::parse(&reply.attributes.unwrap_or_default(), url.ends_with(".fifo"))?)
    }

    async fn dead_letter_sources(&self, url: &str) -> Reply<Vec<String>> {
        let request = self.sqs().await.list_dead_letter_source_queues().queue_url(url);
        let reply = request.max_results(100).send().await;
        Ok(reply.map_err(|e| classify(Operation::ListDeadLetterSourceQueues, &e))?.queue_urls)
    }

    async fn tags(&self, url: &str) -> Reply<HashMap<String, String>> {
        let reply = self.sqs().await.list_queue_tags().queue_url(url).send().await;
        Ok(reply.map_err(|e| classify(Operation::ListQueueTags, &e))?.tags.unwrap_or_default())
    }

    async fn metric_data(
        &self,
        queries: &[Query],
        window: Window,
        token: Option<&str>,
    ) -> Reply<Page<Series>> {
        let request = metrics::request(self.cloudwatch().await, queries, window);
        let request = request.set_next_token(token.map(Into::into));
        let reply = request.customize().mutate_request(allow_a_page).send().await;
        let reply = reply.map_err(|error| classify(Operation::GetMetricData, &error))?;
        let items = reply.metric_data_results().iter().filter_map(metrics::series).collect();
        Ok(Page { items, next: reply.next_token })
    }
}
