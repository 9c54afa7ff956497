//! Dead letters for the `dlq` command, the one place where ids and descriptions are read.

use std::collections::HashMap;

use super::ServiceBus;
use super::amqp::{Message, Subqueue, Weight};
use super::clock::seconds;
use super::credits::Share;
use super::management::missing;
use super::scan::Scan;
use super::scan::reasons::{NONE, OTHER};
use super::visit::{dead_letter_counts, obstacle};
use crate::model::{
    DeadLetter, DeadLetterListing, DeadLetterQuery, Name, ReasonSummary, SourceError,
};
use crate::sources::Wanted;

/// A reason that holds an order number is different on every message.
const MAX_REASONS: usize = 1000;

pub async fn list(
    bus: &ServiceBus,
    queue: &Wanted,
    query: &DeadLetterQuery,
    progress: &dyn Fn(u64),
) -> Result<DeadLetterListing, SourceError> {
    let entity = bus.inventory.get(&queue.queue).ok_or_else(|| missing(&queue.queue))?.entity;
    let mut listing = DeadLetterListing {
        held: queue.counts.dead_letter_depth(queue.kind),
        ..Default::default()
    };
    let mut reasons = HashMap::new();
    let limit = query.read.unwrap_or(u64::MAX);
    let weight = Weight::default();
    let subqueues = Subqueue::ALL.into_iter().zip(dead_letter_counts(&entity, queue.kind));
    for (subqueue, count) in subqueues.filter(|(_, count)| *count > 0) {
        if let Some(obstacle) = obstacle(&entity, subqueue).or_else(|| bus.peek_off()) {
            listing.notes.push(format!("No message was read: {obstacle}."));
            break;
        }
        // Nothing else runs beside the command, so it takes the share with the largest batches.
        let mut browser = bus.peeker.browser(&entity, subqueue, Share::Counts, &weight);
        browser.private_text = true;
        let mut scan = Scan::new(0, count, limit.saturating_sub(listing.read));
        while let Some(batch) = scan.batch(&browser).await? {
            listing.read += batch.len() as u64;
            for message in batch {
                let reason = message.reason.as_deref().unwrap_or(&NONE);
                summarise(&mut reasons, reason, seconds(message.enqueued));
                let chosen =
                    query.reason.as_ref().is_none_or(|wanted| wanted.eq_ignore_ascii_case(reason));
                if chosen && listing.messages.len() < query.list {
                    listing.messages.push(shown(message));
                }
            }
            progress(listing.read);
        }
    }
    if entity.partitioned && Some(listing.read) < listing.held.map(|held| held.min(limit)) {
        listing
            .notes
            .push("The entity is partitioned, and a peek may miss some of its partitions.".into());
    }
    listing.held = listing.held.map(|held| held.max(listing.read));
    listing.reasons = reasons.into_values().collect();
    listing.reasons.sort_by(|a, b| b.count.cmp(&a.count).then_with(|| a.reason.cmp(&b.reason)));
    Ok(listing)
}

fn summarise(reasons: &mut HashMap<Name, ReasonSummary>, reason: &str, enqueued: f64) {
    let has_room = reasons.len() < MAX_REASONS || reasons.contains_key(reason);
    let reason = if has_room { reason.into() } else { OTHER.clone() };
    let first = ReasonSummary {
        reason: reason.clone(),
        count: 0,
        oldest: Some(enqueued),
        newest: Some(enqueued),
    };
    let summary = reasons.entry(reason).or_insert(first);
    summary.count += 1;
    summary.oldest = summary.oldest.map(|oldest| oldest.min(enqueued));
    summary.newest = summary.newest.map(|newest| newest.max(enqueued));
}

fn shown(message: Message) -> DeadLetter {
    DeadLetter {
        message_id: message.id,
        reason: message.reason,
        description: message.description,
        delivery_count: Some(message.delivery_count),
        enqueued: Some(seconds(message.enqueued)),
    }
}
