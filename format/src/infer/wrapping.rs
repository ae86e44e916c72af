//! Tells an object that wraps its records from one that is a record and has a list in it.

use serde_json::value::RawValue;

use super::{
    column_names::is_named_like_an_identifier,
    sample::{Keep, MAX_DEPTH},
};
use crate::{
    model::limits::UPLOAD_BYTES,
    read::{Body, Format, Manifest, whole_text},
    value::json::{Node, members_in_order, pointer_of},
};

/// APIs give these names to a page of results.
const LIST_NAMES: [&str; 8] =
    ["data", "entries", "events", "features", "records", "results", "rows", "value"];
/// A list inside a record rarely has this many elements.
const LONG_LIST: usize = 100;
/// The search holds the whole body, so a sample that must take little memory searches no more.
const SMALL_BODY_BYTES: u64 = 16 << 20;

/// The longest array of objects in a body that is one JSON object.
pub struct Wrapping {
    pub pointer: String,
    pub length: usize,
    /// These are the paths of the members outside the array that are named like identifiers.
    pub identifiers: Vec<Vec<String>>,
    /// The array certainly holds the records, because nothing around it looks like a record's own
    /// data.
    pub is_certain: bool,
}

impl Wrapping {
    pub fn of(manifest: &Manifest, body: &dyn Body, keep: Keep) -> Option<Self> {
        let max_bytes = if keep == Keep::Shapes { SMALL_BODY_BYTES } else { UPLOAD_BYTES };
        if manifest.format != Format::Json
            || manifest.container.is_some()
            || body.size() > max_bytes
        {
            return None;
        }
        let text = whole_text(manifest, &body.whole().ok()?, max_bytes).ok()?;
        let mut members = OuterMembers::default();
        members.add(serde_json::from_str(&text).ok()?, &[]);
        let (path, length) = members.arrays.into_iter().rev().max_by_key(|(_, length)| *length)?;
        let is_identifier =
            |path: &&Vec<String>| path.last().is_some_and(|name| is_named_like_an_identifier(name));
        let mut identifiers = Vec::from_iter(members.scalars.iter().filter(is_identifier).cloned());
        identifiers.sort_by_key(Vec::len);
        let is_a_list =
            length >= LONG_LIST || LIST_NAMES.contains(&path.last()?.to_lowercase().as_str());
        Some(Self {
            is_certain: identifiers.is_empty() && (is_a_list || members.scalars.is_empty()),
            pointer: pointer_of(path.iter().map(String::as_str)),
            length,
            identifiers,
        })
    }
}

/// The paths of the members that are not inside any array.
#[derive(Default)]
struct OuterMembers {
    arrays: Vec<(Vec<String>, usize)>,
    scalars: Vec<Vec<String>>,
}

impl OuterMembers {
    fn add(&mut self, object: &RawValue, above: &[String]) {
        for (name, json) in members_in_order(object).unwrap_or_default() {
            let path = [above, &[name.into_owned()]].concat();
            match Node::of(json) {
                Ok(Node::List(list))
                    if list.first().is_some_and(|first| first.get().starts_with('{')) =>
                {
                    self.arrays.push((path, list.len()));
                }
                Ok(Node::Map(_)) if path.len() < MAX_DEPTH => self.add(json, &path),
                Ok(Node::String(_) | Node::Number(_)) => self.scalars.push(path),
                _ => {}
            }
        }
    }
}
