//! Carries out a plan: samples, then batches, then single writes, then the repeats of a key. A
//! sample is a row that is written first to learn whether its group's keys are new, because a batch
//! must choose between INSERT and UPDATE.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use forebay_format::{
    map::{Action, Item, tag::Tag},
    schema::Only,
};
use parking_lot::Mutex;

use super::{
    Outcome,
    batch::BatchWriter,
    cap::Cap,
    limiter::Limiter,
    pacer::Pacer,
    patch::{self, Change, PatchWriter},
    plan::{self, NewKeyStreak, Plan, PlannedRow, PlannedRows, SampleRows, WritePath},
    send_deadline::SendDeadline,
    single::SingleWriter,
};
use crate::{
    runtime::{
        DatasetTask,
        concurrently::{any_order, in_order},
    },
    store::{
        StoreError,
        table::{BatchKind, DataTable, KeyWas, Write},
    },
};

/// The number of single writes that may be queued at once. The limiter alone decides how many of
/// them are in flight.
const QUEUED_SINGLES: usize = 64;

/// Says whether rows may share calls.
#[derive(Clone, Copy, PartialEq)]
pub enum Calls {
    Batched,
    OnePerRow,
}

/// Makes one task's calls to one table, and remembers what they have shown.
pub struct Executor<'a> {
    pub task: &'a DatasetTask<'a>,
    pub table: DataTable<'a>,
    pub limiter: Arc<Limiter>,
    pub singles: SingleWriter<'a>,
    batches: BatchWriter<'a>,
    streak: NewKeyStreak,
    /// The reason why the table has refused every call, if it has.
    pub blocked: Mutex<Option<String>>,
}

impl<'a> Executor<'a> {
    pub fn new(
        task: &'a DatasetTask<'a>,
        table: DataTable<'a>,
        pacer: Arc<Pacer>,
        cap: Option<Cap>,
    ) -> Self {
        let limiter = Arc::new(Limiter::new(pacer, task.budget.window, cap));
        Self {
            task,
            table,
            singles: SingleWriter::new(table, limiter.clone()),
            batches: BatchWriter::new(table, limiter.clone(), task.answered_rows),
            limiter,
            streak: NewKeyStreak::default(),
            blocked: Mutex::default(),
        }
    }

    pub fn patches<'p>(&'p self, send_deadline: &'p SendDeadline) -> PatchWriter<'p> {
        PatchWriter { task: self.task, singles: &self.singles, send_deadline }
    }

    /// Gives a stored item the lower tag of `item`, if it still has the tag `stored`. In a patched item,
    /// this lowers every rank that `item`'s tag corrects, or for a reset tag every rank.
    pub async fn lower_tag(
        &self,
        send_deadline: &SendDeadline,
        item: &Item<'_>,
        stored: &Tag,
    ) -> Result<Outcome, StoreError> {
        if !item.key.kind.is_patched() {
            return Ok(self
                .singles
                .write(send_deadline, Write::set_tag(item, stored.as_str()))
                .await?
                .outcome);
        }
        let lower = |rank: &Tag| match item.tag.is_reset() {
            true => (!rank.is_reset()).then(|| rank.reset()),
            false => item.tag.corrects(rank).then(|| item.tag.clone()),
        };
        let change = Change::Repair { lower: &lower, remove: &[], empties: false, deleted: None };
        Ok(Box::pin(self.patches(send_deadline).write(item, change, None)).await?.outcome)
    }

    /// Reports that the table cannot be used, and keeps the reason for `forebay status`.
    pub fn report_unusable_table(&self, why: &StoreError) {
        let table = self.table.name();
        self.task.reporter.table_unavailable(table, why);
        self.blocked
            .lock()
            .get_or_insert_with(|| format!("the table {table} accepts no writes: {why}"));
    }

    /// Reports that the table cannot be used, and stops the task's writing.
    pub fn stop_for_unusable_table(&self, why: &StoreError) {
        self.report_unusable_table(why);
        self.task.control.stop();
    }
}

/// Writes the rows and sets their outcomes. The future may be dropped at any point.
pub async fn write_all<'r>(
    executor: &Executor<'_>,
    send_deadline: &SendDeadline,
    rows: PlannedRows<'r>,
    calls: Calls,
) {
    let Plan { first_rows, same_key_rows } = Plan::of(rows);
    let mut singles = PlannedRows::new();
    for rows in first_rows.chunk_by(|a, b| a.item.key.kind.index == b.item.key.kind.index) {
        match calls {
            Calls::Batched => singles.extend(write_in_batches(executor, send_deadline, rows).await),
            Calls::OnePerRow => singles.extend(rows),
        }
    }
    any_order(QUEUED_SINGLES, singles.iter().map(|row| write_one(executor, send_deadline, row)))
        .await;
    any_order(
        QUEUED_SINGLES,
        same_key_rows.iter().map(|rows| write_repeats(executor, send_deadline, rows)),
    )
    .await;
}

/// Writes rows with distinct keys, which need no sample because a read has shown which keys are `new`.
pub async fn write_listed<'r>(
    executor: &Executor<'_>,
    send_deadline: &SendDeadline,
    (new, mut singles): (PlannedRows<'r>, PlannedRows<'r>),
    calls: Calls,
) {
    let Executor { batches, streak, .. } = executor;
    singles.extend(match calls {
        Calls::Batched => batches.write(send_deadline, BatchKind::Insert, &new, streak).await,
        Calls::OnePerRow => new,
    });
    any_order(QUEUED_SINGLES, singles.iter().map(|row| write_one(executor, send_deadline, row)))
        .await;
}

