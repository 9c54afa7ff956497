//! Readings to a verdict, on a simulated clock.

use std::path::Path;
use std::time::Duration;

use queuewatch::analysis::Ledger;
use queuewatch::analysis::verdict::{ADVICE, Verdict};
use queuewatch::config::Config;
use queuewatch::model::*;

use crate::assert_has;

const START: f64 = 1_800_000_000.0;

/// One queue as it is read at one moment.
#[derive(Default)]
struct Moment {
    counts: Counts,
    /// The oldest message's age, in minutes.
    oldest: Option<f64>,
    /// Its life, in minutes.
    life: Option<f64>,
    first_seen: bool,
    retrying: u64,
}

fn waiting(backlog: f64, oldest: impl Into<Option<f64>>) -> Moment {
    let counts =
        Counts { backlog: Some(backlog as u64), dead_letters: Some(0), ..Counts::default() };
    Moment { counts, oldest: oldest.into(), ..Moment::default() }
}

fn dead(count: f64) -> Moment {
    waiting(0.0, None).with(|counts| counts.dead_letters = Some(count as u64))
}

impl Moment {
    fn with(mut self, change: impl FnOnce(&mut Counts)) -> Self {
        change(&mut self.counts);
        self
    }
}

/// Reads every 30 s for so many minutes, and gives the state and the worst concern at the end.
fn after(minutes: u64, entry: &str, moment: impl Fn(f64) -> Moment) -> String {
    let text = format!(
        "outbox:\n  - {{name: shop, url: 'sqlite:x'}}\nqueues:\n  - {{match: '*', {entry}}}"
    );
    let config = Config::parse(&text, Path::new("test.yml")).unwrap();
    let at = |seconds| Now { uptime: Duration::from_secs(seconds), unix: START + seconds as f64 };
    let mut ledger = Ledger::new(config.sources[0].common.clone(), config.queues, at(0));
    let name = Name::from("orders");
    for now in (0..=minutes * 60).step_by(30).map(at) {
        let Moment { counts, oldest, life, first_seen, retrying } =
            moment((now.unix - START) / 60.0);
        ledger.begin_refresh(now);
        ledger.record(&name, counts.into(), now);
        ledger.end_refresh(Ok(()), now);
        if let Some(seconds) = oldest.map(|minutes| minutes * 60.0) {
            let since = now.unix - seconds;
            let age =
                Age { seconds, since: Some(since), expires: life.map(|life| since + life * 60.0) };
            let inexact = if first_seen { vec![Figure::OldestAge] } else { vec![] };
            ledger.record(
                &name,
                Reading::Detail(Detail::Age(age), Quality { inexact, interval: None }),
                now,
            );
        }
        ledger.record(&name, Detail::Retries(vec![("1".into(), retrying)]).into(), now);
    }
    let source = ledger.report(Usage::default(), at(minutes * 60));
    let verdict = Verdict::new(&source, &source.queues[0], at(minutes * 60).unix);
    let worst = verdict.concerns.first().map_or("", |concern| &concern.summary);
    format!("{}: {worst} {}", verdict.state, verdict.backlog_trend().unwrap_or_default())
}

#[test]
fn a_late_queue_pages_unless_it_is_getting_better() {
    let stalled = |t| waiting(50.0, 20.0 + t);
    assert_eq!(after(0, "", stalled), "page: Past its objective for 5m; trend unknown. ");
    assert_eq!(
        after(3, "", stalled),
        "page: Past its objective for 8m, and stalled. steady for 3m"
    );
    let behind = after(3, "", |t| waiting(50.0 + 10.0 * t, 20.0 + t / 2.0));
    assert_has(&behind, &["page", "falling behind", "▲ 30 in 3m"]);
    assert_has(&after(3, "", |t| waiting(50.0, 40.0 - t)), &["ticket", "catching up"]);
    let batch = after(30, "", |t| waiting(9000.0 - 100.0 * t, t));
    assert_has(&batch, &["ticket", "catching up", "▼"]);
    let relapse = after(12, "", |t| waiting(9000.0 - 100.0 * t.min(6.0), 20.0 + t));
    assert_has(&relapse, &["page", "stalled"]);
    assert_has(&after(3, "", |t| waiting(5.0, 20_000.0 + t)), &["ticket", "abandoned"]);
    assert_has(&after(3, "", |t| waiting(5.0, 11.0 + t)), &["ok"]);
}

#[test]
fn a_queues_own_entry_sets_the_objective_and_the_worst_state() {
    let stalled = |t| waiting(50.0, 20.0 + t);
    assert_has(&after(3, "max_age: 1h", stalled), &["ok"]);
    assert_has(&after(3, "alerts: ticket", stalled), &["ticket: Past"]);
    assert_has(&after(3, "alerts: off", stalled), &["off: Past"]);
}

