//! Reads a sample into columns, each with its distinct values.

use std::collections::HashMap;

use futures::FutureExt;
use serde_json::value::RawValue;

use super::shapes::{Shapes, ValueOrigin, shortened};
use crate::{
    read::{
        Body, BodySummary, CellKind, Content, Format, Manifest, ReadError, Record, RecordStream,
        is_export_member,
    },
    value::json::{Node, is_binary, members_in_order, non_finite},
};

/// Reading stops when rows times columns reaches this number, which limits the memory.
const MAX_VALUES: usize = 20_000_000;
/// Where only shapes are kept, so are the values of this many rows. They can show the order of day
/// and month, which a shape cannot.
const FIRST_ROWS: usize = 256;
/// Where only shapes are kept, this limits the memory for records that each have their own members.
const MAX_COLUMNS: usize = 1000;
/// An array of records, or a member that could be the key, is searched for down to this depth.
pub const MAX_DEPTH: usize = 3;
/// This value id means that a row has no value in the column.
pub const ABSENT: u32 = u32::MAX;

/// What a sample keeps of its values.
#[derive(Default, Clone, Copy, PartialEq)]
pub enum Keep {
    /// It keeps every value of the first rows, from which a key can be chosen.
    #[default]
    Rows,
    /// It keeps a value of each shape from all rows, and no nested members.
    Shapes,
}

#[derive(Default)]
pub struct SampleColumn {
    /// These are the names of the members that contain the column, followed by its own name.
    pub path: Vec<String>,
    /// This maps each distinct value to an id. The ids are in order of first appearance.
    pub values: HashMap<(ValueOrigin, String), u32>,
    /// With [`Keep::Rows`], this has the id of each row's value, or [`ABSENT`].
    pub rows: Vec<u32>,
    /// This is empty unless the sample has [`Keep::Shapes`].
    pub shapes: Shapes,
    /// The column is a member of the body around the records.
    pub is_in_envelope: bool,
}

#[derive(Default)]
pub struct Sample {
    keep: Keep,
    format: Option<Format>,
    pub columns: Vec<SampleColumn>,
    positions: HashMap<Vec<String>, usize>,
    pub rows: usize,
    /// This is the number of rows that are not objects, or that do not fit the header.
    pub malformed_rows: usize,
    pub error_cells: usize,
    /// The sample is one of DynamoDB's incremental exports, so it may have deletes.
    pub is_incremental: bool,
    /// The sample was read to its end.
    pub is_whole: bool,
    pub summary: BodySummary,
}

impl Sample {
    pub fn read(manifest: &Manifest, body: &dyn Body, keep: Keep) -> Result<Self, ReadError> {
        let read = |known: Option<&BodySummary>| {
            let reading = Self::read_records(manifest, body, keep, known);
            reading.now_or_never().expect("the source never waits")
        };

        // The word in a row of totals would make its column look like text, but only the end of the
        // body shows which rows those are.
        let sample = read(None)?;
        if sample.summary.footer_rows.is_empty() { Ok(sample) } else { read(Some(&sample.summary)) }
    }

    async fn read_records(
        manifest: &Manifest,
        body: &dyn Body,
        keep: Keep,
        known: Option<&BodySummary>,
    ) -> Result<Self, ReadError> {
        let footer_rows = known.map_or(&[][..], |summary| &summary.footer_rows);
        let mut sample = Self { keep, format: Some(manifest.format), ..Self::default() };
        let mut records = RecordStream::of_body(manifest, body)?;
        while keep == Keep::Shapes || sample.rows * sample.columns.len() < MAX_VALUES {
            let Some((row, record)) = records.next().await? else {
                sample.is_whole = true;
                break;
            };
            if footer_rows.binary_search(&row).is_err() {
                sample.add(&record);
            }
        }
        sample.summary =
            if sample.is_whole { records.reader.summary() } else { records.summarize().await? };

        if keep == Keep::Rows {
            for column in &mut sample.columns {
                column.rows.resize(sample.rows, ABSENT);
            }
        }
        Ok(sample)
    }

