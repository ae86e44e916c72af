//! The connections to AWS: by which route they go, and how long they are kept.

use std::{collections::HashMap, sync::Arc, time::Duration};

use aws_smithy_http_client::{
    Connector,
    proxy::ProxyConfig,
    tls::{Provider, rustls_provider::CryptoMode},
};
use aws_smithy_runtime_api::client::{
    http::{
        HttpClient, HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpConnector,
    },
    orchestrator::HttpRequest,
    result::ConnectorError,
    runtime_components::RuntimeComponents,
};
use parking_lot::Mutex;

/// How long an unused connection is trusted. S3 closes one after about 20 seconds.
pub const IDLE: Duration = Duration::from_secs(15);

const LOOPBACK: &str = "localhost,127.0.0.0/8,::1";

/// The SDK's HTTP client. Clones share their connections.
#[derive(Clone)]
pub struct Connections {
    route: Route,
    pools: Arc<Mutex<HashMap<Timeouts, SharedHttpConnector>>>,
}

/// To connect, and to read. The SDK fixes both for a whole pool.
type Timeouts = [Option<Duration>; 2];

#[derive(Clone)]
enum Route {
    /// With local stores there is no TLS: no certificates to load, and no way to reach AWS.
    Plain,
    Tls(ProxyConfig),
    /// Nothing is sent, since it would go past the proxy.
    BadProxy,
}

impl Route {
    fn read<'a>(variable: impl Fn(&str) -> Option<&'a str>) -> Self {
        let plain = |name| variable(name).is_some_and(|url| url.starts_with("http://"));
        if plain("AWS_ENDPOINT_URL_S3") && plain("AWS_ENDPOINT_URL_DYNAMODB") {
            return Self::Plain;
        }
        Self::with_tls(variable)
    }

    fn with_tls<'a>(variable: impl Fn(&str) -> Option<&'a str>) -> Self {
        let either_case = |name: &str| variable(name).or_else(|| variable(&name.to_lowercase()));
        let Some(proxy) = either_case("HTTPS_PROXY") else {
            return Self::Tls(ProxyConfig::disabled());
        };
        let scheme = if proxy.contains("://") { "" } else { "http://" };
        let exempt = format!("{LOOPBACK},{}", either_case("NO_PROXY").unwrap_or_default());
        // For HTTPS only: what speaks plain HTTP is a local store or a source of credentials.
        ProxyConfig::https(format!("{scheme}{proxy}"))
            .map_or(Self::BadProxy, |proxy| Self::Tls(proxy.no_proxy(exempt)))
    }

    fn pool(&self, settings: &HttpConnectorSettings) -> SharedHttpConnector {
        let builder =
            Connector::builder().connector_settings(settings.clone()).pool_idle_timeout(IDLE);
        match self {
            Self::Plain => SharedHttpConnector::new(builder.build_http()),
            Self::Tls(proxy) => {
                let builder = builder.tls_provider(Provider::Rustls(CryptoMode::Ring));
                SharedHttpConnector::new(builder.proxy_config(proxy.clone()).build())
            }
            Self::BadProxy => SharedHttpConnector::new(BadProxy),
        }
    }
}

impl Connections {
    pub fn new<'a>(variable: impl Fn(&str) -> Option<&'a str>) -> Self {
        Self { route: Route::read(variable), pools: Arc::default() }
    }

    /// Makes later calls open new connections. Calls that are under way finish on theirs.
    pub fn renew(&self) {
        self.pools.lock().clear();
    }
}

/// Connections of their own to an address that is no store, wherever the stores are.
pub(super) fn connector_to<'a>(
    url: &http::Uri,
    variable: impl Fn(&str) -> Option<&'a str>,
) -> SharedHttpConnector {
    let is_plain = url.scheme() == Some(&http::uri::Scheme::HTTP);
    let route = if is_plain { Route::Plain } else { Route::with_tls(variable) };
    route.pool(&HttpConnectorSettings::default())
}

impl HttpClient for Connections {
    fn http_connector(
        &self,
        settings: &HttpConnectorSettings,
        _: &RuntimeComponents,
    ) -> SharedHttpConnector {
        let timeouts = [settings.connect_timeout(), settings.read_timeout()];
        self.pools.lock().entry(timeouts).or_insert_with(|| self.route.pool(settings)).clone()
    }
}

/// Without the route, since a proxy's URL can hold a password.
impl std::fmt::Debug for Connections {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Connections").finish_non_exhaustive()
    }
}

/// Fails every call. The parser's own error is left out, since it may quote the URL.
#[derive(Debug, thiserror::Error)]
#[error("HTTPS_PROXY must be an http:// or https:// URL; correct it, or unset it")]
struct BadProxy;

impl HttpConnector for BadProxy {
    fn call(&self, _: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::ready(Err(ConnectorError::user(Self.into())))
    }
}
