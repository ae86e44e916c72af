//! What the rows of one request have in common.

use std::sync::OnceLock;

use parking_lot::Mutex;
use serde_json::value::RawValue;

use super::{
    constants::Constants,
    repeats::{LastRows, RecentRows},
    row::Columns,
};
use crate::{
    model::{
        ids::{RequestId, RequestRef},
        warnings::WarningCode,
    },
    read::{BodySummary, Format, Manifest, Params},
};

#[derive(Debug)]
pub struct RequestContext {
    pub request: RequestRef,
    /// For a replay, the request whose rank its rows keep.
    pub replay_of: Option<RequestId>,
    /// A replay may bring back items that the table's owner has deleted or replaced.
    pub recreate: bool,
    /// For an error file, this is the request whose rows it corrects.
    pub corrects: Option<RequestId>,
    pub format: Format,
    pub params: Params,
    pub headers: Params,
    /// The JSON around the records.
    pub envelope: Option<Box<RawValue>>,
    /// These are the checks that an operator has lifted for this request.
    pub allowed: Vec<WarningCode>,
    pub other_rows: OtherRows,
    pub memory: Memory,
}

/// What only the whole body shows of each row.
#[derive(Debug, Default)]
pub struct OtherRows {
    /// These rows look like totals or notes, and are in order.
    pub footers: Vec<u32>,
    /// This is `None` if the rows of one key are changes, of which the later simply wins.
    pub last_rows: Option<LastRows>,
    /// These fields of the key have a value such as `1.1`, so `1.0` is no damage there.
    pub fields_with_fractions: Vec<usize>,
}

impl OtherRows {
    /// Rows that were set aside are apart from their body, and are compared with no other.
    pub fn unknown() -> Self {
        Self { last_rows: Some(LastRows::default()), ..Self::default() }
    }
}

/// What mapping keeps from one row of a request to the next. It holds for one schema.
#[derive(Debug, Default)]
pub struct Memory {
    pub(super) constants: OnceLock<Constants>,
    pub(super) columns: OnceLock<Columns>,
    pub(super) recent_rows: Mutex<RecentRows>,
}

impl RequestContext {
    pub fn new(request: RequestRef, manifest: &Manifest, summary: &BodySummary) -> Self {
        Self {
            request,
            replay_of: manifest.replay_of,
            recreate: manifest.overrides.recreate,
            corrects: summary.corrects.map(|original| original.id),
            format: manifest.format,
            params: manifest.params.clone(),
            headers: manifest.headers.clone(),
            envelope: summary.envelope.clone(),
            allowed: manifest.allowed.clone(),
            other_rows: OtherRows::default(),
            memory: Memory::default(),
        }
    }

    /// The request that brought the body, which for a replay is not the replay itself.
    pub fn original_request(&self) -> RequestId {
        self.replay_of.unwrap_or(self.request.id)
    }

    /// The request whose arrival ranks the rows.
    pub fn ranked_as(&self) -> RequestId {
        self.corrects.unwrap_or(self.original_request())
    }

    pub(super) fn replay(&self) -> Option<RequestId> {
        self.replay_of.map(|_| self.request.id)
    }
}
