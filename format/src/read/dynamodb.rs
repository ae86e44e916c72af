//! Turns DynamoDB's typed JSON into plain records that keep every type.
//!
//! A full export, an incremental export and a scan all give one record for each item, so one dataset
//! can take all three.

use std::{fmt, sync::LazyLock};

use regex_lite::Regex;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::Format;
use crate::{
    model::{ids::TAG_PREFIX, quoting::quoted},
    value::{
        json::{
            BINARY_PREFIX, Members, SET_MARK, binary, elements_of, is_binary, is_set,
            members_in_order, shown_text, to_json,
        },
        number::Decimal,
    },
};

/// The record of an incremental export has this member if its item was deleted.
pub const DELETED_MEMBER: &str = "_export_deleted";
/// Each record of an incremental export has the time of its change here, in epoch microseconds.
const CHANGED_AT_MEMBER: &str = "_export_changed_at";
/// An export or a scan has these members around its items.
pub const WRAPPERS: [&str; 6] = ["Item", "Items", "Keys", "NewImage", "OldImage", "Metadata"];

/// The ways in which DynamoDB's tools arrange items in a file.
#[derive(PartialEq)]
pub enum Arrangement {
    Lines,
    Scan,
}

/// Returns the arrangement, if the start of a text is plainly DynamoDB JSON.
pub fn arrangement_of(start: &str) -> Option<Arrangement> {
    const ITEM: &str = r#"\{ "(?:[^"\\]|\\.)*" : \{ "(?:S|N|B|SS|NS|BS|L|M|NULL|BOOL)" :"#;
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        let lines = format!(r#""(?:Item|Keys)" : {ITEM}|"Metadata" : \{{ "WriteTimestampMicros""#);
        let count = r#""(?:Scanned)?Count" : \d+"#;
        let scan = format!(r#"(?:{count} , )*"Items" : \[ (?:{ITEM}|\] , {count})"#);
        let pattern = format!(r"^ \{{ (?:{lines}|({scan}))").replace(' ', r"\s*");
        Regex::new(&pattern).expect("the pattern is valid")
    });
    // Most JSON is ruled out here, so that it does not pay for compiling the pattern.
    let first_name = start.trim_start().strip_prefix('{')?.split('"').nth(1)?;
    if !WRAPPERS.contains(&first_name) && !first_name.ends_with("Count") {
        return None;
    }
    let is_scan = PATTERN.captures(start)?.get(1).is_some();
    Some(if is_scan { Arrangement::Scan } else { Arrangement::Lines })
}

/// Returns the plain record for an export's line, or for a bare item as in a scan.
pub fn plain_record(value: &RawValue, is_bare: bool) -> Result<Box<RawValue>, String> {
    let members = if is_bare { None } else { members_in_order(value) }.unwrap_or_default();
    let named = |wanted| members.iter().find(|(name, _)| name == wanted).map(|(_, json)| *json);
    let changed_at = named("Metadata").and_then(|metadata| {
        let members = members_in_order(metadata)?;
        let (_, time) = members.into_iter().find(|(name, _)| name == "WriteTimestampMicros")?;
        let typed = members_in_order(time).and_then(|typed| Some(typed.first()?.1));
        shown_text(typed.unwrap_or(time))?.parse::<u64>().ok()
    });

    let mut json = String::with_capacity(value.get().len());
    let item = match (changed_at, named("NewImage"), named("Keys")) {
        (Some(time), Some(item), _) => {
            json += &format!("{{\"{CHANGED_AT_MEMBER}\":{time},");
            item
        }
        (Some(time), None, Some(keys)) => {
            json += &format!("{{\"{DELETED_MEMBER}\":true,\"{CHANGED_AT_MEMBER}\":{time},");
            keys
        }
        _ => {
            json.push('{');
            named("Item").filter(|_| members.len() == 1).unwrap_or(value)
        }
    };
    let written = Writer(&mut json, Shape::Item).deserialize(item);
    written.and_then(|()| RawValue::from_string(json)).map_err(|error| {
        let message = error.to_string();
        // The parser's own messages can quote a value of any length.
        match message.rsplit_once(" at line ").and_then(|(own, _)| own.strip_prefix(OWN_MESSAGE)) {
            Some(own) => own.into(),
            None => r#"a value is not written with its type, as in {"S": "text"}"#.into(),
        }
    })
}

/// Returns whether Forebay has added this member. In other formats, the same name is the sender's own.
pub fn is_export_member(format: Format, name: &str) -> bool {
    format == Format::DynamoDb && [DELETED_MEMBER, CHANGED_AT_MEMBER].contains(&name)
}

/// Returns whether a plain record has come from an incremental export.
pub fn is_a_change(record: &RawValue) -> bool {
    record.get().split('"').nth(1).is_some_and(|first| is_export_member(Format::DynamoDb, first))
}

