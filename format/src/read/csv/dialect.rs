//! How a file marks its cells: as the settings state it, and as it is then read.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

/// A dataset's `csv`, as a manifest keeps it. Each part replaces the detection of that part.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CsvSettings {
    /// One ASCII character.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delimiter: Option<String>,
    /// One ASCII character, or none for no quoting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quote: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub escape: Option<Escape>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header_line: Option<NonZeroU32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_last_rows: Option<u32>,
    /// The table has no header, and `columns` names its columns.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub headerless: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
}

/// How a cell holds a quote.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Escape {
    Double,
    Backslash,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Dialect {
    pub delimiter: u8,
    /// Spaces after a delimiter belong to no cell, as in `id, name`.
    pub spaced: bool,
    pub quote: Option<u8>,
    pub escape: Escape,
}

impl CsvSettings {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The parts that hold for a workbook too.
    pub fn of_rows_only(&self) -> Self {
        Self {
            header_line: self.header_line,
            skip_last_rows: self.skip_last_rows,
            headerless: self.headerless,
            columns: self.columns.clone(),
            ..Self::default()
        }
    }

    pub(super) fn stated_delimiter(&self) -> Option<u8> {
        self.delimiter.as_ref()?.bytes().next()
    }

    pub(super) fn dialect(&self, delimiter: u8) -> Dialect {
        Dialect {
            delimiter,
            spaced: false,
            quote: self.quote.as_ref().map_or(Some(b'"'), |quote| quote.bytes().next()),
            escape: self.escape.unwrap_or(Escape::Double),
        }
    }
}

impl Dialect {
    /// What stands between a quote that starts the text and the next one.
    pub fn in_quotes(self, text: &str) -> Option<&str> {
        let quote = char::from(self.quote?);
        Some(text.strip_prefix(quote)?.split_once(quote)?.0)
    }

    pub fn is_escape(self, byte: u8) -> bool {
        byte == b'\\' && self.escape == Escape::Backslash
    }

    /// Whether a backslash makes this byte plain text. Before any other it is text itself, so that
    /// `C:\temp` and `\N` arrive unchanged.
    pub fn can_escape(self, byte: u8) -> bool {
        [self.delimiter, b'\\', b'\n'].contains(&byte) || self.quote == Some(byte)
    }
}
