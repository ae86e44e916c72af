//! The parts that the processing of one dataset's payloads uses.

use std::sync::atomic::AtomicBool;

use super::{arrivals::ArrivalWatch, listing::PendingListing};
use crate::{
    deployment::Run, ledger::Ledger, payloads::BodyChecks, runtime::DatasetTask, write::RowWriter,
};

pub struct Processor<'a> {
    pub run: &'a Run<'a>,
    pub task: &'a DatasetTask<'a>,
    pub writer: RowWriter<'a>,
    pub ledger: Ledger<'a>,
    pub checks: BodyChecks<'a>,
    pub listing: PendingListing<'a>,
    pub arrivals: ArrivalWatch<'a>,
    /// The task holds the dataset's lease, and the table did not throttle the run before it.
    pub may_lead_workers: AtomicBool,
}

impl<'a> Processor<'a> {
    pub fn new(run: &'a Run<'a>, task: &'a DatasetTask<'a>) -> Self {
        Self {
            run,
            task,
            writer: run.writer(task),
            ledger: run.ledger(),
            checks: BodyChecks::new(task.state, task.dataset),
            listing: PendingListing::new(task),
            arrivals: ArrivalWatch::new(task),
            may_lead_workers: AtomicBool::new(false),
        }
    }
}
