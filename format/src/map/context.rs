//! What the rows of one request have in common.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde_json::value::RawValue;

use super::{
    columns::ColumnBindings,
    constants::{Constants, RequestValues},
    seen_rows::{LastRows, RecentRows},
};
use crate::{
    model::{
        ids::{RequestId, RequestRef},
        quoting::place,
        warnings::WarningCode,
    },
    read::{BodySummary, Format, Manifest, Params},
    value::number::DecimalSeparator,
};

#[derive(Debug)]
pub struct RequestContext {
    pub request: RequestRef,
    /// For a replay, this is the request whose rank the rows keep.
    pub replay_of: Option<RequestId>,
    /// A replay may bring back items that the table's owner has deleted or replaced.
    pub recreate: bool,
    /// For an error file, this is the request whose rows it corrects.
    pub corrects: Option<RequestId>,
    pub format: Format,
    /// This is the name of the file or the folder.
    pub source: Option<String>,
    /// This is an added sender's own setting.
    pub decimal_separator: Option<DecimalSeparator>,
    pub params: Params,
    pub headers: Params,
    /// This is the JSON around the records.
    pub envelope: Option<Box<RawValue>>,
    /// These are the checks that an operator has allowed for this request.
    pub allowed: Vec<WarningCode>,
    pub whole_body_facts: WholeBodyFacts,
    pub cache: RequestCache,
}

/// The facts about each row that can be learned only from the whole body.
#[derive(Debug, Default)]
pub struct WholeBodyFacts {
    /// These are the positions, in ascending order, of the rows that look like totals or notes.
    pub footers: Vec<u32>,
    /// This is `None` if the rows of one key are changes, so that the later row simply wins.
    pub last_rows: Option<LastRows>,
    /// These key fields have a value such as `1.1` in some row, so `1.0` is not suspicious in them.
    /// Each entry has the index of a kind, and of one of its fields.
    pub fields_with_fractions: Vec<(usize, usize)>,
    /// This has the first row and the name of each part.
    pub parts: Vec<(u32, Arc<str>)>,
}

impl WholeBodyFacts {
    /// Returns where a row is, for a message about another row.
    pub(super) fn place(&self, row: u32, line: u32) -> String {
        let started = &self.parts[..self.parts.partition_point(|(first, _)| *first <= row)];
        place(line, started.last().map(|(_, name)| &**name))
    }
    /// Returns the value for rows that were set aside. They are separated from their body, so they
    /// are not compared with any other row.
    pub fn unknown() -> Self {
        Self { last_rows: Some(LastRows::default()), ..Self::default() }
    }
}

/// What mapping keeps from one row of a request to the next. It is valid for only one schema.
#[derive(Debug, Default)]
pub struct RequestCache {
    /// This has an entry for each kind of item, by the kind's index.
    pub(super) kinds: OnceLock<Vec<KindCache>>,
    pub(super) recent_rows: Mutex<RecentRows>,
}

#[derive(Debug, Default)]
pub(super) struct KindCache {
    pub constants: OnceLock<Constants>,
    pub columns: OnceLock<ColumnBindings>,
}

impl RequestContext {
    pub fn new(request: RequestRef, manifest: &Manifest, summary: &BodySummary) -> Self {
        Self {
            request,
            replay_of: manifest.replay_of,
            recreate: manifest.overrides.recreate,
            corrects: summary.corrects.map(|original| original.id),
            format: summary.format.unwrap_or(manifest.format),
            source: manifest.source.clone(),
            decimal_separator: manifest.decimal_separator,
            params: manifest.params.clone(),
            headers: manifest.headers.clone(),
            envelope: summary.envelope.clone(),
            allowed: manifest.allowed.clone(),
            whole_body_facts: WholeBodyFacts::default(),
            cache: RequestCache::default(),
        }
    }

    /// Returns the request that brought the body. For a replay, that is the replayed request.
    pub fn original_request(&self) -> RequestId {
        self.replay_of.unwrap_or(self.request.id)
    }

    /// Returns the request whose arrival ranks the rows.
    pub fn ranked_as(&self) -> RequestId {
        self.corrects.unwrap_or(self.original_request())
    }

    pub(super) fn values(&self) -> RequestValues<'_> {
        RequestValues {
            sender: &self.request.sender,
            ranked_as: self.ranked_as(),
            params: &self.params,
            headers: &self.headers,
            envelope: self.envelope.as_deref(),
        }
    }

    /// Returns this request's id if the request is a replay.
    pub(super) fn replay(&self) -> Option<RequestId> {
        self.replay_of.map(|_| self.request.id)
    }
}
