//! Opens the data of both stores, and creates tables in it.

use std::path::Path;

use anyhow::{Context, Result};
use dynoxide::{Database, errors::DynoxideError};
use serde_json::json;

use super::objects::ObjectStore;

/// A table's name and its key attributes. Each key has a flag that says whether it is a number.
pub type TableDefinition = (String, Vec<(String, bool)>);

pub struct StoredData {
    pub objects: ObjectStore,
    pub database: Database,
}

impl StoredData {
    /// Opens the data in `folder`, or else new data in memory.
    pub fn open(folder: Option<&Path>) -> Result<Self> {
        let objects = ObjectStore::open(folder.map(|folder| folder.join("s3.sqlite")).as_deref())
            .context("cannot open the local S3's data")?;
        let database = match folder {
            Some(folder) => Database::new(&folder.join("dynamodb.sqlite").to_string_lossy()),
            None => Database::memory(),
        };
        Ok(Self { objects, database: database.context("cannot open the local DynamoDB's data")? })
    }
}

/// Creates the tables that do not exist yet, and returns the tables that it created.
pub fn create_tables<'t>(
    database: &Database,
    tables: &'t [TableDefinition],
) -> Result<Vec<&'t TableDefinition>> {
    let mut created = Vec::new();
    for table @ (name, keys) in tables {
        let schema = keys
            .iter()
            .zip(["HASH", "RANGE"])
            .map(|((key, _), role)| json!({"AttributeName": key, "KeyType": role}));
        let types = keys.iter().map(|(key, is_number)| {
            let key_type = if *is_number { "N" } else { "S" };
            json!({"AttributeName": key, "AttributeType": key_type})
        });
        let request = json!({
            "TableName": name,
            "BillingMode": "PAY_PER_REQUEST",
            "KeySchema": schema.collect::<Vec<_>>(),
            "AttributeDefinitions": types.collect::<Vec<_>>(),
        });

        match database.create_table(serde_json::from_value(request)?) {
            Ok(_) => created.push(table),
            Err(DynoxideError::ResourceInUseException(_)) => {}
            Err(error) => {
                return Err(error).with_context(|| format!("cannot create the local table {name}"));
            }
        }
    }
    Ok(created)
}
