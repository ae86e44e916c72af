//! Tries the rows under `failed/` again: each day in a retry pass, and sooner with `retry_after`.

mod daily;
mod early;
mod pass;

pub use daily::{continue_pass, retry};
pub use early::{run_early_retries, set_early_retry};
