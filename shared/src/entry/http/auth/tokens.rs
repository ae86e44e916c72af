//! The places where a token can be, and whose it is.

use base64::{Engine, prelude::BASE64_STANDARD};
use forebay_format::{
    model::{
        codes::{Refusal, RequestCode},
        ids::SenderName,
    },
    settings::{TokenHash, is_published, parse_hash},
};
use http::{
    HeaderMap,
    header::{AUTHORIZATION, ORIGIN},
};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::deployment::Deployment;

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    authorization(headers, "bearer")
}

/// A browser adds a password that it remembers to any page's request, and names that page's origin.
pub fn basic_password(headers: &HeaderMap) -> Option<String> {
    let encoded = authorization(headers, "basic").filter(|_| !headers.contains_key(ORIGIN))?;
    let pair = BASE64_STANDARD.decode(encoded).unwrap_or_default();
    let password = String::from_utf8_lossy(&pair).split_once(':').map(|(_, text)| text.into());
    Some(password.unwrap_or_default())
}

pub fn api_key(headers: &HeaderMap) -> Option<&str> {
    headers.get("x-api-key")?.to_str().ok()
}

fn authorization<'h>(headers: &'h HeaderMap, wanted: &str) -> Option<&'h str> {
    let (scheme, rest) = headers.get(AUTHORIZATION)?.to_str().ok()?.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case(wanted).then(|| rest.trim())
}

pub fn refuse_published(token: &str) -> Result<(), Refusal> {
    if !is_published(&Sha256::digest(token.trim()).into()) {
        return Ok(());
    }
    Err(RequestCode::InvalidToken.because(
        "this token is published in Forebay's examples, so only `forebay dev` takes it; the \
         dataset's owner can make a new one with `forebay token`",
    ))
}

pub fn owner(token: &str, deployment: &Deployment) -> Result<SenderName, Refusal> {
    let find = |hash: &TokenHash| {
        let is_among = |known: &[TokenHash]| known.iter().any(|known| known.ct_eq(hash).into());
        let mut senders = deployment.settings.senders.iter();
        match senders.find(|sender| is_among(&sender.token_hashes)) {
            Some(sender) => Some(sender.name.clone()),
            None => is_among(&deployment.stores.environment.token_hashes)
                .then(SenderName::default_sender),
        }
    };
    find(&Sha256::digest(token.trim()).into()).ok_or_else(|| {
        RequestCode::InvalidToken.because(match parse_hash(token).and_then(|hash| find(&hash)) {
            Some(_) => "this is the hash of a token; send the token itself, not its hash",
            None if token.is_empty() => "the token is empty; in Basic authentication, send it as the password",
            None => "the token is not known, or has been withdrawn; ask the dataset's owner for a current one",
        })
    })
}
