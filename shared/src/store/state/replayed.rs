//! The state items that record what has happened to a request's rows in its replays: which rows a
//! replay was the first to write, and which rows were discarded after a replay had rejected them.

use std::collections::BTreeSet;

use aws_sdk_dynamodb::types::AttributeValue::Ss;
use forebay_format::{map::KeyDigest, model::versions::REPLAYED_ITEM};

use super::{StateTable, key_of};
use crate::store::{
    StoreError,
    attributes::{Attributes, number},
    bucket::keys::ChunkKey,
};

/// What replays have done with the rows of one chunk.
#[derive(Default)]
pub struct ReplayedRows {
    /// Each entry has a row and the digest of the key under which a replay wrote it.
    written: BTreeSet<String>,
    pub discarded: BTreeSet<u32>,
}

impl ReplayedRows {
    /// Returns whether a replay has written the row under this key, or has found it superseded.
    pub fn has_settled(&self, row: u32, key: KeyDigest) -> bool {
        self.has_written(row, key) || self.has_written(row, KeyDigest::NOT_TRIED)
    }

    pub fn has_written(&self, row: u32, key: KeyDigest) -> bool {
        !self.written.is_empty() && self.written.contains(&entry(row, key))
    }
}

fn entry(row: u32, key: KeyDigest) -> String {
    format!("{row}:{}", hex::encode(key.0))
}

fn replayed_key(original: &ChunkKey) -> Attributes {
    key_of(
        format!("replayed#{}", original.request.id),
        format!("{REPLAYED_ITEM}#{:07}", original.index),
    )
}

impl StateTable {
    pub async fn replayed_rows(&self, original: &ChunkKey) -> Result<ReplayedRows, StoreError> {
        let item = self.item(replayed_key(original)).await?.unwrap_or_default();
        let entries =
            |name: &str| item.get(name).and_then(|set| set.as_ss().ok()).into_iter().flatten();
        Ok(ReplayedRows {
            written: entries("written").cloned().collect(),
            discarded: entries("discarded").filter_map(|row| row.parse().ok()).collect(),
        })
    }

    /// Records rows that a replay has written. The item is kept until the epoch second `until`.
    pub async fn add_written_by_replay(
        &self,
        original: &ChunkKey,
        rows: &[(u32, KeyDigest)],
        until: i64,
    ) -> Result<(), StoreError> {
        let entries = rows.iter().map(|&(row, key)| entry(row, key)).collect();
        self.add_to_set(original, "written", entries, until).await
    }

    /// Records rows that were discarded from a replay. The item is kept until the epoch second
    /// `until`.
    pub async fn add_discarded_from_replay(
        &self,
        original: &ChunkKey,
        rows: &[u32],
        until: i64,
    ) -> Result<(), StoreError> {
        self.add_to_set(original, "discarded", rows.iter().map(u32::to_string).collect(), until)
            .await
    }

    /// Keeps the item, if there is one, until the epoch second `until`.
    pub async fn keep_replayed_rows(
        &self,
        original: &ChunkKey,
        until: i64,
    ) -> Result<(), StoreError> {
        let call = self
            .update(replayed_key(original))
            .update_expression("SET expiresAt = :until")
            .condition_expression("attribute_exists(expiresAt)")
            .expression_attribute_values(":until", number(until));
        Self::send(call).await.map(drop)
    }

    async fn add_to_set(
        &self,
        original: &ChunkKey,
        set: &str,
        entries: Vec<String>,
        until: i64,
    ) -> Result<(), StoreError> {
        // DynamoDB refuses an empty set.
        if entries.is_empty() {
            return Ok(());
        }
        let call = self
            .update(replayed_key(original))
            .update_expression(format!("ADD {set} :rows SET expiresAt = :until"))
            .expression_attribute_values(":rows", Ss(entries))
            .expression_attribute_values(":until", number(until));
        Self::send(call).await.map(drop)
    }
}
