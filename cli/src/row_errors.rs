//! Prints the errors of rows, in the same way for `send` and for `rows`.

use forebay_core::{RowError, place};
use serde_json::Value;

/// Collects lines of errors. A hint is printed only the first time that it applies to a field.
#[derive(Default)]
pub struct ErrorLines {
    hints_shown: Vec<(Option<String>, String)>,
}

impl ErrorLines {
    /// Returns the lines for one row's errors. Each starts with a line break, so that it can follow
    /// other text.
    pub fn of_row(&mut self, position: &str, errors: &[RowError<impl AsRef<str>>]) -> String {
        let mut text = String::new();
        for error in errors {
            text += &format!("\n  {position}");
            if let Some(name) = error.place() {
                // The name is quoted as JSON, because it can hold a line break.
                text += &format!(", field {}", Value::from(name));
            }
            text += &format!(": {}: {}", error.code.as_ref(), error.message);
            if let Some(hint) = &error.hint {
                let shown = (error.field.clone(), hint.clone());
                if !self.hints_shown.contains(&shown) {
                    text += &format!("\n    or, for the dataset's owner: {hint}");
                    self.hints_shown.push(shown);
                }
            }
        }
        text
    }
}

/// Names a row as its sender would find it. A row that release 0.1.0 set aside has no line number.
pub fn row_position(row: u32, line: Option<u32>, part: Option<&str>) -> String {
    match line {
        Some(line) if part.is_some() => place(line, part),
        // Several JSON records can share a line.
        Some(line) if line <= row => format!("line {line}, record {}", row + 1),
        Some(line) => format!("line {line}"),
        None => format!("record {}", row + 1),
    }
}
