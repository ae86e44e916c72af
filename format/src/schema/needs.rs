//! The set of fields that must be read in order to compute some other fields.

use std::collections::BTreeSet;

use super::field::Field;

/// The indexes of some fields, and of all the fields that they are built from, directly or not.
#[derive(Debug)]
pub struct Dependencies(BTreeSet<usize>);

impl Dependencies {
    pub fn of(wanted: impl IntoIterator<Item = usize>, fields: &[Field]) -> Self {
        let mut all = BTreeSet::new();
        let mut pending = Vec::from_iter(wanted);
        while let Some(index) = pending.pop() {
            if all.insert(index) {
                pending.extend(fields[index].source.inputs());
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
