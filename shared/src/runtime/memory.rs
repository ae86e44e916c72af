//! The memory that a run's large payloads share, across all of its datasets.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::sync::{Semaphore, SemaphorePermit};

/// This leaves room within 512 MB for the run's small payloads, writes and connections.
const MEGABYTES: u32 = 320;

pub struct MemoryBudget {
    megabytes: Semaphore,
    waiting: AtomicUsize,
}

/// Counts a reservation as waiting until it is dropped.
struct Waiting<'a>(&'a AtomicUsize);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// A share of the budget, which is free again when this is dropped.
pub struct Reservation<'a>(SemaphorePermit<'a>);

impl Reservation<'_> {
    pub fn shrink_to(&mut self, bytes: u64) {
        drop(self.0.split(self.0.num_permits().saturating_sub((bytes >> 20) as usize)));
    }
}

impl Default for MemoryBudget {
    fn default() -> Self {
        Self { megabytes: Semaphore::new(MEGABYTES as usize), waiting: AtomicUsize::new(0) }
    }
}

impl MemoryBudget {
    /// Waits until this much memory is free. Reservations are granted in order, and one that is
    /// larger than the budget takes all of it.
    pub async fn reserve(&self, bytes: u64) -> Reservation<'_> {
        self.waiting.fetch_add(1, Relaxed);
        let _waiting = Waiting(&self.waiting);
        let megabytes = (bytes >> 20).min(MEGABYTES.into()) as u32;
        let permit = self.megabytes.acquire_many(megabytes).await;
        Reservation(permit.expect("the semaphore is never closed"))
    }

    /// Returns whether a payload is waiting for memory that others hold.
    pub fn is_needed(&self) -> bool {
        self.waiting.load(Relaxed) > 0
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_reservation_waits_until_enough_is_free_and_none_is_too_large() {
        let budget = MemoryBudget::default();
        let held = budget.reserve(200 << 20).now_or_never().unwrap();
        let mut waiting = Box::pin(budget.reserve(u64::MAX));

        assert!((&mut waiting).now_or_never().is_none() && budget.is_needed());
        drop(held);
        assert!(waiting.now_or_never().is_some() && !budget.is_needed());
    }
}
