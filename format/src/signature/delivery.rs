//! Verifies one webhook delivery against a signature scheme.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use http::HeaderMap;
use jiff::Timestamp;
use serde_json::value::RawValue;
use sha1::Sha1;
use sha2::{Sha256, Sha512};
use subtle::ConstantTimeEq;

use super::scheme::{
    Algorithm, Location, Scheme, SignatureEncoding, SignedPart, TimestampFormat, TimestampRule,
};
use crate::{
    model::{codes::RequestCode, errors::Refusal},
    value::json::{Node, Paths, pointer_of},
};

/// A request whose signatures are well formed. Its body is not parsed until a signature has been
/// verified.
pub struct SignedRequest<'a> {
    scheme: &'a Scheme,
    headers: &'a HeaderMap,
    body: &'a [u8],
    signatures: Vec<Vec<u8>>,
    /// These pieces, in this order, are the message that the sender has signed.
    signed: Vec<Cow<'a, [u8]>>,
}

impl<'a> SignedRequest<'a> {
    /// Reads the signatures, and makes every check that needs no secret.
    pub fn read(
        scheme: &'a Scheme,
        headers: &'a HeaderMap,
        body: &'a [u8],
        now: Timestamp,
    ) -> Result<Self, Refusal> {
        let mut delivery =
            Self { scheme, headers, body, signatures: Vec::new(), signed: Vec::new() };
        let time = scheme.timestamp.as_ref();
        for part in &scheme.signed {
            let bytes = match part {
                SignedPart::Text(text) => text.as_bytes().into(),
                SignedPart::Body => body.into(),
                SignedPart::Id => delivery.required_part(scheme.id.as_ref())?,
                SignedPart::Timestamp => delivery.required_part(time.map(|rule| &rule.location))?,
            };
            delivery.signed.push(bytes);
        }
        if let Some(rule) = time.filter(|rule| !matches!(rule.location, Location::Body(_))) {
            delivery.check_time(rule, now)?;
        }

        let texts = delivery.entries(&scheme.prefix);
        delivery.signatures = texts.filter_map(|text| scheme.encoding.decode(text)).collect();
        if delivery.signatures.is_empty() {
            let Scheme { header, prefix, .. } = scheme;
            let encoding = scheme.encoding.name();
            return Err(refuse(format!(
                "`{header}` holds no signature; send `{prefix}SIGNATURE`, with the signature in \
                 {encoding}"
            )));
        }
        Ok(delivery)
    }

    /// Returns whether any of the signatures was made with `key`. The comparison takes constant
    /// time.
    pub fn is_signed_with(&self, key: &[u8]) -> bool {
        let expected = match self.scheme.algorithm {
            Algorithm::Sha1 => self.mac::<Hmac<Sha1>>(key),
            Algorithm::Sha256 => self.mac::<Hmac<Sha256>>(key),
            Algorithm::Sha512 => self.mac::<Hmac<Sha512>>(key),
        };
        expected.is_some_and(|expected| {
            self.signatures.iter().any(|signature| signature.ct_eq(&expected).into())
        })
    }

    fn mac<M: Mac + KeyInit>(&self, key: &[u8]) -> Option<Vec<u8>> {
        let mut mac = M::new_from_slice(key).ok()?;
        for part in &self.signed {
            mac.update(part);
        }
        Some(mac.finalize().into_bytes().to_vec())
    }

    /// Returns the refusal for a delivery whose signatures match no key.
    pub fn mismatch(&self) -> Refusal {
        let parts = self.scheme.signed.iter().map(|part| match part {
            SignedPart::Text(text) => text,
            SignedPart::Id => "{id}",
            SignedPart::Timestamp => "{timestamp}",
            SignedPart::Body => "{body}",
        });
        refuse(format!(
            "no signature in `{}` matches; check the secret, and sign `{}` over the exact bytes \
             that are sent",
            self.scheme.header,
            parts.collect::<String>()
        ))
    }

    /// Checks the timestamp, if the scheme has it in the body. This parses the body, so call it
    /// only after the signature has been verified.
    pub fn check_time_in_body(&self, now: Timestamp) -> Result<(), Refusal> {
        match &self.scheme.timestamp {
            Some(rule) if matches!(rule.location, Location::Body(_)) => self.check_time(rule, now),
            _ => Ok(()),
        }
    }

    pub fn id(&self) -> Option<String> {
        self.text_at(self.scheme.id.as_ref()?).filter(|id| !id.is_empty()).map(Cow::into_owned)
    }

    /// Returns the text that the sender wants echoed, if this request only verifies the URL.
    pub fn challenge(&self) -> Option<String> {
        let member = |name: &str| self.in_body(&[name.into()]);
        let is_proof = self.scheme.challenge && member("type")? == "url_verification";
        if is_proof { member("challenge").map(Cow::into_owned) } else { None }
    }

