//! The errors that a sender sees: that of a whole request, and that of one row.

use serde::{Deserialize, Serialize};

use super::{
    codes::{Code, RequestCode, RowCode},
    remedy::Remedy,
};

impl RequestCode {
    pub fn because(self, message: impl Into<String>) -> Refusal {
        Refusal { code: self, message: message.into(), remedy: None }
    }
}

impl RowCode {
    pub fn because(self, message: impl Into<String>) -> RowError {
        let message = message.into();
        RowError { code: self, field: None, column: None, message, hint: None, remedy: None }
    }
}

/// Why a request, or a stored payload, cannot be read. The message may quote the sender's
/// text, so it goes to the sender and never to a log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Refusal {
    pub code: RequestCode,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remedy: Option<Remedy>,
}

impl Refusal {
    /// Records which remedy the message names.
    pub fn with_remedy(self, remedy: Remedy) -> Self {
        Self { remedy: Some(remedy), ..self }
    }
}

/// The hint for text that may stand for a missing value.
pub const IF_ABSENT: &str = "list it in `null_values` if it means absent";

/// One error of a row.
// The error may quote the sender's text, so it is never logged. A client of the API reads the code
// as a `String`, because a later release may send a code that the client does not know.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = Fault, bound = "")]
pub struct RowError<C = RowCode> {
    #[schema(value_type = RowCode)]
    pub code: C,
    #[schema(required, example = "score")]
    pub field: Option<String>,
    /// What the sender's own file calls the field. It is absent if that is the field's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(example = "Score (%)")]
    pub column: Option<String>,
    /// The cause, and what to send instead.
    pub message: String,
    /// What the dataset's owner could do about it.
    #[schema(required)]
    pub hint: Option<String>,
    /// The change to the request that the message or the hint asks for, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Remedy>, nullable = false)]
    pub remedy: Option<Box<Remedy>>,
}

impl<C> RowError<C> {
    /// Returns the name by which the sender knows the wrong field: its column, or else the field's
    /// own name.
    pub fn place(&self) -> Option<&str> {
        self.column.as_deref().or(self.field.as_deref())
    }
}

/// The position and the errors of one row, as a client reads them from `/rows` or `/validate`.
#[derive(Debug, Deserialize)]
pub struct RowErrors<C = String> {
    pub row: u32,
    pub line: Option<u32>,
    pub part: Option<String>,
    pub errors: Vec<RowError<C>>,
}

/// Shows the message and the hint, because the dataset's owner can act on both.
impl std::fmt::Display for RowError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)?;
        if let Some(hint) = &self.hint {
            write!(f, ", or {hint}")?;
        }
        Ok(())
    }
}

impl RowError {
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn in_field(mut self, name: &str) -> Self {
        self.field = Some(name.chars().take(256).collect());
        self
    }
}

/// A [`Refusal`] as an error that a command can report.
#[derive(Debug, thiserror::Error)]
#[error("{}: {}", .0.code.as_str(), .0.message)]
pub struct RefusedBody(pub Refusal);

impl From<Refusal> for RefusedBody {
    fn from(refusal: Refusal) -> Self {
        Self(refusal)
    }
}
