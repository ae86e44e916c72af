//! Describes a table that has no settings yet: its keys, its capacity, and the types in its items.

use std::num::NonZeroU32;

use aws_config::SdkConfig;
use aws_sdk_dynamodb::types::{
    self, AttributeValue, KeySchemaElement, OnDemandThroughput, ProvisionedThroughputDescription,
};
use forebay_format::{
    infer::{AttributeType, ExistingTable},
    schema::{ItemSchema, Schema},
    settings::Environment,
};

use super::key_check::{check_keys_against, keys_of, type_of_key};
use crate::store::{StoreError, attributes::rough_bytes, clients, error::in_call};

/// The sample is small, because its reads are taken from a live table.
const SAMPLED_ITEMS: i32 = 50;

pub struct TableDescription {
    pub table: ExistingTable,
    /// This differs between two tables that have had the same name.
    pub identity: String,
    /// This says why no items were sampled, if the scan has failed.
    pub sample_error: Option<StoreError>,
    /// These are the write units a second that the table is limited to, if it is.
    capacity: Option<u64>,
    indexes: Vec<Index>,
    /// A write is billed for the larger of the old item and the new one. These are the write units
    /// of an average sampled item.
    units_per_item: f64,
}

struct Index {
    keys: Vec<String>,
    /// A local index uses the table's capacity.
    is_local: bool,
    capacity: Option<u64>,
}

impl TableDescription {
    pub async fn read(
        config: &SdkConfig,
        environment: &Environment,
        name: &str,
    ) -> Result<Self, StoreError> {
        // This client retries its calls, unlike the one that writes rows.
        let client = clients::state_table(config, environment);
        let (described, scanned) = futures::join!(
            client.describe_table().table_name(name).send(),
            client.scan().table_name(name).limit(SAMPLED_ITEMS).send()
        );
        let described = described.map_err(in_call("DescribeTable"))?.table;
        let mut table = Self::of(
            name,
            &described.unwrap_or_else(|| types::TableDescription::builder().build()),
        );

        match scanned {
            Err(error) => table.sample_error = Some(in_call("Scan")(error)),
            Ok(page) => {
                for (name, value) in page.items().iter().flatten() {
                    if let Some(kind) = type_of(value) {
                        table.table.sampled.entry(name.clone()).or_default().insert(kind);
                    }
                }
                let units = page.items().iter().map(|item| rough_bytes(item).div_ceil(1024));
                let average = units.sum::<usize>() as f64 / page.items().len().max(1) as f64;
                table.units_per_item = average.max(1.0);
            }
        }
        Ok(table)
    }

    /// Fails unless the schema has the table's keys.
    pub fn check_keys(&self, schema: &ItemSchema) -> Result<(), StoreError> {
        check_keys_against(&self.table.name, &self.table.keys, schema)
    }

    /// Returns about how many write units are billed for each unit of a row.
    pub fn billed_per_unit(&self, schema: &Schema) -> f64 {
        self.units_per_item * (1 + self.written_indexes(schema).count()) as f64
    }

    /// Returns the rate of a row's write units that uses half of the capacity of the table, and of
    /// each index that the rows reach. Returns `None` if no capacity is set.
    pub fn half_capacity(&self, schema: &Schema) -> Option<NonZeroU32> {
        let local = self.written_indexes(schema).filter(|index| index.is_local).count() as u64;
        let of_indexes = self.written_indexes(schema).filter_map(|index| index.capacity);
        let lowest = of_indexes.chain(self.capacity.map(|units| units / (1 + local))).min()?;
        NonZeroU32::new(((lowest as f64 / 2.0 / self.units_per_item) as u32).max(1))
    }

    fn of(name: &str, table: &types::TableDescription) -> Self {
        let names = |keys: &[KeySchemaElement]| {
            Vec::from_iter(keys.iter().map(|key| key.attribute_name.clone()))
        };
        let local = table.local_secondary_indexes().iter().map(|index| Index {
            keys: names(index.key_schema()),
            is_local: true,
            capacity: None,
        });
        let global = table.global_secondary_indexes().iter().map(|index| Index {
            keys: names(index.key_schema()),
            is_local: false,
            capacity: capacity(index.provisioned_throughput(), index.on_demand_throughput()),
        });
        let indexes = Vec::from_iter(local.chain(global));
        let index_keys = indexes.iter().flat_map(|index| &index.keys);

        Self {
            table: ExistingTable {
                name: name.into(),
                keys: keys_of(table),
                index_keys: index_keys.map(|key| (key.clone(), type_of_key(table, key))).collect(),
                sampled: Default::default(),
            },
            identity: format!(
                "{} {}",
                table.table_arn().unwrap_or(name),
                table.creation_date_time().map_or(0, |time| time.as_nanos())
            ),
            sample_error: None,
            capacity: capacity(table.provisioned_throughput(), table.on_demand_throughput()),
            indexes,
            units_per_item: 1.0,
        }
    }

    /// Returns the indexes whose keys the rows set, or the table's items have.
    fn written_indexes<'a>(&'a self, schema: &'a Schema) -> impl Iterator<Item = &'a Index> {
        let is_set = |name: &String| {
            self.table.sampled.contains_key(name)
                || schema.first_kind().keys.iter().any(|key| key.name == *name)
                || schema.fields().any(|field| field.store && field.name == *name)
        };
        self.indexes.iter().filter(move |index| index.keys.iter().all(is_set))
    }
}

/// An on-demand table reports a provisioned capacity of 0, and may have a maximum of its own.
fn capacity(
    provisioned: Option<&ProvisionedThroughputDescription>,
    on_demand: Option<&OnDemandThroughput>,
) -> Option<u64> {
    let limits = [
        provisioned.and_then(|limit| limit.write_capacity_units),
        on_demand.and_then(|limit| limit.max_write_request_units),
    ];
    limits.into_iter().flatten().find(|units| *units > 0).map(i64::unsigned_abs)
}

fn type_of(value: &AttributeValue) -> Option<AttributeType> {
    Some(match value {
        AttributeValue::S(_) => AttributeType::String,
        AttributeValue::N(_) => AttributeType::Number,
        AttributeValue::Bool(_) => AttributeType::Boolean,
        AttributeValue::L(_) | AttributeValue::M(_) => AttributeType::ListOrMap,
        AttributeValue::Ss(_) => AttributeType::StringSet,
        AttributeValue::Ns(_) => AttributeType::NumberSet,
        AttributeValue::Bs(_) => AttributeType::BinarySet,
        AttributeValue::B(_) => AttributeType::Binary,
        _ => return None,
    })
}
