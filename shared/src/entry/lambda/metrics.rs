//! Metrics, as log lines in CloudWatch's embedded metric format.
//!
//! Each distinct dimension value is billed, so the stack is the only dimension. The dataset and
//! the error code are plain fields of the line, which Logs Insights can group by.

use std::io::Write;

use forebay_format::model::{clock::Clock, terminal::Escaping};
use serde_json::{Value, json};

use crate::{deployment::Deployment, entry::http::Refused, runtime::RunReport};

#[derive(Clone)]
pub struct Metrics {
    stack: String,
    clock: Clock,
}

impl Metrics {
    pub fn new(deployment: &Deployment) -> Self {
        Self {
            stack: deployment
                .stores
                .environment
                .variable("FOREBAY_STACK")
                .unwrap_or("local")
                .into(),
            clock: deployment.clock,
        }
    }

    pub fn refused(&self, Refused { code, dataset, sender }: &Refused) {
        self.emit(
            json!({
                "message": "refused",
                "code": code,
                "status": code.status(),
                "dataset": dataset,
                "sender": sender,
            }),
            &[("RequestsRefused", 1)],
        );
    }

    /// Counts a scheduled run. The zeros let alarms recover when no dataset reports a backlog.
    pub fn process_ran(&self) {
        self.emit(
            json!({"message": "process ran"}),
            &[("ProcessRuns", 1), ("Backlog", 0), ("OldestPendingSeconds", 0)],
        );
    }

    pub fn retry_ran(&self, report: &RunReport) {
        let awaiting = report.datasets.values().filter_map(|dataset| dataset.awaiting_retry).sum();
        self.emit(
            json!({"message": "retry ran"}),
            &[("RetryRuns", 1), ("RowsAwaitingRetry", awaiting)],
        );
    }

    pub fn report(&self, report: &RunReport) {
        for (name, dataset) in &report.datasets {
            let mut values = vec![
                ("RowsWritten", dataset.rows.written),
                ("RowsSuperseded", dataset.rows.superseded),
                ("RowsRetrying", dataset.rows.retrying),
                ("RowsRejected", dataset.rows.rejected),
                ("RequestsFailed", dataset.failed_requests),
                ("WritesThrottled", dataset.writes_throttled),
                ("TableUnavailable", dataset.table_unavailable.into()),
                ("Backlog", dataset.backlog),
                ("OldestPendingSeconds", dataset.oldest_pending_seconds),
            ];
            // Each metric is billed, so these are sent only by a stack that uses their features.
            let optional = [
                ("RowsDeleted", dataset.rows.deleted),
                ("RowsUnchanged", dataset.rows.unchanged),
                ("RowsSkipped", dataset.rows.skipped),
                ("ItemsRemoved", Some(dataset.removed).filter(|removed| *removed > 0)),
                ("RowsToLookAt", Some(dataset.alarming_rows).filter(|rows| *rows > 0)),
                ("NoticesFailed", Some(dataset.notifications_failed).filter(|tries| *tries > 0)),
                ("DatasetsSilent", dataset.silent.then_some(1)),
            ];
            values.extend(optional.into_iter().filter_map(|(name, value)| Some((name, value?))));
            let mut line = json!({
                "message": "dataset report",
                "dataset": name,
                "paused": dataset.paused,
                "unfinished": dataset.unfinished,
            });
            if !dataset.silent_senders.is_empty() {
                line["senders"] = json!(Vec::from_iter(dataset.silent_senders.iter().take(100)));
            }
            self.emit(line, &values);
        }
    }

    fn emit(&self, mut line: Value, values: &[(&str, u64)]) {
        let unit = |name: &str| if name.ends_with("Seconds") { "Seconds" } else { "Count" };
        let metrics: Vec<_> =
            values.iter().map(|(name, _)| json!({"Name": name, "Unit": unit(name)})).collect();
        line["_aws"] = json!({
            "Timestamp": self.clock.millis(),
            "CloudWatchMetrics": [
                {"Namespace": "Forebay", "Dimensions": [["Stack"]], "Metrics": metrics},
            ],
        });
        line["Stack"] = self.stack.as_str().into();
        for (name, value) in values {
            line[name] = (*value).into();
        }

        // A metric that cannot be logged is no reason to fail a request.
        let _ = Escaping::json(std::io::stdout()).write_all(format!("{line}\n").as_bytes());
    }
}
