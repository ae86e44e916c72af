//! Posts notifications to a sender's URL. The reply is not trusted, so only its status is read.

use std::time::Duration;

use aws_smithy_runtime_api::client::{
    http::{HttpConnector, SharedHttpConnector},
    orchestrator::HttpRequest,
};
use http::Uri;
use tokio::time::timeout;

use super::{ErrorClass, StoreError, Stores, connections::connector_to};

/// The time allowed from the look-up of the host to the end of the reply's headers.
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Receiver {
    url: Uri,
    connector: SharedHttpConnector,
}

impl Stores {
    /// Returns a client for the receiver at `url`. A test may pass its own connector as `given`.
    pub fn receiver(&self, url: &Uri, given: Option<SharedHttpConnector>) -> Receiver {
        let own = || connector_to(url, |name| self.environment.variable(name));
        Receiver { url: url.clone(), connector: given.unwrap_or_else(own) }
    }
}

impl Receiver {
    /// Posts the JSON, and succeeds only if the status is 2xx. A redirect is not followed.
    pub async fn post(
        &self,
        headers: [(&'static str, String); 3],
        json: String,
    ) -> Result<(), StoreError> {
        let mut request = http::Request::post(&self.url)
            .header("content-type", "application/json")
            .header("user-agent", "forebay");
        for (name, value) in headers {
            request = request.header(name, value);
        }
        let request =
            request.body(json.into()).map_err(|cause| failed("no request can be made", cause))?;
        let request = HttpRequest::try_from(request)
            .map_err(|cause| failed("no request can be made", cause))?;

        let reply = timeout(REPLY_TIMEOUT, self.connector.call(request))
            .await
            .map_err(|cause| {
                failed(format!("no answer within {} s", REPLY_TIMEOUT.as_secs()), cause)
            })?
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
    StoreError::new(ErrorClass::Transient, "The post", problem, cause)
}
