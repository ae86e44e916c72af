//! Writes an error file as CSV or as a workbook, and reads back the parts that the API serves.

use std::io::{self, Cursor, Seek, Write};

use forebay_format::read::resubmitted::{ERROR_COLUMN, LINE_COLUMN};
use rust_xlsxwriter::{Color, Format, Workbook, XlsxError};

use super::{
    guard::{for_workbook, is_plain_number},
    lines::{ErrorCell, ErrorLine},
    table::{ErrorFile, ErrorFileKind},
};

/// A workbook with more rows than this is written through a temporary file.
const ROWS_IN_MEMORY: usize = 5000;
/// A workbook's cell holds at most this many UTF-16 code units.
const MAX_CELL_LENGTH: usize = 32_767;
/// This replaces a cell that is too long. It makes the resubmitted row fail again, so that the
/// missing text is not mistaken for an empty cell.
const LEFT_OUT: &str = "#VALUE!";
const LEFT_OUT_NOTE: &str = "A cell that is too long for a workbook shows #VALUE!. ";

/// Returns the most bytes that a cell can take in CSV, without its delimiter.
pub fn csv_bytes(text: &str) -> usize {
    text.len() + text.matches('"').count() + 2
}

/// Appends one row of CSV to `text`.
///
/// A cell is quoted if it contains any common delimiter, because a spreadsheet may be set to split
/// at any of them, and would then run what follows as a formula. The `csv` crate's writer cannot do
/// this: it quotes either for its own delimiter alone, or whole classes of cells.
fn push_csv_row<'a>(text: &mut String, delimiter: char, cells: impl Iterator<Item = &'a str>) {
    for (position, cell) in cells.enumerate() {
        if position > 0 {
            text.push(delimiter);
        }
        if cell.contains(['"', ',', ';', '\t', '|', '\r', '\n']) {
            text.extend(["\"", &cell.replace('"', "\"\""), "\""]);
        } else {
            text.push_str(cell);
        }
    }
    text.push_str("\r\n");
}

fn fits_a_cell(text: &str) -> bool {
    text.len() <= MAX_CELL_LENGTH || text.encode_utf16().count() <= MAX_CELL_LENGTH
}

/// Something that a workbook can be written to, such as a file.
pub trait Destination: Write + Seek + Send {}

impl<T: Write + Seek + Send> Destination for T {}

impl ErrorFile {
    /// Writes the file. This fails if a workbook would have more rows or columns than a worksheet
    /// allows, or if there is no room for a temporary file.
    pub fn to_bytes(&self, kind: ErrorFileKind) -> Result<Vec<u8>, XlsxError> {
        let mut bytes = Cursor::new(Vec::new());
        self.write(kind, &mut bytes)?;
        Ok(bytes.into_inner())
    }

    /// Writes the file as [`to_bytes`](Self::to_bytes) does, without holding it in memory.
    pub fn write(&self, kind: ErrorFileKind, to: &mut dyn Destination) -> Result<(), XlsxError> {
        match kind {
            ErrorFileKind::Csv => self.write_csv(to)?,
            ErrorFileKind::Xlsx => self.write_xlsx(to)?,
        }
        Ok(to.flush()?)
    }

    /// Adds the rows of a part that the API has served as CSV. Returns `None` if the text is not an
    /// error file.
    pub fn add_part(&mut self, csv: &str) -> Option<()> {
        let delimiter = *csv.split_once(LINE_COLUMN)?.1.as_bytes().first()?;
        let mut reader = csv::ReaderBuilder::new();
        let reader = reader
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(csv.as_bytes());
        let mut rows = reader.into_deserialize::<Vec<String>>();

        let header = rows.next()?.ok()?;
        let own_columns = header.iter().position(|name| name == LINE_COLUMN)?;
        let columns = Vec::from_iter(
            header[..own_columns].iter().map(|name| self.position_of(name.clone(), false)),
        );
        self.has_decimal_comma = delimiter == b';';
        self.row_column.clone_from(header.last()?);

        for row in rows {
            let mut texts = row.ok()?.into_iter();
            let cells = columns.iter().zip(texts.by_ref()).map(|(&column, text)| ErrorCell {
                column,
                text,
                is_wrong: false,
            });
            let cells = cells.collect();
            let line = texts.next()?.parse().ok();
            let error = texts.next()?;
            let original_row = texts.next()?.parse().ok();
            self.lines.push(&ErrorLine {
                cells,
                line,
                error,
                original_row,
                extra_cells: texts.collect(),
            });
        }
        Some(())
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        let added = [LINE_COLUMN, ERROR_COLUMN, &self.row_column];
        self.columns.iter().map(|column| column.name.as_str()).chain(added)
    }

