//! Finds the records of a JSON body, holding one at a time.
//!
//! `serde_json` checks every value. This file only follows the punctuation between the values: down
//! the `records` pointer, along the array, and out again. It keeps the text around the array as the
//! envelope.

mod stop;
mod value;

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    BadLines, Format, Manifest, Record, dynamodb,
    parser::Parsed,
    refusals::{empty, too_large},
    sniff,
    state::{JsonKind, ReadState},
    text::TextWindow,
};
use crate::{
    model::{
        codes::RequestCode, errors::Refusal, limits::RECORD_BYTES, quoting::quoted, remedy::Remedy,
    },
    value::json::{holds_json, members_in_order, pointer_steps, to_raw_json},
};
use stop::{ParseStop, invalid, invalid_json};
use value::{line_at, may_grow, punctuation_at, value_at, whitespace};

const BYTE_ORDER_MARK: &str = "\u{feff}";

const ENCODED_TWICE: &str = "a string that holds JSON, so it was encoded twice; encode it once";

pub struct JsonRecords {
    pointer: String,
    /// The reference tokens of `pointer`, which is the dataset's `records` setting.
    steps: Vec<String>,
    expect: Expect,
    /// The containers that are open on the way to the records.
    path: Vec<Container>,
    /// The parser has reached the array of records.
    found: bool,
    envelope: String,
    bad_lines: BadLines,
    takes_null: bool,
    /// The values are DynamoDB JSON.
    is_typed: bool,
}

/// An open object or array, with its closing bracket and the number of its entries so far.
struct Container {
    closer: u8,
    entries: usize,
}

/// What the parser expects next.
#[derive(Clone, Copy, PartialEq)]
enum Expect {
    /// The parser expects the body, or the value that the pointer's next step leads to.
    Path,
    /// The parser is in a container on the path, and expects its next entry or its end.
    Entry,
    RecordOrEnd,
    Record,
    CommaOrEnd,
    /// The body is labelled as JSON lines, but may still turn out to be one array.
    LinesOrArray,
    /// The parser expects a top-level record, as in JSON lines.
    Value,
    /// The parser expects a top-level record on exactly one line, so that a broken line does not
    /// affect the other lines.
    Line,
    Nothing,
}

impl JsonRecords {
    pub fn new(manifest: &Manifest) -> Self {
        let pointer = if manifest.is_scan { Some("/Items") } else { manifest.records.as_deref() };
        Self {
            pointer: pointer.unwrap_or_default().into(),
            steps: pointer.and_then(pointer_steps).unwrap_or_default(),
            expect: match manifest.format {
                Format::Jsonl if manifest.parser_version() >= 2 => Expect::LinesOrArray,
                Format::Jsonl => Expect::Value,
                _ => Expect::Path,
            },
            path: Vec::new(),
            found: false,
            envelope: String::new(),
            bad_lines: manifest.bad_lines,
            takes_null: manifest.takes_null,
            is_typed: manifest.format == Format::DynamoDb,
        }
    }

    /// Returns whether the records are top-level values, with no array around them.
    pub fn has_lines(&self) -> bool {
        matches!(self.expect, Expect::Value | Expect::Line)
    }

    /// Returns the body with its array of records left empty, or `None` if the pointer has no
    /// steps. The envelope is complete only after the body has ended.
    pub fn envelope(&self) -> Option<Box<RawValue>> {
        if self.steps.is_empty() {
            return None;
        }
        RawValue::from_string(self.envelope.clone()).ok()
    }

    /// Returns whether the body is DynamoDB's reply to a scan, and says that more items follow.
    pub fn has_next_page(&self) -> bool {
        let envelope = if self.is_typed { self.envelope() } else { None };
        envelope.as_deref().and_then(members_in_order).is_some_and(|members| {
            members.iter().any(|(name, json)| {
                ["NextToken", "LastEvaluatedKey"].contains(&name.as_ref()) && json.get() != "null"
            })
        })
    }

    pub fn next(
        &mut self,
        text: &mut TextWindow,
        state: &mut ReadState,
        build: bool,
    ) -> Result<Parsed, Refusal> {
        loop {
            text.consume(whitespace(text.rest()));
            let Some(&next) = text.rest().as_bytes().first() else {
                return if text.ended() { self.end(text, state) } else { Ok(Parsed::NeedText) };
            };
            match self.step(text, next, state, build) {
                Ok(Some(record)) => return Ok(record),
                Ok(None) if self.envelope.len() > RECORD_BYTES => {
                    return Err(too_large("the body around the records", text.line()));
                }
                Ok(None) => {}
                Err(ParseStop::NeedText) => return Ok(Parsed::NeedText),
                Err(ParseStop::Refused(refusal)) => {
                    return Err(self.with_advice(refusal, text, state));
                }
            }
        }
    }

