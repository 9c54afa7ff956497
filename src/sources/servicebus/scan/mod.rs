//! What can be learnt from peeks, for as few of them as possible. Nothing here knows the network.

pub mod age;
pub mod dead_letters;
pub mod flow;
pub mod reasons;
mod shelf;
pub mod survey;
#[cfg(test)]
mod tests;

use super::amqp::Message;
use crate::model::SourceError;

/// One subqueue, in order of sequence number.
pub trait Browse {
    /// Up to `count` messages numbered `from` or above. Only an empty batch means that there are none.
    async fn peek(&self, from: i64, count: u32) -> Result<Vec<Message>, SourceError>;

    /// The broker's time, in Unix milliseconds.
    fn now(&self) -> i64;

    async fn first(&self, from: i64) -> Result<Option<Message>, SourceError> {
        Ok(self.peek(from, 1).await?.into_iter().next())
    }
}

/// Reads on from a sequence number. Batches grow, since most scans end early.
pub struct Scan {
    pub next: i64,
    /// How many more it may read.
    pub allowance: u64,
    pub ended: bool,
    batch: u32,
}

impl Scan {
    pub fn new(from: i64, first_batch: u64, allowance: u64) -> Self {
        Self {
            next: from,
            allowance,
            ended: false,
            batch: first_batch.try_into().unwrap_or(u32::MAX).max(1),
        }
    }

    /// `None` at the end of the subqueue or of the allowance.
    pub async fn batch(
        &mut self,
        browser: &impl Browse,
    ) -> Result<Option<Vec<Message>>, SourceError> {
        if self.ended || self.allowance == 0 {
            return Ok(None);
        }
        let messages =
            browser.peek(self.next, self.allowance.min(self.batch.into()) as u32).await?;
        self.batch = self.batch.saturating_mul(4);
        self.allowance = self.allowance.saturating_sub(messages.len() as u64);
        self.ended = messages.is_empty();
        self.next = messages.last().map_or(self.next, |last| last.sequence + 1);
        Ok((!self.ended).then_some(messages))
    }

    pub async fn collect(&mut self, browser: &impl Browse) -> Result<Vec<Message>, SourceError> {
        let mut messages = Vec::new();
        while let Some(batch) = self.batch(browser).await? {
            messages.extend(batch);
        }
        Ok(messages)
    }
}
