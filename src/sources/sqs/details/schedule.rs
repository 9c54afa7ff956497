//! When a CloudWatch reading is due, and which goes first when the budget is short.

pub const EVERY_MINUTE: i64 = 60;
pub const EVERY_FIVE_MINUTES: i64 = 300;
pub const EVERY_HOUR: i64 = 3600;

/// Refreshes come a little early or late, and must not miss their turn for that.
const SLACK: i64 = 10;

#[derive(Clone, Copy)]
pub struct Cadence {
    /// The seconds that should pass between two readings.
    pub interval: i64,
    /// The seconds that have.
    pub waited: i64,
    pub weight: f64,
}

impl Cadence {
    pub fn is_due(self) -> bool {
        self.waited + SLACK >= self.interval
    }

    /// It grows without bound while a reading waits, so a short budget starves none.
    pub fn urgency(self) -> f64 {
        self.weight * self.waited as f64 / self.interval as f64
    }
}
