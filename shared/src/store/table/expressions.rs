//! Turns a [`Write`] into DynamoDB's expressions or into a PartiQL statement. No I/O happens here.
//!
//! Values are always parameters. Names are placeholders too, except in PartiQL, which has none.
//! There, an item gets no statement at all if one of its names is not plainly safe to quote.

#[cfg(test)]
mod tests;

use std::collections::HashMap;

use aws_sdk_dynamodb::types::AttributeValue;
use forebay_format::schema::{Field, ItemSchema};

use super::write::{Operation, TagCondition, Write};
use crate::store::attributes::{Attributes, attribute};

const MAX_STATEMENT_BYTES: usize = 8192;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum BatchKind {
    /// An `INSERT` fails if the item exists.
    Insert,
    /// An `UPDATE` merges under the write's condition, and fails if the item does not exist.
    Update,
}

/// The parameters of one `PutItem`, `UpdateItem` or `DeleteItem` call.
pub struct Expressions {
    /// This is the whole item for a put, and its key otherwise.
    pub item: Attributes,
    pub update: Option<String>,
    pub condition: &'static str,
    pub names: HashMap<String, String>,
    /// This is `None` instead of empty, because DynamoDB refuses an empty map.
    pub values: Option<Attributes>,
}

/// Builds the text and the parameters of one write.
#[derive(Clone, Copy)]
pub struct ExpressionBuilder<'a> {
    schema: &'a ItemSchema,
    write: Write<'a>,
}

impl<'a> ExpressionBuilder<'a> {
    pub fn of(write: Write<'a>) -> Self {
        Self { schema: write.item.key.kind, write }
    }
    pub fn expressions(self) -> Expressions {
        let tag_name = &self.schema.tag_attribute;
        let mut names = HashMap::new();
        let mut values = Attributes::new();
        let owned = |(name, value): (&str, AttributeValue)| (name.to_owned(), value);
        let mut item = Attributes::from_iter(self.keys().map(owned));

        let condition = match self.write.condition {
            TagCondition::AbsentOrLowerOnAnItem => {
                "attribute_exists(#key) AND (attribute_not_exists(#tag) OR #tag < :tag)"
            }
            TagCondition::NoItem => "attribute_not_exists(#key)",
            TagCondition::AbsentOrLower => "attribute_not_exists(#tag) OR #tag < :tag",
            TagCondition::Lower => "#tag < :tag",
            TagCondition::Equals(_) => "#tag = :tag",
            TagCondition::Never => "attribute_exists(#tag) AND attribute_not_exists(#tag)",
        };
        // DynamoDB refuses a placeholder that no expression uses.
        for (placeholder, name) in [("#key", &self.schema.keys[0].name), ("#tag", tag_name)] {
            if condition.contains(placeholder) {
                names.insert(placeholder.to_owned(), name.clone());
            }
        }
        if let Some(operand) = self.condition_operand() {
            values.insert(":tag".into(), operand);
        }

        let update = match self.write.operation {
            Operation::Put => {
                item.extend(self.attributes().map(owned));
                None
            }
            Operation::Delete => None,
            Operation::Merge => {
                let set = self.set_clause(&mut names, &mut values);
                let remove = remove_clause(self.absent_fields(), &mut names);
                Some(format!("{set} {remove}").trim_end().into())
            }
            // Without the tag, the rest of the item belongs to other writers, and no snapshot sees
            // it.
            Operation::RemoveFields => Some(remove_clause(
                self.stored_fields().map(|field| field.name.as_str()).chain([tag_name.as_str()]),
                &mut names,
            )),
            Operation::SetTag => {
                values.insert(":lower".into(), self.tag());
                Some("SET #tag = :lower".into())
            }
        };
        let values = if values.is_empty() { None } else { Some(values) };
        Expressions { item, update, condition, names, values }
    }

    /// Returns the write as a statement, or `None` if its names or its length allow none.
    pub fn statement(self, kind: BatchKind, table: &str) -> Option<String> {
        let tag = self.schema.tag_attribute.as_str();
        let keys = self.schema.keys.iter().map(|key| key.name.as_str());
        let set = self.attribute_names().chain([tag]);
        let mut text = String::with_capacity(256);
        match kind {
            BatchKind::Insert => {
                text.extend(["INSERT INTO \"", table, "\" VALUE {"]);
                for (index, name) in keys.chain(set).enumerate() {
                    text.extend([if index == 0 { "'" } else { ",'" }, quotable(name)?, "':?"]);
                }
                text.push('}');
            }
            // PartiQL has no way to set an attribute only if it is missing.
            BatchKind::Update if self.attribute_names().any(|name| self.is_set_once(name)) => {
                return None;
            }
            BatchKind::Update => {
                text.extend(["UPDATE \"", table, "\""]);
                for name in set {
                    text.extend([" SET \"", quotable(name)?, "\"=?"]);
                }
                for name in self.absent_fields() {
                    text.extend([" REMOVE \"", quotable(name)?, "\""]);
                }
                text.push_str(" WHERE ");
                for name in keys {
                    text.extend(["\"", quotable(name)?, "\"=? AND "]);
                }
                match self.write.condition {
                    TagCondition::AbsentOrLower | TagCondition::AbsentOrLowerOnAnItem => {
                        text.extend(["(\"", tag, "\" IS MISSING OR \"", tag, "\"<?)"]);
                    }
                    TagCondition::Lower => text.extend(["\"", tag, "\"<?"]),
                    TagCondition::NoItem | TagCondition::Equals(_) | TagCondition::Never => {
                        return None;
                    }
                }
            }
        }
        (text.len() <= MAX_STATEMENT_BYTES).then_some(text)
    }

