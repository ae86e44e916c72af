//! One dataset's retry pass, which tries each of its failed rows once.

use forebay_format::model::ids::RequestId;
use futures::{FutureExt, future::BoxFuture};

use crate::{
    jobs::set_aside::{ScanAction, SetAsideScan},
    ledger::Ledger,
    runtime::{
        Lease, RunOptions, TimerQueue, Work,
        isolation::{self, IsolatedJob, Queueing},
    },
    store::bucket::{
        keys::{SetAside, SetAsideKey},
        listing::ListedObject,
        timers::{TimerJob, TimerKind},
    },
    write::RowWriter,
};

/// Retries keep few calls in flight, because these rows failed when the table was busy.
pub const RETRY_WINDOW: usize = 8;

pub struct RetryPass<'a> {
    scan: SetAsideScan<'a>,
}

impl<'a> RetryPass<'a> {
    /// Returns a pass that tries the rows that were last tried before `started`, in epoch
    /// milliseconds.
    pub fn new(
        writer: &'a RowWriter<'a>,
        ledger: &'a Ledger<'a>,
        options: &'a RunOptions,
        started: i64,
    ) -> Self {
        writer.limit_window(RETRY_WINDOW);
        let scan = SetAsideScan::new(writer, ledger, options, ScanAction::Retry);
        Self { scan: SetAsideScan { started, ..scan } }
    }

    /// Counts the rows that the pass would try. The run must be a dry run.
    pub async fn count(&self) -> Work {
        self.scan.over(SetAside::Failed, &[]).await
    }

    /// Stores the timer that makes the scheduled runs continue this pass.
    pub async fn set_timer(&self) -> Work {
        let SetAsideScan { task, started, .. } = self.scan;
        let put = TimerQueue::set(task, started, TimerJob::RetryPass, String::new());
        Work::done_if(task.run_or_report(put).await.is_some())
    }

    /// Runs the pass while holding the lease. Rows that an operator has selected are tried at once,
    /// even if they are in a poison object.
    pub async fn run_under(&self, lease: &Lease<'_>) -> Work {
        if self.scan.options.selection.is_whole_datasets() {
            return lease.during(isolation::run_with_isolation(self.scan.task, lease, self)).await;
        }
        isolation::check_previous_holder(self.scan.task, lease);
        lease.during(self.run_without_isolation()).await
    }

    pub async fn run_without_isolation(&self) -> Work {
        self.process_all_except(&[]).await
    }
}

impl IsolatedJob for RetryPass<'_> {
    const OBJECT: &'static str = "object of failed rows";

    /// Scans both prefixes, and ends the pass if no work remains. A poison object does not keep the
    /// pass open, because every scheduled run would then scan both prefixes again.
    fn process_all_except<'s>(&'s self, poison_objects: &'s [String]) -> BoxFuture<'s, Work> {
        let all = async move {
            let SetAsideScan { task, options, started, .. } = self.scan;
            let clean_up = SetAsideScan { action: ScanAction::CleanUp, ..self.scan };
            let mut work = self.scan.over(SetAside::Failed, poison_objects).await;
            work &= clean_up.over(SetAside::Rejected, &[]).await;
            if work == Work::Done
                && !task.control.was_stopped()
                && options.selection.is_whole_datasets()
            {
                // This pass covers any earlier pass that was left unfinished.
                let timers = TimerQueue::new(task, TimerKind::RetryPass);
                work =
                    Work::done_if(task.run_or_report(timers.clear_until(started)).await.is_some());
            }
            work
        };
        all.boxed()
    }

    fn process_only<'s>(&'s self, key: &'s str, _: u64) -> BoxFuture<'s, Work> {
        let only = async move {
            let Some(key) = SetAsideKey::parse(key) else { return Work::Done };
            self.scan.only(key).await
        };
        only.boxed()
    }

    fn prefix(&self) -> String {
        SetAside::Failed.prefix(&self.scan.task.dataset.name)
    }

    fn queueing_of(&self, object: &ListedObject) -> Option<Queueing> {
        self.scan.is_due(&SetAsideKey::parse(&object.key)?).then_some(Queueing::InOrder)
    }

    fn request_of(key: &str) -> Option<RequestId> {
        SetAsideKey::parse(key).map(|key| key.chunk.request.id)
    }
}
