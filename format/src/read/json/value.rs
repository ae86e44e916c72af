//! Parses one JSON value at the start of a window of text.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::stop::{ParseStop, invalid};
use crate::{
    model::{
        codes::RequestCode,
        limits::{NESTING_LEVELS, RECORD_BYTES},
        quoting::quoted,
    },
    read::{refusals::too_large, text::TextWindow},
    value::json::NON_FINITE,
};

/// A value, and the offset at which it ends. The value is owned if it had to be rewritten to be
/// valid JSON.
pub type ParsedValue<'a> = (Cow<'a, RawValue>, usize);

/// A syntax error, and the text that its position refers to.
type SyntaxError<'a> = (serde_json::Error, Cow<'a, str>);

/// Returns the length of the white space at the start of the text.
pub fn whitespace(text: &str) -> usize {
    text.bytes().take_while(|byte| b" \t\r\n".contains(byte)).count()
}

/// Returns whether it is worth waiting for more text: the body has not ended, and the window is
/// still within the size of one record.
pub fn may_grow(text: &TextWindow) -> bool {
    !text.ended() && text.rest().len() <= RECORD_BYTES
}

/// Returns the offset after `mark`, which must be the next token from `start` on.
pub fn punctuation_at(text: &TextWindow, start: usize, mark: char) -> Result<usize, ParseStop> {
    let at = start + whitespace(&text.rest()[start..]);
    match &text.rest()[at..] {
        rest if rest.starts_with(mark) => Ok(at + 1),
        "" if may_grow(text) => Err(ParseStop::NeedText),
        _ => Err(invalid(text.line(), &format!("expected `{mark}`"))),
    }
}

/// Parses the next value from `start` on.
pub fn value_at(text: &TextWindow, start: usize) -> Result<ParsedValue<'_>, ParseStop> {
    let rest = &text.rest()[start..];
    let parsed = first_value(rest);
    let length = parsed.as_ref().map_or(rest.len(), |(_, length)| *length);
    // The window may end inside a token. So an error, or a value that reaches the end of the
    // window, is not final while more text may come.
    if length == rest.len() && may_grow(text) {
        return Err(ParseStop::NeedText);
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

/// Returns the next line, and its value if the line holds exactly one.
pub fn line_at(text: &TextWindow) -> Result<(&str, Option<Cow<'_, RawValue>>), ParseStop> {
    let rest = text.rest();
    let line = match memchr::memchr2(b'\n', b'\r', rest.as_bytes()) {
        None if may_grow(text) => return Err(ParseStop::NeedText),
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

fn first_value(json: &str) -> Result<ParsedValue<'_>, SyntaxError<'_>> {
    let error = match <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(json)) {
        Ok(value) => return Ok((Cow::Borrowed(value), whitespace(json) + value.get().len())),
        Err(error) => error,
    };
    let Some((rewritten, length)) = replace_non_finite(json) else {
        return Err((error, json.into()));
    };
    match serde_json::from_str::<Box<RawValue>>(&rewritten) {
        Ok(value) => Ok((Cow::Owned(value), length)),
        Err(error) => Err((error, rewritten.into())),
    }
}

/// Replaces each bare `NaN` and `Infinity` in the first value by its placeholder. Python writes
/// those words although they are not JSON.
///
/// Returns the rewritten value and its original length, or `None` if it has no such word.
fn replace_non_finite(json: &str) -> Option<(String, usize)> {
    let mut rewritten = String::new();
    let mut copied = 0;
    let mut depth = 0_usize;
    let mut end = json.len();
    for (at, byte) in outside_strings(json) {
        match byte {
            _ if at < copied => continue,
            b' ' | b'\t' | b'\r' | b'\n' => continue,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'N' | b'I' | b'-' => {
                let found = NON_FINITE.iter().find_map(|(word, placeholder)| {
                    Some((json[at..].strip_prefix(word)?, placeholder))
                });
                let is_name = |after: &str| after[whitespace(after)..].starts_with(':');
                if let Some((after, placeholder)) = found.filter(|(after, _)| !is_name(after)) {
                    rewritten.extend([&json[copied..at], placeholder]);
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
    (copied > 0).then(|| (rewritten + &json[copied..end], end))
}

/// Returns the bytes that are outside JSON strings, with their offsets.
fn outside_strings(json: &str) -> impl Iterator<Item = (usize, u8)> {
    let mut in_string = false;
    let mut escaped = false;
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

/// Returns the rest of the line from the error's position. A line number alone is not enough,
/// because a body may be one long line.
fn excerpt<'a>(json: &'a str, error: &serde_json::Error) -> &'a str {
    let line = json.split('\n').nth(error.line().saturating_sub(1)).unwrap_or_default();
    line[line.floor_char_boundary(error.column().saturating_sub(1))..].trim_end()
}

/// Refuses the first value of `json` if it opens too many levels.
fn check_nesting(json: &str, text: &TextWindow) -> Result<(), ParseStop> {
    if memchr::memchr2_iter(b'[', b'{', json.as_bytes()).count() <= NESTING_LEVELS {
        return Ok(());
    }
    let mut depth = 0;
    for (_, byte) in outside_strings(json) {
        match byte {
            b'[' | b'{' if depth == NESTING_LEVELS => {
                return Err(ParseStop::Refused(RequestCode::NestingTooDeep.because(format!(
                    "the value from line {} nests past the limit of {NESTING_LEVELS} levels; \
                     flatten it",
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

fn oversize(text: &TextWindow) -> ParseStop {
    ParseStop::Refused(too_large("the value", text.line()))
}
