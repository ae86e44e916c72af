//! Processes one dataset's payloads while its lease is held. If no run has died, crash isolation
//! goes straight to `process_all_except`, which hands the payloads to `queue`.

use std::time::Duration;

use forebay_format::model::ids::RequestId;
use futures::{FutureExt, future::BoxFuture};
use tokio::time::Instant;

use super::{
    large, leader,
    listing::{PayloadFilter, Subset},
    processor::Processor,
    queue, small, workers,
};
use crate::{
    payloads::{Backlog, Pending, SliceEnd, TimeSlice},
    runtime::{
        Lease, Selection, Work,
        isolation::{self, IsolatedJob, Queueing},
    },
    store::bucket::{
        keys::{PayloadKey, pending_prefix},
        listing::ListedObject,
    },
};

pub struct ProcessJob<'a> {
    pub processor: &'a Processor<'a>,
    pub lease: &'a Lease<'a>,
    pub selection: &'a Selection,
    pub backlog: &'a Backlog,
}

impl ProcessJob<'_> {
    pub async fn run(&self) -> Work {
        *self.processor.turns_reached.lock() = self.lease.state().unwrap_or_default().turns;
        let work = if self.selection.is_whole_datasets() {
            isolation::run_with_isolation(self.processor.task, self.lease, self).boxed()
        } else {
            self.process_selection().boxed()
        };
        let work = self.processor.writer.at_the_learned_rate(self.lease, work).await;
        leader::note_throttling(self.processor, self.lease);
        self.note_last_arrival();
        self.lease.update_state(|state| state.turns = self.processor.turns_reached.lock().clone());
        work
    }

    async fn process_one(&self, pending: &Pending) -> Work {
        if pending.looks_small() {
            let (work, large) =
                small::process_group(self.processor, std::slice::from_ref(pending)).await;
            if large.is_empty() {
                return work;
            }
        }
        let time_slice =
            TimeSlice { began: Instant::now(), length: Duration::ZERO, is_slot_needed: &|| true };
        match large::run_time_slice(self.processor, pending, time_slice).await {
            SliceEnd::Ended(work) => work,
            SliceEnd::Yielded => Work::Remains,
        }
    }

    fn note_last_arrival(&self) {
        let newest = self.processor.listing.newest_arrival();
        self.lease.update_state(|state| state.last_arrival = state.last_arrival.max(newest));
    }

    /// Processes the payloads that an operator has selected. That includes poison objects, which
    /// are payloads that have crashed a run, because a command may have the memory or the time that
    /// the function lacks.
    async fn process_selection(&self) -> Work {
        isolation::check_previous_holder(self.processor.task, self.lease);
        let filter = PayloadFilter { selection: self.selection, subset: Subset::All };
        let work = queue::process_all(self.processor, filter).await;
        if work == Work::Done {
            let was_chosen =
                |key: &str| Self::request_of(key).is_some_and(|id| self.selection.has_request(id));
            self.lease.update_state(|state| {
                state.poison_objects.retain(|poison_object| !was_chosen(&poison_object.key))
            });
        }
        work
    }
}

impl IsolatedJob for ProcessJob<'_> {
    const OBJECT: &'static str = "payload";
    const TAKES_TURNS: bool = true;

    fn process_all_except<'s>(&'s self, poison_objects: &'s [String]) -> BoxFuture<'s, Work> {
        let all = async move {
            let Self { processor, selection, lease, backlog } = *self;
            // Workers would not skip poison objects, and isolated work must run in this invocation
            // to show whether it crashes.
            leader::allow_if(
                processor,
                lease,
                poison_objects.is_empty() && !processor.task.budget.is_isolated,
            );
            let work_of_workers = workers::share_if_worthwhile(processor, backlog).await;

            let filter = PayloadFilter { selection, subset: Subset::Except(poison_objects) };
            let mut work = work_of_workers & queue::process_all(processor, filter).await;
            while work == Work::Done
                && poison_objects.is_empty()
                && processor.arrivals.has_more().await
            {
                // Payloads can keep arriving for longer than `expect_every`, so the last arrival is
                // updated here for the lease's renewals to store.
                self.note_last_arrival();
                work = queue::process_all(processor, filter).await;
            }
            work
        };
        all.boxed()
    }

    /// Processes one payload. A large payload gets the shortest possible time slice, which starts
    /// where the dead run's commits ended.
    fn process_only<'s>(&'s self, key: &'s str, size: u64) -> BoxFuture<'s, Work> {
        let only = async move {
            let Some(pending) = PayloadKey::parse(key).map(|key| Pending { key, size }) else {
                return Work::Done;
            };
            let Processor { senders, writer, .. } = self.processor;
            let (admitted, work) = senders.admit(writer, vec![pending]).await;
            let Some(pending) = admitted.first() else { return work };
            writer.turns.of(&pending.key.request.sender).during(self.process_one(pending)).await
        };
        only.boxed()
    }

    fn prefix(&self) -> String {
        pending_prefix(&self.processor.task.dataset.name)
    }

    fn queueing_of(&self, object: &ListedObject) -> Option<Queueing> {
        let pending = Pending::of(object)?;
        Some(if pending.looks_small() {
            Queueing::InTurn(pending.key.request.sender)
        } else {
            Queueing::AsSoonAsListed
        })
    }

    fn request_of(key: &str) -> Option<RequestId> {
        PayloadKey::parse(key).map(|key| key.request.id)
    }
}
