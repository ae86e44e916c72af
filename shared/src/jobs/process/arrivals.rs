//! Waits for more payloads, in a run that S3 events have started.
//!
//! Such a run keeps its lease and its write window for as long as payloads keep arriving, so a
//! burst is processed as one stream, however many events it raises.

use std::{future::pending, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout};

use crate::runtime::DatasetTask;

/// A burst has ended when no payload has arrived for this long.
pub const QUIET_TIME: Duration = Duration::from_millis(200);
/// Two listings are at least this far apart, so that the payloads in between share their batches.
const BETWEEN_LISTINGS: Duration = Duration::from_millis(100);

pub struct ArrivalWatch<'a> {
    task: &'a DatasetTask<'a>,
    listed_at: Mutex<Instant>,
}

impl<'a> ArrivalWatch<'a> {
    pub fn new(task: &'a DatasetTask<'a>) -> Self {
        Self { task, listed_at: Mutex::new(Instant::now()) }
    }

    /// Waits briefly after the last listing's payloads are done, and returns whether to list again.
    /// This is always false in a scheduled run, or if another dataset needs the slot.
    pub async fn has_more(&self) -> bool {
        let Some(wake_ups) = &self.task.budget.wake_ups else { return false };
        if wake_ups.is_slot_needed() {
            return false;
        }
        let woken =
            self.task.control.until_writing_ends(timeout(QUIET_TIME, wake_ups.next())).await;
        if woken != Some(Ok(true)) {
            return false;
        }
        self.until_listing_is_due().await;
        // The next listing covers every payload that has arrived up to now.
        wake_ups.clear();
        *self.listed_at.lock() = Instant::now();
        true
    }

    /// Returns when another payload has arrived, and never in a scheduled run.
    pub async fn next_arrival(&self) {
        let Some(wake_ups) = &self.task.budget.wake_ups else { return pending().await };
        // The wake-up is taken last, so that a caller that stops waiting has not used one up.
        self.until_listing_is_due().await;
        if !wake_ups.next().await {
            return pending().await;
        }
        *self.listed_at.lock() = Instant::now();
    }

    async fn until_listing_is_due(&self) {
        let due = *self.listed_at.lock() + BETWEEN_LISTINGS;
        sleep_until(due).await;
    }
}
