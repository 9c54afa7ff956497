//! The SQS operations that a watcher may call, in the JSON protocol.

use std::ops::Bound;

use serde_json::{Map, Value, json};

use super::queue::{Address, QueueState};
use super::server::Caller;
use super::{Call, Listing, State};

pub(super) const NO_QUEUE: &str = "AWS.SimpleQueueService.NonExistentQueue";

impl State {
    pub(super) fn sqs(
        &mut self,
        caller: &Caller,
        call: &mut Call,
        input: &Value,
    ) -> Result<Value, &'static str> {
        let mut path = input["QueueUrl"].as_str().unwrap_or_default().rsplit('/');
        let mut segment = || path.next().unwrap_or_default().to_owned();
        let address = Address { name: segment(), account: segment() };
        call.subject = input["QueueNamePrefix"].as_str().unwrap_or(&address.name).to_owned();
        self.throttle()?;
        match call.action.as_str() {
            "sqs:ListQueues" => Ok(self.list_queues(caller, &call.subject, input)),
            "sqs:GetQueueAttributes" => self.attributes(caller, &address, input),
            "sqs:ListQueueTags" => {
                let tags = &self.permitted(&address)?.tags;
                Ok(if tags.is_empty() { json!({}) } else { json!({ "Tags": tags }) })
            }
            "sqs:ListDeadLetterSourceQueues" => self.dead_letter_sources(caller, &address),
            _ => Err("AWS.SimpleQueueService.UnsupportedOperation"),
        }
    }

    fn throttle(&mut self) -> Result<(), &'static str> {
        let Some(limit) = self.faults.requests_per_second else { return Ok(()) };
        let now = self.now();
        let so_far = if self.rate_window.0 == now { self.rate_window.1 } else { 0 };
        self.rate_window = (now, so_far + 1);
        if so_far < limit { Ok(()) } else { Err("RequestThrottled") }
    }

    fn permitted(&mut self, address: &Address) -> Result<&QueueState, &'static str> {
        let queue = self.queue(&address.account, &address.name).ok_or(NO_QUEUE)?;
        if queue.denied { Err("AccessDenied") } else { Ok(queue) }
    }

    fn list_queues(&mut self, caller: &Caller, prefix: &str, input: &Value) -> Value {
        let page_size = input["MaxResults"].as_u64();
        let after = input["NextToken"].as_str().and_then(|token| token.split_once('/'));
        let after = after.map_or("", |(_, name)| name);
        let queues = self.queues.entry(caller.account.clone()).or_default();
        let mut names = queues
            .range::<str, _>((Bound::Excluded(after), Bound::Unbounded))
            .filter(|(name, queue)| name.starts_with(prefix) && !queue.unlisted)
            .map(|(name, _)| name.as_str());
        let page: Vec<_> = names.by_ref().take(page_size.unwrap_or(1000) as usize).collect();
        let next = match names.next() {
            // As on AWS, a caller that sets no page size is not told that there is more.
            Some(_) if page_size.is_some() => page.last().copied(),
            _ => (self.faults.listing == Listing::NeverEnds).then_some(""),
        };
        let mut urls = Vec::new();
        for name in page {
            let copies = match self.faults.listing {
                Listing::Skips(chance) if self.random.f64() < chance => 0,
                Listing::Repeats => 2,
                _ => 1,
            };
            urls.extend(std::iter::repeat_n(caller.queue_url(&caller.account, name), copies));
        }
        let mut output = Map::new();
        if !urls.is_empty() {
            output.insert("QueueUrls".into(), urls.into());
        }
        if let Some(name) = next {
            output.insert("NextToken".into(), format!("{}/{name}", self.random.u64(..)).into());
        }
        output.into()
    }

    fn attributes(
        &mut self,
        caller: &Caller,
        address: &Address,
        input: &Value,
    ) -> Result<Value, &'static str> {
        let wobble = match self.random.f64() < self.faults.wobble {
            true if self.random.bool() => 1,
            true => -1,
            false => 0,
        };
        let queue = self.permitted(address)?;
        let value = |name: &str| match name {
            _ if queue.attributes.contains_key(name) => queue.attributes.get(name).cloned(),
            "QueueArn" => Some(address.arn(&caller.region)),
            "ApproximateNumberOfMessages" => {
                Some(queue.visible.count().saturating_add_signed(wobble).to_string())
            }
            "ApproximateNumberOfMessagesNotVisible" => {
                Some((queue.in_flight.count() + queue.phantom_in_flight).to_string())
            }
            "ApproximateNumberOfMessagesDelayed" => Some(queue.delayed.to_string()),
            "RedrivePolicy" => queue.redrive.as_ref().map(|(target, limit)| {
                let arn = target.arn(&caller.region);
                json!({ "deadLetterTargetArn": arn, "maxReceiveCount": limit }).to_string()
            }),
            _ => None,
        };
        let names = input["AttributeNames"].as_array().into_iter().flatten();
        let attributes: Map<_, _> = names
            .filter_map(Value::as_str)
            .filter_map(|name| Some((name.to_owned(), value(name)?.into())))
            .collect();
        Ok(Map::from_iter([("Attributes".to_owned(), attributes.into())]).into())
    }

    fn dead_letter_sources(
        &mut self,
        caller: &Caller,
        address: &Address,
    ) -> Result<Value, &'static str> {
        self.permitted(address)?;
        let mut urls = Vec::new();
        for (account, queues) in &self.queues {
            for (name, queue) in queues {
                if queue.redrive.as_ref().is_some_and(|(target, _)| target == address) {
                    urls.push(caller.queue_url(account, name));
                }
            }
        }
        Ok(json!({ "queueUrls": urls }))
    }
}
