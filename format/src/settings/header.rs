//! Checks a header that a field reads.

use http::HeaderName;
use toml::Spanned;

use super::{Mistake, mistake};
use crate::signature::{PRESETS, header_name};

/// How the names of headers that hold credentials end, without their punctuation.
const CREDENTIALS: &[&str] = &[
    "authorization",
    "cookie",
    "apikey",
    "authkey",
    "accesskey",
    "secretkey",
    "subscriptionkey",
    "token",
    "secret",
    "password",
    "signature",
];

/// Its name in lower case. `signatures` are the headers that this file's senders sign in.
pub(super) fn check(typed: &Spanned<String>, signatures: &[HeaderName]) -> Result<String, Mistake> {
    let name = header_name(typed.get_ref()).or_else(|problem| mistake(typed.span(), problem))?;
    let mut signatures = PRESETS.values().map(|scheme| &scheme.header).chain(signatures);
    let letters = name.as_str().replace(['-', '_'], "");
    if CREDENTIALS.iter().any(|ending| letters.ends_with(ending))
        || signatures.any(|header| *header == name)
    {
        return mistake(
            typed.span(),
            format!("`{typed}` holds a credential, which is never stored; read another header"),
        );
    }
    Ok(name.as_str().into())
}
