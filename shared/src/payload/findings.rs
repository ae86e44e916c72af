//! All that a reader learns from one record after another.
//!
//! Nothing here changes how later text is parsed. So a reader that has given its first record, and
//! is handed the findings up to a later one, can go on from just after that one.

use serde::{Deserialize, Serialize};

use super::table::Footer;
use crate::model::warnings::{Warning, WarningCode};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Findings {
    /// Those given so far, and so the position of the one that is being read.
    pub records: u32,
    pub best_json: JsonKind,
    pub needs_second_edition: bool,
    /// The body is an error file that has come back.
    #[serde(default)]
    pub is_correction: bool,
    pub warnings: Vec<Warning>,
    pub footer: Footer,
}

/// How near a JSON value comes to being a record.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum JsonKind {
    #[default]
    Nothing,
    Other,
    /// A string that holds JSON.
    Encoded,
    Object,
}

impl Findings {
    /// Warns about the record that is being read. Only the first of each code needs a message.
    pub fn warn(&mut self, code: WarningCode, message: impl FnOnce() -> String) {
        match self.warnings.iter_mut().find(|warning| warning.is(code)) {
            Some(warning) => warning.count += 1,
            None => code.because(message()).at(self.records).add_to(&mut self.warnings),
        }
    }
}
