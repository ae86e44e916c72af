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

use futures::future::join_all;
use jiff::Timestamp;

use super::{
    channel::{Channel, Taken},
    notice::Notice,
};
use crate::{
    deployment::Deployment,
    model::ids::RequestRef,
    query,
    run::{
        Leases, RunControl, RunReport, Work,
        concurrently::{STORE_CALLS, in_order},
    },
    secrets::Secrets,
    store::{
        StoreError,
        state::{
            leases::LeaseKey,
            outbox::{Destination, Entry, Owed, Tray},
        },
    },
};

const ENTRIES_A_LOT: u16 = 25;
/// A holder of the lease sends until nothing is due, so it need only be waited for as it leaves.
const PATIENCE: Duration = Duration::from_secs(2);
/// A destination counts as down after as many failed calls in a row as it gets at once, or these.
const FEWEST_FAILURES: usize = 4;

pub struct Round<'a> {
    deployment: &'a Deployment,
    secrets: &'a Secrets,
    destination: &'a Destination,
    /// Most runs send nothing, and need none.
    channel: OnceLock<Option<Channel<'a>>>,
    at_once: usize,
    failures_in_a_row: AtomicUsize,
    pub report: RunReport,
}

/// What came of one request's notice.
#[derive(Clone)]
enum Fate {
    Sent,
    /// Its status is none that is announced, or its receipt has expired.
    NotNeeded,
    Failed(String),
    /// The run's time is over, or the destination is down.
    Untried,
}

impl<'a> Round<'a> {
    pub fn new(
        deployment: &'a Deployment,
        secrets: &'a Secrets,
        destination: &'a Destination,
        at_once: usize,
    ) -> Self {
        let (channel, failures_in_a_row, report) = Default::default();
        Self { deployment, secrets, destination, channel, at_once, failures_in_a_row, report }
    }

