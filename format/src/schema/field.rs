//! One field of a dataset: its type, and where its value comes from.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{steps::Steps, template::Template};
use crate::value::time::TimeRules;

#[derive(Debug)]
pub struct Field {
    pub name: String,
    pub kind: Kind,
    pub source: Source,
    pub steps: Option<Box<Steps>>,
    pub required: bool,
    pub default: Option<Box<RawValue>>,
    /// The field's value is stored as an attribute of the item.
    pub store: bool,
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
    pub fn is_text(&self) -> bool {
        matches!(self.kind, Kind::String | Kind::Json)
    }

    pub fn is_undeclared(&self) -> bool {
        matches!(self.kind, Kind::Undeclared)
    }

    pub fn uses_null_values(&self) -> bool {
        !self.is_undeclared() && !matches!(self.source, Source::Template(_) | Source::Meta(_))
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

/// A field's type.
#[derive(Debug)]
pub enum Kind {
    String,
    Number,
    Integer,
    Boolean,
    Timestamp(TimeRules),
    Date(TimeRules),
    Json,
    /// A setting such as a template or `version` names the field, but `fields` does not declare it.
    /// Its value keeps its JSON type.
    Undeclared,
}

/// A top-level member of a record, and the steps inside it.
#[derive(Debug, PartialEq)]
pub struct Path {
    pub top: String,
    pub steps: Vec<String>,
}

/// Where a field's value comes from.
#[derive(Debug)]
pub enum Source {
    /// The field reads the first of these paths that has a value. The list is never empty.
    Record(Vec<Path>),
    Envelope(Vec<String>),
    Param(String),
    Header(String),
    Meta(Meta),
    Template(Template),
}

/// A fact about the request that a field can read.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Meta {
    Sender,
    ReceivedAt,
    RequestId,
}

#[derive(Debug, Clone, Copy, PartialEq, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KeyType {
    #[default]
    String,
    Number,
}
