//! Asks on the terminal what a file leaves open about its settings.

use std::io::{IsTerminal, stderr, stdin};

use anyhow::Result;
use forebay_core::{Answers, Inference, Question};

use crate::output::{Output, warn};

/// Infers settings. On a terminal, this asks each open question and infers the settings again with
/// the answer.
pub fn infer_and_ask(
    mut answers: Answers,
    is_from_stdin: bool,
    output: Output,
    infer: impl Fn(&Answers) -> Result<Inference>,
) -> Result<Inference> {
    let mut inference = infer(&answers)?;
    if output.json || is_from_stdin || !stdin().is_terminal() || !stderr().is_terminal() {
        return Ok(inference);
    }

    let mut left_open = Vec::new();
    while let Some(question) =
        inference.questions.iter().find(|question| !left_open.contains(&question.topic))
    {
        let Some(answer) = ask(question)? else {
            left_open.push(question.topic.clone());
            continue;
        };

        let mut more = answers.clone();
        more.by_topic.insert(question.topic.clone(), answer);
        match infer(&more) {
            Ok(updated) => {
                inference = updated;
                answers = more;
            }
            Err(error) => warn(&format!("That does not work: {error:#}")),
        }
    }
    Ok(inference)
}

/// Asks a question on the terminal. Returns `None` if the user leaves it open.
fn ask(question: &Question) -> Result<Option<String>> {
    let mut prompt = format!("\n{}", question.text);
    for (number, (_, meaning)) in (1..).zip(&question.choices) {
        prompt += &format!("\n  {number}. {meaning}");
    }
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
