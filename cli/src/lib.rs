//! The embedded stores of `forebay dev`, which the tests use too. This is not a public API.

#[doc(hidden)]
pub mod local;
