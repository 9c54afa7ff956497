//! Readings to reports: roles, owners, withdrawal and expiry.

use std::path::Path;
use std::time::Duration;

use queuewatch::analysis::Ledger;
use queuewatch::config::Config;
use queuewatch::model::*;

const START: f64 = 1_800_000_000.0;

struct Run {
    ledger: Ledger,
    now: Now,
}

impl Run {
    fn new(more_config: &str) -> Self {
        let text = format!("sqs:\n  - name: shop\n    region: eu-west-1\n{more_config}");
        let config = Config::parse(&text, Path::new("test.yml")).unwrap();
        let now = Now { uptime: Duration::ZERO, unix: START };
        Self { ledger: Ledger::new(config.sources[0].common.clone(), config.queues, now), now }
    }

    fn pass(&mut self, seconds: u64) {
        self.now.uptime += Duration::from_secs(seconds);
        self.now.unix += seconds as f64;
    }

    fn record(&mut self, queue: &str, reading: impl Into<Reading>) {
        self.ledger.record(&queue.into(), reading.into(), self.now);
    }

    fn refresh(&mut self, queues: &[(&str, Counts)]) {
        self.refresh_ending(queues, Ok(()));
    }

    fn refresh_ending(&mut self, queues: &[(&str, Counts)], outcome: Result<(), SourceError>) {
        self.pass(60);
        self.ledger.begin_refresh(self.now);
        queues.iter().for_each(|(name, counts)| self.record(name, counts.clone()));
        self.ledger.end_refresh(outcome, self.now);
    }

    fn queue(&self, name: &str) -> QueueReport {
        let report = self.ledger.report(Usage::default(), self.now);
        report.queues.into_iter().find(|queue| &*queue.name == name).unwrap()
    }
}

fn depth(backlog: u64) -> Counts {
    Counts { backlog: Some(backlog), created: Some(START - 86_400.0), ..Counts::default() }
}

fn routed(target: &str) -> Counts {
    Counts {
        settings: Settings { dead_letter_queue: Some(target.into()), ..Settings::default() },
        ..depth(0)
    }
}

fn age(seconds: f64) -> Detail {
    Detail::Age(Age { seconds, since: Some(START), expires: None })
}

fn failure() -> SourceError {
    SourceError::new(ErrorKind::Server, "down")
}

#[test]
fn a_route_target_is_a_dead_letter_queue_whichever_is_read_first() {
    let mut run = Run::new("");
    run.refresh(&[("parked", depth(37)), ("orders", routed("parked"))]);
    let parked = run.queue("parked");
    assert_eq!((parked.kind, parked.backlog, parked.age), (Kind::DeadLetterQueue, None, None));
    assert_eq!((parked.dead_letters.held, parked.dead_letters.total), (Some(37), Some(0)));
    assert_eq!(run.queue("orders").routes, ["parked".into()]);

    run.record("orders", Reading::Unreadable(failure()));
    run.refresh(&[("parked", depth(42))]);
    assert_eq!(run.queue("parked").dead_letters.recent, Some(5));
}

#[test]
fn dead_letters_stay_dead_letters_when_their_route_goes() {
    for (later, kind) in
        [(7, Kind::DeadLetterQueue), (3, Kind::DeadLetterQueue), (0, Kind::Queue), (9, Kind::Queue)]
    {
        let mut run = Run::new("");
        run.refresh(&[("parked", depth(3)), ("orders", routed("parked"))]);
        run.refresh(&[("parked", depth(7))]);
        run.record("orders", Reading::Deleted);
        let parked = run.queue("parked");
        assert_eq!((parked.backlog, parked.dead_letters.total), (None, Some(4)));
        run.refresh(&[("parked", depth(later))]);
        assert_eq!(run.queue("parked").kind, kind, "at a depth of {later}");
    }
}

#[test]
fn dead_letters_that_a_partial_count_left_out_are_not_new() {
    let total_after = |readings: &[(u64, bool)]| {
        let mut run = Run::new("");
        for &(held, partial) in readings {
            run.refresh(&[("orders", Counts { dead_letters: Some(held), partial, ..depth(0) })]);
        }
        run.queue("orders").dead_letters.total
    };
    assert_eq!(total_after(&[(100, false), (75, true), (75, true), (104, false)]), Some(4));
    assert_eq!(total_after(&[(100, false), (0, true), (0, true), (100, false)]), Some(0));
    assert_eq!(total_after(&[(75, true), (75, true), (100, false)]), Some(0));
    assert_eq!(total_after(&[(100, false), (75, true), (130, true)]), Some(30));
}

#[test]
fn the_age_of_an_empty_queue_is_no_surer_than_its_count() {
    let mut run = Run::new("");
    let quality = Quality { inexact: vec![Figure::Backlog], interval: None };
    run.refresh(&[("sure", depth(0)), ("unsure", Counts { quality, ..depth(0) })]);
    assert_eq!(run.queue("sure").inexact, []);
    assert_eq!(run.queue("unsure").inexact, [Figure::Backlog, Figure::OldestAge]);
}

#[test]
fn a_scan_that_a_purge_overtook_shows_nothing() {
    let mut run = Run::new("");
    run.refresh(&[("dlq", depth(0))]);
    let reasons = vec![("Rejected".into(), 5)];
    let held = DeadLetters { reasons, oldest_age: Some(60.0), expires: Some(START) };
    run.record("dlq", Detail::DeadLetters(held));
    let shown = run.queue("dlq").dead_letters;
    assert_eq!((shown.reasons, shown.oldest_age, shown.expires), (vec![], Some(0.0), None));
}

