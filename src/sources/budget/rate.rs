//! A limit of so many units in any one second, divided into shares that lend what they leave unused.

use std::cell::RefCell;
use std::time::Duration;

use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, timeout_at};

const WINDOW: Duration = Duration::from_secs(1);
/// A request with no answer after this long is taken to have arrived, so that hung requests cannot hoard the budget.
const LONGEST_TRIP: Duration = Duration::from_secs(1);

/// Units stay taken until a second after the *reply*. The other side counts a request somewhere between
/// its sending and its reply, so none of its seconds holds more than the limit, however latency varies.
pub struct SharedRate {
    limit: u32,
    shares: Vec<Share>,
    ledger: RefCell<Ledger>,
    changed: Notify,
}

struct Share {
    units: u32,
    /// Fair, so requests of one share go in the order in which they asked.
    turn: Mutex<()>,
}

struct Ledger {
    holds: Vec<Hold>,
    /// For each share, the requests that wait or are under way. A share with none lends its units.
    busy: Vec<u32>,
    next_ticket: u64,
    /// A request larger than its share that has waited long enough to have saved up for it. Nothing passes it.
    claim: Option<u64>,
}

struct Hold {
    ticket: u64,
    share: usize,
    units: u32,
    until: Instant,
}

/// Leave to make one request. Drop it when the reply has come.
pub struct Permit<'a> {
    rate: &'a SharedRate,
    share: usize,
    ticket: u64,
}

impl SharedRate {
    /// `percentages` gives each share's guaranteed part of `limit`. Loans go to earlier shares first.
    pub fn new(limit: u32, percentages: &[u32]) -> Self {
        let share = |percent: &u32| Share {
            units: (u64::from(limit) * u64::from(*percent) / 100).max(1) as u32,
            turn: Mutex::default(),
        };
        Self {
            limit,
            shares: percentages.iter().map(share).collect(),
            ledger: RefCell::new(Ledger {
                holds: Vec::new(),
                busy: vec![0; percentages.len()],
                next_ticket: 0,
                claim: None,
            }),
            changed: Notify::new(),
        }
    }

    /// The units a second that a share is sure of.
    pub fn guaranteed(&self, share: usize) -> u32 {
        self.shares[share].units
    }

    pub async fn acquire(&self, share: usize, units: u32) -> Permit<'_> {
        let permit = self.enter(share);
        let _turn = self.shares[share].turn.lock().await;
        let units = units.min(self.limit);
        // Half a window early, since what the others hold has to run out first.
        let mut claim_at = (units > self.guaranteed(share))
            .then(|| Instant::now() + WINDOW * units / self.guaranteed(share) - WINDOW / 2);
        loop {
            let changed = self.changed.notified();
            if claim_at.is_some_and(|at| at <= Instant::now())
                && *self.ledger.borrow_mut().claim.get_or_insert(permit.ticket) == permit.ticket
            {
                claim_at = None;
            }
            let Err(release) = self.take(&permit, units) else {
                return permit;
            };
            let claim_at = claim_at.filter(|&at| at > Instant::now());
            drop(timeout_at(release.min(claim_at.unwrap_or(release)), changed).await);
        }
    }

    fn enter(&self, share: usize) -> Permit<'_> {
        let mut ledger = self.ledger.borrow_mut();
        ledger.busy[share] += 1;
        ledger.next_ticket += 1;
        Permit { rate: self, share, ticket: ledger.next_ticket }
    }

    /// Takes the units, or says when some will next come free.
    fn take(&self, permit: &Permit<'_>, units: u32) -> Result<(), Instant> {
        let now = Instant::now();
        let mut ledger = self.ledger.borrow_mut();
        ledger.holds.retain(|hold| hold.until > now);
        let mut held = vec![0; self.shares.len()];
        for hold in &ledger.holds {
            held[hold.share] += hold.units;
        }
        let unused = |share: usize| self.guaranteed(share).saturating_sub(held[share]);
        let kept_for_others = match ledger.claim {
            Some(ticket) if ticket != permit.ticket => self.limit,
            None if units <= unused(permit.share) => 0,
            None if self.shares[..permit.share]
                .iter()
                .any(|share| share.turn.try_lock().is_err()) =>
            {
                self.limit
            }
            None => (0..held.len())
                .filter(|&other| other != permit.share && ledger.busy[other] > 0)
                .map(unused)
                .sum(),
            Some(_) => 0,
        };
        if held.iter().sum::<u32>() + kept_for_others + units > self.limit {
            let releases = ledger.holds.iter().map(|hold| hold.until);
            return Err(releases.min().unwrap_or(now + WINDOW));
        }
        ledger.claim = None;
        ledger.holds.push(Hold {
            ticket: permit.ticket,
            share: permit.share,
            units,
            until: now + LONGEST_TRIP + WINDOW,
        });
        Ok(())
    }
}

