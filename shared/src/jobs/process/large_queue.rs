//! Hands a dataset's large payloads to a scheduler as the listings find them.
//!
//! In a dataset with snapshots, each sender's payloads are processed one at a time, in the order of
//! their arrival. The removal guard then sees a scope as the sender's earlier files have left it.

use std::collections::{BTreeSet, HashSet};

use parking_lot::Mutex;

use super::small_queue::SmallQueue;
use crate::{
    payloads::Pending,
    runtime::{DatasetTask, Scheduler, TurnOrder},
    store::bucket::keys::PayloadKey,
};

pub struct LargeQueue {
    pub scheduler: Scheduler<Pending>,
    keeps_arrival_order: bool,
    /// These payloads are not scheduled yet. An earlier payload that looks small and has not been
    /// read may turn out to be a snapshot, which must go first.
    held: Mutex<BTreeSet<Pending>>,
    seen: Mutex<HashSet<PayloadKey>>,
}

impl LargeQueue {
    pub fn new(task: &DatasetTask<'_>, order: TurnOrder) -> Self {
        let keeps_arrival_order = task.dataset.snapshot.is_some();
        let scheduler = if keeps_arrival_order {
            // A scope scan never yields its slot, so a second sender needs a slot of its own.
            Scheduler::<Pending>::new(2)
                .serializing(|a, b| a.key.request.sender == b.key.request.sender)
                .with_spare_slot_for(Pending::looks_small)
        } else {
            Scheduler::new(task.budget.concurrency.div_ceil(2))
        };
        let scheduler = scheduler.in_turns(order, |pending| &pending.key.request.sender);
        Self { scheduler, keeps_arrival_order, held: Mutex::default(), seen: Mutex::default() }
    }

    /// Adds the payloads that have not been added before, and schedules those that wait for none in `small`.
    pub fn add(&self, found: Vec<Pending>, small: &SmallQueue) {
        let mut held = self.held.lock();
        held.extend(
            found.into_iter().filter(|pending| self.seen.lock().insert(pending.key.clone())),
        );
        let is_free = |Pending { key, .. }: &Pending| {
            !self.keeps_arrival_order
                || small
                    .first_unread(&key.request.sender)
                    .is_none_or(|first| key.request.id < first)
        };
        for pending in held.extract_if(.., is_free) {
            self.scheduler.wake(pending);
        }
    }

    pub fn has_seen(&self, pending: &Pending) -> bool {
        self.seen.lock().contains(&pending.key)
    }
}
