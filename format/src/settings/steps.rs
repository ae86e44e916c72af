//! Checks a field's steps and rules.

use std::ops::Range;

use regex_lite::Regex;
use serde_json::value::RawValue;
use toml::Spanned;

use super::{
    error::{Mistake, mistake},
    file::{self, FieldType},
    literal::as_json,
};
use crate::{
    map::{condition::literal_as_text, steps::read_default},
    model::errors::RowError,
    schema::{Field, Kind, RuleArgument, Rules, Steps},
    value::{
        number::Decimal,
        time::{TimeRules, duration},
    },
};

type Literal = Spanned<toml::Value>;

const MAX_PADDING: usize = 64;

/// Builds the steps of a field whose type and source have already been checked.
pub(super) struct StepsChecker<'a> {
    pub field: &'a Field,
    pub settings: &'a file::Field,
    pub file_text: &'a str,
}

impl StepsChecker<'_> {
    /// Returns `None` for a field with no steps and no rules, so that mapping can take a faster
    /// path.
    pub fn steps(&self) -> Result<Option<Box<Steps>>, Mistake> {
        let file::Field { split, trim, map, case, pad, kind, .. } = self.settings;
        let file::Field { min, max, pattern, one_of, none_of, max_ahead, .. } = self.settings;
        self.check_spelling()?;
        let has_steps =
            split.is_some() || *trim || map.is_some() || case.is_some() || pad.is_some();
        let parses_json = self.settings.parses_json();
        let rules = [
            min.as_ref().map(Spanned::span),
            max.as_ref().map(Spanned::span),
            pattern.as_ref().map(Spanned::span),
            one_of.as_ref().map(Spanned::span),
            none_of.as_ref().map(Spanned::span),
            max_ahead.as_ref().map(Spanned::span),
        ];
        match rules.into_iter().flatten().next() {
            None if !has_steps && !parses_json && !kind.is_set() => return Ok(None),
            Some(span) if matches!(self.field.kind, Kind::Binary) => {
                return mistake(span, "a binary field takes no rules; remove this one");
            }
            Some(span) if matches!(self.field.kind, Kind::Json) => {
                return mistake(span, "a `json` field takes no rules; give it another type");
            }
            _ => {}
        }
        if let Some(split) = split.as_ref().filter(|split| split.get_ref().is_empty()) {
            return mistake(split.span(), "`split` is empty; give the text between the parts");
        }

        let entry = |(from, to): (&String, &Literal)| {
            if to.get_ref().is_table() && !matches!(self.field.kind, Kind::Json) {
                return mistake(
                    to.span(),
                    "this maps to a table; put a key that has dots in quotes",
                );
            }
            self.literal(to, read_default)?;
            Ok((from.clone(), as_json(to, self.file_text)?))
        };
        let map = map.as_ref().map(|map| match map.get_ref() {
            entries if entries.is_empty() => {
                mistake(map.span(), "`map` is empty; add to it, or remove it")
            }
            entries => entries.iter().map(entry).collect(),
        });
        Ok(Some(Box::new(Steps {
            parses_json,
            split: split.clone().map(Spanned::into_inner),
            is_set: kind.is_set(),
            case: case.clone().map(Spanned::into_inner),
            pad: pad.clone().map(Spanned::into_inner),
            trim: *trim,
            map: map.transpose()?,
            rules: self.rules()?,
        })))
    }

    /// Checks that `case`, `pad` and `split` suit the field's type.
    fn check_spelling(&self) -> Result<(), Mistake> {
        let file::Field { kind, case, pad, split, .. } = self.settings;
        let is_text = matches!(self.field.kind, Kind::String);
        if let Some(case) = case.as_ref().filter(|_| !is_text) {
            return mistake(
                case.span(),
                "only a string, a string set or a key takes `case`; remove it or change the type",
            );
        }
        if let Some(split) = split.as_ref().filter(|_| *kind == FieldType::Binary) {
            return mistake(split.span(), "a binary field has one value; declare a `binary_set`");
        }
        let is_one_number =
            matches!(kind, FieldType::Integer | FieldType::Number) && split.is_none();
        match pad {
            Some(pad) if !is_text && !is_one_number => mistake(
                pad.span(),
                "only a string, an integer or a number takes `pad`; remove it or change the type",
            ),
            Some(pad) if !(1..=MAX_PADDING).contains(pad.get_ref()) => mistake(
                pad.span(),
                format!("`pad` is a width from 1 to {MAX_PADDING}; write it like `pad = 4`"),
            ),
            _ => Ok(()),
        }
    }

    fn rules(&self) -> Result<Rules, Mistake> {
        let settings = self.settings;
        let bound =
            |setting: &Option<Literal>| setting.as_ref().map(|at| self.bound(at)).transpose();
        let list = |setting: &Option<Spanned<Vec<Literal>>>| {
            setting.as_ref().map(|values| self.list(values)).transpose()
        };

        let min = bound(&settings.min)?;
        let max = bound(&settings.max)?;
        if let (Some(min), Some(max), Some(setting)) = (&min, &max, &settings.min)
            && max.0.is_below(&min.0)
        {
            return mistake(
                setting.span(),
                "`min` is over `max`, so no value could pass; swap them",
            );
        }

        let max_ahead = settings.max_ahead.as_ref().map(|text| {
            self.time_rules(text.span(), "only a timestamp or a date takes `max_ahead`")?;
            match duration(text.get_ref()).filter(|ahead| !ahead.is_negative()) {
                Some(ahead) => Ok(RuleArgument(ahead, text.get_ref().clone())),
                None => {
                    mistake(text.span(), "`max_ahead` is a length of time; write it like \"1d\"")
                }
            }
        });
        Ok(Rules {
            min,
            max,
            pattern: settings.pattern.as_ref().map(pattern).transpose()?,
            one_of: list(&settings.one_of)?,
            none_of: list(&settings.none_of)?.unwrap_or_default(),
            max_ahead: max_ahead.transpose()?,
        })
    }

    /// Checks a `min` or a `max`. A time is written in RFC 3339, whatever format senders use.
    fn bound(&self, setting: &Literal) -> Result<RuleArgument<Decimal>, Mistake> {
        let json = as_json(setting, self.file_text)?;
        let text = json.get().trim_matches('"');
        let bound = match &self.field.kind {
            Kind::Number | Kind::Integer => Decimal::from_json(text),
            _ => {
                let problem = "only a number, a date or a timestamp takes `min` and `max`";
                let timezone = self.time_rules(setting.span(), problem)?.timezone.clone();
                let rules = TimeRules { timezone, ..TimeRules::default() };
                let time = match self.field.kind {
                    Kind::Date(_) => rules.read_date(text),
                    _ => rules
                        .read_instant(text)
                        .or_else(|error| rules.read_date(text).or(Err(error))),
                };
                time.and_then(|time| time.seconds())
            }
        };
        bound.map(|bound| RuleArgument(bound, text.into())).or_else(|_| {
            mistake(
                setting.span(),
                "this bound does not fit the field; give a number a number, a date one like \
                 2020-01-31, and a timestamp one like 2020-01-31T00:00:00Z",
            )
        })
    }

    fn list(&self, values: &Spanned<Vec<Literal>>) -> Result<Vec<String>, Mistake> {
        if values.get_ref().is_empty() {
            return mistake(values.span(), "the list is empty; add a value, or remove the rule");
        }
        values.get_ref().iter().map(|value| self.literal(value, literal_as_text)).collect()
    }

    fn literal<T>(
        &self,
        value: &Literal,
        read: impl Fn(&Field, &RawValue) -> Result<T, RowError>,
    ) -> Result<T, Mistake> {
        read(self.field, &as_json(value, self.file_text)?).or_else(|error| {
            mistake(value.span(), format!("this value does not fit the field: {error}"))
        })
    }

    fn time_rules(&self, at: Range<usize>, problem: &str) -> Result<&TimeRules, Mistake> {
        match &self.field.kind {
            Kind::Timestamp(rules) | Kind::Date(rules) => Ok(rules),
            _ => mistake(at, format!("{problem}; remove it or change the type")),
        }
    }
}

/// Compiles a pattern that must match the whole value. Matching takes linear time, whatever a
/// sender sends.
fn pattern(text: &Spanned<String>) -> Result<RuleArgument<Regex>, Mistake> {
    // The pattern is first compiled by itself, because an unmatched parenthesis in it could close
    // the group that is put around it.
    let whole = Regex::new(text.get_ref()).and_then(|_| Regex::new(&format!(r"\A(?:{text})\z")));
    whole.map(|regex| RuleArgument(regex, text.get_ref().clone())).or_else(|error| {
        mistake(text.span(), format!("`pattern` is not a regular expression ({error}); correct it"))
    })
}
