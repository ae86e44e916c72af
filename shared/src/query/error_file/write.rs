//! An error file as bytes, and a part of one back from them.

use forebay_format::read::correction::{ERROR_COLUMN, LINE_COLUMN};
use rust_xlsxwriter::{Color, Format, Workbook, XlsxError};

use super::{
    ErrorCell, ErrorFile, ErrorLine, FileKind,
    guard::{as_in_a_workbook, is_plain_number},
};

/// What a workbook's cell holds, in UTF-16.
const CELL_LETTERS: usize = 32_767;
/// It rejects its row again, so that a cell that is left out is not taken for empty.
const LEFT_OUT: &str = "#VALUE!";
const LEFT_OUT_NOTE: &str = "A cell that is too long for a workbook shows #VALUE!. ";

/// The most that a cell takes in CSV, besides its delimiter.
pub fn csv_bytes(text: &str) -> usize {
    text.len() + text.matches('"').count() + 2
}

impl ErrorFile {
    /// Fails only if it has more rows or columns than a sheet.
    pub fn to_bytes(&self, kind: FileKind) -> Result<Vec<u8>, XlsxError> {
        match kind {
            FileKind::Csv => Ok(self.to_csv().into_bytes()),
            FileKind::Xlsx => self.to_xlsx(),
        }
    }

    /// Adds the rows of a file that was served as CSV. Nothing if it is none.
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
        let own = header.iter().position(|name| name == LINE_COLUMN)?;
        let columns =
            Vec::from_iter(header[..own].iter().map(|name| self.position_of(name.clone(), false)));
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
            let (line, error) = (texts.next()?.parse().ok(), texts.next()?);
            let original_row = texts.next()?.parse().ok();
            self.lines.push(ErrorLine {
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

    /// With a byte-order mark, without which Excel would not take it for UTF-8.
    fn to_csv(&self) -> String {
        let delimiter = if self.has_decimal_comma { ";" } else { "," };
        let mut text = String::from('\u{feff}');
        let mut add_row = |cells: &mut dyn Iterator<Item = &str>| {
            for (at, cell) in cells.enumerate() {
                text.push_str(if at == 0 { "" } else { delimiter });
                // A spreadsheet may be set to split at any of these, and so to run what follows one.
                match cell.contains(['"', ',', ';', '\t', '|', '\r', '\n']) {
                    true => text.extend(["\"", &cell.replace('"', "\"\""), "\""]),
                    false => text.push_str(cell),
                }
            }
            text.push_str("\r\n");
        };
        add_row(&mut self.names());
        for line in &self.lines {
            let mut cells = vec![""; self.columns.len()];
            line.cells.iter().for_each(|cell| cells[cell.column] = &cell.text);
            let [number, row] = [line.line, line.original_row]
                .map(|number| number.map(|number| number.to_string()).unwrap_or_default());
            let extra_cells = line.extra_cells.iter().map(String::as_str);
            add_row(
                &mut cells
                    .into_iter()
                    .chain([number.as_str(), &line.error, &row])
                    .chain(extra_cells),
            );
        }
        text
    }

    fn to_xlsx(&self) -> Result<Vec<u8>, XlsxError> {
        let mut workbook = Workbook::new();
        let sheet = workbook.add_worksheet().set_name("Errors")?.set_freeze_panes(1, 0)?;
        let column_at = |position: usize| u16::try_from(position).unwrap_or(u16::MAX);
        let (bold, as_text) = (Format::new().set_bold(), Format::new().set_num_format("@"));
        let marked = |format: &Format| format.clone().set_background_color(Color::RGB(0xFF_D9_D9));
        let formats = [as_text.clone(), Format::new()].map(|format| [marked(&format), format]);
        let fitting =
            |text: &str| text.len() <= CELL_LETTERS || text.encode_utf16().count() <= CELL_LETTERS;

        for (at, name) in self.names().enumerate() {
            let name = if fitting(name) { as_in_a_workbook(name) } else { LEFT_OUT };
            sheet.write_string_with_format(0, column_at(at), name, &bold)?;
            sheet.set_column_width(column_at(at), if name == ERROR_COLUMN { 100 } else { 18 })?;
        }
        let own = self.columns.len();
        for (row, line) in (1..).zip(&self.lines) {
            let extra_cells =
                line.extra_cells.iter().enumerate().map(|(at, text)| (own + 3 + at, text, true));
            let cells = line.cells.iter().map(|cell| (cell.column, &cell.text, cell.is_wrong));
            let mut note = "";
            for (column, text, is_wrong) in cells.chain(extra_cells) {
                let is_typed = self.columns.get(column).is_some_and(|column| column.is_typed);
                let format = &formats[usize::from(is_typed)][usize::from(!is_wrong)];
                let (column, text) = (column_at(column), as_in_a_workbook(text));
                match text.parse::<f64>() {
                    Ok(number) if is_typed && !is_wrong && is_plain_number(text) => {
                        sheet.write_number_with_format(row, column, number, format)?
                    }
                    _ if fitting(text) => {
                        sheet.write_string_with_format(row, column, text, format)?
                    }
                    _ => {
                        note = LEFT_OUT_NOTE;
                        sheet.write_string_with_format(row, column, LEFT_OUT, format)?
                    }
                };
            }
            for (column, number) in [(own, line.line), (own + 2, line.original_row)] {
                if let Some(number) = number {
                    sheet.write_number(row, column_at(column), number)?;
                }
            }
            let error = format!("{note}{}", as_in_a_workbook(&line.error));
            let error = &error[..error.floor_char_boundary(CELL_LETTERS)];
            sheet.write_string_with_format(row, column_at(own + 1), error, &as_text)?;
        }
        workbook.save_to_buffer()
    }
}
