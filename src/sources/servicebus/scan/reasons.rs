//! Which dead-letter reasons may become label values. A reason is free text and can hold personal data.

use std::sync::{Arc, LazyLock};

use crate::config::Setting;
use crate::model::{Name, Tally};

const MAX_REASONS: usize = 20;
const LONGEST: usize = 128;
/// Enough for `Http404` or `Base64Error`, and too few for an order number.
const MAX_DIGITS: usize = 3;
/// The broker's one reason that is not an identifier. Its case and full stop vary.
const NO_SESSION: &str = "Session ID is null";

pub static NONE: LazyLock<Name> = LazyLock::new(|| "none".into());
pub static OTHER: LazyLock<Name> = LazyLock::new(|| "other".into());

/// The label values of one queue.
#[derive(Default)]
pub struct Labels(Vec<Name>);

impl Labels {
    pub fn label(&mut self, reason: Option<&str>, allowed: &[Setting<Name>]) -> Name {
        let Some(reason) = reason else { return NONE.clone() };
        let same = |known: &&str| {
            known.trim_end_matches('.').eq_ignore_ascii_case(reason.trim_end_matches('.'))
        };
        let listed = allowed.iter().map(|name| &*name.0).chain([NO_SESSION]).find(same);
        let Some(text) = listed.or(is_identifier(reason).then_some(reason)) else {
            return OTHER.clone();
        };
        if let Some(known) = self.0.iter().find(|known| ***known == *text) {
            return known.clone();
        }
        // A value frees its place once no dead letter and no published figure refers to it.
        self.0.retain(|known| Arc::strong_count(known) > 1);
        if self.0.len() == MAX_REASONS {
            return OTHER.clone();
        }
        let name = Name::from(text);
        self.0.push(name.clone());
        name
    }
}

/// `OrderRejected`, `invalid_json` and `java.io.IOException` are; `jane.doe` and `Order48213` are not.
fn is_identifier(text: &str) -> bool {
    let is_word = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphabetic())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
    };
    text.len() <= LONGEST
        && text.split(['.', '+']).all(is_word)
        && text.rsplit_once(['.', '+']).is_none_or(|(_, last)| last.starts_with(char::is_uppercase))
        && text.bytes().filter(u8::is_ascii_digit).count() <= MAX_DIGITS
}

pub fn tally<'a>(reasons: impl Iterator<Item = &'a Name>) -> Tally {
    let mut counts = std::collections::BTreeMap::<&Name, u64>::new();
    reasons.for_each(|reason| *counts.entry(reason).or_default() += 1);
    counts.into_iter().map(|(reason, count)| (reason.clone(), count)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn free_text_is_other_unless_it_is_listed() {
        let allowed = [Setting("Card declined".into())];
        let label = |reason: &str| Labels::default().label(Some(reason), &allowed).to_string();
        for kept in [
            "MaxDeliveryCountExceeded",
            "System.TimeoutException",
            "dead-letter",
            "Http503",
            "A.B+Inner",
        ] {
            assert_eq!(label(kept), kept);
        }
        for hidden in [
            "jane@example.com",
            "jane.doe",
            "Order48213",
            "No stock for Jane",
            "a\"b",
            "Zoë",
            &"A".repeat(129),
        ] {
            assert_eq!(label(hidden), "other");
        }
        assert_eq!(
            [label("card declined."), label("Session id is null.")],
            ["Card declined", NO_SESSION]
        );
    }

    #[test]
    fn a_queue_has_twenty_values_at_a_time() {
        let mut labels = Labels::default();
        let mut held: Vec<_> =
            (0..21).map(|n| labels.label(Some(&format!("Reason{n}")), &[])).collect();
        assert_eq!((&*held[19], &*held[20]), ("Reason19", "other"));
        held.remove(0);
        assert_eq!(&*labels.label(Some("Late"), &[]), "Late");
    }
}
