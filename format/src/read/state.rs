//! All that a reader learns from one record after another.
//!
//! Nothing here changes how later text is parsed. So a reader that has given its first record, and
//! is handed the findings up to a later one, can go on from just after that one.

use serde::{Deserialize, Serialize};

use super::table::{Footer, RowNumbers, correction::Original};
use crate::model::warnings::{Warning, WarningCode};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ReadState {
    /// Those given so far, and so the position of the one that is being read.
    pub records: u32,
    pub best_json: JsonKind,
    /// The body is an error file that has come back.
    #[serde(rename = "isCorrection")]
    pub is_error_file: bool,
    pub corrects: Option<Original>,
    /// The checks that have failed, with one entry a code.
    #[serde(rename = "doubts")]
    pub failed_checks: Vec<Warning>,
    pub repeated_columns: Vec<String>,
    pub footer: Footer,
    pub row_numbers: RowNumbers,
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

impl ReadState {
    /// Notes that a check has failed, at the record on `line` or else for the whole body. Only the
    /// first failure of each check needs a message.
    pub fn doubt(
        &mut self,
        code: WarningCode,
        line: Option<u32>,
        message: impl FnOnce() -> String,
    ) {
        match self.failed_checks.iter_mut().find(|doubt| doubt.is(code)) {
            Some(doubt) => doubt.count += 1,
            None => code.because(message()).at(self.records, line).add_to(&mut self.failed_checks),
        }
    }
}
