//! One queue: a row, which opens to the next steps and every other figure.

use maud::{Markup, html};

use super::Query;
use crate::analysis::verdict::{Shown, State, Verdict, words};
use crate::model::{Figure, Kind, Tally};

/// Where on the bar the objective stands, in percent. The bar is full at twice the objective.
const OBJECTIVE_AT: f64 = 50.0;

pub fn row(verdict: &Verdict, query: &Query) -> Markup {
    let Verdict { source, queue, state, .. } = verdict;
    html! {
        details.queue.(state) data-key={ (source.name) "/" (queue.name) } {
            summary.row {
                span.state { (state) }
                span.who {
                    bdi.name { (queue.name) } " "
                    small {
                        bdi { (source.name) } " · " (source.system)
                        @if !matches!(queue.kind, Kind::Queue | Kind::Outbox) {
                            " · " (queue.kind.as_str().replace('_', " "))
                        }
                    }
                }
                span.owner {
                    @match &queue.owner {
                        Some(owner) => a href=(query.link(|to| to.filter.owner = Some(owner.to_string()))) {
                            bdi { (owner) }
                        },
                        None => small { "no owner" },
                    }
                }
                span.age data-label="Oldest" { (age(verdict)) }
                span.number.backlog data-label="Backlog" {
                    (figure(verdict.backlog()))
                    @if let Some(trend) = verdict.backlog_trend() { small { (trend) } }
                }
                span.number.dead data-label="Dead letters" {
                    (figure(verdict.dead_letters()))
                    @if let Some(trend) = verdict.dead_letter_trend() { small { (trend) } }
                }
                @if !verdict.concerns.is_empty() || !queue.findings.is_empty() {
                    span.why {
                        @for concern in &verdict.concerns { span { (concern.summary) } }
                        @if let Some(feeders) = verdict.feeders() { small { "From " (feeders) } }
                        @if !queue.findings.is_empty() {
                            small.findings {
                                "Audit: "
                                @for finding in &queue.findings { i { (finding.check.replace('_', " ")) } " " }
                            }
                        }
                    }
                }
            }
            div.more {
                div { (advice(verdict)) }
                dl {
                    @for (name, value) in facts(verdict) { dt { (name) } dd { (value) } }
                }
            }
        }
    }
}

fn figure(shown: Shown) -> Markup {
    html! {
        @match &shown {
            Shown::Known(text) => b.zero[text == "0" || text == "0s"] { (text) },
            Shown::Unknown => b.unread { (shown) },
            Shown::Absent => b.zero { "–" },
        }
    }
}

/// The policy forbids `style` attributes, so the bar is drawn with SVG's own.
fn age(verdict: &Verdict) -> Markup {
    html! {
        (figure(verdict.age()))
        @if let Some(objective) = verdict.queue.objective_age {
            " " small { "of " (words::duration(objective.as_secs_f64())) }
            @let share = verdict.share_of_objective();
            svg.bar.late[share > Some(1.0)].unread[share.is_none()] aria-hidden="true" {
                rect.track y="3" width="100%" height="6" rx="3" {}
                @if let Some(share) = share {
                    rect.fill y="3" width={ (format!("{:.1}", (share * OBJECTIVE_AT).min(100.0))) "%" }
                        height="6" rx="3" {}
                }
                rect.mark x={ (OBJECTIVE_AT) "%" } width="2" height="12" {}
            }
        }
    }
}

fn advice(verdict: &Verdict) -> Markup {
    let queue = verdict.queue;
    html! {
        @if verdict.state == State::Off {
            p { "This queue has " code { "alerts: off" } "." }
        } @else if verdict.concerns.is_empty() {
            p { "Nothing to do now." }
        }
        @for step in verdict.concerns.iter().filter_map(|concern| concern.next_step.as_ref()) {
            p { b { "Next: " } (step) }
        }
        @if let Some(command) = verdict.dead_letter_command() {
            p { code.command { (command) } }
        }
        @if let Some(runbook) = &queue.runbook_url {
            p {
                b { "Runbook: " }
                // Any other scheme could run code.
                @if runbook.starts_with("https://") || runbook.starts_with("http://") {
                    a href=(runbook) { (runbook) }
                } @else { (runbook) }
            }
        }
        @for finding in &queue.findings {
            p { b { "Audit: " } (finding.consequence) " " b { "Fix: " } (finding.fix) }
        }
    }
}

/// The figures that have no column, where the queue has them.
fn facts(verdict: &Verdict) -> impl Iterator<Item = (&'static str, String)> {
    let queue = verdict.queue;
    let dead = &queue.dead_letters;
    let any = |count: Option<u64>| count.filter(|&count| count > 0).map(words::count);
    let tally = |figure, tally: &Tally| {
        let text = words::tally(tally.iter().map(|(name, count)| (&**name, *count)), usize::MAX);
        text.map(|text| verdict.marked(figure, text))
    };
    let waiting = queue.backlog > Some(0);
    let percentiles = queue.percentiles.filter(|_| waiting).map(|ages| {
        let [p50, p95] = [ages.p50, ages.p95]
            .map(|age| verdict.marked(Figure::Percentiles, words::duration(age)));
        format!("p50 {p50}, p95 {p95}")
    });
    let size = queue.size_bytes.filter(|&size| size > 0).map(|size| {
        match queue.settings.size_limit_bytes {
            Some(limit) => format!("{} of {}", words::bytes(size), words::bytes(limit)),
            None => words::bytes(size),
        }
    });
    let facts = [
        ("Oldest due at", verdict.known_age().and_then(|age| age.since).map(words::time)),
        ("Age", percentiles),
        ("In flight", any(queue.in_flight)),
        ("Scheduled", any(queue.scheduled).map(|text| verdict.marked(Figure::Scheduled, text))),
        ("In transfer", any(queue.transfer)),
        ("Retrying, by attempt", tally(Figure::Retrying, &queue.retrying)),
        ("Backlog by type", tally(Figure::Breakdown, &queue.breakdown)),
        ("New dead letters", tally(Figure::RecentReasons, &dead.recent_reasons)),
        ("All dead letters", tally(Figure::Reasons, &dead.reasons)),
        ("Oldest dead letter", verdict.dead_letter_age()),
        ("Dead letters go to", words::list(&queue.routes, usize::MAX)),
        ("Size", size),
        ("Slot lag", queue.slot.and_then(|slot| slot.lag_bytes).map(words::bytes)),
        ("Delivery limit", any(queue.settings.delivery_limit)),
        ("Lock", queue.settings.lock_duration.map(|lock| words::duration(lock.as_secs_f64()))),
    ];
    let unread = queue.details.iter().filter_map(|(detail, outcome)| {
        let cause = words::cause_and_fix(outcome.as_ref().err()?);
        Some(("Not read", format!("{}: {cause}", detail.as_str().replace('_', " "))))
    });
    facts.into_iter().filter_map(|(name, value)| Some((name, value?))).chain(unread)
}
