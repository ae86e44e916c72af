//! The gate's part for deletes: it remembers them, holds other rows against them, and has their
//! keys looked at again.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use jiff::SignedDuration;

use crate::{
    config::Dataset,
    mapping::{
        Action, Item, KeyHash, key_text,
        tag::{Tag, TagConflict},
    },
    model::{clock::Clock, ids::DatasetName},
    run::concurrently::{STORE_CALLS, any_order, in_order},
    store::{StoreError, Stores, batch_get::BATCH_KEYS, bucket::keys::LookKey},
    value::json::to_json,
    write::{
        Outcome, RowWriter,
        permit::LANDED,
        plan::{Row, Rows},
    },
};

pub struct Deletes<'a> {
    stores: &'a Stores,
    clock: Clock,
    dataset: &'a DatasetName,
    kept_for: SignedDuration,
}

impl<'a> Deletes<'a> {
    pub fn of(stores: &'a Stores, clock: Clock, dataset: &'a Dataset) -> Option<Self> {
        // A row that arrives at the end of that time may wait for as long again.
        let kept_for = dataset.remember_deletes? * 2 + SignedDuration::from_hours(24);
        Some(Self { stores, clock, dataset: &dataset.name, kept_for })
    }

    pub async fn remember_and_supersede<'r>(&self, rows: &[&'r Row<'r>]) -> Result<(), StoreError> {
        let mut by_key = BTreeMap::<KeyHash, Rows>::new();
        // A removal creates nothing, and a floor or a delete remembers it already.
        for row in rows.iter().filter(|row| row.item.action != Action::Remove) {
            by_key.entry(KeyHash::of(&row.item.keys)).or_default().push(row);
        }
        let keys: Vec<_> = by_key.keys().copied().collect();
        let reads = keys
            .chunks(BATCH_KEYS)
            .map(|keys| self.stores.state().remembered_deletes(self.dataset, keys));
        let remembered =
            in_order(STORE_CALLS, reads).await.into_iter().collect::<Result<Vec<_>, _>>()?;
        let keys = by_key.into_iter().zip(remembered.concat());
        let settled = keys.map(|((_, rows), remembered)| self.rank_one_key(rows, remembered));
        any_order(STORE_CALLS, settled).await.into_iter().collect()
    }

    /// Lowers the remembered deletes that these replayed rows left themselves, at too high a version.
    pub async fn correct(&self, items: &[Item<'_>]) -> Result<(), StoreError> {
        let (state, until) = (self.stores.state(), self.clock.now() + self.kept_for);
        let keys = Vec::from_iter(items.iter().map(|item| KeyHash::of(&item.keys)));
        for (item, remembered) in
            items.iter().zip(state.remembered_deletes(self.dataset, &keys).await?)
        {
            if let Some(too_high) = remembered.filter(|tag| item.tag.corrects(tag)) {
                state
                    .remember_delete((self.dataset, &item.keys), &item.tag, &too_high, until)
                    .await?;
            }
        }
        Ok(())
    }

    async fn rank_one_key(
        &self,
        mut rows: Rows<'_>,
        mut remembered: Option<Tag>,
    ) -> Result<(), StoreError> {
        rows.sort_by_key(|row| Reverse(&row.item.tag));
        for row in rows {
            let tag = &row.item.tag;
            let higher = remembered.as_ref().filter(|remembered| *remembered >= tag);
            let replacing = match higher.map(|higher| tag.against(higher.as_str())) {
                None if row.item.action == Action::Delete => Some(tag),
                // Also for a row that is no delete any more: what it beats stays beaten.
                Some(TagConflict::OutdatedCopy) => higher,
                _ => None,
            };
            if let Some(replacing) = replacing {
                let (state, until) = (self.stores.state(), self.clock.now() + self.kept_for);
                remembered = Some(
                    state
                        .remember_delete((self.dataset, &row.item.keys), tag, replacing, until)
                        .await?,
                );
            }
            let beats =
                |other: &Tag| other > tag && tag.against(other.as_str()) != TagConflict::Ours;
            if remembered.as_ref().is_some_and(beats) {
                row.set_outcome(Outcome::SupersededByRemoval);
            }
        }
        Ok(())
    }

    /// Covers a delete that has failed too, since it is remembered, and beats older rows already.
    /// If the look cannot be stored, the deletes stay waiting.
    pub async fn ask_for_second_look(&self, writer: &RowWriter<'_>, rows: &[Row<'_>]) {
        let is_tried = |row: &&Row<'_>| {
            row.item.action == Action::Delete
                && !matches!(
                    row.outcome(),
                    Outcome::Waiting | Outcome::Superseded | Outcome::SupersededByRemoval
                )
        };
        let keys: BTreeSet<_> =
            rows.iter().filter(is_tried).map(|row| key_text(&row.item.keys)).collect();
        if keys.is_empty() {
            return;
        }
        let due = self.clock.millis() + LANDED.as_millis() as i64;
        let look =
            LookKey { dataset: self.dataset.clone(), due, random: self.clock.random() }.to_string();
        let put = self.stores.bucket().put_lines(&look, to_json(&keys));
        match writer.control.until_commits_end(put).await {
            Some(Ok(())) => return,
            Some(Err(error)) => writer.reporter.problem(None, error),
            None => {}
        }
        rows.iter().filter(is_tried).for_each(|row| row.set_outcome(Outcome::Waiting));
    }
}
