//! The table in docs/alerts.md.

use super::verdict::Outcome;
use super::world::MINUTE;

const COLUMNS: [(&str, &str); 4] = [
    ("queuewatch", "critical"),
    ("dead letters > 0", "dead_letters"),
    ("depth > 1000 for 10 min", "depth"),
    ("age > 10 min", "age"),
];

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    /// Minutes from the start of the fault.
    Caught(f64),
    Missed,
    /// It fired before the fault and never stopped, so nobody learnt of the fault.
    AlreadyFiring,
    FalsePage,
    Quiet,
}

fn cell(outcome: &Outcome, key: &str) -> Cell {
    let firings = outcome.firings.iter();
    let spells = outcome
        .spells(firings.filter(|f| [f.label("severity"), f.label("alertname")].contains(&key)));
    if outcome.scenario.page.is_none() {
        return if spells.is_empty() { Cell::Quiet } else { Cell::FalsePage };
    }
    let fault = outcome.scenario.fault * MINUTE;
    match spells.iter().map(|(start, _)| *start).filter(|start| *start >= fault).reduce(f64::min) {
        Some(start) => Cell::Caught((start - fault) / MINUTE),
        None if spells.is_empty() => Cell::Missed,
        None => Cell::AlreadyFiring,
    }
}

fn row(title: &str, cells: [String; 4]) -> String {
    format!("| {title} | {} |\n", cells.join(" | "))
}

pub fn markdown(outcomes: &[Outcome]) -> String {
    let (incidents, harmless): (Vec<_>, Vec<_>) =
        outcomes.iter().partition(|o| o.scenario.page.is_some());
    let total = |outcomes: &[&Outcome], counts: fn(Cell) -> bool| {
        COLUMNS.map(|(_, key)| {
            let count = outcomes.iter().filter(|outcome| counts(cell(outcome, key))).count();
            format!("**{count}**")
        })
    };
    let rows = |outcomes: &[&Outcome]| -> String {
        let text = |cell| match cell {
            Cell::Caught(minutes) => format!("{minutes:.1}"),
            Cell::Missed => "missed".into(),
            Cell::AlreadyFiring => "already firing".into(),
            Cell::FalsePage => "false page".into(),
            Cell::Quiet => "–".into(),
        };
        outcomes
            .iter()
            .map(|o| row(o.scenario.name, COLUMNS.map(|(_, key)| text(cell(o, key)))))
            .collect()
    };
    [
        row("", COLUMNS.map(|(title, _)| title.into())),
        "|---|---|---|---|---|\n".into(),
        row(
            &format!("**Incidents caught, of {}**", incidents.len()),
            total(&incidents, |cell| matches!(cell, Cell::Caught(_))),
        ),
        row(
            &format!("**False pages, in {} look-alikes**", harmless.len()),
            total(&harmless, |cell| cell == Cell::FalsePage),
        ),
        row("**Incidents: minutes to page**", Default::default()),
        rows(&incidents),
        row("**Look-alikes**", Default::default()),
        rows(&harmless),
    ]
    .concat()
}
