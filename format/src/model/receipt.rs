//! The receipt, which reports the outcome of a request and of its rows.

use std::{fmt, ops::AddAssign, str::FromStr};

use serde::{Deserialize, Serialize, de::IntoDeserializer};
use strum::VariantArray;
use utoipa::ToSchema;

use super::{
    codes::Code,
    errors::Refusal,
    ids::{DatasetName, RequestId, SenderName},
    remedy::Remedy,
    warnings::Warning,
};

/// A request's progress, and the count of its rows by state.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    #[schema(value_type = String, format = "uuid")]
    #[schema(example = "019ca90e-2f01-7a3c-8d21-6f0b5c1e9a47")]
    pub request_id: RequestId,
    #[schema(value_type = String, example = "readings")]
    pub dataset: DatasetName,
    #[schema(value_type = String, example = "analyzer")]
    pub sender: SenderName,
    /// The name of the file, for a request that came through the inbox or with a `filename`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(example = "2026-03-01/prices.csv")]
    pub source: Option<String>,
    /// For a replay, this is the request that it processes again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = "uuid")]
    pub replay_of: Option<RequestId>,
    pub status: Status,
    /// Present, and true, if `include=paused` was asked for and the request is waiting for a pause
    /// to end.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub paused: bool,
    /// Present, and true, if `include=paused` was asked for and an operator has cancelled the
    /// request.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub cancelled: bool,
    /// Present, and true, if `include=paused` was asked for and an operator has undone the request.
    /// The counts still say what happened to its rows before that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub undone: bool,
    #[schema(format = DateTime, example = "2026-03-01T11:00:02.113Z")]
    pub received_at: String,
    /// Present once the status is `completed`, `completed_with_errors` or `failed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(format = DateTime, example = "2026-03-01T11:00:41.020Z")]
    pub finished_at: Option<String>,
    /// Absent while the status is `pending`, `unconfirmed` or `failed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<RowCounts>,
    /// Present for a snapshot that has been read and is not held.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<SnapshotResult>,
    /// Present for a preview that has been counted, and is not applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preview: Option<PreviewResult>,
    /// Why the status is `failed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<PayloadError>,
    /// The checks that the owner has allowed for this request, and other remarks, with one entry
    /// for each code. Absent if empty.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
    /// The number of redrives that have left rows retrying. It gives each time that the status
    /// becomes `retrying` a notification of its own.
    #[serde(skip)]
    pub failed_redrives: u32,
    /// The number of rejected rows that the request keeps for an operator, or 1 for a kept payload.
    #[serde(skip)]
    pub kept_rejected: u64,
    /// An operator has discarded the payload, or all of the rejected rows.
    #[serde(skip)]
    pub discarded: bool,
}

/// What a snapshot did besides writing its rows.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct SnapshotResult {
    /// The number of items that were removed because the snapshot omits them. This is 0 until all
    /// of them have been removed.
    #[schema(example = 3)]
    pub removed: u64,
}

/// What a snapshot would do if it were applied.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct PreviewResult {
    /// The number of items that would be removed because the snapshot omits them.
    #[schema(example = 3)]
    pub removed: u64,
    /// The number of items in the snapshot's scope.
    #[schema(example = 120)]
    pub items: u64,
}

/// Why a payload cannot be read, was stopped, or is a snapshot that is held.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct PayloadError {
    /// The code with which a post of this body would be refused, or the code of the check that the
    /// body has failed.
    #[schema(example = "invalid_json")]
    pub code: String,
    pub message: String,
    /// The change to the request that the message asks for, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub remedy: Option<Remedy>,
}

impl From<Refusal> for PayloadError {
    fn from(Refusal { code, message, remedy }: Refusal) -> Self {
        Self { code: code.as_str().into(), message, remedy }
    }
}

