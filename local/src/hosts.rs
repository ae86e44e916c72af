//! Keeps other sites' pages away from servers on this machine.
//!
//! A browser lets any page send requests to a loopback address, and names that page's site in
//! `Origin`. A site can also point its own name at a loopback address (DNS rebinding), after which
//! it may read the replies. The `Host` header reveals that.

use std::{net::IpAddr, sync::Arc};

use http::{HeaderMap, HeaderValue, Uri, header};

/// The names that are trusted besides this machine's own.
#[derive(Clone, Default)]
pub struct TrustedHosts(Arc<[String]>);

/// The header because of which a request is refused.
#[derive(Debug, Clone, Copy)]
pub enum UntrustedHeader {
    Origin,
    Host,
}

impl UntrustedHeader {
    pub fn code(self) -> &'static str {
        match self {
            Self::Origin => "foreign_origin",
            Self::Host => "foreign_host",
        }
    }

    pub fn detail(self) -> &'static str {
        match self {
            Self::Origin => {
                "the request is from another site's page; if that site is yours, start \
                 `forebay dev` with --allow-host and its name"
            }
            Self::Host => {
                "the request is addressed to an unknown name; if that name is yours, start \
                 `forebay dev` with --allow-host and the name"
            }
        }
    }
}

impl TrustedHosts {
    pub fn new(names: impl IntoIterator<Item = String>) -> Self {
        Self(names.into_iter().collect())
    }

    pub fn check_origin(&self, headers: &HeaderMap) -> Result<(), UntrustedHeader> {
        let mut origins = headers.get_all(header::ORIGIN).iter();
        let is_ours = origins.all(|origin| host_in(origin).is_some_and(|host| self.has(&host)));
        if is_ours { Ok(()) } else { Err(UntrustedHeader::Origin) }
    }

    /// Checks the `Host` header. Any IP address is accepted, such as that of Docker's bridge,
    /// because DNS rebinding needs a name.
    pub fn check_host(&self, headers: &HeaderMap) -> Result<(), UntrustedHeader> {
        let is_ours = |host: String| address(&host).is_some() || self.has(&host);
        let mut hosts = headers.get_all(header::HOST).iter();
        let are_all_ours = hosts.all(|host| host_in(host).is_some_and(is_ours));
        if are_all_ours { Ok(()) } else { Err(UntrustedHeader::Host) }
    }

    /// Checks both `Origin` and `Host`, as a server must whose credentials are not secret.
    pub fn check(&self, headers: &HeaderMap) -> Result<(), UntrustedHeader> {
        self.check_origin(headers).and_then(|()| self.check_host(headers))
    }

    fn has(&self, host: &str) -> bool {
        is_loopback(host) || self.0.iter().any(|name| name.eq_ignore_ascii_case(host))
    }
}

/// Returns whether a URL's host, which must be in lower case, can only mean this machine.
pub fn is_loopback(host: &str) -> bool {
    match address(host) {
        Some(address) => address.is_loopback(),
        None => host == "localhost" || host.ends_with(".localhost"),
    }
}

fn address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

fn host_in(header: &HeaderValue) -> Option<String> {
    Some(Uri::try_from(header.as_bytes()).ok()?.host()?.to_ascii_lowercase())
}
