//! What a run did.

use std::collections::{BTreeMap, BTreeSet};

use forebay_format::model::{
    ids::{DatasetName, RequestId},
    receipt::RowCounts,
};
use serde::Serialize;

/// The result of a run, by dataset. A dataset with nothing to do is left out.
#[derive(Debug, Default, Serialize)]
pub struct RunReport {
    pub datasets: BTreeMap<String, DatasetReport>,
}

/// One dataset's part of a run.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DatasetReport {
    /// Payloads finished, redriven, discarded or replayed.
    pub requests: u64,
    /// Rows by the state that this run gave them. In a dry run, by the state that they have.
    pub rows: RowCounts,
    /// Items that snapshots lacked, or that came back after their delete.
    #[serde(skip_serializing_if = "is_zero")]
    pub removed: u64,
    /// Payloads that were unreadable or stopped, and snapshots that were held.
    pub failed_requests: u64,
    /// The rejected rows that raise the alarm.
    #[serde(skip)]
    pub(crate) alarming_rows: u64,
    /// Notices that a sender's receiver, or the event bus, has taken.
    #[serde(skip_serializing_if = "is_zero")]
    pub notices_sent: u64,
    /// Tries of notices that were not taken.
    #[serde(skip_serializing_if = "is_zero")]
    pub notices_failed: u64,
    /// Nothing has arrived for longer than `expect_every`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub silent: bool,
    /// Cancelled requests that a redrive or a replay has left out.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub left_out: BTreeSet<RequestId>,
    /// Rows that a replay leaves out, because the table's owner has deleted or replaced their items.
    #[serde(skip_serializing_if = "is_zero")]
    pub not_recreated: u64,
    /// Further rows that it leaves out, which may instead have had other keys when they were written.
    #[serde(skip_serializing_if = "is_zero")]
    pub not_recreated_unsure: u64,
    pub writes_sent: u64,
    pub writes_throttled: u64,
    /// Pending requests when the run began, counted up to 10,000.
    pub backlog: u64,
    pub oldest_pending_seconds: u64,
    /// Rows still under `failed/` after a retry run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub awaiting_retry: Option<u64>,
    pub workers_invoked: u32,
    pub paused: bool,
    /// Another run holds the dataset's lease.
    pub busy: bool,
    /// The table takes nothing, so the dataset rested.
    pub table_unavailable: bool,
    /// Some selected work is left for a later run.
    pub unfinished: bool,
    /// The first few things that went wrong. None of them lost a row.
    pub problems: Vec<String>,
    /// Each replayed request's id, and the id of its replay.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub replays: BTreeMap<RequestId, RequestId>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// A step that a run has committed.
#[derive(Debug, Clone)]
pub struct Progress {
    pub dataset: DatasetName,
    pub request_id: RequestId,
    /// The rows that this step settled or set aside.
    pub rows: RowCounts,
    /// The run has finished its work on this request. It says so once.
    pub done: bool,
}

impl RunReport {
    /// The rows of all datasets.
    pub fn rows(&self) -> RowCounts {
        let mut rows = RowCounts::default();
        self.datasets.values().for_each(|dataset| rows += dataset.rows);
        rows
    }

    pub(crate) fn merge(&mut self, other: Self) {
        other.datasets.into_iter().for_each(|(name, report)| self.add(&name, report));
    }

    pub(crate) fn add(&mut self, name: &str, other: DatasetReport) {
        self.datasets.entry(name.into()).or_default().add(other);
    }
}

impl FromIterator<(String, DatasetReport)> for RunReport {
    fn from_iter<I: IntoIterator<Item = (String, DatasetReport)>>(reports: I) -> Self {
        let mut all = Self::default();
        reports.into_iter().for_each(|(name, report)| all.add(&name, report));
        all
    }
}

impl DatasetReport {
    /// Adds the report of other work on the same dataset.
    fn add(&mut self, other: Self) {
        self.requests += other.requests;
        self.rows += other.rows;
        self.removed += other.removed;
        self.failed_requests += other.failed_requests;
        self.alarming_rows += other.alarming_rows;
        self.notices_sent += other.notices_sent;
        self.notices_failed += other.notices_failed;
        self.silent |= other.silent;
        self.left_out.extend(other.left_out);
        self.not_recreated += other.not_recreated;
        self.not_recreated_unsure += other.not_recreated_unsure;
        self.writes_sent += other.writes_sent;
        self.writes_throttled += other.writes_throttled;
        self.backlog += other.backlog;
        self.oldest_pending_seconds += other.oldest_pending_seconds;
        self.awaiting_retry = other.awaiting_retry.or(self.awaiting_retry);
        self.workers_invoked += other.workers_invoked;
        self.paused |= other.paused;
        self.busy |= other.busy;
        self.table_unavailable |= other.table_unavailable;
        self.unfinished |= other.unfinished;
        for problem in other.problems {
            if !self.problems.contains(&problem) {
                self.problems.push(problem);
            }
        }
        self.replays.extend(other.replays);
    }

    /// Adds the report of the same work, started again.
    pub(super) fn continue_with(&mut self, later: Self) {
        if !later.busy {
            self.unfinished = false;
            self.add(Self { backlog: 0, oldest_pending_seconds: 0, ..later });
        }
    }

    /// Notes and logs something that is safe to log. An outage logs a few lines, not thousands.
    pub(crate) fn problem(
        &mut self,
        dataset: &str,
        request: Option<RequestId>,
        problem: impl std::fmt::Display,
    ) {
        const KEPT: usize = 10;
        if self.problems.len() < KEPT {
            tracing::warn!(dataset, requestId = request.map(tracing::field::display), "{problem}");
            self.problems.push(
                request
                    .map_or_else(|| problem.to_string(), |id| format!("request {id}: {problem}")),
            );
        }
    }
}
