//! Tests of mapping, from a record and a dataset's settings to an item.

use std::sync::Arc;

use serde_json::{json, value::RawValue};

use super::{Action, Mapper, NoItem, RequestContext, tag::Tag, version_as_text};
use crate::{
    model::{
        codes::RowCode,
        errors::RowError,
        ids::{RequestId, RequestRef},
    },
    read::{BodySummary, Cells, Content, Description, Manifest, Record},
    settings::{Dataset, Settings},
};

/// A dataset with the keys `{id}` and `ITEM`, and one request that was sent to it.
struct Fixture {
    dataset: Dataset,
    context: RequestContext,
}

/// An item that owns its values.
#[derive(Debug)]
struct Mapped {
    action: Action,
    keys: Vec<String>,
    attributes: serde_json::Value,
    tag: Tag,
}

impl Fixture {
    fn new(settings: &str) -> Self {
        Self::with("{id}", settings, "application/json", "2026-03-01T00:00:00Z")
    }

    fn with(partition_key: &str, settings: &str, content_type: &str, arrival: &str) -> Self {
        let text = format!(
            "[datasets.d]\n\
             partition_key = {{ name = 'pk', value = '{partition_key}' }}\n\
             sort_key = {{ name = 'sk', value = 'ITEM' }}\n\
             {settings}"
        );
        let (name, dataset) =
            std::sync::Arc::into_inner(Settings::parse("test", &text).unwrap().datasets)
                .unwrap()
                .pop_first()
                .unwrap();
        let description =
            Description { content_type: Some(content_type), ..Description::default() };
        let manifest = Manifest::new(dataset.layout(), description).unwrap();
        let id = RequestId::derived(arrival.parse().unwrap(), 0);
        let request = RequestRef { dataset: name, sender: "acme".parse().unwrap(), id };
        Self { dataset, context: RequestContext::new(request, &manifest, &BodySummary::default()) }
    }

    fn map_record(&self, row: u32, record: &Record) -> Result<Mapped, NoItem> {
        let item = Mapper::new(&self.dataset.schema, &self.context).map(row, record)?.remove(0);
        let attributes = item.attributes.iter().map(|(name, value)| (name.as_ref(), json!(value)));
        Ok(Mapped {
            action: item.action,
            keys: item.key.text(),
            attributes: attributes.collect(),
            tag: item.tag,
        })
    }

    fn map(&self, json: &str) -> Result<Mapped, NoItem> {
        self.map_record(0, &record(json))
    }

    fn item(&self, json: &str) -> Mapped {
        self.map(json).unwrap()
    }

    fn error(&self, json: &str) -> RowError {
        match self.map(json) {
            Err(NoItem::Rejected(error)) => error,
            other => panic!("{json} was not rejected: {other:?}"),
        }
    }
}

fn record(json: &str) -> Record {
    Record::json(Some(1), RawValue::from_string(json.into()).unwrap())
}

#[test]
fn text_is_converted_to_each_declared_type() {
    let fixture = Fixture::new(
        "fields.count.type = 'integer'
         fields.active.type = 'boolean'
         fields.code.type = 'string'
         fields.at = { type = 'timestamp', format = 'epoch_seconds' }",
    );
    let item = fixture.item(
        r#"{"id":"a","count":"12","active":"yes","code":7,"at":"2026-01-01T09:00:00+09:00"}"#,
    );
    let expected =
        json!({"id": "a", "count": 12, "active": true, "code": "7", "at": 1_767_225_600});
    assert_eq!(item.attributes, expected);
}

#[test]
fn a_value_of_the_wrong_type_rejects_the_row_and_names_the_field() {
    let fixture = Fixture::new("fields.count.type = 'integer'");
    for json in [r#"{"id":"a","count":1.5}"#, r#"{"id":"a","count":[1]}"#] {
        let error = fixture.error(json);
        assert_eq!((error.code, error.field.as_deref()), (RowCode::WrongType, Some("count")));
    }
}

#[test]
fn a_null_value_takes_the_default() {
    let fixture = Fixture::new("null_values = ['NA']\nfields.n = { type = 'number', default = 5 }");
    for json in [r#"{"id":"a","n":"NA"}"#, r#"{"id":"a","n":null}"#, r#"{"id":"a"}"#] {
        assert_eq!(fixture.item(json).attributes["n"], 5, "{json}");
    }
}

