//! The parts of `/openapi.json` that several routes share.
//!
//! Each handler describes itself in its `#[utoipa::path]` attribute, which names the types here.

mod document;
mod errors;
mod parameters;
pub mod records;

pub use document::BaseDocument;
pub use errors::{ConfirmErrors, GetErrors, PostErrors, RowListErrors};
pub use parameters::{BodyQuery, DatasetPath, IdempotencyHeader, RequestPath};
