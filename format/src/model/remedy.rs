//! The changes to a request that an error can ask for.
//!
//! An error's message gives its remedy in terms of HTTP. A client that sets those headers and
//! parameters from flags or form fields uses this type to name its own instead.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The part of the request that the message asks the sender to set or to leave out.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Remedy {
    /// The body should be labelled as CSV.
    Csv,
    /// The body should be labelled as JSON.
    Json,
    /// The body should be labelled with a character set, such as this one.
    Charset { name: String },
    /// The request needs the parameter `param.NAME`.
    Parameter { name: String },
    /// The request needs this header.
    Header { name: String },
    /// The request should not ask to be a snapshot.
    Snapshot,
    /// The request should state its number of rows.
    RowCount,
    /// The request needs a token.
    Token,
    /// The snapshot would remove this many of the items in its scope, and someone must agree to that.
    Removals { removed: u64, items: u64 },
    /// A later release has sent a kind of remedy that this release does not know.
    #[serde(other)]
    Other,
}

impl Remedy {
    /// Returns the words by which a message names this remedy, including their backticks.
    pub fn in_http(&self) -> String {
        match self {
            Self::Csv => "`Content-Type: text/csv`".into(),
            Self::Json => "`Content-Type: application/json`".into(),
            Self::Charset { name } => format!("`Content-Type: text/csv; charset={name}`"),
            Self::Parameter { name } => format!("`?param.{name}=…`"),
            Self::Header { name } => format!("`{name}: …`"),
            Self::Snapshot => "`?snapshot=true`".into(),
            Self::RowCount => "`?rows=N`".into(),
            Self::Token => "`Authorization: Bearer TOKEN`".into(),
            Self::Removals { removed, .. } => format!("`POST …/confirm?removed={removed}`"),
            Self::Other => "the remedy".into(),
        }
    }

    /// Returns whether the remedy is to send another `Content-Type` header.
    pub fn is_content_type(&self) -> bool {
        matches!(self, Self::Csv | Self::Json | Self::Charset { .. })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remedy_is_serialised_as_its_kind_and_its_fields() {
        let json = |remedy: Remedy| serde_json::to_string(&remedy).unwrap();
        assert_eq!(json(Remedy::RowCount), r#"{"kind":"row_count"}"#);
        assert_eq!(
            json(Remedy::Header { name: "x-shop".into() }),
            r#"{"kind":"header","name":"x-shop"}"#
        );
    }

    #[test]
    fn a_kind_from_a_later_release_is_read_as_other() {
        let remedy: Remedy = serde_json::from_str(r#"{"kind":"new","detail":1}"#).unwrap();
        assert_eq!(remedy, Remedy::Other);
    }

    #[test]
    fn a_remedy_is_a_content_type_exactly_if_its_advice_names_that_header() {
        let name = || String::from("n");
        for remedy in [
            Remedy::Csv,
            Remedy::Json,
            Remedy::Charset { name: name() },
            Remedy::Parameter { name: name() },
            Remedy::Header { name: name() },
            Remedy::Snapshot,
            Remedy::RowCount,
            Remedy::Token,
            Remedy::Other,
        ] {
            let names_the_header = remedy.in_http().starts_with("`Content-Type:");
            assert_eq!(remedy.is_content_type(), names_the_header, "{remedy:?}");
        }
    }
}
