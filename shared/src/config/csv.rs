//! Checks a dataset's `csv` and `sheet` settings.

use toml::Spanned;

use super::{Mistake, file, mistake};
use crate::payload::{CsvSettings, Escape};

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
            "a quote is one ASCII mark that is no usual delimiter; write it like \"'\", or \"\" for no quoting",
        );
    }
    if let Some(delimiter) = &csv.delimiter
        && (!is_free(delimiter.get_ref()) || delimiter.get_ref() == quote)
    {
        return mistake(
            delimiter.span(),
            "a delimiter is one ASCII mark that is not the quote or the escape; write it like \";\", or \"\\t\" in double quotes for a tab",
        );
    }
    Ok(CsvSettings {
        delimiter: csv.delimiter.map(Spanned::into_inner),
        quote: csv.quote.map(Spanned::into_inner),
        escape: csv.escape,
        header_line: csv.header_line,
        skip_last_rows: csv.skip_last_rows,
    })
}

/// Excel's own limit also keeps it small enough for each payload's S3 metadata.
pub(super) fn check_sheet(name: Spanned<String>) -> Result<String, Mistake> {
    let text = name.get_ref();
    if (1..=31).contains(&text.encode_utf16().count()) && !text.contains(char::is_control) {
        return Ok(name.into_inner());
    }
    mistake(name.span(), "a sheet's name has 1 to 31 characters; write it as its tab shows it")
}
