//! The parts that the processing of one dataset's payloads uses.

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
        }
    }
}
