//! The part of the ordering check that handles snapshots. A writer registers in each scope, which
//! also returns that scope's watermark.

use std::collections::BTreeMap;

use forebay_format::{
    model::{clock::Clock, ids::DatasetName},
    read::SnapshotScope,
};

use crate::{
    runtime::{
        DatasetTask,
        concurrently::{STORE_CALLS, any_order},
    },
    store::{
        StoreError,
        state::{
            StateTable,
            scopes::{ScopeId, WriterRegistration},
        },
    },
    write::{Outcome, plan::PlannedRow, send_deadline::APPLIED_WITHIN},
};

pub struct Watermarks<'a> {
    state: &'a StateTable,
    clock: Clock,
    dataset: &'a DatasetName,
    scope: SnapshotScope,
}

/// The writer registrations of one round.
pub struct Registrations<'f> {
    watermarks: &'f Watermarks<'f>,
    own: WriterRegistration,
    /// The round's scopes, each with the expired registrations that were found there.
    scopes: BTreeMap<ScopeId, Vec<WriterRegistration>>,
}

impl<'a> Watermarks<'a> {
    pub fn of(task: &DatasetTask<'a>) -> Option<Self> {
        let scope = task.dataset.snapshot.as_ref()?.scope;
        Some(Self { state: task.state, clock: task.clock, dataset: &task.dataset.name, scope })
    }

    /// Prepares a registration for each scope that the rows are in. Nothing is stored yet.
    pub fn registrations_for(&self, rows: &[&PlannedRow<'_>]) -> Registrations<'_> {
        let own = WriterRegistration::new(
            self.clock.millis() + APPLIED_WITHIN.as_millis() as i64,
            self.clock.random(),
        );
        let scopes = rows.iter().map(|row| (self.scope_of(row), Vec::new())).collect();
        Registrations { watermarks: self, own, scopes }
    }

    fn scope_of(&self, row: &PlannedRow<'_>) -> ScopeId {
        ScopeId::around(&row.item.key.values, self.scope)
    }
}

impl Registrations<'_> {
    /// Registers in each scope, and supersedes the rows that rank below their scope's watermark,
    /// unless they come from the snapshot that set it.
    pub async fn register_and_supersede(
        &mut self,
        rows: &[&PlannedRow<'_>],
    ) -> Result<(), StoreError> {
        let Watermarks { state, clock, dataset, .. } = self.watermarks;
        let own = &self.own;
        let calls = self.scopes.iter_mut().map(|(scope, expired)| async move {
            let found = state.register_writer(dataset, *scope, own).await?;
            expired.extend(
                found
                    .writers
                    .into_iter()
                    .filter(|registration| registration.has_expired(clock.millis())),
            );
            Ok((*scope, found.watermark))
        });
        let watermarks = any_order(STORE_CALLS, calls).await;
        let watermarks = watermarks.into_iter().collect::<Result<BTreeMap<_, _>, StoreError>>()?;

        for row in rows {
            let tag = &row.item.tag;
            let watermark = &watermarks[&self.watermarks.scope_of(row)];
            if watermark.as_ref().is_some_and(|watermark| tag.is_below_watermark(watermark)) {
                row.set_outcome(Outcome::SupersededByRemoval);
            }
        }
        Ok(())
    }

    /// Removes the round's registrations, and the expired ones that it found. A failure is ignored,
    /// because a leftover registration only makes the next snapshot wait until it expires.
    pub async fn deregister_writers(self) {
        let Watermarks { state, dataset, .. } = self.watermarks;
        let own = self.own;
        let calls = self.scopes.into_iter().map(move |(scope, expired)| {
            state.deregister_writer(dataset, scope, own.clone(), expired)
        });
        any_order(STORE_CALLS, calls).await;
    }
}
