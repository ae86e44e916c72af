//! Gathers the cells of a workbook's sheet into rows.

use std::{
    collections::{BTreeMap, HashMap},
    io::Cursor,
    sync::mpsc::Sender,
};

use calamine::{Reader, Xlsx, XlsxError};

use super::{
    Pace, archive, cell,
    choice::{self, Choice, Wanted},
    damaged,
    formulas::{self, UNSAVED_FORMULA},
    inflates_past,
};
use crate::{
    model::{
        codes::Refusal,
        limits::{RECORD_BYTES, UPLOAD_BYTES, WORKBOOK_XML_TIMES},
    },
    read::{
        CellKind, sniff,
        table::{Row, correction},
        too_large,
    },
};

/// A sheet's limits. Cells that state no position could be counted on past them.
pub const MAX_ROWS: u32 = 1_048_576;
pub const MAX_COLUMNS: usize = 16_384;

pub type Workbook = Xlsx<Cursor<Vec<u8>>>;
type Cell = (String, CellKind);

/// A row that has a value. It ends with its last one.
#[derive(Default)]
pub struct SheetRow {
    pub line: u32,
    cells: Vec<Cell>,
    pub bytes: usize,
    /// A cell of a row above is merged down into this one.
    pub continues_a_merge: bool,
}

impl SheetRow {
    /// With at least `width` cells, since a sheet does not store the empty ones.
    pub fn as_row(&self, width: usize) -> Row<'_> {
        let mut cells = Vec::from_iter(self.cells.iter().map(|(text, _)| text.as_str()));
        cells.resize(width.max(cells.len()), "");
        let mut row = Row::new(cells, self.line, ',');
        row.kinds = self.cells.iter().map(|(_, kind)| *kind).collect();
        row
    }

    fn set(&mut self, column: usize, cell: Cell) -> Result<(), Refusal> {
        self.bytes += cell.0.len();
        if self.bytes > RECORD_BYTES {
            return Err(too_large("the row", self.line as usize));
        }
        self.cells.resize(self.cells.len().max(column + 1), Cell::default());
        self.cells[column] = cell;
        Ok(())
    }
}

/// What a sheet says of its cells apart from their values.
#[derive(Default)]
pub struct Extras {
    unsaved_formulas: Vec<(u32, u32)>,
    /// This has the last row of each merged range, by its first row and column, all from 0.
    merges: HashMap<(u32, u32), u32>,
    /// This has the last row and the value of the ranges that have begun, by their columns.
    open_merges: BTreeMap<usize, (u32, Cell)>,
}

impl Extras {
    /// A merged range stores its value in its first cell only, and shows it in each of its rows.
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

/// Sends the rows of the table's sheet. Gives the message of `several_sheets`, if that check fails.
pub async fn read(
    body: Vec<u8>,
    wanted: Wanted,
    max_inflated_bytes: u64,
    rows: Sender<SheetRow>,
) -> Result<Option<String>, Refusal> {
    if sniff::is_old_office_file(&body) {
        let is_encrypted = matches!(Xlsx::new(Cursor::new(body)), Err(XlsxError::Password));
        return Err(sniff::old_office_file(is_encrypted));
    }
    let max_xml_bytes = (max_inflated_bytes * WORKBOOK_XML_TIMES).min(UPLOAD_BYTES);
    let measured = archive::measure(&body, max_xml_bytes).await?;
    drop(body);
    let mut workbook = Xlsx::new(Cursor::new(measured.archive)).map_err(damaged)?;
    let Choice { sheet, mut unless_error_file, doubt } =
        choice::choose(&mut workbook, &wanted).await?;
    let (mut extras, mut pace) = (Extras::default(), Pace::default());
    if measured.has_formulas && unless_error_file.is_none() {
        extras.unsaved_formulas =
            formulas::unsaved(&mut workbook, &sheet, measured.is_uncalculated, &mut pace).await?;
    }
    if measured.merges_rows && wanted.parser_version >= 3 {
        let ranges = workbook.merge_cells_by_sheet_name(&sheet).map_err(damaged)?;
        extras.merges = ranges.into_iter().map(|range| (range.start, range.end.0)).collect();
    }

    let send = |row: SheetRow| {
        if let Some(refusal) = unless_error_file.take()
            && !correction::is_header(&row.as_row(0))
        {
            return Err(refusal);
        }
        // The reader drops its end only together with this work.
        let _ = rows.send(row);
        Ok(true)
    };
    each_row(&mut workbook, &sheet, &mut extras, max_inflated_bytes, &mut pace, send).await?;
    unless_error_file.map_or(Ok(doubt), Err)
}

/// Gives `take` each row that has a value of its own, for as long as it answers true.
pub async fn each_row(
    workbook: &mut Workbook,
    sheet: &str,
    extras: &mut Extras,
    max_inflated_bytes: u64,
    pace: &mut Pace,
    mut take: impl FnMut(SheetRow) -> Result<bool, Refusal>,
) -> Result<(), Refusal> {
    let is_1904 = workbook.has_1904_epoch();
    let mut cells = workbook.worksheet_cells_reader(sheet).map_err(damaged)?;
    let (mut row, mut bytes, mut widest) = (SheetRow::default(), 0, 0);
    let mut finish = |mut row: SheetRow, extras: &mut Extras| {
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
        let (line, column) = (found.get_position().0 + 1, found.get_position().1 as usize);
        let format = cells.styles().get(style).and_then(|style| style.number_format.as_ref());
        let format = format.map_or("General", |format| &format.format_code);
        let (text, kind) = match extras.unsaved_formulas.binary_search(&found.get_position()) {
            Ok(_) => (UNSAVED_FORMULA.into(), CellKind::Error),
            Err(_) => cell::spell(found.get_value().clone(), format, is_1904),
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
        pace.after(work).await;
    }
    finish(row, extras).map(drop)
}
