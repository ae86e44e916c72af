//! The description of a signature scheme, and the checks of that description.

use http::HeaderName;
use jiff::SignedDuration;
use serde::Deserialize;

use crate::value::{json::pointer_steps, time::duration};

const TOLERANCE: SignedDuration = SignedDuration::from_secs(300);

/// How one sender signs.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "RawScheme")]
pub struct Scheme {
    pub header: HeaderName,
    /// This text stands between the header's entries, if the header has several.
    pub(super) separator: Option<String>,
    /// An entry that holds a signature starts with this text.
    pub(super) prefix: String,
    pub(super) signed: Vec<SignedPart>,
    pub(super) encoding: SignatureEncoding,
    pub(super) algorithm: Algorithm,
    pub secret: SecretForm,
    pub(super) timestamp: Option<TimestampRule>,
    pub(super) id: Option<Location>,
    /// The sender verifies the URL with a challenge, as Slack does.
    pub(super) challenge: bool,
}

/// A piece of the signed message.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum SignedPart {
    Text(String),
    Id,
    Timestamp,
    Body,
}

/// Where a delivery has its id or its time.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Location {
    Header(HeaderName),
    /// The value is in the entry of the signature's header that starts with this prefix.
    Entry(String),
    Body(Vec<String>),
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct TimestampRule {
    pub location: Location,
    pub format: TimestampFormat,
    pub tolerance: SignedDuration,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum TimestampFormat {
    #[default]
    EpochSeconds,
    EpochMillis,
    Rfc3339,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum SignatureEncoding {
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

/// How a stored secret is turned into the HMAC key.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SecretForm {
    /// The key is the secret's own bytes.
    #[default]
    Text,
    /// The key is the secret decoded from base64, after an optional `whsec_` is removed.
    Base64,
}

/// A scheme as it is written in the settings, before it is checked.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RawScheme {
    header: String,
    separator: Option<String>,
    #[serde(default)]
    prefix: String,
    signed: Option<String>,
    #[serde(default)]
    encoding: SignatureEncoding,
    #[serde(default)]
    algorithm: Algorithm,
    #[serde(default)]
    secret: SecretForm,
    timestamp: Option<RawLocation>,
    id: Option<RawLocation>,
    #[serde(default)]
    challenge: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
struct RawLocation {
    header: Option<String>,
    prefix: Option<String>,
    body: Option<String>,
    parse: Option<TimestampFormat>,
    tolerance: Option<String>,
}

impl TryFrom<RawScheme> for Scheme {
    type Error = String;

    fn try_from(raw: RawScheme) -> Result<Self, String> {
        if raw.id.as_ref().is_some_and(|id| id.parse.is_some() || id.tolerance.is_some()) {
            return Err(
                "only `timestamp` takes `parse` and `tolerance`; remove them from `id`".into()
            );
        }
        let scheme = Self {
            header: header_name(&raw.header)?,
            separator: raw.separator.filter(|separator| !separator.is_empty()),
            prefix: raw.prefix,
            signed: parts(raw.signed.as_deref().unwrap_or("{body}"))?,
            encoding: raw.encoding,
            algorithm: raw.algorithm,
            secret: raw.secret,
            timestamp: raw.timestamp.map(RawLocation::into_rule).transpose()?,
            id: raw.id.as_ref().map(RawLocation::location).transpose()?,
            challenge: raw.challenge,
        };
        scheme.check().map(|()| scheme)
    }
}

impl Scheme {
    fn check(&self) -> Result<(), String> {
        if !self.signed.contains(&SignedPart::Body) {
            return Err("without `{body}` in `signed`, anyone could change the body; add it".into());
        }
        if self.separator.as_ref().is_some_and(|separator| self.prefix.contains(separator)) {
            return Err(
                "`prefix` holds the `separator`, so no entry could start with it; correct one"
                    .into(),
            );
        }
        let time = self.timestamp.as_ref().map(|rule| &rule.location);
        for (part, name, location) in
            [(SignedPart::Timestamp, "timestamp", time), (SignedPart::Id, "id", self.id.as_ref())]
        {
            let problem = match (self.signed.contains(&part), location) {
                (true, None | Some(Location::Body(_))) => format!(
                    "`signed` has `{{{name}}}`; say where the headers have it, as in {name} = {{ \
                     header = \"X-Name\" }}"
                ),
                (_, Some(Location::Entry(_))) if self.separator.is_none() => format!(
                    "`{name}` is an entry of the signature's header; set the `separator` between \
                     the entries"
                ),
                (false, Some(Location::Header(_) | Location::Entry(_)))
                    if part == SignedPart::Timestamp =>
                {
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

impl RawLocation {
    fn location(&self) -> Result<Location, String> {
        match (&self.header, &self.prefix, &self.body) {
            (Some(name), None, None) => header_name(name).map(Location::Header),
            (None, Some(prefix), None) => Ok(Location::Entry(prefix.clone())),
            (None, None, Some(pointer)) => pointer_steps(pointer)
                .map(Location::Body)
                .ok_or_else(|| format!("a JSON Pointer starts with a slash; write \"/{pointer}\"")),
            _ => {
                Err("a `timestamp` or an `id` is in one place; give one of `header`, `prefix` and \
                 `body`"
                    .into())
            }
        }
    }

    fn into_rule(self) -> Result<TimestampRule, String> {
        let tolerance = self.tolerance.as_deref().map_or(Some(TOLERANCE), duration);
        let tolerance = tolerance
            .filter(SignedDuration::is_positive)
            .ok_or("`tolerance` is a length of time; write it like \"5m\"")?;
        Ok(TimestampRule {
            location: self.location()?,
            format: self.parse.unwrap_or_default(),
            tolerance,
        })
    }
}

pub fn header_name(text: &str) -> Result<HeaderName, String> {
    text.parse()
        .map_err(|_| format!("{text:?} is not a header's name; write it without spaces or a colon"))
}

fn parts(signed: &str) -> Result<Vec<SignedPart>, String> {
    let mut pieces = signed.split('{');
    let mut parts = Vec::from_iter(pieces.next().map(|text| SignedPart::Text(text.into())));
    for piece in pieces {
        let (part, text) = match piece.split_once('}') {
            Some(("id", text)) => (SignedPart::Id, text),
            Some(("timestamp", text)) => (SignedPart::Timestamp, text),
            Some(("body", text)) => (SignedPart::Body, text),
            _ => {
                return Err(
                    "`signed` can hold only `{id}`, `{timestamp}` and `{body}`; correct it".into(),
                );
            }
        };
        parts.extend([part, SignedPart::Text(text.into())]);
    }
    Ok(parts)
}
