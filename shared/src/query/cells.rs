//! Shows a record or an item as named cells, for a table on a page.

use forebay_format::{
    model::ids::DatasetName,
    read::Content,
    value::json::{Node, members_in_order},
};
use serde_json::value::RawValue;

use super::{budget::Queries, rows::RowView};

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
    let cell = |name: &str, json: &RawValue| match Node::of(json) {
        Ok(Node::String(text)) => Cell::new(name, text),
        _ => Cell::new(name, String::from_iter(json.get().lines().map(str::trim))),
    };
    match members_in_order(json) {
        Some(members) => members.iter().map(|(name, json)| cell(name, json)).collect(),
        None => vec![cell("(record)", json)],
    }
}

impl Queries<'_> {
    /// Returns a row's record under the sender's own column names. A row that is not set aside has
    /// none.
    pub fn cells(self, dataset: &DatasetName, row: &RowView) -> Vec<Cell> {
        let mut cells = match row.record.as_ref().map(|record| &record.content) {
            None => Vec::new(),
            Some(Content::Json(json)) => cells_of(json),
            Some(Content::Cells(cells)) => {
                cells.named().map(|(name, text)| Cell::new(name, text)).collect()
            }
            Some(Content::Ragged(cells)) => {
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
        };
        let schema = self.deployment.settings.datasets.get(dataset).map(|dataset| &dataset.schema);
        for cell in &mut cells {
            cell.is_wrong = row.has_error_in(&cell.name, schema);
        }
        cells
    }
}
