//! Sends the notifications that are due to one destination, in batches and under the destination's
//! lease.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use forebay_format::model::ids::RequestRef;
use futures::future::join_all;
use jiff::Timestamp;
use tokio::{sync::Semaphore, time::Instant};

use super::{
    channel::{Channel, SendResult},
    notification::Notification,
};
use crate::{
    deployment::Deployment,
    runtime::{
        AfterTurn, Leases, RunControl, RunReport, Scheduler, Work,
        concurrently::{STORE_CALLS, in_order},
    },
    store::{
        StoreError,
        secrets::Secrets,
        state::{
            leases::LeaseKey,
            outbox::{Destination, OutboxEntry, OutboxQueue, QueuedNotifications},
        },
    },
};

/// A run makes at most this many calls to destinations at once.
pub const CALLS: usize = 128;
const CALLS_TO_ONE_DESTINATION: usize = 16;
const ENTRIES_PER_BATCH: u16 = 25;
/// The lease's holder sends until nothing is due, so another run need only wait for a holder that
/// is about to release it.
const LEASE_WAIT: Duration = Duration::from_secs(2);
/// A destination counts as down when as many calls in a row have failed as it is sent at once, but
/// never after fewer than this many.
const FEWEST_FAILURES: usize = 4;

/// A destination that is down is left alone for this long.
const REST: Duration = Duration::from_secs(60);

pub struct Notifier<'a> {
    deployment: &'a Deployment,
    secrets: &'a Secrets,
    destination: Destination,
    /// The channel is created on first use, because most runs send nothing.
    channel: Option<Channel<'a>>,
    /// Each call to any of the run's destinations holds a permit of this.
    calls: &'a Semaphore,
    at_once: usize,
    failures_in_a_row: AtomicUsize,
    rests_until: Instant,
    pub report: RunReport,
}

/// The result of trying to send one request's notification.
#[derive(Clone)]
enum DeliveryResult {
    Sent,
    /// The request's status is not one that is announced, or its receipt has expired.
    NotNeeded,
    Failed(String),
    /// The run's time is over, or the destination is down.
    Untried,
}

impl<'a> Notifier<'a> {
    pub fn new(
        deployment: &'a Deployment,
        secrets: &'a Secrets,
        destination: Destination,
        calls: &'a Semaphore,
    ) -> Self {
        Self {
            deployment,
            secrets,
            destination,
            channel: None,
            calls,
            at_once: 1,
            failures_in_a_row: AtomicUsize::new(0),
            rests_until: Instant::now(),
            report: RunReport::default(),
        }
    }

    /// Sends the notifications that are due, unless the destination was found to be down a moment
    /// ago. It yields after a batch if another destination of `scheduler` is waiting for a slot.
    pub async fn send_due(
        &mut self,
        control: RunControl,
        scheduler: &Scheduler<Destination>,
    ) -> AfterTurn {
        let mut after = AfterTurn::LeaveQueue;
        if Instant::now() < self.rests_until {
            return after;
        }
        self.failures_in_a_row.store(0, Relaxed);

        let (deployment, destination) = (self.deployment, self.destination.clone());
        let leases = Leases { state: deployment.stores.state(), clock: deployment.clock, control };
        let warn =
            |error| tracing::warn!(%destination, "notifications wait for a later run: {error}");
        let lease = async {
            if self.due(1).await?.is_empty() {
                return Ok(None);
            }
            leases.wait_for(LeaseKey::Notifications(destination.clone()), LEASE_WAIT).await
        };
        match leases.control.until_writing_ends(lease).await {
            Some(Ok(Some(lease))) => {
                let sending = async {
                    match self.send_batches(&leases.control, scheduler).await {
                        Ok(after_sending) => after = after_sending,
                        Err(error) => warn(error),
                    }
                    Work::Done
                };
                let _: Work = lease.during(sending).await;
            }
            Some(Err(error)) => warn(error),
            _ => {}
        }

        if self.is_down() {
            self.rests_until = Instant::now() + REST;
        }
        if scheduler.waiting_for_a_slot() > 0 {
            // Idle connections would use up the function's open files if every destination kept its own.
            self.channel = None;
        }
        after
    }

    fn is_down(&self) -> bool {
        self.failures_in_a_row.load(Relaxed) >= self.at_once.max(FEWEST_FAILURES)
    }

    async fn due(&self, limit: u16) -> Result<Vec<OutboxEntry>, StoreError> {
        let state = self.deployment.stores.state();
        let now = self.deployment.clock.millis();
        Ok(state.outbox(&self.destination, OutboxQueue::Waiting, [0, now], limit).await?.0)
    }

    async fn send_batches(
        &mut self,
        control: &RunControl,
        scheduler: &Scheduler<Destination>,
    ) -> Result<AfterTurn, StoreError> {
        if self.channel.is_none() {
            self.channel = Channel::to(&self.destination, self.deployment).await?;
        }
        while self.channel.is_some() && !control.is_writing_over() && !self.is_down() {
            // The calls are shared among the destinations that have something to send.
            self.at_once =
                (CALLS / scheduler.active_tasks().max(1)).clamp(1, CALLS_TO_ONE_DESTINATION);
            let mut batch = self.due(ENTRIES_PER_BATCH).await?;
            if batch.is_empty() {
                break;
            }
            let mut outcomes = self.send(&batch, control).await;

            let mut settling = Vec::new();
            batch.sort_by_key(|entry| Reverse(entry.queued.as_ref().map(|queued| queued.since)));
            for entry in &batch {
                let left =
                    entry.queued.as_ref().and_then(|queued| self.unsent_of(queued, &mut outcomes));
                settling.push((entry, left));
            }
            let settling = settling.into_iter().map(|(entry, left)| self.settle(entry, left));
            in_order(STORE_CALLS, settling).await.into_iter().collect::<Result<(), _>>()?;
            if scheduler.waiting_for_a_slot() > 0 {
                return Ok(AfterTurn::Requeue);
            }
        }
        Ok(AfterTurn::LeaveQueue)
    }

