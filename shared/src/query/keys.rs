//! Reads a key that an operator has typed, and shows a key as a JSON object.

use std::collections::BTreeMap;

use forebay_format::{
    map::{Item, KeyHash, KeyReadings, Mapper},
    model::ids::DatasetName,
    read::Record,
    schema::Schema,
    settings::Dataset,
    value::{Value, json::to_raw_json},
};
use serde_json::value::RawValue;

use super::budget::{KeyError, Queries};
use crate::store::StoreError;

pub type KeyJson = Box<RawValue>;

impl<'a> Queries<'a> {
    /// Builds an item's keys from the names and values that an operator has given.
    pub(crate) async fn key_of(
        self,
        dataset: &DatasetName,
        fields: &[(String, String)],
    ) -> Result<(&'a Dataset, Vec<Value>), KeyError> {
        let dataset = self.dataset(dataset)?;
        Ok((dataset, self.first_keys_of(dataset, fields, dataset.schema.keys.len()).await?))
    }

    /// Builds the first `count` keys. If the values can be read both as stored keys and as a sender's
    /// fields, the stored keys win if the table knows them.
    pub(crate) async fn first_keys_of(
        self,
        dataset: &Dataset,
        fields: &[(String, String)],
        count: usize,
    ) -> Result<Vec<Value>, KeyError> {
        Ok(match dataset.schema.readings_of_key(fields, count)? {
            KeyReadings::One(keys) => keys,
            KeyReadings::Two { as_stored, as_sent } => {
                if self.is_stored(dataset, &as_stored).await? { as_stored } else { as_sent }
            }
        })
    }

    /// Returns whether a whole key has an item or a tombstone, or whether a partition has an item.
    async fn is_stored(self, dataset: &Dataset, keys: &[Value]) -> Result<bool, StoreError> {
        let table = self.deployment.stores.table(dataset);
        if keys.len() < dataset.schema.keys.len() {
            let (items, next) = table.browse(keys.first(), None, 1).await?;
            return Ok(!items.is_empty() || next.is_some());
        }
        let tombstones = self.state().tombstones(&dataset.name, &[KeyHash::of(keys)]).await?;
        Ok(tombstones.iter().any(Option::is_some) || table.item(keys).await?.is_some())
    }
}

/// Returns the key of a record, if it can be read, whatever else is wrong with the record.
pub fn key_of<'a>(schema: &Schema, mapper: Mapper<'a>, record: &'a Record) -> Option<KeyJson> {
    Some(key_json(schema, &mapper.without_checks().keys_of(record).ok()?))
}

/// Returns an item as plain JSON, without its tag.
pub fn item_json(schema: &Schema, item: &Item<'_>) -> Box<RawValue> {
    let keys = schema.keys.iter().map(|key| key.name.as_str()).zip(&item.keys);
    let attributes = item.attributes.iter().map(|(name, value)| (name.as_ref(), value.as_ref()));
    to_raw_json(&BTreeMap::from_iter(keys.chain(attributes)))
}

pub fn key_json(schema: &Schema, keys: &[Value]) -> KeyJson {
    let names = schema.keys.iter().map(|key| key.name.as_str());
    to_raw_json(&BTreeMap::from_iter(names.zip(keys)))
}
