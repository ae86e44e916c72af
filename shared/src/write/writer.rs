//! The writer that every job uses to change a dataset's tables.

use std::sync::Arc;

use forebay_format::{
    map::{Item, ItemKey, Items, tag::Tag},
    schema::ItemSchema,
};
use parking_lot::Mutex;
use smallvec::{SmallVec, smallvec};

use super::{
    cap::Cap,
    children,
    execute::{self, Calls, Executor},
    limiter::WriteTotals,
    ordering::OrderingCheck,
    outcome::Outcome,
    pacer::Pacer,
    plan::{self, PlannedRow, PlannedRows},
    send_deadline::SendDeadline,
    turns::SenderTurns,
};
use crate::{
    runtime::{DatasetReport, DatasetTask, Lease, Work},
    store::{
        PreviousItem,
        state::{control_flags::ControlFlags, leases::RateKey},
    },
};

/// One plan holds items of about this many bytes in memory.
const PLAN_BYTES: usize = 2 << 20;
/// A unit of the window holds about five small rows, so a step of this size fills it six times.
const STEP_ROWS_PER_WEIGHT: usize = 32;

/// A round has at most this many parents, so that a run which ends in the middle of one loses little.
const PARENTS_PER_ROUND: usize = 500;

/// What each of a row's items has replaced, in the order of the items.
pub type PreviousItems = SmallVec<[PreviousItem; 1]>;

/// What the mapping has made of one record.
pub struct MappedRow<'d> {
    /// The items that the row writes, or the outcome that it has without a write.
    pub items: Result<Items<'d>, Outcome>,
    /// The rows of one request share this number, and later requests have higher numbers.
    pub request: usize,
    /// The rows of one chunk share this number.
    pub chunk: usize,
}

impl<'d> MappedRow<'d> {
    /// Returns a row for a caller whose rows are all from the same chunk.
    pub fn new(items: Result<Items<'d>, Outcome>) -> Self {
        Self { items, request: 0, chunk: 0 }
    }

    pub fn of_item(item: Item<'d>) -> Self {
        Self::new(Ok(smallvec![item]))
    }
}

pub struct RowWriter<'a> {
    pub task: &'a DatasetTask<'a>,
    pub turns: SenderTurns<'a>,
    /// There is one executor for each of the dataset's tables.
    pub(super) executors: Vec<Executor<'a>>,
    /// This is `None` in a dataset that has neither deletes nor snapshots.
    pub(super) ordering: Option<OrderingCheck<'a>>,
    /// The dataset's flags as they were when the task began, once they have been read.
    pub(super) flags: Mutex<Option<ControlFlags>>,
}

impl<'a> RowWriter<'a> {
    /// `pacer_of` returns the pacer of the named table.
    pub fn new(task: &'a DatasetTask<'a>, pacer_of: impl Fn(&str) -> Arc<Pacer>) -> Self {
        let key = RateKey::Dataset(task.dataset.name.clone());
        let cap = task.dataset.max_writes_per_second.map(|rate| Cap::new(task, key, rate));
        let tables = task.all_tables().into_iter();
        let executors =
            tables.map(|table| Executor::new(task, table, pacer_of(table.name()), cap.clone()));
        Self {
            task,
            turns: SenderTurns::new(task),
            executors: executors.collect(),
            ordering: OrderingCheck::of(task),
            flags: Mutex::default(),
        }
    }

