//! What can be wrong with a queue. Each concern means what its alert means, without the minutes
//! that the alert waits.

use super::advice::*;
use super::{State, Verdict, words};
use crate::model::{DetailKind, Figure, Progress, SourceError, System};

const HOUR: f64 = 3600.0;
const DAY: f64 = 24.0 * HOUR;
const ABANDONED_AFTER: f64 = 7.0 * DAY;
const CONNECTOR_RESTART: f64 = 600.0;
/// A loss that cannot be undone goes before any delay.
const LOSS: f64 = f64::INFINITY;
const LISTED_REASONS: usize = 3;

pub(super) fn of(verdict: &Verdict) -> Vec<Concern> {
    let queue = verdict.queue;
    if !queue.up {
        // A source that is down has its cause shown once, and not for each of its queues.
        let own = queue
            .error
            .as_ref()
            .filter(|&error| verdict.source.up || Some(error) != verdict.source.error.as_ref());
        return vec![match (own, &queue.error) {
            (None, Some(_)) => unknown("Its source cannot be read", None),
            (None, None) => unknown("Not read yet", None),
            (error, _) => unknown("It cannot be read", error),
        }];
    }
    let checks = [
        late,
        unaged,
        dead_letters,
        dead_letter_expiry,
        retries,
        redeliveries,
        expiry,
        size,
        in_flight,
        status,
        slot,
    ];
    checks.iter().filter_map(|check| check(verdict)).collect()
}

fn unknown(what: &str, cause: Option<&SourceError>) -> Concern {
    Concern {
        state: State::Unknown,
        alert: None,
        summary: cause.map_or(format!("{what}."), |cause| {
            format!("{what}: {}", words::sentence(&cause.message))
        }),
        next_step: cause.and_then(|cause| cause.fix.as_deref()).map(|fix| fix.to_owned().into()),
        weight: 0.0,
    }
}

fn late(verdict: &Verdict) -> Option<Concern> {
    let queue = verdict.queue;
    let share = verdict.share_of_objective().filter(|&share| share > 1.0)?;
    let (age, objective) = (queue.age?.seconds, queue.objective_age?.as_secs_f64());
    let late = format!("Past its objective for {}", words::duration(age - objective));
    let catching_up = queue.trend.progress == Some(Progress::CatchingUp);
    // One forgotten row pins the oldest age, and would hide a dispatcher that stops.
    if let Some(median) = queue.percentiles.map(|ages| ages.p50)
        && queue.kind.is_table()
        && age > ABANDONED_AFTER
        && !catching_up
        && (objective..DAY).contains(&median)
    {
        let summary = format!(
            "Half its rows have waited over {}, behind much older ones.",
            words::duration(median)
        );
        return OUTBOX_OVERDUE.on(median / objective, summary);
    }
    if age > ABANDONED_AFTER || queue.trend.expires_habitually {
        // It must not bury today's tickets.
        return ABANDONED.on(0.0, format!("{late}, and looks abandoned."));
    }
    let lock = queue.settings.lock_duration.unwrap_or_default().as_secs_f64();
    let invisible = verdict.source.system == System::Sqs
        && lock > 60.0
        && age < 3.0 * lock
        && queue.backlog <= queue.in_flight
        && !(queue.backlog >= Some(10) && queue.trend.backlog_growing);
    let overdue = if queue.kind.is_table() { OUTBOX_OVERDUE } else { OVERDUE };
    match queue.trend.progress {
        _ if catching_up => LATE.on(share, format!("{late}, but catching up.")),
        _ if invisible => {
            LATE.on(share, format!("{late}, but only waiting out a visibility timeout."))
        }
        Some(progress) => overdue.on(share, format!("{late}, and {progress}.")),
        None => overdue.on(share, format!("{late}; trend unknown.")),
    }
}

