//! A queue's main figures, with unknown told from zero and from "does not apply".

use std::fmt;

use super::{Verdict, words};
use crate::model::{Age, DetailKind, Figure, Kind, System};

/// The window of "new" dead letters, in seconds.
const RECENT: f64 = 600.0;
/// A first-seen age can be this much older than our own first sight of the backlog, in seconds.
const FIRST_SIGHT_SLACK: f64 = 5.0;
const LISTED_FEEDERS: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shown {
    Known(String),
    Unknown,
    /// This kind of queue has no such figure.
    Absent,
}

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Known(text) => text,
            Self::Unknown => "unknown",
            Self::Absent => "-",
        })
    }
}

impl Verdict<'_> {
    /// Puts `~` before an estimate or a bound.
    pub fn marked(&self, figure: Figure, text: String) -> String {
        if self.queue.inexact.contains(&figure) { format!("~{text}") } else { text }
    }

    fn shown(&self, figure: Figure, text: Option<String>, applies: bool) -> Shown {
        match text {
            Some(text) => Shown::Known(self.marked(figure, text)),
            None if applies => Shown::Unknown,
            None => Shown::Absent,
        }
    }

    /// An age that only counts from our first sight of a backlog which was already there says
    /// nothing, until we have watched for as long as the objective.
    pub fn known_age(&self) -> Option<Age> {
        let (queue, trend) = (self.queue, self.queue.trend);
        queue.age.filter(|age| {
            let first_seen = queue.inexact.contains(&Figure::OldestAge)
                && !trend.seen_empty
                && age.seconds <= trend.waiting_for.as_secs_f64() + FIRST_SIGHT_SLACK;
            !first_seen || queue.objective_age < Some(trend.waiting_for)
        })
    }

    pub fn share_of_objective(&self) -> Option<f64> {
        Some(self.known_age()?.seconds / self.queue.objective_age?.as_secs_f64())
    }

    pub fn age(&self) -> Shown {
        let age = self.known_age().map(|age| words::duration(age.seconds));
        self.shown(Figure::OldestAge, age, self.queue.kind.has_backlog())
    }

    pub fn backlog(&self) -> Shown {
        self.shown(
            Figure::Backlog,
            self.queue.backlog.map(words::count),
            self.queue.kind.has_backlog(),
        )
    }

    pub fn backlog_trend(&self) -> Option<String> {
        let backlog = self.queue.backlog.filter(|&backlog| backlog > 0);
        let (change, span) = backlog.and(self.queue.trend.backlog_change)?;
        let minutes = words::duration((span.as_secs_f64() / 60.0).round() * 60.0);
        let size = words::count(change.unsigned_abs());
        Some(match change {
            0 => format!("steady for {minutes}"),
            1.. => format!("▲ {size} in {minutes}"),
            _ => format!("▼ {size} in {minutes}"),
        })
    }

    pub fn dead_letters(&self) -> Shown {
        let queue = self.queue;
        let applies = queue.objective_surge.is_some()
            || queue.failure(DetailKind::FailedRows).is_some()
            || (!queue.up && queue.kind.has_backlog() && self.source.system != System::Sqs);
        self.shown(Figure::DeadLetters, queue.dead_letters.held.map(words::count), applies)
    }

    /// New in the last 10 minutes. One reading shows that only when the oldest is itself new.
    /// SQS's age is no such proof, since it leaves out messages that someone has looked at.
    pub fn new_dead_letters(&self) -> Option<u64> {
        let dead = &self.queue.dead_letters;
        let all_new = dead.oldest_age.is_some_and(|age| age < RECENT)
            && self.source.system != System::Sqs
            && !self.queue.inexact.contains(&Figure::DeadLetterAge);
        dead.recent.filter(|_| dead.compared).max(dead.held.filter(|&held| all_new && held > 0))
    }

    pub fn dead_letter_trend(&self) -> Option<String> {
        match (self.new_dead_letters(), self.queue.dead_letters.held) {
            (Some(new @ 1..), _) => Some(format!("▲ {} in 10m", words::count(new))),
            (Some(0), Some(1..)) => {
                let watched = self.queue.trend.watched_for.as_secs_f64().min(RECENT);
                Some(format!("none new in {}", words::duration(watched)))
            }
            (None, Some(1..)) => Some("growth unknown".into()),
            _ => None,
        }
    }

    pub fn dead_letter_age(&self) -> Option<String> {
        let dead = &self.queue.dead_letters;
        let age = dead.oldest_age.filter(|_| dead.held > Some(0))?;
        Some(self.marked(Figure::DeadLetterAge, words::duration(age)))
    }

    /// The queues whose dead letters it holds. It looks through the whole source, so ask only for
    /// the queues that are shown.
    pub fn feeders(&self) -> Option<String> {
        let queue = self.queue;
        (queue.kind == Kind::DeadLetterQueue && queue.dead_letters.held > Some(0)).then_some(())?;
        let feeders = self.source.queues.iter().filter(|other| other.routes.contains(&queue.name));
        words::list(&feeders.map(|other| &other.name).collect::<Vec<_>>(), LISTED_FEEDERS)
    }

    /// The command that lists its dead letters, safe to paste into a shell.
    pub fn dead_letter_command(&self) -> Option<String> {
        let listable = self.source.system != System::Sqs && self.queue.kind != Kind::Topic;
        (listable && self.queue.dead_letters.held > Some(0)).then(|| {
            let names = [&self.source.name, &self.queue.name];
            let dashes = if names.iter().any(|name| name.starts_with('-')) { "-- " } else { "" };
            let [source, queue] = names.map(|name| shell_word(name));
            format!("queuewatch dlq {dashes}{source} {queue}")
        })
    }
}

fn shell_word(text: &str) -> String {
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
