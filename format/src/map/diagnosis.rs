//! All that is wrong with a row. Mapping stops at the first error, so the rest are looked for only
//! when someone asks, and take no room beside a kept row.

use super::{Mapper, key, row::Row, slot::Slot};
use crate::{
    model::{codes::RowError, limits::ROW_ERRORS},
    read::Record,
    schema::Source,
};

impl<'a> Mapper<'a> {
    /// `first`, which the row was set aside with, and what today's settings find in its other fields.
    pub fn all_errors(self, first: RowError, record: &'a Record) -> Vec<RowError> {
        let mut errors = vec![first];
        let mut note = |error: RowError| {
            let error = match error.check() {
                Some(_) if self.admit(&error).is_ok() => return,
                _ => self.admit(&error).err().unwrap_or(error),
            };
            let is_new =
                error.field.is_some() && errors.iter().all(|known| known.field != error.field);
            errors.extend((is_new && errors.len() < ROW_ERRORS).then_some(error));
        };
        if let Ok(input) = Row::of(self.schema, self.context, record) {
            self.look_at_each_field(input, &mut note);
        }
        errors
    }

    fn look_at_each_field(self, mut input: Row<'a>, note: &mut impl FnMut(RowError)) {
        let schema = self.schema;
        let is_delete = self.is_delete(&mut input).map_err(&mut *note).unwrap_or(false);
        // What is built from a wrong field has no error of its own.
        let (mut slots, mut is_wrong) = (Vec::new(), Vec::new());
        for (index, field) in schema.fields.iter().enumerate() {
            let is_blocked = matches!(&field.source, Source::Template(template) if template.inputs().any(|input| is_wrong[input]));
            let is_needed = !is_delete || schema.delete_needs.has(index);
            let resolved =
                (is_needed && !is_blocked).then(|| self.resolve(index, &mut input, &slots));
            let slot = resolved.unwrap_or(Ok(Slot::Absent));
            is_wrong.push(is_blocked || slot.is_err());
            let error = match &slot {
                Ok(slot) => match slot.typed().and_then(|typed| typed.broken_rule.as_deref()) {
                    Some(broken) => Some(input.about_field(broken.clone(), schema, index)),
                    None => self.doubt_of(index, slot, &input),
                },
                Err(error) => Some(self.advised(error.clone(), &input, index)),
            };
            error.into_iter().for_each(&mut *note);
            slots.push(slot.unwrap_or(Slot::Absent));
        }
        let is_sound = |index: usize| !is_wrong[index];
        let mut keys = Vec::new();
        for (index, key) in schema.keys.iter().enumerate() {
            if key.template.inputs().all(is_sound) {
                keys.extend(key::build(schema, index, &slots).map_err(&mut *note));
            }
        }
        if schema.version.iter().copied().all(is_sound) {
            self.version(&slots, &input).err().into_iter().for_each(&mut *note);
        }
        if !is_delete {
            input.respelled_members(schema, &slots).into_iter().for_each(&mut *note);
            let keys = if keys.len() == schema.keys.len() { keys.as_slice() } else { &[] };
            let _ = input.into_undeclared(schema, keys, |error| {
                note(error);
                Ok(())
            });
        }
    }
}
