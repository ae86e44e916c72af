//! Work that is due later: retry passes, early retries and delete rechecks.
//!
//! A timer is an object under `pending/`, so the one listing that an idle run makes shows whether
//! any exist. A timer is deleted only after its work is done, so a kill can only repeat the work.

use futures::TryStreamExt;

use super::{concurrently::any_order, task::DatasetTask, work::Work};
use crate::store::{
    StoreError,
    bucket::{
        listing::ListedObject,
        timers::{Timer, TimerJob, TimerKind},
    },
};

/// One dataset's timers of one kind, in the order in which they are due.
#[derive(Clone, Copy)]
pub struct TimerQueue<'a> {
    task: &'a DatasetTask<'a>,
    kind: TimerKind,
    /// A timer counts as due if it was due at this time, in epoch milliseconds.
    pub now: i64,
}

impl<'a> TimerQueue<'a> {
    pub fn new(task: &'a DatasetTask<'a>, kind: TimerKind) -> Self {
        Self { task, kind, now: task.clock.millis() }
    }

    /// Stores a timer that is due at the given epoch millisecond, with any data that its job needs.
    pub async fn set(
        task: &DatasetTask<'_>,
        due: i64,
        job: TimerJob,
        body: String,
    ) -> Result<(), StoreError> {
        let timer = Timer { dataset: task.dataset.name.clone(), due, job };
        task.bucket.put_lines(&timer.to_string(), body).await
    }

    pub fn prefix(self) -> String {
        self.kind.prefix(&self.task.dataset.name)
    }

    /// Parses an object's key as a timer. Returns `None` unless it is a timer that is due.
    pub fn due(self, object: &ListedObject) -> Option<Timer> {
        Timer::parse(&object.key).filter(|timer| timer.is_due(self.now))
    }

    /// Returns the earliest timers that are due, as many as one listing holds.
    pub async fn first_due(self) -> Result<Vec<Timer>, StoreError> {
        let page = self.task.bucket.list(self.prefix()).pages().try_next().await?;
        let objects = page.iter().flat_map(|page| &page.objects);
        Ok(objects.filter_map(|object| self.due(object)).collect())
    }

    /// Fires each timer that is due, apart from those whose keys are in `except`.
    pub async fn fire_due<F>(
        self,
        except: &[String],
        at_once: usize,
        fire: impl Fn(Timer) -> F + Sync,
    ) -> Result<Work, StoreError>
    where
        F: Future<Output = Result<Work, StoreError>> + Send,
    {
        let mut pages = self.task.bucket.list(self.prefix()).pages();
        let mut work = Work::Done;
        while let Some(page) = pages.try_next().await? {
            let allowed = page.objects.iter().filter(|object| !except.contains(&object.key));
            let due = Vec::from_iter(allowed.filter_map(|object| self.due(object)));
            if due.is_empty() {
                break;
            }
            if self.task.control.is_writing_over() {
                return Ok(Work::Remains);
            }
            work &= self.fire(due, at_once, &fire).await?;
        }
        Ok(work)
    }

    /// Calls `fire` for each timer, and then deletes the timers whose work is done.
    pub async fn fire<F>(
        self,
        timers: Vec<Timer>,
        at_once: usize,
        fire: &(impl Fn(Timer) -> F + Sync),
    ) -> Result<Work, StoreError>
    where
        F: Future<Output = Result<Work, StoreError>> + Send,
    {
        let task = self.task;
        let count = timers.len();
        let calls = timers.into_iter().map(|timer| async move {
            let key = timer.to_string();
            let is_done =
                !task.control.is_writing_over() && task.finish(fire(timer)).await == Work::Done;
            is_done.then_some(key)
        });
        let done = Vec::from_iter(any_order(at_once, calls).await.into_iter().flatten());
        let work = Work::done_if(done.len() == count);
        task.bucket.delete(done).await?;
        Ok(work)
    }

    /// Deletes the timers that are due at the given epoch millisecond or earlier.
    pub async fn clear_until(self, due: i64) -> Result<(), StoreError> {
        let covered = self.first_due().await?.into_iter().filter(|timer| timer.due <= due);
        self.task.bucket.delete(covered.map(|timer| timer.to_string()).collect()).await
    }
}
