//! The time that one large payload gets before another takes its slot.

use std::time::Duration;

use tokio::time::Instant;

use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::runtime::{RunControl, Work};

#[derive(Clone, Copy)]
pub struct TimeSlice<'a> {
    pub began: Instant,
    pub length: Duration,
    /// A payload keeps its slot after the slice is over, for as long as this returns false.
    pub is_slot_needed: &'a (dyn Fn() -> bool + Sync),
}

impl TimeSlice<'_> {
    pub fn endless() -> Self {
        Self { began: Instant::now(), length: Duration::MAX, is_slot_needed: &|| false }
    }

    /// Starts the slice anew, now that the work that every slice repeats is done. The payload and its
    /// dataset keep their slots for twice as long as that took, so that each slice makes progress.
    pub fn after_preparing(self, control: &RunControl, preparing: TaskTrackerToken) -> Self {
        let least = self.began.elapsed() * 2;
        control.defer_yield_for(least);
        drop(preparing);
        Self { began: Instant::now(), length: self.length.max(least), ..self }
    }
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
