//! The state table: each request's chunks, and the small items through which runs cooperate.

pub mod checkpoints;
pub mod chunk;
mod chunks;
pub mod columns;
pub mod control_flags;
pub mod leases;
pub mod outbox;
pub mod refusals;
pub mod replayed;
pub mod scopes;
mod senders;
mod tombstones;
pub mod wake_ups;

use std::collections::{BTreeSet, HashMap};

use aws_sdk_dynamodb::{
    Client,
    operation::update_item::{UpdateItemError, builders::UpdateItemFluentBuilder},
    types::{AttributeValue, ReturnValue, ReturnValuesOnConditionCheckFailure},
};

use super::{
    Lazy, StoreError,
    attributes::{Attributes, text_in},
    batch_get::{BATCH_KEYS, batch_get},
    error::in_call,
};

/// The item before the update, and whether the update's condition held.
type Updated = (Attributes, bool);

#[derive(Clone)]
pub struct StateTable {
    pub(super) client: Lazy<Client>,
    pub(super) name: String,
}

fn key_of(partition: String, sort: String) -> Attributes {
    [("pk".into(), AttributeValue::S(partition)), ("sk".into(), AttributeValue::S(sort))].into()
}

impl StateTable {
    pub(super) fn new(client: Lazy<Client>, name: &str) -> Self {
        Self { client, name: name.into() }
    }

    /// Every read of this table is consistent.
    async fn item(&self, key: Attributes) -> Result<Option<Attributes>, StoreError> {
        let call =
            self.client.get_item().table_name(&self.name).set_key(Some(key)).consistent_read(true);
        Ok(call.send().await.map_err(in_call("GetItem"))?.item)
    }

    /// The items in the order of `keys`, each of which is a partition key and a sort key.
    async fn items(
        &self,
        keys: &[(String, String)],
    ) -> Result<Vec<Option<Attributes>>, StoreError> {
        let distinct = Vec::from_iter(BTreeSet::from_iter(keys));
        let mut found = HashMap::new();
        for batch in distinct.chunks(BATCH_KEYS) {
            let batch =
                batch.iter().map(|(partition, sort)| key_of(partition.clone(), sort.clone()));
            for item in batch_get(&self.client, &self.name, batch.collect(), None).await? {
                let text = |name| text_in(&item, name).unwrap_or_default().to_owned();
                found.insert((text("pk"), text("sk")), item);
            }
        }
        Ok(keys.iter().map(|key| found.get(key).cloned()).collect())
    }

    fn update(&self, key: Attributes) -> UpdateItemFluentBuilder {
        self.client.update_item().table_name(&self.name).set_key(Some(key))
    }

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
