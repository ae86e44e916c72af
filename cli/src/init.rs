//! `forebay init`, which writes a first settings file and can infer it from a sample.

use std::{fs, io::Write, path::Path};

use anyhow::{Context, Result, bail};
use forebay_core::{DatasetName, Inference};
use serde_json::json;

use crate::{
    args::InitArgs,
    env_file::quote,
    input_file::InputFile,
    output::{CommandOutcome, Output, counted},
    questions::infer_and_ask,
    send::flags::read_error_in_flags,
};

pub const EXAMPLE: &str = include_str!("example.toml");

pub fn run(args: &InitArgs, output: Output) -> Result<CommandOutcome> {
    let (path, name) = (&args.config, args.config.display());
    if path.exists() && !(args.dry_run && args.from.is_some()) {
        bail!("{name} exists already; edit it, or name another file with --config");
    }
    let inference =
        args.from.as_ref().map(|sample| infer_settings(args, sample, output)).transpose()?;
    let settings = inference.as_ref().map_or(EXAMPLE, |inference| &inference.settings);
    if !args.dry_run {
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::File::create_new(path)?.write_all(settings.as_bytes()))
            .with_context(|| format!("cannot write {name}"))?;
    }

    let mut result = json!({"path": name.to_string(), "dryRun": args.dry_run});
    let text = match (&inference, args.dry_run) {
        (None, true) => format!("Would write {name}."),
        (None, false) => format!("Wrote {name}. Edit it, and try it with `forebay dev`."),
        (Some(_), true) => settings.trim_end().into(),
        (Some(inference), false) => next_steps(args, inference),
    };
    if let Some(Inference { settings, questions, rows, .. }) = &inference {
        let questions = Vec::from_iter(questions.iter().map(|question| &question.text));
        result["settings"] = json!(settings);
        result["questions"] = json!(questions);
        result["rows"] = json!(rows);
    }
    output.show(&result, text);
    Ok(CommandOutcome::Done)
}

fn infer_settings(args: &InitArgs, sample: &Path, output: Output) -> Result<Inference> {
    let input = InputFile::of_file(sample, args.format, args.charset.as_deref())?;
    let dataset = args.dataset.clone().map_or_else(|| dataset_name_from(sample), Ok)?;
    infer_and_ask(args.layout.answers(), sample == "-", output, |answers| {
        Inference::from_sample(&dataset, &input.content_type, answers, &input)
            .map_err(read_error_in_flags)
            .with_context(|| format!("cannot read {}", sample.display()))
    })
}

/// Derives a dataset's name from the words of the file's name. It stops at the first word that
/// starts with a digit, such as a date.
fn dataset_name_from(sample: &Path) -> Result<DatasetName> {
    let stem = sample.file_prefix().unwrap_or_default().to_string_lossy().to_lowercase();
    let words = stem
        .split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    let words = words.take_while(|word| !word.starts_with(|first: char| first.is_ascii_digit()));
    Ok(Vec::from_iter(words).join("_").parse().or_else(|_| "records".parse())?)
}

fn next_steps(args: &InitArgs, inference: &Inference) -> String {
    let shown = |path: &Path| quote(&path.display().to_string());
    let mut text =
        format!("Wrote {} from {}.", args.config.display(), counted(inference.rows as u64, "row"));
    if !inference.questions.is_empty() {
        text += " The sample leaves this open. Settle each `question` there and delete it, \
                 since nothing runs until then:";
        text.extend(inference.questions.iter().map(|question| format!("\n  - {}", question.text)));
    }
    let is_default = args.config == Path::new(crate::args::DEFAULT_SETTINGS);
    let config =
        if is_default { String::new() } else { format!(" --config {}", shown(&args.config)) };
    let mut flags = String::new();
    if let Some(charset) = &args.charset {
        flags += &format!(" --charset {}", quote(charset));
    }
    if let Some(format) = args.format {
        flags += &format!(" --format {}", format!("{format:?}").to_lowercase());
    }
    let sample = args.from.as_deref().map(shown).unwrap_or_default();
    format!(
        "{text}\n\nThen, in two terminals:\n  forebay dev{config}\n  forebay send {sample}{flags} \
         --wait"
    )
}
