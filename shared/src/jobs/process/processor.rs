//! The parts that the processing of one dataset's payloads uses.

use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;

use super::{arrivals::ArrivalWatch, listing::PendingListing, senders::ListedSenders};
use crate::{
    deployment::Run,
    ledger::Ledger,
    payloads::BodyChecks,
    runtime::{DatasetTask, lease_state::TurnsReached},
    write::RowWriter,
};

pub struct Processor<'a> {
    pub run: &'a Run<'a>,
    pub task: &'a DatasetTask<'a>,
    pub writer: RowWriter<'a>,
    pub ledger: Ledger<'a>,
    pub checks: BodyChecks<'a>,
    pub listing: PendingListing<'a>,
    pub arrivals: ArrivalWatch<'a>,
    pub senders: ListedSenders,
    pub turns_reached: Mutex<TurnsReached>,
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
            senders: ListedSenders::default(),
            turns_reached: Mutex::default(),
            may_lead_workers: AtomicBool::new(false),
        }
    }
}
