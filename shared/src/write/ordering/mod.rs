//! The ordering check, which the rows of a dataset with deletes or snapshots pass before they are
//! written. A deleted item has no tag, and an item that a snapshot leaves unchanged keeps its old
//! tag, so the ranks of deletes and snapshots are kept in the state table.
//!
//! `docs/internals/deletes-and-snapshots.md` has the reasoning.

mod key_locks;
mod outdated;
mod tombstones;
mod watermarks;

use forebay_format::model::clock::Clock;

use super::{
    Calls, Outcome,
    execute::{self, Executor},
    plan::{self, PlannedRow, PlannedRows},
    send_deadline::SendDeadline,
};
use crate::{runtime::DatasetTask, store::StoreError};
use key_locks::KeyLocks;
use tombstones::Tombstones;
use watermarks::Watermarks;

pub struct OrderingCheck<'a> {
    clock: Clock,
    watermarks: Option<Watermarks<'a>>,
    pub tombstones: Option<Tombstones<'a>>,
    locks: KeyLocks,
}

impl<'a> OrderingCheck<'a> {
    /// Returns `None` if the dataset has neither deletes nor snapshots.
    pub fn of(task: &'a DatasetTask<'a>) -> Option<Self> {
        let watermarks = Watermarks::of(task);
        let tombstones = Tombstones::of(task);
        if watermarks.is_none() && tombstones.is_none() {
            return None;
        }
        Some(Self { clock: task.clock, watermarks, tombstones, locks: KeyLocks::default() })
    }

    /// Checks and writes the rows, and sets their outcomes. The future ends by itself when the run
    /// is over. It must not be dropped, because it still has to schedule the delete recheck.
    pub async fn write<'r>(
        &self,
        executor: &Executor<'_>,
        rows: &[&'r PlannedRow<'r>],
        calls: Calls,
    ) {
        let mut left = rows.to_vec();
        while !left.is_empty() && !executor.task.control.is_writing_over() {
            let round: PlannedRows =
                left.drain(..plan::round_length(&left, executor.limiter.rate())).collect();
            match self.check_and_write_round(executor, &round, calls).await {
                Ok(too_late) => {
                    left.splice(..0, too_late);
                }
                Err(error) => {
                    executor.task.reporter.problem(None, error);
                    break;
                }
            }
        }

        if let Some(tombstones) = &self.tombstones {
            tombstones.schedule_recheck(rows).await;
        }
    }

    /// Checks and writes one round. Returns the rows that were still waiting when its send deadline
    /// expired.
    async fn check_and_write_round<'r>(
        &self,
        executor: &Executor<'_>,
        round: &[&'r PlannedRow<'r>],
        calls: Calls,
    ) -> Result<PlannedRows<'r>, StoreError> {
        let locked = if self.tombstones.is_some() { round } else { &[] };
        let Some(_held) = executor.task.control.until_writing_ends(self.locks.hold(locked)).await
        else {
            return Ok(PlannedRows::new());
        };

        let send_deadline = SendDeadline::new(self.clock);
        let mut registrations =
            self.watermarks.as_ref().map(|watermarks| watermarks.registrations_for(round));
        let written = executor.task.control.until_writing_ends(async {
            if let Some(registrations) = &mut registrations {
                registrations.register_and_supersede(round).await?;
            }
            if let Some(tombstones) = &self.tombstones {
                tombstones.store_and_supersede(&waiting(round)).await?;
            }
            let admitted = waiting(round);
            outdated::lower_tags(executor, &send_deadline, round).await?;
            execute::write_all(executor, &send_deadline, admitted, calls).await;
            Ok(())
        });
        let written = written.await.unwrap_or(Ok(()));

        // While a call may still take effect, the registrations must stay until they expire.
        if let Some(registrations) = registrations
            && !send_deadline.has_unanswered_calls()
        {
            executor.task.control.until_commits_end(registrations.deregister_writers()).await;
        }
        written?;
        Ok(if send_deadline.has_expired() { waiting(round) } else { PlannedRows::new() })
    }
}

fn waiting<'r>(rows: &[&'r PlannedRow<'r>]) -> PlannedRows<'r> {
    rows.iter().copied().filter(|row| row.outcome() == Outcome::Waiting).collect()
}
