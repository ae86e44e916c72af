//! The library's entry points. Only this module knows every job.

mod arrival;
pub mod forebay;
pub mod http;
pub mod lambda;
pub mod repair;
mod tick;
