//! A timeline, and what should come of it.

use queuewatch::model::System;

use super::world::{MINUTE, World};

/// The minute at which most timelines take their turn, after a healthy start.
pub const TURN: f64 = 15.0;

type Change = Box<dyn Fn(&mut World) + Send + Sync>;

/// The moment from which a page is owed.
#[derive(Clone, Copy, Debug)]
pub enum Due {
    /// When the fault begins.
    AtOnce,
    /// When the oldest message passes its objective.
    WhenLate,
    /// When this many have been dead-lettered in 10 minutes.
    AtDeadLetter(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Page {
    pub alert: &'static str,
    pub due: Due,
    pub within_minutes: f64,
}

pub struct Scenario {
    pub name: &'static str,
    pub system: System,
    pub minutes: f64,
    /// Keys of its `queues:` entry.
    pub entry: &'static str,
    pub changes: Vec<(f64, Change)>,
    /// Minutes between which no exporter runs.
    pub restart: Option<(f64, f64)>,
    /// The minute at which the fault begins.
    pub fault: f64,
    /// The one page that is owed. Any other is false.
    pub page: Option<Page>,
    /// Pages that follow from the same fault.
    pub also: &'static [&'static str],
    /// Before this minute a page is right, since nothing yet shows that none is needed.
    pub settles: f64,
    /// The minute by which every page must have ended.
    pub ends: Option<f64>,
    /// The tickets that are owed; `None` allows any.
    pub tickets: Option<&'static [&'static str]>,
    /// An alert, a minute, and what it says then.
    pub says: Option<(&'static str, f64, &'static str)>,
}

impl Scenario {
    /// Starts an hour-long timeline with healthy traffic of so many messages a minute.
    pub fn new(name: &'static str, system: System, arrivals: f64) -> Self {
        let scenario = Self {
            name,
            system,
            minutes: 60.0,
            entry: "",
            changes: Vec::new(),
            restart: None,
            fault: TURN,
            page: None,
            also: &[],
            settles: 0.0,
            ends: None,
            tickets: None,
            says: None,
        };
        scenario.at(0.0, move |world| world.traffic(arrivals))
    }

    pub fn at(mut self, minute: f64, change: impl Fn(&mut World) + Send + Sync + 'static) -> Self {
        self.changes.push((minute * MINUTE, Box::new(change)));
        self
    }

    /// The change with which the fault begins.
    pub fn breaks(self, minute: f64, change: impl Fn(&mut World) + Send + Sync + 'static) -> Self {
        Self { fault: minute, ..self.at(minute, change) }
    }

    pub fn every(
        self,
        minutes: f64,
        from: f64,
        times: u32,
        change: impl Fn(&mut World) + Copy + Send + Sync + 'static,
    ) -> Self {
        (0..times).fold(self, |scenario, n| scenario.at(from + f64::from(n) * minutes, change))
    }

    /// Runs for five hours in place of one.
    pub fn long(self) -> Self {
        Self { minutes: 300.0, ..self }
    }

    pub fn entry(self, entry: &'static str) -> Self {
        Self { entry, ..self }
    }

    pub fn restarts(self, from: f64, to: f64) -> Self {
        Self { restart: Some((from, to)), ..self }
    }

    pub fn pages(self, alert: &'static str, due: Due, within_minutes: f64) -> Self {
        Self { page: Some(Page { alert, due, within_minutes }), ..self }
    }

    pub fn also(self, also: &'static [&'static str]) -> Self {
        Self { also, ..self }
    }

    pub fn settles(self, settles: f64) -> Self {
        Self { settles, ..self }
    }

    pub fn ends(self, minute: f64) -> Self {
        Self { ends: Some(minute), ..self }
    }

    pub fn tickets(self, tickets: &'static [&'static str]) -> Self {
        Self { tickets: Some(tickets), ..self }
    }

    pub fn says(self, alert: &'static str, minute: f64, text: &'static str) -> Self {
        Self { says: Some((alert, minute, text)), ..self }
    }
}

/// Draws the sizes and times of a variation.
pub struct Dice(pub fastrand::Rng);

impl Dice {
    /// A number between the two, as likely to be of one order of magnitude as of another.
    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low * (high / low).powf(self.0.f64())
    }

    pub fn system(&mut self) -> System {
        System::ALL[self.0.usize(..System::ALL.len())]
    }

    pub fn broker(&mut self) -> System {
        if self.0.bool() { System::ServiceBus } else { System::Sqs }
    }
}