/// Where a request stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// The request is stored, and has not been read yet.
    Pending,
    /// The request is a preview, and nothing is written until its sender confirms it.
    Unconfirmed,
    /// Some rows, or a snapshot's removals, are waiting.
    Processing,
    /// Some rows wait for the next retry run.
    Retrying,
    /// Every row is settled: written, superseded, deleted, unchanged or skipped.
    Completed,
    /// Some rows are rejected and the rest are settled, or a snapshot could not remove the items
    /// that it omits.
    CompletedWithErrors,
    /// No row was written: the payload cannot be read, was stopped, or is a snapshot that is held.
    Failed,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Status {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(text.into_deserializer())
    }
}

/// Where one row stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, VariantArray)]
#[serde(rename_all = "snake_case")]
pub enum RowState {
    Waiting,
    Written,
    Superseded,
    Retrying,
    Rejected,
    Deleted,
    Unchanged,
    Skipped,
}

impl FromStr for RowState {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(text.into_deserializer())
    }
}

impl fmt::Display for RowState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The number of rows in each state. The states add up to `total`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RowCounts {
    #[schema(example = 60)]
    pub total: u64,
    /// The row has not been tried yet.
    pub waiting: u64,
    #[schema(example = 57)]
    pub written: u64,
    /// A newer row has the same key.
    #[schema(example = 2)]
    pub superseded: u64,
    /// The write failed, and the row is kept for the next retry run.
    pub retrying: u64,
    /// The row cannot be written as it is, and is kept for an operator.
    #[schema(example = 1)]
    pub rejected: u64,
    /// The row is a delete, and its key has no item now. Only in a dataset with `delete_when`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleted: Option<u64>,
    /// A snapshot's row equals its item, and cost no write. Only in a dataset with `snapshot`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unchanged: Option<u64>,
    /// The row is not for the table. Only in a dataset with `skip_when`, or in a replay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<u64>,
}

impl RowCounts {
    pub fn add(&mut self, state: RowState, rows: u64) {
        self.total += rows;
        let count = match state {
            RowState::Waiting => &mut self.waiting,
            RowState::Written => &mut self.written,
            RowState::Superseded => &mut self.superseded,
            RowState::Retrying => &mut self.retrying,
            RowState::Rejected => &mut self.rejected,
            RowState::Deleted => self.deleted.get_or_insert(0),
            RowState::Unchanged => self.unchanged.get_or_insert(0),
            RowState::Skipped => self.skipped.get_or_insert(0),
        };
        *count += rows;
    }

    /// Returns each state with its count, in the order in which they are shown.
    pub fn by_state(&self) -> impl Iterator<Item = (RowState, u64)> + use<> {
        let Self {
            total: _,
            waiting,
            written,
            superseded,
            retrying,
            rejected,
            deleted,
            unchanged,
            skipped,
        } = *self;
        let counts = [
            (RowState::Written, Some(written)),
            (RowState::Deleted, deleted),
            (RowState::Unchanged, unchanged),
            (RowState::Skipped, skipped),
            (RowState::Superseded, Some(superseded)),
            (RowState::Retrying, Some(retrying)),
            (RowState::Rejected, Some(rejected)),
            (RowState::Waiting, Some(waiting)),
        ];
        counts.into_iter().filter_map(|(state, rows)| Some((state, rows?)))
    }

    pub fn of(states: impl IntoIterator<Item = RowState>) -> Self {
        let mut counts = Self::default();
        for state in states {
            counts.add(state, 1);
        }
        counts
    }

    pub fn status(&self) -> Status {
        match self {
            Self { waiting: 1.., .. } => Status::Processing,
            Self { retrying: 1.., .. } => Status::Retrying,
            Self { rejected: 1.., .. } => Status::CompletedWithErrors,
            _ => Status::Completed,
        }
    }
}

impl AddAssign for RowCounts {
    fn add_assign(&mut self, other: Self) {
        for (state, rows) in other.by_state() {
            self.add(state, rows);
        }
    }
}

/// Shows the counts that are not zero, as in `57 written, 1 rejected`.
impl fmt::Display for RowCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = self.by_state().filter(|(_, rows)| *rows > 0);
        let parts: Vec<_> = counts.map(|(state, rows)| format!("{rows} {state}")).collect();
        f.write_str(&if parts.is_empty() { "no rows".into() } else { parts.join(", ") })
    }
}
