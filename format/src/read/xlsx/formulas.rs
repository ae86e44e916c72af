//! Finds the formulas that have no saved value.
//!
//! A program that writes a formula saves no value for it, or 0, which would pass for data.

use calamine::DataRef;

use super::{
    refusals::damaged,
    sheet::{MAX_COLUMNS, MAX_ROWS, Workbook},
    yielder::Yielder,
};
use crate::model::{codes::RequestCode, errors::Refusal};

/// Returns the row and column of each formula that has no saved value, counted from 0 and in order.
/// Refuses the workbook if it has formulas and none of them has a value.
pub async fn unsaved(
    workbook: &mut Workbook,
    sheet: &str,
    is_uncalculated: bool,
    yielder: &mut Yielder,
) -> Result<Vec<(u32, u32)>, Refusal> {
    let mut cells = workbook.worksheet_cells_reader(sheet).map_err(damaged)?;
    let mut positions = Vec::new();
    let mut has_saved_value = false;
    while let Some(found) = cells.next_cell_with_formula_metadata().map_err(damaged)? {
        if found.formula.is_some() {
            let is_unsaved = match &found.value {
                DataRef::Empty => true,
                DataRef::Float(number) => is_uncalculated && *number == 0.0,
                DataRef::DateTime(time) => is_uncalculated && time.as_f64() == 0.0,
                _ => false,
            };
            if is_unsaved {
                positions.push(found.pos);
            } else {
                has_saved_value = true;
            }
            // This limit bounds the list's memory. So many missing values are not a mistake in a
            // few cells.
            if positions.len() == MAX_ROWS as usize {
                return Err(has_no_value(positions[0]));
            }
        }
        yielder.after(16).await;
    }
    match positions.first() {
        Some(&first) if !has_saved_value => Err(has_no_value(first)),
        _ => Ok(positions),
    }
}

fn has_no_value((row, column): (u32, u32)) -> Refusal {
    let column = column.min(MAX_COLUMNS as u32) as u16;
    RequestCode::InvalidWorkbook.because(format!(
        "the formula in {} has no saved value, as when a program has written the workbook; \
         recalculate and save it in a spreadsheet, or write the values themselves",
        rust_xlsxwriter::utility::row_col_to_cell(row.min(MAX_ROWS), column)
    ))
}
