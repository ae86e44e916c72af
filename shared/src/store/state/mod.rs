//! The state table: each request's chunks, and the small items through which runs cooperate.

pub mod activity;
pub mod chunk;
pub mod chunk_items;
mod chunks;
pub mod columns;
pub mod control_flags;
mod item;
pub mod leases;
pub mod outbox;
pub mod outbox_index;
pub mod refusals;
pub mod replayed;
pub mod scopes;
mod segments;
mod senders;
pub mod tombstones;
pub mod wake_ups;

use std::collections::{BTreeSet, HashMap};

use aws_sdk_dynamodb::{
    Client,
    operation::update_item::{UpdateItemError, builders::UpdateItemFluentBuilder},
    types::{ReturnValue, ReturnValuesOnConditionCheckFailure},
};

use super::{
    StoreError,
    attributes::{Attributes, text_in},
    batch_get::{BATCH_KEYS, batch_get},
    clients::Lazy,
    error::in_call,
};
use item::key_of;

/// A read of many items makes this many calls at once.
const BATCHES_AT_ONCE: usize = 10;

/// The item as it was before an update, and whether the update's condition held.
type Updated = (Attributes, bool);

#[derive(Clone)]
pub struct StateTable {
    pub(super) client: Lazy<Client>,
    pub(super) name: String,
}

impl StateTable {
    pub(super) fn new(client: Lazy<Client>, name: &str) -> Self {
        Self { client, name: name.into() }
    }

    /// Returns the item with this key. Like every read of this table, the read is consistent.
    async fn item(&self, key: Attributes) -> Result<Option<Attributes>, StoreError> {
        let call =
            self.client.get_item().table_name(&self.name).set_key(Some(key)).consistent_read(true);
        Ok(call.send().await.map_err(in_call("GetItem"))?.item)
    }

    /// Returns the items in the order of `keys`. Each key is a partition key and a sort key.
    async fn items(
        &self,
        keys: &[(String, String)],
    ) -> Result<Vec<Option<Attributes>>, StoreError> {
        let distinct = Vec::from_iter(BTreeSet::from_iter(keys));
        let mut found = HashMap::new();
        let read = |batch: &[&(String, String)]| {
            let keys =
                batch.iter().map(|(partition, sort)| key_of(partition.clone(), sort.clone()));
            batch_get(&self.client, &self.name, keys.collect(), None)
        };
        for batches in distinct.chunks(BATCH_KEYS * BATCHES_AT_ONCE) {
            let reads = Vec::from_iter(batches.chunks(BATCH_KEYS).map(read));
            for item in futures::future::try_join_all(reads).await?.into_iter().flatten() {
                let text = |name| text_in(&item, name).unwrap_or_default().to_owned();
                found.insert((text("pk"), text("sk")), item);
            }
        }
        Ok(keys.iter().map(|key| found.get(key).cloned()).collect())
    }

    /// Stores an item without a condition.
    async fn put(&self, item: Attributes) -> Result<(), StoreError> {
        let call = self.client.put_item().table_name(&self.name).set_item(Some(item));
        call.send().await.map_err(in_call("PutItem")).map(drop)
    }

    fn update(&self, key: Attributes) -> UpdateItemFluentBuilder {
        self.client.update_item().table_name(&self.name).set_key(Some(key))
    }

    /// Sends an update. A failed condition is reported in the result, and is not an error.
    async fn send(call: UpdateItemFluentBuilder) -> Result<Updated, StoreError> {
        let call = call.return_values(ReturnValue::AllOld);
        match call
            .return_values_on_condition_check_failure(ReturnValuesOnConditionCheckFailure::AllOld)
            .send()
            .await
        {
            Ok(reply) => Ok((reply.attributes.unwrap_or_default(), true)),
            Err(error) => match error.as_service_error() {
                Some(UpdateItemError::ConditionalCheckFailedException(failed)) => {
                    Ok((failed.item.clone().unwrap_or_default(), false))
                }
                _ => Err(StoreError::from_sdk("UpdateItem", error)),
            },
        }
    }
}
