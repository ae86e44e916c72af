//! Gathers the cells of a workbook's sheet into rows.

use std::{
    collections::{BTreeMap, HashMap},
    io::Cursor,
};

use calamine::Xlsx;

use super::{
    cell::{self, UNSAVED_FORMULA},
    refusals::{damaged, inflates_past},
    yielder::Yielder,
};
use crate::{
    model::{errors::Refusal, limits::RECORD_BYTES},
    read::{CellKind, refusals::too_large, table::TableRow},
};

/// Excel's limit on rows. It is checked because cells that state no position could be numbered past
/// it.
pub const MAX_ROWS: u32 = 1_048_576;
pub const MAX_COLUMNS: usize = 16_384;

pub type Workbook = Xlsx<Cursor<Vec<u8>>>;
type SheetCell = (String, CellKind);

/// A row that has at least one value. Its cells end with its last value.
#[derive(Default)]
pub struct SheetRow {
    pub line: u32,
    cells: Vec<SheetCell>,
    pub bytes: usize,
    /// A cell of a row above is merged down into this one.
    pub continues_a_merge: bool,
}

impl SheetRow {
    /// Returns the row padded to at least `width` cells, because a sheet does not store empty
    /// cells.
    pub fn as_row(&self, width: usize) -> TableRow<'_> {
        let mut cells = Vec::from_iter(self.cells.iter().map(|(text, _)| text.as_str()));
        cells.resize(width.max(cells.len()), "");
        let mut row = TableRow::new(cells, self.line, ',');
        row.kinds = self.cells.iter().map(|(_, kind)| *kind).collect();
        row
    }

    fn set(&mut self, column: usize, cell: SheetCell) -> Result<(), Refusal> {
        self.bytes += cell.0.len();
        if self.bytes > RECORD_BYTES {
            return Err(too_large("the row", self.line as usize));
        }
        self.cells.resize(self.cells.len().max(column + 1), SheetCell::default());
        self.cells[column] = cell;
        Ok(())
    }
}

/// The facts about a sheet's cells that are not part of their values.
#[derive(Default)]
pub struct SheetExtras {
    /// The row and column of each formula that has no saved value, in order.
    pub unsaved_formulas: Vec<(u32, u32)>,
    /// The last row of each merged range, keyed by its first row and column. All count from 0.
    pub merges: HashMap<(u32, u32), u32>,
    /// The last row and the value of each merged range that has begun, keyed by its column.
    open_merges: BTreeMap<usize, (u32, SheetCell)>,
}

impl SheetExtras {
    /// Copies the value of each open merged range into the row. A range stores its value only in
    /// its first cell, but shows it in each of its rows.
    fn fill_merged(&mut self, row: &mut SheetRow) -> Result<(), Refusal> {
        self.open_merges.retain(|_, (last_row, _)| *last_row + 1 >= row.line);
        for (&column, (_, cell)) in &self.open_merges {
            row.continues_a_merge = true;
            row.set(column, cell.clone())?;
        }
        for (column, cell) in row.cells.iter().enumerate() {
            if let Some(last_row) = self.merges.remove(&(row.line - 1, column as u32)) {
                self.open_merges.insert(column, (last_row.min(MAX_ROWS), cell.clone()));
            }
        }
        Ok(())
    }
}

/// Calls `take` with each row that has a value of its own, until `take` returns false.
pub async fn each_row(
    workbook: &mut Workbook,
    sheet: &str,
    extras: &mut SheetExtras,
    max_inflated_bytes: u64,
    yielder: &mut Yielder,
    mut take: impl FnMut(SheetRow) -> Result<bool, Refusal>,
) -> Result<(), Refusal> {
    let is_1904 = workbook.has_1904_epoch();
    let mut cells = workbook.worksheet_cells_reader(sheet).map_err(damaged)?;
    let mut row = SheetRow::default();
    let mut bytes = 0;
    let mut widest = 0;
    let mut finish = |mut row: SheetRow, extras: &mut SheetExtras| {
        if row.cells.is_empty() {
            return Ok(true);
        }
        if !extras.merges.is_empty() || !extras.open_merges.is_empty() {
            extras.fill_merged(&mut row)?;
        }
        // A few bytes of XML can stand for a long shared string, or for thousands of empty cells.
        widest = widest.max(row.cells.len());
        bytes += (row.bytes + widest) as u64;
        if bytes > max_inflated_bytes {
            return Err(inflates_past(max_inflated_bytes));
        }
        take(row)
    };

    while let Some((found, style)) = cells.next_cell_with_style_id().map_err(damaged)? {
        let line = found.get_position().0 + 1;
        let column = found.get_position().1 as usize;
        let format = cells.styles().get(style).and_then(|style| style.number_format.as_ref());
        let format = format.map_or("General", |format| &format.format_code);
        let (text, kind) = match extras.unsaved_formulas.binary_search(&found.get_position()) {
            Ok(_) => (UNSAVED_FORMULA.into(), CellKind::Error),
            Err(_) => cell::text_and_kind(found.get_value().clone(), format, is_1904),
        };
        let is_in_order = line > row.line || (line == row.line && column >= row.cells.len());
        if !is_in_order || line > MAX_ROWS || column >= MAX_COLUMNS {
            return Err(damaged("its cells are out of order, or outside the sheet"));
        }

        let mut work = text.len() + 16;
        if line > row.line {
            let above = std::mem::replace(&mut row, SheetRow { line, ..SheetRow::default() });
            if !finish(above, extras)? {
                return Ok(());
            }
            let merged = extras.open_merges.iter();
            work += merged.map(|(column, (_, (text, _)))| column + text.len()).sum::<usize>();
        }
        if !text.is_empty() {
            work += size_of::<String>() * (column - row.cells.len());
            row.set(column, (text.into_owned(), kind))?;
        }
        yielder.after(work).await;
    }
    finish(row, extras).map(drop)
}
