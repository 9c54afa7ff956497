//! For the `check` command: each right on its own, the blind spots, and the cost.

use std::time::Duration;

use super::ServiceBus;
use super::amqp::{Subqueue, Weight};
use super::credits::{READ_CREDITS, Share};
use super::management::{Collection, Entity, PAGE, missing};
use super::scan::Browse;
use super::scan::dead_letters::MAX_LETTERS;
use super::sweep::{RELIST, may_watch_under};
use super::visit::{dead_letter_counts, obstacle};
use crate::model::{Cost, Inspection, Kind, Permission, SourceError};
use crate::sources::Wanted;

const MONTH: Duration = Duration::from_secs(30 * 86_400);
const NAMED_IN_A_NOTE: usize = 3;

type Watched<'a> = (&'a Wanted, &'a Entity);

pub async fn inspect(bus: &ServiceBus, queues: &[Wanted]) -> Inspection {
    let known: Vec<_> =
        queues.iter().filter_map(|queue| Some((queue, bus.inventory.get(&queue.queue)?))).collect();
    let watched: Vec<_> = known.iter().map(|(queue, known)| (*queue, &*known.entity)).collect();
    let mut permissions = try_reading(bus).await;
    permissions.extend(try_peeking(bus, &watched).await);
    Inspection { permissions, notes: notes(bus, &watched), cost: Some(cost(bus, &watched)) }
}

fn permission<T>(action: impl Into<String>, outcome: Result<T, SourceError>) -> Permission {
    Permission { action: action.into(), outcome: outcome.map(drop) }
}

async fn try_reading(bus: &ServiceBus) -> Vec<Permission> {
    let management = &bus.management;
    let named = match bus.namespace.named_entities() {
        Ok(named) => named,
        error => return vec![permission("read the connection string", error)],
    };
    let mut permissions = Vec::new();
    for path in &named {
        let found =
            management.entity(path).await.and_then(|entity| entity.ok_or_else(|| missing(path)));
        permissions.push(permission(format!("read {path}"), found));
    }
    if named.is_empty() {
        permissions.push(permission("list queues", management.page(Collection::Queues, 0).await));
        match management.page(Collection::Topics, 0).await {
            Err(error) if bus.lacks_topics(&error).await => {}
            outcome => permissions.push(permission("list topics", outcome)),
        }
    }
    if let Some(topic) = topics(bus).first() {
        let outcome = management.page(Collection::Subscriptions(topic), 0).await;
        permissions.push(permission(format!("list the subscriptions of {}", topic.path), outcome));
    }
    permissions
}

