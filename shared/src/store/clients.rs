//! Builds the SDK clients, with every time-out and retry rule stated.

use std::{sync::OnceLock, time::Duration};

use aws_config::{
    BehaviorVersion, Region, SdkConfig, retry::RetryConfig,
    stalled_stream_protection::StalledStreamProtectionConfig, timeout::TimeoutConfig,
};
use aws_sdk_s3::config::{
    Credentials, IdentityCache, RequestChecksumCalculation, ResponseChecksumValidation,
    endpoint::{DefaultResolver, Endpoint, EndpointFuture, Params, ResolveEndpoint},
    retry::RetryPartition,
};
use aws_types::service_config::ServiceConfigKey;
use forebay_format::settings::Environment;

use super::Connections;

const CONNECT: Duration = Duration::from_secs(2);
const DYNAMODB_ATTEMPT: Duration = Duration::from_secs(3);
const DYNAMODB_OPERATION: Duration = Duration::from_secs(8);
pub(super) const S3_ATTEMPT: Duration = Duration::from_secs(8);
const S3_OPERATION: Duration = Duration::from_secs(20);

/// The AWS configuration that Forebay runs with: the usual credential and region look-up, with
/// keys and a region in `variable` taking precedence. Its `HTTPS_PROXY` and `NO_PROXY` apply.
pub async fn aws_config<'a>(variable: impl Fn(&str) -> Option<&'a str>) -> SdkConfig {
    let connections = Connections::new(&variable);
    aws_config_over(connections, variable).await
}

