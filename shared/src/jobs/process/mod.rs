//! Takes payloads from `pending/` to the table.
//!
//! The common path reads in this order: `start`, `job`, `queue`, `small` (or `large`), and `rows`.

mod arrivals;
mod job;
mod large;
mod large_queue;
mod leader;
mod listing;
mod processor;
mod queue;
mod rows;
mod senders;
mod small;
mod small_queue;
mod start;
mod workers;

pub use arrivals::QUIET_TIME;
pub use leader::Assignment;
pub use processor::Processor;
pub use start::{process_as_they_arrive, process_folder, process_selected};
pub use workers::work_on_share;
