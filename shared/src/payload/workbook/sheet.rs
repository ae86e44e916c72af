//! Finds a workbook's sheet, and gathers its cells into rows.

use std::{io::Cursor, sync::mpsc::Sender};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx, XlsxError};

use super::{Pace, archive, cell, damaged, inflates_past};
use crate::{
    model::{
        codes::{Refusal, RequestCode, listed, quoted},
        limits::{RECORD_BYTES, UPLOAD_BYTES, WORKBOOK_XML_TIMES},
    },
    payload::{
        CellKind, folded, sniff,
        table::{Row, correction},
        too_large,
    },
};

/// A sheet's limits. Cells that state no position could be counted on past them.
const MAX_ROWS: u32 = 1_048_576;
const MAX_COLUMNS: usize = 16_384;

type Workbook = Xlsx<Cursor<Vec<u8>>>;

/// A row that has a value. It ends with its last one.
#[derive(Default)]
pub struct SheetRow {
    pub line: u32,
    cells: Vec<(String, CellKind)>,
    pub bytes: usize,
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
}

/// Sends the rows of the sheet with this name, or of the first visible one.
pub async fn read(
    body: Vec<u8>,
    name: Option<String>,
    max_inflated_bytes: u64,
    rows: Sender<SheetRow>,
) -> Result<(), Refusal> {
    if sniff::is_old_office_file(&body) {
        let is_encrypted = matches!(Xlsx::new(Cursor::new(body)), Err(XlsxError::Password));
        return Err(sniff::old_office_file(is_encrypted));
    }
    let max_xml_bytes = (max_inflated_bytes * WORKBOOK_XML_TIMES).min(UPLOAD_BYTES);
    let measured = archive::measure(&body, max_xml_bytes).await?;
    drop(body);
    let mut workbook = Xlsx::new(Cursor::new(measured.archive)).map_err(damaged)?;
    let (sheet, mut unless_correction) = choose(&workbook, name.as_deref())?;
    if measured.has_formulas && unless_correction.is_none() {
        check_formulas(&mut workbook, &sheet, measured.is_uncalculated).await?;
    }

    let is_1904 = workbook.has_1904_epoch();
    let mut cells = workbook.worksheet_cells_reader(&sheet).map_err(damaged)?;
    let (mut row, mut pace, mut bytes, mut widest) = (SheetRow::default(), Pace::default(), 0, 0);
    let mut send = |row: SheetRow| {
        if row.cells.is_empty() {
            return Ok(());
        }
        if let Some(refusal) = unless_correction.take()
            && !correction::is_header(&row.as_row(0))
        {
            return Err(refusal);
        }
        // A few bytes of XML can stand for a long shared string, or for thousands of empty cells.
        widest = widest.max(row.cells.len());
        bytes += (row.bytes + widest) as u64;
        if bytes > max_inflated_bytes {
            return Err(inflates_past(max_inflated_bytes));
        }
        // The reader drops its end only together with this work.
        let _ = rows.send(row);
        Ok(())
    };
    while let Some((found, style)) = cells.next_cell_with_style_id().map_err(damaged)? {
        let (line, column) = (found.get_position().0 + 1, found.get_position().1 as usize);
        let format = cells.styles().get(style).and_then(|style| style.number_format.as_ref());
        let format = format.map_or("General", |format| &format.format_code);
        let (text, kind) = cell::spell(found.get_value().clone(), format, is_1904);
        let is_in_order = line > row.line || (line == row.line && column >= row.cells.len());
        if !is_in_order || line > MAX_ROWS || column >= MAX_COLUMNS {
            return Err(damaged("its cells are out of order, or outside the sheet"));
        }
        if line > row.line {
            send(std::mem::replace(&mut row, SheetRow { line, ..SheetRow::default() }))?;
        }
        let mut work = text.len();
        if !text.is_empty() {
            row.bytes += text.len();
            if row.bytes > RECORD_BYTES {
                return Err(too_large("the row", line as usize));
            }
            work += size_of::<String>() * (column - row.cells.len());
            row.cells.resize(column, Default::default());
            row.cells.push((text.into_owned(), kind));
        }
        pace.after(work + 16).await;
    }
    send(row)?;
    unless_correction.map_or(Ok(()), Err)
}

/// Also the refusal that is due unless that sheet is an error file, which need not have the name.
fn choose(workbook: &Workbook, name: Option<&str>) -> Result<(String, Option<Refusal>), Refusal> {
    let all = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let all = Vec::from_iter(all);
    let named = name.and_then(|name| all.iter().find(|sheet| folded(&sheet.name) == folded(name)));
    let missing = name.filter(|_| named.is_none()).map(|name| {
        RequestCode::InvalidWorkbook.because(format!(
            "the workbook has no sheet {}, only {}; rename the sheet, or correct the dataset's `sheet`",
            quoted(name),
            listed(all.iter().map(|sheet| sheet.name.as_str()))
        ))
    });
    match named.or_else(|| all.iter().find(|sheet| sheet.visible == SheetVisible::Visible)) {
        Some(sheet) => Ok((sheet.name.clone(), missing)),
        None => Err(missing.unwrap_or_else(|| {
            RequestCode::InvalidWorkbook
                .because("the workbook has no visible sheet of cells; show the one with the table")
        })),
    }
}

/// The names of the visible sheets, of a workbook that has been read.
pub fn visible_sheets(body: &[u8]) -> Vec<String> {
    let Ok(workbook) = Xlsx::new(Cursor::new(body)) else { return Vec::new() };
    let sheets = workbook.sheets_metadata().iter();
    sheets
        .filter(|sheet| sheet.visible == SheetVisible::Visible)
        .map(|sheet| sheet.name.clone())
        .collect()
}

/// A program that writes formulas saves no value for them, or 0 for each, which would pass for data.
async fn check_formulas(
    workbook: &mut Workbook,
    sheet: &str,
    is_uncalculated: bool,
) -> Result<(), Refusal> {
    let (mut cells, mut pace) =
        (workbook.worksheet_cells_reader(sheet).map_err(damaged)?, Pace::default());
    let (mut first, mut are_placeholders) = (None, is_uncalculated);
    while let Some(found) = cells.next_cell_with_formula_metadata().map_err(damaged)? {
        if found.formula.is_some() {
            are_placeholders &= match &found.value {
                DataRef::Empty => return Err(has_no_value(found.pos)),
                DataRef::Float(number) => *number == 0.0,
                DataRef::DateTime(time) => time.as_f64() == 0.0,
                _ => false,
            };
            first.get_or_insert(found.pos);
        }
        pace.after(16).await;
    }
    first.filter(|_| are_placeholders).map_or(Ok(()), |position| Err(has_no_value(position)))
}

fn has_no_value((row, column): (u32, u32)) -> Refusal {
    let column = column.min(MAX_COLUMNS as u32) as u16;
    RequestCode::InvalidWorkbook.because(format!(
        "the formula in {} has no saved value, as when a program has written the workbook; \
         recalculate and save it in a spreadsheet, or write the values themselves",
        rust_xlsxwriter::utility::row_col_to_cell(row.min(MAX_ROWS), column)
    ))
}
