//! Checks a field's type, with the settings that only times or only numbers have.

use jiff::{Timestamp, Unit, tz::TimeZone};
use toml::Spanned;

use super::{
    error::{Mistake, mistake},
    file::{self, FieldType},
    one_or_many::{self, OneOrMany},
};
use crate::{
    schema::Kind,
    value::time::{TimeFormat, TimeRules},
};

pub(super) fn check(field: &file::Field) -> Result<Kind, Mistake> {
    let for_times = [&field.timezone, &field.format_timezone, &field.truncate];
    if field.kind != FieldType::Timestamp
        && let Some(setting) = for_times.into_iter().flatten().next()
    {
        return mistake(
            setting.span(),
            "only a timestamp takes `timezone`, `format_timezone` and `truncate`; remove it or \
             change the type",
        );
    }

    let for_numbers =
        [field.currency.as_ref().map(Spanned::span), field.zero_padded.as_ref().map(Spanned::span)];
    if !field.kind.is_number()
        && let Some(span) = for_numbers.into_iter().flatten().next()
    {
        return mistake(
            span,
            "only a number or an integer takes `currency` and `zero_padded`; remove it or change \
             the type",
        );
    }

    let has_short_year =
        field.parse.iter().flat_map(|parse| &parse.get_ref().0).any(|format| format.contains("%y"));
    let is_usable = |year: &i16| has_short_year && (1000..=9900).contains(year);
    if let Some(year) = field.first_year.as_ref().filter(|year| !is_usable(year.get_ref())) {
        return mistake(
            year.span(),
            "`first_year` is a year such as 1930, for a `parse` that has %y; correct it or remove \
             it",
        );
    }

    let plain = match field.kind {
        FieldType::Timestamp => return time_rules(field).map(Kind::Timestamp),
        FieldType::Date => return time_rules(field).map(Kind::Date),
        FieldType::String | FieldType::StringSet => Kind::String,
        FieldType::Number | FieldType::NumberSet => Kind::Number,
        FieldType::Binary | FieldType::BinarySet => Kind::Binary,
        FieldType::Map => Kind::Map,
        FieldType::Integer => Kind::Integer,
        FieldType::Boolean => Kind::Boolean,
        FieldType::Json => Kind::Json,
    };
    let others = [&field.format, &field.add].into_iter().flatten().map(Spanned::span);
    let parse = field.parse.iter().filter(|_| !field.parses_json());
    match parse.map(Spanned::span).chain(others).next() {
        Some(span) => mistake(
            span,
            "only a timestamp or a date takes `parse`, `format` and `add`, and only `json` or a set \
             takes `parse = \"json\"`; remove it or change the type",
        ),
        None => Ok(plain),
    }
}

pub(super) fn currency(sign: &Spanned<String>) -> Result<String, Mistake> {
    let text = sign.get_ref().trim();
    if text.is_empty()
        || text
            .contains(|character: char| character.is_ascii_digit() || "-+(),".contains(character))
    {
        return mistake(
            sign.span(),
            "`currency` is a sign or a code; write it like \"$\" or \"EUR\"",
        );
    }
    Ok(text.into())
}

const TIME_FORMATS: &str = "a time format; use \"epoch_days\", \"epoch_seconds\", \
    \"epoch_millis\", \"epoch_micros\", \"epoch_nanos\" or a strftime pattern, such as \
    \"%Y-%m-%d %H:%M\"";

fn read<T>(
    setting: &Option<Spanned<String>>,
    parse: impl Fn(&str) -> Option<T>,
    expected: &str,
) -> Result<Option<T>, Mistake> {
    let Some(text) = setting else { return Ok(None) };
    parse(text.get_ref())
        .map(Some)
        .ok_or_else(|| Mistake(text.span(), format!("{:?} is not {expected}", text.get_ref())))
}

fn parse_formats(setting: &Spanned<OneOrMany<String>>) -> Result<Vec<TimeFormat>, Mistake> {
    let parse_format =
        |text: &str| if text == "rfc3339" { Some(TimeFormat::Usual) } else { time_format(text) };
    let expected = format!("{TIME_FORMATS}, or \"rfc3339\"");
    let mut formats = Vec::new();
    for text in one_or_many::each(setting) {
        formats.extend(read(&Some(text), parse_format, &expected)?);
    }
    let epochs = formats.iter().filter(|format| matches!(format, TimeFormat::Epoch(_)));
    if formats.is_empty() || epochs.count() > 1 {
        return mistake(
            setting.span(),
            "`parse` lists at least one format, and at most one epoch unit, since a number fits \
             them all; write it like [\"epoch_seconds\", \"rfc3339\"]",
        );
    }
    Ok(formats)
}

fn time_rules(field: &file::Field) -> Result<TimeRules, Mistake> {
    let zone = |setting| {
        read(
            setting,
            |name| TimeZone::get(name).ok(),
            "a time zone; use an IANA name, such as \"Asia/Seoul\" or \"UTC\"",
        )
    };
    let rules = TimeRules {
        parse: field.parse.as_ref().map_or(Ok(Vec::new()), parse_formats)?,
        first_year: field.first_year.as_ref().map(|year| *year.get_ref()),
        timezone: zone(&field.timezone)?,
        add: read(
            &field.add,
            |text| text.parse().ok(),
            "a length of time; write it like \"90d\" or \"1h 30m\"",
        )?,
        truncate: read(
            &field.truncate,
            unit,
            "a unit; use \"microsecond\", \"millisecond\", \"second\", \"minute\", \"hour\" or \
             \"day\"",
        )?,
        format: read(&field.format, time_format, TIME_FORMATS)?,
        format_timezone: zone(&field.format_timezone)?,
    };
    match (&field.format_timezone, &rules.format) {
        (None, _) | (_, Some(TimeFormat::Pattern(_))) => Ok(rules),
        (Some(zone), _) => mistake(
            zone.span(),
            "`format_timezone` needs a strftime pattern in `format`; add one or remove it",
        ),
    }
}

fn time_format(text: &str) -> Option<TimeFormat> {
    if let Some(unit) = text.strip_prefix("epoch_").and_then(|unit| unit.parse().ok()) {
        return Some(TimeFormat::Epoch(unit));
    }
    let sample = jiff::fmt::strtime::format(text, &Timestamp::UNIX_EPOCH.to_zoned(TimeZone::UTC));
    (text.contains('%') && sample.is_ok()).then(|| TimeFormat::Pattern(text.into()))
}

fn unit(text: &str) -> Option<Unit> {
    match text {
        "microsecond" => Some(Unit::Microsecond),
        "millisecond" => Some(Unit::Millisecond),
        "second" => Some(Unit::Second),
        "minute" => Some(Unit::Minute),
        "hour" => Some(Unit::Hour),
        "day" => Some(Unit::Day),
        _ => None,
    }
}
