//! The one budget that lists and peeks share.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use crate::model::Unit;
use crate::sources::budget::{Backoff, Meter, Permit, SharedRate};

/// What a management read costs. A peek costs one for each message, and at least one.
pub const READ_CREDITS: u32 = 10;
/// The wait that Service Bus asks for when it throttles.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub enum Share {
    Counts,
    Age,
    Rest,
}

const PERCENTAGES: [u32; 3] = [50, 30, 20];

pub struct Credits {
    rate: SharedRate,
    pub backoff: Backoff,
    meter: Rc<Meter>,
    late: Cell<[bool; 3]>,
}

impl Credits {
    pub fn new(per_second: u32, interval: Duration, meter: Rc<Meter>) -> Self {
        meter.declare(Unit::Credits, Some(per_second.into()), None);
        Self {
            rate: SharedRate::new(per_second, &PERCENTAGES),
            backoff: Backoff::new(FIRST_PAUSE, interval.clamp(FIRST_PAUSE, LONGEST_PAUSE)),
            meter,
            late: Cell::default(),
        }
    }

    pub async fn acquire(&self, share: Share, credits: u32) -> Permit<'_> {
        loop {
            self.backoff.wait().await;
            let permit = self.rate.acquire(share as usize, credits).await;
            // A pause that began during the wait holds for this request too.
            if futures_util::FutureExt::now_or_never(self.backoff.wait()).is_some() {
                return permit;
            }
            permit.settle(0);
        }
    }

    pub fn spent(&self, credits: u32) {
        self.meter.spend(Unit::Credits, credits.into());
    }

    /// The largest request that a share can make without a loan.
    pub fn guaranteed(&self, share: Share) -> u32 {
        self.rate.guaranteed(share as usize)
    }

    /// Says whether a share's work outlasted its interval.
    pub fn set_late(&self, share: Share, is_late: bool) {
        let mut late = self.late.get();
        late[share as usize] = is_late;
        self.late.set(late);
        self.meter.set_exhausted(Unit::Credits, late.contains(&true));
    }

    pub fn is_late(&self, share: Share) -> bool {
        self.late.get()[share as usize]
    }
}
