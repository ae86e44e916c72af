//! Decides which rows are written together, in what order, and by which call. No I/O happens here.
//!
//! `BatchWriteItem` takes no conditions, so a batch is 25 PartiQL statements: `INSERT`s for keys
//! that are probably new, and for a merge, conditional `UPDATE`s for keys that probably exist. A
//! statement that guesses wrong is billed, so sample rows go first: one or two of each chunk,
//! written singly, whose replies say whether their keys were there.

#[cfg(test)]
mod tests;

use std::{
    cmp::Reverse,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Duration,
};

use forebay_format::{map::Item, schema::WriteMode};
use parking_lot::Mutex;

use super::Outcome;
use crate::store::{
    PreviousItem,
    table::{BatchKind, KeyWas, RankedItem},
};

/// Chunks with fewer rows than this are sampled together.
const OWN_SAMPLE_ROWS: usize = 8;
/// A group with fewer rows than this is not sampled, because too few would be left to batch.
const SAMPLED_ROWS: usize = 4;
/// After this many consecutive groups with new keys, the next keys are assumed to be new too.
const TRUSTED_STREAK: u32 = 8;
/// A round holds the rows that can be sent in this time. Few rows therefore miss their send deadline,
/// and few parents are left without their children when a run ends.
const ROUND_TIME: Duration = Duration::from_secs(3);

pub const BATCH_BYTES: usize = 256 * 1024;

/// A row on its way to the table. The row holds its own outcome, so the outcome survives if the
/// future that writes the row is dropped.
#[derive(Debug)]
pub struct PlannedRow<'d> {
    pub item: Item<'d>,
    request: usize,
    chunk: usize,
    /// The row's position among the rows that the writer was given.
    pub index: usize,
    outcome: Mutex<Outcome>,
    previous: Mutex<PreviousItem>,
    /// This is the item that a patch's failed statement has brought, which its next write builds on.
    found: Mutex<Option<Box<RankedItem>>>,
}

/// A selection of a plan's rows that are written in the same way.
pub type PlannedRows<'r> = Vec<&'r PlannedRow<'r>>;

impl<'d> PlannedRow<'d> {
    pub fn new(item: Item<'d>, request: usize, chunk: usize, index: usize) -> Self {
        Self {
            item,
            request,
            chunk,
            index,
            outcome: Mutex::default(),
            previous: Mutex::default(),
            found: Mutex::default(),
        }
    }

    pub fn outcome(&self) -> Outcome {
        self.outcome.lock().clone()
    }

    pub fn previous_item(&self) -> PreviousItem {
        *self.previous.lock()
    }

    pub fn set_previous_item(&self, previous: PreviousItem) {
        *self.previous.lock() = previous;
    }

    pub fn set_found(&self, stored: RankedItem) {
        *self.found.lock() = Some(Box::new(stored));
    }

    pub fn take_found(&self) -> Option<RankedItem> {
        self.found.lock().take().map(|stored| *stored)
    }

    pub fn set_outcome(&self, outcome: Outcome) {
        *self.outcome.lock() = outcome;
    }
}

/// The order of writes. No two rows of one key are ever in flight together.
pub struct Plan<'r> {
    /// One row of each key, by kind and then in the order given. These go first.
    pub first_rows: PlannedRows<'r>,
    /// All rows of each key that has several, starting with the row that is in `first_rows`.
    /// Requests are in order of arrival, and within a request the highest rank comes first. Patches go
    /// from the lowest to the highest instead, because each is then its item's newest.
    pub same_key_rows: Vec<PlannedRows<'r>>,
}

impl<'r> Plan<'r> {
    pub fn of(rows: impl IntoIterator<Item = &'r PlannedRow<'r>>) -> Self {
        let mut sorted: PlannedRows = rows.into_iter().collect();
        sorted.sort_by_key(|row| {
            let Item { key, tag, .. } = &row.item;
            (key.identity(), key.kind.is_patched().then_some(tag), row.request, Reverse(tag))
        });
        let by_key = sorted.chunk_by(|a, b| a.item.key.identity() == b.item.key.identity());
        let mut first_rows: PlannedRows = by_key.clone().map(|rows| rows[0]).collect();
        first_rows.sort_unstable_by_key(|row| (row.item.key.kind.index, row.index));
        let repeated = by_key.filter(|rows| rows.len() > 1);
        Self { first_rows, same_key_rows: repeated.map(Vec::from).collect() }
    }
}

