//! A row's key and errors, as `/rows` and `/validate` both show them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::{
    mapping::{Mapper, schema::Schema},
    model::codes::{RowCode, RowError},
    payload::Record,
    value::{Value, json::to_raw_json},
};

/// A JSON object of an item's key attributes.
pub type Key = Box<RawValue>;

/// One error of a row.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Fault {
    pub code: RowCode,
    #[schema(required, example = "score")]
    pub field: Option<String>,
    /// What the sender's own file calls the field. It is absent if that is the field's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(example = "Score (%)")]
    pub column: Option<String>,
    /// The cause, and what to send instead.
    pub message: String,
    /// What the dataset's owner could do about it.
    #[schema(required)]
    pub hint: Option<String>,
}

impl From<RowError> for Fault {
    fn from(RowError { code, field, column, message, hint }: RowError) -> Self {
        Self { code, field, column, message, hint }
    }
}

impl Fault {
    /// The name by which the sender knows what is wrong.
    pub fn place(&self) -> Option<&str> {
        self.column.as_deref().or(self.field.as_deref())
    }
}

pub fn key_of<'a>(schema: &Schema, mapper: Mapper<'a>, record: &'a Record) -> Option<Key> {
    Some(key_json(schema, &mapper.without_checks().keys_of(record).ok()?))
}

pub fn key_json(schema: &Schema, keys: &[Value]) -> Key {
    to_raw_json(&BTreeMap::from_iter(schema.keys.iter().map(|key| key.name.as_str()).zip(keys)))
}
