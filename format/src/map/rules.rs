//! Checks a field's converted value against the field's rules.

use jiff::Timestamp;

use super::convert::TypedValue;
use crate::{
    model::{
        codes::RowCode,
        errors::RowError,
        quoting::{listed, quoted},
    },
    schema::{RuleArgument, Rules},
};

/// Returns an error for the first rule that the value breaks.
pub fn check(
    rules: &Rules,
    typed: &TypedValue,
    arrival: Option<Timestamp>,
) -> Result<(), RowError> {
    let text = typed.value.text().unwrap_or_default();
    let broken = |rule: &str, problem: String| {
        let hint = format!("change the field's `{rule}`");
        Err(RowCode::RuleBroken.because(format!("{} {problem}", quoted(text))).hint(hint))
    };
    if let Some(RuleArgument(min, stated)) = &rules.min
        && typed.rank()?.is_below(min)
    {
        return broken("min", format!("is below the minimum; send {stated} or more"));
    }
    if let Some(RuleArgument(max, stated)) = &rules.max
        && max.is_below(&typed.rank()?)
    {
        return broken("max", format!("is above the maximum; send {stated} or less"));
    }
    if let (Some(RuleArgument(ahead, stated)), Some(time), Some(arrival)) =
        (&rules.max_ahead, typed.instant, arrival)
        && time.since_epoch() - arrival.as_duration() > *ahead
    {
        return broken(
            "max_ahead",
            format!("is more than {stated} after the request arrived; correct it"),
        );
    }
    if let Some(RuleArgument(pattern, stated)) = &rules.pattern
        && !pattern.is_match(text)
    {
        return broken("pattern", format!("does not have the form {}; correct it", quoted(stated)));
    }
    let has = |values: &[String]| values.iter().any(|value| value == text);
    match &rules.one_of {
        Some(values) if !has(values) => broken(
            "one_of",
            format!("is not allowed; send one of {}", listed(values.iter().map(String::as_str))),
        ),
        _ if has(&rules.none_of) => broken("none_of", "is not allowed; send another value".into()),
        _ => Ok(()),
    }
}
