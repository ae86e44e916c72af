//! Hands a dataset's large payloads to a scheduler as the listings find them.
//!
//! In a dataset with snapshots, each sender's payloads are processed one at a time, in the order of
//! their arrival. The removal guard then sees a scope as the sender's earlier files have left it.

use std::collections::HashSet;

use forebay_format::model::ids::RequestId;
use parking_lot::Mutex;

use crate::{
    payloads::Pending,
    runtime::{DatasetTask, Scheduler},
    store::bucket::keys::PayloadKey,
};

pub struct LargeQueue {
    pub scheduler: Scheduler<Pending>,
    pub keeps_arrival_order: bool,
    /// These payloads are not scheduled yet. An earlier payload that looks small and has not been
    /// read may turn out to be a snapshot, which must go first.
    held: Mutex<Vec<Pending>>,
    seen: Mutex<HashSet<PayloadKey>>,
}

impl LargeQueue {
    pub fn new(task: &DatasetTask<'_>) -> Self {
        let keeps_arrival_order = task.dataset.snapshot.is_some();
        let scheduler = if keeps_arrival_order {
            // A scope scan never yields its slot, so a second sender needs a slot of its own.
            Scheduler::<Pending>::new(2)
                .serializing(|a, b| a.key.request.sender == b.key.request.sender)
        } else {
            Scheduler::new(task.budget.concurrency.div_ceil(2))
        };
        Self { scheduler, keeps_arrival_order, held: Mutex::default(), seen: Mutex::default() }
    }

    /// Adds the payloads that have not been added before.
    pub fn add(&self, found: Vec<Pending>) {
        for pending in found {
            if !self.seen.lock().insert(pending.key.clone()) {
                continue;
            }
            if self.keeps_arrival_order {
                self.held.lock().push(pending);
            } else {
                self.scheduler.wake(pending);
            }
        }
    }

    /// Schedules the held payloads up to the given request, because every payload before that has
    /// been read or added. With `None`, it schedules all of them.
    pub fn schedule_up_to(&self, up_to: Option<RequestId>) {
        let is_free = |pending: &mut Pending| up_to.is_none_or(|id| pending.key.request.id <= id);
        for pending in self.held.lock().extract_if(.., is_free) {
            self.scheduler.wake(pending);
        }
    }

    pub fn schedule_all(&self) {
        self.schedule_up_to(None);
    }

    pub fn has_seen(&self, pending: &Pending) -> bool {
        self.seen.lock().contains(&pending.key)
    }
}
