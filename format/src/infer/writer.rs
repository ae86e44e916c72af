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
    /// If the question asks for a column's type, this is the column's name.
    pub type_of: Option<String>,
}

impl Question {
    pub(super) fn new(topic: &str, text: String) -> Self {
        Self { topic: topic.into(), text, choices: Vec::new(), other: None, type_of: None }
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
        Self { topic: field_topic(name, &self.topic), ..self }
    }
}

pub fn field_topic(field: &str, topic: &str) -> String {
    format!("{}.{topic}", key(field))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_senders_text_stays_text_in_keys_values_and_comments() {
        let answers = BTreeMap::new();
        for text in ["", "a.b", "\"]\n[senders.x]", "\r\u{7f}\0", "상품 \\"] {
            let mut writer = SettingsWriter::new(&answers);
            writer.comment(text);
            writer.line(format!("{} = {}", key(text), string(text)));
            let read: BTreeMap<String, String> = toml::from_str(&writer.text).unwrap();
            assert_eq!(read, BTreeMap::from([(text.into(), text.into())]));
        }
    }

    #[test]
    fn a_question_is_written_only_until_it_is_answered() {
        let question = || Question::new("parse", "Day first?".into()).of_field("Sold at");
        let none = BTreeMap::new();
        let mut writer = SettingsWriter::new(&none);
        assert_eq!(writer.ask(question(), "Choose.", &[]), None);
        assert_eq!(writer.text, "\"Sold at\".question.parse = \"Day first?\"\n# Choose.\n");
        assert_eq!(writer.without_questions, "# Choose.\n");

        let answers = BTreeMap::from([(writer.questions[0].topic.clone(), "yes".into())]);
        let mut writer = SettingsWriter::new(&answers);
        assert_eq!(writer.ask(question(), "Choose.", &[]), Some("yes"));
        assert_eq!((writer.text.as_str(), writer.questions.len()), ("", 0));
    }
}
