//! Signs that a table which parses was not read as its sender meant it.

use serde::{Deserialize, Serialize};

use super::{Header, Row, invalid};
use crate::{
    model::{
        codes::{Refusal, quoted},
        warnings::{Warning, WarningCode},
    },
    payload::{Format, findings::Findings},
};

pub const LOST_LINE_BREAKS: &str = "`curl -d` removes line breaks, and `--data-binary` keeps them";

/// In lower case.
const TOTAL_WORDS: &[&str] = &[
    "total",
    "totals",
    "subtotal",
    "sum",
    "summe",
    "gesamt",
    "totale",
    "totaal",
    "итого",
    "합계",
    "총계",
    "合計",
    "合计",
    "总计",
];

/// Whether a cell is a number, a date or a time, which no column is usually called.
pub fn is_value(cell: &str) -> bool {
    let has_word = cell.as_bytes().windows(2).any(|pair| pair.iter().all(u8::is_ascii_alphabetic));
    let digits = cell.trim_start_matches(['-', '+', '.']);
    digits.starts_with(|first: char| first.is_ascii_digit()) && cell.is_ascii() && !has_word
}

/// A header with no rows is a request of no rows, unless it is rather data that has lost its header
/// or its line breaks.
pub fn check_lone_header(
    header: &Header,
    key_names: &[String],
    format: Format,
    findings: &mut Findings,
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
        (None, None) if header.has_line_ending => return Ok(()),
        (None, _) => {
            findings.warn(WarningCode::HeaderUnsure, || {
                format!("{}; if rows were sent, note that {LOST_LINE_BREAKS}", taken())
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

pub fn two_headers(row: &Row<'_>, header: &Header) -> String {
    let line = row.line;
    format!(
        "{} was taken for the header, and {} on line {line} for a row, but it could be a header too; \
         if the first is a title, set the dataset's `csv.header_line` to {line}, and if files were \
         joined, send each by itself",
        quoted(&header.text),
        quoted(&row.text())
    )
}

/// Follows the rows, to tell whether the last ones are of another kind than those above.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Footer {
    /// The most cells that an ordinary row has filled.
    fullest: usize,
    /// Whether one has started with several words.
    has_prose: bool,
    /// The rows so far end with these, which look like totals or notes.
    suspects: Option<Suspects>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Suspects {
    row: u32,
    count: u32,
    /// The start of the first.
    quoted: String,
}

impl Footer {
    pub fn note(&mut self, row: &Row<'_>, position: u32, after_gap: bool) {
        let mut cells = row.cells.iter().map(|cell| cell.trim());
        let first = cells.find(|cell| !cell.is_empty()).unwrap_or_default();
        let is_prose = first.contains(' ');
        let is_remark =
            row.filled() == 1 && (self.suspects.is_some() || (is_prose && !self.has_prose));
        let is_note = row.filled() < self.fullest && (after_gap || is_remark);
        if position > 0 && (is_note || is_total(first)) {
            let start = || Suspects { row: position, count: 0, quoted: quoted(first) };
            self.suspects.get_or_insert_with(start).count += 1;
        } else {
            self.fullest = self.fullest.max(row.filled());
            (self.has_prose, self.suspects) = (self.has_prose || is_prose, None);
        }
    }

    pub fn warning(&self) -> Option<Warning> {
        let Suspects { row, count, quoted } = self.suspects.as_ref()?;
        let mut warning = WarningCode::PossibleFooter.because(format!(
            "the table ends with what looks like a total or a note, {quoted}, which was read as a \
             record; remove it, or set the dataset's `csv.skip_last_rows` to {count}"
        ));
        warning.count = (*count).into();
        Some(warning.at(*row))
    }
}

/// As in `Total`, `Total (EUR)` and `Grand total:`.
fn is_total(cell: &str) -> bool {
    const LONGEST: usize = 24;
    let is_total_word = |word: &str| match word.is_ascii() {
        true => TOTAL_WORDS.iter().any(|total| word.eq_ignore_ascii_case(total)),
        false => TOTAL_WORDS.contains(&word.to_lowercase().as_str()),
    };
    cell.len() <= LONGEST && cell.split([' ', ':']).take(2).any(is_total_word)
}
