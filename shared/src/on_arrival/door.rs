//! Holds the doorbell, and passes its rings on to the datasets.
//!
//! No ring falls between two runs. One that comes while the doorbell is held is heard, since the holder
//! either cannot let go, or reads the doorbell as it does. One that comes later finds it free.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::errand::Errand;
use crate::{
    deployment::Deployment,
    process::stream::LULL,
    run::{Bell, RunControl},
    store::{StoreError, state::doorbell::Rings},
};

const POLL: Duration = Duration::from_millis(50);
/// The rings of this long after a kill wait for the next event, or the minute run.
const TERM: Duration = Duration::from_secs(10);
/// What is left of a run's writing when it lets go, for the last rings that it has heard.
const LAST_ROUND: Duration = Duration::from_secs(3);

pub struct Door<'a> {
    deployment: &'a Deployment,
    holder: u64,
    /// By the errand's name.
    bells: BTreeMap<String, Bell>,
    heard: Mutex<Rings>,
}

impl<'a> Door<'a> {
    /// Nothing if another run will do the errands.
    pub async fn ring(
        deployment: &'a Deployment,
        errands: &BTreeSet<Errand>,
    ) -> Result<Option<Self>, StoreError> {
        let (state, clock) = (deployment.stores.state(), deployment.clock);
        let names = Vec::from_iter(errands.iter().map(Errand::to_string));
        if names.is_empty() || state.ring(&names, clock.millis()).await? {
            return Ok(None);
        }
        let all = (deployment.settings.dataset_names())
            .flat_map(|name| [Errand::Files(name.clone()), Errand::Payloads(name.clone())]);
        let bells = all.map(|errand| (errand.to_string(), Bell::default())).collect();
        let door = Self { deployment, holder: clock.random(), bells, heard: Mutex::default() };
        // Whoever is quicker takes it after our ring, and so hears that.
        let Some(rings) = door.hold().await? else { return Ok(None) };
        door.pass_on(rings);
        Ok(Some(door))
    }

    pub fn bell(&self, errand: &Errand) -> Bell {
        self.bells.get(&errand.to_string()).cloned().unwrap_or_default()
    }

    /// Until all is quiet, or the run is near its end. It stays while notices are being sent, or a slow
    /// receiver would keep an invocation that nobody can ring for.
    pub async fn watch(&self, control: &RunControl, notices_are_sent: impl Fn() -> bool) {
        let time = control.deadline.time_to_write();
        let last_poll = Instant::now() + time - LAST_ROUND.min(time / 4);
        let is_quiet = || notices_are_sent() && self.bells.values().all(Bell::is_quiet);
        let has_left = control.until_over(self.poll_until(last_poll, is_quiet)).await;
        if has_left != Some(true) {
            let leaving = self.deployment.stores.state().leave_doorbell(self.holder);
            match control.until_commits_end(leaving).await {
                Some(Ok(rings)) => _ = self.pass_on(rings),
                _ => tracing::warn!("the doorbell will be free again by itself"),
            }
        }
        // A dataset's payloads are closed by its files, which may still bring some.
        let names = self.deployment.settings.dataset_names();
        names.for_each(|name| self.bell(&Errand::Files(name.clone())).close());
    }

    /// Whether the doorbell is no longer ours.
    async fn poll_until(&self, last_poll: Instant, is_quiet: impl Fn() -> bool) -> bool {
        let state = self.deployment.stores.state();
        let (mut busy_at, mut held_at) = (Instant::now(), Instant::now());
        while Instant::now() < last_poll {
            sleep(POLL).await;
            if !is_quiet() {
                busy_at = Instant::now();
            } else if busy_at.elapsed() >= LULL {
                let total = self.heard.lock().total;
                if matches!(state.clear_doorbell(self.holder, total).await, Ok(true)) {
                    return true;
                }
            }
            match self.hold().await {
                Ok(Some(rings)) => {
                    held_at = Instant::now();
                    // The work on a small payload can be over before the next look.
                    if self.pass_on(rings) {
                        busy_at = held_at;
                    }
                }
                Ok(None) => return true,
                // To leave with work in hand would keep an invocation that nobody can ring for.
                Err(_) if held_at.elapsed() < TERM => sleep(POLL * 10).await,
                Err(error) => {
                    tracing::warn!("the doorbell cannot be read: {error}");
                    return false;
                }
            }
        }
        false
    }

    async fn hold(&self) -> Result<Option<Rings>, StoreError> {
        let now = self.deployment.clock.millis();
        let term = now..now + TERM.as_millis() as i64;
        self.deployment.stores.state().hold_doorbell(self.holder, term).await
    }

    /// Whether any of them was new.
    fn pass_on(&self, rings: Rings) -> bool {
        let mut heard = self.heard.lock();
        // It was let go meanwhile, as by a call whose reply was lost, and counts from 0 again.
        if rings.holder != Some(self.holder) {
            *heard = Rings::default();
        }
        rings.since(&heard).filter_map(|name| self.bells.get(name)).for_each(Bell::ring);
        let has_news = rings.total != heard.total;
        *heard = rings;
        has_news
    }
}
