//! The report of what a run has done.

use std::collections::{BTreeMap, BTreeSet};

use forebay_format::model::{
    ids::{DatasetName, RequestId, SenderName},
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
    /// The number of payloads that the run has finished, redriven, discarded or replayed.
    pub requests: u64,
    /// The rows, counted by the state that this run gave them. A dry run of a redrive counts the
    /// states that they would get, and any other dry run counts their current states.
    pub rows: RowCounts,
    /// The number of items that were removed because a snapshot lacked them, or because they came
    /// back after their delete.
    #[serde(skip_serializing_if = "is_zero")]
    pub removed: u64,
    /// The number of payloads that were unreadable or stopped, and of snapshots that were held.
    pub failed_requests: u64,
    /// The number of rejected rows that raise the alarm.
    #[serde(skip)]
    pub(crate) alarming_rows: u64,
    /// The number of notifications that a sender's receiver, or the event bus, has accepted.
    #[serde(skip_serializing_if = "is_zero")]
    #[serde(rename = "noticesSent")]
    pub notifications_sent: u64,
    /// The number of attempts to send a notification that have failed.
    #[serde(skip_serializing_if = "is_zero")]
    #[serde(rename = "noticesFailed")]
    pub notifications_failed: u64,
    /// No request has arrived for longer than `expect_every`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub silent: bool,
    /// The senders from which no request has arrived for longer than their `expect_every`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub silent_senders: BTreeSet<SenderName>,
    /// The number of pending requests whose senders are paused. They are not in `backlog`.
    #[serde(skip_serializing_if = "is_zero")]
    pub of_paused_senders: u64,
    /// The cancelled requests that a redrive or a replay has left out.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub left_out: BTreeSet<RequestId>,
    /// The undone requests that a redrive or a replay has left out.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub left_out_as_undone: BTreeSet<RequestId>,
    /// The requests that are no longer cancelled, because a redrive or a replay has named them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub cancellations_lifted: BTreeSet<RequestId>,
    /// The set-aside objects, by key, and the archived requests, by id, that a redrive, a discard
    /// or a replay has worked on.
    #[serde(skip)]
    pub(crate) touched: BTreeSet<String>,
    /// The number of rows that a replay leaves out, because the table's owner has deleted or
    /// replaced their items.
    #[serde(skip_serializing_if = "is_zero")]
    pub not_recreated: u64,
    /// The number of further rows that a replay leaves out. Their items may be missing only because
    /// the rows had other keys when they were written.
    #[serde(skip_serializing_if = "is_zero")]
    pub not_recreated_unsure: u64,
    pub writes_sent: u64,
    pub writes_throttled: u64,
    /// The number of requests that were pending when the run began, counted up to 10,000.
    pub backlog: u64,
    pub oldest_pending_seconds: u64,
    /// The number of rows that are still under `failed/` after a retry pass.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub awaiting_retry: Option<u64>,
    pub workers_invoked: u32,
    pub paused: bool,
    /// Another run holds the dataset's lease.
    pub busy: bool,
    /// The table accepted no writes, so the run stopped writing this dataset.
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
    /// The counts of the rows that this step has settled or set aside.
    pub rows: RowCounts,
    /// The run has finished its work on this request. Only one step of a request has this set.
    pub done: bool,
}

impl RunReport {
    /// Returns the row counts of all datasets together.
    pub fn rows(&self) -> RowCounts {
        let mut rows = RowCounts::default();
        for dataset in self.datasets.values() {
            rows += dataset.rows;
        }
        rows
    }

    pub(crate) fn merge(&mut self, other: Self) {
        for (name, report) in other.datasets {
            self.add(&name, report);
        }
    }

    pub(crate) fn add(&mut self, name: &str, other: DatasetReport) {
        self.datasets.entry(name.into()).or_default().add(other);
    }
}

impl FromIterator<(String, DatasetReport)> for RunReport {
    fn from_iter<I: IntoIterator<Item = (String, DatasetReport)>>(reports: I) -> Self {
        let mut all = Self::default();
        for (name, report) in reports {
            all.add(&name, report);
        }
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
        self.notifications_sent += other.notifications_sent;
        self.notifications_failed += other.notifications_failed;
        self.silent |= other.silent;
        self.silent_senders.extend(other.silent_senders);
        self.of_paused_senders = self.of_paused_senders.max(other.of_paused_senders);
        self.left_out.extend(other.left_out);
        self.left_out_as_undone.extend(other.left_out_as_undone);
        self.cancellations_lifted.extend(other.cancellations_lifted);
        self.touched.extend(other.touched);
        self.not_recreated += other.not_recreated;
        self.not_recreated_unsure += other.not_recreated_unsure;
        self.writes_sent += other.writes_sent;
        self.writes_throttled += other.writes_throttled;
        self.backlog += other.backlog;
        self.oldest_pending_seconds = self.oldest_pending_seconds.max(other.oldest_pending_seconds);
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

    /// Adds the report of a later start of the same task. The backlog is not counted again, and the
    /// later start decides whether work is unfinished.
    pub(super) fn continue_with(&mut self, later: Self) {
        if !later.busy {
            self.unfinished = false;
            self.add(Self { backlog: 0, oldest_pending_seconds: 0, ..later });
        }
    }

    /// Records and logs a problem, whose text must not quote a sender's data. Only the first few
    /// are kept, so that an outage logs a few lines instead of thousands.
    pub(crate) fn problem(
        &mut self,
        dataset: &str,
        request: Option<RequestId>,
        problem: impl std::fmt::Display,
    ) {
        const KEPT: usize = 10;
        if self.problems.len() < KEPT {
            tracing::warn!(dataset, requestId = request.map(tracing::field::display), "{problem}");
            self.problems.push(match request {
                Some(id) => format!("request {id}: {problem}"),
                None => problem.to_string(),
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_tasks_of_one_dataset_add_up_their_backlogs_and_keep_the_older_age() {
        let task = |oldest_pending_seconds| {
            let report = DatasetReport { backlog: 1, oldest_pending_seconds, ..Default::default() };
            ("d".to_owned(), report)
        };
        let report = &RunReport::from_iter([task(40), task(30)]).datasets["d"];
        assert_eq!((report.backlog, report.oldest_pending_seconds), (2, 40));
    }
}
