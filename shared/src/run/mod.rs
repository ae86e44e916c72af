//! What every run has, whatever its job: options, a deadline, a stop signal, a report and leases.
//!
//! A run is one task. Its concurrency is futures polled side by side, so no lock is ever contended.

mod arrivals;
mod bell;
pub mod concurrently;
mod control;
mod deadline;
mod lease;
pub mod notes;
mod options;
mod report;
mod reporter;
mod schedule;
mod tasks;
mod work;

pub(crate) use arrivals::Arrivals;
pub(crate) use bell::Bell;
pub(crate) use control::{Risk, RunControl};
pub(crate) use deadline::Deadline;
pub(crate) use lease::{Lease, Leases};
pub(crate) use notes::Notes;
pub use options::{Run, Selection};
pub use report::{DatasetReport, Progress, RunReport};
pub(crate) use reporter::{Observer, Reporter};
pub(crate) use schedule::{PLACES, run_tasks};
pub(crate) use tasks::{Budget, Company, Task};
pub(crate) use work::Work;
