//! The refusals that several steps of reading a workbook return.

use std::fmt::Display;

use crate::model::{codes::RequestCode, errors::Refusal, quoting::quoted};

pub fn damaged(cause: impl Display) -> Refusal {
    RequestCode::InvalidWorkbook.because(format!(
        "the workbook is damaged or cut short ({}); save it again, and send its bytes unchanged",
        quoted(&cause.to_string())
    ))
}

pub fn inflates_past(limit: u64) -> Refusal {
    RequestCode::InflatedTooLarge.because(format!(
        "the workbook inflates past the limit of {limit} bytes; split it, or if it was posted, use \
         /uploads as `forebay send` does"
    ))
}
