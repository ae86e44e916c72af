//! The errors that checking the settings and the environment can produce.

use std::ops::Range;

/// A mistake in the settings or the environment.
#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    /// The file cannot be read.
    #[error(
        "cannot read the settings at {path}; check the path, or create them with `forebay init`"
    )]
    Unreadable { path: String, source: std::io::Error },
    /// The file holds a mistake.
    #[error("{path}:{line}: {message}")]
    Invalid { path: String, line: usize, message: String },
    /// A variable is missing or wrong.
    #[error("{name} {problem}")]
    Variable { name: &'static str, problem: &'static str },
}

/// The byte range of a mistake in the file, and the message that describes the mistake.
pub(super) struct Mistake(pub Range<usize>, pub String);

pub(super) fn mistake<T>(span: Range<usize>, message: impl Into<String>) -> Result<T, Mistake> {
    Err(Mistake(span, message.into()))
}

/// The range is left empty, for the caller of `Template::parse` to fill in.
impl From<&'static str> for Mistake {
    fn from(message: &'static str) -> Self {
        Self(0..0, message.into())
    }
}
