//! Reads and writes chunks.
//!
//! A request's first chunk is under `requests#<dataset>#<sender>` and its id, which lists a
//! sender's requests with no index to pay for. The others are under `chunks#<request id>`.

use std::{collections::BTreeMap, ops::RangeInclusive};

use aws_sdk_dynamodb::{
    operation::query::builders::QueryFluentBuilder,
    types::{AttributeValue, BatchStatementRequest},
};
use forebay_format::{
    model::ids::{DatasetName, RequestId, RequestRef, SenderName},
    value::json::to_json,
};

use super::{StateTable, chunk::Chunk, key_of};
use crate::store::{
    StoreError,
    attributes::{Attributes, number, number_in, text_in},
    bucket::keys::ChunkKey,
    error::in_call,
};

fn heads_partition(dataset: &DatasetName, sender: &SenderName) -> String {
    format!("requests#{dataset}#{sender}")
}

/// The reverse, for a partition key of any kind.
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
    let mut item = chunk_key(key);
    item.insert("revision".into(), number(chunk.revision));
    item.insert("chunk".into(), AttributeValue::S(to_json(chunk)));
    item.extend(chunk.expires_at.map(|time| ("expiresAt".into(), number(time))));
    item
}

fn chunk_from(item: &Attributes) -> Result<Chunk, StoreError> {
    let unreadable = |cause: Box<_>| StoreError::unreadable("Reading a state item", cause);
    let mut chunk: Chunk = serde_json::from_str(text_in(item, "chunk").unwrap_or_default())
        .map_err(|cause| unreadable(cause.into()))?;
    chunk.revision = number_in(item, "revision").ok_or_else(|| {
        unreadable(Box::<dyn std::error::Error + Send + Sync>::from("it has no revision"))
    })?;
    chunk.expires_at = number_in(item, "expiresAt");
    Ok(chunk)
}

impl StateTable {
    pub async fn chunk(&self, key: &ChunkKey) -> Result<Chunk, StoreError> {
        self.item(chunk_key(key)).await?.as_ref().map_or(Ok(Chunk::default()), chunk_from)
    }

    /// The chunks in the order of `keys`. One that is unreadable does not spoil the others.
    pub async fn chunks(
        &self,
        keys: &[ChunkKey],
    ) -> Result<Vec<Result<Chunk, StoreError>>, StoreError> {
        let items = self.items(&Vec::from_iter(keys.iter().map(key_text))).await?;
        Ok(items
            .iter()
            .map(|item| item.as_ref().map_or(Ok(Chunk::default()), chunk_from))
            .collect())
    }

    /// Stores the chunk if the stored one is exactly one revision behind it.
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

    /// Stores up to 25 chunks of revision 1 in one call, each only if there is none, and says which it
    /// is sure of. The reason for any other is left for [`put_chunk`](Self::put_chunk) to find.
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

    /// Visits the stored chunks after the first, from index `from` on, until `visit` says no.
    pub async fn later_chunks(
        &self,
        request: &RequestRef,
        from: u32,
        mut visit: impl FnMut(u32, Chunk) -> bool,
    ) -> Result<(), StoreError> {
        let (partition, first) =
            key_text(&ChunkKey { request: request.clone(), index: from.max(1) });
        let call = self.query(partition, first, "9999999".into());
        let mut items = call.into_paginator().items().send();
        while let Some(item) = items.try_next().await.map_err(in_call("Query"))? {
            let index = text_in(&item, "sk").and_then(|index| index.parse().ok());
            if !visit(index.unwrap_or_default(), chunk_from(&item)?) {
                break;
            }
        }
        Ok(())
    }

    /// The first chunks of a sender's newest requests among `ids`: `limit` of them, or all.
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
                .map_err(|cause| StoreError::unreadable("Reading a state item", cause))?;
            heads.push((id, chunk_from(&item)));
        }
        Ok(heads)
    }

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
