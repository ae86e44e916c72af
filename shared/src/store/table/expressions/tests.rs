//! Tests of the expressions and statements that writes become.

use std::{borrow::Cow, sync::LazyLock};

use forebay_format::{
    map::{Action, Item, ItemKey, tag::Tag},
    settings::Settings,
    value::Value,
};

use super::{BatchKind, ExpressionBuilder};
use crate::store::table::Write;

const SETTINGS: &str = r#"
[datasets.products]
partition_key = { name = "pk", value = "{sku}" }
sort_key = { name = "sk", value = "PRODUCT" }
write = "merge"
unknown_fields = "drop"
fields.sku = { type = "string", store = false }
fields.name = { type = "string" }
fields.colour = { type = "string", required = false }
"#;

fn item(action: Action, attribute: Option<&'static str>) -> Item<'static> {
    let keys = vec![Value::String("a1".into()), Value::String("PRODUCT".into())];
    static PARSED: LazyLock<Settings> =
        LazyLock::new(|| Settings::parse("test", SETTINGS).unwrap());
    let kind = PARSED.datasets.values().next().unwrap().schema.first_kind();
    let mut item = Item::new(action, ItemKey { kind, values: keys }, Tag::stored("tag"));
    item.attributes.extend(attribute.map(|name| (Cow::from(name), Cow::Owned(Value::Null))));
    item
}

fn with_builder<T>(write: Write<'_>, inspect: impl FnOnce(ExpressionBuilder<'_>) -> T) -> T {
    inspect(ExpressionBuilder::of(write))
}

#[test]
fn a_merge_sets_the_row_and_its_tag_and_removes_the_declared_fields_that_it_lacks() {
    let item = item(Action::Upsert, Some("name"));
    let built = with_builder(Write::of(&item), |builder| builder.expressions());
    assert_eq!(built.update.as_deref(), Some("SET #s0=:s0,#s1=:s1 REMOVE #r0,#r1"));
    let names = ["#s0", "#s1", "#r0"].map(|placeholder| built.names[placeholder].as_str());
    assert_eq!(names, ["name", "_forebay_products", "colour"]);
    assert_eq!(built.condition, "attribute_not_exists(#tag) OR #tag < :tag");
    assert_eq!(built.item.len(), 2);
}

#[test]
fn a_delete_in_a_merging_dataset_cannot_create_an_item() {
    let item = item(Action::DeleteByRow, None);
    let built = with_builder(Write::of(&item), |builder| builder.expressions());
    assert_eq!(built.update.as_deref(), Some("REMOVE #r0,#r1,#r2,#r3"));
    assert!(built.condition.starts_with("attribute_exists(#key) AND "));
}

#[test]
fn a_statement_has_a_parameter_for_each_question_mark_and_no_name_that_needs_escaping() {
    for kind in [BatchKind::Insert, BatchKind::Update] {
        let plain = item(Action::Upsert, Some("name"));
        with_builder(Write::of(&plain), |builder| {
            let text = builder.statement(kind, "table").unwrap();
            assert_eq!(text.matches('?').count(), builder.parameters(kind).len());
        });
        let quoted = item(Action::Upsert, Some("a\"=? --"));
        let write = Write::of(&quoted);
        assert_eq!(with_builder(write, |builder| builder.statement(kind, "table")), None);
    }
}
