//! Parsers for the values of flags.

use std::path::PathBuf;

use forebay_core::{ErrorFileKind, WarningCode};
use jiff::{Span, Timestamp, civil::Date, tz::TimeZone};

/// Parses the path of an error file, whose extension decides its format.
pub fn error_file(text: &str) -> Result<(PathBuf, ErrorFileKind), &'static str> {
    let is_named =
        |kind: &ErrorFileKind| text.to_lowercase().ends_with(&format!(".{}", kind.extension()));
    let kind = [ErrorFileKind::Csv, ErrorFileKind::Xlsx].into_iter().find(is_named);
    Ok((text.into(), kind.ok_or("end its name in .csv or .xlsx, which decides its format")?))
}

pub fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or("write it as NAME=VALUE")
}

/// Parses a value of `--type`. It is split at its last `=`, because a column's name may have one.
pub fn column_and_type(text: &str) -> Result<(String, String), String> {
    const TYPES: [&str; 11] = [
        "string",
        "number",
        "integer",
        "boolean",
        "timestamp",
        "date",
        "json",
        "binary",
        "string_set",
        "number_set",
        "binary_set",
    ];
    match text.rsplit_once('=') {
        Some((column, kind)) if TYPES.contains(&kind) => Ok((column.into(), kind.into())),
        _ => Err(format!("write it as COLUMN=TYPE, with one of the types {}", TYPES.join(", "))),
    }
}

pub fn table_name(text: &str) -> Result<String, &'static str> {
    if text.contains(':') { Err("give the table's name, and not its ARN") } else { Ok(text.into()) }
}

pub fn endpoint_url(text: &str) -> Result<String, &'static str> {
    match text.parse::<http::Uri>() {
        Ok(url) if matches!(url.scheme_str(), Some("http" | "https")) => Ok(text.into()),
        _ => Err("start it with http:// or https://, as in http://localhost:8000"),
    }
}

pub fn header(text: &str) -> Result<(http::HeaderName, String), &'static str> {
    let parts = text.split_once(':').filter(|(_, value)| !value.contains(char::is_control));
    parts
        .and_then(|(name, value)| Some((name.trim().parse().ok()?, value.trim().into())))
        .ok_or("write it as 'NAME: VALUE'")
}

/// Parses a host name, and drops its port if it has one.
pub fn host_name(text: &str) -> Result<String, &'static str> {
    match text.parse::<http::uri::Authority>() {
        Ok(authority) if !text.contains('*') => Ok(authority.host().into()),
        _ => Err("give a host's name alone, such as dev.example.com"),
    }
}

/// Parses a timestamp, a date in UTC, or a duration that is counted back from now.
pub fn point_in_time(text: &str) -> Result<Timestamp, &'static str> {
    let date = || {
        // Parsing a `Date` would accept a time of day after the date, and ignore it.
        if text.len() > "2026-03-01".len() {
            return None;
        }
        text.parse::<Date>().ok()?.to_zoned(TimeZone::UTC).ok()
    };
    let ago = || {
        Timestamp::now().to_zoned(TimeZone::UTC).checked_sub(text.parse::<Span>().ok()?.abs()).ok()
    };
    let time = text.parse().ok().or_else(|| date().or_else(ago).map(|zoned| zoned.timestamp()));
    time.ok_or("write it like 2026-03-01T10:00:00Z, 2026-03-01 or 2h")
}

/// A check or a limit that `redrive --allow` overrides.
#[derive(Clone, Copy, PartialEq)]
pub enum Override {
    Check(WarningCode),
    Deletes,
}

/// Parses a value of `--allow`. It accepts every code with which a receipt reports a stopped or
/// held request that an operator may let through.
pub fn override_code(code: &str) -> Result<Override, String> {
    const HELD: &str = "too_many_deletes";
    match code.parse() {
        Ok(check) => Ok(Override::Check(check)),
        Err(_) if code == HELD => Ok(Override::Deletes),
        Err(_) => Err(cannot_be_allowed(WarningCode::names().chain([HELD]))),
    }
}

pub fn check_code(code: &str) -> Result<WarningCode, String> {
    code.parse().map_err(|_| cannot_be_allowed(WarningCode::names()))
}

fn cannot_be_allowed(codes: impl Iterator<Item = &'static str>) -> String {
    format!("that cannot be allowed; name one of {}", Vec::from_iter(codes).join(", "))
}
