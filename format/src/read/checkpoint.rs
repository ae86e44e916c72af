//! The places in the middle of a body from which a reader can go on.

use serde::{Deserialize, Serialize};

use super::{agreement::FinishedParts, state::ReadState, text::Lines};

/// A place in a body, with all that the reader had learned up to there.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Checkpoint(pub(super) Box<Place>);

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Place {
    /// The place is just after a record of plain UTF-8, at this offset in the stored body.
    InText {
        offset: u64,
        lines: Lines,
        state: Box<ReadState>,
    },
    BetweenParts(Box<FinishedParts>),
}

impl Checkpoint {
    /// Returns the number of records before the checkpoint.
    pub fn records(&self) -> u32 {
        match &*self.0 {
            Place::InText { state, .. } => state.records,
            Place::BetweenParts(finished) => finished.summary.total,
        }
    }

    /// Returns the byte offset of a place in plain text.
    pub fn offset(&self) -> Option<u64> {
        match &*self.0 {
            Place::InText { offset, .. } => Some(*offset),
            Place::BetweenParts(_) => None,
        }
    }

    /// Drops what only the body's summary needs, which can be far larger than the rest.
    pub fn without_findings(mut self) -> Self {
        if let Place::InText { state, .. } = &mut *self.0 {
            state.table.keep_only_what_records_need();
        }
        self
    }
}
