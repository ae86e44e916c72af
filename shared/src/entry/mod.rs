//! The ways into the library. Only this module knows every job.

mod arrival;
pub mod forebay;
pub mod http;
pub mod lambda;
pub mod repair;
mod tick;
