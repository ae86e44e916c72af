//! The time that one large payload gets before another takes its slot.

use std::time::Duration;

use tokio::time::Instant;

use crate::runtime::Work;

#[derive(Clone, Copy)]
pub struct TimeSlice<'a> {
    pub began: Instant,
    pub length: Duration,
    /// A payload keeps its slot after the slice is over, for as long as this returns false.
    pub is_slot_needed: &'a (dyn Fn() -> bool + Sync),
}

impl TimeSlice<'_> {
    pub fn must_yield(&self) -> bool {
        self.began.elapsed() >= self.length && (self.is_slot_needed)()
    }
}

/// Says how a large payload's time slice has ended.
pub enum SliceEnd {
    /// The payload has yielded its slot, and needs another time slice.
    Yielded,
    /// This run can do no more for the payload.
    Ended(Work),
}
