//! Infers the settings of a load from its file and its table, and gets its questions answered.

use std::{fs, io::Write, path::Path};

use anyhow::{Context, Result, bail};
use forebay_core::{Body, Inference, LOAD_DATASET, Only, Question, TableChoices, WriteMode};

use super::{advice::read_error, plan::Plan, table::UserTable};
use crate::{
    args::{LoadArgs, OnlyArg, WriteArg},
    env_file::quote,
    input_file::InputFile,
    output::{Output, reading_bar, warn},
    questions::infer_and_ask,
};

pub fn infer(
    args: &LoadArgs,
    input: &InputFile,
    table: &UserTable,
    output: Output,
) -> Result<Plan> {
    if let Some(error) = &table.description.sample_error {
        warn(&format!(
            "The file's types are not compared with the table's items, because {error}."
        ));
    }

    let write = args.write.map(|write| match write {
        WriteArg::Merge => WriteMode::Merge,
        WriteArg::Patch => WriteMode::Patch,
        WriteArg::Replace => WriteMode::Replace,
    });
    let only = args.only.map(|only| match only {
        OnlyArg::Existing => Only::Existing,
        OnlyArg::New => Only::New,
    });
    let choices = TableChoices { write, only, keys: args.keys.clone(), types: args.types.clone() };
    let mut answers = args.layout.answers();
    answers.by_topic.extend(args.answers.iter().cloned());

    let inference = infer_and_ask(answers, args.body.file == Path::new("-"), output, |answers| {
        let bar = reading_bar("reading", input.size());
        let (existing, body) = (&table.description.table, input.shown_on(&bar));
        let inference =
            Inference::for_table(existing, &choices, &input.content_type, answers, &body);
        bar.finish_and_clear();
        inference.map_err(read_error)
    })?;
    if !inference.questions.is_empty() {
        bail!(
            "nothing was written, because the file leaves this open. Add one answer for each \
             question:{}",
            String::from_iter(inference.questions.iter().map(with_flags))
        );
    }

    Ok(Plan {
        table: table.name().into(),
        dataset: LOAD_DATASET.parse()?,
        sender: "default".parse()?,
        original: None,
        settings: inference.settings,
    })
}

/// Writes the settings for `--save-config`. A repeat of the command finds them there, and goes on.
pub fn save(settings: &str, path: &Path) -> Result<()> {
    if fs::read_to_string(path).is_ok_and(|saved| saved == settings) {
        return Ok(());
    }
    if path.exists() {
        bail!("{} exists already; give --save-config another name", path.display());
    }
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::File::create_new(path)?.write_all(settings.as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Returns a question with the flag for each of its answers.
fn with_flags(question: &Question) -> String {
    // A column's name may hold a NUL, which no argument can.
    let word = |name: &str, answer: &str| quote(&format!("{name}={answer}").replace('\0', ""));
    let flag = |answer: &str| match &question.type_of {
        Some(column) => format!("--type {}", word(column, answer)),
        None => format!("--answer {}", word(&question.topic, answer)),
    };

    let mut text = format!("\n\n{}", question.text);
    for (answer, meaning) in &question.choices {
        text += &format!("\n  {}  ({meaning})", flag(answer));
    }
    if let Some(other) = question.other {
        text += &format!("\n  {}  ({other})", flag("ANSWER"));
    }
    text
}
