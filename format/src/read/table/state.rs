//! The facts that a table's rows have shown so far, which are part of a reader's checkpoint.

use serde::{Deserialize, Serialize};

use super::{footer::Footer, row_numbers::RowNumbers};
use crate::{
    model::warnings::{Warning, WarningCode},
    read::original::OriginalRequest,
};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TableState {
    /// The body is a resubmitted error file.
    #[serde(rename = "isCorrection")]
    pub is_error_file: bool,
    /// The request whose rows the error file corrects.
    pub corrects: Option<OriginalRequest>,
    /// The checks that have failed, with one entry for each code.
    #[serde(rename = "doubts")]
    pub failed_checks: Vec<Warning>,
    pub repeated_columns: Vec<String>,
    pub footer: Footer,
    pub row_numbers: RowNumbers,
}

impl TableState {
    pub fn keep_only_what_records_need(&mut self) {
        *self = Self { is_error_file: self.is_error_file, ..Self::default() };
    }
    /// Records that a check has failed at the record with this `position`. `line` is `None` if the
    /// check is about the whole body. Only the first failure of each check builds its message.
    pub fn fail_check(
        &mut self,
        code: WarningCode,
        position: u32,
        line: Option<u32>,
        message: impl FnOnce() -> String,
    ) {
        match self.failed_checks.iter_mut().find(|check| check.is(code)) {
            Some(check) => check.count += 1,
            None => code.because(message()).at(position, line).add_to(&mut self.failed_checks),
        }
    }
}