    /// Writes CSV with a byte-order mark, without which Excel would not read it as UTF-8.
    fn write_csv(&self, to: &mut dyn Destination) -> io::Result<()> {
        let delimiter = if self.has_decimal_comma { ';' } else { ',' };
        let mut text = String::from('\u{feff}');
        push_csv_row(&mut text, delimiter, self.names());

        to.write_all(text.as_bytes())?;
        self.lines.for_each(|line| {
            text.clear();
            let mut cells = vec![""; self.columns.len()];
            for cell in &line.cells {
                cells[cell.column] = &cell.text;
            }
            let [line_number, original_row] = [line.line, line.original_row]
                .map(|number| number.map(|number| number.to_string()).unwrap_or_default());
            let added = [line_number.as_str(), &line.error, &original_row];
            let extra_cells = line.extra_cells.iter().map(String::as_str);
            push_csv_row(&mut text, delimiter, cells.into_iter().chain(added).chain(extra_cells));
            to.write_all(text.as_bytes())
        })
    }

    fn write_xlsx(&self, to: &mut dyn Destination) -> Result<(), XlsxError> {
        let mut workbook = Workbook::new();
        let sheet = if self.len() > ROWS_IN_MEMORY {
            workbook.add_worksheet_with_constant_memory()?
        } else {
            workbook.add_worksheet()
        };
        let sheet = sheet.set_name("Errors")?.set_freeze_panes(1, 0)?;
        let column_at = |position: usize| u16::try_from(position).unwrap_or(u16::MAX);
        let bold = Format::new().set_bold();
        let as_text = Format::new().set_num_format("@");
        let general = Format::new();
        let highlighted =
            |format: &Format| format.clone().set_background_color(Color::RGB(0xFF_D9_D9));
        let wrong_as_text = highlighted(&as_text);
        let wrong_general = highlighted(&general);

        for (at, name) in self.names().enumerate() {
            let name = if fits_a_cell(name) { for_workbook(name) } else { LEFT_OUT };
            sheet.write_string_with_format(0, column_at(at), name, &bold)?;
            sheet.set_column_width(column_at(at), if name == ERROR_COLUMN { 100 } else { 18 })?;
        }

        let own_columns = self.columns.len();
        let mut row = 0;
        self.lines.for_each(|line| -> Result<(), XlsxError> {
            row += 1;
            let extra_cells = line
                .extra_cells
                .iter()
                .enumerate()
                .map(|(at, text)| (own_columns + 3 + at, text, true));
            let cells = line.cells.iter().map(|cell| (cell.column, &cell.text, cell.is_wrong));
            let mut note = "";
            for (column, text, is_wrong) in cells.chain(extra_cells) {
                let is_typed = self.columns.get(column).is_some_and(|column| column.is_typed);
                let format = match (is_typed, is_wrong) {
                    (true, true) => &wrong_general,
                    (true, false) => &general,
                    (false, true) => &wrong_as_text,
                    (false, false) => &as_text,
                };
                let column = column_at(column);
                let text = for_workbook(text);
                match text.parse::<f64>() {
                    Ok(number) if is_typed && !is_wrong && is_plain_number(text) => {
                        sheet.write_number_with_format(row, column, number, format)?
                    }
                    _ if fits_a_cell(text) => {
                        sheet.write_string_with_format(row, column, text, format)?
                    }
                    _ => {
                        note = LEFT_OUT_NOTE;
                        sheet.write_string_with_format(row, column, LEFT_OUT, format)?
                    }
                };
            }

            for (column, number) in [(own_columns, line.line), (own_columns + 2, line.original_row)]
            {
                if let Some(number) = number {
                    sheet.write_number(row, column_at(column), number)?;
                }
            }
            let error = format!("{note}{}", for_workbook(&line.error));
            let error = &error[..error.floor_char_boundary(MAX_CELL_LENGTH)];
            sheet.write_string_with_format(row, column_at(own_columns + 1), error, &as_text)?;
            Ok(())
        })?;
        workbook.save_to_writer(to)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_with_any_common_delimiter_is_quoted() {
        let mut text = String::new();
        push_csv_row(&mut text, ',', ["a", "", "b;c", "d|e", "f\tg", "h\"i"].into_iter());
        assert_eq!(text, "a,,\"b;c\",\"d|e\",\"f\tg\",\"h\"\"i\"\r\n");
    }
}
