//! The state items that record which rows a replay was the first to write, and under which keys.

use std::collections::BTreeSet;

use aws_sdk_dynamodb::types::AttributeValue::Ss;
use forebay_format::{map::KeyDigest, model::versions::REPLAYED_ITEM};
use jiff::Timestamp;

use super::{StateTable, key_of};
use crate::store::{
    StoreError,
    attributes::{Attributes, number},
    bucket::keys::ChunkKey,
};

/// The rows of one chunk that replays have written, each with the digest of its key.
#[derive(Default)]
pub struct ReplayedKeys(BTreeSet<String>);

impl ReplayedKeys {
    pub fn has(&self, row: u32, key: KeyDigest) -> bool {
        !self.0.is_empty() && self.0.contains(&entry(row, key))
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
    pub async fn replayed_keys(&self, original: &ChunkKey) -> Result<ReplayedKeys, StoreError> {
        let item = self.item(replayed_key(original)).await?.unwrap_or_default();
        let entries = item.get("written").and_then(|set| set.as_ss().ok());
        Ok(ReplayedKeys(entries.into_iter().flatten().cloned().collect()))
    }

    /// Adds rows to the chunk's set, and keeps the set until `until`. `rows` must not be empty,
    /// because DynamoDB refuses an empty set.
    pub async fn add_replayed_keys(
        &self,
        original: &ChunkKey,
        rows: &[(u32, KeyDigest)],
        until: Timestamp,
    ) -> Result<(), StoreError> {
        let entries = rows.iter().map(|&(row, key)| entry(row, key));
        let call = self
            .update(replayed_key(original))
            .update_expression("ADD written :rows SET expiresAt = :until")
            .expression_attribute_values(":rows", Ss(entries.collect()))
            .expression_attribute_values(":until", number(until.as_second()));
        Self::send(call).await.map(drop)
    }
}
