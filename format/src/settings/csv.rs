//! Checks a dataset's `csv` and `sheet` settings.

use std::collections::BTreeSet;

use toml::Spanned;

use super::{
    error::{Mistake, mistake},
    file,
};
use crate::read::{CsvSettings, Escape, folded};

pub(super) fn check(csv: file::Csv) -> Result<CsvSettings, Mistake> {
    let is_free = |text: &str| match text.as_bytes() {
        b"\\" => csv.escape != Some(Escape::Backslash),
        [mark] => !mark.is_ascii_alphanumeric() && !b"\r\n\0".contains(mark),
        _ => false,
    };
    let quote = csv.quote.as_ref().map_or("\"", |quote| quote.get_ref());
    if let Some(stated) = &csv.quote
        && !quote.is_empty()
        && (!is_free(quote) || ",;\t| ".contains(quote))
    {
        return mistake(
            stated.span(),
            "a quote is one ASCII mark that is no usual delimiter; write it like \"'\", or \"\" \
             for no quoting",
        );
    }
    if let Some(delimiter) = &csv.delimiter
        && (!is_free(delimiter.get_ref()) || delimiter.get_ref() == quote)
    {
        return mistake(
            delimiter.span(),
            "a delimiter is one ASCII mark that is not the quote or the escape; write it like \
             \";\", or \"\\t\" in double quotes for a tab",
        );
    }
    if let Some(columns) = &csv.columns {
        check_columns(columns, csv.header_line.is_some())?;
    }
    Ok(CsvSettings {
        headerless: csv.columns.is_some(),
        columns: csv.columns.map(Spanned::into_inner).unwrap_or_default(),
        delimiter: csv.delimiter.map(Spanned::into_inner),
        quote: csv.quote.map(Spanned::into_inner),
        escape: csv.escape,
        header_line: csv.header_line,
        skip_last_rows: csv.skip_last_rows,
    })
}

fn check_columns(columns: &Spanned<Vec<String>>, has_header_line: bool) -> Result<(), Mistake> {
    let names = BTreeSet::from_iter(columns.get_ref().iter().map(|name| folded(name)));
    let problem = if has_header_line {
        "`columns` is for a table with no header, and `header_line` for one that has; keep one"
    } else if names.is_empty() || names.contains("") || names.len() < columns.get_ref().len() {
        "`columns` gives each column a name of its own; write it like [\"id\", \"name\"]"
    } else {
        return Ok(());
    };
    mistake(columns.span(), problem)
}

/// Checks a sheet's name against Excel's own limit, which also keeps the name small enough for each
/// payload's S3 metadata.
pub(super) fn check_sheet(name: Spanned<String>) -> Result<String, Mistake> {
    let text = name.get_ref();
    if (1..=31).contains(&text.encode_utf16().count()) && !text.contains(char::is_control) {
        return Ok(name.into_inner());
    }
    mistake(name.span(), "a sheet's name has 1 to 31 characters; write it as its tab shows it")
}
