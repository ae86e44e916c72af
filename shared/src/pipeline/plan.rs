//! Writes many rows, choosing for each between a batch and a single conditional write.
//!
//! `BatchWriteItem` takes no conditions, so a batch is 25 PartiQL statements: `INSERT`s for keys
//! that are probably new, and for a merge, conditional `UPDATE`s for keys that probably exist. A
//! statement that guesses wrong is billed, so scouts go first: one or two rows of each request,
//! written singly, whose replies say whether their keys were there.

use std::{
    cell::{Cell, RefCell},
    cmp::Reverse,
};

use futures::{StreamExt, stream};

use super::{pace::Tally, shift::Shift, write::Outcome};
use crate::{
    codes::RowError,
    config::WriteMode,
    mapping::{Item, Standing},
    store::{
        Class,
        table::{BATCH_ROWS, BatchKind, Condition, Met},
    },
};

/// Requests smaller than this are scouted together.
const OWN_SCOUT_ROWS: usize = 8;
/// After this many requests of only new keys, one scout a request is enough, and the scouts share
/// a batch of `INSERT`s. A request that is resent then costs one unit more.
const TRUSTED_STREAK: u32 = 8;
const PLAN_BYTES: usize = 2 << 20;
const BATCH_BYTES: usize = 256 * 1024;
/// Writes that wait at the pacer, which alone decides how many are in flight.
const QUEUED_BATCHES: usize = 16;
const QUEUED_SINGLES: usize = 64;

/// A row on its way to the table.
pub(super) struct Row<I> {
    pub item: I,
    /// Rows of one request share this number, and it grows with arrival.
    pub request: usize,
    /// Rows of one chunk share this number.
    pub chunk: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Calls {
    Batched,
    OnePerRow,
}

struct Plan<'a> {
    shift: &'a Shift<'a>,
    rows: &'a [Row<Item<'a>>],
    outcomes: RefCell<Vec<Outcome>>,
}

impl Shift<'_> {
    /// An outcome for each row. Those that the end of the shift cuts off are waiting.
    ///
    /// `mapped` is drawn on a few megabytes at a time, because items can be far larger than their
    /// records: each has its own copy of the fields that come from the envelope.
    pub async fn write_rows<'d>(
        &self,
        mapped: impl Iterator<Item = Row<Result<Item<'d>, RowError>>>,
        calls: Calls,
    ) -> Vec<Outcome> {
        let (mut mapped, mut outcomes) = (mapped.peekable(), Vec::new());
        while mapped.peek().is_some() {
            let (mut rows, mut places, mut bytes) = (Vec::new(), Vec::new(), 0);
            while let Some(Row { item, request, chunk }) = mapped.next_if(|_| bytes < PLAN_BYTES) {
                match item {
                    Err(error) => outcomes.push(Outcome::Rejected(error)),
                    Ok(item) => {
                        bytes += item.stored_bytes;
                        rows.push(Row { item, request, chunk });
                        places.push(outcomes.len());
                        outcomes.push(Outcome::Waiting);
                    }
                }
            }
            let plan = Plan {
                shift: self,
                rows: &rows,
                outcomes: RefCell::new(vec![Outcome::Waiting; rows.len()]),
            };
            self.until_over(plan.carry_out(calls)).await;
            places
                .into_iter()
                .zip(plan.outcomes.into_inner())
                .for_each(|(place, outcome)| outcomes[place] = outcome);
        }
        outcomes
    }
}

