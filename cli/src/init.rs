//! `forebay init`: a first settings file, which can be fitted to a sample.

use std::{
    fs,
    io::{IsTerminal, Write, stderr, stdin},
    path::Path,
};

use anyhow::{Context, Result, anyhow, bail};
use forebay_core::{Answers, DatasetName, Inference, Question};
use serde_json::json;

use crate::{
    args::Init,
    deployment::quote,
    output::{Ending, Output, warn},
    send::flags::refusal_in_flags,
    source::Source,
};

pub const EXAMPLE: &str = include_str!("example.toml");

pub fn run(args: &Init, output: Output) -> Result<Ending> {
    let (path, name) = (&args.config, args.config.display());
    if path.exists() && !(args.dry_run && args.from.is_some()) {
        bail!("{name} exists already; edit it, or name another file with --config");
    }
    let starter = args.from.as_ref().map(|sample| fitted(args, sample, output)).transpose()?;
    let settings = starter.as_ref().map_or(EXAMPLE, |starter| &starter.settings);
    if !args.dry_run {
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::File::create_new(path)?.write_all(settings.as_bytes()))
            .with_context(|| format!("cannot write {name}"))?;
    }
    let mut result = json!({"path": name.to_string(), "dryRun": args.dry_run});
    let text = match (&starter, args.dry_run) {
        (None, true) => format!("Would write {name}."),
        (None, false) => format!("Wrote {name}. Edit it, and try it with `forebay dev`."),
        (Some(_), true) => settings.trim_end().into(),
        (Some(starter), false) => next_steps(args, starter),
    };
    if let Some(Inference { settings, questions, rows, .. }) = &starter {
        let questions = Vec::from_iter(questions.iter().map(|question| &question.text));
        (result["settings"], result["questions"], result["rows"]) =
            (json!(settings), json!(questions), json!(rows));
    }
    output.show(&result, text);
    Ok(Ending::Done)
}

/// On a terminal it asks each question, and fits the settings again to the answer.
fn fitted(args: &Init, sample: &Path, output: Output) -> Result<Inference> {
    let source = Source::of_file(sample, args.format, args.charset.as_deref())?;
    let dataset = args.dataset.clone().map_or_else(|| name_after(sample), Ok)?;
    let (body, mut answers) = (source.whole()?, Answers::default());
    answers.header_line = args.header_line;
    let flags = [("sheet", &args.sheet), ("records", &args.records), ("columns", &args.columns)];
    answers
        .by_topic
        .extend(flags.into_iter().filter_map(|(topic, flag)| Some((topic.into(), flag.clone()?))));
    let fit =
        |answers: &Answers| Inference::fitted_to(&dataset, &source.content_type, answers, &body);
    let mut starter = fit(&answers).map_err(|error| {
        anyhow!("cannot read {}: {}", sample.display(), refusal_in_flags(&error))
    })?;

    let may_ask = !output.json && sample != "-" && stdin().is_terminal() && stderr().is_terminal();
    let mut left_open = Vec::new();
    while let Some(question) =
        starter.questions.iter().find(|it| may_ask && !left_open.contains(&it.topic))
    {
        let Some(answer) = ask(question)? else {
            left_open.push(question.topic.clone());
            continue;
        };
        let mut more = answers.clone();
        more.by_topic.insert(question.topic.clone(), answer);
        match fit(&more) {
            Ok(fitted) => (starter, answers) = (fitted, more),
            Err(error) => warn(&format!("That does not work: {error}")),
        }
    }
    Ok(starter)
}

/// Gives `None` if the question is to stay open.
fn ask(question: &Question) -> Result<Option<String>> {
    let mut prompt = format!("\n{}", question.text);
    prompt.extend(
        (1..)
            .zip(&question.choices)
            .map(|(number, (_, meaning))| format!("\n  {number}. {meaning}")),
    );
    let other = question.other.map(|other| format!(", or {other}")).unwrap_or_default();
    loop {
        warn(&format!("{prompt}\nType a number{other}. Enter leaves it open."));
        let mut line = String::new();
        stdin().read_line(&mut line)?;
        let line = line.trim();
        let chosen = line
            .parse::<usize>()
            .ok()
            .and_then(|number| question.choices.get(number.checked_sub(1)?));
        match chosen {
            Some((answer, _)) => return Ok(Some(answer.clone())),
            None if line.is_empty() => return Ok(None),
            None if question.other.is_some() => return Ok(Some(line.into())),
            None => {}
        }
    }
}

/// The words of the file's name, up to the first that is a number, as a date is.
fn name_after(sample: &Path) -> Result<DatasetName> {
    let stem = sample.file_prefix().unwrap_or_default().to_string_lossy().to_lowercase();
    let words =
        stem.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let words = words.take_while(|word| !word.starts_with(|first: char| first.is_ascii_digit()));
    Ok(Vec::from_iter(words).join("_").parse().or_else(|_| "records".parse())?)
}

fn next_steps(args: &Init, starter: &Inference) -> String {
    let shown = |path: &Path| quote(&path.display().to_string());
    let mut text = format!("Wrote {} from {} rows.", args.config.display(), starter.rows);
    if !starter.questions.is_empty() {
        text += " The sample leaves this open. Settle each `question` there and delete it, since nothing runs until then:";
        text.extend(starter.questions.iter().map(|question| format!("\n  - {}", question.text)));
    }
    let is_usual = args.config == Path::new(crate::args::DEFAULT_SETTINGS);
    let config =
        if is_usual { String::new() } else { format!(" --config {}", shown(&args.config)) };
    let mut flags =
        String::from_iter(args.charset.iter().map(|name| format!(" --charset {}", quote(name))));
    flags.extend(
        args.format.map(|format| format!(" --format {}", format!("{format:?}").to_lowercase())),
    );
    let sample = args.from.as_deref().map(shown).unwrap_or_default();
    format!(
        "{text}\n\nThen, in two terminals:\n  forebay dev{config}\n  forebay send {sample}{flags} --wait"
    )
}
