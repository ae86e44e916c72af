//! One JSON value at the start of a window of text.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Stop, invalid};
use crate::{
    model::{
        codes::{RequestCode, quoted},
        limits::{NESTING_LEVELS, RECORD_BYTES},
    },
    read::{text::Text, too_large},
    value::json::NON_FINITE,
};

/// A value, which is owned if it had to be spelled differently to be JSON, and where it ends.
pub type Found<'a> = (Cow<'a, RawValue>, usize);

/// A syntax error, and the text that its position refers to.
type Broken<'a> = (serde_json::Error, Cow<'a, str>);

pub fn whitespace(text: &str) -> usize {
    text.bytes().take_while(|byte| b" \t\r\n".contains(byte)).count()
}

pub fn may_grow(text: &Text) -> bool {
    !text.ended() && text.rest().len() <= RECORD_BYTES
}

/// Where `mark` ends, if it is the next thing from `start` on.
pub fn punctuation_at(text: &Text, start: usize, mark: char) -> Result<usize, Stop> {
    let at = start + whitespace(&text.rest()[start..]);
    match &text.rest()[at..] {
        rest if rest.starts_with(mark) => Ok(at + 1),
        "" if may_grow(text) => Err(Stop::NeedText),
        _ => Err(invalid(text.line(), &format!("expected `{mark}`"))),
    }
}

/// The value that is next from `start` on.
pub fn value_at(text: &Text, start: usize) -> Result<Found<'_>, Stop> {
    let rest = &text.rest()[start..];
    let parsed = first_value(rest);
    let length = parsed.as_ref().map_or(rest.len(), |(_, length)| *length);
    // The window may end inside a token, so what reaches its end is neither right nor wrong yet.
    if length == rest.len() && may_grow(text) {
        return Err(Stop::NeedText);
    }
    check_nesting(&rest[..length], text)?;
    match parsed {
        Ok(_) if length > RECORD_BYTES => Err(oversize(text)),
        Ok((value, _)) => Ok((value, start + length)),
        Err((error, _)) if error.is_eof() && !text.ended() => Err(oversize(text)),
        Err((error, json)) => {
            let line = text.line()
                + text.rest()[..start].matches('\n').count()
                + error.line().saturating_sub(1);
            let message = error.to_string();
            let problem = message.split(" at line ").next().unwrap_or_default();
            Err(match excerpt(&json, &error) {
                "" => invalid(line, problem),
                found => invalid(line, &format!("{problem} at {}", quoted(found))),
            })
        }
    }
}

/// The next line, and its value if it is exactly one.
pub fn line_at(text: &Text) -> Result<(&str, Option<Cow<'_, RawValue>>), Stop> {
    let rest = text.rest();
    let line = match memchr::memchr2(b'\n', b'\r', rest.as_bytes()) {
        None if may_grow(text) => return Err(Stop::NeedText),
        end => &rest[..end.unwrap_or(rest.len())],
    };
    if line.len() > RECORD_BYTES {
        return Err(oversize(text));
    }
    let value = first_value(line).ok();
    let value = value.filter(|(_, end)| end + whitespace(&line[*end..]) == line.len());
    if value.is_some() {
        check_nesting(line, text)?;
    }
    Ok((line, value.map(|(value, _)| value)))
}

fn first_value(json: &str) -> Result<Found<'_>, Broken<'_>> {
    let error = match <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(json)) {
        Ok(value) => return Ok((Cow::Borrowed(value), whitespace(json) + value.get().len())),
        Err(error) => error,
    };
    let Some((respelled, length)) = respell_non_finite(json) else {
        return Err((error, json.into()));
    };
    match serde_json::from_str::<Box<RawValue>>(&respelled) {
        Ok(value) => Ok((Cow::Owned(value), length)),
        Err(error) => Err((error, respelled.into())),
    }
}

/// The first value with its stand-in for each `NaN` and `Infinity`, which Python writes though
/// they are not JSON, and the value's length as it was sent. Nothing if it has none.
fn respell_non_finite(json: &str) -> Option<(String, usize)> {
    let (mut respelled, mut copied, mut depth) = (String::new(), 0, 0_usize);
    let mut end = json.len();
    for (at, byte) in outside_strings(json) {
        match byte {
            _ if at < copied => continue,
            b' ' | b'\t' | b'\r' | b'\n' => continue,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'N' | b'I' | b'-' => {
                let found = NON_FINITE
                    .iter()
                    .find_map(|(word, stand_in)| Some((json[at..].strip_prefix(word)?, stand_in)));
                let is_name = |after: &str| after[whitespace(after)..].starts_with(':');
                if let Some((after, stand_in)) = found.filter(|(after, _)| !is_name(after)) {
                    respelled.extend([&json[copied..at], stand_in]);
                    copied = json.len() - after.len();
                }
            }
            _ => {}
        }
        if depth == 0 {
            end = copied.max(at + 1);
            break;
        }
    }
    (copied > 0).then(|| (respelled + &json[copied..end], end))
}

/// The bytes that are in no string, with their positions.
fn outside_strings(json: &str) -> impl Iterator<Item = (usize, u8)> {
    let (mut in_string, mut escaped) = (false, false);
    json.bytes().enumerate().filter(move |&(_, byte)| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if in_string => escaped = true,
            b'"' => in_string = !in_string,
            _ => return !in_string,
        }
        false
    })
}

/// The rest of the line from where an error is. A body may be one long line.
fn excerpt<'a>(json: &'a str, error: &serde_json::Error) -> &'a str {
    let line = json.split('\n').nth(error.line().saturating_sub(1)).unwrap_or_default();
    line[line.floor_char_boundary(error.column().saturating_sub(1))..].trim_end()
}

/// Refuses the first value of `json` if it opens too many levels.
fn check_nesting(json: &str, text: &Text) -> Result<(), Stop> {
    if memchr::memchr2_iter(b'[', b'{', json.as_bytes()).count() <= NESTING_LEVELS {
        return Ok(());
    }
    let mut depth = 0;
    for (_, byte) in outside_strings(json) {
        match byte {
            b'[' | b'{' if depth == NESTING_LEVELS => {
                return Err(Stop::Refused(RequestCode::NestingTooDeep.because(format!(
                    "the value from line {} nests past the limit of {NESTING_LEVELS} levels; flatten it",
                    text.line()
                ))));
            }
            b'[' | b'{' => depth += 1,
            b']' | b'}' if depth <= 1 => break,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
    }
    Ok(())
}

fn oversize(text: &Text) -> Stop {
    Stop::Refused(too_large("the value", text.line()))
}
