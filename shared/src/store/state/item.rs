//! Converts the state table's items to and from the structs that describe their attributes.

use aws_sdk_dynamodb::types::AttributeValue;
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};

use crate::store::{StoreError, attributes::Attributes};

/// The operation that is named in the error about a damaged item.
pub const READING: &str = "Reading a state item";

pub fn key_of(partition: String, sort: String) -> Attributes {
    [("pk".into(), AttributeValue::S(partition)), ("sk".into(), AttributeValue::S(sort))].into()
}

/// Returns an item that has `key`, and an attribute for each field of the struct `fields`.
pub fn to_item(key: Attributes, fields: impl Serialize) -> Attributes {
    let mut item: Attributes =
        serde_dynamo::to_item(fields).expect("a struct of strings and numbers is a valid item");
    item.extend(key);
    item
}

/// Reads an item into a struct, and ignores the attributes that the struct does not name.
pub fn from_item<T: DeserializeOwned>(item: Attributes) -> Result<T, StoreError> {
    serde_dynamo::from_item(item).map_err(|cause| StoreError::unreadable(READING, cause))
}

/// Reads an attribute of the wrong type as its default, so that the rest of its item stays usable.
pub fn or_default<'de, D, T>(attribute: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(T::deserialize(attribute).unwrap_or_default())
}
