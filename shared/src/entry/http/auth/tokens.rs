//! Reads a token from a request's headers, and finds the sender that owns it.
//!
//! The `headers` crate does not parse `Authorization` here, because it would change the results. It
//! rejects Basic credentials whose user name is not UTF-8, although only the password matters. It
//! also reports malformed Basic credentials as it does another scheme, and reads `Bearer ` with
//! only spaces after it as an empty token, which would keep a signature from being checked.

use base64::{Engine, prelude::BASE64_STANDARD};
use forebay_format::{
    model::{codes::RequestCode, errors::Refusal, ids::SenderName},
    settings::{TokenHash, is_published, parse_hash},
};
use http::{
    HeaderMap,
    header::{AUTHORIZATION, ORIGIN},
};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::deployment::Deployment;

pub const UNKNOWN: &str =
    "the token is not known, or has been withdrawn; ask the dataset's owner for a current one";

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    authorization(headers, "bearer")
}

/// Returns the password of Basic authentication, which is empty if the credentials are malformed.
///
/// Returns `None` if the request has an `Origin` header. A browser adds a remembered password to a
/// request that any page makes, and names that page's origin.
pub fn basic_password(headers: &HeaderMap) -> Option<String> {
    let encoded = authorization(headers, "basic")?;
    if headers.contains_key(ORIGIN) {
        return None;
    }
    let pair = BASE64_STANDARD.decode(encoded).unwrap_or_default();
    let password = String::from_utf8_lossy(&pair).split_once(':').map(|(_, text)| text.into());
    Some(password.unwrap_or_default())
}

pub fn api_key(headers: &HeaderMap) -> Option<&str> {
    headers.get("x-api-key")?.to_str().ok()
}

/// Returns the credentials in the `Authorization` header, if the header has the wanted scheme.
fn authorization<'h>(headers: &'h HeaderMap, wanted: &str) -> Option<&'h str> {
    let (scheme, rest) = headers.get(AUTHORIZATION)?.to_str().ok()?.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case(wanted).then(|| rest.trim())
}

/// Fails if the token is one of those in Forebay's documentation.
pub fn refuse_published(token: &str) -> Result<(), Refusal> {
    if !is_published(&Sha256::digest(token.trim()).into()) {
        return Ok(());
    }
    Err(RequestCode::InvalidToken.because(
        "this token is published in Forebay's examples, so only `forebay dev` takes it; the \
         dataset's owner can make a new one with `forebay token`",
    ))
}

/// Returns the sender that the token belongs to.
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
            None if token.is_empty() => {
                "the token is empty; in Basic authentication, send it as the password"
            }
            None => UNKNOWN,
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_authorization(value: &str) -> HeaderMap {
        HeaderMap::from_iter([(AUTHORIZATION, value.parse().unwrap())])
    }

    #[test]
    fn a_bearer_token_may_have_spaces_around_it_and_a_scheme_in_any_case() {
        assert_eq!(bearer(&with_authorization(" bEARER  abc ")), Some("abc"));
        assert_eq!(bearer(&with_authorization("Bearer  ")), None);
    }

    #[test]
    fn a_user_name_need_not_be_utf8() {
        let value = format!("Basic {}", BASE64_STANDARD.encode(b"Ren\xe9:abc"));
        assert_eq!(basic_password(&with_authorization(&value)).as_deref(), Some("abc"));
    }

    #[test]
    fn malformed_basic_credentials_count_as_an_empty_password() {
        assert_eq!(basic_password(&with_authorization("Basic !")).as_deref(), Some(""));
    }
}
