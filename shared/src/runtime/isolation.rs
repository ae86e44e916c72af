//! Finds the objects that crash the function, and keeps them from holding up anything else.
//!
//! A lease that expired without being released shows that its run died. From then on the dataset
//! works only in isolation, while no other task is running (see `dataset_scheduler.rs`), and first
//! stores in the lease what it is about to do:
//!
//! 1. The dataset does its ordinary work. If the run survives, the dataset did not cause the crash.
//! 2. Otherwise its objects are tried one at a time. If a run dies on one, that is a poison object.
//! 3. The ordinary work then skips the poison objects. They are tried in isolation, at growing
//!    intervals, and are never dropped, because the crash may have had another cause.

#[cfg(test)]
mod tests;

use std::{cmp::Reverse, collections::HashMap, time::Duration};

use forebay_format::model::ids::{RequestId, SenderName};
use futures::{TryStreamExt, future::BoxFuture};

use super::{
    Lease, Risk, Work,
    lease_state::{IsolationStage, LeaseState, PoisonObject},
    task::DatasetTask,
};
use crate::store::{StoreError, bucket::listing::ListedObject};

/// A search tries this many small objects, which is as many as a run has in flight at once.
const SEARCHED_OBJECTS: usize = 100;
/// Beyond those, it tries this many of each sender's, which is as many as one turn takes.
const SEARCHED_PER_SENDER: usize = 25;
/// The lease state keeps at most this many poison objects. A later search finds the others again.
const MAX_POISON_OBJECTS: usize = 100;
/// A poison object waits at most this long between two tries.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// A job whose objects can be tried one at a time after a crash. The objects are under one prefix
/// of the bucket, and are pending payloads, failed rows or timers.
pub trait IsolatedJob: Sync {
    /// The name that the log uses for one of the job's objects.
    const OBJECT: &'static str;

    /// The job's senders take turns, so a dead run may have reached an object anywhere in the listing.
    const TAKES_TURNS: bool = false;

    fn prefix(&self) -> String;

    /// Returns when the ordinary work starts on an object, or `None` if the job does not work on
    /// it.
    fn queueing_of(&self, object: &ListedObject) -> Option<Queueing>;

    fn request_of(key: &str) -> Option<RequestId>;

    /// Does the job's ordinary work, but skips the objects with these keys.
    fn process_all_except<'s>(&'s self, poison_objects: &'s [String]) -> BoxFuture<'s, Work>;

    /// Does enough of the work on one object to repeat a crash that the object has caused.
    fn process_only<'s>(&'s self, key: &'s str, size: u64) -> BoxFuture<'s, Work>;
}

/// Says when the ordinary work starts on an object, and so whether a dead run may have reached it.
#[derive(PartialEq)]
pub enum Queueing {
    /// The object waits for the objects before it, so a run has only a limited number in flight.
    InOrder,
    /// The object waits for those before it, unless it is among its sender's first few.
    InTurn(SenderName),
    /// The object may start wherever it is in the listing, as a large payload does.
    AsSoonAsListed,
}

struct Isolation<'a, J> {
    task: &'a DatasetTask<'a>,
    lease: &'a Lease<'a>,
    job: &'a J,
}

/// Does as much of the job as is safe. If other tasks may be running, it asks the scheduler to run
/// the rest in isolation.
pub async fn run_with_isolation<J: IsolatedJob>(
    task: &DatasetTask<'_>,
    lease: &Lease<'_>,
    job: &J,
) -> Work {
    check_previous_holder(task, lease);
    let Some(state) = lease.state() else {
        let problem = "the lease's `notes` attribute is damaged or from a later release, and is left alone; until it is repaired or removed, an object that crashes the function is not isolated";
        task.reporter.problem(None, problem);
        return job.process_all_except(&[]).await;
    };
    let isolation = Isolation { task, lease, job };
    if !task.budget.is_isolated {
        if state.stage == IsolationStage::Healthy {
            return isolation.ordinary_work(&state).await;
        }
        isolation.report(&state.poison_objects);
        task.control.request_isolation(risk_of(&state));
        return Work::Remains;
    }

    let work = match &state.stage {
        IsolationStage::AfterCrash | IsolationStage::Isolated => {
            isolation.run_isolated(&state).await
        }
        IsolationStage::Searching { after, taken } => {
            isolation.search(&state, after.clone(), *taken).await
        }
        IsolationStage::Healthy => isolation.try_poison_objects(&state).await,
    };
    work.unwrap_or_else(|error| task.reporter.failed(None, error))
}

/// Updates the lease state according to how the previous holder ended. Every new holder must call
/// this, even if it does not use [`run_with_isolation`].
pub fn check_previous_holder(task: &DatasetTask<'_>, lease: &Lease<'_>) {
    if lease.predecessor_died {
        tracing::warn!(dataset = task.dataset.name.as_str(), "the last run died");
    }
    lease.update_state(|state| {
        let working_on = state.working_on.take();
        if lease.predecessor_died {
            record_crash(state, working_on, task.clock.millis());
        }
    });
}

/// Blames the object that the dead run had named, or else moves on to the next stage of isolation.
fn record_crash(state: &mut LeaseState, working_on: Option<PoisonObject>, now: i64) {
    if let Some(poison_object) = working_on {
        blame(state, poison_object, now);
        return;
    }
    match state.stage {
        IsolationStage::Healthy => state.stage = IsolationStage::AfterCrash,
        IsolationStage::Isolated => {
            state.stage = IsolationStage::Searching { after: None, taken: 0 }
        }
        IsolationStage::AfterCrash | IsolationStage::Searching { .. } => {}
    }
}