#[test]
fn an_unknown_age_is_never_healthy() {
    assert_has(&after(5, "", |_| waiting(50.0, None)), &["unknown: Age unknown"]);
    assert_has(&after(20, "", |_| waiting(50.0, None)), &["ticket", "not empty for 20m"]);
    assert_has(&after(20, "", |t| waiting(50.0 + 9.0 * t, None)), &["page", "keeps growing"]);

    let first_seen = |t| Moment { first_seen: true, ..waiting(50.0, t) };
    assert_has(&after(0, "", first_seen), &["unknown", "first seen"]);
    assert_has(&after(14, "", first_seen), &["unknown"]);
    assert_has(&after(16, "", first_seen), &["page", "stalled"]);
    let seen_to_arrive = |t| if t < 1.0 { waiting(0.0, None) } else { first_seen(t - 1.0) };
    assert_has(&after(5, "", seen_to_arrive), &["ok"]);
}

#[test]
fn only_a_surge_of_new_dead_letters_pages() {
    assert_eq!(after(0, "", |_| dead(37.0)), "ticket: 37 dead letters. Growth unknown. ");
    assert_eq!(after(5, "", |_| dead(37.0)), "ticket: 37 dead letters. ");
    let burst = |size| move |t| dead(if t < 2.0 { 37.0 } else { 37.0 + size });
    assert_has(&after(5, "", burst(9.0)), &["ticket: 9 new dead letters"]);
    assert_has(
        &after(5, "", burst(10.0)),
        &["page: 10 new dead letters in 10 minutes, first seen 3m ago"],
    );
    assert_has(&after(15, "", burst(10.0)), &["ticket: 47 dead letters"]);

    assert_has(&after(30, "", |t| dead(4.0 * t)), &["page"]);
    assert_has(&after(150, "", |t| dead(4.0 * t)), &["ticket", "usual"]);
    assert_has(&after(150, "", |t| dead(4.0 * t + (t - 148.0).max(0.0) * 50.0)), &["page"]);
    let yesterdays = |t: f64| dead(t.min(5.0) * 2000.0 + (t - 298.0).max(0.0) * 10.0);
    assert_has(&after(300, "", yesterdays), &["page: 20 new"]);
}

#[test]
fn retries_page_when_they_keep_growing_behind_an_empty_queue() {
    let retrying = |count: f64| Moment { retrying: count as u64, ..waiting(0.0, None) };
    assert_has(&after(18, "", |t| retrying(1.0 + 3.0 * t)), &["page: Retries keep growing"]);
    assert_has(&after(18, "", |t| retrying(40.0 + t % 3.0)), &["ok"]);
}

#[test]
fn loss_ahead_is_told_before_any_delay() {
    let expiring = |life, oldest| Moment { life: Some(life), ..waiting(50.0, oldest) };
    assert_has(
        &after(3, "", |t| expiring(120.0, 90.0 + t)),
        &["page: The first message expires in 27m"],
    );
    assert_has(&after(3, "", |t| expiring(30.0, 1.0 + t)), &["ok"]);
    assert_has(&after(3, "", |_| expiring(30.0, 29.9)), &["ticket"]);

    let short_lived = |t: f64| expiring(2.0, (t - 10.0).clamp(0.1, 1.9));
    assert_has(&after(13, "", short_lived), &["page: The first message expires"]);

    let state = |change: fn(&mut Counts)| after(1, "", |_| waiting(100.0, 1.0).with(change));
    let full = state(|counts| {
        (counts.size_bytes, counts.settings.size_limit_bytes) = (Some(96), Some(100))
    });
    assert_has(&full, &["page: 96% full"]);
    let held =
        state(|counts| (counts.in_flight, counts.settings.in_flight_limit) = (Some(80), Some(100)));
    assert_has(&held, &["ticket", "80% of the quota"]);
    assert_has(&state(|counts| counts.status = Some("ReceiveDisabled")), &["page"]);
    assert_has(&state(|counts| counts.status = Some("SendDisabled")), &["ticket"]);
    assert_has(&state(|counts| counts.slot = Some(Slot::default())), &["page: Nothing is reading"]);
}

#[tokio::test]
async fn each_concern_has_the_severity_of_its_alert() {
    let rules = crate::export::rules(&lab::queuewatch!().run(&["export", "rules"]).await.success());
    for advice in ADVICE {
        let rule = rules.iter().find(|rule| rule["alert"] == advice.alert);
        let severity = if advice.state == State::Page { "critical" } else { "warning" };
        assert_eq!(rule.expect(advice.alert)["labels"]["severity"], severity, "{}", advice.alert);
    }
}
