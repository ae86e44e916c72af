//! One field's value in one row.

use std::borrow::Cow;

use super::convert::TypedValue;
use crate::model::{codes::RowCode, errors::RowError};

#[derive(Debug)]
pub enum FieldSlot<'a> {
    Absent,
    Typed(Cow<'a, TypedValue>),
    /// The field is a template whose text has this many bytes. The text can repeat megabytes of the
    /// envelope, so it is built only once the item is known to be valid.
    Long(usize),
}

impl From<Option<TypedValue>> for FieldSlot<'_> {
    fn from(typed: Option<TypedValue>) -> Self {
        typed.map_or(Self::Absent, |typed| Self::Typed(Cow::Owned(typed)))
    }
}

impl FieldSlot<'_> {
    pub fn typed(&self) -> Option<&TypedValue> {
        match self {
            Self::Typed(typed) => Some(typed),
            Self::Absent | Self::Long(_) => None,
        }
    }

    /// Returns the value as it appears in a template.
    pub fn text(&self) -> Result<&str, RowError> {
        let text = self.typed().and_then(|typed| typed.padded.as_deref().or(typed.value.text()));
        text.ok_or_else(|| {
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

    pub fn as_borrowed(&self) -> FieldSlot<'_> {
        match self {
            Self::Absent => FieldSlot::Absent,
            Self::Typed(typed) => FieldSlot::Typed(Cow::Borrowed(typed)),
            Self::Long(bytes) => FieldSlot::Long(*bytes),
        }
    }

    pub fn into_owned(self) -> FieldSlot<'static> {
        match self {
            Self::Absent => FieldSlot::Absent,
            Self::Typed(typed) => FieldSlot::Typed(Cow::Owned(typed.into_owned())),
            Self::Long(bytes) => FieldSlot::Long(bytes),
        }
    }
}
