//! Decides whether a run may write at all, from the dataset's control flags and its table's keys.

use std::{convert::Infallible, time::Duration};

use backon::Retryable;
use forebay_format::{
    map::RequestContext,
    model::{codes::RowCode, errors::RowError, ids::RequestId},
};
use tokio::time::sleep;

use super::{RowWriter, execute::Executor};
use crate::{
    runtime::{
        Work,
        concurrently::{STORE_CALLS, in_order},
    },
    store::{ErrorClass, StoreError, backoff},
};

const POLL: Duration = Duration::from_secs(10);
/// The time allowed for recording that the table is blocked. The record only serves `forebay
/// status`, so it is not worth waiting through an outage.
const RECORD_TIMEOUT: Duration = Duration::from_secs(2);

impl RowWriter<'_> {
    /// Runs `work`, which may write, if the dataset is not paused and its table has the right keys.
    /// A pause or a cancel that comes later stops the writing. The report says why.
    pub fn if_allowed(&self, work: impl Future<Output = Work>) -> impl Future<Output = Work> {
        // The work is a dataset's whole job, which is too large to inline in the caller's future.
        self.until_blocked(Box::pin(work))
    }

    async fn until_blocked(&self, work: impl Future<Output = Work>) -> Work {
        let work = if self.may_write().await {
            tokio::select! {
                biased;
                work = work => work,
                never = self.watch_control_flags() => match never {},
            }
        } else {
            Work::Remains
        };
        self.record_whether_blocked().await;
        work
    }

    /// Reads and keeps the control flags, and returns whether the dataset is paused. Work that
    /// continues during a pause calls this directly, to learn which requests are cancelled.
    pub async fn read_control_flags(&self) -> Result<bool, StoreError> {
        let flags = self.task.state.control_flags(&self.task.dataset.name).await?;
        Ok(self.flags.lock().insert(flags).paused)
    }

    pub fn is_cancelled(&self, id: RequestId) -> bool {
        self.flags.lock().as_ref().is_some_and(|flags| flags.cancelled.contains(&id))
    }

    pub fn is_undone(&self, id: RequestId) -> bool {
        self.flags.lock().as_ref().is_some_and(|flags| flags.undone.contains(&id))
    }

    /// Takes a request's cancellation away, for every run from now on.
    pub async fn lift_cancellation(&self, id: RequestId) -> Result<(), StoreError> {
        self.task.state.lift_cancellation(&self.task.dataset.name, id).await?;
        if let Some(flags) = &mut *self.flags.lock() {
            flags.cancelled.remove(&id);
        }
        Ok(())
    }

    /// Returns the error for which all of a request's rows are rejected if it is cancelled, or is a
    /// replay of a request that is.
    pub async fn cancellation_error(
        &self,
        context: &RequestContext,
    ) -> Result<Option<RowError>, StoreError> {
        let ids = [context.request.id, context.original_request()];
        if !ids.iter().any(|id| self.is_cancelled(*id)) {
            return Ok(None);
        }
        // An operator may have lifted the cancellation since this task read the flags.
        let flags = Box::pin(self.task.state.control_flags(&self.task.dataset.name)).await?;
        if !ids.iter().any(|id| flags.cancelled.contains(id)) {
            return Ok(None);
        }
        let error = RowCode::Cancelled.because(
            "the dataset's owner cancelled the request; send the row again if it is right",
        );
        Ok(Some(error.hint("name the request in `forebay redrive --request`")))
    }

    /// Returns the error for a request's rows if the request is older than tombstones are kept.
    pub fn age_error(&self, context: &RequestContext) -> Option<RowError> {
        self.task.dataset.too_old_error(context.ranked_as(), self.task.clock.now())
    }

    /// Reports that a read has found the table unusable. The task's other work goes on.
    pub fn report_unusable_table(&self, why: &StoreError) {
        self.executors[0].report_unusable_table(why);
    }

    async fn watch_control_flags(&self) -> Infallible {
        loop {
            sleep(POLL).await;
            let Ok(flags) = self.task.state.control_flags(&self.task.dataset.name).await else {
                continue;
            };
            self.task.reporter.update(|report| report.paused |= flags.paused);
            // Stopping is enough for a new cancellation, because the next run reads it at its
            // start.
            if flags.paused || flags.cancelled.iter().any(|id| !self.is_cancelled(*id)) {
                self.task.control.stop();
            }
        }
    }

    async fn may_write(&self) -> bool {
        let checks = futures::future::join(self.read_control_flags(), self.check_keys());
        match self.task.control.until_writing_ends(checks).await {
            Some((Ok(false), Ok(()))) => return true,
            Some((Ok(true), _)) => self.task.reporter.update(|report| report.paused = true),
            Some((_, Err((executor, error)))) => executor.stop_for_unusable_table(&error),
            Some((Err(error), _)) => self.executors[0].stop_for_unusable_table(&error),
            None => {}
        }
        self.task.control.stop();
        false
    }

    /// Checks each table's keys. An error comes with the executor of the table that it is about.
    async fn check_keys(&self) -> Result<(), (&Executor<'_>, StoreError)> {
        let checks = self.executors.iter().map(|executor| async move {
            let check = || executor.table.check_keys();
            let checked = check
                .retry(backoff::table_check())
                .when(|error| error.class != ErrorClass::Configuration);
            checked.await.map_err(|error| (executor, error))
        });
        in_order(STORE_CALLS, Vec::from_iter(checks).into_iter()).await.into_iter().collect()
    }

    /// Records in the control flags whether the table is blocked, if that has changed.
    async fn record_whether_blocked(&self) {
        let Some(noted) = self.flags.lock().as_ref().map(|flags| flags.blocked.clone()) else {
            return;
        };
        let found = self.executors.iter().find_map(|executor| executor.blocked.lock().clone());
        if found != noted && (found.is_some() || self.totals().sent > 0) {
            let note = tokio::time::timeout(
                RECORD_TIMEOUT,
                self.task.state.set_blocked(&self.task.dataset.name, found),
            );
            self.task.control.until_commits_end(note).await;
        }
    }
}
