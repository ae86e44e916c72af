//! The outcomes that a row can have.

use forebay_format::{
    map::NoItem,
    model::{codes::RowCode, errors::RowError, receipt::RowState},
};

/// The result of processing one row. Losing to a newer row is an outcome, not an error.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Outcome {
    /// The row was not tried, or its attempt had no definite result. The row stays where it is.
    #[default]
    Waiting,
    Written,
    Superseded,
    /// A delete or a snapshot ranks higher, so the row was not even tried.
    SupersededByRemoval,
    Deleted,
    Unchanged,
    Skipped,
    /// A replayed row found that its item was gone or had no tag, and changed nothing.
    NotRecreated,
    Retrying(WriteFailure),
    Rejected(RowError),
}

/// The cause of a failed write that may succeed in a later attempt.
#[derive(Debug, Clone, PartialEq)]
pub struct WriteFailure {
    pub code: RowCode,
    pub cause: String,
}

impl From<WriteFailure> for RowError {
    fn from(failure: WriteFailure) -> Self {
        failure.code.because(format!("{}; it will be retried", failure.cause))
    }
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
    /// Combines the outcomes of a row's items. A row is only as far along as its slowest item, and
    /// counts as written or deleted if any of its items is.
    pub fn of_row(items: impl Iterator<Item = Self>) -> Self {
        let progress = |outcome: &Self| match outcome {
            Self::Waiting => 0,
            Self::Retrying(_) => 1,
            Self::Rejected(_) => 2,
            Self::Written | Self::Deleted => 3,
            Self::Superseded => 4,
            Self::SupersededByRemoval => 5,
            Self::Unchanged | Self::NotRecreated => 6,
            Self::Skipped => 7,
        };
        items.min_by_key(progress).unwrap_or(Self::Skipped)
    }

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

    /// Returns whether the table reflects this row or a row of higher rank.
    pub fn is_settled(&self) -> bool {
        match self {
            Self::Written | Self::Deleted | Self::Unchanged => true,
            Self::Superseded | Self::SupersededByRemoval => true,
            Self::Waiting | Self::Skipped | Self::NotRecreated => false,
            Self::Retrying(_) | Self::Rejected(_) => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use forebay_format::model::codes::RowCode;

    use super::Outcome::{self, Retrying, Superseded, Waiting, Written};

    #[test]
    fn a_row_is_settled_only_when_all_of_its_items_are() {
        let failed =
            Retrying(super::WriteFailure { code: RowCode::WriteFailed, cause: "timed out".into() });
        let of_row = |items: &[Outcome]| Outcome::of_row(items.iter().cloned());
        assert_eq!(of_row(&[Written, Superseded]), Written);
        assert_eq!(of_row(&[Written, failed.clone()]), failed);
        assert_eq!(of_row(&[failed, Waiting, Written]), Waiting);
    }
}
