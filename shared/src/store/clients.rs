//! Builds the SDK clients, with every time-out and retry rule stated.

use std::{
    sync::{Arc, LazyLock, OnceLock},
    time::Duration,
};

use aws_config::{
    BehaviorVersion, ConfigLoader, Region, SdkConfig, profile::ProfileFileCredentialsProvider,
    provider_config::ProviderConfig, retry::RetryConfig,
    stalled_stream_protection::StalledStreamProtectionConfig, timeout::TimeoutConfig,
};
use aws_sdk_s3::config::{
    Credentials, IdentityCache, RequestChecksumCalculation, ResponseChecksumValidation,
    SharedCredentialsProvider,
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

/// A client that is built on first use.
pub(super) type Lazy<Client> = Arc<LazyLock<Client, Box<dyn FnOnce() -> Client + Send>>>;

pub(super) fn lazy<Client: 'static>(
    config: &SdkConfig,
    environment: &Environment,
    build: fn(&SdkConfig, &Environment) -> Client,
) -> Lazy<Client> {
    let config = config.clone();
    let environment = environment.clone();
    Arc::new(LazyLock::new(Box::new(move || build(&config, &environment))))
}

/// Loads the AWS configuration that Forebay runs with. Credentials and the region are looked up as
/// usual, except that access keys and a region from `variable` take precedence. `HTTPS_PROXY` and
/// `NO_PROXY` are read from `variable` too.
pub async fn aws_config<'a>(variable: impl Fn(&str) -> Option<&'a str>) -> SdkConfig {
    let connections = Connections::new(&variable);
    aws_config_over(connections, variable).await
}

/// Loads the same configuration as [`aws_config`], over connections that the caller provides.
pub async fn aws_config_over<'a>(
    connections: Connections,
    variable: impl Fn(&str) -> Option<&'a str>,
) -> SdkConfig {
    let mut loader = loader(connections, &variable);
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

/// Loads the configuration of a named profile. As with the AWS CLI's `--profile`, the profile's
/// credentials are used even if access keys are set.
pub async fn aws_config_of_profile<'a>(
    profile: &str,
    variable: impl Fn(&str) -> Option<&'a str>,
) -> SdkConfig {
    let connections = Connections::new(&variable);
    let config = loader(connections.clone(), &variable).profile_name(profile).load().await;
    let provider_config = ProviderConfig::without_region()
        .with_region(config.region().cloned())
        .with_behavior_version(config.behavior_version())
        .with_http_client(connections);
    let provider = ProfileFileCredentialsProvider::builder().configure(&provider_config);
    let provider = SharedCredentialsProvider::new(provider.profile_name(profile).build());
    config.into_builder().credentials_provider(provider).build()
}

fn loader<'a>(
    connections: Connections,
    variable: impl Fn(&str) -> Option<&'a str>,
) -> ConfigLoader {
    // The version is fixed, so that an SDK upgrade cannot silently change retries or time-outs.
    let loader = aws_config::defaults(BehaviorVersion::v2026_12_14()).http_client(connections);
    match variable("AWS_REGION") {
        Some(region) => loader.region(Region::new(region.to_owned())),
        None => loader,
    }
}

/// Returns the endpoint that overrides a service's default, from the environment or else from the
/// AWS profile.
fn endpoint(config: &SdkConfig, environment: &Environment, service: &str) -> Option<String> {
    let configured = |variable| {
        let key = ServiceConfigKey::builder().service_id(service).profile("endpoint_url");
        config.service_config()?.load_config(key.env(variable).build().ok()?)
    };
    let given = environment.endpoint(&service.to_uppercase().replace(' ', "_")).map(String::from);
    given.or_else(|| match configured("AWS_ENDPOINT_URL")? {
        // The SDK treats an empty variable as an endpoint, and then ignores the profile. Asking for
        // a variable that is never set makes the SDK read the profile.
        url if url.is_empty() => configured("FOREBAY_NEVER_SET"),
        url => Some(url),
    })
}

/// The purpose of a client, which decides its time-outs and retries.
#[derive(Clone, Copy)]
enum ClientPurpose {
    Bucket,
    Bookkeeping,
    /// The SDK never retries these calls, because the pacer must see every throttle.
    Rows,
}

fn with_timeouts_and_retries(config: &SdkConfig, purpose: ClientPurpose) -> SdkConfig {
    let (attempt, operation, attempts) = match purpose {
        ClientPurpose::Bucket => (S3_ATTEMPT, S3_OPERATION, 3),
        ClientPurpose::Bookkeeping => (DYNAMODB_ATTEMPT, DYNAMODB_OPERATION, 4),
        ClientPurpose::Rows => (DYNAMODB_ATTEMPT, DYNAMODB_OPERATION, 1),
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

/// Returns the configuration builder for one client, with its endpoint and with a retry quota that
/// no other client drains.
macro_rules! client {
    ($sdk:ident, $service:literal, $config:expr, $environment:expr, $purpose:expr) => {{
        let config = with_timeouts_and_retries($config, $purpose);
        let mut builder = $sdk::config::Builder::from(&config);
        // The retry rules are set again, because DynamoDB's client overrides the number of attempts
        // in a shared configuration.
        builder.set_retry_config(config.retry_config().cloned());
        builder.set_endpoint_url(endpoint($config, $environment, $service));
        builder.retry_partition(RetryPartition::custom($service).build())
    }};
}

/// Resolves S3's endpoint once instead of for each key, because all of a client's calls go to one
/// bucket.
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
    let builder = client!(aws_sdk_s3, "S3", config, environment, ClientPurpose::Bucket)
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
        client!(aws_sdk_dynamodb, "DynamoDB", config, environment, ClientPurpose::Bookkeeping)
            .build(),
    )
}

pub(super) fn data_tables(
    config: &SdkConfig,
    environment: &Environment,
) -> aws_sdk_dynamodb::Client {
    aws_sdk_dynamodb::Client::from_conf(
        client!(aws_sdk_dynamodb, "DynamoDB", config, environment, ClientPurpose::Rows).build(),
    )
}

pub(super) fn secrets(
    config: &SdkConfig,
    environment: &Environment,
) -> aws_sdk_secretsmanager::Client {
    aws_sdk_secretsmanager::Client::from_conf(
        client!(
            aws_sdk_secretsmanager,
            "Secrets Manager",
            config,
            environment,
            ClientPurpose::Bookkeeping
        )
        .build(),
    )
}

pub(super) fn lambda(config: &SdkConfig, environment: &Environment) -> aws_sdk_lambda::Client {
    aws_sdk_lambda::Client::from_conf(
        client!(aws_sdk_lambda, "Lambda", config, environment, ClientPurpose::Bookkeeping).build(),
    )
}

pub(super) fn event_bridge(
    config: &SdkConfig,
    environment: &Environment,
) -> aws_sdk_eventbridge::Client {
    aws_sdk_eventbridge::Client::from_conf(
        client!(
            aws_sdk_eventbridge,
            "EventBridge",
            config,
            environment,
            ClientPurpose::Bookkeeping
        )
        .build(),
    )
}
