//! `queuewatch status`.

mod json;

use std::process::ExitCode;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use console::Alignment::{Left, Right};
use console::Style;

use super::terminal::{self, DIM, Row, Screen, Span, colour};
use super::{FAILED, Outcome, Sources, UNHEALTHY, reading};
use crate::analysis::verdict::{Filter, Overview, Shown, State, Verdict, words};
use crate::model::Shard;

/// Few enough that the worst ones do not scroll out of sight.
const DEFAULT_ROWS: usize = 20;

#[derive(Args)]
pub struct Options {
    /// Only queues whose name, owner or dead-letter reason holds this text, or matches this glob
    search: Option<String>,
    /// Read only this source
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
    /// Only this owner's queues
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// Only queues in these states, separated by commas
    #[arg(long, value_delimiter = ',', value_parser = states())]
    state: Vec<State>,
    /// Only queues with audit findings
    #[arg(long)]
    audit: bool,
    /// Show this many queues [default: 20, or all with --json]
    #[arg(long, value_name = "COUNT")]
    limit: Option<usize>,
    /// Show every queue
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Print JSON, with unknown as null
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reading: reading::Options,
}

fn states() -> impl TypedValueParser<Value = State> {
    PossibleValuesParser::new(State::ALL.iter().map(|state| state.as_str()))
        .try_map(|name| State::named(&name).ok_or("not a state"))
}

pub async fn run(sources: Sources, options: Options) -> Outcome {
    let Options { search, source, owner, state: states, audit, limit, all, json, reading } =
        options;
    let (mut config, mut shard) = (sources.load()?, sources.shard);
    if let Some(name) = &source {
        reading::keep_source(&mut config, name)?;
        shard = Shard::default();
    }
    let snapshot = reading::read_once(config, shard, &reading).await.snapshot();
    let overview = Overview::new(&snapshot, &Filter { search, source, owner, states, audit });

    let limit = limit.unwrap_or(if all || json { usize::MAX } else { DEFAULT_ROWS });
    let shown = &overview.queues[..limit.min(overview.queues.len())];
    if json {
        terminal::print_json(&json::Status::new(&snapshot, &overview, shown))?;
    } else {
        screen(&overview, shown).print()?;
    }
    Ok(exit_code(&overview))
}

/// An answer with a hole in it is never healthy, and nor is a filter that matches nothing.
fn exit_code(overview: &Overview) -> ExitCode {
    let any = |state| overview.queues.iter().any(|verdict| verdict.state == state);
    if overview.troubles.iter().any(|trouble| trouble.hides_queues) || overview.is_empty() {
        ExitCode::from(FAILED)
    } else if any(State::Page) || any(State::Ticket) {
        ExitCode::from(UNHEALTHY)
    } else if any(State::Unknown) {
        ExitCode::from(FAILED)
    } else {
        ExitCode::SUCCESS
    }
}

fn screen(overview: &Overview, shown: &[Verdict]) -> Screen {
    let mut screen = Screen::default();
    screen.line(0, Span::new(overview.headline(), colour(overview.state()).bold()));
    for trouble in &overview.troubles {
        screen.gap();
        screen.trouble(0, trouble);
    }
    if !shown.is_empty() {
        let columns = [
            ("STATE", Left),
            ("QUEUE", Left),
            ("SOURCE", Left),
            ("OWNER", Left),
            ("OLDEST", Right),
            ("OBJECTIVE", Right),
            ("BACKLOG", Right),
            ("DEAD", Right),
        ];
        screen.table(columns, shown.iter().map(row).collect());
    }
    let totals = State::ALL.iter().map(|&state| (state, overview.total(state) as u64));
    let totals: Vec<_> = totals
        .filter(|(_, count)| *count > 0)
        .map(|(state, count)| format!("{} {state}", words::count(count)))
        .collect();
    if !totals.is_empty() {
        screen.gap();
        let mut footer = format!("Queues: {}.", totals.join(", "));
        if shown.len() < overview.queues.len() {
            let hidden = words::count((overview.queues.len() - shown.len()) as u64);
            footer += &format!(" --all shows {hidden} more.");
        }
        screen.line(0, footer);
    }
    screen
}

fn row(verdict: &Verdict) -> Row<8> {
    let Verdict { source, queue, state, concerns, .. } = verdict;
    let figure = |shown: Shown, alarming: bool| {
        let style = match shown {
            Shown::Unknown => colour(State::Unknown),
            _ if alarming => colour(*state),
            _ => Style::new(),
        };
        Span::new(shown.to_string(), style)
    };
    let mut notes: Vec<Span> = concerns.iter().map(|concern| (&concern.summary).into()).collect();
    notes.extend(verdict.feeders().map(|feeders| Span::new(format!("From: {feeders}"), DIM)));
    if *state != State::Off {
        let step = concerns.first().and_then(|concern| concern.next_step.as_ref());
        notes.extend(step.map(|step| Span::new(format!("Next: {step}"), DIM)));
        notes.extend(
            verdict.dead_letter_command().map(|command| Span::new(format!("Run: {command}"), DIM)),
        );
    }
    if let Some(runbook) = queue.runbook_url.as_ref().filter(|_| *state < State::Ok) {
        notes.push(Span::new(format!("Runbook: {runbook}"), DIM));
    }
    let checks: Vec<_> = queue.findings.iter().map(|finding| finding.check).collect();
    notes.extend(
        words::list(&checks, usize::MAX).map(|list| Span::new(format!("Audit: {list}"), DIM)),
    );
    let cells = [
        Span::new(state.as_str(), colour(*state)),
        (&queue.name).into(),
        (&source.name).into(),
        queue.owner.as_deref().unwrap_or("-").into(),
        figure(verdict.age(), verdict.share_of_objective() > Some(1.0)),
        queue.objective_age.map_or("-".into(), |age| words::duration(age.as_secs_f64()).into()),
        figure(verdict.backlog(), false),
        figure(verdict.dead_letters(), queue.dead_letters.held > Some(0)),
    ];
    Row { cells, notes }
}