/// Returns the line of an export that gives this plain record, or `None` if no line does.
pub fn export_line(record: &RawValue) -> Option<String> {
    let mut members = members_in_order(record)?;
    let mut take = |wanted| members.extract_if(.., |(name, _)| name == wanted).next();
    let (is_deleted, changed_at) = (take(DELETED_MEMBER).is_some(), take(CHANGED_AT_MEMBER));
    let item = typed_map(&members)?;
    Some(match changed_at {
        None => format!(r#"{{"Item":{item}}}"#),
        Some((_, time)) => {
            let name = if is_deleted { "Keys" } else { "NewImage" };
            format!(r#"{{"Metadata":{{"WriteTimestampMicros":{{"N":"{time}"}}}},"{name}":{item}}}"#)
        }
    })
}

fn typed_map(members: &Members<'_>) -> Option<String> {
    let typed =
        members.iter().map(|(name, json)| Some(format!("{}:{}", to_json(name), typed(json)?)));
    Some(format!("{{{}}}", typed.collect::<Option<Vec<_>>>()?.join(",")))
}

fn typed(json: &RawValue) -> Option<String> {
    kind_and_value(json).map(|(kind, value)| format!(r#"{{"{kind}":{value}}}"#))
}

fn kind_and_value(json: &RawValue) -> Option<(String, String)> {
    let text = json.get();
    let (kind, value) = match text.as_bytes()[0] {
        b'n' => ("NULL", "true".into()),
        b't' | b'f' => ("BOOL", text.into()),
        b'"' if is_binary(json) => ("B", text.replacen(BINARY_PREFIX, "\"", 1)),
        b'"' => ("S", text.into()),
        b'{' => ("M", typed_map(&members_in_order(json)?)?),
        b'[' if is_set(json) => {
            let elements = elements_of(json).into_iter().map(kind_and_value);
            let (kinds, values): (Vec<_>, Vec<_>) = elements.collect::<Option<_>>()?;
            let kind = kinds.first().map_or("S", String::as_str);
            return Some((format!("{kind}S"), format!("[{}]", values.join(","))));
        }
        b'[' => {
            let elements = elements_of(json).into_iter().map(typed).collect::<Option<Vec<_>>>()?;
            ("L", format!("[{}]", elements.join(",")))
        }
        _ => ("N", format!("\"{text}\"")),
    };
    Some((kind.into(), value))
}

const OWN_MESSAGE: &str = "forebay: ";

fn problem<E: de::Error>(message: fmt::Arguments<'_>) -> E {
    E::custom(format_args!("{OWN_MESSAGE}{message}"))
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    /// The attributes of an item. The opening brace has been written.
    Item,
    /// The attributes of a map. The opening brace has been written.
    Map,
    /// An object whose one member's name is a type.
    Typed,
    /// A list whose elements have this shape. Its start has been written.
    List(&'static Shape),
    String,
    Number,
    Binary,
}

/// Writes one value as plain JSON, while it is parsed.
struct Writer<'a>(&'a mut String, Shape);

impl Writer<'_> {
    fn close(self, bracket: char) {
        if self.0.ends_with(',') {
            self.0.pop();
        }
        self.0.push(bracket);
    }

    fn write_scalar(self, json: &RawValue) -> Option<()> {
        let Self(output, shape) = self;
        let text = || shown_text(json);
        match shape {
            Shape::String if json.get().starts_with('"') => output.push_str(json.get()),
            Shape::Number => output.push_str(Decimal::from_text(&text()?, None).ok()?.as_str()),
            Shape::Binary => {
                let marked = RawValue::from_string(format!("{BINARY_PREFIX}{}\"", text()?)).ok()?;
                binary(&marked)?;
                output.push_str(marked.get());
            }
            _ => return None,
        }
        Some(())
    }

    fn write_typed<'de, A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let kind = map.next_key::<&str>()?.unwrap_or_default();
        let shape = match kind {
            "S" => Shape::String,
            "N" => Shape::Number,
            "B" => Shape::Binary,
            "M" => Shape::Map,
            "L" => Shape::List(&Shape::Typed),
            "SS" => Shape::List(&Shape::String),
            "NS" => Shape::List(&Shape::Number),
            "BS" => Shape::List(&Shape::Binary),
            "BOOL" | "NULL" => {
                let truth = if map.next_value()? { "true" } else { "false" };
                self.0.push_str(if kind == "NULL" { "null" } else { truth });
                return Ok(());
            }
            other => return Err(problem(format_args!("{} is no type", quoted(other)))),
        };
        match shape {
            Shape::Map => self.0.push('{'),
            Shape::List(Shape::Typed) => self.0.push('['),
            Shape::List(_) => self.0.extend(["[", SET_MARK, ","]),
            _ => {}
        }
        map.next_value_seed(Writer(self.0, shape))
    }
}

impl<'de> DeserializeSeed<'de> for Writer<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        match self.1 {
            Shape::Item | Shape::Map | Shape::Typed => deserializer.deserialize_map(self),
            Shape::List(_) => deserializer.deserialize_seq(self),
            Shape::String | Shape::Number | Shape::Binary => {
                let json: &RawValue = de::Deserialize::deserialize(deserializer)?;
                let misfit =
                    || problem(format_args!("{} does not fit its type", quoted(json.get())));
                self.write_scalar(json).ok_or_else(misfit)
            }
        }
    }
}

impl<'de> Visitor<'de> for Writer<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a typed value")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        if self.1 == Shape::Typed {
            return self.write_typed(map);
        }
        while let Some(name) = map.next_key::<&RawValue>()? {
            // Forebay's own attributes rank rows of the table that they come from, and of no other.
            if self.1 == Shape::Item && name.get()[1..].starts_with(TAG_PREFIX) {
                map.next_value::<de::IgnoredAny>()?;
                continue;
            }
            self.0.extend([name.get(), ":"]);
            map.next_value_seed(Writer(self.0, Shape::Typed))?;
            self.0.push(',');
        }
        self.close('}');
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let element = if let Shape::List(element) = self.1 { *element } else { Shape::Typed };
        while list.next_element_seed(Writer(self.0, element))?.is_some() {
            self.0.push(',');
        }
        self.close(']');
        Ok(())
    }
}