    pub(super) fn executor_of(&self, kind: &ItemSchema) -> &Executor<'a> {
        let own = self.executors.iter().find(|executor| executor.table.schema.table == kind.table);
        own.expect("every kind of the dataset is in one of its tables")
    }

    /// Returns each row's outcome, and the items that it has replaced, in order. A row that the end
    /// of the run cuts off is waiting.
    ///
    /// The writer takes a few megabytes from `mapped` at a time, because items can be far larger
    /// than their records: each item has its own copy of the fields that come from the envelope.
    pub async fn write(
        &self,
        mapped: Box<dyn Iterator<Item = MappedRow<'a>> + Send + '_>,
        calls: Calls,
    ) -> Vec<(Outcome, PreviousItems)> {
        let mut mapped = mapped.peekable();
        let mut outcomes = Vec::new();
        while mapped.peek().is_some() {
            let mut planned = Vec::new();
            let mut bytes = 0;
            while let Some(MappedRow { items, request, chunk }) =
                mapped.next_if(|_| bytes < PLAN_BYTES)
            {
                match items {
                    Err(outcome) => outcomes.push((outcome, PreviousItems::new())),
                    Ok(items) => {
                        for item in items {
                            bytes +=
                                item.with_children().map(|item| item.stored_bytes).sum::<usize>();
                            planned.push(PlannedRow::new(item, request, chunk, outcomes.len()));
                        }
                        outcomes.push((Outcome::Waiting, PreviousItems::new()));
                    }
                }
            }

            self.write_planned(&planned, calls).await;
            for of_one_row in planned.chunk_by(|a, b| a.index == b.index) {
                let outcome = Outcome::of_row(of_one_row.iter().map(PlannedRow::outcome));
                outcomes[of_one_row[0].index] = (outcome, previous_items(of_one_row));
            }
        }
        outcomes
    }

    /// Removes items for a snapshot, a delete recheck or an undo, and returns an outcome for each.
    pub async fn remove(&self, items: Vec<Item<'a>>) -> Vec<Outcome> {
        let mapped = items.into_iter().map(MappedRow::of_item);
        let results = self.write(Box::new(mapped), Calls::OnePerRow).await;
        results.into_iter().map(|(outcome, _)| outcome).collect()
    }

    /// Removes the children that a slow or killed writer has left behind. Each parent comes with the
    /// tag of that writer's row, or with `None` if the parent was deleted.
    pub async fn remove_leftover_children(&self, parents: &[(ItemKey<'_>, Option<Tag>)]) -> Work {
        let mut work = Work::Done;
        for executor in &self.executors {
            let own = Vec::from_iter(
                parents.iter().filter(|(key, _)| key.kind.table == executor.table.schema.table),
            );
            work &= children::remove_leftovers(executor, &own).await;
        }
        work
    }

    /// Writes the tables one after another, so that the memory in use does not grow with their number.
    async fn write_planned<'r>(&self, rows: &'r [PlannedRow<'r>], calls: Calls) {
        let mut by_table = vec![PlannedRows::new(); self.executors.len()];
        for row in rows {
            let table = &row.item.key.kind.table;
            let position =
                self.executors.iter().position(|executor| executor.table.schema.table == *table);
            by_table[position.unwrap_or_default()].push(row);
        }
        let mut left =
            Vec::from_iter(self.executors.iter().zip(by_table.iter().map(Vec::as_slice)));
        // The tables take turns, because a row is settled only once all of its items are.
        while !left.is_empty() && !self.task.control.is_writing_over() {
            for (executor, rows) in &mut left {
                let has_parents = rows.iter().any(|row| !row.item.key.kind.children.is_empty());
                let mut length = rows.len();
                if has_parents || self.executors.len() > 1 {
                    length = length
                        .min(plan::round_length(rows, executor.limiter.rate()))
                        .min(PARENTS_PER_ROUND);
                }
                let round;
                (round, *rows) = rows.split_at(length);
                self.write_items(executor, round, calls).await;
                if has_parents {
                    Box::pin(children::follow_parents(executor, round, calls)).await;
                }
            }
            left.retain(|(_, rows)| !rows.is_empty());
        }
    }

    async fn write_items<'r>(
        &self,
        executor: &Executor<'_>,
        rows: &[&'r PlannedRow<'r>],
        calls: Calls,
    ) {
        match &self.ordering {
            Some(ordering) => Box::pin(ordering.write(executor, rows, calls)).await,
            None => {
                let no_deadline = SendDeadline::default();
                let writing = execute::write_all(executor, &no_deadline, rows.to_vec(), calls);
                self.task.control.until_writing_ends(writing).await;
            }
        }
    }

    /// Returns how many rows the caller should hand over at once. Fewer would leave the window empty
    /// for much of the time. More than a second's writes would make a kill repeat too many.
    pub fn rows_per_step(&self) -> usize {
        let of_tables = self.executors.iter().map(|Executor { limiter, .. }| {
            (limiter.max_window() * STEP_ROWS_PER_WEIGHT).min(limiter.rate() as usize)
        });
        of_tables.min().unwrap_or_default()
    }

    /// Returns the write units a second that the slowest table takes, for the sender whose turn it is.
    pub fn rate(&self) -> f64 {
        self.executors.iter().map(|executor| executor.limiter.rate()).fold(f64::MAX, f64::min)
    }

    /// Caps the limiter's window of writes in flight from now on.
    pub fn limit_window(&self, limit: usize) {
        for executor in &self.executors {
            executor.limiter.limit_window(limit);
        }
    }

    /// Runs `work` at the rate that the lease's last holder had learned, and then stores the
    /// current rate in the lease for the next holder. That is the rate of the dataset's first table.
    pub async fn at_the_learned_rate<T>(
        &self,
        lease: &Lease<'_>,
        work: impl Future<Output = T>,
    ) -> T {
        let pacer = &self.executors[0].limiter.pacer;
        if let Some(learned) = lease.state().and_then(|state| state.rate) {
            pacer.take_over(learned, self.task.clock.millis());
        }
        let output = work.await;
        lease.update_state(|state| state.rate = pacer.hand_over(self.task.clock.millis()));
        output
    }

    pub fn totals(&self) -> WriteTotals {
        let mut totals = WriteTotals::default();
        for WriteTotals { sent, throttled } in
            self.executors.iter().map(|executor| executor.limiter.totals())
        {
            totals.sent += sent;
            totals.throttled += throttled;
        }
        totals
    }

    /// Takes the task's report, and adds the number of writes to it.
    pub fn report(&self, work: Work) -> DatasetReport {
        let WriteTotals { sent, throttled } = self.totals();
        DatasetReport { writes_sent: sent, writes_throttled: throttled, ..self.task.report(work) }
    }
}

/// Returns what one row's items have replaced. If there are several, that also shows which of them
/// were not written, which the row's state cannot.
fn previous_items(items: &[PlannedRow<'_>]) -> PreviousItems {
    if let [only] = items {
        return smallvec![only.previous_item()];
    }
    let of_item = |item: &PlannedRow<'_>| match item.outcome() {
        Outcome::Superseded | Outcome::SupersededByRemoval => PreviousItem::HigherRank,
        Outcome::Skipped => PreviousItem::LeftAlone,
        _ => item.previous_item(),
    };
    items.iter().map(of_item).collect()
}
