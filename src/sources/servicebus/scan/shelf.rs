//! The dead letters of one subqueue, by sequence number.

use std::collections::BTreeMap;

use super::{Browse, Message, Scan};
use crate::model::{Name, SourceError};

#[derive(Clone)]
pub struct Letter {
    pub reason: Name,
    pub enqueued: i64,
    pub expires: Option<i64>,
}

#[derive(Default)]
pub struct Shelf {
    pub letters: BTreeMap<i64, Letter>,
    /// Letters that were not here before, until they are reported.
    pub fresh: BTreeMap<i64, Letter>,
    /// Those of a count that fell to 0, which may be a wobble. They are not new if they come back.
    vanished: Vec<i64>,
}

impl Shelf {
    pub fn clear(&mut self) {
        self.vanished = std::mem::take(&mut self.letters).into_keys().collect();
    }

    /// Makes the letters agree with the scan's next batch. Returns false when there was none.
    pub async fn read(
        &mut self,
        scan: &mut Scan,
        browser: &impl Browse,
        mut label: impl FnMut(&Message) -> Name,
    ) -> Result<bool, SourceError> {
        let from = scan.next;
        let Some(batch) = scan.batch(browser).await? else {
            self.letters.split_off(&from);
            return Ok(false);
        };
        let before: BTreeMap<_, _> =
            self.letters.extract_if(from..scan.next, |_, _| true).collect();
        for message in batch
            .iter()
            .filter(|message| !message.awaits_activation || message.due <= browser.now())
        {
            let sequence = message.sequence;
            let letter = Letter {
                reason: label(message),
                enqueued: message.enqueued,
                expires: message.expires,
            };
            if !before.contains_key(&sequence) && self.vanished.binary_search(&sequence).is_err() {
                self.fresh.insert(sequence, letter.clone());
            }
            self.letters.insert(sequence, letter);
        }
        Ok(true)
    }

    /// The number after the last letter.
    pub fn end(&self) -> i64 {
        self.letters.last_key_value().map_or(0, |(last, _)| last + 1)
    }

    /// Where the last `count` letters begin.
    pub fn start_of_last(&self, count: usize) -> i64 {
        self.letters.keys().nth_back(count).map_or(0, |before| before + 1)
    }
}