impl Permit<'_> {
    /// Gives back what the request turned out not to cost.
    pub fn settle(self, spent: u32) {
        self.amend(|hold| hold.units = hold.units.min(spent));
    }

    fn amend(&self, change: impl FnOnce(&mut Hold)) {
        let mut ledger = self.rate.ledger.borrow_mut();
        if let Some(hold) = ledger.holds.iter_mut().rfind(|hold| hold.ticket == self.ticket) {
            change(hold);
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.amend(|hold| hold.until = hold.until.min(Instant::now() + WINDOW));
        let mut ledger = self.rate.ledger.borrow_mut();
        ledger.busy[self.share] -= 1;
        ledger.claim.take_if(|ticket| *ticket == self.ticket);
        self.rate.changed.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;
    use tokio::time::{sleep, timeout};

    use super::*;

    const SECONDS: u32 = 60;

    /// Runs a greedy caller for each `(share, units)`, and returns each share's units a second.
    /// Fails if the far side saw more than the limit in any second.
    async fn compete(limit: u32, callers: &[(usize, u32)]) -> [u32; 3] {
        let rate = SharedRate::new(limit, &[50, 30, 20]);
        let arrivals = RefCell::new(Vec::new());
        let run = join_all(callers.iter().zip(0..).map(async |(&(share, units), seed)| {
            let mut random = fastrand::Rng::with_seed(seed);
            loop {
                let _permit = rate.acquire(share, units).await;
                sleep(Duration::from_millis(random.u64(1..20))).await;
                arrivals.borrow_mut().push((Instant::now(), share, units));
                sleep(Duration::from_millis(random.u64(1..20))).await;
            }
        }));
        timeout(WINDOW * SECONDS, run).await.unwrap_err();

        let arrivals = arrivals.take();
        let mut spent = [0; 3];
        for (index, &(start, share, units)) in arrivals.iter().enumerate() {
            let second = arrivals[index..].iter().take_while(|later| later.0 <= start + WINDOW);
            assert!(second.map(|arrival| arrival.2).sum::<u32>() <= limit);
            spent[share] += units;
        }
        spent.map(|units| (units + SECONDS / 2) / SECONDS)
    }

    #[tokio::test(start_paused = true)]
    async fn one_caller_keeps_its_share_against_many() {
        let mut callers = vec![(0, 10)];
        callers.extend([(1, 1); 8]);
        callers.extend([(2, 20); 8]);
        let [counts, age, rest] = compete(100, &callers).await;
        assert!(counts >= 47 && age >= 28 && rest >= 18, "{counts} {age} {rest}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_larger_than_its_share_neither_starves_nor_starves_others() {
        let [counts, age, rest] = compete(10, &[(0, 10), (0, 10), (1, 1), (1, 1), (2, 2)]).await;
        assert!(counts >= 4 && age >= 1 && rest >= 1, "{counts} {age} {rest}");
    }

    #[tokio::test(start_paused = true)]
    async fn unused_shares_are_lent() {
        let [_, _, rest] = compete(100, &[(2, 20); 4]).await;
        assert!(rest >= 95, "{rest}");
        let [_, age, rest] = compete(100, &[[(1, 1); 8], [(2, 20); 8]].concat()).await;
        assert!(age >= 70 && rest >= 18, "{age} {rest}");
    }

    #[tokio::test(start_paused = true)]
    async fn what_was_not_spent_is_free_at_once() {
        let rate = SharedRate::new(100, &[100]);
        let start = Instant::now();
        rate.acquire(0, 100).await.settle(1);
        rate.acquire(0, 99).await;
        assert_eq!(start.elapsed(), Duration::ZERO);
    }

    #[tokio::test(start_paused = true)]
    async fn a_hung_request_does_not_hoard_the_budget() {
        let rate = SharedRate::new(100, &[50, 50]);
        let start = Instant::now();
        let _hung = rate.acquire(1, 100).await;
        rate.acquire(0, 10).await;
        assert_eq!(start.elapsed(), LONGEST_TRIP + WINDOW);
    }
}
