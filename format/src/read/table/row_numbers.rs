//! Decides whether an unnamed first column holds data, or only the row numbers that pandas and R
//! write.

use serde::{Deserialize, Serialize};

use crate::model::quoting::quoted;

/// The row numbers of a filtered table have gaps, but start no higher than this.
const HIGHEST_START: u64 = 10;
/// The row numbers of a strict filter or a sample start later, by up to this many average gaps.
const GAPS_BEFORE_START: u64 = 5;
/// The row numbers of one page of a longer table start below this. Higher numbers could be years or
/// postcodes.
const HIGHEST_PAGE_START: u64 = 1000;

/// Statistics of the unnamed column's cells so far.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RowNumbers {
    /// The line and quoted text of the first cell that is not a number, or else of the first cell.
    example: Option<(u32, String)>,
    first: Option<u64>,
    previous: Option<u64>,
    has_text: bool,
    count: u64,
    lowest: Option<u64>,
    highest: u64,
    repeats: bool,
    falls: bool,
    skips: bool,
}

impl RowNumbers {
    pub fn note(&mut self, cell: &str, line: u32) {
        let has_leading_zero = cell != "0" && cell.starts_with('0');
        let number = if has_leading_zero { None } else { cell.parse::<u64>().ok() };
        if self.example.is_none() || (number.is_none() && !self.has_text) {
            self.example = Some((line, quoted(cell)));
        }
        let Some(number) = number else {
            self.has_text = true;
            return;
        };
        self.first.get_or_insert(number);
        self.count += 1;
        self.lowest = Some(self.lowest.map_or(number, |lowest| lowest.min(number)));
        self.highest = self.highest.max(number);
        if let Some(previous) = self.previous.replace(number) {
            self.repeats |= number == previous;
            self.falls |= number < previous;
            self.skips |= number.checked_sub(1) != Some(previous);
        }
    }

    /// Starts a new sequence, because a concatenated file numbers its rows from the start again.
    pub fn restart(&mut self) {
        self.previous = None;
    }

    /// Returns the message of the failed check, if the column holds more than row numbers.
    pub fn problem(&self) -> Option<String> {
        let (line, text) = self.example.as_ref()?;
        let first = self.first.unwrap_or_default();
        let lowest = self.lowest.unwrap_or_default();
        let gap = (self.highest - lowest) / self.count.max(1);
        let is_spread_from_zero =
            self.count > GAPS_BEFORE_START && lowest / GAPS_BEFORE_START <= gap;
        let is_sorted_or_filtered =
            lowest <= 1 || is_spread_from_zero || (!self.falls && first <= HIGHEST_START);
        let is_page = !self.skips && self.previous != self.first && first < HIGHEST_PAGE_START;
        if !self.has_text && !self.repeats && (is_sorted_or_filtered || is_page) {
            return None;
        }
        Some(format!(
            "the first column has no name and would be dropped, but it does not just number the \
             rows: line {line} has {text}; give the column a name, or remove it"
        ))
    }
}
