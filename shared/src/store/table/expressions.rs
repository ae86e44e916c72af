//! Turns a [`Write`] into DynamoDB's expressions or into a PartiQL statement. No I/O happens here.
//!
//! Values are always parameters. Names are placeholders too, except in PartiQL, which has none.
//! There, an item gets no statement at all if one of its names is not plainly safe to quote.

#[cfg(test)]
mod tests;

use std::{borrow::Cow, collections::HashMap, sync::Arc};

use aws_sdk_dynamodb::types::AttributeValue::{self, S, Ss};
use forebay_format::{
    map::{Action, rank_entry::NameSet},
    schema::ItemSchema,
};

use super::{
    ranked_item::{COMPACTED, MAX_ENTRIES},
    write::{Edit, Operation, TagCondition, Write},
};
use crate::store::attributes::{Attributes, attribute, number};

const MAX_STATEMENT_BYTES: usize = 8192;

/// A patch is the newest row of an item that has a lower tag, and has or has room for its entry.
const NEWEST_PATCH: &str = "#tag < :tag AND (contains(#ids, :id) OR size(#ids) < :room)";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum BatchKind {
    /// An `INSERT` fails if the item exists.
    Insert,
    /// An `UPDATE` merges or patches under the write's condition, and fails if the item does not exist.
    Update,
}

/// The parameters of one `PutItem`, `UpdateItem` or `DeleteItem` call.
#[derive(Default)]
pub struct Expressions {
    /// This is the whole item for a put, and its key otherwise.
    pub item: Attributes,
    pub update: Option<String>,
    pub condition: String,
    pub names: HashMap<String, String>,
    pub values: Attributes,
}

/// Builds the text and the parameters of one write.
pub struct ExpressionBuilder<'a> {
    schema: &'a ItemSchema,
    pub write: Write<'a>,
    /// These are the names of a patch's row.
    names: Option<Arc<NameSet>>,
}

impl<'a> ExpressionBuilder<'a> {
    pub fn of(write: Write<'a>) -> Self {
        let is_patch = matches!(write.operation, Operation::Patch);
        let names = is_patch.then(|| Arc::new(NameSet::of(write.item)));
        Self { schema: write.item.key.kind, write, names }
    }

    /// Returns the builder of another write if that has the same statement, which then need not be
    /// built twice.
    pub fn alike(&self, write: Write<'a>) -> Option<Self> {
        let (ours, theirs) = (self.write.item, write.item);
        let is_alike = self.schema.index == theirs.key.kind.index
            && self.write.condition == write.condition
            && ours.removed == theirs.removed
            && self.attribute_names().eq(theirs.attributes.iter().map(|(name, _)| name));
        is_alike.then(|| Self { schema: self.schema, write, names: self.names.clone() })
    }

    pub fn expressions(&self) -> Expressions {
        let owned = |(name, value): (&str, AttributeValue)| (name.to_owned(), value);
        let mut built =
            Expressions { item: self.keys().map(owned).collect(), ..Expressions::default() };
        self.add_condition(&mut built);

        let tag = (self.schema.tag_attribute.clone(), self.tag());
        let mut set = Vec::new();
        let mut remove = Vec::from_iter(self.removed_names());
        match self.write.operation {
            Operation::Put => built.item.extend(self.attributes().map(owned).chain([tag])),
            Operation::Delete | Operation::Edit(Edit { deletes_the_item: true, .. }) => {}
            Operation::Merge | Operation::Patch => {
                set.extend(self.attributes().map(owned).chain([tag]));
                set.extend(
                    self.names
                        .iter()
                        .map(|names| (self.schema.entry_attribute(&names.id), self.entry(names))),
                );
            }
            Operation::Edit(edit) => {
                let chosen = edit.set.iter().map(|at| &self.write.item.attributes[*at]);
                set.extend(chosen.map(|(name, value)| (name.to_string(), attribute(value))));
                set.extend(edit.ranks.set.iter().cloned());
                remove.extend(edit.remove.iter().chain(&edit.ranks.remove).map(Cow::from));
            }
            // Without the tag, the rest of the item belongs to other writers, and no snapshot sees it.
            Operation::RemoveFields => remove.push(tag.0.into()),
            Operation::SetTag => set.push(tag),
        }
        self.add_update(&mut built, set, &remove);
        built
    }

