//! Timelines in which someone must be woken.

use queuewatch::model::Slot;
use queuewatch::model::System::{Outbox, ServiceBus, Sqs};

use super::scenario::Due::{AtDeadLetter, AtOnce, WhenLate};
use super::scenario::{Dice, Scenario, TURN};
use super::world::{DAY, Fault, HOUR, MINUTE};

const SURGE: &str = "DeadLetterSurge";
const OVERDUE: &str = "BacklogOverdue";

pub fn all(dice: &mut Dice) -> Vec<Scenario> {
    [dead_letters, age, hidden, loss, blindness].into_iter().flat_map(|some| some(dice)).collect()
}

fn dead_letters(dice: &mut Dice) -> Vec<Scenario> {
    let (old, burst, rate) =
        (dice.between(30.0, 5000.0), dice.between(12.0, 60.0), dice.between(20.0, 300.0));
    let (gap, share, usual) =
        (dice.between(1.0, 4.0), dice.between(0.8, 1.0), dice.between(2.0, 10.0));
    let surge = |scenario: Scenario| scenario.pages(SURGE, AtDeadLetter(10), 3.0);
    vec![
        surge(Scenario::new("A partner outage burns ten deliveries in seconds", ServiceBus, rate))
            .at(0.0, |world| world.knobs.reason = "PartnerTimeout")
            .breaks(TURN, |world| world.knobs.failing = 1.0)
            .at(25.0, |world| world.knobs.failing = 0.0)
            .says(SURGE, 24.0, "most often with PartnerTimeout")
            .ends(45.0),
        surge(Scenario::new("Exactly ten dead letters in nine minutes", ServiceBus, rate)).every(
            0.9,
            TURN,
            10,
            |world| world.poison(1.0),
        ),
        surge(Scenario::new("A surge on top of old dead letters", dice.broker(), rate))
            .at(0.0, move |world| world.old_dead_letters(old, 3.0 * DAY))
            .breaks(TURN, move |world| world.poison(burst + old / 100.0)),
        surge(Scenario::new("A surge after a purge", dice.broker(), rate))
            .at(0.0, move |world| world.old_dead_letters(old, 3.0 * DAY))
            .at(TURN - 4.0, |world| world.dead.clear())
            .breaks(TURN, move |world| world.poison(burst)),
        surge(Scenario::new("A surge while the exporter restarts", dice.broker(), rate))
            .at(0.0, |world| world.old_dead_letters(37.0, 3.0 * DAY))
            .restarts(TURN - 0.5, TURN + gap)
            .breaks(TURN, move |world| world.poison(burst)),
        surge(Scenario::new("Half a surge on each side of a restart", ServiceBus, rate))
            .at(0.0, move |world| world.old_dead_letters(old, 3.0 * DAY))
            .breaks(TURN, |world| world.poison(5.0))
            .restarts(TURN + 2.0, TURN + 3.0)
            .at(TURN + 5.5, |world| world.poison(5.0)),
        surge(Scenario::new("A surge during a replay", ServiceBus, rate))
            .at(0.0, |world| world.old_dead_letters(400.0, 3.0 * HOUR))
            .every(1.0, TURN, 10, |world| world.replay(30.0))
            .every(1.0, TURN, 10, |world| world.poison(6.0)),
        surge(Scenario::new(
            "A MassTransit `_error` queue appears with its first faults",
            ServiceBus,
            rate,
        ))
        .at(0.0, |world| {
            (world.knobs.masstransit, world.knobs.reason) = (true, "System.TimeoutException")
        })
        .breaks(TURN, move |world| world.poison(burst)),
        Scenario::new("A usual rate of dead letters grows tenfold", dice.broker(), 200.0)
            .long()
            .at(0.0, move |world| world.knobs.failing = usual / 200.0)
            .settles(150.0)
            .breaks(240.0, |world| world.knobs.failing *= 10.0)
            .pages(SURGE, AtOnce, 5.0),
        Scenario::new(
            "A quiet queue dead-letters most of its messages",
            dice.system(),
            dice.between(0.2, 0.6),
        )
        .long()
        .at(0.0, |world| world.knobs.evenly = true)
        .breaks(60.0, move |world| world.knobs.failing = share)
        .at(130.0, |world| world.knobs.failing = 0.0)
        .pages("MostMessagesFailing", AtOnce, 45.0),
        Scenario::new("An outbox marks its failures as processed", Outbox, rate)
            .breaks(TURN, |world| world.knobs.failing = 1.0)
            .pages("OutboxRowsFailing", AtDeadLetter(10), 3.0),
    ]
}

