//! Converts a value that is written in the settings, such as a default, to JSON.

use serde_json::value::RawValue;
use toml::Spanned;

use super::error::{Mistake, mistake};

pub(super) fn as_json(
    value: &Spanned<toml::Value>,
    file_text: &str,
) -> Result<Box<RawValue>, Mistake> {
    // TOML reads a decimal as a float, which can lose digits, so this uses the file's own text.
    let digits = file_text[value.span()].trim_start_matches('+').replace('_', "");
    match value.get_ref() {
        toml::Value::Float(_) => RawValue::from_string(digits),
        toml::Value::Datetime(time) => serde_json::value::to_raw_value(&time.to_string()),
        other => serde_json::value::to_raw_value(other),
    }
    .or_else(|error| {
        mistake(value.span(), format!("the value has no JSON form ({error}); use a finite number"))
    })
}
