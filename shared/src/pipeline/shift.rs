//! One dataset's part of one run: its pace, its deadline, and why it stopped.

use std::{
    cell::{Cell, RefCell},
    fmt::Display,
};

use futures::{FutureExt, StreamExt, future::LocalBoxFuture, stream};
use tokio::{
    sync::{Mutex, watch},
    time::{Instant, sleep_until, timeout_at},
};

use super::{DatasetReport, Forebay, Progress, RunReport, pace::Pacer, run::Deadline};
use crate::{
    RequestId, RowCounts,
    config::Dataset,
    store::{StoreError, bucket::Bucket, state::StateTable, table::DataTable},
};

/// Datasets that one run works on at once. With the limits below, a run holds at most about
/// 700 sockets, and Lambda allows 1,024 file descriptors.
const SHIFTS: usize = 12;
/// Row writes in flight, over all of a run's datasets.
const RUN_WRITES: usize = 128;
/// S3 or state table calls that one job makes at once.
pub(super) const JOB_CALLS: usize = 8;

pub(super) struct Shift<'a> {
    pub forebay: &'a Forebay,
    pub dataset: &'a Dataset,
    pub deadline: Deadline,
    /// Groups of payloads that may be in memory at once.
    pub jobs: usize,
    pub pacer: Pacer<'a>,
    pub report: RefCell<DatasetReport>,
    /// Scouted requests in a row whose keys were all new.
    pub new_streak: Cell<u32>,
    /// Cleared when the table, or the role, refuses PartiQL.
    pub batches_work: Cell<bool>,
    /// When the last probe that the table answered was sent.
    pub probed_at: Mutex<Option<Instant>>,
    halted: watch::Sender<bool>,
}

/// A shift's time, and how many others share the run with it.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    pub deadline: Deadline,
    pub shifts: usize,
}

pub(super) type Task<'a> = Box<dyn FnOnce(Turn) -> LocalBoxFuture<'a, DatasetReport> + 'a>;

/// Runs the tasks side by side. If there are too many, each gets an equal part of the time.
pub(super) async fn take_turns(deadline: Deadline, tasks: Vec<(String, Task<'_>)>) -> RunReport {
    let count = tasks.len();
    let started = stream::iter(tasks).enumerate().map(|(index, (name, task))| async move {
        let turns = if count <= SHIFTS { 1 } else { (count - index).div_ceil(SHIFTS) };
        (name, task(Turn { deadline: deadline.turn(turns), shifts: count.min(SHIFTS) }).await)
    });
    started.buffer_unordered(SHIFTS).collect::<Vec<_>>().await.into_iter().collect()
}

impl<'a> Shift<'a> {
    pub fn new(forebay: &'a Forebay, dataset: &'a Dataset, turn: Turn) -> Self {
        Self {
            forebay,
            dataset,
            deadline: turn.deadline,
            jobs: (8 / turn.shifts).clamp(1, 4),
            pacer: Pacer::new(
                forebay,
                dataset,
                (RUN_WRITES / turn.shifts).min(64),
                turn.deadline.writes,
            ),
            report: RefCell::default(),
            new_streak: Cell::new(0),
            batches_work: Cell::new(true),
            probed_at: Mutex::new(None),
            halted: watch::Sender::new(false),
        }
    }

    pub fn bucket(&self) -> &'a Bucket {
        self.forebay.stores.bucket()
    }

    pub fn state(&self) -> &'a StateTable {
        self.forebay.stores.state()
    }

    pub fn table(&self) -> DataTable<'a> {
        self.forebay.stores.table(self.dataset)
    }

    /// Whether it is time to commit what there is and start nothing more.
    pub fn is_over(&self) -> bool {
        *self.halted.borrow() || Instant::now() >= self.deadline.writes
    }

    /// Runs `work`, but drops it when the shift is over.
    pub async fn until_over<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        if self.is_over() {
            return None;
        }
        let mut halted = self.halted.subscribe();
        tokio::select! {
            biased;
            result = work.boxed_local() => Some(result),
            _ = halted.wait_for(|halted| *halted) => None,
            () = sleep_until(self.deadline.writes) => None,
        }
    }

    /// Runs `work` for as long as commits may go on, and notes its error.
    pub async fn attempt<T>(&self, work: impl Future<Output = Result<T, StoreError>>) -> Option<T> {
        let Ok(result) = timeout_at(self.deadline.commits, work.boxed_local()).await else {
            self.leave_unfinished();
            return None;
        };
        result.map_err(|error| self.problem(None, error)).ok()
    }

    pub fn halt(&self) {
        self.leave_unfinished();
        self.halted.send_replace(true);
    }

    /// Ends the shift because the table takes nothing. What is not written stays where it is.
    pub fn rest(&self, why: impl Display) {
        if !std::mem::replace(&mut self.report.borrow_mut().table_unavailable, true) {
            self.problem(
                None,
                format_args!(
                    "the table {} takes nothing, so rows stay where they are: {why}",
                    self.table().name()
                ),
            );
        }
        self.halt();
    }

    /// Whether rows may be written now. If not, the report says why.
    pub async fn may_write(&self) -> bool {
        let (table, state) = (self.table(), self.state());
        let keys = async {
            // The table's client never retries.
            let mut checked = table.check_keys().await;
            for _ in 1..3 {
                if checked
                    .as_ref()
                    .is_err_and(|error| error.class != crate::store::Class::Configuration)
                {
                    checked = table.check_keys().await;
                }
            }
            checked
        };
        match self
            .until_over(futures::future::join(state.is_paused(&self.dataset.name), keys))
            .await
        {
            Some((Ok(false), Ok(()))) => return true,
            Some((Ok(true), _)) => self.pause(),
            Some((_, Err(error)) | (Err(error), _)) => self.rest(error),
            None => self.halt(),
        }
        false
    }

    pub fn pause(&self) {
        self.report.borrow_mut().paused = true;
        self.halt();
    }

    pub fn leave_unfinished(&self) {
        self.report.borrow_mut().unfinished = true;
    }

    /// Notes something that left work for a later run.
    pub fn problem(&self, request: Option<RequestId>, problem: impl Display) {
        self.leave_unfinished();
        self.report.borrow_mut().problem(self.dataset.name.as_str(), request, problem);
    }

    pub fn progress(&self, request_id: RequestId, rows: RowCounts, done: bool) {
        self.report.borrow_mut().rows += rows;
        if rows.total > 0 {
            let RowCounts { written, superseded, retrying, rejected, .. } = rows;
            tracing::info!(dataset = self.dataset.name.as_str(), requestId = %request_id, written, superseded, retrying, rejected, "rows settled");
        }
        if let Some(observer) = &self.forebay.observer {
            observer(&Progress { dataset: self.dataset.name.clone(), request_id, rows, done });
        }
    }

    pub fn into_report(self) -> DatasetReport {
        let (writes_sent, writes_throttled) = self.pacer.totals();
        DatasetReport { writes_sent, writes_throttled, ..self.report.into_inner() }
    }
}
