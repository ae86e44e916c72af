//! Whether a run may write at all: the dataset's switches, and its table's keys.

use std::{convert::Infallible, time::Duration};

use backon::Retryable;
use tokio::time::sleep;

use super::RowWriter;
use crate::{
    model::ids::RequestId,
    run::Work,
    store::{Class, StoreError, backoff},
};

const POLL: Duration = Duration::from_secs(10);
/// A note for `forebay status` is not worth waiting out an outage.
const NOTE_TIME: Duration = Duration::from_secs(2);

impl RowWriter<'_> {
    /// Runs `work`, which may write, if the dataset is not paused and its table has the right keys.
    /// A pause or a cancel that comes later stops the writing. The report says why.
    pub fn if_allowed(&self, work: impl Future<Output = Work>) -> impl Future<Output = Work> {
        // This is a dataset's whole job, which is too large for its caller's future.
        self.until_blocked(Box::pin(work))
    }

    async fn until_blocked(&self, work: impl Future<Output = Work>) -> Work {
        let work = match self.may_write().await {
            false => Work::Remains,
            true => tokio::select! {
                biased;
                work = work => work,
                never = self.watch_switches() => match never {},
            },
        };
        self.note_whether_blocked().await;
        work
    }

    /// For work that must know what is cancelled, and goes on during a pause.
    pub async fn read_switches(&self) -> Result<bool, StoreError> {
        let switches = self.state.switches(&self.dataset.name).await?;
        Ok(self.switches.lock().insert(switches).paused)
    }

    pub fn is_cancelled(&self, id: RequestId) -> bool {
        self.switches.lock().as_ref().is_some_and(|switches| switches.cancelled.contains(&id))
    }

    pub fn table_takes_nothing(&self, why: &StoreError) {
        self.cannot_use_table(why);
        self.control.stop();
    }

    /// The same for a read, which stops no other work.
    pub fn cannot_use_table(&self, why: &StoreError) {
        self.reporter.table_unavailable(self.table.name(), why);
        self.blocked
            .lock()
            .get_or_insert_with(|| format!("the table {} takes nothing: {why}", self.table.name()));
    }

    async fn watch_switches(&self) -> Infallible {
        loop {
            sleep(POLL).await;
            let Ok(now) = self.state.switches(&self.dataset.name).await else { continue };
            self.reporter.update(|report| report.paused |= now.paused);
            // The next run knows of the cancel from its start.
            if now.paused || now.cancelled.iter().any(|id| !self.is_cancelled(*id)) {
                self.control.stop();
            }
        }
    }

    async fn may_write(&self) -> bool {
        let checks = futures::future::join(self.read_switches(), self.check_keys());
        match self.control.until_over(checks).await {
            Some((Ok(false), Ok(()))) => return true,
            Some((Ok(true), _)) => self.reporter.update(|report| report.paused = true),
            Some((_, Err(error)) | (Err(error), _)) => self.table_takes_nothing(&error),
            None => {}
        }
        self.control.stop();
        false
    }

    async fn check_keys(&self) -> Result<(), StoreError> {
        let check = || self.table.check_keys();
        check.retry(backoff::table_check()).when(|error| error.class != Class::Configuration).await
    }

    /// It makes a call only when that has changed.
    async fn note_whether_blocked(&self) {
        let Some(noted) = self.switches.lock().as_ref().map(|switches| switches.blocked.clone())
        else {
            return;
        };
        let found = self.blocked.lock().clone();
        if found != noted && (found.is_some() || self.totals().sent > 0) {
            let note =
                tokio::time::timeout(NOTE_TIME, self.state.set_blocked(&self.dataset.name, found));
            self.control.until_commits_end(note).await;
        }
    }
}
