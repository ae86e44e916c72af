//! The two stores without their servers, for `forebay load`. The SDK's calls reach them inside this
//! process, so no other user of the machine can.

use std::{path::Path, sync::Arc};

use anyhow::Result;
use aws_credential_types::{Credentials, provider::SharedCredentialsProvider};
use aws_smithy_runtime_api::{
    box_error::BoxError,
    client::{
        behavior_version::BehaviorVersion,
        http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn},
        orchestrator::{HttpRequest, HttpResponse},
        result::ConnectorError,
    },
};
use aws_smithy_types::body::SdkBody;
use aws_types::{SdkConfig, region::Region};
use bytes::Bytes;
use http::header::HOST;
use http_body_util::BodyExt;
use s3s::service::S3Service;

use super::{
    data::{StoredData, create_tables},
    dynamodb::LocalDynamoDb,
    error_reporter::ErrorReporter,
    hosts::TrustedHosts,
    names::STATE_TABLE,
    s3::{self, ACCESS_KEY, BUCKET, LinkedBody, LocalS3, SECRET_KEY},
};

#[derive(Clone)]
pub struct InProcessStores {
    s3: S3Service,
    dynamodb: Arc<LocalDynamoDb>,
}

impl InProcessStores {
    /// The bucket has the linked body under this key.
    pub const LINKED_KEY: &str = "input";

    /// Opens the stores in `folder`. `tell` prints a message for the user, such as that the disk is
    /// full.
    pub fn open(folder: &Path, linked: LinkedBody, tell: fn(&str)) -> Result<Self> {
        let StoredData { objects, database } = StoredData::open(Some(folder))?;
        let keys = vec![("pk".into(), false), ("sk".into(), false)];
        create_tables(&database, &[(STATE_TABLE.into(), keys)])?;

        let store = LocalS3::new(objects, Some(ErrorReporter::new("S3", folder, tell)), None);
        let s3 = s3::service(store.linking(Self::LINKED_KEY, linked)?, TrustedHosts::default());
        let reporter = ErrorReporter::new("DynamoDB", folder, tell);
        let hosts = TrustedHosts::default();
        Ok(Self {
            s3,
            dynamodb: Arc::new(LocalDynamoDb { database, hosts, failing: None, reporter }),
        })
    }

    /// Returns the variables that name these stores. Nothing connects to the endpoint, which only
    /// makes the SDK put the bucket's name in the path.
    pub fn variables() -> Vec<(String, String)> {
        let variables = [
            ("FOREBAY_BUCKET", BUCKET),
            ("FOREBAY_STATE_TABLE", STATE_TABLE),
            ("AWS_ENDPOINT_URL_S3", "http://127.0.0.1"),
        ];
        variables.map(|(name, value)| (name.into(), value.into())).into()
    }

    /// Returns a configuration whose clients call these stores, whatever their endpoints are.
    pub fn into_config(self) -> SdkConfig {
        let connector = SharedHttpConnector::new(self);
        let credentials = Credentials::new(ACCESS_KEY, SECRET_KEY, None, None, "local");
        SdkConfig::builder()
            .behavior_version(BehaviorVersion::v2026_12_14())
            .region(Region::from_static("us-east-1"))
            .credentials_provider(SharedCredentialsProvider::new(credentials))
            .http_client(http_client_fn(move |_, _| connector.clone()))
            .build()
    }

    async fn answer(self, request: HttpRequest) -> Result<HttpResponse, BoxError> {
        let (mut parts, body) = request.try_into_http1x()?.into_parts();
        let body: Bytes = body.collect().await?.to_bytes();
        let (parts, body) = if parts.headers.contains_key("x-amz-target") {
            let (parts, body) = self.dynamodb.answer(&parts.headers, &body).into_parts();
            (parts, body.collect().await?.to_bytes())
        } else {
            // The signature covers this header, which an HTTP client would have added.
            parts.headers.insert(HOST, parts.uri.host().unwrap_or_default().parse()?);
            let reply = self.s3.call(http::Request::from_parts(parts, body.into())).await;
            let (parts, body) = reply?.into_parts();
            (parts, body.collect().await?.to_bytes())
        };
        Ok(http::Response::from_parts(parts, SdkBody::from(body)).try_into()?)
    }
}

impl HttpConnector for InProcessStores {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let answering = self.clone().answer(request);
        HttpConnectorFuture::new(async { answering.await.map_err(ConnectorError::io) })
    }
}

impl std::fmt::Debug for InProcessStores {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("InProcessStores").finish_non_exhaustive()
    }
}
