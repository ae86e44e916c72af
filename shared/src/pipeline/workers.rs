//! Scale-out: the minute run shares a backlog that it cannot clear alone with more invocations.
//!
//! Requests are dealt into shares by their ids, and each share has a lease. The leader keeps the
//! dataset's lease until every share is done, and takes over any share that no worker holds, so a
//! worker that is throttled, late or killed costs only time.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::{
    Forebay, RunReport, Selection,
    backlog::{Backlog, COUNTED, Pending},
    drain::{RELIST, Scope, groups_of},
    lease::Lease,
    run::Deadline,
    shift::{Shift, Turn},
    small::SMALL_BYTES,
};
use crate::{
    DatasetName,
    store::{StoreError, leases::LeaseKey},
    stored::{FormatV1, to_json},
};

/// A backlog that takes longer than this meets the next tick.
const TICK: Duration = Duration::from_secs(60);
/// What one run is taken to clear of large payloads, which are too slow to time in a trial.
const LARGE_BYTES_PER_SECOND: f64 = 2e6;
const POLL: Duration = Duration::from_millis(500);

/// The event that makes an invocation of `process` a worker.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    v: FormatV1,
    dataset: DatasetName,
    share: u32,
    shares: u32,
    /// The leader's deadline, in epoch milliseconds.
    until: i64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    forebay_worker: Assignment,
}

impl Forebay {
    /// Drains one share. A worker invokes no workers.
    #[doc(hidden)]
    pub async fn work(&self, assignment: &Assignment, time: Duration) -> RunReport {
        let left =
            Duration::from_millis((assignment.until - self.clock.millis()).max(0).unsigned_abs());
        let Some(dataset) = self.settings.datasets.get(&assignment.dataset) else {
            return RunReport::default();
        };
        let shift = Shift::new(
            self,
            dataset,
            Turn { deadline: Deadline::after(time.min(left)), shifts: 1 },
        );
        if shift.may_write().await {
            shift.take_share(assignment.share, assignment.shares).await;
        }
        [(dataset.name.to_string(), shift.into_report())].into_iter().collect()
    }
}

impl Shift<'_> {
    /// Shares out the backlog if that is allowed and worth it, and returns when it is done.
    pub(super) async fn scale_out(&self, backlog: &Backlog) -> Result<(), StoreError> {
        let environment = &self.forebay.stores.environment;
        let shares = environment.max_workers.min(backlog.requests.try_into().unwrap_or(u32::MAX));
        let Some(function) = environment
            .variable("AWS_LAMBDA_FUNCTION_NAME")
            .filter(|_| !environment.is_sam_local())
        else {
            return Ok(());
        };
        if shares < 2
            || self.dataset.max_writes_per_second.is_some()
            || !self.is_outmatched(backlog).await?
        {
            return Ok(());
        }
        // One leader at a time, so that workers never take the concurrency that `receive` needs.
        let Some(lease) = Lease::take(self, LeaseKey::Workers).await? else { return Ok(()) };
        let until = self.forebay.clock.millis()
            + self.deadline.end.saturating_duration_since(Instant::now()).as_millis() as i64;
        let invoke = async |share| {
            let assignment = Assignment {
                v: FormatV1,
                dataset: self.dataset.name.clone(),
                share,
                shares,
                until,
            };
            match self
                .forebay
                .stores
                .invoke(function, to_json(&Event { forebay_worker: assignment }))
                .await
            {
                Ok(()) => self.report.borrow_mut().workers_invoked += 1,
                Err(error) => {
                    self.report.borrow_mut().problem(self.dataset.name.as_str(), None, error)
                }
            }
        };
        let lead = async {
            futures::join!(
                futures::stream::iter(1..shares).for_each_concurrent(4, &invoke),
                self.take_share(0, shares)
            );
            let mut left: Vec<u32> = (1..shares).collect();
            let mut revisited = Instant::now();
            while !left.is_empty() && !self.is_over() {
                // New requests arrive in finished shares too, and must not wait for the slowest.
                let revisits = revisited.elapsed() >= RELIST;
                for share in 0..shares {
                    if (revisits || left.contains(&share)) && self.take_share(share, shares).await {
                        left.retain(|other| *other != share);
                    }
                }
                if revisits {
                    revisited = Instant::now();
                }
                if !left.is_empty() {
                    self.until_over(sleep(POLL)).await;
                }
            }
        };
        lease.during(lead).await;
        Ok(())
    }

    /// Whether the backlog is more than this run can clear, judged by timing its first payloads.
    async fn is_outmatched(&self, backlog: &Backlog) -> Result<bool, StoreError> {
        if backlog.requests >= COUNTED {
            return Ok(true);
        }
        let mut seconds = backlog.bytes as f64 / LARGE_BYTES_PER_SECOND;
        if backlog.requests > (self.jobs * super::small::GROUP_REQUESTS) as u64 {
            let scope = Scope {
                selection: &Selection::default(),
                filter: &|pending| pending.size <= SMALL_BYTES,
            };
            let mut groups = groups_of(self.pages(scope).take(1).try_concat().await?);
            groups.truncate(self.jobs);
            let (began, tried) = (Instant::now(), groups.iter().map(Vec::len).sum::<usize>());
            futures::future::join_all(groups.iter().map(|group| self.drain_any(group))).await;
            seconds = seconds
                .max(began.elapsed().as_secs_f64() * backlog.requests as f64 / tried.max(1) as f64);
        }
        // More writers cannot help a table that is throttling already.
        let is_throttled = self.pacer.totals().1 > 0;
        Ok(seconds > self.deadline.time_to_write().min(TICK).as_secs_f64()
            && !is_throttled
            && !self.is_over())
    }

    /// Drains a share, unless another run has it.
    async fn take_share(&self, share: u32, shares: u32) -> bool {
        let Some(Some(lease)) = self
            .attempt(Lease::take(self, LeaseKey::Share(self.dataset.name.clone(), share)))
            .await
        else {
            return false;
        };
        let is_ours = |pending: &Pending| pending.key.request.id.share(shares) == share;
        lease
            .during(self.drain(Scope { selection: &Selection::default(), filter: &is_ours }))
            .await;
        true
    }
}
