//! The types that describe how one dataset's records become items.
//!
//! The `settings` module builds and checks these values, and the `map` module evaluates them.

mod condition;
mod field;
mod item;
mod names;
mod needs;
mod steps;
pub mod template;

use std::collections::BTreeMap;

use crate::{
    model::{
        ids::SenderName,
        warnings::{Allowed, WarningCode},
    },
    read::WRAPPERS,
    value::{json::to_json, number::DecimalSeparator},
};
pub use condition::{Condition, FieldTest, TestKind};
pub use field::{Field, KeyType, Kind, MapMember, MapSource, Meta, Path, Source};
pub use item::{ChildKind, ItemSchema, Key, Only, Sharing, UnknownFields, WriteMode};
pub use names::{InputRole, NameIndex, PathRef};
pub use needs::Dependencies;
pub use steps::{Case, RuleArgument, Rules, Steps};

/// The kinds of item of one dataset, and what applies to all of them.
#[derive(Debug)]
pub struct Schema {
    /// These are the kinds that are not children, in the order of the settings. A dataset that lists
    /// no kinds has one, which has no name.
    pub kinds: Vec<ItemSchema>,
    pub decimal_separator: Option<DecimalSeparator>,
    /// These override `decimal_separator` for the senders that have their own setting.
    pub decimal_separators: BTreeMap<SenderName, DecimalSeparator>,
    pub ignored_warnings: Vec<WarningCode>,
}

impl Schema {
    /// Returns the first kind, which is the only one in a dataset that takes snapshots.
    pub fn first_kind(&self) -> &ItemSchema {
        &self.kinds[0]
    }

    /// Returns every kind, each followed by its children.
    pub fn all_kinds(&self) -> impl Iterator<Item = &ItemSchema> + Send {
        self.kinds.iter().flat_map(ItemSchema::with_children)
    }

    /// Returns the first kind in each of the dataset's tables. The others there have the same keys.
    pub fn one_kind_per_table(&self) -> Vec<&ItemSchema> {
        let mut firsts = Vec::<&ItemSchema>::new();
        for kind in &self.kinds {
            if firsts.iter().all(|first| first.table != kind.table) {
                firsts.push(kind);
            }
        }
        firsts
    }

    /// Sends the items of every kind to this table. The kinds must all have had one table before.
    pub fn move_to_table(&mut self, table: &str) {
        for kind in &mut self.kinds {
            kind.table = Some(table.into());
            for child in &mut kind.children {
                child.schema.table = Some(table.into());
            }
        }
    }

    /// Returns the alternative names of one column that every CSV file of this dataset must have.
    /// The parser uses them to tell the header from a title. They are frozen in each payload's S3
    /// metadata, so they must be short.
    pub fn key_names(&self) -> Vec<String> {
        let is_usable = |names: &Vec<String>| {
            names[0].len() <= 64
                && to_json(&&names[1..]).len() <= 128
                && self.kinds.iter().all(|kind| kind.required_columns().any(|own| own == *names))
        };
        self.first_kind().required_columns().find(is_usable).unwrap_or_default()
    }

    /// Returns whether the dataset can find its keys in an export's lines as they are. Only then could
    /// reading those lines as DynamoDB JSON change what it stores.
    pub fn reads_typed_json(&self) -> bool {
        let in_keys = self.kinds.iter().flat_map(|kind| {
            let fields = kind.fields.iter().enumerate();
            fields.filter(|(index, _)| kind.key_dependencies.has(*index)).map(|(_, field)| field)
        });
        let mut paths = in_keys.flat_map(Field::paths).peekable();
        paths.peek().is_none() || paths.any(|path| WRAPPERS.contains(&path.top.as_str()))
    }

    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        self.all_kinds().flat_map(|kind| &kind.fields)
    }

    /// Returns the names of the HTTP headers that fields read, in lower case. A name may repeat.
    pub fn headers(&self) -> impl Iterator<Item = &str> {
        self.fields().filter_map(|field| match &field.source {
            Source::Header(name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// Returns the fields that read the named column.
    pub fn fields_of_column(&self, name: &str) -> impl Iterator<Item = &Field> {
        self.kinds.iter().flat_map(move |kind| {
            kind.names.column_readers(name).iter().map(|reader| &kind.fields[reader.field])
        })
    }

    /// Returns the separator for a sender's request. An added sender's setting is stored with the
    /// request, and is given as `of_request`.
    pub fn decimal_separator_of(
        &self,
        sender: &SenderName,
        of_request: Option<DecimalSeparator>,
    ) -> Option<DecimalSeparator> {
        self.decimal_separators.get(sender).copied().or(of_request).or(self.decimal_separator)
    }

    /// Returns the checks that the settings always allow, together with those allowed `once`.
    pub fn allowed_checks<'a>(&'a self, once: &'a [WarningCode]) -> Allowed<'a> {
        Allowed { always: &self.ignored_warnings, once }
    }

    /// Returns whether several rows with one key are changes, which rank by their order or by their
    /// own versions. If they are not, a table or a snapshot should have one row for each key.
    pub fn takes_changes(&self) -> bool {
        self.kinds.iter().any(ItemSchema::takes_changes)
    }

    pub fn has_deletes(&self) -> bool {
        self.kinds.iter().any(|kind| kind.delete_when.is_some())
    }

    pub fn has_versions(&self) -> bool {
        self.kinds.iter().any(|kind| !kind.version.is_empty())
    }

    pub fn has_skip_when(&self) -> bool {
        self.first_kind().skip_when.is_some()
    }
}
