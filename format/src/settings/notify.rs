//! Checks the address to which a sender's notifications are sent.

use std::net::IpAddr;

use http::Uri;

use super::{
    SecretSource,
    error::{Mistake, mistake},
    file,
};

#[derive(Clone)]
pub struct Notify {
    /// The URL may hold a token, so it is never logged.
    pub url: Uri,
    pub secret: SecretSource,
}

impl Notify {
    pub(super) fn check(notify: file::Notify) -> Result<Self, Mistake> {
        match address(notify.url.get_ref().trim()) {
            Ok(url) => Ok(Self { url, secret: notify.secret }),
            Err(problem) => mistake(notify.url.span(), problem),
        }
    }
}

impl std::fmt::Debug for Notify {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Notify").finish_non_exhaustive()
    }
}

fn address(text: &str) -> Result<Uri, &'static str> {
    const NO_URL: &str =
        "the address for notifications is not a URL; write it like \"https://example.com/forebay\"";
    let url: Uri = text.parse().or(Err(NO_URL))?;
    let (authority, scheme) = url.authority().zip(url.scheme_str()).ok_or(NO_URL)?;
    if authority.as_str().contains('@') {
        return Err(
            "the address for notifications holds a user or a password, which is not sent; \
                    remove it, and have the receiver check the signature",
        );
    }
    let host = authority.host();
    if host.is_empty() || (authority.port().is_none() && authority.as_str() != host) {
        return Err(NO_URL);
    }
    let is_loopback = host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback());
    match scheme {
        "https" => Ok(url),
        "http" if is_loopback => Ok(url),
        _ => {
            Err("notifications go over HTTPS, except to a loopback address; start it with https://")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::address;

    #[test]
    fn an_address_is_https_or_loopback() {
        let good = [
            "https://example.com/hooks?key=1",
            "HTTPS://example.com:8443",
            "http://127.0.0.1:9000/x",
            "http://localhost/x",
            "http://[::1]:9000/",
        ];
        for text in good {
            assert!(address(text).is_ok(), "{text}");
        }
        let bad = [
            ("http://example.com/", "over HTTPS"),
            ("http://127.0.0.1.example.com/", "over HTTPS"),
            ("http://localhost.example.com/", "over HTTPS"),
            ("ftp://127.0.0.1/", "over HTTPS"),
            ("http://127.0.0.1@example.com/", "a user or a password"),
            ("example.com/hooks", "not a URL"),
            ("https://example.com:99999/", "not a URL"),
            ("https://:443/", "not a URL"),
            ("", "not a URL"),
        ];
        for (text, words) in bad {
            assert!(address(text).is_err_and(|problem| problem.contains(words)), "{text}");
        }
    }
}
