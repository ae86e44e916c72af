//! Leases keep overlapping runs from repeating work. Nothing depends on them for correctness.

use std::time::Duration;

use forebay_format::{model::clock::Clock, value::json::to_json};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout_at};

use super::{RunControl, Work, lease_state::LeaseState};
use crate::store::{
    StoreError,
    state::{StateTable, leases::LeaseKey},
};

/// A killed run's lease is gone within this time, so the next tick or the one after gets it.
const TERM: Duration = Duration::from_secs(45);
const RENEW_EVERY: Duration = Duration::from_secs(10);
/// Between two tries for a lease that is waited for.
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Takes leases for one part of a run.
#[derive(Clone)]
pub struct Leases<'a> {
    pub state: &'a StateTable,
    pub clock: Clock,
    pub control: RunControl,
}

pub struct Lease<'a> {
    leases: Leases<'a>,
    key: LeaseKey,
    holder: u64,
    /// The last holder never released the lease.
    pub predecessor_died: bool,
    /// Or their text, if this release cannot read it. That is passed on as it is.
    state: Result<Mutex<LeaseState>, String>,
    /// In epoch milliseconds, if it is to lapse then instead of being released.
    kept_until: Mutex<Option<i64>>,
}

impl<'a> Leases<'a> {
    /// Nothing if another run holds it.
    pub async fn take(&self, key: LeaseKey) -> Result<Option<Lease<'a>>, StoreError> {
        let holder = self.clock.random();
        let term = self.clock.millis()..self.term_end();
        Ok(self.state.take_lease(&key, holder, term).await?.map(|handover| Lease {
            leases: self.clone(),
            key,
            holder,
            predecessor_died: handover.died,
            kept_until: Mutex::default(),
            state: match handover.notes.filter(|text| !text.is_empty()) {
                Some(text) => serde_json::from_str(&text).map(Mutex::new).or(Err(text)),
                None => Ok(Mutex::default()),
            },
        }))
    }

    /// Waits until it is free. Nothing if the writing, or the patience, is over first.
    pub async fn wait_for(
        &self,
        key: LeaseKey,
        patience: Duration,
    ) -> Result<Option<Lease<'a>>, StoreError> {
        let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            if let Some(lease) = self.take(key.clone()).await? {
                return Ok(Some(lease));
            }
            if began.elapsed() >= patience || self.control.until_over(sleep(pause)).await.is_none()
            {
                return Ok(None);
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Takes it from whoever holds it. Nothing if a third run is quicker.
    pub async fn seize(&self, key: LeaseKey) -> Result<Option<Lease<'a>>, StoreError> {
        if let Some(lease) = self.take(key.clone()).await? {
            return Ok(Some(lease));
        }
        self.state.break_lease(&key).await?;
        self.take(key).await
    }

    fn term_end(&self) -> i64 {
        let term = TERM.min(self.control.deadline.time_left() + Duration::from_secs(1));
        self.clock.millis() + term.as_millis() as i64
    }
}

impl Lease<'_> {
    /// What is passed from holder to holder. Nothing if a later release wrote it.
    pub fn state(&self) -> Option<LeaseState> {
        self.state.as_ref().ok().map(|notes| notes.lock().clone())
    }

    /// The next renewal or the release stores the change.
    pub fn update_state(&self, change: impl FnOnce(&mut LeaseState)) {
        if let Ok(notes) = &self.state {
            change(&mut notes.lock());
        }
    }

    fn state_text(&self) -> String {
        self.state.as_ref().map_or_else(Clone::clone, |notes| to_json(&*notes.lock()))
    }

    /// Extends the lease and stores the notes. If it has passed to another run, the writing stops.
    pub async fn renew(&self) -> Result<(), StoreError> {
        let Leases { state, control, .. } = &self.leases;
        let until = Some(self.leases.term_end());
        if !state.update_lease(&self.key, self.holder, until, self.state_text()).await? {
            control.stop();
        }
        Ok(())
    }

    /// For work that goes on elsewhere when the holder has left.
    pub fn keep_until(&self, millis: i64) {
        *self.kept_until.lock() = Some(millis);
    }

    /// Keeps the lease during `work`, and then releases it.
    pub async fn during(&self, work: impl Future<Output = Work>) -> Work {
        let Leases { state, control, .. } = &self.leases;
        let work = tokio::select! {
            biased;
            work = control.until_commits_end(work) => work.unwrap_or(Work::Remains),
            never = self.keep() => match never {},
        };
        let until = *self.kept_until.lock();
        let release = state.update_lease(&self.key, self.holder, until, self.state_text());
        if let Ok(Err(error)) = timeout_at(control.deadline.end, release).await {
            let dataset = self.key.dataset().map(|name| name.as_str());
            tracing::warn!(dataset, "the lease will lapse by itself: {error}");
        }
        work
    }

    async fn keep(&self) -> std::convert::Infallible {
        loop {
            sleep(RENEW_EVERY).await;
            // A missed renewal is made up by the next, well within the term.
            let _ = self.renew().await;
        }
    }
}