    fn check_time(&self, rule: &TimestampRule, now: Timestamp) -> Result<(), Refusal> {
        let location = self.describe(&rule.location);
        let allowed = rule.tolerance.as_secs();
        let sent = self.text_at(&rule.location).and_then(|text| rule.format.read(&text));
        match sent.map(|sent| sent.as_second().abs_diff(now.as_second())) {
            Some(off) if off <= allowed.unsigned_abs() => Ok(()),
            Some(off) => Err(refuse(format!(
                "{location} is {off} seconds from now, and {allowed} are allowed; check the \
                 clock, and sign each resend anew"
            ))),
            None => Err(refuse(format!("{location} is not a time; send {}", rule.format.name()))),
        }
    }

    fn required_part(&self, location: Option<&Location>) -> Result<Cow<'a, [u8]>, Refusal> {
        match location.and_then(|location| self.text_at(location)) {
            Some(text) => Ok(text.into_owned().into_bytes().into()),
            None => {
                let location = location.map(|location| self.describe(location)).unwrap_or_default();
                Err(refuse(format!(
                    "the signature covers {location}, which is missing; send it too"
                )))
            }
        }
    }

    fn text_at(&self, location: &Location) -> Option<Cow<'a, str>> {
        match location {
            Location::Header(name) => self.headers.get(name)?.to_str().ok().map(Cow::from),
            Location::Entry(prefix) => self.entries(prefix).next().map(Cow::from),
            Location::Body(steps) => self.in_body(steps),
        }
    }

    /// Returns the entries of the signature's header that start with `prefix`, with the prefix
    /// removed.
    fn entries(&self, prefix: &str) -> impl Iterator<Item = &'a str> {
        let header = self.headers.get(&self.scheme.header).and_then(|value| value.to_str().ok());
        // No header holds a line break, so without a separator the whole header is one entry.
        let separator = self.scheme.separator.as_deref().unwrap_or("\n");
        let entries = header.unwrap_or_default().split(separator);
        entries.filter_map(move |entry| entry.trim().strip_prefix(prefix))
    }

    fn in_body(&self, steps: &[String]) -> Option<Cow<'a, str>> {
        let body: &RawValue = serde_json::from_slice(self.body).ok()?;
        match Node::of(Paths::default().follow(body, steps).ok()??).ok()? {
            Node::String(text) => Some(text),
            Node::Number(text) => Some(text.into()),
            _ => None,
        }
    }

    fn describe(&self, location: &Location) -> String {
        match location {
            Location::Header(name) => format!("`{name}`"),
            Location::Entry(prefix) => format!("`{prefix}` in `{}`", self.scheme.header),
            Location::Body(steps) => {
                format!("`{}` in the body", pointer_of(steps.iter().map(String::as_str)))
            }
        }
    }
}

impl SignatureEncoding {
    fn decode(self, text: &str) -> Option<Vec<u8>> {
        let bytes = match self {
            Self::Hex => hex::decode(text).ok(),
            Self::Base64 => BASE64_STANDARD.decode(text).ok(),
        };
        bytes.filter(|bytes| !bytes.is_empty())
    }

    fn name(self) -> &'static str {
        match self {
            Self::Hex => "hex",
            Self::Base64 => "base64",
        }
    }
}

impl TimestampFormat {
    fn read(self, text: &str) -> Option<Timestamp> {
        match self {
            Self::EpochSeconds => Timestamp::from_second(text.parse().ok()?).ok(),
            Self::EpochMillis => Timestamp::from_millisecond(text.parse().ok()?).ok(),
            Self::Rfc3339 => text.parse().ok(),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::EpochSeconds => "epoch seconds",
            Self::EpochMillis => "epoch milliseconds",
            Self::Rfc3339 => "RFC 3339",
        }
    }
}

fn refuse(message: String) -> Refusal {
    RequestCode::InvalidSignature.because(message)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::signature::preset;

    fn verifies(name: &str, secret: &str, signature: &str, body: &str, now: i64) -> bool {
        let scheme = preset(name).unwrap();
        let headers = HeaderMap::from_iter([(scheme.header.clone(), signature.parse().unwrap())]);
        let now = Timestamp::from_second(now).unwrap();
        SignedRequest::read(scheme, &headers, body.as_bytes(), now)
            .unwrap()
            .is_signed_with(secret.as_bytes())
    }

    #[test]
    fn the_published_vectors_verify_and_fail_with_a_byte_more() {
        let vectors = [
            (
                "github",
                "It's a Secret to Everybody",
                "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17",
                "Hello, World!",
            ),
            (
                "stripe",
                "whsec_test",
                "t=1700000000,v1=c89214b5b5da833daed6f0b8c5bb6bd58cea9022bd80ccc78230f3942d632925",
                r#"{"id":"evt_1"}"#,
            ),
        ];
        for (name, secret, signature, body) in vectors {
            assert!(verifies(name, secret, signature, body, 1_700_000_000), "{name}");
            assert!(!verifies(name, secret, signature, &format!("{body} "), 1_700_000_000));
            assert!(!verifies(name, &format!("{secret}x"), signature, body, 1_700_000_000));
        }
    }
}