    /// Returns the statement's parameters, in the order of its question marks.
    pub fn parameters(self, kind: BatchKind) -> Vec<AttributeValue> {
        let keys = self.keys().map(|(_, value)| value);
        let set = self.attributes().map(|(_, value)| value);
        let mut values = Vec::with_capacity(self.write.item.attributes.len() + 4);
        match kind {
            BatchKind::Insert => values.extend(keys.chain(set)),
            BatchKind::Update => values.extend(set.chain(keys).chain(self.condition_operand())),
        }
        values
    }

    /// Returns whether both writes have the same statement, which then need not be built twice.
    pub fn has_statement_of(self, other: Self) -> bool {
        self.schema.index == other.schema.index
            && self.write.condition == other.write.condition
            && self.attribute_names().eq(other.attribute_names())
    }

    fn keys(self) -> impl Iterator<Item = (&'a str, AttributeValue)> {
        let keys = self.schema.keys.iter().zip(&self.write.item.key.values);
        keys.map(|(key, value)| (key.name.as_str(), attribute(value)))
    }

    fn tag(self) -> AttributeValue {
        AttributeValue::S(self.write.item.tag.as_str().into())
    }

    fn condition_operand(self) -> Option<AttributeValue> {
        match self.write.condition {
            TagCondition::AbsentOrLower
            | TagCondition::AbsentOrLowerOnAnItem
            | TagCondition::Lower => Some(self.tag()),
            TagCondition::Equals(stored) => Some(AttributeValue::S(stored.into())),
            TagCondition::NoItem | TagCondition::Never => None,
        }
    }

    fn attribute_names(self) -> impl Iterator<Item = &'a str> {
        self.write.item.attributes.iter().map(|(name, _)| name.as_ref())
    }

    /// Returns every attribute that the write sets, apart from the keys. The tag comes last.
    fn attributes(self) -> impl Iterator<Item = (&'a str, AttributeValue)> {
        let fields = self.write.item.attributes.iter();
        let fields = fields.map(|(name, value)| (name.as_ref(), attribute(value)));
        fields.chain([(self.schema.tag_attribute.as_str(), self.tag())])
    }

    fn stored_fields(self) -> impl Iterator<Item = &'a Field> {
        self.schema.fields.iter().filter(|field| field.store)
    }

    fn is_set_once(self, name: &str) -> bool {
        self.stored_fields().any(|field| field.once && field.name == name)
    }

    /// Returns the declared fields that the row lacks, which a merge removes.
    fn absent_fields(self) -> impl Iterator<Item = &'a str> {
        let names =
            self.stored_fields().filter(|field| !field.once).map(|field| field.name.as_str());
        names.filter(move |name| self.attribute_names().all(|set| set != *name))
    }

    fn set_clause(self, names: &mut HashMap<String, String>, values: &mut Attributes) -> String {
        let mut clause = String::new();
        for (index, (name, value)) in self.attributes().enumerate() {
            clause += if index == 0 { "SET " } else { "," };
            clause += &if self.is_set_once(name) {
                format!("#s{index}=if_not_exists(#s{index},:s{index})")
            } else {
                format!("#s{index}=:s{index}")
            };
            names.insert(format!("#s{index}"), name.into());
            values.insert(format!(":s{index}"), value);
        }
        clause
    }
}

fn remove_clause<'n>(
    removed: impl Iterator<Item = &'n str>,
    names: &mut HashMap<String, String>,
) -> String {
    let mut clause = String::new();
    for (index, name) in removed.enumerate() {
        clause += &format!("{}#r{index}", if index == 0 { "REMOVE " } else { "," });
        names.insert(format!("#r{index}"), name.into());
    }
    clause
}

fn quotable(name: &str) -> Option<&str> {
    name.chars()
        .all(|character| character.is_alphanumeric() || "_- ".contains(character))
        .then_some(name)
}
