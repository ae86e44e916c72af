//! `send --dry-run`, which shows the items and errors that a file would produce.

use anyhow::{Result, anyhow};
use forebay_core::{PayloadError, RefusedBody, ValidationReply, validate_in_parts};
use reqwest::header::CONTENT_TYPE;
use serde_json::value::RawValue;

use super::{
    client::{self, ApiRefusal, fetch},
    flags::{ROWS_SHOWN, in_flags, refusal_in_flags, row_errors_in_flags, warnings_in_flags},
    submission::Submission,
};
use crate::output::{CommandOutcome, Output, counted, progress_bar, warning_lines};

impl Submission<'_> {
    pub async fn validate(&self, output: Output) -> Result<CommandOutcome> {
        // The answer is kept as text, because a `Value` would round its numbers.
        let answer: Box<RawValue> = match self.input.postable() {
            Some(body) => match fetch(|| self.post_body("validate", body)).await {
                Err(error)
                    if error.downcast_ref().is_some_and(ApiRefusal::is_too_large_to_post) =>
                {
                    self.in_parts().await?
                }
                answer => answer?,
            },
            None => self.in_parts().await?,
        };
        let ValidationReply { total, rejected, skipped, items, deletes, errors, warnings, error } =
            serde_json::from_str(answer.get())?;
        if let Some(PayloadError { code, message, remedy }) = error {
            output.show(
                &answer,
                format!("It would be stopped: {code}: {}", in_flags(&message, remedy.as_ref())),
            );
            return Ok(CommandOutcome::NeedsAttention);
        }

        let items = items.iter().take(ROWS_SHOWN).map(|item| format!("\n  {item}"));
        let deletes = deletes.iter().take(ROWS_SHOWN).map(|key| format!("\n  delete {key}"));
        let skipped = skipped.map(|rows| format!(" and {rows} skipped")).unwrap_or_default();
        let first_items: String = items.chain(deletes).collect();
        output.show(
            &answer,
            format!(
                "{}, of which {rejected} would be rejected{skipped}{first_items}{}",
                counted(total.into(), "record"),
                row_errors_in_flags(errors) + &warning_lines(&warnings_in_flags(&warnings))
            ),
        );
        Ok(CommandOutcome::done_if(rejected == 0))
    }

    /// Validates a file that is too large for one post, by posting its records in parts.
    async fn in_parts(&self) -> Result<Box<RawValue>> {
        let bar = progress_bar("{spinner} checking {wide_bar} {human_pos}/{human_len} rows", 0);
        let post = async |part: String, (row, total): (u32, u32)| {
            let part = bytes::Bytes::from(part);
            let request = || {
                self.post("validate/parts")
                    .header(CONTENT_TYPE, "application/octet-stream")
                    .body(part.clone())
            };
            let (_, answer) = client::send(request).await?;
            bar.set_length(total.into());
            bar.set_position(row.into());
            Ok::<_, anyhow::Error>(answer)
        };
        match validate_in_parts(&self.input.content_type, self.input.whole()?, post).await {
            Ok(answer) => Ok(RawValue::from_string(answer)?),
            Err(error) => match error.downcast_ref::<RefusedBody>() {
                Some(refused) => Err(anyhow!(refusal_in_flags(refused))),
                None => Err(error),
            },
        }
    }
}