    /// False if the destination is down.
    pub async fn send_those_due(&mut self, control: RunControl) -> bool {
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
                    self.send_lots(&leases.control).await.unwrap_or_else(warn);
                    Work::Done
                };
                let _: Work = lease.during(sending).await;
            }
            Some(Err(error)) => warn(error),
            _ => {}
        }
        !self.is_down()
    }

    fn is_down(&self) -> bool {
        self.failures_in_a_row.load(Relaxed) >= self.at_once.max(FEWEST_FAILURES)
    }

    async fn due(&self, limit: u16) -> Result<Vec<Entry>, StoreError> {
        let (state, now) = (self.deployment.stores.state(), self.deployment.clock.millis());
        Ok(state.outbox(self.destination, Tray::Waiting, [0, now], limit).await?.0)
    }

    async fn send_lots(&mut self, control: &RunControl) -> Result<(), StoreError> {
        while !control.is_over() && !self.is_down() {
            let mut lot = self.due(ENTRIES_A_LOT).await?;
            if lot.is_empty() {
                break;
            }
            let mut fates = self.send(&lot, control).await;
            let mut settling = Vec::new();
            lot.sort_by_key(|entry| Reverse(entry.owed.as_ref().map(|owed| owed.since)));
            for entry in &lot {
                let left = entry.owed.as_ref().and_then(|owed| self.what_is_left(owed, &mut fates));
                settling.push((entry, left));
            }
            let settling = settling.into_iter().map(|(entry, left)| self.settle(entry, left));
            in_order(STORE_CALLS, settling).await.into_iter().collect::<Result<(), _>>()?;
        }
        Ok(())
    }

    /// Tells of each of the lot's requests once.
    async fn send(&self, lot: &[Entry], control: &RunControl) -> BTreeMap<RequestRef, Fate> {
        let mut requests = Vec::<(RequestRef, i64)>::new();
        for owed in lot.iter().filter_map(|entry| entry.owed.as_ref()) {
            for request in owed.requests() {
                if !requests.iter().any(|(other, _)| *other == request) {
                    requests.push((request, owed.since));
                }
            }
        }
        let channel = self.channel.get_or_init(|| Channel::to(self.destination, self.deployment));
        let Some(channel) = channel else { return BTreeMap::new() };
        let calls = requests.chunks(channel.notices_a_call()).map(|requests| async move {
            let call = control.until_over(self.call(channel, requests));
            let fates = if self.is_down() { None } else { call.await };
            fates.unwrap_or_else(|| vec![Fate::Untried; requests.len()])
        });
        let at_once = self.at_once.div_ceil(channel.notices_a_call()).max(1);
        let fates = in_order(at_once, calls).await.concat();
        requests.into_iter().map(|(request, _)| request).zip(fates).collect()
    }

    /// The receipts are read just before it, so that a notice says what is true when it is sent.
    async fn call(&self, channel: &Channel<'_>, requests: &[(RequestRef, i64)]) -> Vec<Fate> {
        let reads = requests.iter().map(|(request, _)| query::receipt(self.deployment, request));
        let (mut notices, mut fates) = (Vec::new(), Vec::new());
        for (receipt, (_, since)) in join_all(reads).await.into_iter().zip(requests) {
            let since = Timestamp::from_millisecond(*since).unwrap_or_default();
            fates.push(match receipt.map(|receipt| Notice::of(receipt?, since)) {
                Ok(Some(notice)) => {
                    notices.push(notice);
                    Fate::Sent
                }
                Ok(None) => Fate::NotNeeded,
                Err(error) => Fate::Failed(error.to_string()),
            });
        }
        let results = channel.send(&notices, self.deployment, self.secrets).await;
        if results.iter().any(Taken::is_ok) {
            self.failures_in_a_row.store(0, Relaxed);
        } else if !results.is_empty() {
            self.failures_in_a_row.fetch_add(1, Relaxed);
        }
        for (fate, result) in
            fates.iter_mut().filter(|fate| matches!(fate, Fate::Sent)).zip(results)
        {
            *fate = result.map_or_else(Fate::Failed, |()| Fate::Sent);
        }
        fates
    }

    /// What is still owed of an entry, and why if a try has failed. A request that is in several
    /// entries stays in the first, the newest, whose three days last longest.
    fn what_is_left(
        &mut self,
        owed: &Owed,
        fates: &mut BTreeMap<RequestRef, Fate>,
    ) -> Option<(Owed, Option<String>)> {
        let report = self.report.datasets.entry(owed.dataset.to_string()).or_default();
        let (mut untried, mut failed, mut problem) = (Vec::new(), Vec::new(), None);
        for request in owed.requests() {
            match fates.remove(&request) {
                None | Some(Fate::NotNeeded) => {}
                Some(Fate::Sent) => report.notices_sent += 1,
                Some(Fate::Untried) => untried.push((request.id, request.sender)),
                Some(Fate::Failed(why)) => {
                    problem.get_or_insert((request.id, why));
                    failed.push((request.id, request.sender));
                }
            }
        }
        report.notices_failed += failed.len() as u64;
        if let Some((id, why)) = &problem {
            let to = self.destination.in_words();
            report.problem(
                owed.dataset.as_str(),
                Some(*id),
                format!("its notice has not reached {to}. {why}"),
            );
        }
        // The untried go first, so that notices which are always refused shut out no others.
        let left = Owed { requests: [untried, failed].concat(), ..owed.clone() };
        (!left.requests.is_empty()).then(|| (left, problem.map(|(_, why)| why)))
    }

    async fn settle(
        &self,
        entry: &Entry,
        left: Option<(Owed, Option<String>)>,
    ) -> Result<(), StoreError> {
        let destination = self.destination;
        let Some(before) = &entry.owed else {
            tracing::warn!(%destination, "an entry of the outbox is damaged, and is dropped");
            return self.deployment.stores.state().remove_from_outbox(destination, entry).await;
        };
        if let Some((left, problem)) = left {
            let notices = left.requests.len();
            if problem.is_none() && notices == before.requests.len() {
                return Ok(());
            }
            let tray = self.deployment.ledger().owe_again(destination, left, problem).await?;
            if tray == Tray::GivenUp {
                let dataset = before.dataset.as_str();
                tracing::error!(dataset, %destination, notices, "notices are given up");
            }
        }
        self.deployment.stores.state().remove_from_outbox(destination, entry).await
    }
}
