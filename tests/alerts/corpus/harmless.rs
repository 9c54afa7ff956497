//! Timelines that look like incidents, and in which nobody must be woken.

use queuewatch::model::Slot;
use queuewatch::model::System::{Outbox, ServiceBus, Sqs};

use super::scenario::{Dice, Scenario, TURN};
use super::world::{Consumer, DAY, Fault, HOUR, MINUTE, World};

const NEW: &str = "NewDeadLetters";
const LATE: &str = "BacklogLate";

pub fn all(dice: &mut Dice) -> Vec<Scenario> {
    let kinds = [dead_letters, age, hidden, loss, blindness, consumers];
    kinds.into_iter().flat_map(|some| some(dice)).collect()
}

fn dead_letters(dice: &mut Dice) -> Vec<Scenario> {
    let (rate, usual, old) =
        (dice.between(20.0, 300.0), dice.between(2.0, 50.0), dice.between(100.0, 190.0));
    vec![
        Scenario::new("37 old dead letters, and a restart", dice.broker(), rate)
            .at(0.0, |world| world.old_dead_letters(37.0, 3.0 * DAY))
            .restarts(TURN, TURN + 2.0)
            .tickets(&["DeadLettersUndecided"]),
        Scenario::new("One reading of old dead letters says 0, just before a restart", Sqs, rate)
            .at(0.0, |world| world.old_dead_letters(37.0, 3.0 * HOUR))
            .at(TURN, |world| world.dead.clear())
            .at(TURN + 1.0, |world| world.old_dead_letters(37.0, 3.0 * HOUR))
            .restarts(TURN + 3.0, TURN + 4.0),
        Scenario::new("One poison message", dice.system(), rate)
            .at(TURN, |world| world.poison(1.0))
            .tickets(&[NEW]),
        Scenario::new("One poison message while the exporter restarts", Sqs, rate)
            .restarts(TURN - 1.0, TURN + 1.0)
            .at(TURN, |world| world.poison(1.0))
            .tickets(&[NEW]),
        Scenario::new("Nine dead letters at once", ServiceBus, rate)
            .at(0.0, move |world| world.old_dead_letters(old, 3.0 * HOUR))
            .at(TURN, |world| world.poison(9.0))
            .tickets(&[NEW]),
        Scenario::new("A partial replay", dice.broker(), rate)
            .at(0.0, move |world| world.old_dead_letters(old, 3.0 * HOUR))
            .every(5.0, TURN, 3, |world| world.replay(20.0))
            .tickets(&[]),
        Scenario::new("A rate of dead letters that has been usual for hours", dice.system(), 500.0)
            .long()
            .at(0.0, move |world| world.knobs.failing = usual / 500.0)
            .settles(150.0)
            .tickets(&[NEW]),
        Scenario::new("A quiet queue dead-letters one message in six", dice.system(), 0.5)
            .at(0.0, |world| world.knobs.evenly = true)
            .every(10.0, 5.0, 6, |world| world.poison(1.0))
            .tickets(&[NEW]),
        Scenario::new("A quiet queue fails for twenty minutes", dice.system(), 0.4)
            .at(0.0, |world| world.knobs.evenly = true)
            .at(10.0, |world| world.knobs.failing = 1.0)
            .at(30.0, |world| world.knobs.failing = 0.0)
            .tickets(&[NEW]),
        Scenario::new("Dead letters that expire tomorrow", Sqs, rate)
            .at(0.0, |world| {
                world.old_dead_letters(5.0, 3.5 * DAY);
                world.knobs.dead_letter_retention = Some(4.0 * DAY);
            })
            .tickets(&["DeadLettersExpiring", "DeadLettersUndecided"]),
        Scenario::new("A surge and a stall on a queue with `alerts: ticket`", ServiceBus, rate)
            .entry("alerts: ticket")
            .at(TURN, surge_and_stall)
            .tickets(&[LATE, NEW])
            .says(LATE, 50.0, "is stalled"),
        Scenario::new("The same with `alerts: off`", dice.system(), rate)
            .entry("alerts: off")
            .at(TURN, surge_and_stall)
            .tickets(&[]),
    ]
}

