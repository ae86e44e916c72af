//! The index from the names in a record to the fields that read them.

use std::collections::{BTreeMap, BTreeSet};

use super::field::{Field, Path};
use crate::read::folded;

/// Finds fields by name, so that a record's members need not be compared with every field.
#[derive(Debug, Default)]
pub struct NameIndex {
    /// These are the names of the fields themselves, and of the lists that become children.
    of_fields: BTreeSet<String>,
    /// These members have a list inside them that becomes children.
    holding_lists: BTreeSet<String>,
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
    /// Indexes the names at the top of a record.
    pub fn of(fields: &[Field]) -> Self {
        let mut names = Self::default();
        for (index, field) in fields.iter().enumerate() {
            names.of_fields.insert(field.name.clone());
            for (position, Path { top, steps }) in field.paths().iter().enumerate() {
                names.add(top, PathRef { field: index, position, is_whole: steps.is_empty() });
            }
        }
        names
    }

    /// Indexes the names in the object that `record` points to. A member there is kept even if a
    /// setting names it, or if a field that is not stored has its name and reads something else.
    pub fn inside(record: &Path, fields: &[Field]) -> Self {
        let mut names = Self::default();
        for (index, field) in fields.iter().enumerate() {
            if field.store {
                names.of_fields.insert(field.name.clone());
            }
            for (position, path) in field.paths().iter().enumerate() {
                if let Some(Path { top, steps }) = path.inside(record) {
                    let is_whole = steps.is_empty() && !field.is_undeclared();
                    names.add(&top, PathRef { field: index, position, is_whole });
                }
            }
        }
        names
    }

    fn add(&mut self, name: &str, reader: PathRef) {
        self.exact.entry(name.into()).or_default().push(reader);
        self.folded.entry(folded(name)).or_default().push(reader);
    }

    /// Notes a list whose elements become children, so that the parent does not store it too.
    pub fn add_list(&mut self, Path { top, steps }: Path) {
        let names = if steps.is_empty() { &mut self.of_fields } else { &mut self.holding_lists };
        names.insert(top);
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
            [] if !self.holding_lists.contains(name) => InputRole::Unread,
            _ => InputRole::HoldsField,
        }
    }
}
