//! What the table's answer to a write means.

use super::{
    ranked_item::RankedItem,
    write::{Operation, Write},
};

use crate::store::{
    attributes::{Attributes, rough_bytes, text_in},
    error::StoreError,
    previous_item::PreviousItem,
};

/// In each variant, `old_bytes` is the size of the stored item if the reply carried it.
#[derive(Debug)]
pub enum WriteReply {
    /// The table is now as the write wanted it.
    Done {
        key: KeyWas,
        previous: PreviousItem,
        old_bytes: usize,
    },
    /// The condition failed, and the stored item has this tag.
    TagConditionFailed {
        tag: String,
        old_bytes: usize,
    },
    /// The condition of a patch or of an edit failed, and this is what the key has.
    Found {
        stored: Box<RankedItem>,
        old_bytes: usize,
    },
    /// An `INSERT` found an item, an `UPDATE` found none, or a write that needs a tag found none.
    WrongGuess {
        old_bytes: usize,
    },
    Failed(StoreError),
}

/// Whether a row's key had an item before the write.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum KeyWas {
    New,
    Present,
    /// The write did not ask for the old item, or it failed.
    Unknown,
}

impl WriteReply {
    pub(super) const DONE: Self =
        Self::Done { key: KeyWas::Unknown, previous: PreviousItem::Unknown, old_bytes: 0 };

    pub(super) fn of_failed_condition(stored: Option<&Attributes>, write: Write<'_>) -> Self {
        let schema = write.item.key.kind;
        let old_bytes = stored.map_or(0, rough_bytes);
        if matches!(write.operation, Operation::Patch | Operation::Edit(_)) {
            return Self::Found { stored: Box::new(RankedItem::of(schema, stored)), old_bytes };
        }
        match stored.and_then(|item| text_in(item, &schema.tag_attribute)) {
            Some(tag) => Self::TagConditionFailed { tag: tag.into(), old_bytes },
            None => Self::WrongGuess { old_bytes },
        }
    }

    pub fn old_bytes(&self) -> usize {
        match *self {
            Self::Done { old_bytes, .. }
            | Self::TagConditionFailed { old_bytes, .. }
            | Self::Found { old_bytes, .. }
            | Self::WrongGuess { old_bytes } => old_bytes,
            Self::Failed(_) => 0,
        }
    }

    pub fn error(&self) -> Option<&StoreError> {
        match self {
            Self::Failed(error) => Some(error),
            _ => None,
        }
    }
}
