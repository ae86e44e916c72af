//! The types that describe how one dataset's records become items.
//!
//! The `settings` module builds and checks these values, and the `map` module evaluates them.

mod condition;
mod field;
mod names;
mod needs;
mod steps;
pub mod template;

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{
    model::{
        ids::SenderName,
        warnings::{Allowed, WarningCode},
    },
    value::{json::to_json, number::DecimalSeparator},
};
pub use condition::{Condition, FieldTest, TestKind};
pub use field::{Field, KeyType, Kind, Meta, Path, Source};
pub use names::{InputRole, NameIndex, PathRef};
pub use needs::Dependencies;
pub use steps::{RuleArgument, Rules, Steps};
use template::Template;

/// The keys, fields and conditions of one dataset.
#[derive(Debug)]
pub struct Schema {
    /// This holds the partition key, and then the sort key if the table has one.
    pub keys: Vec<Key>,
    /// Each field comes after the fields that its template reads.
    pub fields: Vec<Field>,
    pub names: NameIndex,
    /// These are the indexes of the version's fields, in the order in which they are compared.
    pub version: Vec<usize>,
    pub skip_when: Option<Condition>,
    pub delete_when: Option<Condition>,
    /// These are the fields that the keys are built from.
    pub key_dependencies: Dependencies,
    /// These are the fields that the keys and the version are built from. A delete reads no others.
    pub delete_dependencies: Dependencies,
    pub unknown_fields: UnknownFields,
    pub null_values: Vec<String>,
    pub decimal_separator: Option<DecimalSeparator>,
    /// These override `decimal_separator` for the senders that have their own setting.
    pub decimal_separators: BTreeMap<SenderName, DecimalSeparator>,
    /// This is the name of the attribute that holds an item's tag.
    pub tag_attribute: String,
    pub ignored_warnings: Vec<WarningCode>,
}

impl Schema {
    /// Returns the alternative names of one column that every CSV file of this dataset must have.
    /// The parser uses them to tell the header from a title. They are frozen in each payload's S3
    /// metadata, so they must be short.
    pub fn key_names(&self) -> Vec<String> {
        let required = self.fields.iter().filter(|field| field.required && field.default.is_none());
        // A file that holds only deletes may lack every column that is not in the key.
        let required =
            required.filter(|field| self.delete_when.is_none() || field.in_key.is_some());
        let mut columns = required.filter_map(|field| match &field.source {
            Source::Record(paths) => {
                Some(Vec::from_iter(paths.iter().map(|path| path.top.clone())))
            }
            _ => None,
        });
        let is_short =
            |names: &Vec<String>| names[0].len() <= 64 && to_json(&&names[1..]).len() <= 128;
        columns.find(is_short).unwrap_or_default()
    }

    /// Returns the names of the HTTP headers that fields read, in lower case.
    pub fn headers(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().filter_map(|field| match &field.source {
            Source::Header(name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// Returns the fields that read the named column.
    pub fn fields_of_column(&self, name: &str) -> impl Iterator<Item = &Field> {
        self.names.column_readers(name).iter().map(|reader| &self.fields[reader.field])
    }

    pub fn decimal_separator_of(&self, sender: &SenderName) -> Option<DecimalSeparator> {
        self.decimal_separators.get(sender).copied().or(self.decimal_separator)
    }

    /// Returns the checks that the settings always allow, together with those allowed `once`.
    pub fn allowed_checks<'a>(&'a self, once: &'a [WarningCode]) -> Allowed<'a> {
        Allowed { always: &self.ignored_warnings, once }
    }

    /// Returns whether several rows with one key are changes, which rank by their order or by their
    /// own versions. If they are not, a table or a snapshot should have one row for each key.
    pub fn takes_changes(&self) -> bool {
        let version = Dependencies::of(self.version.iter().copied(), &self.fields);
        self.delete_when.is_some()
            || version.fields(&self.fields).any(|field| !field.paths().is_empty())
    }
}

/// A key attribute of the table, and the template that builds its value.
#[derive(Debug)]
pub struct Key {
    pub name: String,
    pub kind: KeyType,
    pub template: Template,
}

/// What happens to a member or a column that no field reads.
#[derive(Debug, Clone, Copy, PartialEq, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum UnknownFields {
    #[default]
    Keep,
    Drop,
    Reject,
}
