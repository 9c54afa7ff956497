//! One simulated queue, and the handle through which tests play its producers and consumers.

use std::collections::BTreeMap;
use std::time::Duration;

use super::history::{Flow, History};
use super::messages::{Messages, Run, total};
use super::{Aws, REGION};

/// A standard queue's age metric leaves out a message that was received more often than this.
const RECEIVES_BEFORE_HIDDEN: u32 = 3;

#[derive(Default)]
pub(super) struct QueueState {
    pub visible: Messages,
    pub in_flight: Messages,
    pub delayed: u64,
    pub phantom_in_flight: u64,
    /// Settings as GetQueueAttributes returns them; they also override the counts.
    pub attributes: BTreeMap<String, String>,
    pub tags: BTreeMap<String, String>,
    pub redrive: Option<(Address, u32)>,
    pub history: History,
    pub denied: bool,
    pub unlisted: bool,
    pub cloudwatch_status: Option<&'static str>,
    /// Seconds of lag on top of every queue's.
    pub cloudwatch_lag: i64,
}

impl QueueState {
    pub fn new(name: &str, now: i64) -> Self {
        let mut queue = Self::default();
        queue.history.set_oldest(now, None);
        let mut set = |name: &str, value: &str| queue.attributes.insert(name.into(), value.into());
        set("CreatedTimestamp", &now.to_string());
        set("VisibilityTimeout", "30");
        set("MessageRetentionPeriod", "345600");
        set("DelaySeconds", "0");
        if name.ends_with(".fifo") {
            set("FifoQueue", "true");
        }
        queue
    }

    fn oldest(&self) -> Option<i64> {
        let fifo = self.attributes.contains_key("FifoQueue");
        let receives = if fifo { u32::MAX } else { RECEIVES_BEFORE_HIDDEN };
        let both = [&self.visible, &self.in_flight].into_iter();
        both.filter_map(|messages| messages.oldest_received_at_most(receives)).min()
    }
}

#[derive(Clone, PartialEq)]
pub(super) struct Address {
    pub account: String,
    pub name: String,
}

impl Address {
    pub fn arn(&self, region: &str) -> String {
        let partition = match region {
            _ if region.starts_with("cn-") => "aws-cn",
            _ if region.starts_with("us-gov-") => "aws-us-gov",
            _ => "aws",
        };
        format!("arn:{partition}:sqs:{region}:{}:{}", self.account, self.name)
    }
}

/// Methods that move messages take the oldest, and return how many they found.
#[derive(Clone)]
pub struct Queue {
    aws: Aws,
    address: Address,
}

impl Queue {
    pub(super) fn new(aws: Aws, account: &str, name: &str) -> Self {
        Self { aws, address: Address { account: account.into(), name: name.into() } }
    }

    pub fn name(&self) -> &str {
        &self.address.name
    }

    pub fn arn(&self) -> String {
        self.address.arn(REGION)
    }

    fn change<T>(&self, change: impl FnOnce(&mut QueueState, i64) -> T) -> T {
        let mut state = self.aws.state();
        let now = state.now();
        let queue = state.queue(&self.address.account, &self.address.name);
        let queue = queue.expect("the queue was not removed");
        let result = change(queue, now);
        let oldest = queue.oldest();
        queue.history.set_oldest(now, oldest);
        result
    }

    fn set(&self, change: impl FnOnce(&mut QueueState)) -> Self {
        self.change(|queue, _| change(queue));
        self.clone()
    }

    /// Sets an attribute, such as `VisibilityTimeout`, to any text.
    pub fn attribute(&self, name: &str, value: impl ToString) -> Self {
        self.set(|queue| drop(queue.attributes.insert(name.into(), value.to_string())))
    }

    pub fn reset_attribute(&self, name: &str) -> Self {
        self.set(|queue| drop(queue.attributes.remove(name)))
    }

    pub fn tag(&self, key: &str, value: &str) -> Self {
        self.set(|queue| drop(queue.tags.insert(key.into(), value.into())))
    }

    pub fn redrive_to(&self, dead_letters: &Queue, max_receives: u32) -> Self {
        self.set(|queue| queue.redrive = Some((dead_letters.address.clone(), max_receives)))
    }

    /// Every SQS call about this queue gets `AccessDenied`.
    pub fn denied(&self, denied: bool) -> Self {
        self.set(|queue| queue.denied = denied)
    }

    /// ListQueues leaves it out.
    pub fn unlisted(&self, unlisted: bool) -> Self {
        self.set(|queue| queue.unlisted = unlisted)
    }

