//! What became of a row.

use crate::{
    mapping::NoItem,
    model::{codes::RowError, receipt::RowState},
};

/// Losing to a newer row is an outcome, not an error.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Outcome {
    /// Not tried, or tried to no conclusion. The row stays where it is.
    #[default]
    Waiting,
    Written,
    Superseded,
    /// A delete or a snapshot ranks higher, so the row was not even tried.
    SupersededByRemoval,
    Deleted,
    Unchanged,
    Skipped,
    /// A replayed row has found its item gone, or without a tag, and has left it so.
    NotRecreated,
    Retrying(RowError),
    Rejected(RowError),
}

impl From<NoItem> for Outcome {
    fn from(reason: NoItem) -> Self {
        match reason {
            NoItem::Skipped => Self::Skipped,
            NoItem::Rejected(error) => Self::Rejected(error),
        }
    }
}

impl Outcome {
    pub fn state(&self) -> RowState {
        match self {
            Self::Waiting => RowState::Waiting,
            Self::Written => RowState::Written,
            Self::Superseded | Self::SupersededByRemoval => RowState::Superseded,
            Self::Deleted => RowState::Deleted,
            Self::Unchanged => RowState::Unchanged,
            Self::Skipped | Self::NotRecreated => RowState::Skipped,
            Self::Retrying(_) => RowState::Retrying,
            Self::Rejected(_) => RowState::Rejected,
        }
    }

    /// Whether the table has this row, or a higher one.
    pub fn is_settled(&self) -> bool {
        match self {
            Self::Written | Self::Deleted | Self::Unchanged => true,
            Self::Superseded | Self::SupersededByRemoval => true,
            Self::Waiting | Self::Skipped | Self::NotRecreated => false,
            Self::Retrying(_) | Self::Rejected(_) => false,
        }
    }
}
