//! The repairs that the console offers, and the background jobs that preview and run them.

mod action;
mod job;

pub use action::RepairAction;
pub use job::{JobState, RepairJob, RepairJobs};
