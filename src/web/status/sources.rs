//! The health of the sources.

use maud::{Markup, html};

use super::Query;
use crate::analysis::verdict::{Overview, State, Trouble, words};
use crate::model::Snapshot;

/// One outage often takes many sources, whose cards must not push the queues off the screen.
const OPEN_CARDS: usize = 3;

pub fn troubles(overview: &Overview) -> Markup {
    let (open, folded) = overview.troubles.split_at(overview.troubles.len().min(OPEN_CARDS));
    html! {
        @for trouble in open { (card(trouble)) }
        @if !folded.is_empty() {
            details #troubles {
                summary { (folded.len()) " more" }
                @for trouble in folded { (card(trouble)) }
            }
        }
    }
}

/// Only a source that is down starts open.
fn card(trouble: &Trouble) -> Markup {
    html! {
        details.trouble.(trouble.state) data-key=(trouble.summary) open[trouble.state == State::Page] {
            summary { b { (trouble.summary) } }
            p {
                @if let Some(cause) = &trouble.cause { b { "Cause: " } (words::sentence(cause)) " " }
                @if let Some(fix) = &trouble.fix { b { "Fix: " } (fix) }
            }
        }
    }
}

pub fn table(snapshot: &Snapshot, query: &Query) -> Markup {
    html! {
        h2 { "Sources" }
        table {
            thead { tr {
                th { "Source" } th { "Health" } th.number { "Queues" } th.number { "Last read" }
                th.number.wide { "Sweep" } th.number.wide { "Requests" } th.wide { "Errors since start-up" }
            } }
            @for source in &snapshot.sources {
                @let (class, health) = match (source.up, &source.error) {
                    (true, None) => ("ok", "up"),
                    (true, Some(_)) => ("ticket", "partly up"),
                    (false, Some(_)) => ("page", "down"),
                    (false, None) => ("unknown", "not read yet"),
                };
                tr {
                    td {
                        a href=(query.link(|to| to.filter.source = Some(source.name.to_string()))) {
                            bdi { (source.name) }
                        }
                        " " small { (source.system) }
                    }
                    td.health.(class) { (health) }
                    td.number {
                        @if source.last_success.is_some() { (words::count(source.queues.len() as u64)) }
                        @else { "unknown" }
                    }
                    td.number {
                        @match source.last_success {
                            Some(at) => { (words::duration(snapshot.taken - at)) " ago" }
                            None => "never",
                        }
                    }
                    td.number.wide {
                        @if let Some(sweep) = source.refresh_duration { (format!("{:.2}s", sweep.as_secs_f64())) }
                    }
                    td.number.wide { (words::count(source.usage.requests.values().sum())) }
                    td.wide {
                        @let errors = source.usage.errors.iter().map(|(kind, count)| (kind.as_str(), *count));
                        (words::tally(errors, usize::MAX).unwrap_or("none".into()))
                    }
                }
            }
        }
    }
}
