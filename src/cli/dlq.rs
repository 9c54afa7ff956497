//! `queuewatch dlq`: dead letters by reason, without touching them.

use std::cell::Cell;
use std::process::ExitCode;
use std::rc::Rc;

use clap::Args;
use console::Alignment::{Left, Right};
use indicatif::ProgressBar;
use serde::Serialize;

use super::terminal::{self, BOLD, DIM, Row, Screen, Span};
use super::{Outcome, Sources, reading};
use crate::analysis::verdict::{Verdict, words};
use crate::config::{Config, FromText, Glob, Setting};
use crate::model::{DeadLetter, DeadLetterListing, DeadLetterQuery, Shard, SourceError, System};
use crate::refresh::{Fleet, Watcher};
use crate::sources::{Clock, Wanted};

const DEFAULT_READ: u64 = 1000;
/// A reason that holds an order number is different on every message.
const SHOWN_REASONS: usize = 20;
/// A description is often a whole stack trace. `--json` has all of it.
const SHOWN_CHARS: usize = 300;

#[derive(Args)]
pub struct Options {
    /// The source's name
    source: String,
    /// A queue, TOPIC/subscriptions/NAME, or a table
    queue: String,
    /// List only the messages with this reason
    #[arg(long)]
    reason: Option<String>,
    /// How many messages to list
    #[arg(long, value_name = "COUNT", default_value_t = 20)]
    limit: usize,
    /// Read every dead letter, and not only the first 1,000
    #[arg(long)]
    all: bool,
    /// Print JSON, with no text cut short
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report<'a> {
    source: &'a str,
    queue: &'a str,
    #[serde(flatten)]
    listing: DeadLetterListing,
}