    /// Reports this many messages in flight that do not exist.
    pub fn phantom_in_flight(&self, count: u64) -> Self {
        self.set(|queue| queue.phantom_in_flight = count)
    }

    pub fn delayed(&self, count: u64) -> Self {
        self.set(|queue| queue.delayed = count)
    }

    /// Its GetMetricData results have this status, such as `InternalError`, and no values.
    pub fn cloudwatch_status(&self, status: Option<&'static str>) -> Self {
        self.set(|queue| queue.cloudwatch_status = status)
    }

    /// Its datapoints are this much later than the others', as after an idle queue wakes.
    pub fn cloudwatch_lag(&self, lag: Duration) -> Self {
        self.set(|queue| queue.cloudwatch_lag = lag.as_secs() as i64)
    }

    /// Adds to the flow figures of the minute `ago`, without moving a message.
    pub fn flow(&self, ago: Duration, flow: Flow) -> Self {
        self.change(|queue, now| queue.history.add_flow(now - ago.as_secs() as i64, flow));
        self.clone()
    }

    pub fn send(&self, count: u64) -> Self {
        self.send_aged(count, Duration::ZERO)
    }

    /// Sends messages `age` ago, also as far as CloudWatch can tell.
    pub fn send_aged(&self, count: u64, age: Duration) -> Self {
        self.change(|queue, now| {
            let since = now - age.as_secs() as i64;
            queue.visible.add(Run { since, receives: 0, count });
            queue.history.add_flow(since, Flow { sent: count, ..Flow::default() });
            if count > 0 {
                queue.history.backdate(since);
            }
        });
        self.clone()
    }

    /// Puts visible messages in flight. Those past the redrive policy's limit move on instead.
    pub fn receive(&self, count: u64) -> u64 {
        let (received, spent) = self.change(|queue, now| {
            let limit = queue.redrive.as_ref().map_or(u32::MAX, |(_, limit)| *limit);
            let runs = queue.visible.take(count).into_iter();
            let (live, spent): (Vec<_>, Vec<_>) = runs.partition(|run| run.receives < limit);
            for run in &live {
                queue.in_flight.add(Run { receives: run.receives + 1, ..*run });
            }
            queue.history.add_flow(now, Flow { received: total(&live), ..Flow::default() });
            (total(&live), total(&spent))
        });
        self.move_to_dead_letters(spent);
        received
    }

    /// Deletes messages that are in flight.
    pub fn delete(&self, count: u64) -> u64 {
        self.change(|queue, now| {
            let deleted = total(&queue.in_flight.take(count));
            queue.history.add_flow(now, Flow { deleted, ..Flow::default() });
            deleted
        })
    }

    /// Lets the visibility timeout of messages in flight run out.
    pub fn release(&self, count: u64) -> u64 {
        self.change(|queue, _| {
            let runs = queue.in_flight.take(count);
            runs.iter().for_each(|run| queue.visible.add(*run));
            total(&runs)
        })
    }

    /// Receives and deletes.
    pub fn consume(&self, count: u64) -> u64 {
        self.delete(self.receive(count))
    }

    /// Moves visible messages to the redrive policy's queue, as if their receives had run out.
    pub fn dead_letter(&self, count: u64) -> u64 {
        let moved = self.change(|queue, _| total(&queue.visible.take(count)));
        self.move_to_dead_letters(moved);
        moved
    }

    fn move_to_dead_letters(&self, count: u64) {
        if count == 0 {
            return;
        }
        let redrive = self.change(|queue, _| queue.redrive.clone());
        let (address, _) = redrive.expect("the queue has a redrive policy");
        // A move restarts the age, and does not count as sent.
        Self { aws: self.aws.clone(), address }
            .change(|queue, now| queue.visible.add(Run { since: now, receives: 0, count }));
    }

    /// Drops every message without a trace in the flow figures, as a purge or expiry does.
    pub fn purge(&self) -> Self {
        self.set(|queue| (queue.visible, queue.in_flight) = Default::default())
    }

    /// Visible plus in flight, phantoms included.
    pub fn depth(&self) -> u64 {
        self.change(|q, _| q.visible.count() + q.in_flight.count() + q.phantom_in_flight)
    }

    /// What GetMetricData would answer, for tests that leave HTTP out.
    pub fn datapoints(&self, metric: &str, start: i64, end: i64) -> Vec<(i64, f64)> {
        let Address { account, name } = &self.address;
        self.aws.state().datapoints(account, name, metric, start, end)
    }

    /// Deletes the queue.
    pub fn remove(self) {
        if let Some(queues) = self.aws.state().queues.get_mut(&self.address.account) {
            queues.remove(&self.address.name);
        }
    }
}
