//! Reads and writes chunks.
//!
//! A request's first chunk, its head, has the partition key `requests#<dataset>#<sender>` and the
//! request id as its sort key. A query can therefore list a sender's requests without a secondary
//! index to pay for. The other chunks have the partition key `chunks#<request id>`.

use std::{
    collections::BTreeMap,
    ops::{Range, RangeInclusive},
};

use aws_sdk_dynamodb::{
    operation::query::builders::QueryFluentBuilder,
    types::{AttributeValue, BatchStatementRequest},
};
use forebay_format::{
    model::ids::{DatasetName, RequestId, RequestRef, SenderName},
    value::json::to_json,
};

use serde::{Deserialize, Serialize};

use super::{
    StateTable,
    chunk::Chunk,
    item::{READING, from_item, key_of, or_default, to_item},
};
use crate::store::{
    StoreError,
    attributes::{Attributes, number, text_in},
    bucket::keys::ChunkKey,
    error::in_call,
};

/// This many full chunks are about one page of DynamoDB's. Without a limit, the embedded store would
/// hold all of a request's chunks in memory for each page.
const CHUNKS_PER_QUERY: i32 = 400;

/// The attributes of a chunk's item, apart from its key.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ChunkItem {
    revision: u64,
    /// The [`Chunk`] as JSON, without the two values that conditions and the TTL need as
    /// attributes.
    chunk: String,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Option::is_none")]
    expires_at: Option<i64>,
}

fn heads_partition(dataset: &DatasetName, sender: &SenderName) -> String {
    format!("requests#{dataset}#{sender}")
}

/// Returns the dataset and the sender that a partition key names, or `None` if the partition does
/// not hold heads.
pub(super) fn sender_of(partition: &str) -> Option<(DatasetName, SenderName)> {
    let (dataset, sender) = partition.strip_prefix("requests#")?.split_once('#')?;
    Some((dataset.parse().ok()?, sender.parse().ok()?))
}

fn key_text(key: &ChunkKey) -> (String, String) {
    let RequestRef { dataset, sender, id } = &key.request;
    match key.index {
        0 => (heads_partition(dataset, sender), id.to_string()),
        index => (format!("chunks#{id}"), format!("{index:07}")),
    }
}

fn chunk_key(key: &ChunkKey) -> Attributes {
    let (partition, sort) = key_text(key);
    key_of(partition, sort)
}

fn item_of(key: &ChunkKey, chunk: &Chunk) -> Attributes {
    let fields =
        ChunkItem { revision: chunk.revision, chunk: to_json(chunk), expires_at: chunk.expires_at };
    to_item(chunk_key(key), fields)
}

fn chunk_from(item: Attributes) -> Result<Chunk, StoreError> {
    let item: ChunkItem = from_item(item)?;
    let mut chunk: Chunk = serde_json::from_str(&item.chunk)
        .map_err(|cause| StoreError::unreadable(READING, cause))?;
    chunk.revision = item.revision;
    chunk.expires_at = item.expires_at;
    Ok(chunk)
}

impl StateTable {
    /// Returns the stored chunk, or the default chunk if none is stored.
    pub async fn chunk(&self, key: &ChunkKey) -> Result<Chunk, StoreError> {
        self.item(chunk_key(key)).await?.map_or(Ok(Chunk::default()), chunk_from)
    }

    /// Returns the chunks in the order of `keys`. An unreadable chunk does not fail the others.
    pub async fn chunks(
        &self,
        keys: &[ChunkKey],
    ) -> Result<Vec<Result<Chunk, StoreError>>, StoreError> {
        let items = self.items(&Vec::from_iter(keys.iter().map(key_text))).await?;
        Ok(items.into_iter().map(|item| item.map_or(Ok(Chunk::default()), chunk_from)).collect())
    }

    /// Stores the chunk if the stored chunk is exactly one revision behind, and returns whether
    /// that was so.
    pub async fn put_chunk(&self, key: &ChunkKey, chunk: &Chunk) -> Result<bool, StoreError> {
        let item = item_of(key, chunk);
        let call = self.client.put_item().table_name(&self.name).set_item(Some(item));
        let call = match chunk.revision - 1 {
            0 => call.condition_expression("attribute_not_exists(revision)"),
            read => call
                .condition_expression("revision = :read")
                .expression_attribute_values(":read", number(read)),
        };
        match call.send().await {
            Ok(_) => Ok(true),
            Err(error)
                if error
                    .as_service_error()
                    .is_some_and(|error| error.is_conditional_check_failed_exception()) =>
            {
                Ok(false)
            }
            Err(error) => Err(StoreError::from_sdk("PutItem", error)),
        }
    }

    /// Inserts up to 25 chunks of revision 1 in one call, each only if it does not exist yet.
    /// Returns for each chunk whether it was certainly stored. For any other chunk, the caller
    /// finds out what happened through [`put_chunk`](Self::put_chunk).
    pub async fn insert_chunks(&self, chunks: &[(&ChunkKey, &Chunk)]) -> Vec<bool> {
        let statements = chunks.iter().filter_map(|(key, chunk)| {
            let (names, values): (Vec<_>, _) = BTreeMap::from_iter(item_of(key, chunk))
                .into_iter()
                .map(|(name, value)| (format!("'{name}':?"), value))
                .unzip();
            let text = format!("INSERT INTO \"{}\" VALUE {{{}}}", self.name, names.join(","));
            BatchStatementRequest::builder()
                .statement(text)
                .set_parameters(Some(values))
                .build()
                .ok()
        });
        let call = self.client.batch_execute_statement().set_statements(Some(statements.collect()));
        match call.send().await.ok().and_then(|reply| reply.responses) {
            Some(replies) if replies.len() == chunks.len() => {
                replies.iter().map(|reply| reply.error.is_none()).collect()
            }
            _ => vec![false; chunks.len()],
        }
    }