/// Counts a crash against an object, and sets the time before which it is not tried again.
fn blame(state: &mut LeaseState, mut poison_object: PoisonObject, now: i64) {
    if let IsolationStage::Searching { after, taken } = &mut state.stage {
        *after = Some(poison_object.key.clone());
        *taken = 0;
    }

    poison_object.crashes = poison_object.crashes.saturating_add(1);
    // Runs are also killed for unrelated reasons, so an object's first two crashes cause no wait.
    // From the third on, the wait is four minutes and doubles each time.
    let minutes = poison_object.crashes.checked_sub(3).map_or(0, |beyond| 4 << beyond.min(8));
    let wait = Duration::from_secs(minutes * 60).min(LONGEST_WAIT);
    poison_object.not_before = now + wait.as_millis() as i64;

    state.poison_objects.retain(|other| other.key != poison_object.key);
    state.poison_objects.push(poison_object);
    state.poison_objects.sort_by_key(|poison_object| Reverse(poison_object.crashes));
    state.poison_objects.truncate(MAX_POISON_OBJECTS);
}

/// Returns the risk of the dataset's next isolated work. A dataset that crashes run after run is
/// scheduled behind datasets that have crashed fewer runs.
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
        let work = self.job.process_all_except(&keys_of(&state.poison_objects)).await;
        work & Work::done_if(state.poison_objects.is_empty())
    }

    async fn run_isolated(&self, state: &LeaseState) -> Result<Work, StoreError> {
        self.lease.update_state(|state| state.stage = IsolationStage::Isolated);
        self.lease.renew().await?;
        let work = self.job.process_all_except(&keys_of(&state.poison_objects)).await;
        self.lease.update_state(|state| state.stage = IsolationStage::Healthy);
        Ok(work)
    }

    /// Tries the objects that the dead run may have had in flight, one at a time.
    async fn search(
        &self,
        state: &LeaseState,
        after: Option<String>,
        mut taken: usize,
    ) -> Result<Work, StoreError> {
        let poison_objects = keys_of(&state.poison_objects);
        let mut pages = self.task.bucket.list(self.job.prefix()).after_key(after).pages();
        let mut of_senders = HashMap::<SenderName, usize>::new();
        while taken < SEARCHED_OBJECTS || J::TAKES_TURNS {
            let Some(page) = pages.try_next().await? else { break };
            let end_of_page = page.objects.last().map(|last| last.key.clone());
            for object in page.objects {
                if poison_objects.contains(&object.key) {
                    continue;
                }
                match self.job.queueing_of(&object) {
                    Some(Queueing::InOrder) if taken < SEARCHED_OBJECTS => taken += 1,
                    Some(Queueing::InTurn(sender)) => {
                        let own = of_senders.entry(sender).or_default();
                        if taken >= SEARCHED_OBJECTS && *own >= SEARCHED_PER_SENDER {
                            continue;
                        }
                        *own += 1;
                        taken += 1;
                    }
                    Some(Queueing::AsSoonAsListed) => {}
                    _ => continue,
                }
                let ListedObject { key, size, .. } = object;
                let queueing_of =
                    PoisonObject { key: key.clone(), size, crashes: 0, not_before: 0 };
                if !self.survives(queueing_of).await? {
                    return Ok(Work::Remains);
                }
                self.lease.update_state(|state| {
                    state.stage = IsolationStage::Searching { after: Some(key), taken }
                });
            }
            // A flood can have more pages than there is time to list.
            if page.has_next && self.task.control.is_writing_over() {
                let stage = IsolationStage::Searching { after: end_of_page, taken };
                self.lease.update_state(|state| state.stage = stage);
                return Ok(Work::Remains);
            }
        }
        self.lease.update_state(|state| state.stage = IsolationStage::Healthy);
        // The ordinary work runs next, and finds out whether anything is really left.
        Ok(Work::Remains)
    }

    /// Tries each poison object whose wait is over, starting with the one that has the fewest
    /// crashes.
    async fn try_poison_objects(&self, state: &LeaseState) -> Result<Work, StoreError> {
        for poison_object in state.poison_objects.iter().rev() {
            if !self.is_due(poison_object) {
                continue;
            }
            if !self.survives(poison_object.clone()).await? {
                break;
            }
            self.lease.update_state(|state| {
                state.poison_objects.retain(|other| other.key != poison_object.key)
            });
        }
        Ok(Work::Remains)
    }

    /// Stores an object's key in the lease, and then works on that object. Returns false if the run
    /// was over too soon to show that the object is harmless.
    async fn survives(&self, poison_object: PoisonObject) -> Result<bool, StoreError> {
        self.lease.update_state(|state| state.working_on = Some(poison_object.clone()));
        let renewal = self.lease.renew().await;
        let is_done = renewal.is_ok()
            && self.job.process_only(&poison_object.key, poison_object.size).await == Work::Done;
        self.lease.update_state(|state| state.working_on = None);
        renewal?;
        Ok(is_done || !self.task.control.is_writing_over())
    }

    fn is_due(&self, poison_object: &PoisonObject) -> bool {
        poison_object.not_before <= self.task.clock.millis()
    }

    /// Logs each poison object at once, because this run may die before it makes its report.
    fn report(&self, poison_objects: &[PoisonObject]) {
        for poison_object in poison_objects {
            let request = J::request_of(&poison_object.key);
            let crashes = poison_object.crashes;
            let object = J::OBJECT;
            if self.is_due(poison_object) {
                tracing::warn!(
                    dataset = self.task.dataset.name.as_str(),
                    requestId = request.map(tracing::field::display),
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
