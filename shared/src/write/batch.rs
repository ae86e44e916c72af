//! Writes rows as batches of PartiQL statements. A batch only ever settles rows: whatever else
//! happens to one, it is handed back for a single write.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use super::{
    Outcome,
    pacer::{Pacer, Tally},
    permit::Permit,
    plan::{self, NewKeyStreak, Row, Rows},
};
use crate::{
    mapping::tag::TagConflict,
    run::concurrently::any_order,
    store::{
        Class, StoreError,
        table::{BATCH_ROWS, BatchKind, DataTable, KeyWas, WriteReply},
    },
};

/// Batches that wait at the pacer, which alone decides how many are in flight.
const QUEUED_BATCHES: usize = 16;
/// Each is billed for nothing, so after this many the remaining rows go singly.
const MAX_WRONG_GUESSES: usize = BATCH_ROWS;

pub struct BatchWriter<'a> {
    table: DataTable<'a>,
    pacer: Arc<Pacer>,
    /// The table, or the role, refuses PartiQL.
    is_refused: AtomicBool,
}

/// The batches that rest on one guess about their keys.
struct Guess<'g> {
    permit: &'g Permit,
    kind: BatchKind,
    wrong: AtomicUsize,
    streak: &'g NewKeyStreak,
}

impl<'a> BatchWriter<'a> {
    pub fn new(table: DataTable<'a>, pacer: Arc<Pacer>) -> Self {
        Self { table, pacer, is_refused: AtomicBool::new(false) }
    }

    /// Gives back the rows that no batch settled. The rows' keys must all differ.
    pub async fn write<'r>(
        &self,
        permit: &Permit,
        kind: BatchKind,
        mut rows: &[&'r Row<'r>],
        streak: &NewKeyStreak,
    ) -> Rows<'r> {
        let guess = &Guess { permit, kind, wrong: AtomicUsize::new(0), streak };
        // Each batch is cut when it is nearly due, by what the earlier ones met.
        let batches = std::iter::from_fn(|| {
            if guess.wrong.load(Relaxed) >= MAX_WRONG_GUESSES || self.is_refused.load(Relaxed) {
                return None;
            }
            let length = plan::batch_length(rows, self.pacer.batch_rows())?;
            Some(self.write_batch(rows.split_off(..length)?, guess))
        });
        let mut left = any_order(QUEUED_BATCHES, batches).await.concat();
        left.extend(rows);
        left
    }

    async fn write_batch<'r>(&self, rows: &[&'r Row<'r>], guess: &Guess<'_>) -> Rows<'r> {
        let mut batch = self.table.batch(guess.kind);
        let (members, mut left): (Rows, Rows) = rows.iter().partition(|row| batch.add(&row.item));
        if members.is_empty() || guess.permit.has_lapsed() {
            return rows.into();
        }
        let units = members.iter().map(|row| row.item.write_units()).sum();
        let Ok(ticket) = self.pacer.admit(guess.permit, members.len(), units).await else {
            return rows.into();
        };

        let Some(sent) = guess.permit.send() else { return rows.into() };
        let mut tally = Tally::default();
        match self.table.write_batch(&batch).await {
            Err(error) => {
                sent.answered([&error].into_iter());
                self.note_failure(&error);
                members.iter().for_each(|row| tally.count(row.item.write_units(), Some(&error)));
                left.extend(members);
            }
            Ok(replies) => {
                sent.answered(replies.iter().filter_map(WriteReply::error));
                for (row, reply) in members.into_iter().zip(replies) {
                    tally.count_reply(row.item.write_units(), &reply);
                    match self.outcome_of(row, reply, guess) {
                        Some(outcome) => row.set_outcome(outcome),
                        None => left.push(row),
                    }
                }
            }
        }
        ticket.finish(tally);
        left
    }

    /// Nothing if the row needs a single write.
    fn outcome_of(&self, row: &Row<'_>, reply: WriteReply, guess: &Guess<'_>) -> Option<Outcome> {
        match reply {
            WriteReply::Stored { .. } => return Some(Outcome::Written),
            WriteReply::Tagged { tag, .. } => match row.item.tag.against(&tag) {
                TagConflict::Ours => return Some(Outcome::Written),
                TagConflict::Beaten => return Some(Outcome::Superseded),
                TagConflict::OutdatedCopy => {}
            },
            WriteReply::WrongGuess { .. } => {
                guess.wrong.fetch_add(1, Relaxed);
                guess.streak.note(KeyWas::Unknown);
            }
            WriteReply::Failed(error) => self.note_failure(&error),
        }
        None
    }

    fn note_failure(&self, error: &StoreError) {
        self.is_refused.fetch_or(error.class == Class::Configuration, Relaxed);
    }
}
