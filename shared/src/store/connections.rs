//! The connections to AWS: whether they use TLS and a proxy, and how long they are kept.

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

/// An unused connection is kept for this long. S3 closes an idle connection after about 20 seconds.
pub const IDLE: Duration = Duration::from_secs(15);

const LOOPBACK: &str = "localhost,127.0.0.0/8,::1";

/// The SDK's HTTP client. Clones share their connections.
#[derive(Clone)]
pub struct Connections {
    transport: Transport,
    pools: Arc<Mutex<HashMap<Timeouts, SharedHttpConnector>>>,
}

/// The connect time-out and the read time-out. The SDK fixes both for a whole pool.
type Timeouts = [Option<Duration>; 2];

#[derive(Clone)]
enum Transport {
    /// Local stores need no TLS, so no certificates are loaded and AWS cannot be reached.
    Plain,
    Tls(ProxyConfig),
    /// The proxy's URL is invalid. Nothing is sent, because the calls would bypass the proxy.
    BadProxy,
}

impl Transport {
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
        // Only HTTPS goes through the proxy. Plain HTTP is for local stores and credential sources.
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
        Self { transport: Transport::read(variable), pools: Arc::default() }
    }

    /// Makes later calls open new connections. Calls in flight finish on their old connections.
    pub fn renew(&self) {
        self.pools.lock().clear();
    }
}

/// Returns a separate pool for an address that is not a store. The pool uses TLS if `url` needs it,
/// even if the stores are local.
pub(super) fn connector_to<'a>(
    url: &http::Uri,
    variable: impl Fn(&str) -> Option<&'a str>,
) -> SharedHttpConnector {
    let is_plain = url.scheme() == Some(&http::uri::Scheme::HTTP);
    let transport = if is_plain { Transport::Plain } else { Transport::with_tls(variable) };
    transport.pool(&HttpConnectorSettings::default())
}

impl HttpClient for Connections {
    fn http_connector(
        &self,
        settings: &HttpConnectorSettings,
        _: &RuntimeComponents,
    ) -> SharedHttpConnector {
        let timeouts = [settings.connect_timeout(), settings.read_timeout()];
        self.pools.lock().entry(timeouts).or_insert_with(|| self.transport.pool(settings)).clone()
    }
}

/// The output omits the transport, because a proxy's URL can hold a password.
impl std::fmt::Debug for Connections {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Connections").finish_non_exhaustive()
    }
}

/// A connector that fails every call. Its message omits the URL parser's error, which may quote the
/// URL.
#[derive(Debug, thiserror::Error)]
#[error("HTTPS_PROXY must be an http:// or https:// URL; correct it, or unset it")]
struct BadProxy;

impl HttpConnector for BadProxy {
    fn call(&self, _: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::ready(Err(ConnectorError::user(Self.into())))
    }
}
