//! What a field's value must be, beyond its type.

use jiff::{SignedDuration, Timestamp};
use regex_lite::Regex;

use super::convert::Typed;
use crate::{
    model::codes::{RowCode, RowError, listed, quoted},
    value::number::Decimal,
};

#[derive(Debug, Default)]
pub struct Rules {
    pub min: Option<Stated<Decimal>>,
    pub max: Option<Stated<Decimal>>,
    pub pattern: Option<Stated<Regex>>,
    /// These two hold values as a template spells them.
    pub one_of: Option<Vec<String>>,
    pub none_of: Vec<String>,
    pub max_ahead: Option<Stated<SignedDuration>>,
}

/// A rule's argument, and how the settings spell it.
#[derive(Debug)]
pub struct Stated<T>(pub T, pub String);

impl Rules {
    pub(super) fn check(&self, typed: &Typed, arrival: Option<Timestamp>) -> Result<(), RowError> {
        let text = typed.value.text().unwrap_or_default();
        let broken = |rule: &str, problem: String| {
            let hint = format!("change the field's `{rule}`");
            Err(RowCode::RuleBroken.because(format!("{} {problem}", quoted(text))).hint(hint))
        };
        if let Some(Stated(min, stated)) = &self.min
            && typed.rank()?.is_below(min)
        {
            return broken("min", format!("is below the minimum; send {stated} or more"));
        }
        if let Some(Stated(max, stated)) = &self.max
            && max.is_below(&typed.rank()?)
        {
            return broken("max", format!("is above the maximum; send {stated} or less"));
        }
        if let (Some(Stated(ahead, stated)), Some(time), Some(arrival)) =
            (&self.max_ahead, typed.instant, arrival)
            && time.since_epoch() - arrival.as_duration() > *ahead
        {
            return broken(
                "max_ahead",
                format!("is more than {stated} after the request arrived; correct it"),
            );
        }
        if let Some(Stated(pattern, stated)) = &self.pattern
            && !pattern.is_match(text)
        {
            return broken(
                "pattern",
                format!("does not have the form {}; correct it", quoted(stated)),
            );
        }
        let has = |values: &[String]| values.iter().any(|value| value == text);
        match &self.one_of {
            Some(values) if !has(values) => broken(
                "one_of",
                format!(
                    "is not allowed; send one of {}",
                    listed(values.iter().map(String::as_str))
                ),
            ),
            _ if has(&self.none_of) => {
                broken("none_of", "is not allowed; send another value".into())
            }
            _ => Ok(()),
        }
    }
}
