//! Reads JSON one level at a time, leaving numbers as the text that was sent.

use std::{borrow::Cow, fmt};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::value::RawValue;

use crate::model::{codes::RowCode, errors::RowError, quoting::quoted};

/// An object's members, sorted by name, each name once.
pub type Members<'a> = Vec<(Cow<'a, str>, &'a RawValue)>;

/// The words that Python writes for non-finite floats, each with the placeholder that a record
/// holds instead.
///
/// A placeholder is valid JSON, so that its row can be kept and shown. It has an escape that no
/// encoder writes, so that it differs from the string `"NaN"`. Stored rows contain these
/// placeholders, so they must not change.
pub const NON_FINITE: [(&str, &str); 3] = [
    ("NaN", r#""Na\u004e""#),
    ("Infinity", r#""Infinit\u0079""#),
    ("-Infinity", r#""-Infinit\u0079""#),
];

/// A Parquet file's binary value is a string of base64 that starts with this. As in [`NON_FINITE`], the escape
/// sets it apart from any text, and must not change.
pub const BINARY_PREFIX: &str = r#""\u0062ase64:"#;
/// A string that starts with this names a type that has no equal in DynamoDB. It is an error only if it is read.
pub const UNSTORABLE_PREFIX: &str = r#""\u0075nstorable:"#;

/// A list whose first element is this is one of DynamoDB's sets, with the other elements as its own.
pub const SET_MARK: &str = r#""\u0073et:""#;

/// The outermost level of a JSON value.
pub enum Node<'a> {
    Null,
    Boolean(bool),
    Number(&'a str),
    String(Cow<'a, str>),
    List(Vec<&'a RawValue>),
    Map(Members<'a>),
}

impl<'a> Node<'a> {
    pub fn of(json: &'a RawValue) -> Result<Self, RowError> {
        let text = json.get();
        Ok(match text.as_bytes().first() {
            Some(b'n') => Self::Null,
            Some(b't') => Self::Boolean(true),
            Some(b'f') => Self::Boolean(false),
            Some(b'"') => match non_finite(json) {
                None if !text.contains('\\') => Self::String(text[1..text.len() - 1].into()),
                None => Self::String(escaped_text(json)?),
                Some(word) => return Err(not_finite(word)),
            },
            Some(b'[') => Self::List(without_set_mark(json, parse(text)?)),
            Some(b'{') => Self::Map(distinct(parse::<JsonObject>(text)?.0)?),
            _ => Self::Number(text),
        })
    }
}

/// Returns the text of a string that has escapes. Binary counts as text if it is UTF-8, because some writers
/// do not mark their strings.
fn escaped_text(json: &RawValue) -> Result<Cow<'_, str>, RowError> {
    if let Some(name) = json.get().strip_prefix(UNSTORABLE_PREFIX) {
        let message = format!(
            "DynamoDB cannot hold a value of the type {}; export it as another type",
            quoted(name.trim_end_matches('"'))
        );
        return Err(RowCode::WrongType
            .because(message)
            .hint("leave the column out, with `unknown_fields = \"drop\"`"));
    }
    match binary(json).map(String::from_utf8) {
        None => Ok(parse::<JsonString>(json.get())?.0),
        Some(Ok(text)) => Ok(text.into()),
        Some(Err(_)) => Err(RowCode::WrongType
            .because("this is binary, and no UTF-8 text; send text")
            .hint("declare the field as `binary`")),
    }
}

pub fn is_set(json: &RawValue) -> bool {
    json.get().strip_prefix('[').is_some_and(|elements| elements.starts_with(SET_MARK))
}

fn without_set_mark<'a>(list: &RawValue, mut elements: Vec<&'a RawValue>) -> Vec<&'a RawValue> {
    if is_set(list) {
        elements.remove(0);
    }
    elements
}

pub fn is_binary(json: &RawValue) -> bool {
    json.get().starts_with(BINARY_PREFIX)
}

/// Returns the text that people are shown for a string, or `None` for any other value.
pub fn shown_text(json: &RawValue) -> Option<Cow<'_, str>> {
    parse::<JsonString>(Some(json.get()).filter(|text| text.starts_with('"'))?)
        .ok()
        .map(|text| text.0)
}

/// Returns the bytes of a binary value, or `None` for any other value.
pub fn binary(json: &RawValue) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(json.get().strip_prefix(BINARY_PREFIX)?.strip_suffix('"')?).ok()
}

/// Returns the non-finite word for which this value is the placeholder, if it is one.
pub fn non_finite(json: &RawValue) -> Option<&'static str> {
    NON_FINITE.iter().find(|(_, placeholder)| *placeholder == json.get()).map(|(word, _)| *word)
}

pub fn not_finite(word: &str) -> RowError {
    RowCode::WrongType
        .because(format!("{word} is not a number that DynamoDB can hold; send a finite one"))
}

/// Returns whether the value is a string whose content starts like an object or a list.
pub fn holds_json(json: &RawValue) -> bool {
    let inside = json.get().strip_prefix('"').unwrap_or_default();
    inside.starts_with('{') || inside.starts_with('[')
}

