//! Tombstones. Each holds the rank of a key's highest delete, which outlives the item and its tag.

use aws_sdk_dynamodb::types::AttributeValue::{S, Ss};
use forebay_format::{
    map::{ItemKey, KeyHash, tag::Tag},
    model::{ids::DatasetName, versions::TOMBSTONE_ITEM},
};
use jiff::Timestamp;

use super::{StateTable, key_of, scopes::ScopeId};
use crate::store::{
    StoreError,
    attributes::{number, text_in},
    error::in_call,
};

/// Returns a tombstone's partition key and sort key. A dataset's tombstones are spread over sixteen
/// partitions, so that they can be written as fast as a table accepts rows.
fn key_text(dataset: &DatasetName, key: KeyHash) -> (String, String) {
    let hash = hex::encode(key.0);
    (format!("deletes#{dataset}#{}", &hash[..1]), format!("{TOMBSTONE_ITEM}#{hash}"))
}

/// What the state table holds of one key's deletes.
#[derive(Debug, Clone, Default)]
pub struct Tombstone {
    pub tag: Option<Tag>,
    /// This is the highest delete whose tombstone an operator has taken back. Its write may have been
    /// sent, and may have taken effect afterwards.
    pub withdrawn: Option<Tag>,
}

impl StateTable {
    /// Returns the tombstones in the order of `keys`. A tombstone that has expired, but that
    /// DynamoDB has not deleted yet, is still correct and is returned too.
    pub async fn tombstones(
        &self,
        dataset: &DatasetName,
        keys: &[KeyHash],
    ) -> Result<Vec<Tombstone>, StoreError> {
        let keys: Vec<_> = keys.iter().map(|key| key_text(dataset, *key)).collect();
        let items = self.items(&keys).await?;
        let tombstones = items.into_iter().map(Option::unwrap_or_default).map(|item| {
            let withdrawn = item.get("withdrawn").and_then(|tags| tags.as_ss().ok()?.iter().max());
            Tombstone {
                tag: text_in(&item, "tag").map(Tag::stored),
                withdrawn: withdrawn.map(|tag| Tag::stored(tag)),
            }
        });
        Ok(tombstones.collect())
    }

    /// Stores `tag` as the key's tombstone, unless the stored tag is higher and is not `replacing`.
    /// Returns the tag that is stored afterwards.
    pub async fn put_tombstone(
        &self,
        (dataset, key): (&DatasetName, &ItemKey<'_>),
        tag: &Tag,
        replacing: &Tag,
        until: Timestamp,
    ) -> Result<Tag, StoreError> {
        let (partition, sort) = key_text(dataset, key.hash());
        let call = self
            .update(key_of(partition, sort))
            .update_expression("SET #tag = :tag, expiresAt = :until, partitionHash = :partition")
            .expression_attribute_values(
                ":partition",
                S(hex::encode(KeyHash::of(&key.values[..1]).0)),
            )
            .condition_expression("attribute_not_exists(#tag) OR #tag <= :tag OR #tag = :replacing")
            .expression_attribute_names("#tag", "tag")
            .expression_attribute_values(":tag", S(tag.as_str().into()))
            .expression_attribute_values(":replacing", S(replacing.as_str().into()))
            .expression_attribute_values(":until", number(until.as_second()));
        match Self::send(call).await? {
            (_, true) => Ok(tag.clone()),
            (stored, false) => text_in(&stored, "tag")
                .map(Tag::stored)
                .ok_or_else(|| StoreError::unreadable("Storing a tombstone", "it has no tag")),
        }
    }

    /// Removes a tombstone's tag if that is still `tag`, and records it as withdrawn. With `None`, this
    /// removes any tag. The item stays until it expires, so that an operator needs no permission to delete from this table.
    pub async fn clear_tombstone(
        &self,
        dataset: &DatasetName,
        key: KeyHash,
        tag: Option<&Tag>,
    ) -> Result<(), StoreError> {
        let (partition, sort) = key_text(dataset, key);
        let call = self.update(key_of(partition, sort)).expression_attribute_names("#tag", "tag");
        let call = match tag {
            None => {
                call.update_expression("REMOVE #tag").condition_expression("attribute_exists(#tag)")
            }
            Some(tag) => call
                .update_expression("REMOVE #tag ADD withdrawn :tags")
                .expression_attribute_values(":tags", Ss(vec![tag.as_str().into()]))
                .condition_expression("#tag = :tag")
                .expression_attribute_values(":tag", S(tag.as_str().into())),
        };
        Self::send(call).await.map(drop)
    }

    /// Returns the keys in the scope that have tombstones. This reads all of the dataset's
    /// tombstones, however small the scope is.
    pub async fn tombstones_in(
        &self,
        dataset: &DatasetName,
        scope: ScopeId,
    ) -> Result<Vec<KeyHash>, StoreError> {
        let partition = scope.0.map(|hash| hex::encode(hash.0));
        let mut keys = Vec::new();
        for digit in 0..16 {
            let call = self.query(
                key_text(dataset, KeyHash([digit << 4; 16])).0,
                format!("{TOMBSTONE_ITEM}#"),
                format!("{TOMBSTONE_ITEM}#~"),
            );
            let mut items = call.into_paginator().items().send();
            while let Some(item) = items.try_next().await.map_err(in_call("Query"))? {
                let is_in_scope =
                    partition.is_none() || text_in(&item, "partitionHash") == partition.as_deref();
                let hash = text_in(&item, "sk")
                    .and_then(|key| hex::decode(key.split_once('#')?.1).ok()?.try_into().ok());
                if let Some(hash) = hash
                    && is_in_scope
                    && item.contains_key("tag")
                {
                    keys.push(KeyHash(hash));
                }
            }
        }
        Ok(keys)
    }
}
