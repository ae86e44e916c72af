//! The writer that every job uses to change a dataset's table.

use std::sync::Arc;

use forebay_format::map::Item;
use parking_lot::Mutex;
use smallvec::{SmallVec, smallvec};

use super::{
    execute::{self, Calls, Executor},
    limiter::WriteTotals,
    ordering::OrderingCheck,
    outcome::Outcome,
    pacer::Pacer,
    plan::PlannedRow,
    send_deadline::SendDeadline,
};
use crate::{
    runtime::{DatasetReport, DatasetTask, Lease, Work},
    store::{PreviousItem, state::control_flags::ControlFlags},
};

/// One plan holds items of about this many bytes in memory.
const PLAN_BYTES: usize = 2 << 20;
/// A unit of the window holds about five small rows, so a step of this size fills it six times.
const STEP_ROWS_PER_WEIGHT: usize = 32;

/// What the mapping has made of one record.
pub struct MappedRow<'d> {
    /// The items that the row writes, or the outcome that it has without a write. The writer
    /// accepts any number of items for a row, although the mapping always produces exactly one. The
    /// list holds one item without an allocation.
    pub items: Result<SmallVec<[Item<'d>; 1]>, Outcome>,
    /// The rows of one request share this number, and later requests have higher numbers.
    pub request: usize,
    /// The rows of one chunk share this number.
    pub chunk: usize,
}

impl<'d> MappedRow<'d> {
    /// Returns a row of one item, for a caller whose rows are all from the same chunk.
    pub fn new(item: Result<Item<'d>, Outcome>) -> Self {
        Self { items: item.map(|item| smallvec![item]), request: 0, chunk: 0 }
    }
}

pub struct RowWriter<'a> {
    pub task: &'a DatasetTask<'a>,
    pub(super) executor: Executor<'a>,
    /// This is `None` in a dataset that has neither deletes nor snapshots.
    pub(super) ordering: Option<OrderingCheck<'a>>,
    /// The dataset's flags as they were when the task began, once they have been read.
    pub(super) flags: Mutex<Option<ControlFlags>>,
}

impl<'a> RowWriter<'a> {
    pub fn new(task: &'a DatasetTask<'a>, pacer: Arc<Pacer>) -> Self {
        let executor = Executor::new(task, pacer);
        Self { task, executor, ordering: OrderingCheck::of(task), flags: Mutex::default() }
    }

    /// Returns each row's outcome, and the item that it has replaced, in order. A row that the end
    /// of the run cuts off is waiting.
    ///
    /// The writer takes a few megabytes from `mapped` at a time, because items can be far larger
    /// than their records: each item has its own copy of the fields that come from the envelope.
    pub async fn write(
        &self,
        mapped: Box<dyn Iterator<Item = MappedRow<'a>> + Send + '_>,
        calls: Calls,
    ) -> Vec<(Outcome, PreviousItem)> {
        let mut mapped = mapped.peekable();
        let mut outcomes = Vec::new();
        while mapped.peek().is_some() {
            let mut planned = Vec::new();
            let mut bytes = 0;
            while let Some(MappedRow { items, request, chunk }) =
                mapped.next_if(|_| bytes < PLAN_BYTES)
            {
                match items {
                    Err(outcome) => outcomes.push((outcome, PreviousItem::Unknown)),
                    Ok(items) => {
                        for item in items {
                            bytes += item.stored_bytes;
                            planned.push(PlannedRow::new(item, request, chunk, outcomes.len()));
                        }
                        outcomes.push((Outcome::Waiting, PreviousItem::Unknown));
                    }
                }
            }

            self.write_planned(&planned, calls).await;
            for of_one_row in planned.chunk_by(|a, b| a.index == b.index) {
                let outcome = Outcome::of_row(of_one_row.iter().map(PlannedRow::outcome));
                outcomes[of_one_row[0].index] = (outcome, of_one_row[0].previous_item());
            }
        }
        outcomes
    }

    /// Removes items for a snapshot, a delete recheck or an undo, and returns an outcome for each.
    pub async fn remove(&self, items: Vec<Item<'a>>) -> Vec<Outcome> {
        let mapped = items.into_iter().map(|item| MappedRow::new(Ok(item)));
        let results = self.write(Box::new(mapped), Calls::OnePerRow).await;
        results.into_iter().map(|(outcome, _)| outcome).collect()
    }

    async fn write_planned(&self, rows: &[PlannedRow<'_>], calls: Calls) {
        match &self.ordering {
            Some(ordering) => Box::pin(ordering.write(&self.executor, rows, calls)).await,
            None => {
                let no_deadline = SendDeadline::default();
                let writing =
                    execute::write_all(&self.executor, &no_deadline, rows.iter().collect(), calls);
                self.task.control.until_writing_ends(writing).await;
            }
        }
    }

    /// Returns how many rows the caller should hand over at once. Fewer would leave the window empty
    /// for much of the time. More than a second's writes would make a kill repeat too many.
    pub fn rows_per_step(&self) -> usize {
        let limiter = &self.executor.limiter;
        (limiter.max_window() * STEP_ROWS_PER_WEIGHT).min(limiter.rate() as usize)
    }

    /// Caps the limiter's window of writes in flight from now on.
    pub fn limit_window(&self, limit: usize) {
        self.executor.limiter.limit_window(limit);
    }

    /// Runs `work` at the rate that the lease's last holder had learned, and then stores the
    /// current rate in the lease for the next holder.
    pub async fn at_the_learned_rate<T>(
        &self,
        lease: &Lease<'_>,
        work: impl Future<Output = T>,
    ) -> T {
        let pacer = &self.executor.limiter.pacer;
        if let Some(learned) = lease.state().and_then(|state| state.rate) {
            pacer.take_over(learned, self.task.clock.millis());
        }
        let output = work.await;
        lease.update_state(|state| state.rate = pacer.hand_over(self.task.clock.millis()));
        output
    }

    pub fn totals(&self) -> WriteTotals {
        self.executor.limiter.totals()
    }

    /// Takes the task's report, and adds the number of writes to it.
    pub fn report(&self, work: Work) -> DatasetReport {
        let WriteTotals { sent, throttled } = self.totals();
        DatasetReport { writes_sent: sent, writes_throttled: throttled, ..self.task.report(work) }
    }
}
