//! Compares a table's keys with the settings.

use aws_sdk_dynamodb::types::{self, ScalarAttributeType, TableDescription};
use forebay_format::{
    infer::AttributeType,
    schema::{ItemSchema, KeyType},
};

use super::DataTable;
use crate::store::{ErrorClass, StoreError, error::in_call};

impl DataTable<'_> {
    /// Compares the table's keys with the dataset's. Writes alone would not show every mismatch: a
    /// table with no sort key stores the dataset's sort key as an ordinary attribute, so many rows
    /// would overwrite one item.
    pub async fn check_keys(&self) -> Result<(), StoreError> {
        let call = self.client.describe_table().table_name(self.name);
        let table = call.send().await.map_err(in_call("DescribeTable"))?.table;
        let keys = table.as_ref().map(keys_of).unwrap_or_default();
        check_keys_against(self.name, &keys, self.schema)
    }
}

/// Returns the partition key, and then the sort key if the table has one.
pub(super) fn keys_of(table: &TableDescription) -> Vec<(String, AttributeType)> {
    let mut keys = table.key_schema().to_vec();
    keys.sort_by_key(|key| key.key_type == types::KeyType::Range);
    let names = keys.into_iter().map(|key| key.attribute_name);
    names.map(|name| (name.clone(), type_of_key(table, &name))).collect()
}

pub(super) fn type_of_key(table: &TableDescription, name: &str) -> AttributeType {
    let defined = table.attribute_definitions().iter().find(|other| other.attribute_name == name);
    match defined.map(|defined| &defined.attribute_type) {
        Some(ScalarAttributeType::S) => AttributeType::String,
        Some(ScalarAttributeType::N) => AttributeType::Number,
        _ => AttributeType::Binary,
    }
}

pub(super) fn check_keys_against(
    table: &str,
    actual: &[(String, AttributeType)],
    schema: &ItemSchema,
) -> Result<(), StoreError> {
    let expected = Vec::from_iter(schema.keys.iter().map(|key| match key.kind {
        KeyType::String => (key.name.clone(), AttributeType::String),
        KeyType::Number => (key.name.clone(), AttributeType::Number),
    }));
    if actual == expected {
        return Ok(());
    }

    let problem = format!(
        "the table {table} has the keys {}, and the settings say {}",
        describe(actual),
        describe(&expected)
    );
    Err(StoreError::new(
        ErrorClass::Configuration,
        "Checking the keys",
        problem,
        "correct `partition_key` and `sort_key`, or `table`",
    ))
}

fn describe(keys: &[(String, AttributeType)]) -> String {
    let described = keys.iter().map(|(name, kind)| match kind {
        AttributeType::String => format!("{name} (string)"),
        AttributeType::Number => format!("{name} (number)"),
        _ => format!("{name} (binary)"),
    });
    described.collect::<Vec<_>>().join(" and ")
}
