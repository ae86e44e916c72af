//! The few things that every job on a dataset uses.

use std::sync::atomic::AtomicU64;

use forebay_format::{model::clock::Clock, settings::Dataset};
use futures::FutureExt;

use super::{
    control::RunControl, dataset_scheduler::Budget, lease::Leases, report::DatasetReport,
    reporter::Reporter, work::Work,
};
use crate::store::{
    StoreError,
    bucket::Bucket,
    senders::Senders,
    state::StateTable,
    table::{DataTable, DataTables},
};

/// One job's work on one dataset during one run. A job that writes rows or commits them also holds
/// a writer or a ledger.
pub struct DatasetTask<'a> {
    pub dataset: &'a Dataset,
    pub bucket: &'a Bucket,
    pub state: &'a StateTable,
    pub tables: DataTables<'a>,
    pub senders: Senders<'a>,
    pub clock: Clock,
    pub control: RunControl,
    pub reporter: Reporter,
    /// This counts the rows that the table has answered for, before they are committed.
    pub answered_rows: &'a AtomicU64,
    pub budget: Budget,
}

impl<'a> DatasetTask<'a> {
    /// Returns the table of the first kind, which is the only one in a dataset that takes snapshots.
    pub fn first_table(&self) -> DataTable<'a> {
        self.tables.of(self.dataset.schema.first_kind())
    }

    /// Returns each of the dataset's tables once.
    pub fn all_tables(&self) -> Vec<DataTable<'a>> {
        let kinds = self.dataset.schema.one_kind_per_table();
        kinds.into_iter().map(|kind| self.tables.of(kind)).collect()
    }

    pub fn leases(&self) -> Leases<'a> {
        Leases { state: self.state, clock: self.clock, control: self.control.clone() }
    }

    /// Runs a step for as long as commits may go on. Returns `None` if time runs out, or if the
    /// step fails, in which case the error is added to the report.
    // An `async fn` would hold the step twice, as its argument and while it awaits it. Steps are
    // nested in steps, so that would double a future's size at each level.
    pub fn run_or_report<T>(
        &self,
        step: impl Future<Output = Result<T, StoreError>>,
    ) -> impl Future<Output = Option<T>> {
        let report = |error| self.reporter.problem(None, error);
        self.control.until_commits_end(step).map(move |result| result?.map_err(report).ok())
    }

    /// Runs a step that returns whether work remains. If the step fails or time runs out, as
    /// described for [`run_or_report`](Self::run_or_report), this returns `Work::Remains`.
    pub fn finish(
        &self,
        step: impl Future<Output = Result<Work, StoreError>>,
    ) -> impl Future<Output = Work> {
        self.run_or_report(step).map(|work| work.unwrap_or(Work::Remains))
    }

    /// Takes the task's report, when the task has ended with the given result.
    pub fn report(&self, work: Work) -> DatasetReport {
        let unfinished = work == Work::Remains || self.control.was_stopped();
        DatasetReport { unfinished, ..self.reporter.take_report() }
    }
}
