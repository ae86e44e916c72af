//! Finds a payload that crashes the function, and keeps it from starving the rest.
//!
//! A run that finds its predecessor dead takes the first payloads one at a time, naming each in
//! the lease beforehand. If it dies too, the named payload is a suspect: later runs take it last,
//! and ever more rarely. It is never dropped, since the crash may not have been its fault.

use std::{cell::Cell, time::Duration};

use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, MutexGuard, watch};

use super::{backlog::Pending, drain::Scope, lease::Lease, shift::Shift};
use crate::{
    store::{StoreError, keys::PayloadKey},
    stored::{FormatV1, to_json},
};

/// As many as a run has in flight.
const TAKEN_SINGLY: usize = 100;
const MAX_SUSPECTS: usize = 100;
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Suspects {
    v: FormatV1,
    working_on: Option<Suspect>,
    suspects: Vec<Suspect>,
    /// The last run died, and did not say on what.
    #[serde(skip)]
    unexplained: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Suspect {
    key: String,
    size: u64,
    crashes: u32,
    /// Epoch milliseconds.
    not_before: i64,
}

impl Suspects {
    pub fn inherit(lease: &Lease<'_>, now: i64) -> Self {
        let mut notes: Self = serde_json::from_str(&lease.notes.borrow()).unwrap_or_default();
        match notes.working_on.take().filter(|_| lease.predecessor_died) {
            None => notes.unexplained = lease.predecessor_died,
            Some(mut suspect) => {
                suspect.crashes += 1;
                // Runs are also killed for reasons of their own, so the first two cost no wait.
                let minutes = suspect.crashes.checked_sub(3).map_or(0, |beyond| 4 << beyond.min(8));
                suspect.not_before =
                    now + Duration::from_secs(minutes * 60).min(LONGEST_WAIT).as_millis() as i64;
                notes.suspects.retain(|other| other.key != suspect.key);
                notes.suspects.push(suspect);
                notes.suspects.sort_by_key(|suspect| std::cmp::Reverse(suspect.crashes));
                notes.suspects.truncate(MAX_SUSPECTS);
            }
        }
        notes.save_in(lease);
        notes
    }

    fn save_in(&self, lease: &Lease<'_>) {
        lease.notes.replace(to_json(self));
    }

    /// Whether the last runs all ended well.
    pub fn is_calm(&self) -> bool {
        !self.unexplained && self.suspects.is_empty()
    }

    pub fn keys(&self) -> Vec<PayloadKey> {
        self.suspects.iter().filter_map(|suspect| PayloadKey::parse(&suspect.key)).collect()
    }

    /// After an unexplained death, takes the payloads that may have caused it one by one.
    pub async fn investigate(
        &mut self,
        shift: &Shift<'_>,
        lease: &Lease<'_>,
        scope: Scope<'_>,
    ) -> Result<(), StoreError> {
        if !self.unexplained {
            return Ok(());
        }
        let first_page: Vec<Pending> = shift.pages(scope).take(1).try_concat().await?;
        for pending in first_page.iter().take(TAKEN_SINGLY).take_while(|_| !shift.is_over()) {
            self.try_alone(
                shift,
                lease,
                Suspect {
                    key: pending.key.pending(),
                    size: pending.size,
                    crashes: 0,
                    not_before: 0,
                },
            )
            .await?;
        }
        // The last payload must not be blamed for what happens next.
        lease.renew().await
    }

    /// Gives each suspect whose wait is over another try. One that does no harm is cleared.
    pub async fn try_again(
        &mut self,
        shift: &Shift<'_>,
        lease: &Lease<'_>,
        place: &Place<'_>,
    ) -> Result<(), StoreError> {
        for suspect in self.suspects.clone().into_iter().rev() {
            if suspect.not_before <= shift.forebay.clock.millis() && !shift.is_over() {
                let Some(_alone) = shift.until_over(place.turn(suspect.crashes)).await else {
                    break;
                };
                self.try_alone(shift, lease, suspect).await?;
                lease.renew().await?;
                continue;
            }
            let request = PayloadKey::parse(&suspect.key).map(|key| key.request.id);
            shift.problem(
                request,
                format_args!(
                    "{} runs died on this payload; it stays pending and is tried less often",
                    suspect.crashes
                ),
            );
        }
        Ok(())
    }

    async fn try_alone(
        &mut self,
        shift: &Shift<'_>,
        lease: &Lease<'_>,
        suspect: Suspect,
    ) -> Result<(), StoreError> {
        let pending =
            PayloadKey::parse(&suspect.key).map(|key| Pending { key, size: suspect.size });
        self.working_on = Some(suspect.clone());
        self.save_in(lease);
        let named = lease.renew().await;
        if let (Ok(()), Some(pending)) = (&named, &pending) {
            shift.drain_alone(pending).await;
            self.suspects.retain(|other| other.key != suspect.key);
        }
        self.working_on = None;
        self.save_in(lease);
        named
    }
}

/// Orders one run's suspects across datasets: after the ordinary payloads, and one at a time, so
/// that a crash is never blamed on two.
pub(super) struct LineUp {
    /// Shifts that still have ordinary payloads.
    busy: watch::Sender<usize>,
    turn: Mutex<()>,
}

/// One shift's place. It counts as busy until it waits for the others or is dropped.
pub(super) struct Place<'a> {
    line_up: &'a LineUp,
    is_busy: Cell<bool>,
}

impl LineUp {
    pub fn new(shifts: usize) -> Self {
        Self { busy: watch::Sender::new(shifts), turn: Mutex::new(()) }
    }

    pub fn place(&self) -> Place<'_> {
        Place { line_up: self, is_busy: Cell::new(true) }
    }
}

impl Place<'_> {
    fn leave(&self) {
        let was_busy = self.is_busy.take();
        self.line_up.busy.send_modify(|shifts| *shifts -= usize::from(was_busy));
    }

    pub async fn wait_for_the_others(&self) {
        self.leave();
        // The sender outlives every shift, so this cannot fail.
        let _ = self.line_up.busy.subscribe().wait_for(|shifts| *shifts == 0).await;
    }

    /// The less suspect ask first.
    async fn turn(&self, crashes: u32) -> MutexGuard<'_, ()> {
        tokio::time::sleep(Duration::from_millis(10) * crashes.min(100)).await;
        self.line_up.turn.lock().await
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.leave();
    }
}
