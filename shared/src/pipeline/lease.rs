//! Leases keep overlapping runs from repeating work. Nothing depends on them for correctness.

use std::{cell::RefCell, time::Duration};

use futures::FutureExt;
use tokio::time::{Instant, sleep, timeout_at};

use super::shift::Shift;
use crate::store::{StoreError, leases::LeaseKey};

/// A killed run's lease is gone within this time, so the next tick or the one after gets it.
const TERM: Duration = Duration::from_secs(45);
const RENEW_EVERY: Duration = Duration::from_secs(10);

pub(super) struct Lease<'a> {
    shift: &'a Shift<'a>,
    key: LeaseKey,
    holder: u64,
    /// The last holder never released the lease.
    pub predecessor_died: bool,
    /// Passed from holder to holder.
    pub notes: RefCell<String>,
}

impl<'a> Lease<'a> {
    /// Nothing if another run holds it.
    pub async fn take(shift: &'a Shift<'a>, key: LeaseKey) -> Result<Option<Self>, StoreError> {
        let holder = shift.forebay.clock.random();
        let handover = shift
            .state()
            .take_lease(&key, holder, shift.forebay.clock.millis()..term_end(shift))
            .await?;
        Ok(handover.map(|handover| Self {
            shift,
            key,
            holder,
            predecessor_died: handover.died,
            notes: RefCell::new(handover.notes.unwrap_or_default()),
        }))
    }

    /// Extends the lease and stores the notes. If it has passed to another run, the shift ends.
    pub async fn renew(&self) -> Result<(), StoreError> {
        let notes = self.notes.borrow().clone();
        if !self
            .shift
            .state()
            .update_lease(&self.key, self.holder, Some(term_end(self.shift)), notes)
            .await?
        {
            self.shift.halt();
        }
        Ok(())
    }

    /// Keeps the lease during `work`, watching for a pause, and then releases it.
    pub async fn during(&self, work: impl Future<Output = ()>) {
        let shift = self.shift;
        let keep = async {
            loop {
                sleep(RENEW_EVERY).await;
                // A missed renewal is made up by the next, well within the term.
                let (_, paused) =
                    futures::join!(self.renew(), shift.state().is_paused(&shift.dataset.name));
                if matches!(paused, Ok(true)) {
                    shift.pause();
                }
            }
        };
        tokio::select! {
            biased;
            finished = timeout_at(shift.deadline.commits, work.boxed_local()) => finished.unwrap_or_else(|_| shift.leave_unfinished()),
            () = keep => {}
        }
        let release = shift.state().update_lease(&self.key, self.holder, None, self.notes.take());
        if let Ok(Err(error)) = timeout_at(shift.deadline.end, release).await {
            tracing::warn!(
                dataset = shift.dataset.name.as_str(),
                "the lease will lapse by itself: {error}"
            );
        }
    }
}

fn term_end(shift: &Shift<'_>) -> i64 {
    let left = shift.deadline.end.saturating_duration_since(Instant::now());
    shift.forebay.clock.millis() + TERM.min(left + Duration::from_secs(1)).as_millis() as i64
}
