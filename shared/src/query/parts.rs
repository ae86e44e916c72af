//! Checks a body that is too large for `/validate`, for a sender who does not have the settings.
//!
//! The API says how it would read the body. The client reads it in that way, and sends the records
//! one part at a time, in two passes. The first pass inspects them, and the second maps them with
//! the combined inspection of all parts. Both ends are in this library, so the messages may change.

use std::sync::Arc;

use bytes::Bytes;
use forebay_format::{
    map::inspection::Inspection,
    model::{codes::RequestCode, limits::HEADER_BYTES},
    read::{
        Body, BodySummary, CellKind, Cells, Content, Manifest, Pieces, ReadError, Record,
        RecordStream,
    },
    value::json::to_json,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::validation::Validation;
use crate::jobs::snapshot;

/// A part is full once its records have this many bytes as JSON. That leaves room within the size
/// limit of a post for the record that crosses this limit, and for the envelope.
const PART_BYTES: usize = 1_000_000;
const PART_ROWS: usize = 10_000;
const START_BYTES: u64 = 4096;

/// Some records of a body. A part that has no records asks the API how to read the body.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BodyPart {
    pub content_type: String,
    /// The body's first bytes, from which the API recognises its format.
    pub start: Vec<u8>,
    pub first_row: u32,
    /// The summary of the whole body.
    pub summary: BodySummary,
    /// The inspection of the whole body, but with only this part's keys. If this is `None`, the API
    /// inspects the part instead of mapping it.
    pub inspection: Option<Inspection>,
    columns: Arc<[String]>,
    rows: Vec<PartRow>,
}

/// A record's line in its file, its content, and the name of that file if the body has several.
#[derive(Serialize, Deserialize)]
struct PartRow(Option<u32>, PartContent, Option<Arc<str>>);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum PartContent {
    Json(Box<RawValue>),
    Cells(Vec<String>, Vec<CellKind>),
    #[serde(rename = "misfit")]
    Ragged(Vec<String>),
}

#[derive(Serialize, Deserialize)]
pub struct PartReply {
    pub manifest: Manifest,
    pub inspection: Inspection,
    pub validation: Validation,
}

impl BodyPart {
    /// Returns `None` if the JSON is not a part, or if it has more rows or a longer header than
    /// [`validate_in_parts`] would send.
    pub fn parse(json: &[u8]) -> Option<Self> {
        let part: Self = serde_json::from_slice(json).ok()?;
        let header_bytes = part.columns.iter().map(String::len).sum::<usize>();
        (part.rows.len() <= PART_ROWS && header_bytes <= HEADER_BYTES).then_some(part)
    }

    pub fn records(&self) -> impl Iterator<Item = Record> {
        let cells =
            |texts: &[String]| Cells::new(self.columns.clone(), texts.iter().map(String::as_str));
        self.rows.iter().map(move |PartRow(line, content, file)| {
            let content = match content {
                PartContent::Json(json) => Content::Json(json.clone()),
                PartContent::Cells(texts, kinds) if texts.len() == self.columns.len() => {
                    Content::Cells(cells(texts).of_kinds(kinds.iter().copied()))
                }
                PartContent::Cells(texts, _) | PartContent::Ragged(texts) => {
                    Content::Ragged(cells(texts))
                }
            };
            Record { line: *line, part: file.clone(), original_row: None, content }
        })
    }

    /// Returns the position of the row that follows this part.
    fn end(&self) -> u32 {
        self.first_row + self.rows.len() as u32
    }

    /// Replaces this part's rows with the next rows of the body.
    async fn advance(&mut self, records: &mut RecordStream<Pieces<'_>>) -> Result<(), ReadError> {
        self.first_row = self.end();
        self.rows = Vec::new();
        let mut bytes = 0;
        while self.end() < self.summary.total && bytes < PART_BYTES && self.rows.len() < PART_ROWS {
            let Some((_, record)) = records.next().await? else {
                return Err(RequestCode::EmptyBody.because("the body has ended early").into());
            };
            bytes += self.push(record);
        }
        Ok(())
    }

    /// Adds a record, and returns its size as JSON.
    fn push(&mut self, Record { line, part, content, .. }: Record) -> usize {
        let texts = |cells: &Cells| cells.texts().map(String::from).collect();
        let row = PartRow(
            line,
            match content {
                Content::Json(json) => PartContent::Json(json),
                Content::Ragged(cells) => PartContent::Ragged(texts(&cells)),
                Content::Cells(cells) => {
                    self.columns = cells.names.clone();
                    PartContent::Cells(texts(&cells), cells.kinds)
                }
            },
            part,
        );
        let bytes = to_json(&row).len();
        self.rows.push(row);
        bytes
    }
}

/// Returns the JSON that `/validate` would return for the whole body.
///
/// `post` sends one part to `/validate/parts`. Its second argument is the progress, as the number
/// of rows done and the total. Each of the two passes counts for half of the rows.
pub async fn validate_in_parts<E: From<ReadError> + From<serde_json::Error>>(
    content_type: &str,
    body: &dyn Body,
    mut post: impl AsyncFnMut(String, (u32, u32)) -> Result<Bytes, E>,
) -> Result<String, E> {
    let mut ask = async |part: &BodyPart, progress| -> Result<PartReply, E> {
        Ok(serde_json::from_slice(&post(to_json(part), progress).await?)?)
    };
    let start = body.read(0..body.size().min(START_BYTES)).map_err(ReadError::Io)?.into();
    let mut part = BodyPart { content_type: content_type.into(), start, ..BodyPart::default() };
    let manifest = ask(&part, (0, 0)).await?.manifest;

    let read = || RecordStream::of_body(&manifest, body);
    part.summary = read()?.summarize().await?;
    let total = part.summary.total;
    if manifest.snapshot().is_some() && part.summary.may_be_a_snapshot() {
        snapshot::check_row_limit(total).map_err(ReadError::from)?;
    }

    // The first pass inspects each part, and combines the inspections.
    let mut records = read()?;
    let mut whole: Option<Inspection> = None;
    let mut keys_by_part = Vec::new();
    while keys_by_part.is_empty() || part.end() < total {
        part.advance(&mut records).await?;
        let inspection = ask(&part, (part.end() / 2, total)).await?.inspection;
        keys_by_part
            .push(Vec::from_iter(inspection.last_rows.iter().flatten().map(|(key, _)| *key)));
        match &mut whole {
            Some(whole) => whole.extend(inspection),
            None => whole = Some(inspection),
        }
    }

    // The second pass maps each part.
    let mut records = read()?;
    let mut whole = whole.unwrap_or_default();
    let mut all = Validation::default();
    let last_rows = whole.last_rows.take();
    part.first_row = 0;
    part.rows = Vec::new();
    for keys in keys_by_part {
        part.advance(&mut records).await?;
        whole.last_rows =
            last_rows.as_ref().map(|all| keys.iter().map(|key| (*key, all[key])).collect());
        part.inspection = Some(whole.clone());
        all.extend(ask(&part, (total.midpoint(part.end()), total)).await?.validation);
        if all.is_stopped() {
            break;
        }
    }
    Ok(to_json(&all))
}
