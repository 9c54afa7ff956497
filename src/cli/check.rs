//! `queuewatch check`: what would go wrong, before anything is deployed.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitCode;

use clap::Args;
use futures_util::future::join_all;

use super::terminal::{BOLD, DIM, Screen, Span, colour};
use super::{Outcome, Sources, UNHEALTHY, reading};
use crate::analysis::verdict::{Filter, Overview, State, Trouble, words};
use crate::config::QueueEntries;
use crate::model::{Cost, Inspection, Snapshot, SourceReport, System};
use crate::web::Security;

/// How many queues are named for one finding, and how many wordings of one check are shown.
const EXAMPLES: usize = 5;
const LISTED_QUEUES: usize = 20;

#[derive(Args)]
pub struct Options {
    /// Only validate; contact no source
    #[arg(long)]
    offline: bool,
    /// Name every queue, where a list would be cut short
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    reading: reading::Options,
}

pub async fn run(sources: Sources, web_config: Option<&Path>, options: Options) -> Outcome {
    let config = sources.load()?;
    Security::load(web_config)?;
    let mut screen = Screen::default();
    let configured = config.sources.len();
    screen.line(
        0,
        format!("The configuration is valid: {}.", words::plural(configured as u64, "source")),
    );
    if options.offline {
        screen.print()?;
        return Ok(ExitCode::SUCCESS);
    }

    let entries = config.queues.clone();
    let fleet = reading::read_once(config, sources.shard, &options.reading).await;
    let snapshot = fleet.snapshot();
    let watchers = fleet.watchers();
    let inspections = join_all(
        watchers.iter().map(async |watcher| watcher.source().inspect(&watcher.wanted()).await),
    );
    let inspections = reading::with_progress(inspections, || "Trying permissions".into()).await;

    let mut failed = 0;
    for (source, inspection) in snapshot.sources.iter().zip(&inspections) {
        failed += u64::from(!access(&mut screen, source, inspection, snapshot.taken));
    }
    let limit = |usual| if options.all { usize::MAX } else { usual };
    audit(&mut screen, &snapshot, limit(EXAMPLES));
    // An entry may match a queue that another shard reads.
    if snapshot.sources.len() == configured {
        unused_entries(&mut screen, &entries, &snapshot);
    }
    would_page(&mut screen, &snapshot, limit(LISTED_QUEUES));

    screen.gap();
    let (state, result, code) = match failed {
        0 => (State::Ok, "Every source can be read.".into(), ExitCode::SUCCESS),
        _ => {
            let result = format!("{} cannot be read in full.", words::plural(failed, "source"));
            (State::Page, result, ExitCode::from(UNHEALTHY))
        }
    };
    screen.line(0, Span::new(result, colour(state)));
    screen.print()?;
    Ok(code)
}

/// Shows what one source allows and costs, and says whether all of it can be read.
fn access(screen: &mut Screen, source: &SourceReport, inspection: &Inspection, now: f64) -> bool {
    let mut title = format!("{} ({})", source.name, source.system);
    if source.up {
        let noun = if source.system == System::Outbox { "table" } else { "queue" };
        title += &format!(": {}", words::plural(source.queues.len() as u64, noun));
    }
    heading(screen, &title);
    let mut refusals = Vec::new();
    for permission in &inspection.permissions {
        let Err(error) = &permission.outcome else {
            screen.labelled(2, Span::new("ok    ", colour(State::Ok)), &permission.action);
            continue;
        };
        let failure = format!("{}: {error}", permission.action);
        screen.labelled(2, Span::new("FAILED", colour(State::Page)), failure);
        error.fix.iter().for_each(|fix| screen.fix(9, fix));
        refusals.push(error.kind);
    }
    let troubles = Trouble::of_source(source, now);
    let explained = source.error.as_ref().is_some_and(|error| refusals.contains(&error.kind));
    if !explained {
        troubles.iter().for_each(|trouble| screen.trouble(2, trouble));
    }
    if let Some(cost) = inspection.cost.filter(|_| source.up) {
        screen.labelled(2, Span::new("cost  ", DIM), estimate(cost));
    }
    for note in &inspection.notes {
        screen.labelled(2, Span::new("note  ", DIM), note);
    }
    refusals.is_empty() && !troubles.iter().any(|trouble| trouble.hides_queues)
}

