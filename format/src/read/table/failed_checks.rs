//! Signs that what was taken for a table's header is none.

use super::{Header, Row, cell::is_value, invalid};
use crate::{
    model::{
        codes::{Refusal, quoted},
        warnings::WarningCode,
    },
    read::{Format, state::ReadState},
};

pub const LOST_LINE_BREAKS: &str = "`curl -d` removes line breaks, and `--data-binary` keeps them";

/// A header with no rows is a request of no rows, unless it is rather data that has lost its header
/// or its line breaks.
pub fn check_lone_header(
    header: &Header,
    key_names: &[String],
    format: Format,
    state: &mut ReadState,
) -> Result<(), Refusal> {
    let is_period = |name: &str| {
        let year = name.split(['-', '/']).next().and_then(|year| year.parse().ok());
        header.has_line_ending && year.is_some_and(|year: u16| (1900..2100).contains(&year))
    };
    let mut values = header.names().iter().filter(|name| is_value(name) && !is_period(name));
    let (value, is_series) = (values.next(), values.next().is_some() && header.has_line_ending);
    let taken =
        || format!("there are no rows, and {} was taken for the header", quoted(&header.text));
    let flaw = match (key_names.first().filter(|_| !header.has_key), value) {
        (Some(key), _) => format!("it has no column {}", quoted(key)),
        (None, Some(value)) if !is_series => format!("{} is a value and not a name", quoted(value)),
        // A header that has run into a row has at least three cells.
        (None, None) if header.has_line_ending || header.width() < 3 => return Ok(()),
        (None, _) => {
            state.doubt(WarningCode::HeaderUnsure, None, || {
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
    Err(invalid(format!("{}, but {flaw}; {remedy}", taken())))
}

/// The header can be a title only if the row `is_first`. Otherwise that setting would drop records.
pub fn two_headers(row: &Row<'_>, header: &Header, is_first: bool) -> String {
    let line = row.line;
    let remedy = match is_first {
        true => format!("if the first is a title, set the dataset's `csv.header_line` to {line}"),
        false => "if two tables were joined, send each by itself".into(),
    };
    format!(
        "{} was taken for the header, and {} on line {line} for a row, but it could be a header too; {remedy}",
        quoted(&header.text),
        quoted(&row.text())
    )
}
