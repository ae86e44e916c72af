//! What the rows of a dataset with deletes or snapshots pass before they are written. An item's
//! tag cannot speak for a delete or an unchanged row, so the state table does.
//!
//! `docs/mirroring-protocol.md` has the reasoning.

mod deletes;
mod floors;
mod key_locks;
mod outdated;

use std::time::Duration;

use deletes::Deletes;
use floors::Floors;
use key_locks::KeyLocks;

use super::{
    Calls, Outcome, RowWriter, execute,
    permit::Permit,
    plan::{Row, Rows},
};
use crate::{
    config::Dataset,
    model::clock::Clock,
    store::{StoreError, Stores},
};

/// A lot is what the pacer sends in this time, so that few are read for twice.
const LOT: Duration = Duration::from_secs(3);

pub struct Gate<'a> {
    clock: Clock,
    floors: Option<Floors<'a>>,
    pub deletes: Option<Deletes<'a>>,
    locks: KeyLocks,
}

impl<'a> Gate<'a> {
    /// Nothing if the dataset needs none.
    pub fn of(stores: &'a Stores, clock: Clock, dataset: &'a Dataset) -> Option<Self> {
        let (floors, deletes) =
            (Floors::of(stores, clock, dataset), Deletes::of(stores, clock, dataset));
        (floors.is_some() || deletes.is_some()).then(|| Self {
            clock,
            floors,
            deletes,
            locks: KeyLocks::default(),
        })
    }

    /// Gives the rows their outcomes. It ends by itself when the run is over, and must not be dropped.
    pub async fn write<'r>(&self, writer: &RowWriter<'_>, rows: &'r [Row<'r>], calls: Calls) {
        let mut left: Rows = rows.iter().collect();
        while !left.is_empty() && !writer.control.is_over() {
            let mut units = writer.pacer.rate() * LOT.as_secs_f64();
            let fitting = left.iter().take_while(|row| {
                units -= f64::from(row.item.write_units());
                units >= 0.0
            });
            let lot: Rows = left.drain(..fitting.count().max(1)).collect();
            match self.write_lot(writer, &lot, calls).await {
                Ok(too_late) => drop(left.splice(..0, too_late)),
                Err(error) => {
                    writer.reporter.problem(None, error);
                    break;
                }
            }
        }
        if let Some(deletes) = &self.deletes {
            deletes.ask_for_second_look(writer, rows).await;
        }
    }

    /// Gives back the rows whose permit lapsed before their turn.
    async fn write_lot<'r>(
        &self,
        writer: &RowWriter<'_>,
        lot: &[&'r Row<'r>],
        calls: Calls,
    ) -> Result<Rows<'r>, StoreError> {
        let locked = if self.deletes.is_some() { lot } else { &[] };
        let Some(_held) = writer.control.until_over(self.locks.hold(locked)).await else {
            return Ok(Rows::new());
        };
        let permit = Permit::new(self.clock);
        let mut tickets = self.floors.as_ref().map(|floors| floors.tickets_for(lot));
        let written = writer.control.until_over(async {
            if let Some(tickets) = &mut tickets {
                tickets.take_and_supersede(lot).await?;
            }
            if let Some(deletes) = &self.deletes {
                deletes.remember_and_supersede(&waiting(lot)).await?;
            }
            let admitted = waiting(lot);
            outdated::lower_tags(writer, &permit, lot).await?;
            execute::write_all(writer, &permit, admitted, calls).await;
            Ok(())
        });
        let written = written.await.unwrap_or(Ok(()));
        if let Some(tickets) = tickets.filter(|_| !permit.may_still_land()) {
            writer.control.until_commits_end(tickets.hand_back()).await;
        }
        written.map(|()| if permit.has_lapsed() { waiting(lot) } else { Rows::new() })
    }
}

fn waiting<'r>(rows: &[&'r Row<'r>]) -> Rows<'r> {
    rows.iter().copied().filter(|row| row.outcome() == Outcome::Waiting).collect()
}
