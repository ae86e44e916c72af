//! Collects one dataset's report, and passes events to the log and the observer. No decision
//! depends on the report.

use std::{fmt::Display, sync::Arc};

use forebay_format::model::{
    ids::{DatasetName, RequestId},
    receipt::RowCounts,
};
use parking_lot::Mutex;

use super::{DatasetReport, Progress, Work};
use crate::store::StoreError;

/// A callback that is told of each commit, so that a command can show progress.
pub type Observer = Arc<dyn Fn(&Progress) + Send + Sync>;

/// Collects a task's report. Clones of a reporter share one report.
#[derive(Clone)]
pub struct Reporter {
    dataset: DatasetName,
    report: Arc<Mutex<DatasetReport>>,
    observer: Option<Observer>,
}

impl Reporter {
    pub fn new(dataset: DatasetName, observer: Option<Observer>) -> Self {
        Self { dataset, report: Arc::default(), observer }
    }

    /// Starts the report with what was found before the task began.
    pub fn start_from(&self, report: DatasetReport) {
        *self.report.lock() = report;
    }

    pub fn update(&self, change: impl FnOnce(&mut DatasetReport)) {
        change(&mut self.report.lock());
    }

    /// Records that a repair has worked on an object or a request, or in a dry run, that it would.
    pub fn touched(&self, name: &impl ToString) {
        self.report.lock().touched.insert(name.to_string());
    }

    /// Reports something that went wrong. The text is logged, so it must not quote a sender's data.
    pub fn problem(&self, request: Option<RequestId>, problem: impl Display) {
        self.update(|report| report.problem(self.dataset.as_str(), request, problem));
    }

    /// Reports a store's error, and returns `Work::Remains`, because the step is left for a later
    /// run.
    pub fn failed(&self, request: Option<RequestId>, error: StoreError) -> Work {
        self.problem(request, error);
        Work::Remains
    }

    /// Reports that the table accepts no writes. Only the first reason is kept.
    pub fn table_unavailable(&self, table: &str, why: &StoreError) {
        let was_reported = std::mem::replace(&mut self.report.lock().table_unavailable, true);
        if !was_reported {
            self.problem(
                None,
                format_args!(
                    "the table {table} accepts no writes, so rows stay where they are: {why}"
                ),
            );
        }
    }

    /// Counts the rows of a commit. `request_work` is `Done` if this commit has finished their
    /// request.
    pub fn committed(&self, request_id: RequestId, rows: RowCounts, request_work: Work) {
        self.update(|report| report.rows += rows);
        if rows.total > 0 {
            let RowCounts {
                total: _,
                waiting: _,
                written,
                superseded,
                retrying,
                rejected,
                deleted,
                unchanged,
                skipped,
            } = rows;
            tracing::info!(
                dataset = self.dataset.as_str(),
                requestId = %request_id,
                written,
                superseded,
                retrying,
                rejected,
                deleted,
                unchanged,
                skipped,
                "rows settled"
            );
        }
        if let Some(observer) = &self.observer {
            let done = request_work == Work::Done;
            observer(&Progress { dataset: self.dataset.clone(), request_id, rows, done });
        }
    }

    /// Tells the observer that this run has finished a request, and has no more of its rows to
    /// count.
    pub fn finished(&self, request_id: RequestId) {
        self.committed(request_id, RowCounts::default(), Work::Done);
    }

    pub fn take_report(&self) -> DatasetReport {
        std::mem::take(&mut self.report.lock())
    }
}
