//! How one dataset's records become items: its keys and fields, as `config` has checked them.

pub mod template;

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    map::{condition::Condition, steps::Steps},
    model::{
        ids::SenderName,
        warnings::{Allowed, WarningCode},
    },
    read::folded,
    value::{json::to_json, number::DecimalSeparator, time::TimeRules},
};
use template::Template;

#[derive(Debug)]
pub struct Schema {
    /// The partition key, then the sort key if the table has one.
    pub keys: Vec<Key>,
    /// Each comes after those that its template reads.
    pub fields: Vec<Field>,
    pub names: Names,
    /// Indexes into `fields`, in the order in which they are compared.
    pub version: Vec<usize>,
    pub skip_when: Option<Condition>,
    pub delete_when: Option<Condition>,
    /// What the keys are built from, and that with the version, which is all that a delete needs.
    pub key_needs: Needs,
    pub delete_needs: Needs,
    pub unknown_fields: UnknownFields,
    pub null_values: Vec<String>,
    pub decimal_separator: Option<DecimalSeparator>,
    /// Those of the senders that have their own.
    pub decimal_separators: BTreeMap<SenderName, DecimalSeparator>,
    pub tag_attribute: String,
    pub ignored_warnings: Vec<WarningCode>,
}

impl Schema {
    /// The names of a column that every CSV of this dataset must have, which tells its header from
    /// a title. They are pinned in each payload's S3 metadata, so they must be short.
    pub fn key_names(&self) -> Vec<String> {
        let required = self.fields.iter().filter(|field| field.required && field.default.is_none());
        // A file of deletes need have no other columns.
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

    /// Those that fields read, in lower case.
    pub fn headers(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().filter_map(|field| match &field.source {
            Source::Header(name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// The fields that read a column.
    pub fn fields_of_column(&self, name: &str) -> impl Iterator<Item = &Field> {
        self.names.column_readers(name).iter().map(|reader| &self.fields[reader.field])
    }

    pub fn decimal_separator_of(&self, sender: &SenderName) -> Option<DecimalSeparator> {
        self.decimal_separators.get(sender).copied().or(self.decimal_separator)
    }

    /// The checks that are lifted for good, and those that are lifted `once`.
    pub fn allowing<'a>(&'a self, once: &'a [WarningCode]) -> Allowed<'a> {
        Allowed { always: &self.ignored_warnings, once }
    }

    /// Whether rows of one key are changes that rank by their order or by a version of their own.
    /// Otherwise a table or a snapshot has one row for each key.
    pub fn takes_changes(&self) -> bool {
        let version = Needs::of(self.version.iter().copied(), &self.fields);
        self.delete_when.is_some()
            || version.fields(&self.fields).any(|field| !field.paths().is_empty())
    }
}

/// Some of a schema's fields, with all those that they are built from.
#[derive(Debug)]
pub struct Needs(BTreeSet<usize>);

impl Needs {
    pub fn of(wanted: impl IntoIterator<Item = usize>, fields: &[Field]) -> Self {
        let (mut all, mut open) = (BTreeSet::new(), Vec::from_iter(wanted));
        while let Some(index) = open.pop() {
            if let (true, Source::Template(template)) = (all.insert(index), &fields[index].source) {
                open.extend(template.inputs());
            }
        }
        Self(all)
    }

    pub fn has(&self, index: usize) -> bool {
        self.0.contains(&index)
    }

    pub fn fields<'f>(&self, fields: &'f [Field]) -> impl Iterator<Item = &'f Field> {
        self.0.iter().map(|index| &fields[*index])
    }
}

/// Finds fields by name, so that no member of a record is compared with each of them.
#[derive(Debug, Default)]
pub struct Names {
    of_fields: BTreeSet<String>,
    /// The fields that read a top-level name, by its exact and by its folded spelling.
    exact: BTreeMap<String, Vec<Reader>>,
    folded: BTreeMap<String, Vec<Reader>>,
}

/// One path of one field.
#[derive(Debug, Clone, Copy)]
pub struct Reader {
    pub field: usize,
    /// Among the field's paths.
    pub position: usize,
    /// It reads the member itself, and nothing inside it.
    pub is_whole: bool,
}

/// What a record's member or column is to the fields.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    /// A field is read from it, or takes its name.
    Field,
    /// A field is read from inside it.
    HoldsField,
    Unread,
}

impl Names {
    pub fn of(fields: &[Field]) -> Self {
        let mut names = Self::default();
        for (index, field) in fields.iter().enumerate() {
            names.of_fields.insert(field.name.clone());
            for (position, Path { top, steps }) in field.paths().iter().enumerate() {
                let reader = Reader { field: index, position, is_whole: steps.is_empty() };
                names.exact.entry(top.clone()).or_default().push(reader);
                names.folded.entry(folded(top)).or_default().push(reader);
            }
        }
        names
    }

    pub fn member_readers(&self, name: &str) -> &[Reader] {
        self.exact.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn column_readers(&self, name: &str) -> &[Reader] {
        self.folded.get(&folded(name)).map_or(&[], Vec::as_slice)
    }

    pub fn role(&self, name: &str, readers: &[Reader]) -> Role {
        let is_read = readers.iter().any(|reader| reader.is_whole);
        match readers {
            _ if is_read || self.of_fields.contains(name) => Role::Field,
            [] => Role::Unread,
            _ => Role::HoldsField,
        }
    }
}

#[derive(Debug)]
pub struct Key {
    pub name: String,
    pub kind: KeyType,
    pub template: Template,
}

#[derive(Debug, Clone, Copy, PartialEq, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KeyType {
    #[default]
    String,
    Number,
}

#[derive(Debug)]
pub struct Field {
    pub name: String,
    pub kind: Kind,
    pub source: Source,
    pub steps: Option<Box<Steps>>,
    pub required: bool,
    pub default: Option<Box<RawValue>>,
    pub store: bool,
    /// These replace the dataset's.
    pub null_values: Option<Vec<String>>,
    /// This sign may stand before or after a number.
    pub currency: Option<String>,
    /// A number may have leading zeros.
    pub zero_padded: bool,
    /// Its template's text ends up in a key, so it keeps to the rules of a key's template.
    pub builds_key: bool,
    /// The type of the key that its value is spelled in. A string key counts before a number key.
    pub in_key: Option<KeyType>,
}

impl Field {
    pub fn is_text(&self) -> bool {
        matches!(self.kind, Kind::String | Kind::Json)
    }

    pub fn is_undeclared(&self) -> bool {
        matches!(self.kind, Kind::Undeclared)
    }

    pub fn heeds_null_values(&self) -> bool {
        !self.is_undeclared() && !matches!(self.source, Source::Template(_) | Source::Meta(_))
    }

    /// Where in a record it is looked for.
    pub fn paths(&self) -> &[Path] {
        match &self.source {
            Source::Record(paths) => paths,
            _ => &[],
        }
    }
}

#[derive(Debug)]
pub enum Kind {
    String,
    Number,
    Integer,
    Boolean,
    Timestamp(TimeRules),
    Date(TimeRules),
    Json,
    /// Named by a template or by `version` only, so it keeps its JSON type.
    Undeclared,
}

/// A top-level member of a record, and the steps inside it.
#[derive(Debug, PartialEq)]
pub struct Path {
    pub top: String,
    pub steps: Vec<String>,
}

#[derive(Debug)]
pub enum Source {
    /// The first of these that is present. There is at least one.
    Record(Vec<Path>),
    Envelope(Vec<String>),
    Param(String),
    Header(String),
    Meta(Meta),
    Template(Template),
}

#[derive(Debug, Clone, Copy, PartialEq, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum UnknownFields {
    #[default]
    Keep,
    Drop,
    Reject,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Meta {
    Sender,
    ReceivedAt,
    RequestId,
}
