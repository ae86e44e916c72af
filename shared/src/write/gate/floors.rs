//! The gate's part for snapshots: a ticket for each scope, and the floor that comes with it.

use std::collections::BTreeMap;

use crate::{
    config::Dataset,
    model::{clock::Clock, ids::DatasetName},
    payload::SnapshotScope,
    run::concurrently::{STORE_CALLS, any_order},
    store::{
        StoreError, Stores,
        state::{
            StateTable,
            scopes::{ScopeId, Ticket},
        },
    },
    write::{Outcome, permit::LANDED, plan::Row},
};

pub struct Floors<'a> {
    state: &'a StateTable,
    clock: Clock,
    dataset: &'a DatasetName,
    scope: SnapshotScope,
}

/// One lot's.
pub struct Tickets<'f> {
    floors: &'f Floors<'f>,
    own: Ticket,
    /// Each scope, with the lapsed tickets that were found there.
    scopes: BTreeMap<ScopeId, Vec<Ticket>>,
}

impl<'a> Floors<'a> {
    pub fn of(stores: &'a Stores, clock: Clock, dataset: &'a Dataset) -> Option<Self> {
        let scope = dataset.snapshot.as_ref()?.scope;
        Some(Self { state: stores.state(), clock, dataset: &dataset.name, scope })
    }

    /// They are not taken yet.
    pub fn tickets_for(&self, rows: &[&Row<'_>]) -> Tickets<'_> {
        let own = Ticket::new(self.clock.millis() + LANDED.as_millis() as i64, self.clock.random());
        let scopes = rows.iter().map(|row| (self.scope_of(row), Vec::new())).collect();
        Tickets { floors: self, own, scopes }
    }

    fn scope_of(&self, row: &Row<'_>) -> ScopeId {
        ScopeId::around(&row.item.keys, self.scope)
    }
}

impl Tickets<'_> {
    pub async fn take_and_supersede(&mut self, rows: &[&Row<'_>]) -> Result<(), StoreError> {
        let (Floors { state, clock, dataset, .. }, own) = (self.floors, &self.own);
        let takes = self.scopes.iter_mut().map(|(scope, lapsed)| async move {
            let found = state.take_ticket(dataset, *scope, own).await?;
            lapsed.extend(
                found.writers.into_iter().filter(|ticket| ticket.has_lapsed(clock.millis())),
            );
            Ok((*scope, found.floor))
        });
        let floors = any_order(STORE_CALLS, takes).await;
        let floors = floors.into_iter().collect::<Result<BTreeMap<_, _>, StoreError>>()?;
        for row in rows {
            let (tag, floor) = (&row.item.tag, &floors[&self.floors.scope_of(row)]);
            if floor.as_ref().is_some_and(|floor| tag < floor && !tag.shares_origin(floor)) {
                row.set_outcome(Outcome::SupersededByRemoval);
            }
        }
        Ok(())
    }

    /// One that stays only makes the next snapshot wait until it lapses, so a failure is let go.
    pub async fn hand_back(self) {
        let (Floors { state, dataset, .. }, own) = (self.floors, self.own);
        let calls = self.scopes.into_iter().map(move |(scope, mut tickets)| {
            tickets.push(own.clone());
            state.hand_back(dataset, scope, tickets)
        });
        any_order(STORE_CALLS, calls).await;
    }
}
