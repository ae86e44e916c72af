//! Finds the objects that crash the function, and keeps them from holding up anything else.
//!
//! A lease that lapsed shows that its run died. From then on the dataset works only when it is
//! alone in a run (see `run/schedule.rs`), and says in the lease what it is about to do:
//!
//! 1. It is put on trial, with its ordinary work. If it survives, the crash was not its own.
//! 2. If not, its objects are taken one at a time. One that a run dies on becomes a suspect.
//! 3. Its ordinary work then leaves the suspects out. They are tried alone, ever more rarely, and
//!    never dropped, since the crash may not have been their fault.

use std::{cmp::Reverse, time::Duration};

use forebay_format::model::ids::RequestId;
use futures::{TryStreamExt, future::BoxFuture};

use super::{
    Lease, Risk, Work,
    lease_state::{IsolationStage, LeaseState, PoisonObject},
    task::DatasetTask,
};
use crate::store::{StoreError, bucket::listing::Listed};

/// As many small objects as a run has in flight.
const TAKEN_SINGLY: usize = 100;
/// Those beyond it are found again by a later search.
const MAX_POISON_OBJECTS: usize = 100;
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// Work on the objects under one prefix of the bucket: pending payloads, or failed rows.
pub trait IsolatedJob: Sync {
    /// What one of them is called in the log.
    const OBJECT: &'static str;

    fn prefix(&self) -> String;

    /// Nothing if the object is not one that this job works on.
    fn candidate(&self, object: &Listed) -> Option<Queueing>;

    fn request_of(key: &str) -> Option<RequestId>;

    fn all_except<'s>(&'s self, poison_objects: &'s [String]) -> BoxFuture<'s, Work>;

    /// Enough of the work on one object to meet what a dead run met.
    fn only<'s>(&'s self, key: &'s str, size: u64) -> BoxFuture<'s, Work>;
}

/// When the ordinary work starts on an object.
#[derive(PartialEq)]
pub enum Queueing {
    InOrder,
    AsSoonAsListed,
}

struct Isolation<'a, J> {
    task: &'a DatasetTask<'a>,
    lease: &'a Lease<'a>,
    job: &'a J,
}

/// Does the job, or as much of it as is safe in this company, and asks to be alone for the rest.
pub async fn guarded<J: IsolatedJob>(task: &DatasetTask<'_>, lease: &Lease<'_>, job: &J) -> Work {
    take_over(task, lease);
    let Some(state) = lease.state() else {
        task.reporter.problem(None, "the lease's notes are damaged or from a later release, and are left alone; until they are mended or removed, an object that crashes the function is not singled out");
        return job.all_except(&[]).await;
    };
    let guard = Isolation { task, lease, job };
    let work = match (&state.stage, task.budget.is_isolated) {
        (IsolationStage::Healthy, false) => return guard.ordinary_work(&state).await,
        (_, false) => {
            guard.report(&state.poison_objects);
            task.control.request_isolation(risk_of(&state));
            return Work::Remains;
        }
        (IsolationStage::AfterCrash | IsolationStage::Isolated, true) => {
            guard.run_isolated(&state).await
        }
        (IsolationStage::Searching { after, taken }, true) => {
            guard.search(&state, after.clone(), *taken).await
        }
        (IsolationStage::Healthy, true) => guard.try_poison_objects(&state).await,
    };
    work.unwrap_or_else(|error| task.reporter.failed(None, error))
}

/// Draws the conclusion from how the lease's last holder ended. Every new holder must, guarded or not.
pub fn take_over(task: &DatasetTask<'_>, lease: &Lease<'_>) {
    if lease.predecessor_died {
        tracing::warn!(dataset = task.dataset.name.as_str(), "the last run died");
    }
    lease.update_state(|state| match (state.working_on.take(), &state.stage) {
        _ if !lease.predecessor_died => {}
        (Some(poison_object), _) => blame(state, poison_object, task.clock.millis()),
        (None, IsolationStage::Healthy) => state.stage = IsolationStage::AfterCrash,
        (None, IsolationStage::Isolated) => {
            state.stage = IsolationStage::Searching { after: None, taken: 0 }
        }
        (None, IsolationStage::AfterCrash | IsolationStage::Searching { .. }) => {}
    });
}

fn blame(state: &mut LeaseState, mut poison_object: PoisonObject, now: i64) {
    if let IsolationStage::Searching { after, taken } = &mut state.stage {
        (*after, *taken) = (Some(poison_object.key.clone()), 0);
    }
    poison_object.crashes = poison_object.crashes.saturating_add(1);
    // Runs are also killed for reasons of their own, so the first two cost no wait.
    let minutes = poison_object.crashes.checked_sub(3).map_or(0, |beyond| 4 << beyond.min(8));
    poison_object.not_before =
        now + Duration::from_secs(minutes * 60).min(LONGEST_WAIT).as_millis() as i64;
    state.poison_objects.retain(|other| other.key != poison_object.key);
    state.poison_objects.push(poison_object);
    state.poison_objects.sort_by_key(|poison_object| Reverse(poison_object.crashes));
    state.poison_objects.truncate(MAX_POISON_OBJECTS);
}

