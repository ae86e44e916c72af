//! One field of a dataset: its type, and where its value comes from.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{steps::Steps, template::Template};
use crate::value::{json::pointer_of, time::TimeRules};

#[derive(Debug)]
pub struct Field {
    pub name: String,
    /// This orders fields as the settings declare them, with undeclared fields last.
    pub position: usize,
    pub kind: Kind,
    pub source: Source,
    /// The settings state no source, so the field reads its name at the top of a row and inside `record`.
    pub has_implied_source: bool,
    pub steps: Option<Box<Steps>>,
    pub required: bool,
    pub default: Option<Box<RawValue>>,
    /// The field's value is stored as an attribute of the item.
    pub store: bool,
    /// The attribute is set only if the item lacks it.
    pub once: bool,
    /// If this is set, it replaces the dataset's `null_values`.
    pub null_values: Option<Vec<String>>,
    /// This currency sign may stand before or after a number.
    pub currency: Option<String>,
    /// A number may have leading zeros.
    pub zero_padded: bool,
    /// The text of the field's template ends up in a key, so the rules for a key's template apply.
    pub builds_key: bool,
    /// This is the type of the key that includes the field's value, or `None` if no key does. It is
    /// `String` if the value is in both a string key and a number key.
    pub in_key: Option<KeyType>,
}

impl Field {
    /// Returns an optional field that is not stored, and has no steps.
    pub fn new(name: &str, kind: Kind, source: Source) -> Self {
        Self {
            name: name.into(),
            position: usize::MAX,
            kind,
            source,
            has_implied_source: false,
            steps: None,
            required: false,
            default: None,
            store: false,
            once: false,
            null_values: None,
            currency: None,
            zero_padded: false,
            builds_key: false,
            in_key: None,
        }
    }
    pub fn is_text(&self) -> bool {
        matches!(self.kind, Kind::String | Kind::Json)
    }

    pub fn is_undeclared(&self) -> bool {
        matches!(self.kind, Kind::Undeclared)
    }

    pub fn uses_null_values(&self) -> bool {
        !self.is_undeclared()
            && !matches!(self.source, Source::Template(_) | Source::Meta(_) | Source::FileName)
    }

    /// Returns the paths at which a record may have the field. The slice is empty for a field that
    /// has another source.
    pub fn paths(&self) -> &[Path] {
        match &self.source {
            Source::Record(paths) => paths,
            _ => &[],
        }
    }
}

/// A field's type. For a list or a set, this is the type of its elements.
#[derive(Debug)]
pub enum Kind {
    String,
    Number,
    Integer,
    Boolean,
    Timestamp(TimeRules),
    Date(TimeRules),
    Json,
    Binary,
    Map,
    /// The field is not declared, and only finds out whether a record has the object that a map
    /// reads. If the map reads none, an object under the map's name is an error, because its
    /// members would be lost.
    Object {
        is_expected: bool,
    },
    /// A setting such as a template or `version` names the field, but `fields` does not declare it.
    /// Its value keeps its JSON type.
    Undeclared,
}

/// A top-level member of a record, and the steps inside it.
#[derive(Debug, Clone, PartialEq)]
pub struct Path {
    pub top: String,
    pub steps: Vec<String>,
}

impl Path {
    /// Returns `None` if there are no steps.
    pub fn of(steps: impl IntoIterator<Item = impl Into<String>>) -> Option<Self> {
        let mut steps = steps.into_iter().map(Into::into);
        Some(Self { top: steps.next()?, steps: steps.collect() })
    }

    pub fn all_steps(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.top).chain(&self.steps).map(String::as_str)
    }

    /// Returns the path that continues from this one with `inner`.
    pub fn join(&self, inner: &Self) -> Self {
        let steps = self.steps.iter().cloned().chain(inner.all_steps().map(String::from));
        Self { top: self.top.clone(), steps: steps.collect() }
    }

    /// Returns what follows `outer` in this path, or `None` unless the path leads inside it.
    pub fn inside(&self, outer: &Self) -> Option<Self> {
        let mut steps = self.all_steps();
        let is_inside = outer.all_steps().all(|step| steps.next() == Some(step));
        Self::of(steps).filter(|_| is_inside)
    }

    pub fn pointer(&self) -> String {
        pointer_of(self.all_steps())
    }
}

/// Where a field's value comes from.
#[derive(Debug)]
pub enum Source {
    /// The field reads the first of these paths that has a value. The list is never empty. For a
    /// child, the paths start at its element of the list.
    Record(Vec<Path>),
    /// A child's field reads the whole record, as a field of its parent does.
    Parent(Vec<Path>),
    /// A child's field holds its position in the list, from 0.
    Index,
    /// The field holds the name of the record's part, or else of its file in the inbox.
    FileName,
    Envelope(Vec<String>),
    Param(String),
    Header(String),
    Meta(Meta),
    Template(Template),
    Members(MapSource),
}

impl Source {
    /// Returns the indexes of the fields that the value is built from.
    pub fn inputs(&self) -> Vec<usize> {
        match self {
            Self::Template(template) => template.inputs().collect(),
            Self::Members(map) => map
                .object
                .into_iter()
                .chain(map.members.iter().map(|member| member.field))
                .collect(),
            _ => Vec::new(),
        }
    }
}

/// The fields that a map is built from. They are ordinary fields that are not stored by themselves.
#[derive(Debug)]
pub struct MapSource {
    /// This field finds the object that the members read. Without that object, the map is absent.
    pub object: Option<usize>,
    pub members: Vec<MapMember>,
}

#[derive(Debug)]
pub struct MapMember {
    pub name: String,
    pub field: usize,
    /// The member must have a value whenever the record has the map's object.
    pub required: bool,
}

/// A fact about the request that a field can read.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Meta {
    Sender,
    ReceivedAt,
    RequestId,
    /// The settings turn this into [`Source::FileName`], because it differs from part to part.
    Source,
    /// The settings turn this into [`Source::Index`], because it differs from child to child.
    Index,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KeyType {
    #[default]
    String,
    Number,
}
