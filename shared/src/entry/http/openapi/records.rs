//! The OpenAPI description of a body that holds records, in each of its formats.

use forebay_format::model::limits::{BODY_BYTES, INFLATED_BODY_BYTES};
use serde_json::{Value, json};
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{KnownFormat, ObjectBuilder, RefOr, Schema, SchemaFormat, Type, schema::SchemaType},
};

pub const CSV_EXAMPLE: &str = "deviceId,time,score\na1,2026-03-01T10:00:00Z,0.75\n";

pub fn description() -> String {
    format!("Up to {BODY_BYTES} bytes, plain or gzip, and {INFLATED_BODY_BYTES} once inflated.")
}

pub fn example_record() -> Value {
    json!({"deviceId": "a1", "time": "2026-03-01T10:00:00Z", "score": 0.75})
}

pub fn ndjson_example() -> String {
    format!("{}\n", example_record())
}

/// The schema of a JSON body.
pub struct JsonBody;

impl ToSchema for JsonBody {}

impl PartialSchema for JsonBody {
    fn schema() -> RefOr<Schema> {
        ObjectBuilder::new()
            .schema_type(SchemaType::from_iter([Type::Array, Type::Object]))
            .description(Some(
                "An array of records, one record, or an object with the array at the dataset's \
                 `records`.",
            ))
            .into()
    }
}

/// The schema of a workbook or a Parquet file.
pub struct BinaryBody;

impl ToSchema for BinaryBody {}

impl PartialSchema for BinaryBody {
    fn schema() -> RefOr<Schema> {
        ObjectBuilder::new()
            .schema_type(Type::String)
            .format(Some(SchemaFormat::KnownFormat(KnownFormat::Binary)))
            .into()
    }
}