/// A dataset that crashes run after run falls behind those that have crashed fewer.
fn risk_of(state: &LeaseState) -> Risk {
    let crashes = state.poison_objects.iter().map(|poison_object| poison_object.crashes);
    match state.stage {
        IsolationStage::AfterCrash | IsolationStage::Isolated => Risk(0),
        IsolationStage::Healthy | IsolationStage::Searching { .. } => {
            Risk(crashes.fold(1, u32::saturating_add))
        }
    }
}

fn keys_of(poison_objects: &[PoisonObject]) -> Vec<String> {
    poison_objects.iter().map(|poison_object| poison_object.key.clone()).collect()
}

impl<J: IsolatedJob> Isolation<'_, J> {
    async fn ordinary_work(&self, state: &LeaseState) -> Work {
        self.report(&state.poison_objects);
        if state.poison_objects.iter().any(|poison_object| self.is_due(poison_object)) {
            self.task.control.request_isolation(risk_of(state));
        }
        self.job.all_except(&keys_of(&state.poison_objects)).await
            & Work::done_if(state.poison_objects.is_empty())
    }

    async fn run_isolated(&self, state: &LeaseState) -> Result<Work, StoreError> {
        self.lease.update_state(|state| state.stage = IsolationStage::Isolated);
        self.lease.renew().await?;
        let work = self.job.all_except(&keys_of(&state.poison_objects)).await;
        self.lease.update_state(|state| state.stage = IsolationStage::Healthy);
        Ok(work)
    }

    /// Takes the objects that the dead run may have had in flight, one by one.
    async fn search(
        &self,
        state: &LeaseState,
        after: Option<String>,
        mut taken: usize,
    ) -> Result<Work, StoreError> {
        let poison_objects = keys_of(&state.poison_objects);
        let mut pages = self.task.bucket.list(self.job.prefix()).after_key(after).pages();
        while taken < TAKEN_SINGLY {
            let Some(page) = pages.try_next().await? else { break };
            for object in
                page.objects.into_iter().filter(|object| !poison_objects.contains(&object.key))
            {
                match self.job.candidate(&object) {
                    Some(Queueing::InOrder) if taken < TAKEN_SINGLY => taken += 1,
                    Some(Queueing::AsSoonAsListed) => {}
                    _ => continue,
                }
                let Listed { key, size, .. } = object;
                if !self
                    .survives(PoisonObject { key: key.clone(), size, crashes: 0, not_before: 0 })
                    .await?
                {
                    return Ok(Work::Remains);
                }
                self.lease.update_state(|state| {
                    state.stage = IsolationStage::Searching { after: Some(key), taken }
                });
            }
        }
        self.lease.update_state(|state| state.stage = IsolationStage::Healthy);
        // The ordinary work, which follows, sees what is left.
        Ok(Work::Remains)
    }

    /// Gives each suspect whose wait is over another try, the least suspect first.
    async fn try_poison_objects(&self, state: &LeaseState) -> Result<Work, StoreError> {
        for poison_object in
            state.poison_objects.iter().rev().filter(|poison_object| self.is_due(poison_object))
        {
            if !self.survives(poison_object.clone()).await? {
                break;
            }
            self.lease.update_state(|state| {
                state.poison_objects.retain(|other| other.key != poison_object.key)
            });
        }
        Ok(Work::Remains)
    }

    /// Works on one object, having named it in the lease. False if the run was over too soon to tell.
    async fn survives(&self, poison_object: PoisonObject) -> Result<bool, StoreError> {
        self.lease.update_state(|state| state.working_on = Some(poison_object.clone()));
        let named = self.lease.renew().await;
        let is_done = named.is_ok()
            && self.job.only(&poison_object.key, poison_object.size).await == Work::Done;
        self.lease.update_state(|state| state.working_on = None);
        named.map(|()| is_done || !self.task.control.is_over())
    }

    fn is_due(&self, poison_object: &PoisonObject) -> bool {
        poison_object.not_before <= self.task.clock.millis()
    }

    /// Logs each suspect now, since this run may not live to make its report.
    fn report(&self, poison_objects: &[PoisonObject]) {
        for poison_object in poison_objects {
            let (request, crashes, object) =
                (J::request_of(&poison_object.key), poison_object.crashes, J::OBJECT);
            if self.is_due(poison_object) {
                let (dataset, request) =
                    (self.task.dataset.name.as_str(), request.map(tracing::field::display));
                tracing::warn!(
                    dataset,
                    requestId = request,
                    "{crashes} runs died on this {object}; it is tried again after all other work"
                );
            } else {
                self.task.reporter.problem(
                    request,
                    format_args!(
                        "{crashes} runs died on this {object}; it is kept, and tried less often"
                    ),
                );
            }
        }
    }
}
