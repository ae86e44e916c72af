//! Rewords the API's advice, which names headers and parameters, in terms of this command's flags.

use anyhow::anyhow;
use forebay_core::{ReadError, Receipt, RefusedBody, Remedy, RowErrors, Warning};

use crate::row_errors::{ErrorLines, row_position};

/// The terminal shows the errors of this many rows.
pub const ROWS_SHOWN: usize = 5;

/// Returns the message with its remedy, if it has one, given as a flag.
pub fn in_flags(message: &str, remedy: Option<&Remedy>) -> String {
    let Some(remedy) = remedy else { return message.into() };
    let flag = match remedy {
        Remedy::Csv => "--format csv".into(),
        Remedy::Json => "--format json".into(),
        Remedy::Charset { name } => format!("--charset {name}"),
        Remedy::Parameter { name } => format!("--param {name}=…"),
        Remedy::Header { name } => format!("--header '{name}: …'"),
        Remedy::Snapshot => "--snapshot".into(),
        Remedy::RowCount => "--rows N".into(),
        Remedy::Token => "--token TOKEN".into(),
        Remedy::Removals { .. } | Remedy::Other => return message.into(),
    };
    message.replace(&remedy.in_http(), &format!("`{flag}`"))
}

pub fn refusal_in_flags(refused: &RefusedBody) -> String {
    in_flags(&refused.to_string(), refused.0.remedy.as_ref())
}

pub fn read_error_in_flags(error: ReadError) -> anyhow::Error {
    match error {
        ReadError::Refused(refused) => anyhow!(refusal_in_flags(&refused)),
        ReadError::Io(error) => error.into(),
    }
}

pub fn warnings_in_flags(warnings: &[Warning]) -> Vec<Warning> {
    let reworded = |warning: &Warning| Warning {
        message: in_flags(&warning.message, warning.remedy.as_ref()),
        ..warning.clone()
    };
    warnings.iter().map(reworded).collect()
}

pub fn receipt_in_flags(receipt: &Receipt) -> Receipt {
    let mut receipt = Receipt { warnings: warnings_in_flags(&receipt.warnings), ..receipt.clone() };
    if let Some(error) = &mut receipt.error {
        error.message = in_flags(&error.message, error.remedy.as_ref());
    }
    receipt
}

/// Returns the lines for the first few rows' errors. Each line starts with a line break.
pub fn row_errors_in_flags(rows: Vec<RowErrors<impl AsRef<str>>>) -> String {
    let mut lines = ErrorLines::default();
    let mut text = String::new();
    for RowErrors { row, line, part, mut errors } in rows.into_iter().take(ROWS_SHOWN) {
        for error in &mut errors {
            let remedy = error.remedy.as_deref();
            error.message = in_flags(&error.message, remedy);
            error.hint = error.hint.as_ref().map(|hint| in_flags(hint, remedy));
        }
        let position = row_position(row, line, part.as_deref());
        if errors.is_empty() {
            text += &format!("\n  {position}: discarded");
        }
        text += &lines.of_row(&position, &errors);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_remedy_is_reworded_and_never_a_senders_own_text() {
        let message = "\"`?rows=N`\" is no number; send it with `?param.site=…`";
        let remedy = Remedy::Parameter { name: "site".into() };
        assert_eq!(
            in_flags(message, Some(&remedy)),
            "\"`?rows=N`\" is no number; send it with `--param site=…`"
        );
        assert_eq!(in_flags(message, None), message);
    }
}