    /// Adds a column for an identifier in the body around the records, which may belong in the key.
    pub fn add_from_envelope(&mut self, path: &[String]) {
        self.columns.push(SampleColumn {
            path: path.into(),
            values: HashMap::from([((ValueOrigin::JsonString, path.concat()), 0)]),
            rows: vec![0; self.rows],
            is_in_envelope: true,
            ..SampleColumn::default()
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
                    if let Some(column) = self.position(&[], name, at) {
                        self.set(column, (!is_absent).then_some((origin, text)));
                    }
                }
            }
            Content::Json(json) if self.add_members(&[], json).is_some() => {}
            _ => {
                self.malformed_rows += 1;
                return;
            }
        }
        self.rows += 1;
    }

    /// Returns `None` if the JSON is not an object.
    fn add_members(&mut self, above: &[String], object: &RawValue) -> Option<()> {
        for (at, (name, json)) in members_in_order(object)?.into_iter().enumerate() {
            if above.is_empty() && self.format.is_some_and(|format| is_export_member(format, &name))
            {
                self.is_incremental = true;
                continue;
            }
            let Some(column) = self.position(above, &name, at) else { continue };
            let node = Node::of(json);
            let value = match (non_finite(json), &node) {
                (Some(word), _) => Some((ValueOrigin::JsonString, word)),
                _ if is_binary(json) => Some((ValueOrigin::Binary, json.get())),
                (_, Ok(Node::Null)) => None,
                (_, Ok(Node::String(text))) => Some((ValueOrigin::JsonString, text.as_ref())),
                (_, Ok(Node::Number(text))) => Some((ValueOrigin::JsonNumber, *text)),
                (_, Ok(Node::Boolean(_))) => Some((ValueOrigin::JsonBoolean, json.get())),
                _ => Some((ValueOrigin::JsonNested, json.get())),
            };
            self.set(column, value);

            let has_members = above.len() + 1 < MAX_DEPTH && json.get().starts_with('{');
            if has_members && self.keep == Keep::Rows {
                self.add_members(&self.columns[column].path.clone(), json);
            }
        }
        Some(())
    }

    /// Returns the position of a column, and adds the column if it is new and matters. Most records
    /// have their columns in one order, so the column is first looked for at `likely`.
    fn position(&mut self, above: &[String], name: &str, likely: usize) -> Option<usize> {
        if above.is_empty() && self.columns.get(likely).is_some_and(|column| column.path == [name])
        {
            return Some(likely);
        }
        let path = [above, &[name.into()]].concat();
        if let Some(at) = self.positions.get(&path) {
            return Some(*at);
        }

        // A key must be in every record, so a nested member matters only if the first record has it.
        let is_full = self.keep == Keep::Shapes && self.columns.len() >= MAX_COLUMNS;
        if is_full || (!above.is_empty() && self.rows > 0) {
            return None;
        }
        self.positions.insert(path.clone(), self.columns.len());
        self.columns.push(SampleColumn { path, ..SampleColumn::default() });
        Some(self.columns.len() - 1)
    }

    fn set(&mut self, column: usize, value: Option<(ValueOrigin, &str)>) {
        let SampleColumn { values, rows, shapes, .. } = &mut self.columns[column];
        let mut id_of = |origin, text: String| {
            let fresh = values.len() as u32;
            *values.entry((origin, text)).or_insert(fresh)
        };
        match (self.keep, value) {
            (Keep::Rows, _) => {
                rows.resize(self.rows, ABSENT);
                rows.push(value.map_or(ABSENT, |(origin, text)| id_of(origin, text.into())));
            }
            (Keep::Shapes, Some((origin, text))) => {
                if shapes.add(origin, text) || self.rows < FIRST_ROWS {
                    id_of(origin, shortened(text));
                }
            }
            (Keep::Shapes, None) => {}
        }
    }
}
