//! What a client's headers ask for.

use std::time::Duration;

use hyper::HeaderMap;
use hyper::header::{ACCEPT, ACCEPT_ENCODING, HeaderName};

use crate::metrics::Format;

const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// Left of the scraper's timeout for encoding and sending, but at most half of that timeout.
const MARGIN: Duration = Duration::from_millis(750);

pub fn format(headers: &HeaderMap) -> Format {
    let open_metrics = quality(headers, &ACCEPT, "application/openmetrics-text");
    if open_metrics > 0.0 && open_metrics >= quality(headers, &ACCEPT, "text/plain") {
        Format::OpenMetrics
    } else {
        Format::Classic
    }
}

pub fn accepts_gzip(headers: &HeaderMap) -> bool {
    quality(headers, &ACCEPT_ENCODING, "gzip") > 0.0
}

/// How long a request may wait for a refresh.
pub fn patience(headers: &HeaderMap) -> Duration {
    headers
        .get("x-prometheus-scrape-timeout-seconds")
        .and_then(|value| Duration::try_from_secs_f64(value.to_str().ok()?.parse().ok()?).ok())
        .map_or(LONGEST_WAIT, |timeout| (timeout - MARGIN.min(timeout / 2)).min(LONGEST_WAIT))
}

/// The highest `q` that the header gives to `wanted`; 0 if it is not listed.
fn quality(headers: &HeaderMap, header: &HeaderName, wanted: &str) -> f32 {
    let lines = headers.get_all(header).into_iter().filter_map(|line| line.to_str().ok());
    let qualities = lines.flat_map(|line| line.split(',')).filter_map(|item| {
        let mut parts = item.split(';').map(str::trim);
        parts.next().filter(|name| name.eq_ignore_ascii_case(wanted))?;
        parts.find_map(|part| part.strip_prefix("q=")).map_or(Some(1.0), |q| q.parse().ok())
    });
    qualities.fold(0.0, f32::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn header(name: &'static str, value: &str) -> HeaderMap {
        HeaderMap::from_iter([(HeaderName::from_static(name), value.parse().unwrap())])
    }

    #[test]
    fn the_preferred_format_and_encoding_win() {
        let prometheus = "application/openmetrics-text;version=1.0.0;q=0.5,text/plain;version=0.0.4;q=0.3,*/*;q=0.2";
        assert_eq!(format(&header("accept", prometheus)), Format::OpenMetrics);
        assert_eq!(
            format(&header("accept", "text/plain, application/openmetrics-text; q=0.9")),
            Format::Classic
        );
        assert_eq!(format(&header("accept", "*/*")), Format::Classic);
        assert!(accepts_gzip(&header("accept-encoding", "br, GZIP")));
        assert!(!accepts_gzip(&header("accept-encoding", "gzip;q=0, x-gzip")));
    }

    #[test]
    fn the_wait_fits_the_scrapers_timeout() {
        for (timeout, wait) in
            [("10", 5.0), ("3", 2.25), ("0.5", 0.25), ("-1", 5.0), ("NaN", 5.0), ("1e99", 5.0)]
        {
            let headers = header("x-prometheus-scrape-timeout-seconds", timeout);
            assert_eq!(patience(&headers).as_secs_f64(), wait, "{timeout}");
        }
    }
}
