//! Checks a body that is too large for `/validate`, for a sender who does not have the settings.
//!
//! The API says how it would read the body. The sender's side reads it that way, and has the records
//! mapped a part at a time. The messages are between this library's two ends, and may change.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Validation;
use crate::{
    model::{
        codes::{Code, Refusal, RequestCode},
        limits::{HEADER_BYTES, UPLOAD_BYTES},
        warnings::Warning,
    },
    payload::{BodySummary, CellKind, Cells, Content, Manifest, Reader, Record, Step},
    snapshot,
    value::json::to_json,
};

/// Of records as JSON. One more may follow, and the envelope, within the limit of a post.
const PART_BYTES: usize = 1_000_000;
const PART_ROWS: usize = 20_000;

/// Some records of a body. One with none asks how the body is read.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Part {
    pub content_type: String,
    /// The body's first bytes, by which a workbook is known.
    pub start: Vec<u8>,
    pub first_row: u32,
    envelope: Option<Box<RawValue>>,
    is_correction: bool,
    /// The reader's, with the first part only.
    warnings: Vec<Warning>,
    columns: Arc<[String]>,
    rows: Vec<PartRow>,
}

#[derive(Serialize, Deserialize)]
struct PartRow(Option<u32>, PartContent);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum PartContent {
    Json(Box<RawValue>),
    Cells(Vec<String>, Vec<CellKind>),
    Misfit(Vec<String>),
}

#[derive(Serialize, Deserialize)]
pub struct PartAnswer {
    pub manifest: Manifest,
    pub validation: Validation,
}

impl Part {
    /// Nothing unless it is a part, and no more work than the other end puts into one.
    pub fn read(json: &[u8]) -> Option<Self> {
        let part: Self = serde_json::from_slice(json).ok()?;
        let header_bytes = part.columns.iter().map(String::len).sum::<usize>();
        (part.rows.len() <= PART_ROWS && header_bytes <= HEADER_BYTES).then_some(part)
    }

    pub fn summary(&self) -> BodySummary {
        BodySummary {
            total: self.rows.len() as u32,
            envelope: self.envelope.clone(),
            warnings: self.warnings.clone(),
            is_correction: self.is_correction,
        }
    }

    pub fn records(&self) -> impl Iterator<Item = Record> {
        let cells =
            |texts: &[String]| Cells::new(self.columns.clone(), texts.iter().map(String::as_str));
        self.rows.iter().map(move |PartRow(line, content)| {
            let content = match content {
                PartContent::Json(json) => Content::Json(json.clone()),
                PartContent::Cells(texts, kinds) if texts.len() == self.columns.len() => {
                    Content::Cells(cells(texts).of_kinds(kinds.iter().copied()))
                }
                PartContent::Cells(texts, _) | PartContent::Misfit(texts) => {
                    Content::Misfit(cells(texts))
                }
            };
            Record { line: *line, content }
        })
    }

    /// Gives the bytes that it adds.
    fn push(&mut self, Record { line, content }: Record) -> usize {
        let texts = |cells: &Cells| cells.texts().map(String::from).collect();
        let row = PartRow(
            line,
            match content {
                Content::Json(json) => PartContent::Json(json),
                Content::Misfit(cells) => PartContent::Misfit(texts(&cells)),
                Content::Cells(cells) => {
                    self.columns = cells.names.clone();
                    PartContent::Cells(texts(&cells), cells.kinds)
                }
            },
        );
        let bytes = to_json(&row).len();
        self.rows.push(row);
        bytes
    }
}

/// Why a body would be refused as a whole.
#[derive(Debug, thiserror::Error)]
#[error("{code}: {message}")]
pub struct Unreadable {
    code: &'static str,
    message: String,
}

impl From<Refusal> for Unreadable {
    fn from(Refusal { code, message }: Refusal) -> Self {
        Self { code: code.as_str(), message }
    }
}

/// Gives what `/validate` would, as JSON. `post` sends a part to `/validate/parts`, and is told how
/// many of the body's rows that reaches.
pub async fn validate_in_parts<E: From<Unreadable> + From<serde_json::Error>>(
    content_type: &str,
    body: Bytes,
    mut post: impl AsyncFnMut(String, (u32, u32)) -> Result<Bytes, E>,
) -> Result<String, E> {
    let refused = |refusal| E::from(Unreadable::from(refusal));
    let start = body.iter().take(8).copied().collect();
    let mut part = Part { content_type: content_type.into(), start, ..Part::default() };
    let PartAnswer { manifest, .. } = serde_json::from_slice(&post(to_json(&part), (0, 0)).await?)?;

    let read = || Reader::whole(&manifest, &body, UPLOAD_BYTES).map_err(refused);
    let mut reader = read()?;
    while !matches!(reader.next(false).map_err(refused)?, Step::End | Step::NeedBytes) {}
    let BodySummary { total, envelope, warnings, is_correction } = reader.summary();
    if manifest.snapshot().is_some() && !is_correction {
        snapshot::check_rows(total).map_err(refused)?;
    }
    (part.envelope, part.warnings, part.is_correction) = (envelope, warnings, is_correction);

    let (mut all, mut reader, mut row) = (Validation::default(), read()?, 0);
    loop {
        let mut bytes = 0;
        while row < total && bytes < PART_BYTES && part.rows.len() < PART_ROWS {
            match reader.next(true).map_err(refused)? {
                Step::Record(Some(record)) => (bytes, row) = (bytes + part.push(record), row + 1),
                Step::Yield => {}
                _ => {
                    return Err(refused(
                        RequestCode::EmptyBody.because("the body has ended early"),
                    ));
                }
            }
        }
        let answer: PartAnswer =
            serde_json::from_slice(&post(to_json(&part), (row, total)).await?)?;
        all.extend(answer.validation);
        if row == total {
            return Ok(to_json(&all));
        }
        (part.first_row, part.rows, part.warnings) = (row, Vec::new(), Vec::new());
    }
}
