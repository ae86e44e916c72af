//! Makes the workbook that a sender fills in.

use forebay_format::settings::{Column, Dataset};
use rust_xlsxwriter::{DataValidation, Format, Workbook, XlsxError};

/// A spreadsheet shows at most this many characters of the note that goes with a cell.
const NOTE_LENGTH: usize = 255;
const LAST_ROW: u32 = 1_048_575;

/// Returns a workbook with one sheet, which has only the header. A second sheet with advice could be
/// taken for the table, so the advice appears when a cell is selected.
pub fn blank_workbook(dataset: &Dataset, columns: &[Column]) -> Result<Vec<u8>, XlsxError> {
    let layout = dataset.layout();
    let header_row = layout.csv.header_line.map_or(0, |line| line.get() - 1);
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet();
    if let Some(name) = layout.sheet {
        sheet.set_name(name)?;
    }
    let first_row = header_row + u32::from(!layout.csv.headerless);
    sheet.set_freeze_panes(first_row, 0)?;

    // Without the text format, a spreadsheet would turn 007 into 7, and 1-2 into a date.
    let as_text = Format::new().set_num_format("@");
    let bold = as_text.clone().set_bold();
    for (at, column) in (0..).zip(columns) {
        if !layout.csv.headerless {
            sheet.write_string_with_format(header_row, at, &column.name, &bold)?;
        }
        sheet.set_column_width(at, (column.name.chars().count() as u32).clamp(14, 60) + 4)?;
        if column.is_text {
            sheet.set_column_format(at, &as_text)?;
        }
        let note = DataValidation::new()
            .set_input_title(if column.required { "Required" } else { "Optional" })?
            .set_input_message(String::from_iter(
                format!("{}: {}", column.name, column.description).chars().take(NOTE_LENGTH),
            ))?;
        sheet.add_data_validation(first_row, at, LAST_ROW, at, &note)?;
    }
    workbook.save_to_buffer()
}
