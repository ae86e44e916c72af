//! The send deadline, which is the only bound on time that deletes and snapshots rely on.
//!
//! A write is sent soon after the reads that allowed it, or not at all. Once [`APPLIED_WITHIN`] has
//! passed since a tombstone or a watermark was stored, no writer that missed it can still change
//! the table.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use forebay_format::model::clock::Clock;
use tokio::time::Instant;

use crate::store::{ErrorClass, StoreError};

/// A write must be sent within this time of the start of the reads that allowed it.
const SENT_WITHIN: Duration = Duration::from_secs(30);
/// A write is assumed to take effect within this time of the start of those reads, or never. The
/// margin over [`SENT_WITHIN`] covers the call itself, and the difference between two functions'
/// clocks.
pub const APPLIED_WITHIN: Duration = Duration::from_secs(300);

/// The deadline for sending one batch of rows. The default never expires, and is for writes that
/// need no ordering check.
#[derive(Default)]
pub struct SendDeadline {
    /// The start time by both the monotonic clock and the wall clock, because the monotonic clock
    /// stands still while a laptop sleeps.
    began: Option<(Instant, Clock, i64)>,
    unanswered_calls: AtomicUsize,
}

/// A call that may yet take effect, unless it is answered.
#[must_use]
pub struct CallInFlight<'p>(&'p SendDeadline);

impl SendDeadline {
    /// Starts the deadline. The caller does this just before the reads of the ordering check.
    pub fn new(clock: Clock) -> Self {
        Self { began: Some((Instant::now(), clock, clock.millis())), ..Self::default() }
    }

    pub fn has_expired(&self) -> bool {
        self.began.is_some_and(|(instant, clock, millis)| {
            instant.elapsed() > SENT_WITHIN
                || clock.millis() - millis > SENT_WITHIN.as_millis() as i64
        })
    }

    /// Records that a call is about to be sent. Returns `None` if the deadline has expired.
    pub fn begin_call(&self) -> Option<CallInFlight<'_>> {
        if self.has_expired() {
            return None;
        }
        self.unanswered_calls.fetch_add(1, Relaxed);
        Some(CallInFlight(self))
    }

    /// Returns whether any call lacks a definite answer, and so may still take effect.
    pub fn has_unanswered_calls(&self) -> bool {
        self.unanswered_calls.load(Relaxed) > 0
    }
}

impl CallInFlight<'_> {
    /// Records the reply, given the errors of the call and of its statements. After a time-out or a
    /// server error, the call still counts as unanswered.
    pub fn answered<'e>(self, mut errors: impl Iterator<Item = &'e StoreError>) {
        if errors.all(|error| error.class != ErrorClass::Transient) {
            self.0.unanswered_calls.fetch_sub(1, Relaxed);
        }
    }
}