    /// Consumes the token or value that starts with the byte `next`. Returns `None` if that was not
    /// a record.
    fn step(
        &mut self,
        text: &mut TextWindow,
        next: u8,
        state: &mut ReadState,
        build: bool,
    ) -> Result<Option<Parsed>, ParseStop> {
        let rejects_lines = self.bad_lines == BadLines::Reject;
        match (self.expect, next) {
            (Expect::LinesOrArray, b'[') if is_one_array(text)? => self.expect = Expect::Path,
            (Expect::LinesOrArray, _) => {
                self.expect = if rejects_lines { Expect::Line } else { Expect::Value };
            }
            (Expect::Path, b'[') if self.path.len() == self.steps.len() => {
                self.found = true;
                self.take_into_envelope(text, 1, Expect::RecordOrEnd);
            }
            (Expect::Path, _) if self.steps.is_empty() => {
                // The content type does not say JSON lines, but a first line that is a whole record
                // does.
                let is_lines = rejects_lines && line_at(text)?.1.is_some();
                self.expect = if is_lines { Expect::Line } else { Expect::Value };
            }
            (Expect::Path, b'[' | b'{') if self.path.len() < self.steps.len() => {
                self.path
                    .push(Container { closer: if next == b'[' { b']' } else { b'}' }, entries: 0 });
                self.take_into_envelope(text, 1, Expect::Entry);
            }
            (Expect::Path, _) if holds_json(&value_at(text, 0)?.0) => {
                let what =
                    if self.path.is_empty() { "the body" } else { "the value around the records" };
                return Err(ParseStop::Refused(
                    RequestCode::NotRecords.because(format!("{what} is {ENCODED_TWICE}")),
                ));
            }
            (Expect::Path, _) => {
                return Err(self.no_array());
            }
            (Expect::Entry, _) => self.entry(text, next)?,
            (Expect::RecordOrEnd | Expect::CommaOrEnd, b']') => self.close(text),
            (Expect::CommaOrEnd, b',') => {
                text.consume(1);
                self.expect = Expect::Record;
            }
            (Expect::CommaOrEnd, _) => return Err(invalid(text.line(), "expected `,` or `]`")),
            (Expect::Nothing, _) => {
                return Err(invalid(text.line(), "there is more after the end of the JSON"));
            }
            // Concatenated files may each start with a byte-order mark.
            (Expect::Value | Expect::Line, _) if text.rest().starts_with(BYTE_ORDER_MARK) => {
                text.consume(BYTE_ORDER_MARK.len());
            }
            (Expect::Line, _) => {
                let (line, value) = line_at(text)?;
                let record = match value {
                    Some(value) => self.record(value, text, state, build)?,
                    None => invalid_line(line, text, state, build),
                };
                text.consume(line.len());
                return Ok(Some(record));
            }
            (Expect::RecordOrEnd | Expect::Record | Expect::Value, _) => {
                let (value, length) = value_at(text, 0)?;
                let record = self.record(value, text, state, build)?;
                text.consume(length);
                if self.expect != Expect::Value {
                    self.expect = Expect::CommaOrEnd;
                }
                return Ok(Some(record));
            }
        }
        Ok(None)
    }

    /// Consumes the next entry of the innermost open container, or its closing bracket. For the
    /// entry that the pointer names, it stops before the value.
    fn entry(&mut self, text: &mut TextWindow, next: u8) -> Result<(), ParseStop> {
        let depth = self.path.len() - 1;
        let Container { closer, entries } = self.path[depth];
        if next == closer {
            self.close(text);
            return if self.found { Ok(()) } else { Err(self.no_array()) };
        }
        let mut length = if entries == 0 { 0 } else { punctuation_at(text, 0, ',')? };
        let on_path = if closer == b']' {
            self.steps[depth] == entries.to_string()
        } else {
            let (name, end) = value_at(text, length)?;
            let name = String::deserialize(&*name)
                .map_err(|_| invalid(text.line(), "expected a name in quotes"))?;
            length = punctuation_at(text, end, ':')?;
            self.steps[depth] == name
        };
        if on_path && self.found {
            return Err(invalid(
                text.line(),
                &format!("{} appears twice", quoted(&self.steps[depth])),
            ));
        }
        if on_path {
            self.take_into_envelope(text, length, Expect::Path);
        } else {
            let (value, end) = value_at(text, length)?;
            let start = length + whitespace(&text.rest()[length..]);
            self.envelope.extend([&text.rest()[..start], value.get()]);
            text.consume(end);
        }
        self.path[depth].entries += 1;
        Ok(())
    }

    fn close(&mut self, text: &mut TextWindow) {
        if self.expect == Expect::Entry {
            self.path.pop();
        }
        self.take_into_envelope(
            text,
            1,
            if self.path.is_empty() { Expect::Nothing } else { Expect::Entry },
        );
    }