fn unaged(verdict: &Verdict) -> Option<Concern> {
    let (queue, trend) = (verdict.queue, verdict.queue.trend);
    let objective = queue.objective_age.filter(|_| verdict.known_age().is_none())?;
    let share = trend.waiting_for.div_duration_f64(objective);
    // Messages in flight come and go with healthy traffic.
    if share > 1.0 && queue.backlog > queue.in_flight {
        let waiting = format!(
            "Age unknown, and not empty for {}",
            words::duration(trend.waiting_for.as_secs_f64())
        );
        return match trend.backlog_growing {
            true => GROWING.on(share, format!("{waiting}; the backlog keeps growing.")),
            false => STANDING.on(share, format!("{waiting}.")),
        };
    }
    let mut concern = match (queue.age, queue.failure(DetailKind::Age)) {
        (Some(_), _) => {
            unknown("Age unknown: it counts only from when this backlog was first seen", None)
        }
        (None, None) => unknown("Age unknown: it is not read for this queue", None),
        (None, cause) => return Some(unknown("Age unknown", cause)),
    };
    concern.next_step = Some("`queuewatch check` says why, and which setting would help.".into());
    Some(concern)
}

fn dead_letters(verdict: &Verdict) -> Option<Concern> {
    let (queue, dead) = (verdict.queue, &verdict.queue.dead_letters);
    let Some(held) = dead.held else {
        let cause = queue.failure(DetailKind::FailedRows);
        return (cause.is_some() || queue.objective_surge.is_some())
            .then(|| unknown("Dead letters unknown", cause));
    };
    let noun = if queue.kind.is_table() { "failed row" } else { "dead letter" };
    let reasons = |tally: &crate::model::Tally| {
        let counts = tally.iter().map(|(reason, count)| (&**reason, *count));
        words::tally(counts, LISTED_REASONS).map(|list| format!(": {list}")).unwrap_or_default()
    };
    let new = verdict.new_dead_letters();
    if let Some(new @ 1..) = new {
        let share = new as f64 / queue.objective_surge? as f64;
        let usual = queue.trend.usual_dead_letters as f64;
        let unusual = new as f64 >= 1.5 * (usual + usual.sqrt());
        let advice = match (share >= 1.0 && unusual, queue.kind.is_table()) {
            (true, true) => ROWS_FAILING,
            (true, false) => SURGE,
            (false, _) => NEW_DEAD_LETTERS,
        };
        let count =
            verdict.marked(Figure::DeadLettered, words::plural(new, &format!("new {noun}")));
        let habit = match queue.trend.failing_for {
            _ if !unusual => ", as is usual here".into(),
            Some(time) => format!(", first seen {} ago", words::duration(time.as_secs_f64())),
            None => String::new(),
        };
        let reasons = reasons(if new > dead.recent.unwrap_or(0) {
            &dead.reasons
        } else {
            &dead.recent_reasons
        });
        return advice.on(share, format!("{count} in 10 minutes{habit}{reasons}."));
    }
    (held > 0).then_some(())?;
    let count = verdict.marked(Figure::DeadLetters, words::plural(held, noun));
    let oldest =
        verdict.dead_letter_age().map(|age| format!(", the oldest {age} old")).unwrap_or_default();
    let growth = if new.is_none() { " Growth unknown." } else { "" };
    UNDECIDED.on(0.0, format!("{count}{oldest}{}.{growth}", reasons(&dead.reasons)))
}

fn dead_letter_expiry(verdict: &Verdict) -> Option<Concern> {
    let left =
        Some(verdict.queue.dead_letters.expires? - verdict.now).filter(|&left| left < DAY)?;
    DEAD_LETTERS_EXPIRING
        .on(LOSS, format!("The first dead letter may be deleted {}.", within(left)))
}

fn retries(verdict: &Verdict) -> Option<Concern> {
    let (tally, trend) = (&verdict.queue.retrying, verdict.queue.trend);
    let retrying: u64 = tally.iter().map(|(_, count)| count).sum();
    let early = tally
        .iter()
        .filter(|(attempt, _)| matches!(attempt.trim_end_matches('+'), "0" | "1" | "2"));
    let mostly_late = 2 * early.map(|(_, count)| count).sum::<u64>() < retrying;
    let what = match retrying {
        _ if retrying < 5 || retrying <= 2 * trend.usual_retries => return None,
        _ if trend.retries_growing => "Retries keep growing",
        _ if trend.retries_standing && mostly_late => "Retries keep failing",
        _ => return None,
    };
    let advice = if retrying >= 10 { RETRIES_PILING } else { RETRIES_RISING };
    let count = verdict.marked(Figure::Retrying, words::count(retrying));
    advice.on(retrying as f64 / 10.0, format!("{what}: {count} messages await another attempt."))
}

