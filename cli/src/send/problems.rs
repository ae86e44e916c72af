//! The first few of a request's bad rows, for a terminal.

use serde::Deserialize;
use serde_json::Value;

use crate::output::place_of;

pub const ROWS_SHOWN: usize = 5;

/// From `/rows` or `/validate`. An older release gives no line, and only the first error.
#[derive(Deserialize)]
pub struct RowProblem {
    row: u32,
    line: Option<u32>,
    #[serde(flatten)]
    first: Fault,
    #[serde(default)]
    errors: Vec<Fault>,
}

#[derive(Deserialize)]
struct Fault {
    code: Option<String>,
    field: Option<String>,
    column: Option<String>,
    message: Option<String>,
    hint: Option<String>,
}

/// Each line starts with a line break, to follow other text.
pub fn describe(problems: &[RowProblem]) -> String {
    let (mut text, mut hints) = (String::new(), Vec::new());
    for RowProblem { row, line, first, errors } in problems.iter().take(ROWS_SHOWN) {
        let place = place_of(*row, *line);
        let errors = if errors.is_empty() { std::slice::from_ref(first) } else { errors };
        for Fault { code, field, column, message, hint } in errors {
            let named = column
                .as_ref()
                .or(field.as_ref())
                .map(|name| format!(", field {}", Value::from(name.as_str())));
            let (code, message) =
                (code.as_deref().unwrap_or("discarded"), message.as_deref().unwrap_or_default());
            text += &format!("\n  {place}{}: {code}: {message}", named.unwrap_or_default());
            if let Some(hint) = hint.as_ref().filter(|hint| !hints.contains(&(field, *hint))) {
                text += &format!("\n    or, for the dataset's owner: {hint}");
                hints.push((field, hint));
            }
        }
    }
    text
}
