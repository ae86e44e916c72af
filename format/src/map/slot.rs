//! One field's value in one row, and the templates that are filled from such values.

use std::borrow::Cow;

use super::{
    convert::{Input, Terms, Typed},
    key, steps,
};
use crate::{
    model::codes::{RowCode, RowError},
    schema::{Field, Kind, Schema, Source, template::Template},
    value::Value,
};

/// No key, number or time is longer.
const SHORT_BYTES: usize = key::MAX_BYTES[0];

#[derive(Debug)]
pub enum Slot<'a> {
    Absent,
    Typed(Cow<'a, Typed>),
    /// A template's text of this length. It can repeat megabytes of the envelope, so it is spelled
    /// out only for an item that is known to be valid.
    Long(usize),
}

impl From<Option<Typed>> for Slot<'_> {
    fn from(typed: Option<Typed>) -> Self {
        typed.map_or(Self::Absent, |typed| Self::Typed(Cow::Owned(typed)))
    }
}

impl<'a> Slot<'a> {
    /// The value of a field that has a template, given the fields before it.
    pub fn filled(
        schema: &Schema,
        field: &Field,
        template: &Template,
        earlier: &[Slot<'_>],
        terms: Terms<'_>,
    ) -> Result<Self, RowError> {
        match (length(template, earlier)?, &field.kind) {
            (None | Some(..=SHORT_BYTES), _) => Self::spelled(schema, field, template, earlier, terms).map(Self::from),
            (Some(bytes), _) if field.builds_key => Err(RowCode::KeyTooLong.because(format!(
                "this part of a key has {bytes} bytes, and DynamoDB takes {SHORT_BYTES} at most; shorten it"
            ))),
            (Some(bytes), _) if field.steps.is_some() => Err(RowCode::RuleBroken.because(format!(
                "its template gives {bytes} bytes, and one with steps or rules may give {SHORT_BYTES}; shorten what it is built from"
            ))),
            (Some(bytes), Kind::String | Kind::Json) => Ok(Self::Long(bytes)),
            (Some(bytes), _) => Err(RowCode::WrongType.because(format!(
                "its template gives {bytes} bytes, which are no value of its type; shorten what it is built from"
            ))),
        }
    }

    /// The same, however long it is.
    pub fn spelled(
        schema: &Schema,
        field: &Field,
        template: &Template,
        earlier: &[Slot<'_>],
        terms: Terms<'_>,
    ) -> Result<Option<Typed>, RowError> {
        let Some(bytes) = length(template, earlier)? else { return Ok(None) };
        let mut text = String::with_capacity(bytes);
        spell(schema, field, earlier, &mut text)?;
        steps::read(field, Input::Text(&text), terms.plain())
    }

    pub fn typed(&self) -> Option<&Typed> {
        match self {
            Self::Typed(typed) => Some(typed),
            Self::Absent | Self::Long(_) => None,
        }
    }

    /// Its spelling in a template.
    pub fn text(&self) -> Result<&str, RowError> {
        self.typed().and_then(|typed| typed.value.text()).ok_or_else(|| {
            RowCode::WrongType
                .because("a template cannot hold a list or an object; send a string or a number")
        })
    }

    pub fn stored_bytes(&self) -> Option<usize> {
        match self {
            Self::Absent => None,
            Self::Typed(typed) => Some(typed.value.stored_bytes()),
            Self::Long(bytes) => Some(*bytes),
        }
    }

    pub fn lend(&self) -> Slot<'_> {
        match self {
            Self::Absent => Slot::Absent,
            Self::Typed(typed) => Slot::Typed(Cow::Borrowed(typed)),
            Self::Long(bytes) => Slot::Long(*bytes),
        }
    }

    pub fn into_owned(self) -> Slot<'static> {
        match self {
            Self::Absent => Slot::Absent,
            Self::Typed(typed) => Slot::Typed(Cow::Owned(typed.into_owned())),
            Self::Long(bytes) => Slot::Long(bytes),
        }
    }

    pub fn into_value(
        self,
        schema: &Schema,
        field: &Field,
        earlier: &[Slot<'_>],
    ) -> Result<Option<Cow<'a, Value>>, RowError> {
        Ok(match self {
            Self::Absent => None,
            Self::Typed(Cow::Borrowed(typed)) => Some(Cow::Borrowed(&typed.value)),
            Self::Typed(Cow::Owned(typed)) => Some(Cow::Owned(typed.value)),
            Self::Long(bytes) => {
                let mut text = String::with_capacity(bytes);
                spell(schema, field, earlier, &mut text)?;
                Some(Cow::Owned(Value::String(text.into())))
            }
        })
    }
}

/// The length of a template's text, or nothing if an input is absent.
fn length(template: &Template, slots: &[Slot<'_>]) -> Result<Option<usize>, RowError> {
    let mut bytes = template.prefix.len();
    for (input, following) in &template.parts {
        bytes += following.len()
            + match &slots[*input] {
                Slot::Absent => return Ok(None),
                Slot::Long(bytes) => *bytes,
                slot => slot.text()?.len(),
            };
    }
    Ok(Some(bytes))
}

/// Adds the text of a field's template, none of whose inputs is absent.
fn spell(
    schema: &Schema,
    field: &Field,
    slots: &[Slot<'_>],
    text: &mut String,
) -> Result<(), RowError> {
    let Source::Template(template) = &field.source else { return Ok(()) };
    text.push_str(&template.prefix);
    for (input, following) in &template.parts {
        match &slots[*input] {
            Slot::Long(_) => {
                spell(schema, &schema.fields[*input], slots, text)?;
                text.push_str(following);
            }
            slot if field.builds_key => key::push_part(text, slot.text()?, following)?,
            slot => text.extend([slot.text()?, following]),
        }
    }
    Ok(())
}
