//! The part of the ordering check that handles deletes. It stores tombstones, supersedes the rows
//! that rank below them, and schedules the delete recheck.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use forebay_format::{
    map::{
        Action, Item, ItemKey, KeyHash,
        tag::{Tag, TagConflict},
    },
    model::ids::DatasetName,
};
use jiff::SignedDuration;

use crate::{
    runtime::{
        DatasetTask,
        concurrently::{STORE_CALLS, any_order, in_order},
    },
    store::{StoreError, batch_get::BATCH_KEYS},
    write::{
        Outcome,
        plan::{PlannedRow, PlannedRows},
        rechecks::{self, Recheck},
    },
};

pub struct Tombstones<'a> {
    task: &'a DatasetTask<'a>,
    dataset: &'a DatasetName,
    kept_for: SignedDuration,
}

impl<'a> Tombstones<'a> {
    pub fn of(task: &'a DatasetTask<'a>) -> Option<Self> {
        let dataset = task.dataset;
        let kept_for = dataset.removals_kept_for().filter(|_| dataset.schema.has_deletes())?;
        Some(Self { task, dataset: &dataset.name, kept_for })
    }

    /// Stores a tombstone for each delete, and supersedes each row that ranks below its key's
    /// tombstone.
    pub async fn store_and_supersede<'r>(
        &self,
        rows: &[&'r PlannedRow<'r>],
    ) -> Result<(), StoreError> {
        let mut by_key = BTreeMap::<KeyHash, PlannedRows>::new();
        // A removal creates no item, and a watermark or a tombstone already holds its rank.
        for row in rows.iter().filter(|row| row.item.action != Action::DeleteByForebay) {
            if row.item.key.kind.delete_when.is_some() {
                by_key.entry(row.item.key.hash()).or_default().push(row);
            }
        }

        let keys: Vec<_> = by_key.keys().copied().collect();
        let reads =
            keys.chunks(BATCH_KEYS).map(|keys| self.task.state.tombstones(self.dataset, keys));
        let tombstones =
            in_order(STORE_CALLS, reads).await.into_iter().collect::<Result<Vec<_>, _>>()?;

        let keys = by_key.into_iter().zip(tombstones.concat());
        let settled = keys.map(|((_, rows), tombstone)| self.rank_one_key(rows, tombstone.tag));
        any_order(STORE_CALLS, settled).await.into_iter().collect()
    }

    /// Lowers the tombstones that these replayed rows left behind earlier with too high a version.
    pub async fn correct(&self, items: &[Item<'_>]) -> Result<(), StoreError> {
        let state = self.task.state;
        let until = self.task.clock.now() + self.kept_for;
        let keys = Vec::from_iter(items.iter().map(|item| item.key.hash()));
        for (item, tombstone) in items.iter().zip(state.tombstones(self.dataset, &keys).await?) {
            if let Some(too_high) = tombstone.tag.filter(|tag| item.tag.corrects(tag)) {
                state.put_tombstone((self.dataset, &item.key), &item.tag, &too_high, until).await?;
            }
        }
        Ok(())
    }

    pub async fn replace(
        &self,
        key: &ItemKey<'_>,
        stored: Option<&Tag>,
        new: Option<&Tag>,
    ) -> Result<(), StoreError> {
        let state = self.task.state;
        let until = self.task.clock.now() + self.kept_for;
        match (stored, new) {
            (_, Some(new)) => {
                let replacing = stored.unwrap_or(new);
                state.put_tombstone((self.dataset, key), new, replacing, until).await.map(drop)
            }
            (Some(_), None) => state.clear_tombstone(self.dataset, key.hash(), stored).await,
            (None, None) => Ok(()),
        }
    }

    /// Compares one key's rows with its tombstone, highest row first, and updates the tombstone.
    async fn rank_one_key(
        &self,
        mut rows: PlannedRows<'_>,
        mut tombstone: Option<Tag>,
    ) -> Result<(), StoreError> {
        rows.sort_by_key(|row| Reverse(&row.item.tag));
        for row in rows {
            let tag = &row.item.tag;
            let higher = tombstone.as_ref().filter(|tombstone| *tombstone >= tag);
            let replacing = match higher.map(|higher| tag.against(higher.as_str())) {
                None if row.item.action == Action::DeleteByRow => Some(tag),
                // This also applies if the row is no longer a delete, because the rows that it
                // outranks must stay superseded.
                Some(TagConflict::OlderGeneration) => higher,
                _ => None,
            };
            if let Some(replacing) = replacing {
                let state = self.task.state;
                let until = self.task.clock.now() + self.kept_for;
                tombstone = Some(
                    state
                        .put_tombstone((self.dataset, &row.item.key), tag, replacing, until)
                        .await?,
                );
            }

            let outranks =
                |other: &Tag| other > tag && tag.against(other.as_str()) != TagConflict::Ours;
            if tombstone.as_ref().is_some_and(outranks) {
                row.set_outcome(Outcome::SupersededByRemoval);
            }
        }
        Ok(())
    }

    /// Schedules a recheck of the deleted keys. A delete whose write failed is included, because
    /// its tombstone is stored and already supersedes older rows. If the timer cannot be stored,
    /// the deletes go back to waiting.
    pub async fn schedule_recheck(&self, rows: &[&PlannedRow<'_>]) {
        let is_tried = |row: &&&PlannedRow<'_>| {
            row.item.action == Action::DeleteByRow
                && !matches!(
                    row.outcome(),
                    Outcome::Waiting | Outcome::Superseded | Outcome::SupersededByRemoval
                )
        };
        let keys: BTreeSet<_> = rows
            .iter()
            .filter(is_tried)
            .map(|row| Recheck::Deleted(row.item.key.stored()))
            .collect();
        if keys.is_empty() {
            return;
        }

        match self.task.control.until_commits_end(rechecks::schedule(self.task, &keys)).await {
            Some(Ok(_)) => return,
            Some(Err(error)) => self.task.reporter.problem(None, error),
            None => {}
        }
        for row in rows.iter().filter(is_tried) {
            row.set_outcome(Outcome::Waiting);
        }
    }
}
