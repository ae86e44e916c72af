//! Writes rows as batches of PartiQL statements. A row that a batch does not settle is returned to
//! the caller for a single write.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
};

use forebay_format::map::tag::TagConflict;

use super::{
    Outcome,
    limiter::{CallResult, Limiter},
    plan::{self, NewKeyStreak, PlannedRow, PlannedRows},
    send_deadline::SendDeadline,
};
use crate::{
    runtime::concurrently::any_order,
    store::{
        ErrorClass, PreviousItem, StoreError,
        table::{BATCH_ROWS, Batch, BatchKind, DataTable, KeyWas, WriteReply},
    },
};

/// This many batches may be queued at once, or more if that would not fill the limiter's window. The
/// limiter alone decides how many of them are in flight.
const QUEUED_BATCHES: usize = 16;
/// A batch guesses whether its keys exist. A wrong guess is billed but writes nothing, so after
/// this many the other rows are written singly.
const MAX_WRONG_GUESSES: usize = BATCH_ROWS;

pub struct BatchWriter<'a> {
    table: DataTable<'a>,
    limiter: Arc<Limiter>,
    answered_rows: &'a AtomicU64,
    /// The table, or the role, refuses PartiQL.
    is_refused: AtomicBool,
}

/// The shared state of the batches that rely on one guess about whether their keys exist.
struct BatchGuess<'g> {
    send_deadline: &'g SendDeadline,
    kind: BatchKind,
    wrong: AtomicUsize,
    streak: &'g NewKeyStreak,
}

impl<'a> BatchWriter<'a> {
    pub fn new(table: DataTable<'a>, limiter: Arc<Limiter>, answered_rows: &'a AtomicU64) -> Self {
        Self { table, limiter, answered_rows, is_refused: AtomicBool::new(false) }
    }

    /// Writes the rows, and returns the rows that no batch has settled. All keys must differ.
    pub async fn write<'r>(
        &self,
        send_deadline: &SendDeadline,
        kind: BatchKind,
        mut rows: &[&'r PlannedRow<'r>],
        streak: &NewKeyStreak,
    ) -> PlannedRows<'r> {
        let guess = &BatchGuess { send_deadline, kind, wrong: AtomicUsize::new(0), streak };
        // Each batch is formed only shortly before it is sent, so that its size reflects the
        // replies to earlier batches.
        let batches = std::iter::from_fn(|| {
            if guess.wrong.load(Relaxed) >= MAX_WRONG_GUESSES || self.is_refused.load(Relaxed) {
                return None;
            }
            let length = plan::batch_length(rows, self.limiter.batch_rows())?;
            Some(self.write_batch(rows.split_off(..length)?, guess))
        });
        let queued = QUEUED_BATCHES.max(self.limiter.max_window() / 4);
        let mut left = any_order(queued, batches).await.concat();
        left.extend(rows);
        left
    }

    async fn write_batch<'r>(
        &self,
        rows: &[&'r PlannedRow<'r>],
        guess: &BatchGuess<'_>,
    ) -> PlannedRows<'r> {
        let mut batch = Batch::new(self.table, guess.kind);
        let (members, mut left): (PlannedRows, PlannedRows) =
            rows.iter().partition(|row| batch.add(&row.item));
        if members.is_empty() || guess.send_deadline.has_expired() {
            return rows.into();
        }
        let units = members.iter().map(|row| row.item.write_units()).sum();
        let Ok(slot) = self.limiter.admit(guess.send_deadline, members.len(), units).await else {
            return rows.into();
        };

        let Some(sent) = guess.send_deadline.begin_call() else { return rows.into() };
        let mut result = CallResult::default();
        match batch.send().await {
            Err(error) => {
                sent.answered([&error].into_iter());
                self.note_failure(&error);
                for row in &members {
                    result.count(row.item.write_units(), Some(&error));
                }
                left.extend(members);
            }
            Ok(replies) => {
                sent.answered(replies.iter().filter_map(WriteReply::error));
                for (row, reply) in members.into_iter().zip(replies) {
                    result.count_reply(row.item.write_units(), &reply);
                    match self.outcome_of(row, reply, guess) {
                        Some(outcome) => row.set_outcome(outcome),
                        None => left.push(row),
                    }
                }
            }
        }
        slot.finish(result);
        if !rows[0].item.key.kind.is_child {
            self.answered_rows.fetch_add((rows.len() - left.len()) as u64, Relaxed);
        }
        left
    }

    /// Returns the row's outcome, or `None` if the row needs a single write.
    fn outcome_of(
        &self,
        row: &PlannedRow<'_>,
        reply: WriteReply,
        guess: &BatchGuess<'_>,
    ) -> Option<Outcome> {
        match reply {
            WriteReply::Done { .. } => {
                // The reply to an `UPDATE` does not carry the old item.
                if guess.kind == BatchKind::Insert {
                    row.set_previous_item(PreviousItem::None);
                }
                return Some(Outcome::Written);
            }
            WriteReply::TagConditionFailed { tag, .. } => match row.item.tag.against(&tag) {
                TagConflict::Ours => return Some(Outcome::Written),
                TagConflict::Superseded => return Some(Outcome::Superseded),
                TagConflict::OlderGeneration => {}
            },
            // A patch that has lost to a newer row would have needed its second write anyway.
            WriteReply::Found { stored, .. }
                if stored.ranks.highest.as_ref() >= Some(&row.item.tag) =>
            {
                row.set_found(*stored);
            }
            WriteReply::Found { stored, .. } => {
                guess.wrong.fetch_add(1, Relaxed);
                row.set_found(*stored);
            }
            WriteReply::WrongGuess { .. } => {
                guess.wrong.fetch_add(1, Relaxed);
                guess.streak.note(KeyWas::Unknown);
            }
            WriteReply::Failed(error) => self.note_failure(&error),
        }
        None
    }

    fn note_failure(&self, error: &StoreError) {
        if error.class == ErrorClass::Configuration {
            self.is_refused.store(true, Relaxed);
        }
    }
}