#[test]
fn a_companion_needs_its_queue_even_if_that_is_unwatched() {
    let mut run = Run::new("");
    run.refresh(&[("pay_error", depth(1)), ("log_error", depth(1))]);
    run.record("pay", Reading::Unwatched { dead_letter_queue: None });
    assert_eq!(run.queue("pay_error").kind, Kind::DeadLetterQueue);
    assert_eq!(run.queue("log_error").kind, Kind::Queue);
}

#[test]
fn configured_names_replace_the_usual_ones() {
    let mut run = Run::new("    dead_letter_queues: [Parked*]\n");
    run.refresh(&[("parked-1", depth(1)), ("orders-dlq", depth(1))]);
    assert_eq!(run.queue("parked-1").kind, Kind::DeadLetterQueue);
    assert_eq!(run.queue("orders-dlq").kind, Kind::Queue);
}

#[test]
fn a_dead_letter_queue_takes_its_own_owner_else_the_one_its_sources_agree_on() {
    let mut run = Run::new(
        "queues:\n  - {match: 'a?', owner: ann}\n  - {match: 'b?', owner: bob}\n  - {match: own, owner: ops}\n",
    );
    let sources =
        [("a1", "agreed"), ("a2", "agreed"), ("a3", "split"), ("b1", "split"), ("b2", "own")];
    run.refresh(&sources.map(|(source, target)| (source, routed(target))));
    run.refresh(&["agreed", "split", "own"].map(|name| (name, depth(0))));
    let owners = ["agreed", "split", "own"].map(|name| run.queue(name).owner);
    assert_eq!(owners, [Some("ann".into()), None, Some("ops".into())]);
}

#[test]
fn first_contents_are_new_only_in_a_queue_made_after_start_up() {
    let mut run = Run::new("");
    run.refresh(&[("pay", depth(0))]);
    let made_now = Counts { created: Some(run.now.unix), ..depth(12) };
    run.refresh(&[("pay_error", made_now), ("missed-by-a-listing-dlq", depth(12))]);
    assert_eq!(run.queue("pay_error").dead_letters.recent, Some(12));
    assert_eq!(run.queue("missed-by-a-listing-dlq").dead_letters.total, Some(0));

    run.refresh(&[("pay_error", Counts { created: Some(run.now.unix), ..depth(3) })]);
    assert_eq!(run.queue("pay_error").dead_letters.total, Some(15));
}

#[test]
fn a_failure_withdraws_values_and_keeps_counters_and_identity() {
    let mut run = Run::new("");
    run.refresh(&[("dlq", depth(0)), ("orders", depth(4))]);
    run.record("orders", age(30.0));
    run.refresh_ending(&[("dlq", depth(5))], Err(failure()));
    let orders = run.queue("orders");
    assert_eq!((orders.up, orders.backlog, orders.age), (false, None, None));
    assert!(orders.objective_age.is_some() && run.queue("dlq").up && run.ledger.is_up());

    run.refresh_ending(&[], Err(failure()));
    let dead = run.queue("dlq").dead_letters;
    assert_eq!((dead.held, dead.recent, dead.total), (None, None, Some(5)));
    assert!(!run.ledger.is_up());
}

#[test]
fn empty_is_zero_and_an_unread_or_failed_age_is_absent() {
    let mut run = Run::new("");
    let age_is_up = |queue: &QueueReport| {
        queue.details.iter().any(|(kind, up)| *kind == DetailKind::Age && up.is_ok())
    };
    run.refresh(&[("orders", depth(4))]);
    assert!(run.queue("orders").age.is_none() && !age_is_up(&run.queue("orders")));
    run.record("orders", age(30.0));
    assert!(age_is_up(&run.queue("orders")));

    run.refresh(&[("orders", depth(0))]);
    run.record("orders", age(90.0));
    assert_eq!(run.queue("orders").age, Some(Age::default()));
    run.refresh(&[("orders", depth(2))]);
    assert_eq!(run.queue("orders").age, None);

    run.record("orders", Reading::DetailFailed(DetailKind::Age, failure()));
    assert_eq!((run.queue("orders").backlog, age_is_up(&run.queue("orders"))), (Some(2), false));
}

#[test]
fn a_value_lasts_ten_minutes_or_two_of_its_own_intervals() {
    let mut run = Run::new("");
    let both = [("usual", depth(1)), ("hourly", depth(1))];
    run.refresh(&both);
    run.record("usual", age(1.0));
    run.record(
        "hourly",
        Reading::Detail(
            age(1.0),
            Quality { interval: Some(Duration::from_secs(3600)), ..Quality::default() },
        ),
    );
    for (minute, usual, hourly) in (1..=121).map(|minute| (minute, minute <= 10, minute <= 120)) {
        run.refresh(&both);
        assert_eq!(
            (run.queue("usual").age.is_some(), run.queue("hourly").age.is_some()),
            (usual, hourly),
            "minute {minute}"
        );
    }
    run.pass(601);
    assert_eq!((run.queue("usual").up, run.queue("usual").backlog), (false, None));
}

#[test]
fn only_a_confirmed_deletion_ends_a_queue() {
    let mut run = Run::new("");
    run.refresh(&[("orders", depth(1))]);
    run.refresh(&[]);
    assert!(run.queue("orders").up);
    run.record("orders", Reading::Deleted);
    run.record("orders", age(1.0));
    assert_eq!(run.ledger.report(Usage::default(), run.now).queues, []);
}
