//! Applies a field's `case` and `pad` to its converted value.

use super::convert::TypedValue;
use crate::{
    model::{codes::RowCode, errors::RowError, quoting::quoted},
    schema::Steps,
    value::Value,
};

pub fn apply(steps: &Steps, mut typed: TypedValue) -> Result<TypedValue, RowError> {
    if let (Some(case), Value::String(text)) = (steps.case, &mut typed.value) {
        *text = case.apply(text).into();
    }
    match (steps.pad, &mut typed.value) {
        // Zeros would turn a blank into a value, and so an empty key into a valid one.
        (Some(width), Value::String(text)) if !text.trim().is_empty() => {
            *text = padded(text, width)?.into();
        }
        (Some(width), Value::Number(number)) => {
            let digits = number.as_str();
            if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
                let message = format!(
                    "{} would not sort with leading zeros; send a whole number of 0 or more",
                    quoted(digits)
                );
                return Err(RowCode::WrongType.because(message).hint("remove the field's `pad`"));
            }
            typed.padded = Some(padded(digits, width)?.into());
        }
        _ => {}
    }
    Ok(typed)
}

fn padded(text: &str, width: usize) -> Result<String, RowError> {
    if text.chars().nth(width).is_none() {
        return Ok(format!("{text:0>width$}"));
    }
    let message = format!(
        "{} has over {width} characters, so it would sort wrongly; send a shorter one",
        quoted(text)
    );
    Err(RowCode::WrongType.because(message).hint("raise the field's `pad`, which changes its keys"))
}
