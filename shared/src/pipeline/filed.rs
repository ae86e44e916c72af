//! Failure objects: JSON lines that hold all that is needed to map a row again.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::write::Outcome;
use crate::{
    RequestId,
    codes::RowError,
    config::Dataset,
    ids::RequestRef,
    mapping::{Context, Mapper},
    payload::{Format, Manifest, Params},
    store::{StoreError, bucket::Bucket, keys::FiledKey},
    stored::{FormatV1, to_json},
};

/// A larger envelope is on an object's first line only.
const REPEATED_ENVELOPE_BYTES: usize = 2048;

/// What the rows of one request have in common.
pub(super) struct Origin {
    pub request: RequestRef,
    format: Format,
    params: Params,
    replay_of: Option<RequestId>,
    envelope: Option<Box<RawValue>>,
}

/// A row that is set aside.
#[derive(Clone)]
pub(super) struct FiledRow {
    pub row: u32,
    pub record: Box<RawValue>,
    pub error: RowError,
    /// Retry runs that have failed to write it.
    pub attempts: u32,
    /// Epoch milliseconds.
    pub tried: i64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    v: FormatV1,
    request_id: RequestId,
    row: u32,
    #[serde(borrow)]
    record: &'a RawValue,
    error: Cow<'a, RowError>,
    attempts: u32,
    last_tried_at: Timestamp,
    format: Format,
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    params: Cow<'a, Params>,
    #[serde(default, borrow, skip_serializing_if = "Option::is_none")]
    envelope: Option<&'a RawValue>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    replay_of: Option<RequestId>,
}

impl FiledRow {
    /// The row as it is to be kept, if its outcome calls for that.
    pub fn after(outcome: &Outcome, row: u32, record: &RawValue, tried: i64) -> Option<Self> {
        let (Outcome::Retrying(error) | Outcome::Rejected(error)) = outcome else { return None };
        Some(Self { row, record: record.to_owned(), error: error.clone(), attempts: 0, tried })
    }
}

impl Origin {
    pub fn new(request: RequestRef, manifest: Manifest, envelope: Option<Box<RawValue>>) -> Self {
        Self {
            request,
            format: manifest.format,
            params: manifest.params,
            replay_of: manifest.replay_of,
            envelope,
        }
    }

    pub fn is_replay(&self) -> bool {
        self.replay_of.is_some()
    }

    pub fn mapper<'d>(&self, dataset: &'d Dataset) -> Mapper<'d, '_> {
        let Self { request, format, params, replay_of, envelope } = self;
        let context = Context {
            id: request.id,
            replay_of: *replay_of,
            sender: &request.sender,
            format: *format,
            params,
            envelope: envelope.as_deref(),
        };
        Mapper::new(dataset, context)
    }

    pub fn lines(&self, rows: &[&FiledRow]) -> String {
        let lines = rows.iter().enumerate().map(|(index, row)| {
            let line = Line {
                v: FormatV1,
                request_id: self.request.id,
                row: row.row,
                record: &row.record,
                error: Cow::Borrowed(&row.error),
                attempts: row.attempts,
                last_tried_at: Timestamp::from_millisecond(row.tried).unwrap_or_default(),
                format: self.format,
                params: Cow::Borrowed(&self.params),
                envelope: self
                    .envelope
                    .as_deref()
                    .filter(|json| index == 0 || json.get().len() <= REPEATED_ENVELOPE_BYTES),
                replay_of: self.replay_of,
            };
            // In JSON a raw line break can only be white space, as in a pretty-printed record.
            to_json(&line).replace(['\n', '\r'], " ") + "\n"
        });
        lines.collect()
    }
}

/// A failure object's rows, or nothing if it is gone.
pub(super) async fn read(
    bucket: &Bucket,
    key: &FiledKey,
) -> Result<Option<(Origin, Vec<FiledRow>)>, StoreError> {
    const READING: &str = "Reading a failure object";
    let Some(object) = bucket.get(&key.to_string(), None).await? else { return Ok(None) };
    let lines = serde_json::Deserializer::from_slice(&object.body)
        .into_iter()
        .collect::<Result<Vec<Line>, _>>();
    let lines = lines.map_err(|cause| StoreError::unreadable(READING, cause))?;
    let first = lines.first().ok_or_else(|| StoreError::unreadable(READING, "it is empty"))?;
    let origin = Origin {
        request: key.chunk.request.clone(),
        format: first.format,
        params: first.params.clone().into_owned(),
        replay_of: first.replay_of,
        envelope: first.envelope.map(ToOwned::to_owned),
    };
    let rows = lines.into_iter().map(|line| FiledRow {
        row: line.row,
        record: line.record.to_owned(),
        error: line.error.into_owned(),
        attempts: line.attempts,
        tried: line.last_tried_at.as_millisecond(),
    });
    Ok(Some((origin, rows.collect())))
}
