//! The one bound on time that deletes and snapshots rest on.
//!
//! A write is sent soon after the reads that allowed it, or not at all. So after [`LANDED`], no
//! writer is left that has missed a delete or a floor.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use forebay_format::model::clock::Clock;
use tokio::time::Instant;

use crate::store::{Class, StoreError};

const SENT: Duration = Duration::from_secs(30);
/// What this leaves after [`SENT`] is for the call itself, and for the difference between two clocks.
pub const LANDED: Duration = Duration::from_secs(300);

/// Lets one lot of rows be sent. The default is for a dataset with no gate, and never lapses.
#[derive(Default)]
pub struct SendDeadline {
    /// By both clocks, because the monotonic one stands still while a laptop sleeps.
    began: Option<(Instant, Clock, i64)>,
    unanswered_calls: AtomicUsize,
}

/// A call that may yet take effect, unless it is answered.
#[must_use]
pub struct CallInFlight<'p>(&'p SendDeadline);

impl SendDeadline {
    /// Made just before the reads.
    pub fn new(clock: Clock) -> Self {
        Self { began: Some((Instant::now(), clock, clock.millis())), ..Self::default() }
    }

    pub fn has_expired(&self) -> bool {
        self.began.is_some_and(|(instant, clock, millis)| {
            instant.elapsed() > SENT || clock.millis() - millis > SENT.as_millis() as i64
        })
    }

    /// Nothing if it is too late for a call.
    pub fn send(&self) -> Option<CallInFlight<'_>> {
        (!self.has_expired()).then(|| {
            self.unanswered_calls.fetch_add(1, Relaxed);
            CallInFlight(self)
        })
    }

    pub fn may_still_land(&self) -> bool {
        self.unanswered_calls.load(Relaxed) > 0
    }
}

impl CallInFlight<'_> {
    /// `errors` are those of the call, and of its statements.
    pub fn answered<'e>(self, mut errors: impl Iterator<Item = &'e StoreError>) {
        if errors.all(|error| error.class != Class::Transient) {
            self.0.unanswered_calls.fetch_sub(1, Relaxed);
        }
    }
}
