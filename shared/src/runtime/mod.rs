//! The parts that every job runs on: deadlines, schedulers, leases, timers, crash isolation and
//! reports.
//!
//! A run is one invocation of a function, or one command. It is a single tokio task whose futures
//! are polled side by side, so none of its locks is ever contended by another thread.

pub mod concurrently;
mod control;
mod dataset_scheduler;
mod deadline;
pub mod isolation;
mod lease;
pub mod lease_state;
mod memory;
mod options;
mod report;
mod reporter;
mod scheduler;
mod task;
mod timers;
mod turn_order;
mod work;

pub use control::{Risk, RunControl};
pub use dataset_scheduler::{Budget, DatasetScheduler, TaskSpec, run_tasks};
pub use deadline::Deadline;
pub use lease::{Lease, Leases};
pub use lease_state::LeaseState;
pub use memory::MemoryBudget;
pub use options::{RunOptions, Selection};
pub use report::{DatasetReport, Progress, RunReport};
pub use reporter::{Observer, Reporter};
pub use scheduler::{AfterTurn, Scheduler};
pub use task::DatasetTask;
pub use timers::TimerQueue;
pub use turn_order::{Place, TurnOrder};
pub use work::Work;
