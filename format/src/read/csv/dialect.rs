//! The dialect of a CSV file: its delimiter, quote and escape.

use crate::read::{CsvSettings, Escape};

#[derive(Clone, Copy, PartialEq)]
pub struct Dialect {
    pub delimiter: u8,
    /// Spaces after a delimiter belong to no cell, as in `id, name`.
    pub spaced: bool,
    pub quote: Option<u8>,
    pub escape: Escape,
}

impl Dialect {
    /// Returns the dialect that has this delimiter, and the quote and escape of the settings.
    pub fn new(settings: &CsvSettings, delimiter: u8) -> Self {
        Self {
            delimiter,
            spaced: false,
            quote: settings.quote.as_ref().map_or(Some(b'"'), |quote| quote.bytes().next()),
            escape: settings.escape.unwrap_or(Escape::Double),
        }
    }

    /// Returns the text between an opening quote at the start of `text` and the next quote.
    pub fn in_quotes(self, text: &str) -> Option<&str> {
        let quote = char::from(self.quote?);
        Some(text.strip_prefix(quote)?.split_once(quote)?.0)
    }

    pub fn is_escape(self, byte: u8) -> bool {
        byte == b'\\' && self.escape == Escape::Backslash
    }

    /// Returns whether a backslash escapes this byte. Before any other byte a backslash is plain
    /// text, so that `C:\temp` and `\N` arrive unchanged.
    pub fn can_escape(self, byte: u8) -> bool {
        [self.delimiter, b'\\', b'\n'].contains(&byte) || self.quote == Some(byte)
    }
}
