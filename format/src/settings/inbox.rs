//! Checks a dataset's `inbox`, which is a switch or a table.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, value::MapAccessDeserializer},
};
use wildmatch::WildMatch;

use crate::read::{Completion, Format};

/// The way in which a dataset takes files from the inbox.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Inbox {
    /// If this is set, a request is a folder of parts, and not a file.
    #[serde(default, deserialize_with = "completion")]
    pub complete: Option<Completion>,
    format: Option<Format>,
    #[serde(default)]
    ignore: Vec<String>,
}

/// What a sender's roles may do in its folders.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum InboxAccess {
    #[default]
    Put,
    /// They may also list, read and delete.
    Full,
}

impl Inbox {
    /// Returns the format of every file, whatever its name says, if the settings give one.
    pub fn format(&self) -> Option<Format> {
        self.format.or_else(|| self.complete.as_ref()?.format())
    }

    /// Returns whether a pattern matches the file's name, or its path in its sender's folder.
    pub fn ignores(&self, path: &str) -> bool {
        let name = path.rsplit('/').next().unwrap_or_default();
        let mut patterns = self.ignore.iter().map(|pattern| WildMatch::new(pattern));
        patterns.any(|pattern| pattern.matches(name) || pattern.matches(path))
    }
}

fn completion<'de, D: Deserializer<'de>>(setting: D) -> Result<Option<Completion>, D::Error> {
    let name = String::deserialize(setting)?;
    Ok(Some(match name.as_str() {
        "redshift-manifest" => Completion::RedshiftManifest,
        "dynamodb-manifest" => Completion::DynamoDbManifest,
        _ if name.is_empty() || name.contains(['/', '*']) || name.ends_with("-manifest") => {
            return Err(de::Error::custom(
                "`complete` is the name of a file, such as \"_SUCCESS\", or \"redshift-manifest\" or \
                 \"dynamodb-manifest\"; give one of those",
            ));
        }
        _ => Completion::Marker(name),
    }))
}

/// Reads `true` as an inbox with no further settings, and `false` as none.
pub(super) fn switch_or_table<'de, D: Deserializer<'de>>(
    setting: D,
) -> Result<Option<Inbox>, D::Error> {
    struct Visitor;

    impl<'de> de::Visitor<'de> for Visitor {
        type Value = Option<Inbox>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("true, false or a table")
        }

        fn visit_bool<E: de::Error>(self, is_on: bool) -> Result<Self::Value, E> {
            Ok(is_on.then(Inbox::default))
        }

        fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Self::Value, A::Error> {
            Inbox::deserialize(MapAccessDeserializer::new(table)).map(Some)
        }
    }

    setting.deserialize_any(Visitor)
}