/// [`aws_config`], for a caller that keeps hold of the connections.
pub async fn aws_config_over<'a>(
    connections: Connections,
    variable: impl Fn(&str) -> Option<&'a str>,
) -> SdkConfig {
    // Pinned, so that an SDK upgrade cannot change retries or time-outs unseen.
    let mut loader = aws_config::defaults(BehaviorVersion::v2026_12_14()).http_client(connections);
    if let Some(region) = variable("AWS_REGION") {
        loader = loader.region(Region::new(region.to_owned()));
    }
    if let (Some(key), Some(secret)) =
        (variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"))
    {
        let credentials = Credentials::new(
            key,
            secret,
            variable("AWS_SESSION_TOKEN").map(Into::into),
            None,
            "environment",
        );
        loader = loader.credentials_provider(credentials).identity_cache(IdentityCache::no_cache());
    }
    loader.load().await
}

/// The endpoint that replaces a service's own: the environment's, or else the profile's.
fn endpoint(config: &SdkConfig, environment: &Environment, service: &str) -> Option<String> {
    let configured = |variable| {
        let key = ServiceConfigKey::builder().service_id(service).profile("endpoint_url");
        config.service_config()?.load_config(key.env(variable).build().ok()?)
    };
    let given = environment.endpoint(&service.to_uppercase().replace(' ', "_")).map(String::from);
    given.or_else(|| match configured("AWS_ENDPOINT_URL")? {
        // The SDK takes an empty variable for an endpoint, and looks no further.
        url if url.is_empty() => configured("FOREBAY_NEVER_SET"),
        url => Some(url),
    })
}

/// Whose calls a client makes, which decides how it waits and retries.
#[derive(Clone, Copy)]
enum Role {
    Bucket,
    Bookkeeping,
    /// Never retried by the SDK: the pacer must see every throttle.
    Rows,
}

fn tuned(config: &SdkConfig, role: Role) -> SdkConfig {
    let (attempt, operation, attempts) = match role {
        Role::Bucket => (S3_ATTEMPT, S3_OPERATION, 3),
        Role::Bookkeeping => (DYNAMODB_ATTEMPT, DYNAMODB_OPERATION, 4),
        Role::Rows => (DYNAMODB_ATTEMPT, DYNAMODB_OPERATION, 1),
    };
    let timeouts = TimeoutConfig::builder()
        .connect_timeout(CONNECT)
        .operation_attempt_timeout(attempt)
        .operation_timeout(operation);
    let retries = RetryConfig::standard()
        .with_max_attempts(attempts)
        .with_initial_backoff(Duration::from_millis(50));
    config
        .to_builder()
        .timeout_config(timeouts.build())
        .retry_config(retries.with_max_backoff(Duration::from_secs(1)))
        // The time-outs cover a stalled body, and the watchdog costs CPU on every call.
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
        .build()
}

/// One client, at its endpoint, with a retry quota that no other client drains.
macro_rules! client {
    ($sdk:ident, $service:literal, $config:expr, $environment:expr, $role:expr) => {{
        let config = tuned($config, $role);
        let mut builder = $sdk::config::Builder::from(&config);
        // Again, because DynamoDB's client replaces the attempts that it takes from a shared config.
        builder.set_retry_config(config.retry_config().cloned());
        builder.set_endpoint_url(endpoint($config, $environment, $service));
        builder.retry_partition(RetryPartition::custom($service).build())
    }};
}

/// S3's rules are run once, and not for each key: every call of a client goes to one bucket.
#[derive(Debug, Default)]
struct FirstEndpoint(OnceLock<Endpoint>);

impl ResolveEndpoint for FirstEndpoint {
    fn resolve_endpoint<'a>(&'a self, params: &'a Params) -> EndpointFuture<'a> {
        if let Some(endpoint) = self.0.get() {
            return EndpointFuture::ready(Ok(endpoint.clone()));
        }
        EndpointFuture::new(async move {
            let endpoint =
                ResolveEndpoint::resolve_endpoint(&DefaultResolver::new(), params).await?;
            Ok(self.0.get_or_init(|| endpoint).clone())
        })
    }
}

pub(super) fn s3(config: &SdkConfig, environment: &Environment) -> aws_sdk_s3::Client {
    let builder = client!(aws_sdk_s3, "S3", config, environment, Role::Bucket)
        .force_path_style(endpoint(config, environment, "S3").is_some())
        .endpoint_resolver(FirstEndpoint::default())
        // The signature already covers the body's SHA-256, which S3 checks.
        .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
        .response_checksum_validation(ResponseChecksumValidation::WhenRequired);
    aws_sdk_s3::Client::from_conf(builder.build())
}

pub(super) fn state_table(
    config: &SdkConfig,
    environment: &Environment,
) -> aws_sdk_dynamodb::Client {
    aws_sdk_dynamodb::Client::from_conf(
        client!(aws_sdk_dynamodb, "DynamoDB", config, environment, Role::Bookkeeping).build(),
    )
}

pub(super) fn data_tables(
    config: &SdkConfig,
    environment: &Environment,
) -> aws_sdk_dynamodb::Client {
    aws_sdk_dynamodb::Client::from_conf(
        client!(aws_sdk_dynamodb, "DynamoDB", config, environment, Role::Rows).build(),
    )
}

pub(super) fn secrets(
    config: &SdkConfig,
    environment: &Environment,
) -> aws_sdk_secretsmanager::Client {
    aws_sdk_secretsmanager::Client::from_conf(
        client!(aws_sdk_secretsmanager, "Secrets Manager", config, environment, Role::Bookkeeping)
            .build(),
    )
}

pub(super) fn lambda(config: &SdkConfig, environment: &Environment) -> aws_sdk_lambda::Client {
    aws_sdk_lambda::Client::from_conf(
        client!(aws_sdk_lambda, "Lambda", config, environment, Role::Bookkeeping).build(),
    )
}

pub(super) fn event_bridge(
    config: &SdkConfig,
    environment: &Environment,
) -> aws_sdk_eventbridge::Client {
    aws_sdk_eventbridge::Client::from_conf(
        client!(aws_sdk_eventbridge, "EventBridge", config, environment, Role::Bookkeeping).build(),
    )
}
