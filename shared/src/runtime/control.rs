//! Tells a task when to stop: at the run's deadline, or earlier on request. It also carries the
//! task's requests to the scheduler.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use super::Deadline;

/// The deadline and the stop signal of a run, or of one part of a run. Clones share the signals.
#[derive(Clone)]
pub struct RunControl {
    pub deadline: Deadline,
    stop: CancellationToken,
    yield_deferral: TaskTracker,
    no_yield_before: Arc<Mutex<Option<Instant>>>,
    risk: Arc<Mutex<Option<Risk>>>,
}

/// Says how likely some work is to crash the function. Work with a lower risk runs first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Risk(pub u32);

impl RunControl {
    pub(super) fn new(deadline: Deadline, stopped_by: &CancellationToken) -> Self {
        let stop = stopped_by.child_token();
        let yield_deferral = TaskTracker::new();
        Self {
            deadline,
            stop,
            yield_deferral,
            no_yield_before: Arc::default(),
            risk: Arc::default(),
        }
    }

    /// Returns a control for one part of this run. The part stops when this control does, and can
    /// also be stopped by itself.
    pub fn child(&self) -> Self {
        Self::new(self.deadline, &self.stop)
    }

    /// Returns a control with a tenth of the remaining time, for a side job that must not use up
    /// the run.
    pub fn for_side_job(&self) -> Self {
        let writes = Instant::now() + self.deadline.time_to_write() / 10;
        Self::new(Deadline { writes, ..self.deadline }, &self.stop)
    }

    /// Asks the scheduler not to stop the task for another dataset's sake while the token lives,
    /// because the work so far would be lost.
    pub fn defer_yield(&self) -> TaskTrackerToken {
        self.yield_deferral.token()
    }

    /// Asks the same as [`defer_yield`](Self::defer_yield), for some time from now.
    pub fn defer_yield_for(&self, time: Duration) {
        let mut before = self.no_yield_before.lock();
        *before = before.max(Some(Instant::now() + time));
    }

    pub(super) fn defers_yield(&self) -> bool {
        !self.yield_deferral.is_empty() || *self.no_yield_before.lock() > Some(Instant::now())
    }

    /// Asks the scheduler to start the task again later in this run, while no other task is
    /// running.
    pub fn request_isolation(&self, risk: Risk) {
        *self.risk.lock() = Some(risk);
    }

    pub(super) fn isolation_request(&self) -> Option<Risk> {
        *self.risk.lock()
    }

    /// Ends the writing early. Rows that are not written yet stay where they are.
    pub fn stop(&self) {
        self.stop.cancel();
    }

    pub fn was_stopped(&self) -> bool {
        self.stop.is_cancelled()
    }

    /// Returns whether the writing is over, so that the task must commit its results and start
    /// nothing more.
    pub fn is_writing_over(&self) -> bool {
        self.was_stopped() || Instant::now() >= self.deadline.writes
    }

    /// Runs `work`. If the writing is over first, this drops the work and returns `None`.
    pub fn until_writing_ends<T>(
        &self,
        work: impl Future<Output = T>,
    ) -> impl Future<Output = Option<T>> {
        // The work is boxed, because every caller's future would otherwise hold a copy of it.
        let work = Box::pin(work);
        async move {
            if self.is_writing_over() {
                return None;
            }
            timeout_at(self.deadline.writes, self.stop.run_until_cancelled(work)).await.ok()?
        }
    }

    /// Runs `work` for as long as commits may go on, even after a stop. Returns `None` if time runs
    /// out.
    pub fn until_commits_end<T, F: Future<Output = T>>(
        &self,
        work: F,
    ) -> impl Future<Output = Option<T>> + use<T, F> {
        let timed = timeout_at(self.deadline.commits, Box::pin(work));
        async { timed.await.ok() }
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use tokio::time::sleep;

    use super::*;
    use crate::runtime::RunOptions;

    #[tokio::test(start_paused = true)]
    async fn writing_ends_before_commits_do() {
        let control = RunOptions::within(Duration::from_secs(20)).begin();
        let began = Instant::now();
        assert_eq!(control.until_writing_ends(pending::<()>()).await, None);
        assert_eq!(began.elapsed().as_secs(), 15);
        assert_eq!(control.until_writing_ends(async {}).await, None);
        assert_eq!(control.until_commits_end(sleep(Duration::from_secs(3))).await, Some(()));
        assert_eq!(control.until_commits_end(sleep(Duration::from_secs(3))).await, None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_stop_drops_the_writes_of_every_clone_and_lets_commits_go_on() {
        let control = RunOptions::within(Duration::from_secs(20)).begin();
        let began = Instant::now();
        let other = control.clone();
        let (dropped, ()) =
            futures::join!(control.until_writing_ends(pending::<()>()), async { other.stop() });
        assert_eq!((dropped, began.elapsed()), (None, Duration::ZERO));
        assert_eq!(control.until_commits_end(sleep(Duration::from_secs(3))).await, Some(()));
    }
}
