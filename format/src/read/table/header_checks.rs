//! Checks for signs that the row that was taken for a table's header is not its header.

use super::{TableHeader, TableRow, cell::is_value, state::TableState};
use crate::{
    model::{errors::Refusal, quoting::quoted, warnings::WarningCode},
    read::{
        Format,
        refusals::{LOST_LINE_BREAKS, invalid_csv},
    },
};

/// Checks a header that has no rows below it. Such a body is a valid request with no rows, unless
/// it looks like data that has lost its header or its line breaks.
pub fn check_lone_header(
    header: &TableHeader,
    key_names: &[String],
    format: Format,
    state: &mut TableState,
) -> Result<(), Refusal> {
    let is_period = |name: &str| {
        let year = name.split(['-', '/']).next().and_then(|year| year.parse().ok());
        header.has_line_ending && year.is_some_and(|year: u16| (1900..2100).contains(&year))
    };
    let mut values = header.names().iter().filter(|name| is_value(name) && !is_period(name));
    let value = values.next();
    let is_series = values.next().is_some() && header.has_line_ending;
    let missing_key = if header.has_key { None } else { key_names.first() };

    let taken =
        || format!("there are no rows, and {} was taken for the header", quoted(&header.text));
    let flaw = match (missing_key, value) {
        (Some(key), _) => format!("it has no column {}", quoted(key)),
        (None, Some(value)) if !is_series => format!("{} is a value and not a name", quoted(value)),
        // A header that has been joined to a row has at least three cells.
        (None, None) if header.has_line_ending || header.width() < 3 => return Ok(()),
        (None, _) => {
            state.fail_check(WarningCode::HeaderUnsure, 0, None, || {
                format!(
                    "{} on line {}; end each line with a line break ({LOST_LINE_BREAKS})",
                    taken(),
                    header.line
                )
            });
            return Ok(());
        }
    };
    let remedy = match format {
        Format::Xlsx => {
            "put the table on this sheet, or name its sheet in the dataset's `sheet`".into()
        }
        _ => format!("send a header line and then the rows ({LOST_LINE_BREAKS})"),
    };
    Err(invalid_csv(format!("{}, but {flaw}; {remedy}", taken())))
}

/// Returns the message for a row that could be a second header.
///
/// The message suggests `csv.header_line` only if the row `is_first` below the header. Otherwise
/// that setting would drop records.
pub fn two_headers(row: &TableRow<'_>, header: &TableHeader, is_first: bool) -> String {
    let line = row.line;
    let remedy = if is_first {
        format!("if the first is a title, set the dataset's `csv.header_line` to {line}")
    } else {
        "if two tables were joined, send each by itself".into()
    };
    format!(
        "{} was taken for the header, and {} on line {line} for a row, but it could be a header \
         too; {remedy}",
        quoted(&header.text),
        quoted(&row.text())
    )
}