    /// Visits the stored chunks after the head, from index `from` on, until `visit` returns false.
    pub async fn later_chunks(
        &self,
        request: &RequestRef,
        from: u32,
        visit: impl FnMut(u32, Chunk) -> bool,
    ) -> Result<(), StoreError> {
        self.later_chunks_in(request, from..10_000_000, visit).await
    }

    /// Does the same as [`later_chunks`](Self::later_chunks) for the chunks with these `indices`.
    pub async fn later_chunks_in(
        &self,
        request: &RequestRef,
        indices: Range<u32>,
        mut visit: impl FnMut(u32, Chunk) -> bool,
    ) -> Result<(), StoreError> {
        let indices = indices.start.max(1)..indices.end;
        if indices.is_empty() {
            return Ok(());
        }
        let [(partition, first), (_, last)] = [indices.start, indices.end - 1]
            .map(|index| key_text(&ChunkKey { request: request.clone(), index }));
        let call = self.query(partition, first, last).limit(CHUNKS_PER_QUERY);
        let mut items = call.into_paginator().items().send();
        while let Some(item) = items.try_next().await.map_err(in_call("Query"))? {
            let index = text_in(&item, "sk").and_then(|index| index.parse().ok());
            if !visit(index.unwrap_or_default(), chunk_from(item)?) {
                break;
            }
        }
        Ok(())
    }

    /// Returns the heads of a sender's requests among `ids`, newest first and at most `limit` of
    /// them.
    pub async fn heads(
        &self,
        (dataset, sender): (&DatasetName, &SenderName),
        ids: RangeInclusive<RequestId>,
        limit: u16,
    ) -> Result<Vec<(RequestId, Result<Chunk, StoreError>)>, StoreError> {
        let call = self.query(
            heads_partition(dataset, sender),
            ids.start().to_string(),
            ids.end().to_string(),
        );
        let mut items =
            call.scan_index_forward(false).limit(limit.into()).into_paginator().items().send();
        let mut heads = Vec::new();
        while heads.len() < limit.into() {
            let Some(item) = items.try_next().await.map_err(in_call("Query"))? else { break };
            let id = text_in(&item, "sk")
                .unwrap_or_default()
                .parse()
                .map_err(|cause| StoreError::unreadable(READING, cause))?;
            heads.push((id, chunk_from(item)));
        }
        Ok(heads)
    }

    /// Prepares a consistent query for the sort keys from `first` to `last`, both included.
    pub(super) fn query(
        &self,
        partition: String,
        first: String,
        last: String,
    ) -> QueryFluentBuilder {
        self.client
            .query()
            .table_name(&self.name)
            .consistent_read(true)
            .key_condition_expression("pk = :partition AND sk BETWEEN :first AND :last")
            .expression_attribute_values(":partition", AttributeValue::S(partition))
            .expression_attribute_values(":first", AttributeValue::S(first))
            .expression_attribute_values(":last", AttributeValue::S(last))
    }

    /// Lets a chunk that can no longer change expire at `time`, in epoch seconds.
    pub async fn expire_chunk(&self, key: &ChunkKey, time: i64) -> Result<(), StoreError> {
        let call = self.client.update_item().table_name(&self.name).set_key(Some(chunk_key(key)));
        let call = call
            .update_expression("SET expiresAt = :time")
            .condition_expression("attribute_exists(revision)");
        match call.expression_attribute_values(":time", number(time)).send().await {
            Err(error)
                if !error
                    .as_service_error()
                    .is_some_and(|error| error.is_conditional_check_failed_exception()) =>
            {
                Err(StoreError::from_sdk("UpdateItem", error))
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use aws_sdk_dynamodb::types::AttributeValue::{N, S};

    use super::*;

    fn stored(expires_at: Option<i64>) -> Attributes {
        let id = "019ca90e-2f01-7a3c-8d21-6f0b5c1e9a47".parse().unwrap();
        let request =
            RequestRef { dataset: "d".parse().unwrap(), sender: "s".parse().unwrap(), id };
        let mut chunk = Chunk::default();
        chunk.revision = 3;
        chunk.expires_at = expires_at;
        item_of(&ChunkKey::head(&request), &chunk)
    }

    #[test]
    fn an_item_has_an_expiry_attribute_only_if_its_chunk_expires() {
        let expiring = stored(Some(60));
        assert_eq!(expiring["pk"], S("requests#d#s".into()));
        assert_eq!(expiring["revision"], N("3".into()));
        assert_eq!(expiring["expiresAt"], N("60".into()));
        assert_eq!(chunk_from(expiring).unwrap().expires_at, Some(60));

        let mut names = Vec::from_iter(stored(None).into_keys());
        names.sort();
        assert_eq!(names, ["chunk", "pk", "revision", "sk"]);
        assert_eq!(chunk_from(stored(None)).unwrap().revision, 3);
    }

    #[test]
    fn an_item_without_its_revision_or_its_chunk_is_unreadable() {
        for name in ["revision", "chunk"] {
            let mut item = stored(None);
            item.remove(name);
            assert_eq!(chunk_from(item).unwrap_err().class, crate::store::ErrorClass::Unreadable);
        }
    }
}
