//! Finds out which attributes a row of a patch names, and which of those it removes.

use std::borrow::Cow;

use super::{convert::PatchInput, item::Item, mapper::ItemMapper, row::RowInput, slot::FieldSlot};
use crate::{
    model::{
        codes::RowCode,
        errors::RowError,
        limits::{ATTRIBUTES_PER_ONCE, UPDATED_ATTRIBUTES},
    },
    schema::Source,
    value::Value,
};

impl<'a> ItemMapper<'a> {
    /// Lists the attributes that the row removes in `item`, which so far has only the undeclared ones.
    /// Returns the indexes of the stored fields that the row does not name.
    pub(super) fn sort_out_patch(
        self,
        item: &mut Item<'a>,
        slots: &[FieldSlot<'_>],
        input: &mut RowInput<'a>,
    ) -> Result<Vec<usize>, RowError> {
        let schema = self.schema;
        let nulls = item.attributes.extract_if(.., |(_, value)| matches!(**value, Value::Null));
        item.removed = nulls.map(|(name, _)| name).collect();

        let mut unnamed = Vec::new();
        let mut room = 0;
        for (index, field) in schema.fields.iter().enumerate().filter(|(_, field)| field.store) {
            let has_value = !matches!(slots[index], FieldSlot::Absent);
            // Only a default can give a field a value that the record does not have.
            let is_plain = has_value && field.default.is_none() && !field.paths().is_empty();
            let is_named = is_plain || self.names(index, input)?.unwrap_or(has_value);
            if !is_named || (field.once && !has_value) {
                unnamed.push(index);
                continue;
            }
            if !has_value {
                item.removed.push(Cow::from(&field.name));
            } else {
                room += if field.once { ATTRIBUTES_PER_ONCE } else { 1 };
            }
            check_room(room + item.removed.len(), &field.name)?;
        }
        room += item.removed.len();
        check_room(room, item.removed.last().map_or("", |name| name))?;
        for (at, (name, _)) in item.attributes.iter().enumerate() {
            check_room(room + at + 1, name)?;
        }
        Ok(unnamed)
    }

    /// Returns whether the row names a field, or `None` if the field reads only the key, `meta` or fixed text.
    fn names(self, index: usize, input: &mut RowInput<'a>) -> Result<Option<bool>, RowError> {
        let schema = self.schema;
        let field = &schema.fields[index];
        let inputs = match &field.source {
            _ if schema.key_dependencies.has(index) => return Ok(None),
            Source::Envelope(_) | Source::Param(_) | Source::Header(_) => {
                return Ok(Some(self.constants.is_named(index)));
            }
            Source::Record(_) => {
                return Ok(Some(input.names(schema, index) && !self.is_unchanged(index, input)));
            }
            // An object replaces the whole map, so it need not have every member.
            Source::Members(map) if map.object.is_some() => {
                let members = map.members.iter().map(|member| member.field);
                let unchanged = Vec::from_iter(members.filter(|at| self.is_unchanged(*at, input)));
                map.object.into_iter().chain(unchanged).collect()
            }
            source => source.inputs(),
        };
        let (mut named, mut left_out) = (None, None);
        for at in inputs {
            match self.names(at, input)? {
                Some(true) => named = Some(&schema.fields[at].name),
                Some(false) => left_out = Some(&schema.fields[at].name),
                None => {}
            }
        }
        match (named, left_out) {
            (Some(named), Some(left_out)) => Err(RowCode::MissingField
                .because(format!(
                    "`{}` is built from both `{named}` and `{left_out}`, so it cannot be updated from \
                     one; send both or neither",
                    field.name
                ))
                .in_field(left_out)),
            _ => Ok(named.map(|_| true).or(left_out.map(|_| false))),
        }
    }

    fn is_unchanged(self, index: usize, input: &mut RowInput<'a>) -> bool {
        let found = input.input(self.schema, index).ok().flatten();
        found.is_some_and(|found| {
            matches!(PatchInput::of(self.schema, found), Ok(PatchInput::Unchanged))
        })
    }
}

/// Fails if the attribute `name` brings a row's update to this size, and no update can be so large.
fn check_room(room: usize, name: &str) -> Result<(), RowError> {
    if room <= UPDATED_ATTRIBUTES {
        return Ok(());
    }
    let message = format!(
        "one patch sets or removes at most {UPDATED_ATTRIBUTES} attributes, and this one is past that; \
         send the rest in another row with the same key"
    );
    Err(RowCode::TooManyAttributes.because(message).in_field(name))
}
