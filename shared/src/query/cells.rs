//! Shows a record or an item as named cells, for a table on a page.

use std::collections::BTreeMap;

use forebay_format::{
    model::{errors::RowErrors, ids::DatasetName, limits::UPLOAD_BYTES},
    read::{Content, Record, RecordStream},
    value::json::{members_in_order, shown_text},
};
use futures::{FutureExt, future::BoxFuture};
use serde_json::value::RawValue;

use super::{
    budget::Queries,
    draft::DraftRequest,
    rows::{RowView, has_error_in},
};

pub struct Cell {
    pub name: String,
    pub text: String,
    /// One of the row's errors is about this cell.
    pub is_wrong: bool,
}

impl Cell {
    fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: text.into(), is_wrong: false }
    }
}

/// Returns a cell for each member of an object, or a single cell for any other value. Numbers keep
/// the digits that they were written with.
pub fn cells_of(json: &RawValue) -> Vec<Cell> {
    let cell = |name: &str, json: &RawValue| match shown_text(json) {
        Some(text) => Cell::new(name, text),
        _ => Cell::new(name, String::from_iter(json.get().lines().map(str::trim))),
    };
    match members_in_order(json) {
        Some(members) => members.iter().map(|(name, json)| cell(name, json)).collect(),
        None => vec![cell("(record)", json)],
    }
}

fn cells_of_record(record: &Record) -> Vec<Cell> {
    match &record.content {
        Content::Json(json) => cells_of(json),
        Content::Cells(cells) => cells.named().map(|(name, text)| Cell::new(name, text)).collect(),
        Content::Ragged(cells) => {
            let name = |position: usize| match cells.names.get(position) {
                Some(name) if !name.is_empty() => name.clone(),
                _ => format!("(cell {})", position + 1),
            };
            cells
                .texts()
                .enumerate()
                .map(|(position, text)| Cell::new(name(position), text))
                .collect()
        }
    }
}

impl<'a> Queries<'a> {
    /// Returns a row's record under the sender's own column names. A row that is not set aside has
    /// none.
    pub fn cells(self, dataset: &DatasetName, row: &RowView) -> Vec<Cell> {
        let mut cells = row.record.as_ref().map(cells_of_record).unwrap_or_default();
        let schema = self.deployment.settings.datasets.get(dataset).map(|dataset| &dataset.schema);
        for cell in &mut cells {
            cell.is_wrong = has_error_in(&row.errors, &cell.name, schema);
        }
        cells
    }

    /// Returns the records of these rows of a body that has not been sent, by their positions. The
    /// map is empty if the body cannot be read.
    pub fn cells_in_draft(
        self,
        draft: &'a DraftRequest,
        rows: &'a [RowErrors],
    ) -> BoxFuture<'a, BTreeMap<u32, Vec<Cell>>> {
        let reading = async move {
            let dataset = self.dataset(&draft.dataset).ok()?;
            let manifest = draft.manifest(&self.deployment.settings, dataset, &draft.body).ok()?;
            let mut records = RecordStream::in_memory(&manifest, &draft.body, UPLOAD_BYTES).ok()?;
            let mut found = BTreeMap::new();
            while found.len() < rows.len() {
                let (position, record) = records.next().await.ok()??;
                let Some(row) = rows.iter().find(|row| row.row == position) else { continue };
                let mut cells = cells_of_record(&record);
                for cell in &mut cells {
                    cell.is_wrong = has_error_in(&row.errors, &cell.name, Some(&dataset.schema));
                }
                found.insert(position, cells);
            }
            Some(found)
        };
        reading.map(Option::unwrap_or_default).boxed()
    }
}
