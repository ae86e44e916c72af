//! `send --dry-run`, which shows the items and errors that a file would produce.

use std::path::{Path, PathBuf};

use anyhow::Result;
use forebay_core::{
    Body, Format, PayloadError, Settings, ValidationReply, validate_in_parts, validate_locally,
};
use reqwest::header::CONTENT_TYPE;
use serde_json::value::RawValue;

use super::{
    client::{self, ApiRefusal, fetch},
    flags::{ROWS_SHOWN, in_flags, read_error_in_flags, row_errors_in_flags, warnings_in_flags},
    submission::Submission,
};
use crate::{
    args::{DEFAULT_SETTINGS, SendArgs},
    deployment::process_variables,
    draft::{dataset_in, draft_of, sender_of},
    env_file::dev_variables,
    input_file::InputFile,
    output::{CommandOutcome, Output, counted, progress_bar, reading_bar, warning_lines},
};

/// Returns the settings file with which a dry run is made in this process, or `None` if the command
/// is for a server.
pub fn settings_without_server(args: &SendArgs) -> Option<PathBuf> {
    let variables = process_variables();
    let usual =
        PathBuf::from(variables.get("FOREBAY_CONFIG").map_or(DEFAULT_SETTINGS, String::as_str));
    if args.config.is_some() || args.sender.is_some() {
        return Some(args.config.clone().unwrap_or(usual));
    }

    let has_server = args.url.is_some()
        || args.target.stack.is_some()
        || args.target.data.is_some()
        || variables.contains_key("FOREBAY_URL")
        || dev_variables(Path::new(".forebay")).is_ok();
    (args.dry_run && !has_server && usual.exists()).then_some(usual)
}

pub async fn without_server(
    settings: &Path,
    args: &SendArgs,
    input: &InputFile,
    output: Output,
) -> Result<CommandOutcome> {
    let settings = Settings::load(settings)?;
    let dataset = dataset_in(&settings, args.body.dataset.as_ref())?;
    let sender = sender_of(&settings, &dataset.name, args.sender.as_ref())?;

    let bar = reading_bar("checking", input.size());
    let body: &dyn Body = &input.shown_on(&bar);
    let mut draft = draft_of(&args.body, (&dataset.name, &sender), &input.content_type, body);
    (draft.snapshot, draft.rows) = (args.snapshot, args.rows);
    let validation = validate_locally(&settings, dataset, &draft).await;
    bar.finish_and_clear();
    show(&validation.map_err(read_error_in_flags)?.json, output)
}

/// Describes a validation, and says whether it is what a sender would hope for.
pub fn describe(validation: ValidationReply) -> (String, CommandOutcome) {
    let ValidationReply { total, rejected, skipped, errors, warnings, error, .. } = validation;
    if let Some(PayloadError { code, message, remedy }) = error {
        let text = format!("It would be stopped: {code}: {}", in_flags(&message, remedy.as_ref()));
        return (text, CommandOutcome::NeedsAttention);
    }

    let skips_all = total > 0 && skipped == Some(total);
    let lines = |action: &str, all: &[Box<RawValue>], kinds: &[String]| {
        String::from_iter(all.iter().take(ROWS_SHOWN).enumerate().map(|(at, json)| {
            let kind = kinds.get(at).map(|kind| format!("{kind} ")).unwrap_or_default();
            format!("\n  {action}{kind}{json}")
        }))
    };
    let skipped = skipped.map(|rows| format!(" and {rows} skipped")).unwrap_or_default();
    let first_items = lines("", &validation.items, &validation.item_kinds)
        + &lines("delete ", &validation.deletes, &validation.delete_kinds);
    let text = format!(
        "{}, of which {rejected} would be rejected{skipped}{first_items}{}",
        counted(total.into(), "record"),
        row_errors_in_flags(errors) + &warning_lines(&warnings_in_flags(&warnings))
    );
    (text, CommandOutcome::done_if(rejected == 0 && !skips_all))
}

fn show(validation: &RawValue, output: Output) -> Result<CommandOutcome> {
    let (text, outcome) = describe(serde_json::from_str(validation.get())?);
    output.show(&validation, text);
    Ok(outcome)
}

impl Submission<'_> {
    pub async fn validate(&self, output: Output) -> Result<CommandOutcome> {
        // The answer is kept as text, because a `Value` would round its numbers.
        let is_read_by_receive = self.input.format != Format::Parquet && !self.input.has_parts;
        let answer: Box<RawValue> = match self.input.postable().filter(|_| is_read_by_receive) {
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
        show(&answer, output)
    }

    /// Validates a file that is too large for one post, or that `receive` cannot read, by posting its records in parts.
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
        match validate_in_parts(&self.input.content_type, &self.input, post).await {
            Ok(answer) => Ok(RawValue::from_string(answer)?),
            Err(error) => Err(error.downcast().map_or_else(|other| other, read_error_in_flags)),
        }
    }
}
