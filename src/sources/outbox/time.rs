//! Time columns. Zones are applied here, since a MySQL server often has no zone tables.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::dialect::Dialect;

/// Earlier times are placeholders, such as .NET's 0001-01-01 or an epoch of 0.
const EARLIEST: f64 = 1e8;
/// No time that we believe is this late (the year 2286).
const LATEST: f64 = 1e10;

/// Units per second, and the epoch in those units. Their plausible values do not overlap.
const UNITS: [(f64, f64); 5] =
    [(1.0 / 86_400.0, 2_440_587.5), (1.0, 0.0), (1e3, 0.0), (1e6, 0.0), (1e9, 0.0)];
/// .NET's ticks of this century, which would pass for nanoseconds of 1990.
const TICKS: std::ops::Range<f64> = 6.3e17..6.7e17;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// An instant, which the session shows in UTC.
    Zoned,
    Zoneless,
    /// A Julian day, or seconds or a fraction of them since 1970.
    Number,
    /// Text or a number, value by value.
    Any,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TimeColumn {
    pub name: String,
    pub storage: Storage,
    /// The zone of values that carry none; `None` when nothing says which it is.
    pub zone: Option<TimeZone>,
}

impl TimeColumn {
    /// The Unix time of a value, if that can be known.
    pub fn instant(&self, value: &str, now: f64) -> Option<f64> {
        let unix = if let Ok(number) = value.parse::<f64>() {
            let mut readings =
                UNITS.iter().map(|(per_second, epoch)| (number - epoch) / per_second);
            readings.find(|unix| (EARLIEST..LATEST).contains(unix) && !TICKS.contains(&number))?
        } else if let Some(instant) = with_offset(value) {
            seconds(instant)
        } else {
            let ambiguous = self.zone.as_ref()?.to_ambiguous_timestamp(value.parse().ok()?);
            // The hour that a clock repeats reads as its second pass, once that has come.
            let later = seconds(ambiguous.later().ok()?);
            if later <= now { later } else { seconds(ambiguous.earlier().ok()?) }
        };
        (EARLIEST..LATEST).contains(&unix).then_some(unix)
    }

    pub fn lacks_zone(&self) -> bool {
        self.zone.is_none() && self.storage != Storage::Number
    }

    /// The SQL condition that the column's time has come, or `None` when its zone is unknown.
    pub fn has_come(&self, dialect: &dyn Dialect, now: f64) -> Option<String> {
        let column = dialect.quote(&self.name);
        let as_number = || {
            let ranges = UNITS.map(|(per_second, epoch)| {
                format!(
                    "{column} BETWEEN {} AND {}",
                    EARLIEST * per_second + epoch,
                    now * per_second + epoch
                )
            });
            format!("{column} <= 0 OR {}", ranges.join(" OR "))
        };
        let as_text = || {
            let now = Timestamp::from_millisecond((now * 1e3) as i64).ok()?;
            let wall = format!(
                "'{}'",
                self.zone.as_ref()?.to_datetime(now).strftime("%Y-%m-%d %H:%M:%S%.3f")
            );
            Some(format!("{} <= {}", dialect.comparable(&column), dialect.comparable(&wall)))
        };
        Some(match self.storage {
            Storage::Zoned | Storage::Zoneless => as_text()?,
            Storage::Number => format!("({})", as_number()),
            Storage::Any => format!(
                "CASE typeof({column}) WHEN 'text' THEN {} ELSE {} END",
                as_text()?,
                as_number()
            ),
        })
    }
}

/// A number that rises with a time or a serial key, whatever the zone.
pub fn position(value: &str) -> Option<f64> {
    if let Ok(number) = value.parse::<f64>() {
        return Some(number).filter(|number| number.is_finite() && *number > 0.0);
    }
    let wall = || TimeZone::UTC.to_timestamp(value.parse::<DateTime>().ok()?).ok();
    with_offset(value).or_else(wall).map(seconds).filter(|unix| *unix >= EARLIEST)
}

/// Also reads Go's `2006-01-02 15:04:05 -0700 MST`.
fn with_offset(value: &str) -> Option<Timestamp> {
    value.parse().ok().or_else(|| match value.split(' ').collect::<Vec<_>>()[..] {
        [date, time, offset, ..] => format!("{date}T{time}{offset}").parse().ok(),
        _ => None,
    })
}

fn seconds(instant: Timestamp) -> f64 {
    instant.as_microsecond() as f64 / 1e6
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOON: f64 = 1_767_268_800.0;

    fn read(value: &str, zone: Option<&str>, now: f64) -> Option<f64> {
        let zone = zone.map(|name| TimeZone::get(name).unwrap());
        TimeColumn { name: String::new(), storage: Storage::Any, zone }
            .instant(value, now)
            .map(f64::round)
    }

    #[test]
    fn values_that_carry_their_zone_need_no_setting() {
        for value in [
            "2026-01-01 12:00:00+00",
            "2026-01-01T12:00:00Z",
            "2026-01-01 14:00:00.0000000+02:00",
            "2026-01-01 13:00:00 +0100 CET m=+0.5",
            "2461042.0",
            "1767268800",
            "1767268800000",
            "1767268800000000",
            "1767268800000000000",
        ] {
            assert_eq!(read(value, None, NOON), Some(NOON), "{value}");
        }
    }

    #[test]
    fn placeholders_ticks_and_unknown_zones_give_no_time() {
        for value in [
            "0",
            "-infinity",
            "infinity",
            "NaN",
            "0001-01-01 00:00:00",
            "0000-00-00 00:00:00",
            "639028656000000000",
            "soon",
        ] {
            assert_eq!(read(value, Some("UTC"), NOON), None, "{value}");
        }
        assert_eq!(read("2026-01-01 12:00:00", None, NOON), None);
    }

    #[test]
    fn a_repeated_hour_is_never_in_the_future() {
        let (first, second) = (1_792_888_200.0, 1_792_891_800.0);
        for pass in [first, second] {
            assert_eq!(read("2026-10-25 02:30:00", Some("Europe/Warsaw"), pass + 60.0), Some(pass));
        }
    }
}
