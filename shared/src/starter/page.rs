//! The settings file as it is being written, and the questions in it.

use crate::value::json::to_json;

const WIDTH: usize = 100;

#[derive(Default)]
pub struct Page {
    pub text: String,
    pub questions: Vec<String>,
}

impl Page {
    pub fn line(&mut self, line: impl AsRef<str>) {
        self.text.extend([line.as_ref(), "\n"]);
    }

    /// Wrapped, and with no character that could end the comment.
    pub fn comment(&mut self, text: &str) {
        let mut line = String::from("#");
        for word in text.split(|letter: char| letter == ' ' || letter.is_control()) {
            if line.len() > 1 && line.chars().count() + word.chars().count() >= WIDTH {
                self.line(std::mem::replace(&mut line, "#".into()));
            }
            line.extend([" ", word]);
        }
        self.line(line);
    }

    /// Each of `answers` is a setting, which is written as a comment.
    pub fn ask(&mut self, question: String, how: &str, answers: &[String]) {
        self.comment(&format!("QUESTION: {question} {how}"));
        answers.iter().for_each(|answer| self.line(format!("# {answer}")));
        self.questions.push(question);
    }
}

/// A TOML string. JSON's escapes are TOML's too, but leave out one character that TOML forbids.
pub fn string(text: &str) -> String {
    to_json(&text).replace('\u{7f}', "\\u007f")
}

pub fn key(name: &str) -> String {
    let is_bare = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if is_bare && !name.is_empty() { name.into() } else { string(name) }
}
