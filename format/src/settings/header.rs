//! Checks a header that a field reads.

use http::HeaderName;
use toml::Spanned;

use super::error::{Mistake, mistake};
use crate::signature::{PRESETS, header_name};

/// A header holds a credential if its name, without punctuation, has one of these endings.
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

/// Returns the header's name in lower case. `signatures` are the headers in which this file's
/// senders put their signatures.
pub(super) fn check(
    setting: &Spanned<String>,
    signatures: &[HeaderName],
) -> Result<String, Mistake> {
    let name =
        header_name(setting.get_ref()).or_else(|problem| mistake(setting.span(), problem))?;
    let mut signatures = PRESETS.values().map(|scheme| &scheme.header).chain(signatures);
    let letters = name.as_str().replace(['-', '_'], "");
    if CREDENTIALS.iter().any(|ending| letters.ends_with(ending))
        || signatures.any(|header| *header == name)
    {
        return mistake(
            setting.span(),
            format!("`{setting}` holds a credential, which is never stored; read another header"),
        );
    }
    Ok(name.as_str().into())
}
