//! Handles the members and columns of a record that no field reads.
//!
//! Such an input is stored, dropped or rejected, as `unknown_fields` says. It may also be a
//! declared field that the sender has misspelled.

use std::borrow::Cow;

use super::{
    columns::Cell,
    convert::{ConvertOptions, Input, PatchInput, absent_or_error_cell, absent_or_not_finite},
    item::Attribute,
    names::are_spellings,
    row::RowInput,
    slot::FieldSlot,
    tag::TAG_PREFIX,
    value_checks,
};
use crate::{
    model::{codes::RowCode, errors::RowError, quoting::quoted},
    read::{CellKind, Format, is_export_member},
    schema::{InputRole, ItemSchema, Kind, NameIndex, Path, UnknownFields},
    value::{
        Value, check_name,
        json::{Members, Node, Paths, member, non_finite},
    },
};

impl<'a> RowInput<'a> {
    /// Returns a failed check for each optional field that a JSON record lacks, if the record has a
    /// member whose name differs only in case and punctuation.
    pub fn misspelled_members(
        &mut self,
        schema: &ItemSchema,
        slots: &[FieldSlot<'_>],
    ) -> Vec<RowError> {
        let mut errors = Vec::new();
        for (index, field) in schema.fields.iter().enumerate() {
            let has_a_value =
                field.default.is_none() && (field.required || slots[index].typed().is_some());
            if has_a_value || matches!(field.kind, Kind::Object { is_expected: false }) {
                continue;
            }
            let Self::Members(members, opened) = self else { break };
            let mut found = None;
            for path in field.paths() {
                match follow_spellings(members, opened, path, schema) {
                    PathOutcome::Present => {
                        found = None;
                        break;
                    }
                    PathOutcome::Misspelled(names) => found = Some(names),
                    PathOutcome::Missing => {}
                }
            }
            if let Some((declared, sent)) = found {
                let message = format!(
                    "the record has {} and lacks {}, whose value would be lost; spell it as that",
                    quoted(&sent),
                    quoted(declared)
                );
                let error =
                    RowCode::MissingColumn.because(message).hint("add it to the field's `from`");
                errors.push(self.about_field(error, schema, index));
            }
        }
        errors
    }

    /// Returns the attributes to store for the inputs that no field and no key accounts for.
    ///
    /// `on_error` receives each error and each failed check. If it returns an error, so does this
    /// function.
    pub fn undeclared(
        &mut self,
        schema: &ItemSchema,
        format: Format,
        keys: &[Value],
        mut on_error: impl FnMut(RowError) -> Result<(), RowError>,
    ) -> Result<Vec<Attribute<'a>>, RowError> {
        let mut attributes = Vec::new();
        let mut add = |name: &Cow<'a, str>, role, input: Input<'_>| {
            if is_export_member(format, name) {
                return Ok(());
            }
            if let (InputRole::Unread, Input::Cell(text, CellKind::Number)) = (role, input)
                && let Some(failed_check) = value_checks::of_number_cell(text, false)
            {
                on_error(failed_check.in_field(name))?;
            }
            let value = undeclared(schema, keys, name, role, input);
            let value = value.or_else(|error| on_error(error.in_field(name)).map(|()| None))?;
            if let Some(value) = value {
                attributes.push((name.clone(), Cow::Owned(value)));
            }
            Ok::<_, RowError>(())
        };

        let mut add_members = |members: &Members<'a>, names: &NameIndex| {
            members.iter().try_for_each(|(name, json)| {
                add(name, names.role(name, names.member_readers(name)), Input::Json(json))
            })
        };
        match (self, &schema.record) {
            _ if schema.unknown_fields == UnknownFields::Drop => {}
            (Self::Members(members, _), None) => add_members(members, &schema.names)?,
            (Self::Members(members, opened), Some((path, names))) => {
                let top = member(members, &path.top).ok_or_else(|| no_record(path))?;
                let object = opened.follow(top, &path.steps)?.map(Node::of).transpose()?;
                let Some(Node::Map(members)) = object else { return Err(no_record(path)) };
                add_members(&members, names)?;
            }
            (Self::Cells(cells, columns), None) => {
                for (Cell { name, text, kind }, role) in cells.iter().zip(&columns.roles) {
                    add(name, *role, Input::of_cell(text, *kind))?;
                }
            }
            (Self::Cells(..), Some((path, _))) => return Err(no_record(path)),
        }
        Ok(attributes)
    }
}

