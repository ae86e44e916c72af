//! The index from the names in a record to the fields that read them.

use std::collections::{BTreeMap, BTreeSet};

use super::field::{Field, Path};
use crate::read::folded;

/// Finds fields by name, so that a record's members need not be compared with every field.
#[derive(Debug, Default)]
pub struct NameIndex {
    /// These are the names of the fields themselves.
    of_fields: BTreeSet<String>,
    /// These are the paths that start at each top-level name. JSON members are looked up here.
    exact: BTreeMap<String, Vec<PathRef>>,
    /// These are the paths by their [`folded`] top-level names. Columns are looked up here.
    folded: BTreeMap<String, Vec<PathRef>>,
}

/// Identifies one path of one field.
#[derive(Debug, Clone, Copy)]
pub struct PathRef {
    pub field: usize,
    /// This is the path's position among the field's paths.
    pub position: usize,
    /// The path reads the top-level member itself, and not a value inside the member.
    pub is_whole: bool,
}

/// How the fields use one of a record's members or columns.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum InputRole {
    /// A field reads the member, or has the member's name.
    Field,
    /// A field reads a value inside the member.
    HoldsField,
    Unread,
}

impl NameIndex {
    pub fn of(fields: &[Field]) -> Self {
        let mut names = Self::default();
        for (index, field) in fields.iter().enumerate() {
            names.of_fields.insert(field.name.clone());
            for (position, Path { top, steps }) in field.paths().iter().enumerate() {
                let reader = PathRef { field: index, position, is_whole: steps.is_empty() };
                names.exact.entry(top.clone()).or_default().push(reader);
                names.folded.entry(folded(top)).or_default().push(reader);
            }
        }
        names
    }

    pub fn member_readers(&self, name: &str) -> &[PathRef] {
        self.exact.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn column_readers(&self, name: &str) -> &[PathRef] {
        self.folded.get(&folded(name)).map_or(&[], Vec::as_slice)
    }

    pub fn role(&self, name: &str, readers: &[PathRef]) -> InputRole {
        let is_read = readers.iter().any(|reader| reader.is_whole);
        match readers {
            _ if is_read || self.of_fields.contains(name) => InputRole::Field,
            [] => InputRole::Unread,
            _ => InputRole::HoldsField,
        }
    }
}
