//! The ways in which a step of the JSON parser can fail.

use crate::model::{codes::RequestCode, errors::Refusal};

/// The reason why the JSON parser cannot take its next step.
pub enum ParseStop {
    NeedText,
    Refused(Refusal),
}

pub fn invalid(line: usize, problem: &str) -> ParseStop {
    ParseStop::Refused(invalid_json(line, problem))
}

pub fn invalid_json(line: usize, problem: &str) -> Refusal {
    RequestCode::InvalidJson
        .because(format!("line {line} is not valid JSON ({problem}); correct it"))
}
