//! Items as SDK values, update expressions and PartiQL statements.
//!
//! Values are always parameters. Names are placeholders too, except in PartiQL, which has none:
//! there, an item with a name that is not plainly safe to quote gets no statement at all.

use std::sync::Arc;

use aws_sdk_dynamodb::types::{
    AttributeValue, BatchStatementRequest, ReturnValuesOnConditionCheckFailure::AllOld,
};
use serde_json::value::RawValue;

use super::BatchKind;
use crate::{
    mapping::{Item, schema::Schema},
    value::{Value, json::Node, number::Decimal},
};

const MAX_STATEMENT_BYTES: usize = 8192;

pub fn attribute(value: &Value) -> AttributeValue {
    match value {
        Value::Null => AttributeValue::Null(true),
        Value::Boolean(value) => AttributeValue::Bool(*value),
        Value::Number(number) => AttributeValue::N(number.as_str().into()),
        Value::String(text) => AttributeValue::S(text.as_str().into()),
        Value::Nested { json, .. } => nested(json),
    }
}

fn nested(json: &RawValue) -> AttributeValue {
    const CHECKED: &str = "`Value::from_json` has read all of this value";
    match Node::of(json).expect(CHECKED) {
        Node::Null => AttributeValue::Null(true),
        Node::Boolean(value) => AttributeValue::Bool(value),
        Node::Number(text) => {
            AttributeValue::N(Decimal::from_json(text).expect(CHECKED).as_str().into())
        }
        Node::String(text) => AttributeValue::S(text.into_owned()),
        Node::List(elements) => AttributeValue::L(elements.into_iter().map(nested).collect()),
        Node::Map(members) => AttributeValue::M(
            members.into_iter().map(|(name, json)| (name.into_owned(), nested(json))).collect(),
        ),
    }
}

/// One item's attributes, by the part they play in a write.
pub struct Write<'a> {
    pub schema: &'a Schema,
    pub item: &'a Item<'a>,
}

impl<'a> Write<'a> {
    pub fn keys(&self) -> impl Iterator<Item = (&'a str, AttributeValue)> + use<'a> {
        self.schema
            .keys
            .iter()
            .zip(&self.item.keys)
            .map(|(key, value)| (key.name.as_str(), attribute(value)))
    }

    pub fn tag(&self) -> AttributeValue {
        AttributeValue::S(self.item.tag.as_str().into())
    }

    /// Everything that is set but the keys.
    pub fn attributes(&self) -> impl Iterator<Item = (&'a str, AttributeValue)> + use<'a> {
        let fields =
            self.item.attributes.iter().map(|(name, value)| (name.as_ref(), attribute(value)));
        fields.chain([(self.schema.tag_attribute.as_str(), self.tag())])
    }

    /// The declared fields that the row lacks, which a merge removes.
    pub fn absent(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let item = self.item;
        let stored =
            self.schema.fields.iter().filter(|field| field.store).map(|field| field.name.as_str());
        stored.filter(move |name| !item.attributes.iter().any(|(set, _)| set == name))
    }

    /// An `INSERT` fails if the item's key exists. An `UPDATE` merges under the one condition, and fails
    /// if there is no item.
    fn text(&self, kind: BatchKind, table: &str) -> Option<String> {
        let (tag, mut text) = (self.schema.tag_attribute.as_str(), String::with_capacity(256));
        let keys = self.schema.keys.iter().map(|key| key.name.as_str());
        let set = names_of(self.item).chain([tag]);
        match kind {
            BatchKind::Insert => {
                text.extend(["INSERT INTO \"", table, "\" VALUE {"]);
                for (index, name) in keys.chain(set).enumerate() {
                    text.extend([if index == 0 { "'" } else { ",'" }, quotable(name)?, "':?"]);
                }
                text.push('}');
            }
            BatchKind::Update => {
                text.extend(["UPDATE \"", table, "\""]);
                for name in set {
                    text.extend([" SET \"", quotable(name)?, "\"=?"]);
                }
                for name in self.absent() {
                    text.extend([" REMOVE \"", quotable(name)?, "\""]);
                }
                text.push_str(" WHERE ");
                for name in keys {
                    text.extend(["\"", quotable(name)?, "\"=? AND "]);
                }
                if self.item.needs_tag {
                    text.extend(["\"", tag, "\"<?"]);
                } else {
                    text.extend(["(\"", tag, "\" IS MISSING OR \"", tag, "\"<?)"]);
                }
            }
        }
        (text.len() <= MAX_STATEMENT_BYTES).then_some(text)
    }

    /// In the order of the text's question marks.
    fn parameters(&self, kind: BatchKind) -> Vec<AttributeValue> {
        let mut values = Vec::with_capacity(self.item.attributes.len() + 4);
        let (keys, set) = (self.keys().map(|(_, it)| it), self.attributes().map(|(_, it)| it));
        match kind {
            BatchKind::Insert => values.extend(keys.chain(set)),
            BatchKind::Update => values.extend(set.chain(keys).chain([self.tag()])),
        }
        values
    }
}

/// Items that are to share a call. Their values are copied only as it is made, since most batches
/// wait at the pacer, and their text is made once for all that have the same names.
pub struct Batch<'a> {
    kind: BatchKind,
    schema: &'a Schema,
    table: &'a str,
    members: Vec<(&'a Item<'a>, Arc<str>)>,
}

impl<'a> Batch<'a> {
    pub(super) fn new(kind: BatchKind, schema: &'a Schema, table: &'a str) -> Self {
        Self { kind, schema, table, members: Vec::new() }
    }

    /// False if the item's names allow no statement.
    pub fn add(&mut self, item: &'a Item<'a>) -> bool {
        let text = match self.members.last() {
            Some((last, text))
                if last.needs_tag == item.needs_tag && names_of(last).eq(names_of(item)) =>
            {
                Some(text.clone())
            }
            _ => Write { schema: self.schema, item }.text(self.kind, self.table).map(Into::into),
        };
        text.map(|text| self.members.push((item, text))).is_some()
    }

    pub(super) fn statements(&self) -> Vec<BatchStatementRequest> {
        let old_item = (self.kind == BatchKind::Update).then_some(AllOld);
        let statements = self.members.iter().map(|(item, text)| {
            BatchStatementRequest::builder()
                .statement(&**text)
                .set_parameters(Some(Write { schema: self.schema, item }.parameters(self.kind)))
                .set_return_values_on_condition_check_failure(old_item.clone())
                .build()
                .expect("the one required member is set")
        });
        statements.collect()
    }
}

fn names_of<'i>(item: &'i Item<'_>) -> impl Iterator<Item = &'i str> {
    item.attributes.iter().map(|(name, _)| name.as_ref())
}

fn quotable(name: &str) -> Option<&str> {
    name.chars().all(|letter| letter.is_alphanumeric() || "_- ".contains(letter)).then_some(name)
}