pub async fn run(sources: Sources, options: Options) -> Outcome {
    let mut config = sources.load()?;
    reading::keep_source(&mut config, &options.source)?;
    let (mut watcher, mut queue) = find(config.clone(), &options.queue).await?;
    let mut notes = Vec::new();
    if let Some(target) = queue.counts.settings.dead_letter_queue.clone()
        && let Ok(found) = find(config, &target).await
    {
        notes.push(format!("The dead letters of {} go to {target}.", queue.queue));
        if queue.counts.dead_letter_depth(queue.kind).unwrap_or(0) == 0 {
            (watcher, queue) = found;
        }
    }

    let query = DeadLetterQuery {
        read: (!options.all).then_some(DEFAULT_READ),
        list: options.limit,
        reason: options.reason.clone(),
    };
    let mut listing =
        list(&watcher, &queue, &query).await.map_err(|error| words::cause_and_fix(&error))?;
    if listing.read == 0 && listing.held > Some(0) {
        notes.extend(ages(&watcher, &queue).await);
    }
    // More may have arrived since they were counted.
    listing.held = listing.held.map(|held| held.max(listing.read));
    listing.notes.splice(..0, notes);
    listing.reasons.sort_by_key(|reason| std::cmp::Reverse(reason.count));

    let report = Report { source: &options.source, queue: &queue.queue, listing };
    if options.json {
        terminal::print_json(&report)?;
    } else {
        screen(&report, &query).print()?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Counts this one queue, and not the thousands beside it.
async fn find(mut config: Config, name: &str) -> Result<(Rc<Watcher>, Wanted), String> {
    // The portal and the SDKs name the subqueue so.
    let name = name.rsplit_once("/$").map_or(name, |(queue, _)| queue);
    let common = &mut config.sources[0].common;
    let source = common.name.clone();
    if common.system != System::Outbox {
        common.include = Glob::from_text(name).ok().map(|glob| vec![Setting(glob)]);
    }
    let watcher = Fleet::new(config, Shard::default(), Clock::system()).watchers().remove(0);
    reading::with_progress(watcher.count(), || format!("Looking for {name}")).await;

    let report = watcher.report();
    let spellings: [&dyn Fn(&str) -> bool; 3] =
        [&|queue| queue == name, &|queue| queue.eq_ignore_ascii_case(name), &|queue| {
            report.system == System::Outbox
                && queue.split_once('.').is_some_and(|(_, table)| table.eq_ignore_ascii_case(name))
        }];
    let matches = spellings
        .map(|spelt| report.queues.iter().filter(|queue| spelt(&queue.name)).collect::<Vec<_>>());
    let failed = |error: &SourceError| {
        format!("cannot read {name} on {source}: {}", words::cause_and_fix(error))
    };
    match matches.iter().find(|found| !found.is_empty()).map(Vec::as_slice) {
        Some([found]) => {
            let wanted = watcher.wanted().into_iter().find(|wanted| wanted.queue == found.name);
            let error = found.error.as_ref().or(report.error.as_ref());
            Ok((watcher, wanted.ok_or_else(|| error.map_or(format!("cannot read {name}"), failed))?))
        }
        Some(several) => {
            let names: Vec<_> = several.iter().map(|queue| &*queue.name).collect();
            Err(format!("`{name}` could be any of {}; give the whole name", names.join(", ")))
        }
        None => Err(report.error.as_ref().map_or_else(
            || format!("{source} has no watched queue named `{name}`; `queuewatch status --all` lists them"),
            failed,
        )),
    }
}

async fn list(
    watcher: &Watcher,
    queue: &Wanted,
    query: &DeadLetterQuery,
) -> Result<DeadLetterListing, SourceError> {
    let held = queue.counts.dead_letter_depth(queue.kind);
    let total = held.into_iter().chain(query.read).min();
    let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
    let read = Cell::new(0);
    let progress = |count| read.set(count);
    let listing = watcher.source().list_dead_letters(queue, query, &progress);
    reading::show_while(listing, bar, |bar| bar.set_position(read.get())).await
}

/// What is known of dead letters that cannot be listed.
async fn ages(watcher: &Rc<Watcher>, wanted: &Wanted) -> Vec<String> {
    reading::with_progress(watcher.refresh_details(), || "Reading their age".into()).await;
    let source = watcher.report();
    let Some(queue) = source.queues.iter().find(|queue| queue.name == wanted.queue) else {
        return Vec::new();
    };
    let age = Verdict::new(&source, queue, Clock::system().now().unix).dead_letter_age();
    let age = age.map_or("Their age is unknown.".into(), |age| format!("The oldest is {age} old."));
    let expiry = queue.dead_letters.expires.map(words::time);
    [age]
        .into_iter()
        .chain(expiry.map(|time| format!("The first may be deleted at {time}.")))
        .collect()
}

fn screen(report: &Report, query: &DeadLetterQuery) -> Screen {
    let listing = &report.listing;
    let mut screen = Screen::default();
    let held = listing.held.map_or("an unknown number of dead letters".into(), |held| {
        words::plural(held, "dead letter")
    });
    screen.line(0, Span::new(format!("{} on {} holds {held}", report.queue, report.source), BOLD));
    if listing.read > 0 && listing.held != Some(listing.read) {
        let more = if query.read == Some(listing.read) { "; --all reads the rest" } else { "" };
        screen.line(
            0,
            format!("The counts below cover the first {}{more}.", words::count(listing.read)),
        );
    }
    listing.notes.iter().for_each(|note| screen.line(0, note));

    if !listing.reasons.is_empty() {
        let rows = listing.reasons.iter().take(SHOWN_REASONS).map(|reason| Row {
            cells: [
                words::count(reason.count).into(),
                time(reason.oldest),
                time(reason.newest),
                cut(&reason.reason).into(),
            ],
            notes: Vec::new(),
        });
        screen.table(
            [("COUNT", Right), ("OLDEST", Left), ("NEWEST", Left), ("REASON", Left)],
            rows.collect(),
        );
    }
    if let Some(more @ 1..) = listing.reasons.len().checked_sub(SHOWN_REASONS) {
        screen.line(0, format!("--json has {}.", words::plural(more as u64, "rarer reason")));
    }
    if !listing.messages.is_empty() {
        let columns = [
            ("#", Right),
            ("ENQUEUED", Left),
            ("DELIVERIES", Right),
            ("MESSAGE ID", Left),
            ("REASON", Left),
        ];
        screen.table(columns, (1..).zip(&listing.messages).map(row).collect());
    } else if let Some(reason) =
        query.reason.as_ref().filter(|_| listing.read > 0 && query.list > 0)
    {
        screen.gap();
        screen.line(0, format!("None of those read has the reason `{reason}`."));
    }
    screen
}

fn row((number, message): (u64, &DeadLetter)) -> Row<5> {
    let text = |text: &Option<String>| text.as_deref().map_or("-".into(), cut).into();
    let deliveries = message.delivery_count.map_or("-".into(), words::count);
    let description = message.description.iter().filter(|text| !text.is_empty());
    Row {
        cells: [
            number.to_string().into(),
            time(message.enqueued),
            deliveries.into(),
            text(&message.message_id),
            text(&message.reason),
        ],
        notes: description.map(|text| Span::new(cut(text), DIM)).collect(),
    }
}

fn time(unix: Option<f64>) -> Span {
    unix.map_or("unknown".into(), words::time).into()
}

fn cut(text: &str) -> String {
    match text.char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
