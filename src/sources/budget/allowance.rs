use std::time::Duration;

/// A budget that refills continuously, up to a cap. It may be overdrawn, for costs that are
/// known only afterwards; the debt then delays the next spending.
#[derive(Clone, Debug)]
pub struct Allowance {
    per_second: f64,
    cap: f64,
    balance: f64,
    as_of: Duration,
}

impl Allowance {
    /// Starts full.
    pub fn new(per_second: f64, cap: f64) -> Self {
        Self { per_second, cap, balance: cap, as_of: Duration::ZERO }
    }

    /// Negative while overdrawn.
    pub fn available(&self, uptime: Duration) -> f64 {
        let refill = uptime.saturating_sub(self.as_of).as_secs_f64() * self.per_second;
        (self.balance + refill).min(self.cap)
    }

    pub fn spend(&mut self, amount: f64, uptime: Duration) {
        self.balance = self.available(uptime) - amount;
        self.as_of = uptime;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_debt_is_repaid_and_savings_stop_at_the_cap() {
        let mut allowance = Allowance::new(2.0, 10.0);
        allowance.spend(16.0, Duration::from_secs(100));
        assert_eq!(allowance.available(Duration::from_secs(101)), -4.0);
        assert_eq!(allowance.available(Duration::from_secs(104)), 2.0);
        assert_eq!(allowance.available(Duration::from_secs(999)), 10.0);
    }
}
