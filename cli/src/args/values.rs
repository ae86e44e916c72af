//! Reads the values of flags.

use std::path::PathBuf;

use forebay_core::FileKind;
use jiff::{Span, Timestamp, civil::Date, tz::TimeZone};

pub fn error_file(text: &str) -> Result<(PathBuf, FileKind), &'static str> {
    let is_named =
        |kind: &FileKind| text.to_lowercase().ends_with(&format!(".{}", kind.extension()));
    let kind = [FileKind::Csv, FileKind::Xlsx].into_iter().find(is_named);
    Ok((text.into(), kind.ok_or("end its name in .csv or .xlsx, which decides its format")?))
}

pub fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or("write it as NAME=VALUE")
}

pub fn header(text: &str) -> Result<(http::HeaderName, String), &'static str> {
    let parts = text.split_once(':').filter(|(_, value)| !value.contains(char::is_control));
    parts
        .and_then(|(name, value)| Some((name.trim().parse().ok()?, value.trim().into())))
        .ok_or("write it as 'NAME: VALUE'")
}

/// Without its port, if it has one.
pub fn host_name(text: &str) -> Result<String, &'static str> {
    let authority = text.parse::<http::uri::Authority>().ok().filter(|_| !text.contains('*'));
    let host = authority.map(|authority| authority.host().into());
    host.ok_or("give a host's name alone, such as dev.example.com")
}

pub fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let date =
        || text.parse::<Date>().ok().filter(|_| text.len() <= 10)?.to_zoned(TimeZone::UTC).ok();
    let ago = || {
        Timestamp::now().to_zoned(TimeZone::UTC).checked_sub(text.parse::<Span>().ok()?.abs()).ok()
    };
    let time = text.parse().ok().or_else(|| date().or_else(ago).map(|zoned| zoned.timestamp()));
    time.ok_or("write it like 2026-03-01T10:00:00Z, 2026-03-01 or 2h")
}

/// What `redrive --allow` lifts.
#[derive(Clone, Copy, PartialEq)]
pub enum Allowance {
    Check(forebay_core::WarningCode),
    Deletes,
}

/// Takes each code that a receipt can give for a request that an operator may let through.
pub fn allowance(code: &str) -> Result<Allowance, String> {
    const HELD: &str = "too_many_deletes";
    match code.parse() {
        Ok(check) => Ok(Allowance::Check(check)),
        Err(_) if code == HELD => Ok(Allowance::Deletes),
        Err(_) => {
            let codes = Vec::from_iter(forebay_core::WarningCode::names().chain([HELD]));
            Err(format!("that cannot be allowed; name one of {}", codes.join(", ")))
        }
    }
}
