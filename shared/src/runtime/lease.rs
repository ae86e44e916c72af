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

/// A killed run's lease expires within this time, so one of the next two scheduled runs gets it.
const TERM: Duration = Duration::from_secs(45);
const RENEW_EVERY: Duration = Duration::from_secs(10);
/// A run that waits for a lease first pauses this long between tries, and doubles the pause each
/// time.
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Takes leases for one part of a run.
#[derive(Clone)]
pub struct Leases<'a> {
    pub state: &'a StateTable,
    pub clock: Clock,
    pub control: RunControl,
}

/// A lease that this run holds.
pub struct Lease<'a> {
    leases: Leases<'a>,
    key: LeaseKey,
    holder: u64,
    /// This is true if the previous holder never released the lease.
    pub predecessor_died: bool,
    /// The lease state. If this release cannot parse the state, this is its text, which is passed
    /// on unchanged.
    state: Result<Mutex<LeaseState>, String>,
    /// If this is set, the lease is not released, and expires at this epoch millisecond instead.
    kept_until: Mutex<Option<i64>>,
}

impl<'a> Leases<'a> {
    /// Takes a lease. Returns `None` if another run holds it.
    pub async fn take(&self, key: LeaseKey) -> Result<Option<Lease<'a>>, StoreError> {
        let holder = self.clock.random();
        let term = self.clock.millis()..self.term_end();
        let Some(handover) = self.state.take_lease(&key, holder, term).await? else {
            return Ok(None);
        };
        let state = match handover.notes.filter(|text| !text.is_empty()) {
            Some(text) => serde_json::from_str(&text).map(Mutex::new).or(Err(text)),
            None => Ok(Mutex::default()),
        };
        Ok(Some(Lease {
            leases: self.clone(),
            key,
            holder,
            predecessor_died: handover.died,
            kept_until: Mutex::default(),
            state,
        }))
    }

    /// Takes a lease as soon as it is free. Returns `None` if the writing is over, or `max_wait`
    /// has passed, before that.
    pub async fn wait_for(
        &self,
        key: LeaseKey,
        max_wait: Duration,
    ) -> Result<Option<Lease<'a>>, StoreError> {
        let began = Instant::now();
        let mut pause = FIRST_PAUSE;
        loop {
            if let Some(lease) = self.take(key.clone()).await? {
                return Ok(Some(lease));
            }
            if began.elapsed() >= max_wait
                || self.control.until_writing_ends(sleep(pause)).await.is_none()
            {
                return Ok(None);
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Takes a lease even if another run holds it. Returns `None` if a third run is quicker.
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
    /// Returns the state that passes from holder to holder, or `None` if it is damaged or a later
    /// release wrote it.
    pub fn state(&self) -> Option<LeaseState> {
        self.state.as_ref().ok().map(|state| state.lock().clone())
    }

    /// Changes the state in memory. The next renewal, or the release, stores the change.
    pub fn update_state(&self, change: impl FnOnce(&mut LeaseState)) {
        if let Ok(state) = &self.state {
            change(&mut state.lock());
        }
    }

    fn state_text(&self) -> String {
        match &self.state {
            Ok(state) => to_json(&*state.lock()),
            Err(unreadable) => unreadable.clone(),
        }
    }

    /// Extends the lease and stores its state. If the lease has passed to another run, this stops
    /// the writing.
    pub async fn renew(&self) -> Result<(), StoreError> {
        let Leases { state, control, .. } = &self.leases;
        let until = Some(self.leases.term_end());
        if !state.update_lease(&self.key, self.holder, until, self.state_text()).await? {
            control.stop();
        }
        Ok(())
    }

    /// Keeps the lease until the given epoch millisecond instead of releasing it. This is for work
    /// that continues elsewhere after the holder has returned.
    pub fn keep_until(&self, millis: i64) {
        *self.kept_until.lock() = Some(millis);
    }

    /// Keeps renewing the lease during `work`, and then releases it.
    pub async fn during(&self, work: impl Future<Output = Work>) -> Work {
        let Leases { state, control, .. } = &self.leases;
        let work = tokio::select! {
            biased;
            work = control.until_commits_end(work) => work.unwrap_or(Work::Remains),
            never = self.keep_renewing() => match never {},
        };
        let until = *self.kept_until.lock();
        let release = state.update_lease(&self.key, self.holder, until, self.state_text());
        if let Ok(Err(error)) = timeout_at(control.deadline.end, release).await {
            let dataset = self.key.dataset().map(|name| name.as_str());
            tracing::warn!(dataset, "the lease will expire by itself: {error}");
        }
        work
    }

    async fn keep_renewing(&self) -> std::convert::Infallible {
        loop {
            sleep(RENEW_EVERY).await;
            // If a renewal fails, the next one still comes well within the term.
            let _ = self.renew().await;
        }
    }
}
