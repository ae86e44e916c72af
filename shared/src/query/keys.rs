//! An item's key attributes as a JSON object, which is how the API and the command show a key.

use std::collections::BTreeMap;

use forebay_format::{
    map::Mapper,
    read::Record,
    schema::Schema,
    value::{Value, json::to_raw_json},
};
use serde_json::value::RawValue;

pub type KeyJson = Box<RawValue>;

/// Returns the key of a record, if it can be read, whatever else is wrong with the record.
pub fn key_of<'a>(schema: &Schema, mapper: Mapper<'a>, record: &'a Record) -> Option<KeyJson> {
    Some(key_json(schema, &mapper.without_checks().keys_of(record).ok()?))
}

pub fn key_json(schema: &Schema, keys: &[Value]) -> KeyJson {
    let names = schema.keys.iter().map(|key| key.name.as_str());
    to_raw_json(&BTreeMap::from_iter(names.zip(keys)))
}