    fn add_condition(&self, built: &mut Expressions) {
        let schema = self.schema;
        let lower = if self.names.is_some() { NEWEST_PATCH } else { "#tag < :tag" };
        let mut condition = match self.write.condition {
            TagCondition::AbsentOrLower => format!("attribute_not_exists(#tag) OR {lower}"),
            TagCondition::AbsentOrLowerOnAnItem => {
                format!("attribute_exists(#key) AND (attribute_not_exists(#tag) OR {lower})")
            }
            TagCondition::Lower => lower.into(),
            TagCondition::NoItem => "attribute_not_exists(#key)".into(),
            TagCondition::Absent => "attribute_exists(#key) AND attribute_not_exists(#tag)".into(),
            TagCondition::Equals(_) => "#tag = :tag".into(),
            TagCondition::Never => "attribute_exists(#tag) AND attribute_not_exists(#tag)".into(),
        };
        if let Operation::Edit(Edit { stored, .. }) = self.write.operation {
            built.names.insert("#ranks".into(), schema.entry_attribute(COMPACTED));
            condition += match &stored.compacted {
                Some(_) => " AND #ranks = :ranks",
                None => " AND attribute_not_exists(#ranks)",
            };
            built.values.extend(stored.compacted.clone().map(|text| (":ranks".into(), S(text))));
            // What a delete removes depends on which other datasets have a tag in the item.
            for (index, tag) in schema
                .sharing
                .tags
                .iter()
                .enumerate()
                .filter(|_| self.write.item.action != Action::Upsert)
            {
                let test = if stored.names.contains(tag) {
                    "attribute_exists"
                } else {
                    "attribute_not_exists"
                };
                condition += &format!(" AND {test}(#other{index})");
                built.names.insert(format!("#other{index}"), tag.clone());
            }
        }

        // DynamoDB refuses a placeholder that no expression uses.
        for (placeholder, name) in [("#key", &schema.keys[0].name), ("#tag", &schema.tag_attribute)]
        {
            if condition.contains(placeholder) {
                built.names.insert(placeholder.into(), name.clone());
            }
        }
        built.values.extend(self.condition_operand().map(|operand| (":tag".into(), operand)));
        if let Some(names) = self.names.as_ref().filter(|_| condition.contains(":id")) {
            built.values.insert(":id".into(), S(names.id.clone()));
            built.values.insert(":room".into(), number(MAX_ENTRIES));
        }
        built.condition = condition;
    }

