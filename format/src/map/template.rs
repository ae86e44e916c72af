//! Computes the value of a field that is built from other fields, by a template or as a map.

use std::borrow::Cow;

use super::{
    advice,
    convert::{ConvertOptions, Input, TypedValue},
    key,
    slot::FieldSlot,
    steps,
};
use crate::{
    model::{codes::RowCode, errors::RowError},
    schema::{Field, ItemSchema, Kind, MapSource, Source, template::Template},
    value::Value,
};

/// A template's text is built at once up to this length. No key, number or time is longer.
const SHORT_BYTES: usize = key::MAX_BYTES[0];

impl<'a> FieldSlot<'a> {
    /// Returns the value of a field that has a template, given the fields before it. Long text is
    /// only measured, and becomes [`FieldSlot::Long`].
    pub fn from_template(
        schema: &ItemSchema,
        field: &Field,
        template: &Template,
        earlier: &[FieldSlot<'_>],
        options: ConvertOptions<'_>,
    ) -> Result<Self, RowError> {
        match (length(template, earlier)?, &field.kind) {
            (None | Some(..=SHORT_BYTES), _) => {
                Self::from_full_template(schema, field, template, earlier, options).map(Self::from)
            }
            (Some(bytes), _) if field.builds_key => Err(RowCode::KeyTooLong.because(format!(
                "this part of a key has {bytes} bytes, and DynamoDB takes {SHORT_BYTES} at most; \
                 shorten it"
            ))),
            (Some(bytes), _) if field.steps.is_some() => Err(RowCode::RuleBroken.because(format!(
                "its template gives {bytes} bytes, and one with steps or rules may give \
                 {SHORT_BYTES}; shorten what it is built from"
            ))),
            (Some(bytes), Kind::String | Kind::Json) => Ok(Self::Long(bytes)),
            (Some(bytes), _) => Err(RowCode::WrongType.because(format!(
                "its template gives {bytes} bytes, which are no value of its type; shorten what \
                 it is built from"
            ))),
        }
    }

    /// Builds a template's text, however long it is, and converts it to the field's type.
    pub fn from_full_template(
        schema: &ItemSchema,
        field: &Field,
        template: &Template,
        earlier: &[FieldSlot<'_>],
        options: ConvertOptions<'_>,
    ) -> Result<Option<TypedValue>, RowError> {
        let Some(bytes) = length(template, earlier)? else { return Ok(None) };
        let mut text = String::with_capacity(bytes);
        append_template(schema, field, earlier, &mut text)?;
        steps::read(field, Input::Text(&text), options.plain())
    }

    /// Returns the value of a map, given the fields before it.
    pub fn from_members(
        schema: &ItemSchema,
        map: &MapSource,
        earlier: &[FieldSlot<'_>],
    ) -> Result<Self, RowError> {
        if map.object.is_some_and(|object| matches!(earlier[object], FieldSlot::Absent)) {
            return Ok(Self::Absent);
        }
        let mut members = Vec::new();
        for member in &map.members {
            let field = &schema.fields[member.field];
            match earlier[member.field].as_borrowed().into_value(schema, field, earlier)? {
                Some(value) => members.push((member.name.clone(), value.into_owned())),
                None if member.required => return Err(advice::missing(field)),
                None => {}
            }
        }
        let is_present = map.object.is_some() || !members.is_empty();
        Ok(is_present.then(|| Value::Map(members.into()).into()).into())
    }

    /// Returns the value to store, and builds the text of a long template if necessary.
    pub fn into_value(
        self,
        schema: &ItemSchema,
        field: &Field,
        earlier: &[FieldSlot<'_>],
    ) -> Result<Option<Cow<'a, Value>>, RowError> {
        Ok(match self {
            Self::Absent => None,
            Self::Typed(Cow::Borrowed(typed)) => Some(Cow::Borrowed(&typed.value)),
            Self::Typed(Cow::Owned(typed)) => Some(Cow::Owned(typed.value)),
            Self::Long(bytes) => {
                let mut text = String::with_capacity(bytes);
                append_template(schema, field, earlier, &mut text)?;
                Some(Cow::Owned(Value::String(text.into())))
            }
        })
    }
}

/// Returns the length of a template's text, or `None` if one of its inputs is absent.
fn length(template: &Template, slots: &[FieldSlot<'_>]) -> Result<Option<usize>, RowError> {
    let mut bytes = template.prefix.len();
    for (input, following) in &template.parts {
        bytes += following.len()
            + match &slots[*input] {
                FieldSlot::Absent => return Ok(None),
                FieldSlot::Long(bytes) => *bytes,
                slot => slot.text()?.len(),
            };
    }
    Ok(Some(bytes))
}

/// Appends the text of a field's template. None of the template's inputs may be absent.
fn append_template(
    schema: &ItemSchema,
    field: &Field,
    slots: &[FieldSlot<'_>],
    text: &mut String,
) -> Result<(), RowError> {
    let Source::Template(template) = &field.source else { return Ok(()) };
    text.push_str(&template.prefix);
    for (input, following) in &template.parts {
        match &slots[*input] {
            FieldSlot::Long(_) => {
                append_template(schema, &schema.fields[*input], slots, text)?;
                text.push_str(following);
            }
            slot if field.builds_key => key::push_part(text, slot.text()?, following)?,
            slot => text.extend([slot.text()?, following]),
        }
    }
    Ok(())
}
