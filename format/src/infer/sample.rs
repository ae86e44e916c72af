//! Reads a sample into columns, each with its distinct values.

use std::collections::HashMap;

use bytes::Bytes;
use futures::FutureExt;
use serde_json::value::RawValue;

use crate::{
    model::{errors::Refusal, limits::UPLOAD_BYTES},
    read::{BodySummary, ByteSource, CellKind, Content, Manifest, Reader, Record, RecordStream},
    value::json::{Node, members_in_order, non_finite},
};

/// Reading stops when rows times columns reaches this number, which limits the memory.
const MAX_VALUES: usize = 20_000_000;
/// An array of records, or a member that could be the key, is searched for down to this depth.
pub const MAX_DEPTH: usize = 3;
/// This value id means that a row has no value in the column.
pub const ABSENT: u32 = u32::MAX;

/// The kind of cell or JSON value that a value was read from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum ValueOrigin {
    TextCell,
    NumberCell,
    TimeCell,
    JsonString,
    JsonNumber,
    JsonBoolean,
    JsonNested,
}

pub struct SampleColumn {
    /// These are the names of the members that contain the column, followed by its own name.
    pub path: Vec<String>,
    /// This maps each distinct value to an id. The ids are in order of first appearance.
    pub values: HashMap<(ValueOrigin, String), u32>,
    /// This has the id of each row's value, or [`ABSENT`].
    pub rows: Vec<u32>,
    /// The column is a member of the body around the records.
    pub is_in_envelope: bool,
}

#[derive(Default)]
pub struct Sample {
    pub columns: Vec<SampleColumn>,
    positions: HashMap<Vec<String>, usize>,
    pub rows: usize,
    /// This is the number of rows that are not objects, or that do not fit the header.
    pub malformed_rows: usize,
    pub error_cells: usize,
    /// The sample was read to its end.
    pub is_whole: bool,
    pub summary: BodySummary,
}

/// Inference runs in a command that has no other task, so its reading never pauses.
struct WithoutPauses;

impl ByteSource for WithoutPauses {
    type Error = Refusal;

    async fn pause(&mut self) -> Result<(), Refusal> {
        Ok(())
    }
}

impl Sample {
    pub fn read(manifest: &Manifest, body: &Bytes) -> Result<Self, Refusal> {
        Self::read_records(manifest, body).now_or_never().expect("the source never waits")
    }

    async fn read_records(manifest: &Manifest, body: &Bytes) -> Result<Self, Refusal> {
        let open = || {
            let reader = Reader::whole(manifest, body, UPLOAD_BYTES)?;
            Ok::<_, Refusal>(RecordStream::new(reader, WithoutPauses))
        };
        let mut sample = Self { summary: open()?.summarize().await?, ..Self::default() };
        let mut records = open()?;
        while sample.rows * sample.columns.len() < MAX_VALUES {
            let Some((row, record)) = records.next().await? else {
                sample.is_whole = true;
                break;
            };
            // The word in a row of totals would make its column look like text.
            if sample.summary.footer_rows.binary_search(&row).is_err() {
                sample.add(&record);
            }
        }
        for column in &mut sample.columns {
            column.rows.resize(sample.rows, ABSENT);
        }
        Ok(sample)
    }

    /// Adds a column for an identifier in the body around the records, which may belong in the key.
    pub fn add_from_envelope(&mut self, path: &[String]) {
        let values = HashMap::from([((ValueOrigin::JsonString, path.concat()), 0)]);
        self.columns.push(SampleColumn {
            path: path.into(),
            values,
            rows: vec![0; self.rows],
            is_in_envelope: true,
        });
    }

    fn add(&mut self, record: &Record) {
        match &record.content {
            Content::Cells(cells) => {
                for (at, (name, text)) in cells.named().enumerate() {
                    let origin = match cells.kind(at) {
                        CellKind::Number => ValueOrigin::NumberCell,
                        CellKind::Time => ValueOrigin::TimeCell,
                        CellKind::Text | CellKind::Error => ValueOrigin::TextCell,
                    };
                    // `#N/A` may mean "no value". Any other error says nothing about its column's
                    // type.
                    let is_error = cells.kind(at) == CellKind::Error && text != "#N/A";
                    if is_error {
                        self.error_cells += 1;
                    }
                    let is_absent = is_error || text.trim().is_empty();
                    let value = if is_absent { None } else { Some((origin, text.into())) };
                    self.set(vec![name.into()], value);
                }
            }
            Content::Json(json) if members_in_order(json).is_some() => self.add_members(&[], json),
            _ => {
                self.malformed_rows += 1;
                return;
            }
        }
        self.rows += 1;
    }

    fn add_members(&mut self, above: &[String], object: &RawValue) {
        for (name, json) in members_in_order(object).unwrap_or_default() {
            let path = [above, &[name.into_owned()]].concat();
            let value = match (non_finite(json), Node::of(json)) {
                (Some(word), _) => Some((ValueOrigin::JsonString, word.into())),
                (_, Ok(Node::Null)) => None,
                (_, Ok(Node::String(text))) => Some((ValueOrigin::JsonString, text.into_owned())),
                (_, Ok(Node::Number(text))) => Some((ValueOrigin::JsonNumber, text.into())),
                (_, Ok(Node::Boolean(value))) => {
                    Some((ValueOrigin::JsonBoolean, value.to_string()))
                }
                _ => Some((ValueOrigin::JsonNested, json.get().into())),
            };
            // A key must be in every record, so a nested member matters only if the first record
            // has it.
            if above.is_empty() || self.rows == 0 || self.positions.contains_key(&path) {
                self.set(path.clone(), value);
                if path.len() < MAX_DEPTH && json.get().starts_with('{') {
                    self.add_members(&path, json);
                }
            }
        }
    }

    fn set(&mut self, path: Vec<String>, value: Option<(ValueOrigin, String)>) {
        let at = *self.positions.entry(path).or_insert_with_key(|path| {
            self.columns.push(SampleColumn {
                path: path.clone(),
                values: HashMap::new(),
                rows: Vec::new(),
                is_in_envelope: false,
            });
            self.columns.len() - 1
        });
        let column = &mut self.columns[at];
        let fresh = column.values.len() as u32;
        column.rows.resize(self.rows, ABSENT);
        column
            .rows
            .push(value.map_or(ABSENT, |value| *column.values.entry(value).or_insert(fresh)));
    }
}
