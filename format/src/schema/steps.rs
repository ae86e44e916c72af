//! The steps that transform a field's input, and the rules that its value must meet.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use regex_lite::Regex;
use serde_json::value::RawValue;

use crate::value::number::Decimal;

/// What is done with a field's input, apart from converting it to the field's type.
#[derive(Debug, Default)]
pub struct Steps {
    pub split: Option<String>,
    pub trim: bool,
    pub map: Option<BTreeMap<String, Box<RawValue>>>,
    pub rules: Rules,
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