#[test]
fn an_unknown_field_is_kept_dropped_or_rejected() {
    let json = r#"{"id":"a","extra":[1]}"#;
    assert_eq!(Fixture::new("").item(json).attributes["extra"], json!([1]));
    assert_eq!(Fixture::new("unknown_fields = 'drop'").item(json).attributes, json!({}));
    assert_eq!(Fixture::new("unknown_fields = 'reject'").error(json).code, RowCode::UnknownField);
}

#[test]
fn a_record_cannot_set_a_key_or_a_tag() {
    let fixture = Fixture::new("");
    assert_eq!(fixture.error(r#"{"id":"a","pk":"b"}"#).code, RowCode::ReservedField);
    assert_eq!(fixture.error(r#"{"id":"a","_forebay_d":"9"}"#).code, RowCode::ReservedField);
}

#[test]
fn a_column_matches_its_field_in_any_case() {
    let settings = "fields.id.type = 'string'\nfields.price.type = 'number'";
    let fixture = Fixture::with("{id}", settings, "text/csv", "2026-03-01T00:00:00Z");
    let cells = Cells::new(Arc::from(["ID".into(), "Price".into()]), ["a", "2.5"].into_iter());
    let record = Record { content: Content::Cells(cells), ..record("null") };
    assert_eq!(
        fixture.map_record(0, &record).unwrap().attributes,
        json!({"id": "a", "price": 2.5})
    );
}

#[test]
fn a_key_joins_its_parts_and_refuses_a_part_that_could_collide() {
    let settings = "fields.from = { type = 'string', meta = 'sender' }";
    let fixture =
        Fixture::with("{from}#{a}#{b}", settings, "application/json", "2026-03-01T00:00:00Z");
    assert_eq!(fixture.item(r#"{"a":"x","b":"y#z"}"#).keys, ["acme#x#y#z", "ITEM"]);
    assert_eq!(fixture.error(r#"{"a":"x#y","b":"z"}"#).code, RowCode::SeparatorInKey);
    assert_eq!(fixture.error(r#"{"a":"","b":"z"}"#).code, RowCode::EmptyKey);
    assert_eq!(fixture.error(r#"{"a":"x"}"#).code, RowCode::MissingField);
}

#[test]
fn a_partition_key_has_at_most_2048_bytes() {
    let fixture = Fixture::new("");
    let with_id = |bytes| json!({"id": "x".repeat(bytes)}).to_string();
    assert!(fixture.map(&with_id(2048)).is_ok());
    assert_eq!(fixture.error(&with_id(2049)).code, RowCode::KeyTooLong);
}

#[test]
fn an_item_that_is_too_large_names_its_largest_attribute() {
    let error = Fixture::new("").error(&json!({"id": "a", "big": "x".repeat(409_600)}).to_string());
    assert_eq!((error.code, error.field.as_deref()), (RowCode::ItemTooLarge, Some("big")));
}

#[test]
fn a_suspicious_key_rejects_its_row_unless_the_check_is_ignored() {
    let json = r#"{"id":"4.00638E+12"}"#;
    assert_eq!(Fixture::new("").error(json).code, RowCode::SuspiciousKey);
    assert!(Fixture::new("ignore_warnings = ['suspicious_key']").map(json).is_ok());
}

#[test]
fn a_template_is_filled_at_any_length_and_is_absent_without_its_input() {
    let fixture = Fixture::new("fields.label = { type = 'string', value = '{{{name}}}!' }");
    for name in ["x".to_owned(), "x".repeat(5000)] {
        let item = fixture.item(&json!({"id": "a", "name": name}).to_string());
        assert_eq!(item.attributes["label"], format!("{{{name}}}!"));
    }
    assert_eq!(fixture.item(r#"{"id":"a"}"#).attributes, json!({"id": "a"}));
}

#[test]
fn steps_split_then_trim_then_map_then_convert() {
    let fixture = Fixture::new(
        "fields.n = { type = 'integer', split = ',', trim = true, map = { S = 1, L = 3 } }",
    );
    assert_eq!(fixture.item(r#"{"id":"a","n":"L, S ,"}"#).attributes["n"], json!([3, 1]));
    assert_eq!(fixture.error(r#"{"id":"a","n":"L,M"}"#).code, RowCode::RuleBroken);
}

#[test]
fn each_rule_accepts_and_rejects_at_its_boundary() {
    let cases = [
        ("type = 'number', min = 1", "1", "0.9"),
        ("type = 'number', max = 1", "1", "1.1"),
        ("type = 'string', pattern = 'a|b'", "a", "ab"),
        ("type = 'string', one_of = ['a']", "a", "b"),
        ("type = 'string', none_of = ['a']", "b", "a"),
        ("type = 'date', max_ahead = '1d'", "2026-03-02", "2026-03-03"),
    ];
    for (rule, valid, invalid) in cases {
        let fixture = Fixture::new(&format!("fields.v = {{ {rule} }}"));
        let with = |value| json!({"id": "a", "v": value}).to_string();
        assert!(fixture.map(&with(valid)).is_ok(), "{rule}");
        assert_eq!(fixture.error(&with(invalid)).code, RowCode::RuleBroken, "{rule}");
    }
}

#[test]
fn a_row_is_skipped_for_its_value_but_rejected_if_it_lacks_the_field() {
    let fixture = Fixture::new("skip_when = { field = 'kind', not_in = ['order'] }");
    assert!(matches!(fixture.map(r#"{"kind":"ping"}"#), Err(NoItem::Skipped)));
    assert!(fixture.map(r#"{"id":"a","kind":"order"}"#).is_ok());
    assert_eq!(fixture.error(r#"{"id":"a"}"#).code, RowCode::MissingField);
}

#[test]
fn a_delete_is_recognized_by_its_converted_value_and_reads_only_its_key() {
    let fixture = Fixture::new(
        "delete_when = { field = 'gone', in = [true] }
         fields.gone.type = 'boolean'
         fields.n = { type = 'number', required = true }",
    );
    let item = fixture.item(r#"{"id":"a","gone":"yes"}"#);
    assert_eq!((item.action, item.attributes), (Action::DeleteByRow, json!({})));
    assert_eq!(fixture.item(r#"{"id":"a","gone":"no","n":1}"#).action, Action::Upsert);
}

#[test]
fn a_word_that_may_mean_absent_does_not_delete() {
    let fixture = Fixture::new("delete_when = { field = 'deleted_at', is_set = true }");
    assert_eq!(fixture.error(r#"{"id":"a","deleted_at":"NULL"}"#).code, RowCode::AmbiguousValue);
    assert_eq!(fixture.item(r#"{"id":"a","deleted_at":" "}"#).action, Action::Upsert);
    assert_eq!(fixture.item(r#"{"id":"a","deleted_at":"today"}"#).action, Action::DeleteByRow);
}

#[test]
fn rows_rank_by_version_then_arrival_then_position() {
    let tag = |version: i32, day: u8, row| {
        let arrival = format!("2026-03-0{day}T00:00:00Z");
        let fixture = Fixture::with("{id}", "version = 'v'", "application/json", &arrival);
        let record = record(&json!({"id": "a", "v": version}).to_string());
        fixture.map_record(row, &record).unwrap().tag
    };
    let ascending = [tag(-1, 3, 0), tag(9, 2, 0), tag(10, 1, 9), tag(10, 1, 10), tag(10, 2, 0)];
    assert!(ascending.is_sorted_by(|lower, higher| lower < higher), "{ascending:?}");
}

#[test]
fn a_time_in_a_version_ranks_by_its_instant_and_may_not_be_far_ahead() {
    let fixture = Fixture::new("version = 'at'\nfields.at.type = 'timestamp'");
    let at = |time| json!({"id": "a", "at": time}).to_string();
    let earlier = fixture.item(&at("2026-01-01T08:00:00+09:00"));
    assert!(earlier.tag < fixture.item(&at("2026-01-01T00:00:00Z")).tag);
    assert_eq!(fixture.error(&at("2062-01-01T00:00:00Z")).code, RowCode::RuleBroken);
}

#[test]
fn a_version_can_be_read_back_from_its_tag() {
    let fixture = Fixture::new("version = ['n', 'name']\nfields.name.type = 'string'");
    let tag = fixture.item(r#"{"id":"a","n":12,"name":"a#b, c"}"#).tag;
    let version = tag.parts().unwrap().version;
    assert_eq!(version_as_text(fixture.dataset.schema.first_kind(), version), ["12", "a#b, c"]);
}

#[test]
fn a_repeated_key_has_a_warning_only_if_its_values_differ() {
    let fixture = Fixture::new("");
    let warnings = |row, json| {
        let record = record(json);
        Mapper::new(&fixture.dataset.schema, &fixture.context).map_and_warn(row, &record).1.len()
    };
    assert_eq!(warnings(0, r#"{"id":"a","n":1}"#), 0);
    assert_eq!(warnings(1, r#"{"id":"a","n":1}"#), 0);
    assert_eq!(warnings(2, r#"{"id":"b","n":2}"#), 0);
    assert_eq!(warnings(3, r#"{"id":"a","n":2}"#), 1);
}