/// Returns how many of these rows make the next round, at this many write units a second.
pub fn round_length(rows: &[&PlannedRow<'_>], rate: f64) -> usize {
    let mut units = rate * ROUND_TIME.as_secs_f64();
    let fitting = rows.iter().take_while(|row| {
        units -= f64::from(row.item.with_children().map(Item::write_units).sum::<u32>());
        units >= 0.0
    });
    fitting.count().max(1)
}

/// Splits rows into groups whose keys are probably all new or all present. Each chunk is a group,
/// except that all small chunks are pooled in the last group.
pub fn sample_groups<'r>(rows: &[&'r PlannedRow<'r>]) -> Vec<PlannedRows<'r>> {
    let (own, small): (Vec<_>, Vec<_>) =
        rows.chunk_by(|a, b| a.chunk == b.chunk).partition(|rows| rows.len() >= OWN_SAMPLE_ROWS);
    let groups = own.into_iter().map(Vec::from).chain([small.concat()]);
    groups.filter(|group| !group.is_empty()).collect()
}

/// The rows of a group that are written first, to learn about the others.
#[derive(Debug, PartialEq)]
pub enum SampleRows<T> {
    /// The group is too small to gain from a batch.
    None,
    First(T),
    /// Both ends are sampled, because a sender that repeats a sliding window has old keys at one
    /// end and new keys at the other.
    Ends(T, T),
}

/// Splits a group into its sample and its other rows.
pub fn sample<'g, T: Copy>(group: &'g [T], streak: &NewKeyStreak) -> (SampleRows<T>, &'g [T]) {
    match group {
        [first, rest @ .., last] if group.len() >= SAMPLED_ROWS => {
            if streak.is_trusted() {
                (SampleRows::First(*first), &group[1..])
            } else {
                (SampleRows::Ends(*first, *last), rest)
            }
        }
        _ => (SampleRows::None, group),
    }
}

/// Returns what two sample rows suggest about the keys of the rows between them.
pub fn agreed(first: KeyWas, last: KeyWas) -> KeyWas {
    if first == last { first } else { KeyWas::Unknown }
}

/// How the rest of a group is written.
#[derive(Debug, PartialEq)]
pub enum WritePath {
    Batch(BatchKind),
    Single,
}

pub fn route(sampled: KeyWas, mode: WriteMode) -> WritePath {
    match (sampled, mode) {
        (KeyWas::New, _) => WritePath::Batch(BatchKind::Insert),
        (KeyWas::Present, WriteMode::Merge | WriteMode::Patch) => {
            WritePath::Batch(BatchKind::Update)
        }
        // No statement replaces a whole item under a condition.
        (KeyWas::Present, WriteMode::Replace) | (KeyWas::Unknown, _) => WritePath::Single,
    }
}

/// Returns how many of these rows the next batch takes, or `None` if fewer than two are left, since
/// a single write then does as well.
pub fn batch_length(rows: &[&PlannedRow<'_>], max_rows: usize) -> Option<usize> {
    let mut bytes = 0;
    let fitting = rows.iter().take(max_rows).take_while(|row| {
        bytes += row.item.stored_bytes;
        bytes <= BATCH_BYTES
    });
    (rows.len() > 1).then(|| fitting.count().max(1))
}

/// The number of consecutive sample groups whose keys were all new.
#[derive(Default)]
pub struct NewKeyStreak(AtomicU32);

impl NewKeyStreak {
    /// Returns whether the streak is long enough to assume that keys are new. One sample row for
    /// each group is then enough, and the samples share a batch of `INSERT`s. A request that is
    /// resent then costs one write unit more.
    pub fn is_trusted(&self) -> bool {
        self.still_needed() == 0
    }

    /// Returns how many more groups must have new keys before the streak is trusted.
    pub fn still_needed(&self) -> usize {
        TRUSTED_STREAK.saturating_sub(self.0.load(Relaxed)) as usize
    }

    pub fn note(&self, sampled: KeyWas) {
        let longer = self.0.load(Relaxed).saturating_add(1);
        self.0.store(if sampled == KeyWas::New { longer } else { 0 }, Relaxed);
    }
}
