//! Finds all of a row's errors.
//!
//! Mapping stops at the first error. The others are looked for only when someone asks, so they are
//! not stored with a row that is set aside.

use super::{key, mapper::Mapper, row::RowInput, slot::FieldSlot};
use crate::{
    model::{errors::RowError, limits::ROW_ERRORS},
    read::Record,
    schema::Source,
};

impl<'a> Mapper<'a> {
    /// Returns `first`, the error with which the row was set aside, followed by the errors that the
    /// current settings find in the row's other fields.
    pub fn all_errors(self, first: RowError, record: &'a Record) -> Vec<RowError> {
        let mut errors = vec![first];
        let mut report = |error: RowError| {
            let error = match error.failed_check() {
                Some(_) if self.reject_unless_allowed(&error).is_ok() => return,
                _ => self.reject_unless_allowed(&error).err().unwrap_or(error),
            };
            let is_new =
                error.field.is_some() && errors.iter().all(|known| known.field != error.field);
            if is_new && errors.len() < ROW_ERRORS {
                errors.push(error);
            }
        };
        if let Ok(input) = RowInput::of(self.schema, self.context, record) {
            self.check_each_field(input, &mut report);
        }
        errors
    }

    fn check_each_field(self, mut input: RowInput<'a>, report: &mut impl FnMut(RowError)) {
        let schema = self.schema;
        let is_delete = match self.is_delete(&mut input) {
            Ok(is_delete) => is_delete,
            Err(error) => {
                report(error);
                false
            }
        };

        // A field that is built from an invalid field reports no error of its own.
        let mut slots = Vec::new();
        let mut is_invalid = Vec::new();
        for (index, field) in schema.fields.iter().enumerate() {
            let is_blocked = match &field.source {
                Source::Template(template) => template.inputs().any(|input| is_invalid[input]),
                _ => false,
            };
            let is_needed = !is_delete || schema.delete_dependencies.has(index);
            let slot = if is_needed && !is_blocked {
                self.resolve(index, &mut input, &slots)
            } else {
                Ok(FieldSlot::Absent)
            };
            is_invalid.push(is_blocked || slot.is_err());
            let error = match &slot {
                Ok(slot) => match slot.typed().and_then(|typed| typed.broken_rule.as_deref()) {
                    Some(broken) => Some(input.about_field(broken.clone(), schema, index)),
                    None => self.failed_check_of(index, slot, &input),
                },
                Err(error) => Some(self.with_advice(error.clone(), &input, index)),
            };
            if let Some(error) = error {
                report(error);
            }
            slots.push(slot.unwrap_or(FieldSlot::Absent));
        }

        let is_valid = |index: usize| !is_invalid[index];
        let mut keys = Vec::new();
        for (index, key) in schema.keys.iter().enumerate() {
            if key.template.inputs().all(is_valid) {
                match key::build(schema, index, &slots) {
                    Ok(value) => keys.push(value),
                    Err(error) => report(error),
                }
            }
        }
        if schema.version.iter().copied().all(is_valid)
            && let Err(error) = self.version(&slots, &input)
        {
            report(error);
        }

        if !is_delete {
            for error in input.misspelled_members(schema, &slots) {
                report(error);
            }
            let keys = if keys.len() == schema.keys.len() { keys.as_slice() } else { &[] };
            let _ = input.into_undeclared(schema, keys, |error| {
                report(error);
                Ok(())
            });
        }
    }
}
