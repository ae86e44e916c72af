//! Decides whose fault a failed write is: the row's, the table's, or chance's.
//!
//! A row is set aside only when the table is seen to take other writes. The probe that asks has a
//! fixed key, no row data, and a condition that cannot hold.

use std::sync::Arc;

use backon::Retryable;
use tokio::{sync::Mutex, time::Instant};

use super::{Outcome, pacer::Pacer, permit::Permit, single::PATIENCE};
use crate::{
    model::codes::RowCode,
    store::{Class, StoreError, backoff, table::DataTable},
};

pub struct Failures<'a> {
    table: DataTable<'a>,
    pacer: Arc<Pacer>,
    /// When the last probe that the table answered was sent.
    probed_at: Mutex<Option<Instant>>,
}

impl<'a> Failures<'a> {
    pub fn new(table: DataTable<'a>, pacer: Arc<Pacer>) -> Self {
        Self { table, pacer, probed_at: Mutex::new(None) }
    }

    /// The outcome of a row whose last try met `error`, or why the table takes nothing.
    pub async fn classify(&self, error: StoreError) -> Result<Outcome, StoreError> {
        if error.class == Class::Throttled && !self.pacer.others_pass() {
            return if self.pacer.is_starved() { Err(error) } else { Ok(Outcome::Waiting) };
        }
        match self.probe().await {
            // A table that is merely full is no reason to stop, nor to blame the row.
            Err(probe) if probe.class == Class::Throttled && self.pacer.others_pass() => {
                return Ok(Outcome::Waiting);
            }
            probed => probed?,
        }
        Ok(match error.class {
            Class::Invalid => Outcome::Rejected(
                RowCode::RefusedByTable
                    .because(format!(
                        "DynamoDB refused the item: {}; correct the record",
                        error.detail()
                    ))
                    .hint("make the settings fit the table and its indexes, and redrive the row"),
            ),
            Class::Throttled => Outcome::Retrying(
                RowCode::Throttled
                    .because(format!("{error}, while other rows passed; it will be retried")),
            ),
            _ => Outcome::Retrying(
                RowCode::WriteFailed.because(format!("{error}; it will be retried")),
            ),
        })
    }

    /// Whether the table works now. Rows that failed together share one probe.
    async fn probe(&self) -> Result<(), StoreError> {
        let asked_at = Instant::now();
        let mut probed_at = self.probed_at.lock().await;
        if probed_at.is_some_and(|probed| probed > asked_at) {
            return Ok(());
        }
        let started = Instant::now();
        let probe = || async {
            let _ticket = self.pacer.admit(&Permit::default(), 1, 1).await?;
            let sent_at = Instant::now();
            self.table.probe().await.map(|()| sent_at)
        };
        let may_pass = |error: &StoreError| error.may_pass() && started.elapsed() < PATIENCE;
        *probed_at = Some(probe.retry(backoff::table_check()).when(may_pass).await?);
        Ok(())
    }
}
