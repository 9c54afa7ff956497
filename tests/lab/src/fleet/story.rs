//! What a synthetic queue has held over the last hour.

/// Each trouble is still going on at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Story {
    Empty,
    Busy,
    Stalled,
    FallingBehind,
    /// A batch that is past the objective, and draining.
    CatchingUp,
    Abandoned,
    Surge,
    NewDeadLetters,
    OldDeadLetters,
    Retrying,
    NearlyFull,
    Expiring,
    Disabled,
    /// Busy until 10 minutes before the end.
    Unreadable,
    AgeUnknown,
    /// The backlog is past what is counted.
    Capped,
}

pub const OBJECTIVE_SECONDS: f64 = 900.0;
pub const SURGE: f64 = 10.0;
pub const SIZE_LIMIT_BYTES: f64 = 1_073_741_824.0;
pub const ARRIVALS_A_SECOND: f64 = 2.0;
const TROUBLE_SECONDS: f64 = 2400.0;
const UNREADABLE_SECONDS: f64 = 600.0;

/// Each method is given the seconds before the end.
impl Story {
    pub fn readable(self, ago: f64) -> bool {
        self != Self::Unreadable || ago > UNREADABLE_SECONDS
    }

    pub fn backlog(self, ago: f64) -> f64 {
        let trouble = trouble(ago);
        match self {
            Self::Empty | Self::OldDeadLetters | Self::Retrying => 0.0,
            Self::Stalled => ARRIVALS_A_SECOND * trouble,
            Self::FallingBehind => ARRIVALS_A_SECOND * trouble / 2.0,
            Self::CatchingUp if trouble > 0.0 => 1200.0 + ago,
            Self::CatchingUp => 0.0,
            Self::Capped => 100_000.0,
            _ => 40.0,
        }
    }

    pub fn age(self, ago: f64) -> Option<f64> {
        match self {
            Self::AgeUnknown => None,
            _ if self.backlog(ago) == 0.0 => Some(0.0),
            Self::Stalled | Self::CatchingUp | Self::Expiring => Some(trouble(ago)),
            Self::FallingBehind => Some(trouble(ago) / 2.0),
            Self::Abandoned => Some(30.0 * 86_400.0 - ago),
            _ => Some(20.0),
        }
    }

    pub fn enqueued(self, ago: f64) -> f64 {
        match self {
            Self::Empty | Self::OldDeadLetters | Self::Abandoned => 0.0,
            // Counters keep their totals through a failure.
            Self::Unreadable => ARRIVALS_A_SECOND * (86_400.0 - ago.max(UNREADABLE_SECONDS)),
            _ => ARRIVALS_A_SECOND * (86_400.0 - ago),
        }
    }

    pub fn dequeued(self, ago: f64) -> f64 {
        match self {
            Self::Stalled | Self::FallingBehind => self.enqueued(ago) - self.backlog(ago),
            _ => self.enqueued(ago),
        }
    }

    pub fn dead_lettered(self, ago: f64) -> f64 {
        match self {
            Self::Surge => (trouble(ago) / 20.0).floor(),
            Self::NewDeadLetters if ago < 300.0 => 2.0,
            _ => 0.0,
        }
    }

    pub fn dead_letters(self, ago: f64) -> f64 {
        if self == Self::OldDeadLetters { 37.0 } else { self.dead_lettered(ago) }
    }

    pub fn recent_dead_letters(self, ago: f64) -> f64 {
        self.dead_lettered(ago) - self.dead_lettered(ago + 600.0)
    }

    pub fn retrying(self, ago: f64) -> f64 {
        if self == Self::Retrying { (trouble(ago) / 10.0).floor() } else { 0.0 }
    }

    pub fn size_bytes(self, ago: f64) -> f64 {
        match self {
            Self::NearlyFull => (0.97 * SIZE_LIMIT_BYTES).floor(),
            _ => 1024.0 * (self.backlog(ago) + self.dead_letters(ago)),
        }
    }
}

fn trouble(ago: f64) -> f64 {
    (TROUBLE_SECONDS - ago).max(0.0)
}
