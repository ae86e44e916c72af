//! Reads a key that an operator has typed, and shows a key as a JSON object.

use std::collections::BTreeMap;

use forebay_format::{
    map::{Item, ItemKey, KeyReadings, Mapper},
    model::ids::DatasetName,
    read::Record,
    schema::ItemSchema,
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
    ) -> Result<(&'a Dataset, ItemKey<'a>), KeyError> {
        let dataset = self.dataset(dataset)?;
        let (kind, readings) = dataset.schema.readings_of_key(fields)?;
        Ok((dataset, ItemKey { kind, values: self.choose_reading(dataset, kind, readings).await? }))
    }

    /// Builds the first `count` keys of a kind.
    pub(crate) async fn first_keys_of(
        self,
        (dataset, kind): (&Dataset, &ItemSchema),
        fields: &[(String, String)],
        count: usize,
    ) -> Result<Vec<Value>, KeyError> {
        Ok(self.choose_reading(dataset, kind, kind.readings_of_key(fields, count)?).await?)
    }

    /// If the values can be read both as stored keys and as a sender's fields, the stored keys win if
    /// the table knows them.
    async fn choose_reading(
        self,
        dataset: &Dataset,
        kind: &ItemSchema,
        readings: KeyReadings,
    ) -> Result<Vec<Value>, StoreError> {
        Ok(match readings {
            KeyReadings::One(keys) => keys,
            KeyReadings::Two { as_stored, as_sent } => {
                if self.is_stored(dataset, kind, &as_stored).await? { as_stored } else { as_sent }
            }
        })
    }

    /// Returns whether a whole key has an item or a tombstone, or whether a partition has an item.
    async fn is_stored(
        self,
        dataset: &Dataset,
        kind: &ItemSchema,
        keys: &[Value],
    ) -> Result<bool, StoreError> {
        let table = self.deployment.stores.tables().of(kind);
        if keys.len() < kind.keys.len() {
            let (items, next) = table.browse(keys.first(), None, 1).await?;
            return Ok(!items.is_empty() || next.is_some());
        }
        let hash = ItemKey { kind, values: keys.into() }.hash();
        let tombstones = self.state().tombstones(&dataset.name, &[hash]).await?;
        Ok(tombstones.iter().any(|tombstone| tombstone.tag.is_some())
            || table.item(keys).await?.is_some())
    }
}

/// Returns the key of a record's first item, if it can be read, whatever else is wrong with the record.
pub fn key_of<'a>(mapper: Mapper<'a>, record: &'a Record) -> Option<KeyJson> {
    mapper.without_checks().keys_of(record).ok()?.first().map(key_json)
}

/// Returns an item as plain JSON, without its tag and its children. What a patch removes is null.
pub fn item_json(item: &Item<'_>) -> Box<RawValue> {
    let keys = item.key.kind.keys.iter().map(|key| key.name.as_str()).zip(&item.key.values);
    let attributes = item.attributes.iter().map(|(name, value)| (name.as_ref(), value.as_ref()));
    let removed = item.removed.iter().map(|name| (name.as_ref(), &Value::Null));
    to_raw_json(&BTreeMap::from_iter(keys.chain(attributes).chain(removed)))
}

pub fn key_json(key: &ItemKey<'_>) -> KeyJson {
    let names = key.kind.keys.iter().map(|key| key.name.as_str());
    to_raw_json(&BTreeMap::from_iter(names.zip(&key.values)))
}