fn surge_and_stall(world: &mut World) {
    world.poison(50.0);
    world.knobs.capacity = 0.0;
}

fn age(dice: &mut Dice) -> Vec<Scenario> {
    let (rate, size, drain) =
        (dice.between(20.0, 1000.0), dice.between(5e3, 2e5), dice.between(30.0, 180.0));
    let (pause, job, speed) =
        (dice.between(5.0, 12.0), dice.between(0.5, 1.5), dice.between(1.3, 2.0));
    let batch = move |world: &mut World| {
        world.send(size);
        world.knobs.capacity = world.knobs.arrivals + size / drain;
    };
    vec![
        Scenario::new("A nightly batch", ServiceBus, rate / 10.0)
            .at(TURN, batch)
            .tickets(&[LATE])
            .says(LATE, 40.0, "is catching up"),
        Scenario::new("A nightly batch on SQS", Sqs, rate / 10.0).at(TURN, batch).tickets(&[LATE]),
        Scenario::new("A bulk import into the outbox", Outbox, rate / 10.0)
            .at(TURN, batch)
            .tickets(&[LATE]),
        Scenario::new("A batch that takes ten minutes to send", dice.broker(), 0.0)
            .at(TURN, move |world| {
                (world.knobs.arrivals, world.knobs.capacity) = (size / 10.0, size / drain)
            })
            .at(TURN + 10.0, |world| world.knobs.arrivals = 0.0),
        Scenario::new("A deployment pauses a batch for two minutes", dice.broker(), 0.0)
            .at(5.0, move |world| {
                world.send(size);
                world.knobs.capacity = size / 60.0;
            })
            .at(30.0, |world| world.knobs.capacity = 0.0)
            .at(32.0, move |world| world.knobs.capacity = size / 60.0),
        Scenario::new("A batch that is taken in gulps, two minutes apart", dice.system(), 0.0)
            .at(5.0, move |world| world.send(size))
            .every(2.0, 5.0, 28, |world| world.knobs.capacity = 0.0)
            .every(2.0, 6.8, 27, move |world| world.knobs.capacity = size / 5.0),
        Scenario::new(
            "A batch on a queue with an objective of one minute",
            ServiceBus,
            rate / 10.0,
        )
        .entry("max_age: 1m")
        .at(TURN, batch),
        Scenario::new("A small batch among ordinary traffic", dice.broker(), 5.0).at(
            TURN,
            |world| {
                world.send(600.0);
                world.knobs.capacity = 20.0;
            },
        ),
        Scenario::new("Thirty slow jobs, one after another", ServiceBus, 0.0).at(
            5.0,
            move |world| {
                world.send(30.0);
                world.knobs.capacity = 1.0 / job;
            },
        ),
        Scenario::new("A recovery that is under way when it is first watched", dice.broker(), rate)
            .at(0.0, move |world| {
                world.send_since(HOUR, 60.0 * rate);
                world.knobs.capacity = speed * rate;
            })
            .tickets(&[LATE]),
        Scenario::new("A deployment pauses the consumer", dice.broker(), rate)
            .at(TURN, |world| world.knobs.capacity = 0.0)
            .at(TURN + pause, move |world| world.traffic(rate))
            .tickets(&[]),
        Scenario::new("A deep queue that keeps within its objective", dice.broker(), 2000.0)
            .at(0.0, move |world| world.knobs.handling = pause * MINUTE)
            .tickets(&[]),
        Scenario::new("Messages scheduled for later", dice.broker(), rate)
            .at(TURN, move |world| world.knobs.scheduled = size as u64)
            .tickets(&[]),
        Scenario::new("A subscription that was abandoned weeks ago", ServiceBus, 2.0)
            .at(0.0, move |world| {
                world.send_since(40.0 * DAY, size);
                world.knobs.capacity = 0.0;
            })
            .tickets(&["BacklogAbandoned"]),
        Scenario::new("An outbox row that was abandoned long ago, while others flow", Outbox, rate)
            .at(0.0, |world| world.knobs.stuck = Some(-30.0 * DAY))
            .tickets(&["BacklogAbandoned"]),
        Scenario::new("A message waits out its visibility timeout", Sqs, rate / 10.0)
            .at(0.0, |world| world.knobs.lock = 30.0 * MINUTE)
            .at(TURN, |world| world.knobs.stuck = Some(world.time))
            .at(TURN + 30.0, |world| world.knobs.stuck = None)
            .tickets(&[LATE])
            .says(LATE, 42.0, "visibility timeout"),
        Scenario::new(
            "A consumer that runs every half hour, as its objective allows",
            dice.broker(),
            rate,
        )
        .entry("max_age: 45m")
        .every(30.0, 0.0, 2, |world| world.knobs.capacity = 0.0)
        .every(30.0, 27.0, 2, move |world| world.knobs.capacity = 20.0 * rate)
        .tickets(&[]),
    ]
}

