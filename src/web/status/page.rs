//! The frame of the page: headline, totals, filters and paging.

use std::collections::BTreeSet;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Query, SCRIPT, STYLE, queue, sources};
use crate::analysis::verdict::{Overview, State, words};
use crate::model::Snapshot;

const PAGE_ROWS: usize = 50;
/// A longer menu is no help, and the search finds the other owners.
const MENU_CHOICES: usize = 500;
const REFRESH_SECONDS: u32 = 10;

pub fn render(snapshot: &Snapshot, query: &Query) -> Markup {
    let overview = Overview::new(snapshot, &query.filter);
    let (state, headline) = (overview.state(), overview.headline());
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (headline) " · queuewatch" }
                link #icon data-live rel="icon" href=(icon(state));
                style { (PreEscaped(STYLE)) }
                noscript { meta http-equiv="refresh" content=(REFRESH_SECONDS); }
            }
            body data-refresh-seconds=(REFRESH_SECONDS) {
                p #stale role="alert" hidden {
                    "queuewatch is not answering. What you see below is old."
                }
                header #top data-live {
                    a.brand href="?" { "queuewatch" }
                    span { "as of " time { (words::time(snapshot.taken)) } }
                    @if snapshot.shard.count > 1 {
                        span { "shard " (snapshot.shard.index) "/" (snapshot.shard.count) }
                    }
                    a href="metrics" { "metrics" }
                }
                main {
                    section #summary data-live {
                        h1.(state) { (headline) }
                        (totals(&overview, query))
                        (sources::troubles(&overview))
                    }
                    (filters(snapshot, query))
                    section #queues data-live aria-label="Queues, worst first" {
                        (queues(&overview, query))
                    }
                    section #sources data-live { (sources::table(snapshot, query)) }
                }
                footer {
                    "~ marks an estimate or a lower bound. queuewatch " (env!("CARGO_PKG_VERSION"))
                    ", watching since " (words::time(snapshot.started)) "."
                }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    }
}

/// A dot in the colour of the worst state, for a tab among many.
fn icon(state: State) -> String {
    let colour = match state {
        State::Page => "crimson",
        State::Ticket => "orange",
        State::Unknown => "mediumpurple",
        State::Ok | State::Off => "seagreen",
    };
    format!(
        "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 2 2'%3E\
         %3Ccircle cx='1' cy='1' r='1' fill='{colour}'/%3E%3C/svg%3E"
    )
}

/// Each total is also a filter, and a second click takes it off again.
fn totals(overview: &Overview, query: &Query) -> Markup {
    let tile = |class: &str, count: usize, chosen: bool, link: String| {
        html! {
            a.tile.(class).zero[count == 0] href=(link) aria-current=[chosen.then_some("true")] {
                b { (words::count(count as u64)) } " " span { (class) }
            }
        }
    };
    html! {
        nav.totals aria-label="Queues by state" {
            @for &state in State::ALL {
                @let (count, chosen) = (overview.total(state), query.filter.states == [state]);
                @if count > 0 || chosen || state != State::Off {
                    (tile(state.as_str(), count, chosen, query.link(|to| {
                        to.filter.states = if chosen { vec![] } else { vec![state] };
                        to.filter.audit = false;
                    })))
                }
            }
            (tile("audit", overview.with_findings, query.filter.audit, query.link(|to| {
                to.filter.states.clear();
                to.filter.audit ^= true;
            })))
        }
    }
}

/// A refresh leaves this form alone, so that it never interrupts typing.
fn filters(snapshot: &Snapshot, query: &Query) -> Markup {
    let filter = &query.filter;
    let sources = snapshot.sources.iter();
    let owners =
        sources.clone().flat_map(|source| &source.queues).filter_map(|q| q.owner.as_deref());
    html! {
        form role="search" {
            input type="search" name="q" value=[&filter.search] aria-label="Search"
                placeholder="Queue, owner or reason" autocapitalize="none" spellcheck="false";
            (menu("source", sources.map(|source| &*source.name).collect(), filter.source.as_deref()))
            (menu("owner", owners.collect(), filter.owner.as_deref()))
            @for state in &filter.states { input type="hidden" name="state" value=(state); }
            @if filter.audit { input type="hidden" name="audit" value="1"; }
            button { "Search" }
        }
    }
}

fn menu(name: &str, choices: BTreeSet<&str>, chosen: Option<&str>) -> Markup {
    let choices: BTreeSet<_> = choices.into_iter().take(MENU_CHOICES).chain(chosen).collect();
    html! {
        select name=(name) aria-label=(name) {
            option value="" { "Every " (name) }
            @for choice in choices {
                option value=(choice) selected[chosen == Some(choice)] { (choice) }
            }
        }
    }
}

fn queues(overview: &Overview, query: &Query) -> Markup {
    let total = overview.queues.len();
    let last_page = total.saturating_sub(1) / PAGE_ROWS;
    let page = query.page.min(last_page);
    let first = page * PAGE_ROWS;
    let shown = &overview.queues[first..total.min(first + PAGE_ROWS)];
    let [from, to, of] = [first + 1, first + shown.len(), total].map(|n| words::count(n as u64));
    html! {
        @if !shown.is_empty() {
            div.list {
                div.row.heading aria-hidden="true" {
                    span { "State" } span { "Queue" } span { "Owner" }
                    span { "Oldest, against objective" }
                    span.number { "Backlog" } span.number { "Dead letters" }
                }
                @for verdict in shown { (queue::row(verdict, query)) }
            }
        }
        nav.pager aria-label="Pages" {
            span {
                @if shown.is_empty() { "No queue to show." } @else { (from) "–" (to) " of " (of) }
                @if query.link(|_| {}) != "?" { " " a href="?" { "Clear filters" } }
            }
            @if page > 0 { a rel="prev" href=(query.link(|to| to.page = page - 1)) { "Previous" } }
            @if page < last_page { a rel="next" href=(query.link(|to| to.page = page + 1)) { "Next" } }
        }
    }
}
