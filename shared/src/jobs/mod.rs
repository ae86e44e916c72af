//! The work that Forebay does by itself. `entry/tick.rs` starts most of these jobs.

pub mod accept;
pub mod confirm;
mod decisions;
pub mod inbox;
pub mod notify;
pub mod process;
pub mod recheck;
pub mod retry;
pub mod set_aside;
pub mod silence;
pub mod snapshot;
