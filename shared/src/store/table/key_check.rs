//! Compares a table's keys with the settings.

use aws_sdk_dynamodb::types::ScalarAttributeType;
use forebay_format::schema::KeyType;

use super::DataTable;
use crate::store::{ErrorClass, StoreError, error::in_call};

impl DataTable<'_> {
    /// Compares the table's keys with the dataset's. Writes alone would not show every mismatch: a
    /// table with no sort key stores the dataset's sort key as an ordinary attribute, so many rows
    /// would overwrite one item.
    pub async fn check_keys(&self) -> Result<(), StoreError> {
        let table = self
            .client
            .describe_table()
            .table_name(self.name)
            .send()
            .await
            .map_err(in_call("DescribeTable"))?
            .table;

        let mut schema =
            table.as_ref().map(|table| table.key_schema().to_vec()).unwrap_or_default();
        schema.sort_by_key(|key| key.key_type == aws_sdk_dynamodb::types::KeyType::Range);
        let kind_of = |name: &str| {
            let definition = table
                .as_ref()?
                .attribute_definitions()
                .iter()
                .find(|defined| defined.attribute_name == name)?;
            match definition.attribute_type {
                ScalarAttributeType::S => Some(KeyType::String),
                ScalarAttributeType::N => Some(KeyType::Number),
                _ => None,
            }
        };
        let actual: Vec<_> = schema
            .iter()
            .map(|key| (key.attribute_name(), kind_of(key.attribute_name())))
            .collect();

        let expected: Vec<_> =
            self.schema.keys.iter().map(|key| (key.name.as_str(), Some(key.kind))).collect();
        if actual == expected {
            return Ok(());
        }

        let problem = format!(
            "the table {} has the keys {}, and the settings say {}",
            self.name,
            describe(&actual),
            describe(&expected)
        );
        Err(StoreError::new(
            ErrorClass::Configuration,
            "Checking the keys",
            problem,
            "correct `partition_key` and `sort_key`, or `table`",
        ))
    }
}

fn describe(keys: &[(&str, Option<KeyType>)]) -> String {
    let described = keys.iter().map(|(name, kind)| match kind {
        Some(KeyType::String) => format!("{name} (string)"),
        Some(KeyType::Number) => format!("{name} (number)"),
        None => format!("{name} (binary)"),
    });
    described.collect::<Vec<_>>().join(" and ")
}
