//! Figures as people read them.

use std::cmp::Reverse;

use jiff::Timestamp;

use crate::model::SourceError;

/// To two units at most, and to the second only under ten minutes.
pub fn duration(seconds: f64) -> String {
    let seconds = seconds as u64;
    let (minutes, hours, days) = (seconds / 60, seconds / 3600, seconds / 86_400);
    let pair = |large, unit, small, small_unit| match small {
        0 => format!("{large}{unit}"),
        _ => format!("{large}{unit} {small}{small_unit}"),
    };
    match seconds {
        ..60 => format!("{seconds}s"),
        60..600 => pair(minutes, 'm', seconds % 60, 's'),
        600..3600 => format!("{minutes}m"),
        3600..86_400 => pair(hours, 'h', minutes % 60, 'm'),
        _ => pair(days, 'd', hours % 24, 'h'),
    }
}

pub fn time(unix: f64) -> String {
    Timestamp::from_second(unix as i64)
        .map_or("unknown".into(), |time| time.strftime("%F %T UTC").to_string())
}

pub fn count(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

pub fn bytes(number: u64) -> String {
    indicatif::HumanBytes(number).to_string()
}

pub fn plural(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// The first `limit` items, and how many more there are. `None` when there are none.
pub fn list(items: &[impl AsRef<str>], limit: usize) -> Option<String> {
    let shown: Vec<_> = items.iter().take(limit).map(AsRef::as_ref).collect();
    match items.len() - shown.len() {
        _ if items.is_empty() => None,
        0 => Some(shown.join(", ")),
        more => Some(format!("{} and {} more", shown.join(", "), count(more as u64))),
    }
}

/// Names with their counts, the largest first.
pub fn tally<'a>(counts: impl Iterator<Item = (&'a str, u64)>, limit: usize) -> Option<String> {
    let mut counts: Vec<_> = counts.filter(|(_, number)| *number > 0).collect();
    counts.sort_by_key(|(_, number)| Reverse(*number));
    let items: Vec<_> = counts.iter().map(|(name, n)| format!("{name} ({})", count(*n))).collect();
    list(&items, limit)
}

/// Ends the text with one full stop.
pub fn sentence(text: &str) -> String {
    format!("{}.", text.trim_end_matches('.'))
}

pub fn cause_and_fix(error: &SourceError) -> String {
    match &error.fix {
        Some(fix) => format!("{} {fix}", sentence(&error.message)),
        None => error.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_never_rounded_up_to_look_late() {
        let seconds = [-3.0, 59.9, 60.0, 599.0, 899.9, 3600.0, 12_000.0, 86_400.0, 190_000.0];
        let words = ["0s", "59s", "1m", "9m 59s", "14m", "1h", "3h 20m", "1d", "2d 4h"];
        assert_eq!(seconds.map(duration), words);
    }

    #[test]
    fn a_cut_list_says_how_much_is_missing() {
        let counts = [("a", 1), ("b", 1200), ("c", 0), ("d", 2)];
        assert_eq!(tally(counts.into_iter(), 2).unwrap(), "b (1,200), d (2) and 1 more");
        assert_eq!(tally([("c", 0)].into_iter(), 2), None);
    }
}
