//! Posts to a sender's address. Nothing that it answers is trusted, so only the status is read.

use std::time::Duration;

use aws_smithy_runtime_api::client::{
    http::{HttpConnector, SharedHttpConnector},
    orchestrator::HttpRequest,
};
use http::Uri;
use tokio::time::timeout;

use super::{Class, StoreError, Stores, connections::connector_to};

/// From the look-up of the host to the end of the reply's headers.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Receiver<'a> {
    url: &'a Uri,
    connector: SharedHttpConnector,
}

impl Stores {
    /// A test may give the connector.
    pub fn receiver<'a>(&self, url: &'a Uri, given: Option<SharedHttpConnector>) -> Receiver<'a> {
        let own = || connector_to(url, |name| self.environment.variable(name));
        Receiver { url, connector: given.unwrap_or_else(own) }
    }
}

impl Receiver<'_> {
    /// It succeeds on a 2xx alone. A redirect is not followed.
    pub async fn post(
        &self,
        headers: [(&'static str, String); 3],
        json: String,
    ) -> Result<(), StoreError> {
        let request = http::Request::post(self.url)
            .header("content-type", "application/json")
            .header("user-agent", "forebay");
        let request = (headers.into_iter())
            .fold(request, |request, (name, value)| request.header(name, value))
            .body(json.into())
            .map_err(|cause| failed("no request can be made", cause))?;
        let request = HttpRequest::try_from(request)
            .map_err(|cause| failed("no request can be made", cause))?;
        let reply = timeout(PATIENCE, self.connector.call(request))
            .await
            .map_err(|cause| failed(format!("no answer within {} s", PATIENCE.as_secs()), cause))?
            .map_err(|cause| {
                failed("no answer: the name, the connection or the certificate failed", cause)
            })?;
        match reply.status().as_u16() {
            200..300 => Ok(()),
            status @ 300..400 => {
                Err(failed(format!("HTTP {status}, and no redirect is followed"), "a redirect"))
            }
            status => Err(failed(format!("HTTP {status}"), "the receiver refused it")),
        }
    }
}

fn failed(
    problem: impl Into<String>,
    cause: impl Into<Box<dyn std::error::Error + Send + Sync>>,
) -> StoreError {
    StoreError::new(Class::Transient, "The post", problem, cause)
}