fn estimate(cost: Cost) -> String {
    let seconds = cost.sweep.as_secs_f64().max(0.01);
    let sweep = if seconds < 10.0 { format!("{seconds:.2}s") } else { words::duration(seconds) };
    let dollars = cost.dollars_per_month.map(|dollars| format!(" and ${dollars:.2}"));
    format!(
        "one sweep takes about {sweep} and {}; a month, about {}{} for each replica",
        words::plural(cost.requests_per_sweep, "request"),
        words::plural(cost.requests_per_month, "request"),
        dollars.unwrap_or_default(),
    )
}

/// Findings that read the same are shown once, since one template often made a thousand queues.
fn audit(screen: &mut Screen, snapshot: &Snapshot, limit: usize) {
    let mut checks = BTreeMap::<&str, BTreeMap<_, Vec<String>>>::new();
    for source in &snapshot.sources {
        for queue in &source.queues {
            for finding in &queue.findings {
                let wordings = checks.entry(finding.check).or_default();
                let queues = wordings.entry((&finding.consequence, &finding.fix)).or_default();
                queues.push(format!("{}/{}", source.name, queue.name));
            }
        }
    }
    if !checks.is_empty() {
        heading(screen, "Audit findings");
    }
    for (check, wordings) in checks {
        let label = || Span::new(format!("{check}:"), colour(State::Ticket));
        for ((consequence, fix), queues) in wordings.iter().take(limit) {
            screen.labelled(2, label(), words::list(queues, limit).unwrap_or_default());
            screen.line(4, consequence);
            screen.fix(4, fix);
        }
        let rest: usize = wordings.values().skip(limit).map(Vec::len).sum();
        if rest > 0 {
            let rest = words::count(rest as u64);
            screen.labelled(2, label(), format!("{rest} more; --all shows them"));
        }
    }
}

fn unused_entries(screen: &mut Screen, entries: &QueueEntries, snapshot: &Snapshot) {
    let unused = entries.0.iter().filter(|entry| {
        snapshot.sources.iter().all(|source| {
            let applies = entry.source.as_deref().is_none_or(|name| name.0 == source.name);
            // A source that could not be listed may hold a match.
            let listed = source.up && source.refresh_duration.is_some();
            !applies
                || (listed && !source.queues.iter().any(|queue| entry.pattern.matches(&queue.name)))
        })
    });
    for (index, entry) in unused.enumerate() {
        if index == 0 {
            heading(screen, "`queues:` entries that match no watched queue");
        }
        let source = entry.source.as_deref().map(|name| format!(", source: {}", name.0));
        let entry = format!("match: \"{}\"{}", *entry.pattern, source.unwrap_or_default());
        screen.line(2, Span::new(entry, colour(State::Ticket)));
    }
}

/// Also those past their objective that would only open a ticket, so that none is a surprise.
fn would_page(screen: &mut Screen, snapshot: &Snapshot, limit: usize) {
    let mut queues = Overview::new(snapshot, &Filter::default()).queues;
    queues.retain(|verdict| match verdict.state {
        State::Ticket => verdict.share_of_objective() > Some(1.0),
        state => state == State::Page,
    });
    if !queues.is_empty() {
        heading(screen, "Already past an objective");
    }
    for verdict in queues.iter().take(limit) {
        let outcome = if verdict.state == State::Page { "would page" } else { "ticket    " };
        let name = format!("{}/{}", verdict.source.name, verdict.queue.name);
        screen.labelled(2, Span::new(outcome, colour(verdict.state)), name);
        verdict.concerns.iter().for_each(|concern| screen.line(4, &concern.summary));
    }
    if queues.len() > limit {
        let rest = words::count((queues.len() - limit) as u64);
        screen.line(2, format!("and {rest} more; --all shows them"));
    }
    if !queues.is_empty() {
        screen.line(
            2,
            "If that is normal for a queue, set its `max_age` or `alerts` under `queues:`.",
        );
    }
}

fn heading(screen: &mut Screen, text: &str) {
    screen.gap();
    screen.line(0, Span::new(text, BOLD));
}