fn age(dice: &mut Dice) -> Vec<Scenario> {
    let (rate, slow, batch) =
        (dice.between(20.0, 2000.0), dice.between(0.2, 0.5), dice.between(5e3, 2e5));
    let stops = |scenario: Scenario| scenario.breaks(TURN, |world| world.knobs.capacity = 0.0);
    vec![
        stops(Scenario::new("A dead consumer on a quiet queue", dice.broker(), 0.0))
            .at(TURN + 1.0, |world| world.send(1.0))
            .pages(OVERDUE, WhenLate, 5.0)
            .says(OVERDUE, 50.0, "is stalled"),
        stops(Scenario::new("A dead consumer on a busy queue", ServiceBus, rate))
            .pages(OVERDUE, WhenLate, 5.0)
            .says(OVERDUE, 50.0, "is stalled"),
        stops(Scenario::new("A stall, seen through SQS's stepped and delayed age", Sqs, rate))
            .pages(OVERDUE, WhenLate, 5.0)
            .says(OVERDUE, 50.0, "is stalled"),
        Scenario::new("A consumer that is too slow", dice.broker(), rate)
            .breaks(TURN, move |world| world.knobs.capacity = slow * rate)
            .pages(OVERDUE, WhenLate, 5.0)
            .says(OVERDUE, 59.0, "is falling behind"),
        Scenario::new("A quiet queue's consumer is too slow", dice.broker(), 1.5)
            .breaks(TURN, |world| world.knobs.capacity = 0.4)
            .pages(OVERDUE, WhenLate, 5.0),
        Scenario::new("Bursts arrive faster than they are consumed", dice.broker(), 0.0)
            .at(0.0, move |world| world.knobs.capacity = rate / 2.5)
            .every(5.0, TURN, 9, move |world| world.send(5.0 * rate))
            // Between two bursts it drains, so the page can have to wait for the next.
            .pages(OVERDUE, WhenLate, 8.0),
        Scenario::new(
            "A consumer keeps pace again, but stays 20 minutes behind",
            dice.broker(),
            rate,
        )
        .at(0.0, |world| world.knobs.evenly = true)
        .breaks(TURN, |world| world.knobs.capacity = 0.0)
        .at(TURN + 20.0, move |world| world.knobs.capacity = rate)
        .pages(OVERDUE, WhenLate, 5.0),
        Scenario::new("One message is stuck while the others flow", dice.broker(), rate)
            .at(0.0, |world| world.knobs.handling = 10.0)
            .breaks(TURN, |world| world.knobs.stuck = Some(world.time))
            .pages(OVERDUE, WhenLate, 5.0),
        Scenario::new("The consumer dies halfway through a batch", dice.broker(), 0.0)
            .at(5.0, move |world| {
                world.send(batch);
                world.knobs.capacity = batch / 60.0;
            })
            .breaks(35.0, |world| world.knobs.capacity = 0.0)
            .pages(OVERDUE, AtOnce, 5.0),
        stops(Scenario::new("An outage, and recovery after it", dice.broker(), rate))
            .at(40.0, move |world| world.knobs.capacity = 2.5 * rate)
            .pages(OVERDUE, WhenLate, 5.0)
            .ends(52.0),
        Scenario::new("A queue that is stalled when it is first watched", dice.broker(), rate)
            .breaks(0.0, move |world| {
                world.send_since(3.0 * HOUR, 180.0 * rate);
                world.knobs.capacity = 0.0;
            })
            .pages(OVERDUE, AtOnce, 5.0),
        stops(Scenario::new("The outbox dispatcher stops", Outbox, rate))
            .pages("OutboxOverdue", WhenLate, 5.0)
            .says("OutboxOverdue", 40.0, "table is stalled"),
        stops(Scenario::new("The same in a table without times, across a restart", Outbox, rate))
            .at(0.0, |world| world.knobs.timeless = true)
            .restarts(35.0, 36.0)
            .pages("OutboxOverdue", WhenLate, 5.0),
        Scenario::new("The outbox dispatcher falls behind", Outbox, rate)
            .breaks(TURN, move |world| world.knobs.capacity = (slow + 0.3) * rate)
            .pages("OutboxOverdue", WhenLate, 5.0)
            .says("OutboxOverdue", 59.0, "table is falling behind"),
        stops(Scenario::new(
            "The dispatcher stops behind a row that was abandoned long ago",
            Outbox,
            rate,
        ))
        .at(0.0, |world| world.knobs.stuck = Some(-30.0 * DAY))
        .pages("OutboxOverdue", AtOnce, 15.0),
    ]
}

