//! The settings that say how a dataset's CSV files are written.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

/// A dataset's `csv` settings, as a manifest stores them. Each setting replaces the detection or
/// the default for that part of the format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CsvSettings {
    /// The delimiter, which is one ASCII character.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delimiter: Option<String>,
    /// The quote, which is one ASCII character. An empty string turns quoting off.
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

/// The way in which a quote is written inside a cell.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Escape {
    Double,
    Backslash,
}

impl CsvSettings {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Returns only the settings that also apply to a workbook.
    pub fn for_workbook(&self) -> Self {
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
}