fn redeliveries(verdict: &Verdict) -> Option<Concern> {
    let count = verdict.queue.trend.redelivered?;
    let advice = if count >= 25 { RETRIES_PILING } else { RETRIES_RISING };
    let text = verdict.marked(Figure::Redelivered, words::count(count));
    advice.on(
        count as f64 / 25.0,
        format!("Most deliveries fail: {text} were repeated in 5 minutes."),
    )
}

/// Only once half its life is used, as a short life alone is no fault.
fn expiry(verdict: &Verdict) -> Option<Concern> {
    let (age, trend) = (verdict.queue.age?, verdict.queue.trend);
    let expires = age
        .expires
        .filter(|&expires| age.since.is_some_and(|since| since + 2.0 * age.seconds >= expires))?;
    let left = Some(expires - verdict.now).filter(|&left| left < DAY)?;
    let clears_in_time =
        trend.backlog_change.zip(verdict.queue.backlog).is_some_and(|((change, span), backlog)| {
            backlog as f64 + change as f64 / span.as_secs_f64() * left.max(0.0) < 0.0
        });
    let urgent = left < HOUR && !clears_in_time && !trend.expires_habitually;
    let (advice, weight) = if urgent { (ABOUT_TO_EXPIRE, LOSS) } else { (EXPIRING, 1.0) };
    advice.on(weight, format!("The first message expires {}.", within(left)))
}

fn within(seconds: f64) -> String {
    if seconds < 1.0 { "now".into() } else { format!("in {}", words::duration(seconds)) }
}

fn size(verdict: &Verdict) -> Option<Concern> {
    let share = verdict.queue.size_bytes? as f64 / verdict.queue.settings.size_limit_bytes? as f64;
    let (advice, weight) =
        if share > 0.95 { (ALMOST_FULL, LOSS) } else { (share > 0.8).then_some((FILLING, 1.0))? };
    advice.on(weight, format!("{:.0}% full. At 100% it refuses new messages.", share * 100.0))
}

fn in_flight(verdict: &Verdict) -> Option<Concern> {
    let share = verdict.queue.in_flight? as f64 / verdict.queue.settings.in_flight_limit? as f64;
    let advice = if share > 0.9 { QUOTA_NEAR } else { (share > 0.75).then_some(IN_FLIGHT_HIGH)? };
    advice.on(1.0, format!("Messages in flight use {:.0}% of the quota.", share * 100.0))
}

fn status(verdict: &Verdict) -> Option<Concern> {
    let queue = verdict.queue;
    let status = queue.status.filter(|_| queue.backlog > Some(0))?;
    let plain = status.replace('_', "").to_ascii_lowercase();
    let retired = queue.age.is_some_and(|age| age.seconds > ABANDONED_AFTER);
    let blocks = matches!(&*plain, "disabled" | "receivedisabled") && !retired;
    // It is the cause of any delay, so it is told first.
    let weight = verdict.share_of_objective().unwrap_or(0.0) + 1.0;
    let (advice, weight) = if blocks { (DISABLED, weight) } else { (NOT_ACTIVE, 0.0) };
    advice.on(weight, format!("Its status is {status} while it holds a backlog."))
}

fn slot(verdict: &Verdict) -> Option<Concern> {
    match verdict.queue.slot? {
        slot if slot.lost => {
            SLOT_LOST.on(LOSS, "The slot has lost log that it had not read.".into())
        }
        slot if slot.active => None,
        _ => {
            let idle = verdict.queue.trend.slot_idle_for.map(|idle| idle.as_secs_f64());
            let restarting = idle.is_some_and(|idle| idle < CONNECTOR_RESTART);
            let time =
                idle.map(|idle| format!(", for {}", words::duration(idle))).unwrap_or_default();
            let advice = if restarting { SLOT_PAUSED } else { SLOT_INACTIVE };
            advice.on(1.0, format!("Nothing is reading the slot{time}."))
        }
    }
}