fn hidden(dice: &mut Dice) -> Vec<Scenario> {
    let (rate, share, blip) =
        (dice.between(30.0, 500.0), dice.between(0.02, 0.2), dice.between(1.0, 5.0));
    let unaged = |name, system| {
        Scenario::new(name, system, rate).at(0.0, |world| world.knobs.fault = Some(Fault::AgeOff))
    };
    vec![
        Scenario::new("The usual share of retries", ServiceBus, rate)
            .at(0.0, move |world| world.knobs.retrying = share)
            .tickets(&[]),
        Scenario::new("A dependency fails for a few minutes", ServiceBus, rate)
            .at(TURN, |world| world.knobs.retrying = 1.0)
            .at(0.0, move |world| world.knobs.retrying = share / 4.0)
            .at(TURN + blip, move |world| world.knobs.retrying = share / 4.0)
            .tickets(&[]),
        Scenario::new("One message loops, hidden from SQS's age", Sqs, 0.0)
            .at(TURN, |world| (world.knobs.hidden, world.knobs.redeliveries) = (1, 2.0))
            .tickets(&["RetriesRising"]),
        unaged("A steady backlog where age is unknown", ServiceBus)
            .at(0.0, |world| world.knobs.handling = 45.0)
            .tickets(&["BacklogStanding"]),
        unaged("A batch where age is unknown", dice.broker())
            .at(TURN, move |world| world.send(100.0 * rate))
            .tickets(&["BacklogStanding"]),
    ]
}