/// Asks past the last message, so that the right is proved and nothing is read.
async fn try_peeking(bus: &ServiceBus, watched: &[Watched<'_>]) -> Vec<Permission> {
    const PAST_THE_END: i64 = (1 << 48) - 1;
    let mut permissions = Vec::new();
    if bus.peek_off().is_some() {
        return permissions;
    }
    bus.peeker.begin_round(|path| bus.inventory.get(path).is_some()).await;
    for (kind, subqueue, what) in [
        (Kind::Queue, Subqueue::Main, "peek"),
        (Kind::Subscription, Subqueue::Main, "peek"),
        (Kind::Queue, Subqueue::DeadLetter, "peek the dead letters of"),
        (Kind::Subscription, Subqueue::DeadLetter, "peek the dead letters of"),
    ] {
        let fits = |entity: &&Entity| {
            entity.kind == kind
                && entity.status.is_none()
                && obstacle(entity, Subqueue::Main).is_none()
        };
        if let Some(entity) = watched.iter().map(|(_, entity)| *entity).find(fits) {
            let weight = Weight::default();
            let outcome =
                bus.peeker.browser(entity, subqueue, Share::Age, &weight).first(PAST_THE_END).await;
            permissions.push(permission(format!("{what} {}", entity.path), outcome));
        }
    }
    permissions
}

fn notes(bus: &ServiceBus, watched: &[Watched<'_>]) -> Vec<String> {
    if bus.peek_off().is_some() {
        return vec!["With `peek: false` there are no ages, reasons, flow or retries, so no alert on message age can fire.".into()];
    }
    let note = |text: &str, applies: fn(Watched<'_>) -> bool| {
        let concerned = watched
            .iter()
            .filter(|(queue, entity)| queue.kind != Kind::Topic && applies((queue, entity)));
        let names: Vec<_> = concerned.map(|(queue, _)| &*queue.queue).collect();
        let (named, more) = names.split_at(names.len().min(NAMED_IN_A_NOTE));
        let more =
            if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) };
        (!named.is_empty()).then(|| format!("{text}: {}{more}.", named.join(", ")))
    };
    let notes = [
        note(
            "Temporary entities have no age or reasons, as a peek would keep them alive",
            |(_, entity)| obstacle(entity, Subqueue::DeadLetter).is_some(),
        ),
        note(
            "Auto-forwarding entities cannot be peeked, so what they hold has no age",
            |(_, entity)| entity.settings.forwards,
        ),
        note(
            "Partitioned entities have a lower bound for age, and no percentiles, flow or retries",
            |(_, entity)| entity.partitioned,
        ),
        note(
            "If something drains an error queue, as ServiceControl does, arrivals are counted only when a \
             refresh next finds a message in it, and not at all before the first",
            |(queue, _)| queue.kind == Kind::DeadLetterQueue,
        ),
        note(
            "Past 1,000 dead letters, reasons are a sample and a replay can hide new ones",
            |(queue, _)| queue.counts.dead_letter_depth(queue.kind) > Some(MAX_LETTERS),
        ),
    ];
    notes.into_iter().flatten().collect()
}

/// The topics whose subscriptions are listed.
fn topics(bus: &ServiceBus) -> Vec<std::rc::Rc<Entity>> {
    let topics = bus.inventory.select(|known| {
        known.entity.settings.subscriptions > Some(0)
            && may_watch_under(&bus.namespace.common, &known.entity.path)
    });
    topics.into_iter().map(|known| known.entity).collect()
}

/// A refresh after the first, with the namespace as full as it is now. Surveys are left out.
fn cost(bus: &ServiceBus, watched: &[Watched<'_>]) -> Cost {
    let namespace = &bus.namespace;
    let interval = namespace.common.min_interval;
    let pages = |count: u64| (count / PAGE as u64 + 1) as f64;
    let pages_of =
        |kind| pages(bus.inventory.select(|known| known.entity.kind == kind).len() as u64);
    let mut reads = match namespace.named_entities().unwrap_or_default().len() {
        0 => pages_of(Kind::Queue) + pages_of(Kind::Topic),
        named => named as f64,
    };
    for topic in topics(bus) {
        let how_often = if topic.size_bytes == Some(0) {
            interval.div_duration_f64(RELIST).min(1.0)
        } else {
            1.0
        };
        reads += how_often * pages(topic.settings.subscriptions.unwrap_or(0));
    }
    // One peek for the age, about two for flow, and one for each subqueue with dead letters.
    let peeks_of = |(queue, entity): &Watched<'_>| {
        let backlog = queue.kind.has_backlog()
            && entity.active > Some(0)
            && obstacle(entity, Subqueue::Main).is_none();
        3 * usize::from(backlog)
            + dead_letter_counts(entity, queue.kind).iter().filter(|count| **count > 0).count()
    };
    let peeks =
        watched.iter().filter(|_| bus.peek_off().is_none()).map(peeks_of).sum::<usize>() as f64;
    let credits = reads * f64::from(READ_CREDITS) + peeks;
    let sweep =
        Duration::from_secs_f64(credits / f64::from(namespace.settings.credits_per_second()));
    Cost {
        sweep,
        requests_per_sweep: (reads + peeks).ceil() as u64,
        requests_per_month: ((reads + peeks) * MONTH.div_duration_f64(interval.max(sweep))) as u64,
        dollars_per_month: None,
    }
}
