//! Tests that the JSON Schema of the settings has the same names as the parser.

use std::collections::BTreeSet;

use forebay_core::Settings;
use forebay_tests::repository;
use serde_json::Value;

/// Each entry has the path of a table in the settings, and its definition in the schema.
const TABLES: &[(&str, &str)] = &[
    ("datasets.d", "dataset"),
    ("datasets.d.items.i", "item"),
    ("datasets.d.fields.f", "field"),
    ("datasets.d.partition_key", "key"),
    ("datasets.d.skip_when", "condition"),
    ("datasets.d.snapshot", "snapshot"),
    ("datasets.d.csv", "csv"),
    ("senders.s", "sender"),
    ("senders.s.notify", "notify"),
    ("datasets.d.inbox", "inbox"),
    ("senders.s.notify.secret", "secret"),
    ("senders.s.signature", "signature"),
    ("senders.s.signature.timestamp", "location"),
];

/// Each entry has the path of a setting that is one of a few words, and its place in the schema.
const ENUMS: &[(&str, &str)] = &[
    ("datasets.d.write", "write"),
    ("datasets.d.only", "only"),
    ("datasets.d.unknown_fields", "unknown_fields"),
    ("datasets.d.decimal_separator", "decimal_separator"),
    ("datasets.d.bad_lines", "dataset/properties/bad_lines"),
    ("datasets.d.fields.f.type", "field/properties/type"),
    ("datasets.d.fields.f.meta", "field/properties/meta"),
    ("datasets.d.fields.f.case", "case"),
    ("datasets.d.partition_key.type", "key/properties/type"),
    ("datasets.d.snapshot.scope", "snapshot/properties/scope"),
    ("datasets.d.inbox.format", "inbox/properties/format"),
    ("datasets.d.csv.escape", "csv/properties/escape"),
    ("senders.s.signature", "preset"),
    ("senders.s.signature.encoding", "signature/properties/encoding"),
    ("senders.s.signature.algorithm", "signature/properties/algorithm"),
    ("senders.s.signature.secret", "signature/properties/secret"),
    ("senders.s.signature.timestamp.parse", "location/properties/parse"),
];

fn in_schema(pointer: &str) -> Value {
    let text = std::fs::read_to_string(repository("docs/reference/settings.schema.json")).unwrap();
    let schema: Value = serde_json::from_str(&text).unwrap();
    schema.pointer(pointer).expect(pointer).clone()
}

/// Returns the quoted names that the parser offers in place of an unknown one.
fn offered_for(settings: &str) -> BTreeSet<String> {
    let message = Settings::parse("forebay.toml", settings).unwrap_err().to_string();
    let (_, names) = message.split_once("expected").expect(&message);
    names.split(['`', '"']).skip(1).step_by(2).map(String::from).collect()
}

fn assert_same_settings(settings: &str, pointer: &str) {
    let table = in_schema(pointer);
    let names = BTreeSet::from_iter(table["properties"].as_object().unwrap().keys().cloned());
    assert_eq!(names, offered_for(settings), "{settings}");
    assert_eq!(table["additionalProperties"], false, "{pointer}");
}

#[test]
fn each_table_of_the_schema_has_the_parsers_settings() {
    assert_same_settings("unknown = 'x'", "");
    for (path, name) in TABLES {
        assert_same_settings(&format!("{path}.unknown = 'x'"), &format!("/definitions/{name}"));
    }
}

#[test]
fn each_enum_of_the_schema_has_the_parsers_values() {
    for (path, place) in ENUMS {
        let values = in_schema(&format!("/definitions/{place}/enum"));
        let values: BTreeSet<String> = serde_json::from_value(values).unwrap();
        assert_eq!(values, offered_for(&format!("{path} = 'unknown'")), "{path}");
    }
}