/// Writes the samples and the batches of one kind, and returns the rows that still need a single write.
async fn write_in_batches<'r>(
    executor: &Executor<'_>,
    send_deadline: &SendDeadline,
    rows: &[&'r PlannedRow<'r>],
) -> PlannedRows<'r> {
    let Executor { batches, streak, .. } = executor;
    let (upserts, mut singles): (PlannedRows, PlannedRows) = rows
        .iter()
        .partition(|row| row.item.action == Action::Upsert && row.item.replaces.is_none());
    // A write that requires an existing item must not insert, so it needs no sample.
    let (existing, unknown): (PlannedRows, PlannedRows) = upserts
        .iter()
        .partition(|row| row.item.only_if_tagged || row.item.only() == Some(Only::Existing));
    let mut groups = plan::sample_groups(&unknown);
    let mut inserts = PlannedRows::new();
    let mut updates = PlannedRows::new();

    // A few groups are sampled first. If they show that keys are new, the other groups' samples can
    // share a batch instead of being written singly.
    let first = Vec::from_iter(groups.drain(..streak.still_needed().min(groups.len())));
    let mut sampled = write_samples(executor, send_deadline, &first).await;
    if streak.is_trusted() {
        let samples: PlannedRows = groups.iter().map(|group| group[0]).collect();
        batches.write(send_deadline, BatchKind::Insert, &samples, streak).await;
        let inserted = groups.extract_if(.., |group| group[0].outcome().is_settled());
        for group in inserted {
            inserts.extend(&group[1..]);
        }
    }
    sampled.extend(write_samples(executor, send_deadline, &groups).await);
    sampled.push((KeyWas::Present, &existing));

    for (keys, rest) in sampled {
        match plan::route(keys, rows[0].item.key.kind.write) {
            WritePath::Batch(BatchKind::Insert) => inserts.extend(rest),
            WritePath::Batch(BatchKind::Update) => updates.extend(rest),
            WritePath::Single => singles.extend(rest),
        }
    }

    singles.extend(batches.write(send_deadline, BatchKind::Insert, &inserts, streak).await);
    singles.extend(batches.write(send_deadline, BatchKind::Update, &updates, streak).await);
    singles
}

async fn write_samples<'g, 'r>(
    executor: &Executor<'_>,
    send_deadline: &SendDeadline,
    groups: &'g [PlannedRows<'r>],
) -> Vec<(KeyWas, &'g [&'r PlannedRow<'r>])> {
    in_order(
        QUEUED_SINGLES,
        groups.iter().map(|group| write_sample(executor, send_deadline, group)),
    )
    .await
}

/// Writes a group's sample. Returns what its keys probably are, and the rows that are left.
async fn write_sample<'g, 'r>(
    executor: &Executor<'_>,
    send_deadline: &SendDeadline,
    group: &'g [&'r PlannedRow<'r>],
) -> (KeyWas, &'g [&'r PlannedRow<'r>]) {
    let (sample, rest) = plan::sample(group, &executor.streak);
    let keys = match sample {
        SampleRows::None => return (KeyWas::Unknown, rest),
        SampleRows::First(row) => write_one(executor, send_deadline, row).await,
        SampleRows::Ends(first, last) => {
            let (first, last) = futures::join!(
                write_one(executor, send_deadline, first),
                write_one(executor, send_deadline, last)
            );
            plan::agreed(first, last)
        }
    };
    executor.streak.note(keys);
    (keys, rest)
}

async fn write_one(
    executor: &Executor<'_>,
    send_deadline: &SendDeadline,
    row: &PlannedRow<'_>,
) -> KeyWas {
    let result = if patch::needs_ranks(&row.item) {
        Box::pin(executor.patches(send_deadline).write(&row.item, Change::Row, row.take_found()))
            .await
    } else {
        executor.singles.write(send_deadline, Write::of(&row.item)).await
    };
    match result {
        Ok(result) => {
            if !row.item.key.kind.is_child {
                executor.task.answered_rows.fetch_add(1, Relaxed);
            }
            row.set_outcome(result.outcome);
            row.set_previous_item(result.previous);
            result.key
        }
        Err(error) => {
            executor.stop_for_unusable_table(&error);
            KeyWas::Unknown
        }
    }
}

/// Writes the rest of one key's rows, once the first has been tried.
async fn write_repeats(
    executor: &Executor<'_>,
    send_deadline: &SendDeadline,
    rows: &[&PlannedRow<'_>],
) {
    let mut best = Some(rows[0]).filter(|row| row.outcome().is_settled());
    for &row in &rows[1..] {
        // Patches are in ascending order, so none is left out here.
        let higher = best.filter(|best| best.item.tag > row.item.tag);
        if higher.is_some() && !row.item.tag.is_replay() {
            row.set_outcome(Outcome::Superseded);
            continue;
        }
        write_one(executor, send_deadline, row).await;
        match higher {
            // The stored tag had a version that was wrongly high, and had blocked `higher`. This
            // replay has corrected the tag, so `higher` is written again.
            Some(higher) if row.outcome() == Outcome::Written => {
                higher.set_outcome(Outcome::Waiting);
                write_one(executor, send_deadline, higher).await;
            }
            None if row.outcome().is_settled() => best = Some(row),
            _ => {}
        }
    }
}