    fn add_update(
        &self,
        built: &mut Expressions,
        set: Vec<(String, AttributeValue)>,
        remove: &[Cow<'_, str>],
    ) {
        let mut update = String::new();
        for (index, (name, value)) in set.into_iter().enumerate() {
            update += if index == 0 { "SET " } else { "," };
            update += &if self.schema.is_set_once(&name) {
                format!("#s{index}=if_not_exists(#s{index},:s{index})")
            } else {
                format!("#s{index}=:s{index}")
            };
            built.names.insert(format!("#s{index}"), name);
            built.values.insert(format!(":s{index}"), value);
        }
        for (index, name) in remove.iter().enumerate() {
            update += &format!("{}#r{index}", if index == 0 { " REMOVE " } else { "," });
            built.names.insert(format!("#r{index}"), name.to_string());
        }
        if let Some(names) = &self.names {
            update += " ADD #ids :ids";
            built.names.insert("#ids".into(), self.schema.entry_ids_attribute());
            built.values.insert(":ids".into(), Ss(vec![names.id.clone()]));
        }
        built.update = (!update.is_empty()).then(|| update.trim_start().into());
    }

    /// Returns the write as a statement, or `None` if its names or its length allow none.
    pub fn statement(&self, kind: BatchKind, table: &str) -> Option<String> {
        let schema = self.schema;
        let tag = schema.tag_attribute.as_str();
        let keys = schema.keys.iter().map(|key| key.name.as_str());
        let entry = self.names.as_ref().map(|names| schema.entry_attribute(&names.id));
        let ids = self.names.as_ref().map(|_| schema.entry_ids_attribute());
        let set = self.attribute_names().chain([tag]).chain(entry.as_deref());
        let mut text = String::with_capacity(256);
        match kind {
            BatchKind::Insert => {
                text.extend(["INSERT INTO \"", table, "\" VALUE {"]);
                for (index, name) in keys.chain(set).chain(ids.as_deref()).enumerate() {
                    text.extend([if index == 0 { "'" } else { ",'" }, quotable(name)?, "':?"]);
                }
                text.push('}');
            }
            // PartiQL has no way to set an attribute only if it is missing.
            BatchKind::Update if self.attribute_names().any(|name| schema.is_set_once(name)) => {
                return None;
            }
            BatchKind::Update => {
                text.extend(["UPDATE \"", table, "\""]);
                for name in set {
                    text.extend([" SET \"", quotable(name)?, "\"=?"]);
                }
                for name in self.removed_names() {
                    text.extend([" REMOVE \"", quotable(&name)?, "\""]);
                }
                text.push_str(" WHERE ");
                for name in keys {
                    text.extend(["\"", quotable(name)?, "\"=? AND "]);
                }
                match (self.write.condition, &ids) {
                    (
                        TagCondition::NoItem
                        | TagCondition::Absent
                        | TagCondition::Equals(_)
                        | TagCondition::Never,
                        _,
                    ) => {
                        return None;
                    }
                    // A statement only replaces an entry, so it need not count them.
                    (_, Some(ids)) => {
                        text.extend(["\"", tag, "\"<? AND contains(\"", ids, "\",?)"])
                    }
                    (TagCondition::Lower, None) => text.extend(["\"", tag, "\"<?"]),
                    (_, None) => text.extend(["(\"", tag, "\" IS MISSING OR \"", tag, "\"<?)"]),
                }
            }
        }
        (text.len() <= MAX_STATEMENT_BYTES).then_some(text)
    }

    /// Returns the statement's parameters, in the order of its question marks.
    pub fn parameters(&self, kind: BatchKind) -> Vec<AttributeValue> {
        let keys = self.keys().map(|(_, value)| value);
        let entry = self.names.as_ref().map(|names| self.entry(names));
        let set = self.attributes().map(|(_, value)| value).chain([self.tag()]).chain(entry);
        let id = self.names.as_ref().map(|names| names.id.clone());
        let mut values = Vec::with_capacity(self.write.item.attributes.len() + 6);
        match kind {
            BatchKind::Insert => values.extend(keys.chain(set).chain(id.map(|id| Ss(vec![id])))),
            BatchKind::Update => {
                values.extend(set.chain(keys).chain(self.condition_operand()).chain(id.map(S)))
            }
        }
        values
    }

    fn keys(&self) -> impl Iterator<Item = (&'a str, AttributeValue)> + use<'a> {
        let keys = self.schema.keys.iter().zip(&self.write.item.key.values);
        keys.map(|(key, value)| (key.name.as_str(), attribute(value)))
    }

    fn tag(&self) -> AttributeValue {
        S(self.write.item.tag.as_str().into())
    }

    fn entry(&self, names: &NameSet) -> AttributeValue {
        S(names.entry(&self.write.item.tag))
    }

    fn condition_operand(&self) -> Option<AttributeValue> {
        match self.write.condition {
            TagCondition::AbsentOrLower
            | TagCondition::AbsentOrLowerOnAnItem
            | TagCondition::Lower => Some(self.tag()),
            TagCondition::Equals(stored) => Some(S(stored.into())),
            TagCondition::NoItem | TagCondition::Absent | TagCondition::Never => None,
        }
    }

    fn attribute_names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.write.item.attributes.iter().map(|(name, _)| name.as_ref())
    }

    fn attributes(&self) -> impl Iterator<Item = (&'a str, AttributeValue)> + use<'a> {
        self.write.item.attributes.iter().map(|(name, value)| (name.as_ref(), attribute(value)))
    }

    /// Returns the attributes that the operation removes by itself. A write that gives the whole item one
    /// rank also removes the ids of a patch's entries, which then no longer count.
    fn removed_names(&self) -> impl Iterator<Item = Cow<'a, str>> {
        let (item, operation) = (self.write.item, self.write.operation);
        let stored = self.schema.fields.iter().filter(move |field| {
            field.store
                && match operation {
                    Operation::Merge => {
                        !field.once && self.attribute_names().all(|set| set != field.name)
                    }
                    _ => matches!(operation, Operation::RemoveFields),
                }
        });
        let nulls = item.removed.iter().filter(move |_| matches!(operation, Operation::Patch));
        let has_one_rank =
            matches!(operation, Operation::Merge | Operation::RemoveFields | Operation::SetTag);
        let ids = has_one_rank.then(|| Cow::from(self.schema.entry_ids_attribute()));
        stored
            .map(|field| Cow::from(&field.name))
            .chain(nulls.map(|name| Cow::from(&**name)))
            .chain(ids)
    }
}

fn quotable(name: &str) -> Option<&str> {
    name.chars()
        .all(|character| character.is_alphanumeric() || "_-: ".contains(character))
        .then_some(name)
}