    fn take_into_envelope(&mut self, text: &mut TextWindow, length: usize, then: Expect) {
        self.envelope.push_str(&text.rest()[..length]);
        text.consume(length);
        self.expect = then;
    }

    fn end(&self, text: &TextWindow, state: &ReadState) -> Result<Parsed, Refusal> {
        if self.envelope.is_empty() && state.records == 0 {
            return Err(empty());
        }
        if !matches!(self.expect, Expect::Value | Expect::Line | Expect::Nothing) {
            return Err(invalid_json(text.line(), "the body ends before its brackets close"));
        }
        match state.best_json {
            JsonKind::Nothing | JsonKind::Object => Ok(Parsed::End),
            JsonKind::Encoded => Err(RequestCode::NotRecords
                .because(format!("where an object belongs, the body has {ENCODED_TWICE}"))),
            JsonKind::Other => Err(or_as_csv(RequestCode::NotRecords.because(
                "no record is a JSON object; send an array of objects, or one object a line",
            ))),
        }
    }

    /// Adds advice to a syntax error, based on what the body has held so far.
    fn with_advice(&self, mut refusal: Refusal, text: &TextWindow, state: &ReadState) -> Refusal {
        if refusal.code != RequestCode::InvalidJson {
            return refusal;
        }
        let has_objects = state.best_json == JsonKind::Object;
        if has_objects && self.expect == Expect::Value {
            refusal.message +=
                ", or set the dataset's `bad_lines` to \"reject\", which rejects only that line";
        } else if !has_objects && self.envelope.is_empty() && !text.rest().starts_with(['{', '[']) {
            match sniff::neither_json_nor_csv(text.rest()) {
                Some(advice) => refusal.message = advice.into(),
                None => refusal = or_as_csv(refusal),
            }
        }
        refusal
    }

    fn no_array(&self) -> ParseStop {
        ParseStop::Refused(RequestCode::NotRecords.because(format!(
            "the body has no array at {}, the dataset's `records`; put the records there",
            self.pointer
        )))
    }

    fn record(
        &self,
        mut value: Cow<'_, RawValue>,
        text: &TextWindow,
        state: &mut ReadState,
        build: bool,
    ) -> Result<Parsed, ParseStop> {
        if self.is_typed {
            let is_bare = !self.steps.is_empty();
            value = Cow::Owned(dynamodb::plain_record(&value, is_bare).map_err(|cause| {
                ParseStop::Refused(RequestCode::NotRecords.because(format!(
                    "the item on line {} is not DynamoDB JSON: {cause}; send the export as it was \
                     written",
                    text.line()
                )))
            })?);
            state.is_incremental |= dynamodb::is_a_change(&value);
        }
        state.best_json = state.best_json.max(match value.get().as_bytes() {
            [b'{', ..] => JsonKind::Object,
            b"null" if self.takes_null => JsonKind::Object,
            _ if holds_json(&value) => JsonKind::Encoded,
            _ => JsonKind::Other,
        });
        let line = Some(text.line() as u32);
        Ok(Parsed::Record(build.then(|| Record::json(line, value.into_owned()))))
    }
}

/// Returns an invalid line as a JSON string, so that mapping rejects the row and keeps its text.
fn invalid_line(line: &str, text: &TextWindow, state: &mut ReadState, build: bool) -> Parsed {
    state.best_json = state.best_json.max(JsonKind::Other);
    Parsed::Record(build.then(|| Record::json(Some(text.line() as u32), to_raw_json(line))))
}

/// Returns whether the array at the start of the text is the whole body, rather than its first
/// line.
fn is_one_array(text: &TextWindow) -> Result<bool, ParseStop> {
    let end = match value_at(text, 0) {
        Ok((_, end)) => end,
        // The array is invalid, or too long to be one line.
        Err(ParseStop::Refused(_)) => {
            let has_objects = text.rest()[1..].trim_start().starts_with('{');
            return Ok(has_objects && text.rest().len() > RECORD_BYTES);
        }
        Err(more) => return Err(more),
    };
    // This looks no further than the longest record, so that the answer does not depend on how the
    // body is split into pieces.
    match end + whitespace(&text.rest()[end..]) {
        next if next < text.rest().len() => Ok(next > RECORD_BYTES),
        _ if may_grow(text) => Err(ParseStop::NeedText),
        _ => Ok(true),
    }
}

/// Adds the advice for a body that may be CSV with the wrong label.
fn or_as_csv(mut refusal: Refusal) -> Refusal {
    refusal.message += &format!(", or if the body is CSV, send it with {}", Remedy::Csv.in_http());
    refusal.with_remedy(Remedy::Csv)
}
