//! Store errors, sorted by what the caller should do about them.

use std::error::Error;

use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};

type BoxError = Box<dyn Error + Send + Sync>;

/// A call to S3, DynamoDB or another AWS service failed.
///
/// The error's own text is safe to log. Its `source` is the service's message, which may quote an
/// item.
#[derive(Debug, thiserror::Error)]
#[error("{operation} failed: {code}")]
pub struct StoreError {
    operation: &'static str,
    code: String,
    pub(crate) class: ErrorClass,
    source: BoxError,
}

/// The clone has only the text of the source.
impl Clone for StoreError {
    fn clone(&self) -> Self {
        Self::new(self.class, self.operation, self.code.clone(), self.detail())
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum ErrorClass {
    /// The call had no effect, and the caller should slow down.
    Throttled,
    /// The call timed out or met a server error, so it may have taken effect.
    Transient,
    /// DynamoDB refused the call. A row is to blame for that only if the table accepts other
    /// writes.
    Invalid,
    /// The resource is missing or access is denied, so every such call fails.
    Configuration,
    /// What is stored is not in a format that this release reads.
    Unreadable,
}

impl ErrorClass {
    /// Classifies an error code. The shorter codes in the reply to a PartiQL batch are covered too.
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
            // Transaction conflicts, replication conflicts and a full item collection can all be
            // temporary.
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
        Self { operation, class: ErrorClass::of(&code), code, source }
    }

    /// Returns an error that the service reported inside a reply with status 200.
    pub(super) fn from_code(operation: &'static str, code: &str, message: Option<&str>) -> Self {
        Self {
            operation,
            class: ErrorClass::of(code),
            code: code.into(),
            source: message.unwrap_or(code).into(),
        }
    }

    pub(crate) fn new(
        class: ErrorClass,
        operation: &'static str,
        problem: impl Into<String>,
        cause: impl Into<BoxError>,
    ) -> Self {
        Self { operation, class, code: problem.into(), source: cause.into() }
    }

    pub(crate) fn unreadable(operation: &'static str, cause: impl Into<BoxError>) -> Self {
        Self::new(
            ErrorClass::Unreadable,
            operation,
            "what is stored is damaged, or from a later release",
            cause,
        )
    }

    /// Returns whether the same call is worth making again.
    pub fn is_retryable(&self) -> bool {
        matches!(self.class, ErrorClass::Throttled | ErrorClass::Transient)
    }

    pub fn is_missing(&self) -> bool {
        self.code.starts_with("ResourceNotFound")
    }

    pub fn is_denied(&self) -> bool {
        self.code.starts_with("AccessDenied") || self.code == "HTTP 403"
    }

    /// Returns the service's own message.
    pub fn detail(&self) -> String {
        self.source.to_string()
    }
}

/// Wraps an SDK error so that it displays the service's message. By itself, an SDK error displays
/// as "service error", with the message two levels down.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Explained {
    message: String,
    source: BoxError,
}

/// Returns a function for `map_err` that converts the error of an SDK call.
pub(super) fn in_call<E>(operation: &'static str) -> impl FnOnce(SdkError<E>) -> StoreError
where
    E: ProvideErrorMetadata + Error + Send + Sync + 'static,
{
    move |error| StoreError::from_sdk(operation, error)
}
