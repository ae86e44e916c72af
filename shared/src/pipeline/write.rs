//! Writes one row, and decides what its failure means: the row's fault, the table's, or chance.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{pace::Tally, shift::Shift};
use crate::{
    codes::{RowCode, RowError},
    mapping::{Item, Standing},
    receipt::RowState,
    store::{
        Class, StoreError,
        table::{Condition, Met},
    },
};

/// Tries of a single write that meets time-outs or server errors, before its row is filed.
pub const QUICK_TRIES: u32 = 3;
/// Tries are not quick once they have taken this long.
const PATIENCE: Duration = Duration::from_secs(4);
const THROTTLED_TRIES: u32 = 8;

/// What became of a row. Losing to a newer row is an outcome, not an error.
#[derive(Debug, Clone, Default)]
pub(super) enum Outcome {
    /// Not tried, or tried to no conclusion. The row stays where it is.
    #[default]
    Waiting,
    Written,
    Superseded,
    Retrying(RowError),
    Rejected(RowError),
}

impl Outcome {
    pub fn state(&self) -> RowState {
        match self {
            Self::Waiting => RowState::Waiting,
            Self::Written => RowState::Written,
            Self::Superseded => RowState::Superseded,
            Self::Retrying(_) => RowState::Retrying,
            Self::Rejected(_) => RowState::Rejected,
        }
    }

    pub fn is_settled(&self) -> bool {
        matches!(self, Self::Written | Self::Superseded)
    }
}

impl Tally {
    pub fn count(&mut self, item: &Item<'_>, error: Option<&StoreError>) {
        self.rows += 1;
        match error {
            None => self.units_taken += item.write_units(),
            Some(error) => self.throttled_rows += u32::from(error.class == Class::Throttled),
        }
    }
}

impl Met {
    pub fn error(&self) -> Option<&StoreError> {
        match self {
            Self::Failed(error) => Some(error),
            _ => None,
        }
    }
}

impl Shift<'_> {
    /// The row's outcome, and whether its key existed, if that was asked for or became plain.
    pub async fn write_row(
        &self,
        item: &Item<'_>,
        first: Condition<'_>,
    ) -> (Outcome, Option<bool>) {
        let (mut throttles, mut failures, mut time_failing) = (0, 0, Duration::ZERO);
        let mut outdated_tag: Option<String> = None;
        let error = loop {
            let ticket = match self.pacer.admit(item.write_units()).await {
                Ok(ticket) => ticket,
                Err(error) => {
                    self.rest(error);
                    return (Outcome::Waiting, None);
                }
            };
            let sent_at = Instant::now();
            let met = self
                .table()
                .write(item, outdated_tag.as_deref().map_or(first, Condition::Replacing))
                .await;
            let mut tally = Tally { is_repeat: throttles > 0, ..Tally::default() };
            tally.count(item, met.error());
            ticket.finish(tally);

            let error = match met {
                Met::Stored { existed } => return (Outcome::Written, existed),
                Met::Failed(error) => error,
                Met::Tagged(tag) if outdated_tag.is_none() => match item.tag.against(&tag) {
                    Standing::Ours => return (Outcome::Written, Some(true)),
                    Standing::Beaten => return (Outcome::Superseded, Some(true)),
                    Standing::OutdatedCopy => {
                        outdated_tag = Some(tag);
                        continue;
                    }
                },
                // The outdated copy changed before it could be replaced, so start again.
                _ if outdated_tag.take().is_some() => continue,
                _ => StoreError::new(
                    Class::Invalid,
                    "The write",
                    "its condition failed",
                    "the stored item's tag is not a string; remove that attribute",
                ),
            };
            let backoff = match error.class {
                Class::Throttled if throttles + 1 < THROTTLED_TRIES && !self.pacer.is_starved() => {
                    throttles += 1;
                    (25 << throttles).min(1000)
                }
                Class::Transient
                    if failures + 1 < QUICK_TRIES
                        && time_failing + sent_at.elapsed() < PATIENCE =>
                {
                    failures += 1;
                    time_failing += sent_at.elapsed();
                    10 << failures
                }
                _ => break error,
            };
            sleep(Duration::from_millis(fastrand::u64(backoff / 2..=backoff))).await;
        };
        (self.judge(error).await, None)
    }

    /// A row is set aside only when the table is seen to take other writes.
    async fn judge(&self, error: StoreError) -> Outcome {
        if error.class == Class::Throttled && !self.pacer.others_pass() {
            if self.pacer.is_starved() {
                self.rest(&error);
            }
            return Outcome::Waiting;
        }
        match self.probe().await {
            Ok(()) => {}
            // A table that is merely full is no reason to rest, nor to blame the row.
            Err(probe) if probe.class == Class::Throttled && self.pacer.others_pass() => {
                return Outcome::Waiting;
            }
            Err(probe) => {
                self.rest(probe);
                return Outcome::Waiting;
            }
        }
        match error.class {
            Class::Invalid => Outcome::Rejected(RowCode::RefusedByTable.because(format!(
                "DynamoDB refused the item: {}; correct the record or the settings",
                error.detail()
            ))),
            Class::Throttled => Outcome::Retrying(
                RowCode::Throttled
                    .because(format!("{error}, while other rows passed; it will be retried")),
            ),
            _ => Outcome::Retrying(
                RowCode::WriteFailed.because(format!("{error}; it will be retried")),
            ),
        }
    }

    /// Whether the table works now. Rows that failed together share one probe.
    async fn probe(&self) -> Result<(), StoreError> {
        let asked_at = Instant::now();
        let mut probed_at = self.probed_at.lock().await;
        if probed_at.is_some_and(|probed| probed > asked_at) {
            return Ok(());
        }
        let (started, mut tries) = (Instant::now(), 0);
        loop {
            let _ticket = self.pacer.admit(1).await?;
            let sent_at = Instant::now();
            tries += 1;
            match self.table().probe().await {
                Err(error)
                    if matches!(error.class, Class::Transient | Class::Throttled)
                        && tries <= QUICK_TRIES
                        && started.elapsed() < PATIENCE => {}
                result => return result.map(|()| *probed_at = Some(sent_at)),
            }
            sleep(Duration::from_millis(10 << tries)).await;
        }
    }
}
