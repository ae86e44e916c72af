//! Sends what is due to one destination, a lot at a time, under its lease.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use forebay_format::model::ids::RequestRef;
use futures::future::join_all;
use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    channel::{Channel, Taken},
    notification::Notification,
};
use crate::{
    deployment::Deployment,
    runtime::{
        Leases, RunControl, RunReport, Work,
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

const ENTRIES_PER_BATCH: u16 = 25;
/// A holder of the lease sends until nothing is due, so it need only be waited for as it leaves.
const PATIENCE: Duration = Duration::from_secs(2);
/// A destination counts as down after as many failed calls in a row as it gets at once, or these.
const FEWEST_FAILURES: usize = 4;

/// A destination that is down is left alone for this long.
const REST: Duration = Duration::from_secs(60);

pub struct Delivery<'a> {
    deployment: &'a Deployment,
    secrets: &'a Secrets,
    destination: &'a Destination,
    /// Most runs send nothing, and need none.
    channel: OnceLock<Option<Channel<'a>>>,
    at_once: usize,
    failures_in_a_row: AtomicUsize,
    rests_until: Instant,
    pub report: RunReport,
}

/// What came of one request's notice.
#[derive(Clone)]
enum DeliveryResult {
    Sent,
    /// Its status is none that is announced, or its receipt has expired.
    NotNeeded,
    Failed(String),
    /// The run's time is over, or the destination is down.
    Untried,
}

impl<'a> Delivery<'a> {
    pub fn new(
        deployment: &'a Deployment,
        secrets: &'a Secrets,
        destination: &'a Destination,
        at_once: usize,
    ) -> Self {
        let (channel, failures_in_a_row, report) = Default::default();
        Self {
            deployment,
            secrets,
            destination,
            channel,
            at_once,
            failures_in_a_row,
            rests_until: Instant::now(),
            report,
        }
    }

    /// Sends what is due, unless the destination was found to be down a moment ago.
    pub async fn send_those_due(&mut self, control: RunControl) {
        if Instant::now() < self.rests_until {
            return;
        }
        self.failures_in_a_row.store(0, Relaxed);
        let (state, clock) = (self.deployment.stores.state(), self.deployment.clock);
        let (leases, destination) = (Leases { state, clock, control }, self.destination);
        let warn = |error| tracing::warn!(%destination, "notices wait for a later run: {error}");
        let lease = async {
            match self.due(1).await?.is_empty() {
                true => Ok(None),
                false => leases.wait_for(LeaseKey::Notices(destination.clone()), PATIENCE).await,
            }
        };
        match leases.control.until_over(lease).await {
            Some(Ok(Some(lease))) => {
                let sending = async {
                    self.send_batches(&leases.control).await.unwrap_or_else(warn);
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
    }

    fn is_down(&self) -> bool {
        self.failures_in_a_row.load(Relaxed) >= self.at_once.max(FEWEST_FAILURES)
    }

    async fn due(&self, limit: u16) -> Result<Vec<OutboxEntry>, StoreError> {
        let (state, now) = (self.deployment.stores.state(), self.deployment.clock.millis());
        Ok(state.outbox(self.destination, OutboxQueue::Waiting, [0, now], limit).await?.0)
    }

    async fn send_batches(&mut self, control: &RunControl) -> Result<(), StoreError> {
        while !control.is_over() && !self.is_down() {
            let mut batch = self.due(ENTRIES_PER_BATCH).await?;
            if batch.is_empty() {
                break;
            }
            let mut outcomes = self.send(&batch, control).await;
            let mut settling = Vec::new();
            batch.sort_by_key(|entry| Reverse(entry.queued.as_ref().map(|queued| queued.since)));
            for entry in &batch {
                let left = entry
                    .queued
                    .as_ref()
                    .and_then(|queued| self.what_is_left(queued, &mut outcomes));
                settling.push((entry, left));
            }
            let settling = settling.into_iter().map(|(entry, left)| self.settle(entry, left));
            in_order(STORE_CALLS, settling).await.into_iter().collect::<Result<(), _>>()?;
        }
        Ok(())
    }

    /// Tells of each of the lot's requests once.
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
        let channel = self.channel.get_or_init(|| Channel::to(self.destination, self.deployment));
        let Some(channel) = channel else { return BTreeMap::new() };
        let calls = requests.chunks(channel.notifications_per_call()).map(|requests| async move {
            let call = control.until_over(self.call(channel, requests));
            let outcomes = if self.is_down() { None } else { call.await };
            outcomes.unwrap_or_else(|| vec![DeliveryResult::Untried; requests.len()])
        });
        let at_once = self.at_once.div_ceil(channel.notifications_per_call()).max(1);
        let outcomes = in_order(at_once, calls).await.concat();
        requests.into_iter().map(|(request, _)| request).zip(outcomes).collect()
    }

    /// The receipts are read just before it, so that a notice says what is true when it is sent.
    async fn call(
        &self,
        channel: &Channel<'_>,
        requests: &[(RequestRef, i64)],
    ) -> Vec<DeliveryResult> {
        let ledger = self.deployment.ledger();
        let reads = requests.iter().map(|(request, _)| ledger.receipt(request));
        let (mut notices, mut outcomes) = (Vec::new(), Vec::new());
        for (receipt, (_, since)) in join_all(reads).await.into_iter().zip(requests) {
            let since = Timestamp::from_millisecond(*since).unwrap_or_default();
            outcomes.push(match receipt.map(|receipt| Notification::of(receipt?, since)) {
                Ok(Some(notification)) => {
                    notices.push(notification);
                    DeliveryResult::Sent
                }
                Ok(None) => DeliveryResult::NotNeeded,
                Err(error) => DeliveryResult::Failed(error.to_string()),
            });
        }
        let results = channel.send(&notices, self.deployment, self.secrets).await;
        if results.iter().any(Taken::is_ok) {
            self.failures_in_a_row.store(0, Relaxed);
        } else if !results.is_empty() {
            self.failures_in_a_row.fetch_add(1, Relaxed);
        }
        for (outcome, result) in
            outcomes.iter_mut().filter(|result| matches!(result, DeliveryResult::Sent)).zip(results)
        {
            *outcome = result.map_or_else(DeliveryResult::Failed, |()| DeliveryResult::Sent);
        }
        outcomes
    }

    /// What is still owed of an entry, and why if a try has failed. A request that is in several
    /// entries stays in the first, the newest, whose three days last longest.
    fn what_is_left(
        &mut self,
        queued: &QueuedNotifications,
        outcomes: &mut BTreeMap<RequestRef, DeliveryResult>,
    ) -> Option<(QueuedNotifications, Option<String>)> {
        let report = self.report.datasets.entry(queued.dataset.to_string()).or_default();
        let (mut untried, mut failed, mut problem) = (Vec::new(), Vec::new(), None);
        for request in queued.requests() {
            match outcomes.remove(&request) {
                None | Some(DeliveryResult::NotNeeded) => {}
                Some(DeliveryResult::Sent) => report.notices_sent += 1,
                Some(DeliveryResult::Untried) => untried.push((request.id, request.sender)),
                Some(DeliveryResult::Failed(why)) => {
                    problem.get_or_insert((request.id, why));
                    failed.push((request.id, request.sender));
                }
            }
        }
        report.notices_failed += failed.len() as u64;
        if let Some((id, why)) = &problem {
            let to = self.destination.in_words();
            report.problem(
                queued.dataset.as_str(),
                Some(*id),
                format!("its notice has not reached {to}. {why}"),
            );
        }
        // The untried go first, so that notices which are always refused shut out no others.
        let left = QueuedNotifications { requests: [untried, failed].concat(), ..queued.clone() };
        (!left.requests.is_empty()).then(|| (left, problem.map(|(_, why)| why)))
    }

    async fn settle(
        &self,
        entry: &OutboxEntry,
        left: Option<(QueuedNotifications, Option<String>)>,
    ) -> Result<(), StoreError> {
        let destination = self.destination;
        let Some(before) = &entry.queued else {
            tracing::warn!(%destination, "an entry of the outbox is damaged, and is dropped");
            return self.deployment.stores.state().remove_from_outbox(destination, entry).await;
        };
        if let Some((left, problem)) = left {
            let notices = left.requests.len();
            if problem.is_none() && notices == before.requests.len() {
                return Ok(());
            }
            let queue = self.deployment.ledger().enqueue_again(destination, left, problem).await?;
            if queue == OutboxQueue::GivenUp {
                let dataset = before.dataset.as_str();
                tracing::error!(dataset, %destination, notices, "notices are given up");
            }
        }
        self.deployment.stores.state().remove_from_outbox(destination, entry).await
    }
}
