//! Writes one row with one conditional call, and tries again a few times if that fails.

use std::{sync::Arc, time::Duration};

use forebay_format::{
    map::{Action, tag::TagConflict},
    schema::Only,
};
use tokio::time::{Instant, sleep};

use super::{
    Outcome,
    failure::{FailureClassifier, QUICK_RETRY_TIME},
    limiter::{CallResult, Limiter},
    send_deadline::SendDeadline,
};
use crate::store::{
    ErrorClass, PreviousItem, StoreError, backoff,
    table::{DataTable, KeyWas, Write, WriteReply},
};

/// A row's outcome, and what the reply has shown of its key.
pub struct SingleResult {
    pub outcome: Outcome,
    pub key: KeyWas,
    pub previous: PreviousItem,
}

impl SingleResult {
    /// Returns the result of a call that has changed nothing.
    pub fn without_effect(outcome: Outcome, key: KeyWas) -> Self {
        Self { outcome, key, previous: PreviousItem::Unknown }
    }
}

pub struct SingleWriter<'a> {
    table: DataTable<'a>,
    limiter: Arc<Limiter>,
    failures: FailureClassifier<'a>,
}

impl<'a> SingleWriter<'a> {
    pub fn new(table: DataTable<'a>, limiter: Arc<Limiter>) -> Self {
        Self { table, failures: FailureClassifier::new(table, limiter.clone()), limiter }
    }

    /// Writes one row. An error is not the row's fault. It means that nothing can be written at
    /// present.
    pub async fn write(
        &self,
        send_deadline: &SendDeadline,
        write: Write<'_>,
    ) -> Result<SingleResult, StoreError> {
        let item = write.item;
        let mut outdated_tag = item.replaces.as_ref().map(|tag| tag.as_str().to_owned());
        let outcome = loop {
            let write = outdated_tag.as_ref().map_or(write, |tag| write.replacing_tag(tag));
            match self.send(send_deadline, write).await? {
                Err(outcome) => break outcome,
                Ok(WriteReply::Done { key, previous, .. }) => {
                    let outcome = if item.action == Action::Upsert {
                        Outcome::Written
                    } else {
                        Outcome::Deleted
                    };
                    return Ok(SingleResult { outcome, key, previous });
                }
                Ok(WriteReply::TagConditionFailed { tag, .. }) if outdated_tag.is_none() => {
                    let outcome = match item.tag.against(&tag) {
                        TagConflict::Ours => Outcome::Written,
                        _ if item.only() == Some(Only::New) => Outcome::Skipped,
                        TagConflict::Superseded => Outcome::Superseded,
                        TagConflict::OlderGeneration => {
                            outdated_tag = Some(tag);
                            continue;
                        }
                    };
                    return Ok(SingleResult::without_effect(outcome, KeyWas::Present));
                }
                // The outdated tag changed before it could be replaced, so the write starts again.
                Ok(_) if outdated_tag.is_some() => outdated_tag = None,
                Ok(_) if item.only_if_tagged => break Outcome::NotRecreated,
                Ok(_) if item.only().is_some() => break Outcome::Skipped,
                Ok(_) => {
                    let cause = "the stored item's tag is not a string; remove that attribute";
                    break self
                        .classify(StoreError::new(
                            ErrorClass::Invalid,
                            "The write",
                            "its condition failed",
                            cause,
                        ))
                        .await?;
                }
            }
        };
        Ok(SingleResult::without_effect(outcome, KeyWas::Unknown))
    }

    /// Sends a write until the table answers it. If there is no answer in the end, this returns the
    /// outcome that the write's row then has.
    pub async fn send(
        &self,
        send_deadline: &SendDeadline,
        write: Write<'_>,
    ) -> Result<Result<WriteReply, Outcome>, StoreError> {
        let units = write.item.write_units();
        let mut throttle_waits = backoff::throttled_write();
        let mut failure_waits = backoff::failed_write();
        let mut was_throttled = false;
        let mut time_failing = Duration::ZERO;
        loop {
            // The deadline is also checked before the limiter, so that an expired write uses none
            // of the rate.
            if send_deadline.has_expired() {
                return Ok(Err(Outcome::Waiting));
            }
            let slot = self.limiter.admit(send_deadline, 1, units).await?;
            let Some(sent) = send_deadline.begin_call() else { return Ok(Err(Outcome::Waiting)) };
            let sent_at = Instant::now();
            let reply = self.table.send(write).await;
            sent.answered(reply.error().into_iter());
            let mut result = CallResult { is_repeat: was_throttled, ..CallResult::default() };
            result.count_reply(units, &reply);
            slot.finish(result);

            let WriteReply::Failed(error) = reply else { return Ok(Ok(reply)) };
            let wait = match error.class {
                ErrorClass::Throttled => {
                    was_throttled = true;
                    if self.limiter.is_starved() { None } else { throttle_waits.next() }
                }
                ErrorClass::Transient => {
                    time_failing += sent_at.elapsed();
                    if time_failing < QUICK_RETRY_TIME { failure_waits.next() } else { None }
                }
                _ => None,
            };
            let Some(wait) = wait else { return self.classify(error).await.map(Err) };
            sleep(wait).await;
        }
    }

    /// Returns the outcome of a row whose last call has failed, or an error if the table is to blame.
    pub async fn classify(&self, error: StoreError) -> Result<Outcome, StoreError> {
        self.failures.classify(error).await
    }
}