    /// Sends one notification for each request in the batch, even if several entries name the
    /// request.
    async fn send(
        &self,
        batch: &[OutboxEntry],
        control: &RunControl,
    ) -> BTreeMap<RequestRef, DeliveryResult> {
        let mut requests = Vec::<(RequestRef, i64)>::new();
        for queued in batch.iter().filter_map(|entry| entry.queued.as_ref()) {
            for request in queued.requests() {
                if !requests.iter().any(|(other, _)| *other == request) {
                    requests.push((request, queued.since));
                }
            }
        }

        let Some(channel) = &self.channel else { return BTreeMap::new() };
        let calls = requests.chunks(channel.notifications_per_call()).map(|requests| async move {
            let call = control.until_writing_ends(self.call(channel, requests));
            let outcomes = if self.is_down() { None } else { call.await };
            outcomes.unwrap_or_else(|| vec![DeliveryResult::Untried; requests.len()])
        });
        let at_once = self.at_once.div_ceil(channel.notifications_per_call()).max(1);
        let outcomes = in_order(at_once, calls).await.concat();
        requests.into_iter().map(|(request, _)| request).zip(outcomes).collect()
    }

    /// Makes one call to the destination. The receipts are read just before the call, so that each
    /// notification is up to date when it is sent.
    async fn call(
        &self,
        channel: &Channel<'_>,
        requests: &[(RequestRef, i64)],
    ) -> Vec<DeliveryResult> {
        let _permit = self.calls.acquire().await;
        let ledger = self.deployment.ledger();
        let reads = requests.iter().map(|(request, _)| ledger.receipt(request));
        let mut notifications = Vec::new();
        let mut outcomes = Vec::new();
        for (receipt, (_, since)) in join_all(reads).await.into_iter().zip(requests) {
            let since = Timestamp::from_millisecond(*since).unwrap_or_default();
            outcomes.push(match receipt.map(|receipt| Notification::of(receipt?, since)) {
                Ok(Some(notification)) => {
                    notifications.push(notification);
                    DeliveryResult::Sent
                }
                Ok(None) => DeliveryResult::NotNeeded,
                Err(error) => DeliveryResult::Failed(error.to_string()),
            });
        }

        let results = channel.send(&notifications, self.deployment, self.secrets).await;
        if results.iter().any(SendResult::is_ok) {
            self.failures_in_a_row.store(0, Relaxed);
        } else if !results.is_empty() {
            self.failures_in_a_row.fetch_add(1, Relaxed);
        }
        let sent = outcomes.iter_mut().filter(|outcome| matches!(outcome, DeliveryResult::Sent));
        for (outcome, result) in sent.zip(results) {
            if let Err(why) = result {
                *outcome = DeliveryResult::Failed(why);
            }
        }
        outcomes
    }

    /// Returns the notifications of an entry that are still to be sent, with the reason if an
    /// attempt has failed.
    ///
    /// A request that is in several entries stays only in the first entry that is passed here. That
    /// is the newest entry, whose three days of retries end last.
    fn unsent_of(
        &mut self,
        queued: &QueuedNotifications,
        outcomes: &mut BTreeMap<RequestRef, DeliveryResult>,
    ) -> Option<(QueuedNotifications, Option<String>)> {
        let report = self.report.datasets.entry(queued.dataset.to_string()).or_default();
        let mut untried = Vec::new();
        let mut failed = Vec::new();
        let mut problem = None;
        for request in queued.requests() {
            match outcomes.remove(&request) {
                None | Some(DeliveryResult::NotNeeded) => {}
                Some(DeliveryResult::Sent) => report.notifications_sent += 1,
                Some(DeliveryResult::Untried) => untried.push((request.id, request.sender)),
                Some(DeliveryResult::Failed(why)) => {
                    problem.get_or_insert((request.id, why));
                    failed.push((request.id, request.sender));
                }
            }
        }

        report.notifications_failed += failed.len() as u64;
        if let Some((id, why)) = &problem {
            let to = self.destination.in_words();
            report.problem(
                queued.dataset.as_str(),
                Some(*id),
                format!("its notification has not reached {to}. {why}"),
            );
        }

        // The untried notifications go first, so that notifications which always fail do not block
        // the others.
        let left = QueuedNotifications { requests: [untried, failed].concat(), ..queued.clone() };
        if left.requests.is_empty() {
            return None;
        }
        Some((left, problem.map(|(_, why)| why)))
    }

    /// Queues what is `left` of an entry again, and removes the entry. An entry of which nothing
    /// was tried stays as it is.
    async fn settle(
        &self,
        entry: &OutboxEntry,
        left: Option<(QueuedNotifications, Option<String>)>,
    ) -> Result<(), StoreError> {
        let destination = &self.destination;
        let Some(before) = &entry.queued else {
            tracing::warn!(%destination, "an entry of the outbox is damaged, and is dropped");
            return self.deployment.stores.state().remove_from_outbox(destination, entry).await;
        };
        if let Some((left, problem)) = left {
            let count = left.requests.len();
            if problem.is_none() && count == before.requests.len() {
                return Ok(());
            }
            let queue = self.deployment.ledger().enqueue_again(destination, left, problem).await?;
            if queue == OutboxQueue::GivenUp {
                let dataset = before.dataset.as_str();
                tracing::error!(dataset, %destination, notices = count, "notifications are given up");
            }
        }
        self.deployment.stores.state().remove_from_outbox(destination, entry).await
    }
}
