//! The refusals that several parsers return.

use crate::model::{codes::RequestCode, errors::Refusal, limits::RECORD_BYTES};

pub const LOST_LINE_BREAKS: &str = "`curl -d` removes line breaks, and `--data-binary` keeps them";

pub fn empty() -> Refusal {
    RequestCode::EmptyBody.because("the body is empty; send JSON, JSON lines, CSV or a workbook")
}

pub fn too_large(what: &str, line: usize) -> Refusal {
    RequestCode::RecordTooLarge.because(format!(
        "{what} near line {line} is past the limit of {RECORD_BYTES} bytes; split it, or set the \
         dataset's `records` if it holds the records"
    ))
}

pub fn invalid_csv(message: String) -> Refusal {
    RequestCode::InvalidCsv.because(message)
}

pub fn invalid_parts(message: String) -> Refusal {
    RequestCode::InvalidParts.because(message)
}
