//! Decides whether a failed write was caused by the row, by the table, or by chance.
//!
//! A row is set aside only when the table is known to accept other writes. A probe finds that out.
//! It is a write with a fixed key, no row data, and a condition that cannot hold.

use std::{sync::Arc, time::Duration};

use backon::Retryable;
use forebay_format::model::codes::RowCode;
use tokio::{sync::Mutex, time::Instant};

use super::{Outcome, limiter::Limiter, outcome::WriteFailure, send_deadline::SendDeadline};
use crate::store::{ErrorClass, StoreError, backoff, table::DataTable};

/// A write that keeps failing is tried again at once only until its tries have taken this long.
pub const QUICK_RETRY_TIME: Duration = Duration::from_secs(4);

pub struct FailureClassifier<'a> {
    table: DataTable<'a>,
    limiter: Arc<Limiter>,
    /// The time at which the last successful probe was sent.
    probed_at: Mutex<Option<Instant>>,
}

impl<'a> FailureClassifier<'a> {
    pub fn new(table: DataTable<'a>, limiter: Arc<Limiter>) -> Self {
        Self { table, limiter, probed_at: Mutex::new(None) }
    }

    /// Returns the outcome of a row whose last attempt met `error`. Returns an error instead if the
    /// table accepts no writes at all.
    pub async fn classify(&self, error: StoreError) -> Result<Outcome, StoreError> {
        if error.class == ErrorClass::Throttled && !self.limiter.has_recent_success() {
            return if self.limiter.is_starved() { Err(error) } else { Ok(Outcome::Waiting) };
        }

        match self.probe().await {
            // A table that is merely at its capacity is no reason to stop, or to blame the row.
            Err(probe)
                if probe.class == ErrorClass::Throttled && self.limiter.has_recent_success() =>
            {
                return Ok(Outcome::Waiting);
            }
            probed => probed?,
        }

        Ok(match error.class {
            ErrorClass::Invalid => Outcome::Rejected(
                RowCode::RefusedByTable
                    .because(format!(
                        "DynamoDB refused the item: {}; correct the record",
                        error.detail()
                    ))
                    .hint("make the settings fit the table and its indexes, and redrive the row"),
            ),
            ErrorClass::Throttled => Outcome::Retrying(WriteFailure {
                code: RowCode::Throttled,
                cause: format!("{error}, while other rows passed"),
            }),
            _ => Outcome::Retrying(WriteFailure {
                code: RowCode::WriteFailed,
                cause: error.to_string(),
            }),
        })
    }

    /// Checks that the table accepts writes now. Rows that failed together share one probe.
    async fn probe(&self) -> Result<(), StoreError> {
        let asked_at = Instant::now();
        let mut probed_at = self.probed_at.lock().await;
        if probed_at.is_some_and(|probed| probed > asked_at) {
            return Ok(());
        }

        let started = Instant::now();
        let probe = || async {
            let _slot = self.limiter.admit(&SendDeadline::default(), 1, 1).await?;
            let sent_at = Instant::now();
            self.table.probe().await.map(|()| sent_at)
        };
        let is_retryable =
            |error: &StoreError| error.is_retryable() && started.elapsed() < QUICK_RETRY_TIME;
        *probed_at = Some(probe.retry(backoff::table_check()).when(is_retryable).await?);
        Ok(())
    }
}
