//! Conversions of DynamoDB's attribute values, for both the state table and the data tables.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use aws_sdk_dynamodb::{primitives::Blob, types::AttributeValue};
use base64::{Engine, prelude::BASE64_STANDARD};
use forebay_format::value::{
    Value,
    json::{Node, is_binary, is_set, to_raw_json},
    number::Decimal,
};
use serde_json::value::RawValue;

pub type Attributes = HashMap<String, AttributeValue>;

pub fn number(value: impl ToString) -> AttributeValue {
    AttributeValue::N(value.to_string())
}

pub fn text_in<'a>(item: &'a Attributes, name: &str) -> Option<&'a str> {
    item.get(name)?.as_s().ok().map(String::as_str)
}

pub fn number_in<T: std::str::FromStr>(item: &Attributes, name: &str) -> Option<T> {
    item.get(name)?.as_n().ok()?.parse().ok()
}

/// Estimates the size of an item, without following DynamoDB's exact rules.
pub fn rough_bytes(item: &Attributes) -> usize {
    fn of(value: &AttributeValue) -> usize {
        let total = |texts: &[String]| texts.iter().map(String::len).sum();
        1 + match value {
            AttributeValue::S(text) | AttributeValue::N(text) => text.len(),
            AttributeValue::Ss(texts) | AttributeValue::Ns(texts) => total(texts),
            AttributeValue::B(blob) => blob.as_ref().len(),
            AttributeValue::Bs(blobs) => blobs.iter().map(|blob| blob.as_ref().len()).sum(),
            AttributeValue::L(list) => list.iter().map(of).sum(),
            AttributeValue::M(map) => rough_bytes(map),
            _ => 0,
        }
    }
    item.iter().map(|(name, value)| name.len() + of(value)).sum()
}

/// Converts a value to JSON for people to read. Numbers keep their digits, sets become lists, and
/// bytes become base64.
pub fn plain_json(value: &AttributeValue) -> Box<RawValue> {
    let number = |digits: &String| {
        RawValue::from_string(digits.clone()).unwrap_or_else(|_| to_raw_json(digits))
    };
    match value {
        AttributeValue::S(text) => to_raw_json(text),
        AttributeValue::N(digits) => number(digits),
        AttributeValue::Bool(truth) => to_raw_json(truth),
        AttributeValue::B(bytes) => to_raw_json(&BASE64_STANDARD.encode(bytes)),
        // A set has no order, so it is sorted as a row's is, and two equal sets look alike.
        AttributeValue::Ss(texts) => to_raw_json(&BTreeSet::from_iter(texts)),
        AttributeValue::Ns(numbers) => {
            to_raw_json(&Vec::from_iter(BTreeSet::from_iter(numbers).into_iter().map(number)))
        }
        AttributeValue::Bs(all) => {
            let sorted = BTreeSet::from_iter(all.iter().map(Blob::as_ref)).into_iter();
            to_raw_json(&Vec::from_iter(sorted.map(|bytes: &[u8]| BASE64_STANDARD.encode(bytes))))
        }
        AttributeValue::L(list) => to_raw_json(&Vec::from_iter(list.iter().map(plain_json))),
        AttributeValue::M(map) => to_raw_json(&BTreeMap::from_iter(
            map.iter().map(|(name, value)| (name, plain_json(value))),
        )),
        _ => to_raw_json(&()),
    }
}

pub fn attribute(value: &Value) -> AttributeValue {
    match value {
        Value::Null => AttributeValue::Null(true),
        Value::Boolean(value) => AttributeValue::Bool(*value),
        Value::Number(number) => AttributeValue::N(number.as_str().into()),
        Value::String(text) => AttributeValue::S(text.as_str().into()),
        Value::Nested { json, .. } => nested(json),
        Value::Binary(bytes) => AttributeValue::B(Blob::new(&**bytes)),
        Value::Set(elements) => {
            let texts = || elements.iter().filter_map(Value::text).map(String::from).collect();
            match elements.first() {
                Some(Value::String(_)) => AttributeValue::Ss(texts()),
                Some(Value::Number(_)) => AttributeValue::Ns(texts()),
                _ => AttributeValue::Bs(
                    elements.iter().map(|value| Blob::new(value.bytes())).collect(),
                ),
            }
        }
        Value::Map(members) => AttributeValue::M(
            members.iter().map(|(name, value)| (name.clone(), attribute(value))).collect(),
        ),
    }
}

fn nested(json: &RawValue) -> AttributeValue {
    const CHECKED: &str = "`Value::from_json` has read all of this value";
    if is_binary(json) || is_set(json) {
        return attribute(&Value::from_json(json).expect(CHECKED));
    }
    match Node::of(json).expect(CHECKED) {
        Node::Null => AttributeValue::Null(true),
        Node::Boolean(value) => AttributeValue::Bool(value),
        Node::Number(text) => {
            AttributeValue::N(Decimal::from_json(text).expect(CHECKED).as_str().into())
        }
        Node::String(text) => AttributeValue::S(text.into_owned()),
        Node::List(elements) => AttributeValue::L(elements.into_iter().map(nested).collect()),
        Node::Map(members) => AttributeValue::M(
            members.into_iter().map(|(name, json)| (name.into_owned(), nested(json))).collect(),
        ),
    }
}