fn loss(dice: &mut Dice) -> Vec<Scenario> {
    let (rate, life, restart) =
        (dice.between(20.0, 500.0), dice.between(20.0, 3000.0), dice.between(1.0, 6.0));
    let slot = |active| Some(Slot { lag_bytes: Some(1 << 20), active, lost: false });
    vec![
        Scenario::new("Messages that live a minute and are consumed in seconds", ServiceBus, rate)
            .at(0.0, |world| world.knobs.retention = Some(MINUTE))
            .tickets(&[]),
        Scenario::new("A queue that expires messages all the time", dice.broker(), 20.0)
            .long()
            .at(0.0, move |world| {
                (world.knobs.capacity, world.knobs.retention) = (0.0, Some(life * MINUTE));
                world.send_since(life * MINUTE, 20.0 * life);
            })
            .tickets(&["BacklogAbandoned", "MessagesExpiring"]),
        Scenario::new("A batch that drains before it expires", ServiceBus, 0.0)
            .at(0.0, |world| (world.knobs.capacity, world.knobs.retention) = (500.0, Some(HOUR)))
            .at(5.0, |world| world.send(22_000.0)),
        Scenario::new("A batch takes up most of a queue's size", ServiceBus, 0.0)
            .entry("max_age: 2h")
            .at(0.0, |world| (world.knobs.capacity, world.knobs.message_bytes) = (100.0, 100_000))
            .at(TURN, |world| world.send(9500.0))
            .tickets(&["EntityFilling"]),
        Scenario::new("Sending is disabled while a queue drains", ServiceBus, 0.0)
            .at(0.0, |world| {
                (world.knobs.status, world.knobs.capacity) = (Some("send_disabled"), 100.0)
            })
            .at(0.0, |world| world.send(1400.0)),
        Scenario::new("An empty queue is disabled", ServiceBus, 0.0)
            .at(TURN, |world| world.knobs.status = Some("disabled"))
            .tickets(&[]),
        Scenario::new("Many messages in flight, below the quota", Sqs, rate)
            .at(TURN, |world| world.knobs.hidden = 95_000)
            .tickets(&["InFlightHigh"]),
        Scenario::new("A Debezium connector restarts", Outbox, 0.0)
            .at(0.0, move |world| world.knobs.slot = slot(true))
            .at(TURN, move |world| world.knobs.slot = slot(false))
            .at(TURN + restart, move |world| world.knobs.slot = slot(true))
            .tickets(&[]),
        Scenario::new("A slot with `alerts: ticket` has no reader", Outbox, 0.0)
            .entry("alerts: ticket")
            .at(0.0, move |world| world.knobs.slot = slot(false))
            .tickets(&["ReplicationSlotUnhealthy"]),
    ]
}

fn blindness(dice: &mut Dice) -> Vec<Scenario> {
    let brief = dice.between(1.0, 2.0);
    let faults: [(_, _, _, &[&str]); 6] = [
        ("A database fails over", Fault::SourceDown, brief, &[]),
        ("One queue is denied", Fault::QueueDenied, 45.0, &["QueueUnreadable"]),
        ("Age is denied", Fault::AgeDenied, 45.0, &["AgeUnreadable", "BacklogStanding"]),
        ("The broker throttles some reads", Fault::Throttled, 45.0, &["Throttled"]),
        ("The read budget is used up", Fault::BudgetExhausted, 45.0, &["BudgetExhausted"]),
        ("A reload is refused", Fault::BadReload, 45.0, &["ReloadFailed"]),
    ];
    let scenarios = faults.map(|(name, fault, minutes, tickets)| {
        Scenario::new(name, if tickets.is_empty() { Outbox } else { ServiceBus }, 200.0)
            .at(0.0, |world| world.knobs.handling = 20.0)
            .at(TURN, move |world| world.knobs.fault = Some(fault))
            .at(TURN + minutes, |world| world.knobs.fault = None)
            .tickets(tickets)
    });
    scenarios.into()
}

fn consumers(dice: &mut Dice) -> Vec<Scenario> {
    let (rate, usual) = (dice.between(30.0, 500.0), dice.between(2.0, 20.0));
    let mut consumer = |name| {
        let usual = Consumer { retries: usual, lost_locks: 0.0 };
        Scenario::new(name, dice.broker(), rate)
            .at(0.0, move |world| world.knobs.consumer = Some(usual))
    };
    vec![
        consumer("A consumer retries as usual, and loses one lock")
            .at(TURN, |world| world.totals.lost_locks += 1)
            .tickets(&[]),
        consumer("A consumer retries ten times as often")
            .at(25.0, move |world| {
                world.knobs.consumer = Some(Consumer { retries: 10.0 * usual, lost_locks: 0.0 })
            })
            .tickets(&["ConsumerRetriesRising"])
            .says(
                "ConsumerRetriesRising",
                45.0,
                "most often on Timeout from payments, contract v2",
            ),
        consumer("Processing nears the lock duration")
            .at(TURN, move |world| {
                world.knobs.handling = 55.0;
                world.knobs.consumer = Some(Consumer { retries: usual, lost_locks: 2.0 });
            })
            .tickets(&["ConsumerLosingLocks", "ConsumerNearLockDuration"]),
    ]
}