/// Incidents that neither age nor dead letters show.
fn hidden(dice: &mut Dice) -> Vec<Scenario> {
    let (rate, quiet, usual) =
        (dice.between(5.0, 200.0), dice.between(0.25, 1.0), dice.between(0.01, 0.1));
    vec![
        Scenario::new("An outage hidden by scheduled retries", ServiceBus, rate)
            .at(0.0, move |world| world.knobs.retrying = usual)
            .breaks(TURN, |world| world.knobs.retrying = 1.0)
            .pages("RetriesPilingUp", AtOnce, 20.0),
        Scenario::new("An outage catches one batch in scheduled retries", ServiceBus, 0.0)
            .breaks(TURN, move |world| {
                world.knobs.retrying = 1.0;
                world.send(10.0 + rate / 2.0);
            })
            .pages("RetriesPilingUp", AtOnce, 23.0),
        Scenario::new("Every delivery fails, and SQS's age hides it", Sqs, 0.0)
            .breaks(TURN, move |world| {
                (world.knobs.hidden, world.knobs.redeliveries) = (20, 35.0 + rate)
            })
            .pages("RetriesPilingUp", AtOnce, 20.0),
        Scenario::new("A dead consumer where age is unknown", dice.broker(), rate)
            .at(0.0, |world| world.knobs.fault = Some(Fault::AgeDenied))
            .breaks(TURN, |world| world.knobs.capacity = 0.0)
            .pages("BacklogGrowing", WhenLate, 5.0),
        Scenario::new("The same on a quiet queue", ServiceBus, quiet)
            .at(0.0, |world| (world.knobs.fault, world.knobs.evenly) = (Some(Fault::AgeOff), true))
            .breaks(TURN, |world| world.knobs.capacity = 0.0)
            .pages("BacklogGrowing", WhenLate, 15.0),
        Scenario::new("Consumers hang, with everything in flight for an hour", Sqs, rate)
            .at(0.0, |world| world.knobs.lock = HOUR)
            .breaks(TURN, |world| world.knobs.handling = HOUR)
            .pages(OVERDUE, WhenLate, 10.0),
    ]
}

fn loss(dice: &mut Dice) -> Vec<Scenario> {
    let (rate, life, fill) =
        (dice.between(20.0, 500.0), dice.between(2.0, 10.0), dice.between(20.0, 40.0));
    let slot = |active, lost| Some(Slot { lag_bytes: Some(1 << 20), active, lost });
    vec![
        Scenario::new("Messages near the end of their retention", dice.broker(), 0.0)
            .entry("max_age: 5d")
            .at(0.0, |world| {
                (world.knobs.capacity, world.knobs.retention) = (0.0, Some(4.0 * DAY));
                world.send_since(4.0 * DAY - (60.0 + TURN) * MINUTE, 300.0);
            })
            .pages("MessagesAboutToExpire", AtOnce, 5.0),
        Scenario::new("A dead consumer where messages live for minutes", ServiceBus, rate)
            .at(0.0, move |world| world.knobs.retention = Some(life * MINUTE))
            .breaks(TURN, |world| world.knobs.capacity = 0.0)
            .pages("MessagesAboutToExpire", AtOnce, life / 2.0 + 6.0),
        Scenario::new("Large messages fill a queue", ServiceBus, 100.0)
            .entry("max_age: 2h")
            .at(0.0, move |world| world.knobs.message_bytes = (1e7 / fill) as u64)
            .breaks(TURN, |world| world.knobs.capacity = 0.0)
            .pages("EntityAlmostFull", AtOnce, fill + 2.0),
        Scenario::new("Messages in flight near SQS's quota", Sqs, rate)
            .breaks(TURN, |world| world.knobs.hidden = 112_000)
            .pages("InFlightQuotaNear", AtOnce, 5.0),
        Scenario::new("Receiving is disabled, with a backlog", ServiceBus, rate)
            .breaks(TURN, |world| {
                (world.knobs.status, world.knobs.capacity) = (Some("receive_disabled"), 0.0)
            })
            .pages("EntityDisabled", AtOnce, 8.0)
            .also(&[OVERDUE]),
        Scenario::new("A Debezium connector stops", Outbox, 0.0)
            .at(0.0, move |world| world.knobs.slot = slot(true, false))
            .breaks(TURN, move |world| world.knobs.slot = slot(false, false))
            .pages("ReplicationSlotInactive", AtOnce, 13.0),
        Scenario::new("A replication slot is lost", Outbox, 0.0)
            .at(0.0, move |world| world.knobs.slot = slot(true, false))
            .breaks(TURN, move |world| world.knobs.slot = slot(false, true))
            .pages("ReplicationSlotLost", AtOnce, 3.0),
    ]
}

fn blindness(dice: &mut Dice) -> Vec<Scenario> {
    let faults = [
        ("The credential expires", Fault::SourceDown, "SourceDown", 8.0),
        ("The exporter crashes again and again", Fault::ExporterDown, "ExporterDown", 8.0),
        ("The exporter's target vanishes", Fault::ExporterGone, "ExporterGone", 8.0),
        ("One shard of two is missing", Fault::ShardMissing, "ShardMissing", 8.0),
    ];
    let scenarios = faults.map(|(name, fault, alert, minutes)| {
        Scenario::new(name, dice.system(), 50.0)
            .breaks(TURN, move |world| world.knobs.fault = Some(fault))
            .at(45.0, |world| world.knobs.fault = None)
            .pages(alert, AtOnce, minutes)
            .tickets(&[])
            .ends(55.0)
    });
    scenarios.into()
}