impl Plan<'_> {
    async fn carry_out(&self, calls: Calls) {
        // Rows of one key go one after another: requests in order of arrival, and within a
        // request the highest ranked first.
        let mut order: Vec<usize> = (0..self.rows.len()).collect();
        order.sort_by_key(|&index| {
            let row = &self.rows[index];
            (row.item.identity(), row.request, Reverse(&row.item.tag))
        });
        let chains: Vec<&[usize]> =
            order.chunk_by(|&a, &b| self.item(a).identity() == self.item(b).identity()).collect();
        let mut firsts: Vec<usize> = chains.iter().map(|chain| chain[0]).collect();
        firsts.sort_unstable();

        let singles =
            if calls == Calls::Batched { self.scout_and_batch(&firsts).await } else { firsts };
        stream::iter(singles).for_each_concurrent(QUEUED_SINGLES, |index| self.single(index)).await;
        let repeated = chains.into_iter().filter(|chain| chain.len() > 1);
        stream::iter(repeated)
            .for_each_concurrent(QUEUED_SINGLES, |chain| self.follow(chain))
            .await;
    }

    fn item(&self, index: usize) -> &Item<'_> {
        &self.rows[index].item
    }

    fn record(&self, index: usize, outcome: Outcome) {
        self.outcomes.borrow_mut()[index] = outcome;
    }

    fn is_settled(&self, index: usize) -> bool {
        self.outcomes.borrow()[index].is_settled()
    }

    async fn single(&self, index: usize) {
        self.record(index, self.shift.write_row(self.item(index), Condition::Newer).await.0);
    }

    async fn scout(&self, index: usize) -> Option<bool> {
        let (outcome, existed) =
            self.shift.write_row(self.item(index), Condition::NewerReporting).await;
        self.record(index, outcome);
        existed
    }

    /// Writes the rest of one key's rows, once the first has had its turn.
    async fn follow(&self, chain: &[usize]) {
        let mut best = self.is_settled(chain[0]).then_some(chain[0]);
        for &index in &chain[1..] {
            let tag = &self.item(index).tag;
            let higher = best.filter(|&best| self.item(best).tag > *tag);
            if higher.is_some() && !tag.is_replay() {
                self.record(index, Outcome::Superseded);
                continue;
            }
            self.single(index).await;
            match higher {
                // The replayed row took the place of its own copy with a wrongly high version,
                // which is all that had beaten the higher row.
                Some(higher) if matches!(self.outcomes.borrow()[index], Outcome::Written) => {
                    self.record(higher, Outcome::Waiting);
                    self.single(higher).await;
                }
                None if self.is_settled(index) => best = Some(index),
                _ => {}
            }
        }
    }

    /// Gives back the rows that still need a single write.
    async fn scout_and_batch(&self, indexes: &[usize]) -> Vec<usize> {
        let by_chunk = indexes.chunk_by(|&a, &b| self.rows[a].chunk == self.rows[b].chunk);
        let (mut strands, small): (Vec<_>, Vec<_>) =
            by_chunk.partition(|rows| rows.len() >= OWN_SCOUT_ROWS);
        let pooled = small.concat();
        strands.push(&pooled);

        let (mut inserts, mut updates, mut singles) = (Vec::new(), Vec::new(), Vec::new());
        if self.shift.new_streak.get() >= TRUSTED_STREAK {
            let scouts: Vec<_> =
                strands.iter().filter_map(|strand| strand.first().copied()).collect();
            let doubtful = self.batches(BatchKind::Insert, &scouts).await;
            let inserted = strands.extract_if(.., |strand| {
                strand.first().is_some_and(|scout| !doubtful.contains(scout))
            });
            inserted.for_each(|strand| inserts.extend(&strand[1..]));
        }
        let scouted =
            stream::iter(strands).map(|strand| self.scout_strand(strand)).buffered(QUEUED_SINGLES);
        for (existed, rest) in scouted.collect::<Vec<_>>().await {
            match existed {
                Some(false) => inserts.extend(rest),
                Some(true) if self.shift.dataset.write == WriteMode::Merge => updates.extend(rest),
                _ => singles.extend(rest),
            }
        }
        singles.extend(self.batches(BatchKind::Insert, &inserts).await);
        singles.extend(self.batches(BatchKind::Update, &updates).await);
        singles
    }

    /// Whether the strand's keys exist, if its scouts agree, and the rows that are left.
    async fn scout_strand<'s>(&self, strand: &'s [usize]) -> (Option<bool>, &'s [usize]) {
        let streak = &self.shift.new_streak;
        let (existed, rest) = match strand {
            [] | [_] | [_, _] | [_, _, _] => return (None, strand),
            [first, rest @ ..] if streak.get() >= TRUSTED_STREAK => {
                (self.scout(*first).await, rest)
            }
            // A sender that repeats a sliding window has old keys at one end and new at the other.
            [first, rest @ .., last] => {
                let (first, last) = futures::join!(self.scout(*first), self.scout(*last));
                (first.filter(|_| first == last), rest)
            }
        };
        streak.set(if existed == Some(false) { streak.get().saturating_add(1) } else { 0 });
        (existed, rest)
    }

    /// Gives back the rows that no batch settled.
    async fn batches(&self, kind: BatchKind, mut rows: &[usize]) -> Vec<usize> {
        let wrong_guesses = Cell::new(0);
        // Each batch is cut when its turn is near, by what the earlier ones met.
        let cuts = std::iter::from_fn(|| {
            if rows.len() < 2 || wrong_guesses.get() >= BATCH_ROWS || !self.shift.batches_work.get()
            {
                return None;
            }
            let mut bytes = 0;
            let fitting = rows.iter().take(self.shift.pacer.batch_rows()).take_while(|&&index| {
                bytes += self.item(index).stored_bytes;
                bytes <= BATCH_BYTES
            });
            rows.split_off(..fitting.count().max(1))
        });
        let sent = stream::iter(cuts).map(|batch| self.batch(kind, batch, &wrong_guesses));
        let mut left = sent.buffer_unordered(QUEUED_BATCHES).concat().await;
        left.extend(rows);
        left
    }

    async fn batch(
        &self,
        kind: BatchKind,
        rows: &[usize],
        wrong_guesses: &Cell<usize>,
    ) -> Vec<usize> {
        let (shift, table) = (self.shift, self.shift.table());
        let (mut members, mut statements, mut left) = (Vec::new(), Vec::new(), Vec::new());
        for &index in rows {
            match table.statement(kind, self.item(index)) {
                Some(statement) => {
                    members.push(index);
                    statements.push(statement);
                }
                None => left.push(index),
            }
        }
        if members.is_empty() {
            return left;
        }
        let units = members.iter().map(|&index| self.item(index).write_units()).sum();
        let Ok(ticket) = shift.pacer.admit(units).await else { return rows.into() };

        let mut tally = Tally::default();
        match table.write_batch(statements).await {
            Err(error) => {
                shift
                    .batches_work
                    .set(shift.batches_work.get() && error.class != Class::Configuration);
                members.iter().for_each(|&index| tally.count(self.item(index), Some(&error)));
                left.extend(members);
            }
            Ok(replies) => {
                for (index, met) in members.into_iter().zip(replies) {
                    tally.count(self.item(index), met.error());
                    match self.settled_by(index, met, wrong_guesses) {
                        Some(outcome) => self.record(index, outcome),
                        None => left.push(index),
                    }
                }
            }
        }
        ticket.finish(tally);
        left
    }

    fn settled_by(&self, index: usize, met: Met, wrong_guesses: &Cell<usize>) -> Option<Outcome> {
        match met {
            Met::Stored { .. } => return Some(Outcome::Written),
            Met::Tagged(tag) => match self.item(index).tag.against(&tag) {
                Standing::Ours => return Some(Outcome::Written),
                Standing::Beaten => return Some(Outcome::Superseded),
                Standing::OutdatedCopy => {}
            },
            Met::WrongGuess => {
                wrong_guesses.set(wrong_guesses.get() + 1);
                self.shift.new_streak.set(0);
            }
            Met::Failed(error) if error.class == Class::Configuration => {
                self.shift.batches_work.set(false)
            }
            Met::Failed(_) => {}
        }
        None
    }
}
