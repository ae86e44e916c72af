//! Store errors, sorted by what the caller should do about them.

use std::error::Error;

use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};

type BoxError = Box<dyn Error + Send + Sync>;

/// A call to S3, DynamoDB or another AWS service failed.
///
/// Its own text is safe to log. Its `source` is the service's message, which may quote an item.
#[derive(Debug, thiserror::Error)]
#[error("{operation} failed: {code}")]
pub struct StoreError {
    operation: &'static str,
    code: String,
    pub(crate) class: Class,
    source: BoxError,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Class {
    /// Nothing was done. Slow down.
    Throttled,
    /// A time-out or a server error: the call may have taken effect.
    Transient,
    /// DynamoDB refused the request. That is one row's fault only if the table takes others.
    Invalid,
    /// The resource is missing or access is denied, so every such call fails.
    Configuration,
    /// What is stored is not in a format that this release reads.
    Unreadable,
}

impl Class {
    /// By the error's code, including the shorter codes inside a PartiQL batch's reply.
    fn of(code: &str) -> Self {
        match code.trim_end_matches("Exception") {
            "ProvisionedThroughputExceeded"
            | "Throttling"
            | "ThrottlingError"
            | "RequestLimitExceeded"
            | "SlowDown" => Self::Throttled,
            "Validation" | "ValidationError" | "Serialization" => Self::Invalid,
            "ResourceNotFound"
            | "AccessDenied"
            | "UnrecognizedClient"
            | "IncompleteSignature"
            | "InvalidSignature"
            | "MissingAuthenticationToken"
            | "InvalidEndpoint"
            | "ExpiredToken"
            | "NoSuchBucket" => Self::Configuration,
            // Transaction and replication conflicts and a full item collection can all pass.
            _ => Self::Transient,
        }
    }
}

impl StoreError {
    pub(super) fn from_sdk<E>(operation: &'static str, error: SdkError<E>) -> Self
    where
        E: ProvideErrorMetadata + Error + Send + Sync + 'static,
    {
        let code = match (&error, error.code()) {
            (_, Some(code)) => code.into(),
            (SdkError::TimeoutError(_), _) => "timed out".into(),
            (SdkError::DispatchFailure(_), _) => "the service could not be reached".into(),
            _ => error.raw_response().map_or("no request was sent".into(), |reply| {
                format!("HTTP {}", reply.status().as_u16())
            }),
        };
        let source: BoxError = match error.message() {
            Some(message) => Box::new(Explained { message: message.into(), source: error.into() }),
            None => error.into(),
        };
        Self { operation, class: Class::of(&code), code, source }
    }

    /// An error that came inside a 200.
    pub(super) fn from_code(operation: &'static str, code: &str, message: Option<&str>) -> Self {
        Self {
            operation,
            class: Class::of(code),
            code: code.into(),
            source: message.unwrap_or(code).into(),
        }
    }

    pub(crate) fn new(
        class: Class,
        operation: &'static str,
        problem: impl Into<String>,
        cause: impl Into<BoxError>,
    ) -> Self {
        Self { operation, class, code: problem.into(), source: cause.into() }
    }

    pub(crate) fn unreadable(operation: &'static str, cause: impl Into<BoxError>) -> Self {
        Self::new(
            Class::Unreadable,
            operation,
            "what is stored is damaged, or from a later release",
            cause,
        )
    }

    /// Whether the same call is worth making again.
    pub(crate) fn may_pass(&self) -> bool {
        matches!(self.class, Class::Throttled | Class::Transient)
    }

    pub(crate) fn is_denied(&self) -> bool {
        self.code.starts_with("AccessDenied") || self.code == "HTTP 403"
    }

    /// The service's own words.
    pub(crate) fn detail(&self) -> String {
        self.source.to_string()
    }
}

/// The SDK's errors display as "service error", with the message two levels down.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Explained {
    message: String,
    source: BoxError,
}

/// `map_err` for an SDK call.
pub(super) fn in_call<E>(operation: &'static str) -> impl FnOnce(SdkError<E>) -> StoreError
where
    E: ProvideErrorMetadata + Error + Send + Sync + 'static,
{
    move |error| StoreError::from_sdk(operation, error)
}
