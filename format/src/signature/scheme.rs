//! The description of a signature, as the settings give it.

use http::HeaderName;
use jiff::SignedDuration;
use serde::Deserialize;

use crate::value::{json::pointer_steps, time::duration};

const TOLERANCE: SignedDuration = SignedDuration::from_secs(300);

/// How one sender signs.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "TypedScheme")]
pub struct Scheme {
    pub header: HeaderName,
    /// Between the header's entries, if it has several.
    pub(super) separator: Option<String>,
    /// What an entry that is a signature starts with.
    pub(super) prefix: String,
    pub(super) signed: Vec<Part>,
    pub(super) encoding: Encoding,
    pub(super) algorithm: Algorithm,
    pub secret: SecretForm,
    pub(super) timestamp: Option<TimestampRule>,
    pub(super) id: Option<Place>,
    /// The sender proves a URL as Slack does.
    pub(super) challenge: bool,
}

/// A piece of what is signed.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Part {
    Text(String),
    Id,
    Timestamp,
    Body,
}

/// Where a delivery has its id or its time.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Place {
    Header(HeaderName),
    /// The entry of the signature's header that starts with this.
    Entry(String),
    Body(Vec<String>),
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct TimestampRule {
    pub place: Place,
    pub spelling: TimeSpelling,
    pub tolerance: SignedDuration,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum TimeSpelling {
    #[default]
    EpochSeconds,
    EpochMillis,
    Rfc3339,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Encoding {
    #[default]
    Hex,
    Base64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Algorithm {
    Sha1,
    #[default]
    Sha256,
    Sha512,
}

/// How a stored secret gives the key.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SecretForm {
    /// Its own characters.
    #[default]
    Text,
    /// Decoded, after an optional `whsec_`.
    Base64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TypedScheme {
    header: String,
    separator: Option<String>,
    #[serde(default)]
    prefix: String,
    signed: Option<String>,
    #[serde(default)]
    encoding: Encoding,
    #[serde(default)]
    algorithm: Algorithm,
    #[serde(default)]
    secret: SecretForm,
    timestamp: Option<TypedPlace>,
    id: Option<TypedPlace>,
    #[serde(default)]
    challenge: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TypedPlace {
    header: Option<String>,
    prefix: Option<String>,
    body: Option<String>,
    parse: Option<TimeSpelling>,
    tolerance: Option<String>,
}

impl TryFrom<TypedScheme> for Scheme {
    type Error = String;

    fn try_from(typed: TypedScheme) -> Result<Self, String> {
        if typed.id.as_ref().is_some_and(|id| id.parse.is_some() || id.tolerance.is_some()) {
            return Err(
                "only `timestamp` takes `parse` and `tolerance`; remove them from `id`".into()
            );
        }
        let scheme = Self {
            header: header_name(&typed.header)?,
            separator: typed.separator.filter(|separator| !separator.is_empty()),
            prefix: typed.prefix,
            signed: parts(typed.signed.as_deref().unwrap_or("{body}"))?,
            encoding: typed.encoding,
            algorithm: typed.algorithm,
            secret: typed.secret,
            timestamp: typed.timestamp.map(TypedPlace::into_rule).transpose()?,
            id: typed.id.as_ref().map(TypedPlace::place).transpose()?,
            challenge: typed.challenge,
        };
        scheme.check().map(|()| scheme)
    }
}

impl Scheme {
    fn check(&self) -> Result<(), String> {
        if !self.signed.contains(&Part::Body) {
            return Err("without `{body}` in `signed`, anyone could change the body; add it".into());
        }
        if self.separator.as_ref().is_some_and(|separator| self.prefix.contains(separator)) {
            return Err(
                "`prefix` holds the `separator`, so no entry could start with it; correct one"
                    .into(),
            );
        }
        let time = self.timestamp.as_ref().map(|rule| &rule.place);
        for (part, name, place) in
            [(Part::Timestamp, "timestamp", time), (Part::Id, "id", self.id.as_ref())]
        {
            let problem = match (self.signed.contains(&part), place) {
                (true, None | Some(Place::Body(_))) => format!(
                    "`signed` has `{{{name}}}`; say where the headers have it, as in {name} = {{ header = \"X-Name\" }}"
                ),
                (_, Some(Place::Entry(_))) if self.separator.is_none() => format!(
                    "`{name}` is an entry of the signature's header; set the `separator` between the entries"
                ),
                (false, Some(Place::Header(_) | Place::Entry(_))) if part == Part::Timestamp => {
                    "anyone could change a timestamp that is not signed; add `{timestamp}` to \
                     `signed`, or remove `timestamp`"
                        .into()
                }
                _ => continue,
            };
            return Err(problem);
        }
        Ok(())
    }
}

impl TypedPlace {
    fn place(&self) -> Result<Place, String> {
        match (&self.header, &self.prefix, &self.body) {
            (Some(name), None, None) => header_name(name).map(Place::Header),
            (None, Some(prefix), None) => Ok(Place::Entry(prefix.clone())),
            (None, None, Some(pointer)) => pointer_steps(pointer)
                .map(Place::Body)
                .ok_or_else(|| format!("a JSON Pointer starts with a slash; write \"/{pointer}\"")),
            _ => Err("a `timestamp` or an `id` is in one place; give one of `header`, `prefix` and `body`".into()),
        }
    }

    fn into_rule(self) -> Result<TimestampRule, String> {
        let tolerance = self.tolerance.as_deref().map_or(Some(TOLERANCE), duration);
        let tolerance = tolerance
            .filter(SignedDuration::is_positive)
            .ok_or("`tolerance` is a length of time; write it like \"5m\"")?;
        Ok(TimestampRule {
            place: self.place()?,
            spelling: self.parse.unwrap_or_default(),
            tolerance,
        })
    }
}

pub fn header_name(text: &str) -> Result<HeaderName, String> {
    text.parse()
        .map_err(|_| format!("{text:?} is not a header's name; write it without spaces or a colon"))
}

fn parts(signed: &str) -> Result<Vec<Part>, String> {
    let mut pieces = signed.split('{');
    let mut parts = Vec::from_iter(pieces.next().map(|text| Part::Text(text.into())));
    for piece in pieces {
        let (part, text) = match piece.split_once('}') {
            Some(("id", text)) => (Part::Id, text),
            Some(("timestamp", text)) => (Part::Timestamp, text),
            Some(("body", text)) => (Part::Body, text),
            _ => {
                return Err(
                    "`signed` can hold only `{id}`, `{timestamp}` and `{body}`; correct it".into(),
                );
            }
        };
        parts.extend([part, Part::Text(text.into())]);
    }
    Ok(parts)
}
