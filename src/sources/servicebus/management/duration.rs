//! Durations as .NET writes them. Its "never", 10,675,199 days, is beyond what jiff will parse.

use std::time::Duration;

const DAY: f64 = 86_400.0;
const DATE_UNITS: [(char, f64); 3] = [('Y', 365.0 * DAY), ('M', 30.0 * DAY), ('D', DAY)];
const TIME_UNITS: [(char, f64); 3] = [('H', 3600.0), ('M', 60.0), ('S', 1.0)];

/// Reads an ISO 8601 duration such as `P14DT2H0.5S`.
pub fn parse(text: &str) -> Option<Duration> {
    let text = text.strip_prefix('P').filter(|rest| !rest.is_empty() && !rest.ends_with('T'))?;
    let (date, time) = text.split_once('T').unwrap_or((text, ""));
    Duration::try_from_secs_f64(seconds(date, DATE_UNITS)? + seconds(time, TIME_UNITS)?).ok()
}

fn seconds(mut text: &str, units: [(char, f64); 3]) -> Option<f64> {
    let mut total = 0.0;
    for (letter, unit) in units {
        if let Some((number, rest)) = text.split_once(letter) {
            if !number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
                return None;
            }
            total += number.parse::<f64>().ok()? * unit;
            text = rest;
        }
    }
    text.is_empty().then_some(total)
}

#[cfg(test)]
mod tests {
    use super::*;
    use lab::mutate::mutations;

    #[test]
    fn any_duration_reads_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let [days, hours, minutes, seconds] =
                [11_000_000, 24, 60, 60].map(|limit| random.u64(..limit));
            let expected = ((days * 24 + hours) * 60 + minutes) * 60 + seconds;
            let text = format!("P{days}DT{hours}H{minutes}M{seconds}.5S");
            assert_eq!(parse(&text), Some(Duration::from_millis(expected * 1000 + 500)), "{text}");
        }
    }

    #[test]
    fn a_month_is_not_a_minute() {
        assert_eq!(parse("PT1M"), Some(Duration::from_secs(60)));
        assert_eq!(parse("P1M"), Some(Duration::from_secs(30 * 86_400)));
    }

    #[test]
    fn nonsense_is_refused() {
        for text in
            ["", "P", "PT", "1M", "PT-1S", "PTinfS", "PT1e9S", "PT1S1M", "P1H", "PT1", "PTS"]
        {
            assert_eq!(parse(text), None, "{text}");
        }
        for bytes in mutations(b"P10675199DT2H48M5.4775807S", 5000) {
            let text = String::from_utf8_lossy(&bytes);
            let well_spelt = text.chars().all(|c| c.is_ascii_digit() || "PYMDTHS.".contains(c));
            assert!(parse(&text).is_none() || well_spelt, "{text}");
        }
    }
}
