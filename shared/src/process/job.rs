//! One dataset's payloads, while its lease is held. If no run has died, the crash guard goes
//! straight to `all_except`, which hands them to the queue.

use std::time::Duration;

use futures::{FutureExt, future::BoxFuture};

use super::{
    backlog::{Backlog, Pending, Scope, Subset},
    large::{self, Turn, TurnEnd},
    queue, small, stream, workers,
};
use crate::{
    crash_guard::{self, Job, Queueing},
    deployment::DatasetRun,
    model::ids::RequestId,
    run::{Company, Lease, Selection, Work},
    store::bucket::{
        keys::{PayloadKey, pending_prefix},
        listing::Listed,
    },
};

pub struct Payloads<'a> {
    pub run: &'a DatasetRun<'a>,
    pub lease: &'a Lease<'a>,
    pub selection: &'a Selection,
    pub backlog: &'a Backlog,
}

impl Payloads<'_> {
    pub async fn work_off(&self) -> Work {
        let work = match self.selection.is_whole_datasets() {
            true => crash_guard::guarded(self.run, self.lease, self).boxed(),
            false => self.chosen_by_an_operator().boxed(),
        };
        let work = self.run.writer.at_the_learned_rate(self.lease, self.run.clock, work).await;
        workers::note_throttling(self.run, self.lease);
        self.note_last_arrival();
        work
    }

    fn note_last_arrival(&self) {
        let newest = *self.run.newest_arrival.lock();
        self.lease.note(|notes| notes.last_arrival = notes.last_arrival.max(newest));
    }

    /// Suspects too, since a command may well have the memory or time that the function lacks.
    async fn chosen_by_an_operator(&self) -> Work {
        crash_guard::take_over(self.run, self.lease);
        let work = queue::work_off(self.run, Scope::all(self.selection)).await;
        if work == Work::Done {
            let was_chosen =
                |key: &str| Self::request_of(key).is_some_and(|id| self.selection.has_request(id));
            self.lease.note(|notes| notes.suspects.retain(|suspect| !was_chosen(&suspect.key)));
        }
        work
    }
}

impl Job for Payloads<'_> {
    const OBJECT: &'static str = "payload";

    fn all_except<'s>(&'s self, suspects: &'s [String]) -> BoxFuture<'s, Work> {
        let all = async move {
            let (run, selection) = (self.run, self.selection);
            // Workers know nothing of suspects, and a trial must be this function's own.
            let shared = match suspects.is_empty() && run.company == Company::WithOthers {
                true => workers::share_if_worthwhile(run, self.lease, self.backlog).await,
                false => Work::Done,
            };
            let scope = Scope { selection, subset: Subset::Except(suspects) };
            let mut work = shared & queue::work_off(run, scope).await;
            while work == Work::Done && suspects.is_empty() && stream::brings_more(run).await {
                // A stream can outlast `expect_every`, and the lease's renewals store this.
                self.note_last_arrival();
                work = queue::work_off(run, scope).await;
            }
            work
        };
        all.boxed()
    }

    /// A large payload gets its shortest turn, which starts where the dead run's commits ended.
    fn only<'s>(&'s self, key: &'s str, size: u64) -> BoxFuture<'s, Work> {
        let only = async move {
            let Some(pending) = PayloadKey::parse(key).map(|key| Pending { key, size }) else {
                return Work::Done;
            };
            if pending.looks_small() {
                let (work, large) =
                    small::process_group(self.run, std::slice::from_ref(&pending)).await;
                if large.is_empty() {
                    return work;
                }
            }
            let turn = Turn { length: Duration::ZERO, others_wait: &|| true };
            match large::take_turn(self.run, &pending, turn).await {
                TurnEnd::Left(work) => work,
                TurnEnd::Yielded => Work::Remains,
            }
        };
        only.boxed()
    }

    fn prefix(&self) -> String {
        pending_prefix(&self.run.dataset.name)
    }

    fn candidate(&self, object: &Listed) -> Option<Queueing> {
        Some(if Pending::of(object)?.looks_small() {
            Queueing::InOrder
        } else {
            Queueing::AsSoonAsListed
        })
    }

    fn request_of(key: &str) -> Option<RequestId> {
        PayloadKey::parse(key).map(|key| key.request.id)
    }
}
