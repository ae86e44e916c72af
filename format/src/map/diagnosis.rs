//! Finds all of a row's errors.
//!
//! Mapping stops at the first error. The others are looked for only when someone asks, so they are
//! not stored with a row that is set aside.

use super::{
    children::Element, key, mapper::ItemMapper, record::Mapper, row::RowInput, slot::FieldSlot,
};
use crate::{
    model::{errors::RowError, limits::ROW_ERRORS},
    read::Record,
};

impl<'a> Mapper<'a> {
    /// Returns `first`, the error with which the row was set aside, followed by the errors that the
    /// current settings find in the row's other fields.
    pub fn all_errors(self, first: RowError, record: &'a Record) -> Vec<RowError> {
        let checks = self.first_kind();
        let mut errors = vec![first];
        let mut report = |error: RowError| {
            let error = match error.failed_check() {
                Some(_) if checks.reject_unless_allowed(&error).is_ok() => return,
                _ => checks.reject_unless_allowed(&error).err().unwrap_or(error),
            };
            // The same field of two children is in two places.
            let is_known = |known: &RowError| {
                let is_a_pointer =
                    |error: &RowError| error.place().is_some_and(|place| place.starts_with('/'));
                known.field == error.field
                    && (known.column == error.column
                        || !is_a_pointer(known) && !is_a_pointer(&error))
            };
            if error.place().is_some() && errors.len() < ROW_ERRORS && !errors.iter().any(is_known)
            {
                errors.push(error);
            }
        };
        if let Ok(mut input) = checks.input(record) {
            let _ = self.for_each_kind(record, &mut input, |kind, input| {
                kind.check_each_field(input, &mut report);
                Ok(())
            });
        }
        errors
    }
}

impl<'a> ItemMapper<'a> {
    fn check_each_field(self, input: &mut RowInput<'a>, report: &mut dyn FnMut(RowError)) {
        let schema = self.schema;
        let is_delete = match self.is_delete(input) {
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
            let is_blocked = field.source.inputs().into_iter().any(|input| is_invalid[input]);
            let is_needed = !is_delete || schema.delete_dependencies.has(index);
            let slot = if is_needed && !is_blocked {
                self.resolve(index, input, &slots)
            } else {
                Ok(FieldSlot::Absent)
            };
            is_invalid.push(is_blocked || slot.is_err());
            let error = match &slot {
                Ok(slot) => match slot.typed().and_then(|typed| typed.broken_rule.as_deref()) {
                    Some(broken) => Some(input.about_field(broken.clone(), schema, index)),
                    None => self.failed_check_of(index, slot, input),
                },
                Err(error) => Some(self.with_advice(error.clone(), input, index)),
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
            && let Err(error) = self.version(&slots, input)
        {
            report(error);
        }

        if !is_delete {
            for error in input.misspelled_members(schema, &slots) {
                report(error);
            }
            let keys = if keys.len() == schema.keys.len() { keys.as_slice() } else { &[] };
            let _ = input.undeclared(schema, self.context.format, keys, |error| {
                report(error);
                Ok(())
            });
            for child in &schema.children {
                let listed =
                    self.for_each_element(child, input, |Element { mapper, input, place }| {
                        match input {
                            Ok(mut input) => mapper.check_each_field(&mut input, &mut |error| {
                                report(place.locate(error))
                            }),
                            Err(error) => report(place.locate(error)),
                        }
                        Ok(())
                    });
                listed.unwrap_or_else(&mut *report);
            }
        }
    }
}
