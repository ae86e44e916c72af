//! The steps that transform a field's input, and the rules that its value must meet.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use regex_lite::Regex;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::value::number::Decimal;

/// What is done with a field's input, apart from converting it to the field's type.
#[derive(Debug, Default)]
pub struct Steps {
    /// Text is parsed as JSON first.
    pub parses_json: bool,
    pub split: Option<String>,
    /// The elements of the list are stored as a set.
    pub is_set: bool,
    pub trim: bool,
    pub map: Option<BTreeMap<String, Box<RawValue>>>,
    pub case: Option<Case>,
    /// Leading zeros bring the value to this many characters.
    pub pad: Option<usize>,
    pub rules: Rules,
}

impl Steps {
    pub fn gives_many(&self) -> bool {
        self.split.is_some() || self.is_set
    }

    /// Describes the input that the steps and the rules take, for someone who fills in a spreadsheet.
    pub fn in_words(&self) -> impl Iterator<Item = String> {
        let Rules { min, max, one_of, .. } = &self.rules;
        let choices = match &self.map {
            Some(map) => Some(Vec::from_iter(map.keys().cloned())),
            None => one_of.clone(),
        };
        let words = [
            min.as_ref().map(|min| format!("at least {}", min.1)),
            max.as_ref().map(|max| format!("at most {}", max.1)),
            choices.map(|choices| format!("one of: {}", choices.join(", "))),
            self.split.as_ref().map(|mark| format!("or several with \"{mark}\" between them")),
        ];
        words.into_iter().flatten()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Case {
    Lower,
    Upper,
}

impl Case {
    pub fn apply(self, text: &str) -> String {
        match self {
            Self::Lower => text.to_lowercase(),
            Self::Upper => text.to_uppercase(),
        }
    }
}

/// The rules that a field's value must meet after it has been converted.
#[derive(Debug, Default)]
pub struct Rules {
    pub min: Option<RuleArgument<Decimal>>,
    pub max: Option<RuleArgument<Decimal>>,
    pub pattern: Option<RuleArgument<Regex>>,
    /// The values in `one_of` and `none_of` are written as they would appear in a template.
    pub one_of: Option<Vec<String>>,
    pub none_of: Vec<String>,
    pub max_ahead: Option<RuleArgument<SignedDuration>>,
}

/// A rule's argument, and its text in the settings, which error messages quote.
#[derive(Debug)]
pub struct RuleArgument<T>(pub T, pub String);