// A `RawValue` has valid syntax, so parsing can fail only on an escape that is not a character.
fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, RowError> {
    serde_json::from_str(text).map_err(|error| {
        RowCode::InvalidText.because(format!(
            "a \\u escape is half of a surrogate pair, which DynamoDB cannot hold ({error}); \
             send the whole character"
        ))
    })
}

/// Sorts the members and drops exact repeats. Fails if one name has two different values.
fn distinct(mut members: Members<'_>) -> Result<Members<'_>, RowError> {
    members.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    members.dedup_by(|a, b| a.0 == b.0 && a.1.get() == b.1.get());
    match members.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        None => Ok(members),
        Some(pair) => Err(RowCode::DuplicateName
            .because(format!(
                "{} has two different values, and DynamoDB holds one value a name; send one",
                quoted(&pair[0].0)
            ))
            .in_field(&pair[0].0)),
    }
}

/// Returns an object's members in their original order, including repeats. Returns `None` if the
/// value is not an object, or has a name with an invalid escape.
pub fn members_in_order(json: &RawValue) -> Option<Members<'_>> {
    serde_json::from_str::<JsonObject>(json.get()).ok().map(|object| object.0)
}

/// Returns the elements of a list, or none if the value is not a list.
pub fn elements_of(json: &RawValue) -> Vec<&RawValue> {
    serde_json::from_str(json.get()).map(|all| without_set_mark(json, all)).unwrap_or_default()
}

pub fn member<'a>(members: &Members<'a>, name: &str) -> Option<&'a RawValue> {
    // Most names differ in length, so a linear search of a few members is faster than a binary
    // search.
    if members.len() <= 24 {
        return members.iter().find(|(other, _)| other == name).map(|(_, json)| *json);
    }
    let index = members.binary_search_by(|(other, _)| other.as_ref().cmp(name)).ok()?;
    Some(members[index].1)
}

#[derive(Deserialize)]
struct JsonString<'a>(#[serde(borrow)] Cow<'a, str>);

struct JsonObject<'a>(Members<'a>);

impl<'de> Deserialize<'de> for JsonObject<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(JsonObject(Vec::with_capacity(8)))
    }
}

impl<'de> de::Visitor<'de> for JsonObject<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((JsonString(name), value)) = map.next_entry()? {
            self.0.push((name, value));
        }
        Ok(self)
    }
}

/// Returns the steps of a JSON Pointer (RFC 6901), or `None` if the text is not a pointer.
pub fn pointer_steps(pointer: &str) -> Option<Vec<String>> {
    if pointer.is_empty() {
        return Some(Vec::new());
    }
    let steps = pointer.strip_prefix('/')?.split('/');
    Some(steps.map(|step| step.replace("~1", "/").replace("~0", "~")).collect())
}

/// Formats steps as a JSON Pointer.
pub fn pointer_of<'a>(steps: impl IntoIterator<Item = &'a str>) -> String {
    steps
        .into_iter()
        .map(|step| format!("/{}", step.replace('~', "~0").replace('/', "~1")))
        .collect()
}

/// Follows pointers through one document, and parses each container only once, however many
/// pointers pass through it.
#[derive(Default)]
pub struct Paths<'a> {
    opened: Vec<(&'a RawValue, Node<'a>)>,
}

impl<'a> Paths<'a> {
    pub fn follow(
        &mut self,
        mut json: &'a RawValue,
        steps: &[String],
    ) -> Result<Option<&'a RawValue>, RowError> {
        for step in steps {
            if !json.get().starts_with(['{', '[']) {
                return Ok(None);
            }
            let next = match self.open(json)? {
                Node::Map(members) => member(members, step),
                Node::List(list) => step.parse().ok().and_then(|at: usize| list.get(at).copied()),
                _ => None,
            };
            let Some(next) = next else { return Ok(None) };
            json = next;
        }
        Ok(Some(json))
    }

    /// Returns the members of the object at `steps`, if there is one.
    pub fn members_at(&mut self, json: &'a RawValue, steps: &[String]) -> Option<&Members<'a>> {
        let object = self.follow(json, steps).ok()?.filter(|json| json.get().starts_with('{'))?;
        match self.open(object) {
            Ok(Node::Map(members)) => Some(members),
            _ => None,
        }
    }

    fn open(&mut self, json: &'a RawValue) -> Result<&Node<'a>, RowError> {
        let index = match self.opened.iter().position(|(other, _)| std::ptr::eq(*other, json)) {
            Some(index) => index,
            None => {
                self.opened.push((json, Node::of(json)?));
                self.opened.len() - 1
            }
        };
        Ok(&self.opened[index].1)
    }
}

const SERIALISES: &str = "these types have only string keys, so they serialise";

/// Serialises one of Forebay's own types, which cannot fail.
pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect(SERIALISES)
}

pub fn to_raw_json(value: &(impl Serialize + ?Sized)) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect(SERIALISES)
}
