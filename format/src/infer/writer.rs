//! Builds the text of a settings file, and collects the questions in it.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::value::json::to_json;

const WIDTH: usize = 100;

/// Something that a sample cannot tell, and that could lose data if it were guessed.
#[derive(Debug, Clone, Serialize)]
pub struct Question {
    /// The answer is given under this name.
    pub topic: String,
    pub text: String,
    /// Each choice is an answer, and a description of what that answer means.
    pub choices: Vec<(String, String)>,
    /// This says what else may be typed, if anything.
    pub other: Option<&'static str>,
}

impl Question {
    pub(super) fn new(topic: &str, text: String) -> Self {
        Self { topic: topic.into(), text, choices: Vec::new(), other: None }
    }

    pub(super) fn choice(mut self, answer: impl Into<String>, meaning: impl Into<String>) -> Self {
        self.choices.push((answer.into(), meaning.into()));
        self
    }

    pub(super) fn or_other(self, what: &'static str) -> Self {
        Self { other: Some(what), ..self }
    }

    /// Turns the question into a question about the named field.
    pub(super) fn of_field(self, name: &str) -> Self {
        Self { topic: format!("{}.{}", key(name), self.topic), ..self }
    }
}

pub struct SettingsWriter<'a> {
    pub text: String,
    /// This is the text without the open questions, so that the rest of it can be checked.
    pub without_questions: String,
    pub questions: Vec<Question>,
    answers: &'a BTreeMap<String, String>,
}

impl<'a> SettingsWriter<'a> {
    pub fn new(answers: &'a BTreeMap<String, String>) -> Self {
        Self {
            text: String::new(),
            without_questions: String::new(),
            questions: Vec::new(),
            answers,
        }
    }

    pub fn line(&mut self, line: impl AsRef<str>) {
        self.text.extend([line.as_ref(), "\n"]);
        self.without_questions.extend([line.as_ref(), "\n"]);
    }

    /// Writes a wrapped comment. Control characters, which could end the comment, become spaces.
    pub fn comment(&mut self, text: &str) {
        let mut line = String::from("#");
        for word in text.split(|character: char| character == ' ' || character.is_control()) {
            if line.len() > 1 && line.chars().count() + word.chars().count() >= WIDTH {
                self.line(std::mem::replace(&mut line, "#".into()));
            }
            line.extend([" ", word]);
        }
        self.line(line);
    }

    /// Returns the answer to a question. If there is none yet, this writes the question, followed
    /// by comments with `how` to settle it in the file and the suggested `settings`.
    pub fn ask(&mut self, question: Question, how: &str, settings: &[String]) -> Option<&'a str> {
        if let Some(answer) = self.answers.get(&question.topic) {
            return Some(answer);
        }
        let name = match question.topic.rsplit_once('.') {
            Some((field, topic)) => format!("{field}.question.{topic}"),
            None => format!("question.{}", question.topic),
        };
        self.text += &format!("{name} = {}\n", string(&question.text));
        self.comment(how);
        for setting in settings {
            self.line(format!("# {setting}"));
        }
        self.questions.push(question);
        None
    }
}

/// Formats a TOML string. JSON's escapes are valid in TOML, but JSON does not escape DEL, which
/// TOML forbids.
pub fn string(text: &str) -> String {
    to_json(&text).replace('\u{7f}', "\\u007f")
}

pub fn strings<'a>(texts: impl Iterator<Item = &'a str>) -> String {
    format!("[{}]", Vec::from_iter(texts.map(string)).join(", "))
}

/// Formats a TOML key, with quotes if it needs them.
pub fn key(name: &str) -> String {
    let is_bare = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if is_bare && !name.is_empty() { name.into() } else { string(name) }
}
