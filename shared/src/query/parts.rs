//! Checks a body that is too large for `/validate`, for a sender who does not have the settings.
//!
//! The API says how it would read the body. The sender's side reads it that way, and sends the
//! records a part at a time, twice: to be inspected, and then to be mapped in the light of what all
//! the parts have shown. The messages are between this library's two ends, and may change.

use std::sync::Arc;

use bytes::Bytes;
use forebay_format::{
    map::inspection::Inspection,
    model::{
        codes::{Refusal, RefusedBody, RequestCode},
        limits::{HEADER_BYTES, UPLOAD_BYTES},
    },
    read::{BodySummary, CellKind, Cells, Content, InMemory, Manifest, Record, RecordStream},
    value::json::to_json,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Validation;
use crate::jobs::snapshot;

/// Of records as JSON. One more may follow, and the envelope, within the limit of a post.
const PART_BYTES: usize = 1_000_000;
const PART_ROWS: usize = 10_000;
const START_BYTES: usize = 4096;

/// Some records of a body. One with none asks how the body is read.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Part {
    pub content_type: String,
    /// The body's first bytes, by which its format is known.
    pub start: Vec<u8>,
    pub first_row: u32,
    /// This is of the whole body.
    pub summary: BodySummary,
    /// This is of the whole body too, but has only this part's keys. Without it, the part is inspected.
    pub inspection: Option<Inspection>,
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
    #[serde(rename = "misfit")]
    Ragged(Vec<String>),
}

#[derive(Serialize, Deserialize)]
pub struct PartAnswer {
    pub manifest: Manifest,
    pub inspection: Inspection,
    pub validation: Validation,
}

impl Part {
    /// Nothing unless it is a part, and no more work than the other end puts into one.
    pub fn read(json: &[u8]) -> Option<Self> {
        let part: Self = serde_json::from_slice(json).ok()?;
        let header_bytes = part.columns.iter().map(String::len).sum::<usize>();
        (part.rows.len() <= PART_ROWS && header_bytes <= HEADER_BYTES).then_some(part)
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
                PartContent::Cells(texts, _) | PartContent::Ragged(texts) => {
                    Content::Ragged(cells(texts))
                }
            };
            Record { line: *line, original_row: None, content }
        })
    }

    /// The position of the row after its last.
    fn end(&self) -> u32 {
        self.first_row + self.rows.len() as u32
    }

    /// Becomes the body's next part.
    async fn advance(&mut self, records: &mut RecordStream<InMemory>) -> Result<(), Refusal> {
        (self.first_row, self.rows) = (self.end(), Vec::new());
        let mut bytes = 0;
        while self.end() < self.summary.total && bytes < PART_BYTES && self.rows.len() < PART_ROWS {
            let Some((_, record)) = records.next().await? else {
                return Err(RequestCode::EmptyBody.because("the body has ended early"));
            };
            bytes += self.push(record);
        }
        Ok(())
    }

    /// Gives the bytes that it adds.
    fn push(&mut self, Record { line, content, .. }: Record) -> usize {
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
        );
        let bytes = to_json(&row).len();
        self.rows.push(row);
        bytes
    }
}

/// Gives what `/validate` would, as JSON. `post` sends a part to `/validate/parts`, and is told how
/// far the work is, in rows.
pub async fn validate_in_parts<E: From<RefusedBody> + From<serde_json::Error>>(
    content_type: &str,
    body: Bytes,
    mut post: impl AsyncFnMut(String, (u32, u32)) -> Result<Bytes, E>,
) -> Result<String, E> {
    let refused = |refusal| E::from(RefusedBody::from(refusal));
    let mut ask = async |part: &Part, progress| -> Result<PartAnswer, E> {
        Ok(serde_json::from_slice(&post(to_json(part), progress).await?)?)
    };
    let start = body.iter().take(START_BYTES).copied().collect();
    let mut part = Part { content_type: content_type.into(), start, ..Part::default() };
    let manifest = ask(&part, (0, 0)).await?.manifest;

    let read = || RecordStream::in_memory(&manifest, &body, UPLOAD_BYTES).map_err(refused);
    part.summary = read()?.summarize().await.map_err(refused)?;
    let total = part.summary.total;
    if manifest.snapshot().is_some() && !part.summary.is_error_file {
        snapshot::check_rows(total).map_err(refused)?;
    }

    let (mut records, mut whole, mut keys_by_part) = (read()?, None::<Inspection>, Vec::new());
    while keys_by_part.is_empty() || part.end() < total {
        part.advance(&mut records).await.map_err(refused)?;
        let inspection = ask(&part, (part.end() / 2, total)).await?.inspection;
        keys_by_part
            .push(Vec::from_iter(inspection.last_rows.iter().flatten().map(|(key, _)| *key)));
        match &mut whole {
            Some(whole) => whole.extend(inspection),
            None => whole = Some(inspection),
        }
    }

    let (mut records, mut whole, mut all) =
        (read()?, whole.unwrap_or_default(), Validation::default());
    let last_rows = whole.last_rows.take();
    (part.first_row, part.rows) = (0, Vec::new());
    for keys in keys_by_part {
        part.advance(&mut records).await.map_err(refused)?;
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