fn no_record(path: &Path) -> RowError {
    let message = format!("the record has no object at {}; send its values there", path.pointer());
    RowCode::MissingField.because(message).hint("correct `record`").in_field(&path.top)
}

/// The result of following a field's path through a record.
enum PathOutcome<'p> {
    Present,
    /// A step is missing. This holds its declared name, and the similar name that the record has.
    Misspelled((&'p str, String)),
    Missing,
}

fn follow_spellings<'a, 'p>(
    members: &Members<'a>,
    opened: &mut Paths<'a>,
    path: &'p Path,
    schema: &ItemSchema,
) -> PathOutcome<'p> {
    let like = |declared: &'p str, members: &Members<'_>, depth: usize| {
        // A member that another field reads is no misspelling.
        let is_read = |name: &str| {
            let mut paths = schema.fields.iter().flat_map(|field| field.paths());
            paths.any(|other| match depth {
                0 => other.top == name,
                _ => other.steps.get(depth - 1).is_some_and(|step| step == name),
            })
        };
        let names = members.iter().filter(|(_, json)| json.get() != "null").map(|(name, _)| name);
        let sent = names.filter(|name| are_spellings(declared, name)).find(|name| !is_read(name));
        sent.map_or(PathOutcome::Missing, |sent| {
            PathOutcome::Misspelled((declared, sent.to_string()))
        })
    };
    let Some(top) = member(members, &path.top) else { return like(&path.top, members, 0) };
    for (at, step) in path.steps.iter().enumerate() {
        if opened.follow(top, &path.steps[..=at]).is_ok_and(|found| found.is_none()) {
            let siblings = opened.members_at(top, &path.steps[..at]);
            return siblings.map_or(PathOutcome::Missing, |siblings| like(step, siblings, at + 1));
        }
    }
    PathOutcome::Present
}

/// Returns the value to store for one member or column, or `None` if it is not stored.
fn undeclared(
    schema: &ItemSchema,
    keys: &[Value],
    name: &str,
    role: InputRole,
    input: Input<'_>,
) -> Result<Option<Value>, RowError> {
    match (role, schema.unknown_fields) {
        (InputRole::Field, _) | (InputRole::HoldsField, UnknownFields::Reject) => return Ok(None),
        (InputRole::Unread, UnknownFields::Reject) => {
            return Err(RowCode::UnknownField
                .because(
                    "the dataset takes no field of this name; leave it out, or check its spelling",
                )
                .hint("declare it"));
        }
        _ => check_name(name)?,
    }
    let options = ConvertOptions { null_values: &schema.null_values, ..ConvertOptions::default() };
    let value = match (PatchInput::of(schema, input)?, input) {
        (PatchInput::Unchanged, _) => return Ok(None),
        (PatchInput::Blank, _) => None,
        (_, Input::Cell(text, CellKind::Error)) => absent_or_error_cell(text, options)?,
        (_, Input::Text(text) | Input::Cell(text, _)) => Some(Value::String(text.into())),
        (_, Input::Json(json)) => match non_finite(json) {
            Some(word) => absent_or_not_finite(word, options)?,
            None => Some(Value::from_json(json)?),
        },
    };
    // In a patch, a null removes the attribute.
    let Some(value) = value.or(schema.is_patched().then_some(Value::Null)) else { return Ok(None) };
    match schema.keys.iter().zip(keys).find(|(key, _)| key.name == name) {
        Some((_, built)) if built.text() == value.text() => Ok(None),
        None if !name.starts_with(TAG_PREFIX) => Ok(Some(value)),
        _ => Err(RowCode::ReservedField
            .because("Forebay sets this attribute itself; leave it out")
            .hint("store it under another name, with `from`")),
    }
}
