//! Which notices are owed, and when each is tried.
//!
//! A notice is owed after the commit that may have changed a request's status, and before the payload
//! or set-aside object that led to that commit is deleted. After a kill, that object brings a run back
//! to owe it again.

use std::{collections::BTreeMap, sync::Arc};

use jiff::SignedDuration;

use super::Ledger;
use crate::{
    model::ids::RequestRef,
    run::{
        Bell,
        concurrently::{STORE_CALLS, in_order},
    },
    store::{
        StoreError,
        state::outbox::{Destination, Owed, Tray},
    },
};

const REQUESTS_AN_ENTRY: usize = 25;
const FIRST_WAIT: SignedDuration = SignedDuration::from_mins(1);
const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(6);
const TRIED_FOR: SignedDuration = SignedDuration::from_hours(3 * 24);
pub const GIVEN_UP_KEPT: SignedDuration = SignedDuration::from_hours(7 * 24);
/// Only what no run looks at any more lies this long, as when a sender has left the settings.
const UNTOUCHED_KEPT: SignedDuration = SignedDuration::from_hours(30 * 24);

/// Each is rung when its destination is owed something.
pub type NoticeBells = Arc<BTreeMap<Destination, Bell>>;

impl Ledger<'_> {
    /// It makes no call for requests of which nobody is told.
    pub async fn owe_notices(&self, requests: &[&RequestRef]) -> Result<(), StoreError> {
        let Some((settings, bells)) = self.audience else { return Ok(()) };
        let mut owed = BTreeMap::<_, Vec<_>>::new();
        for RequestRef { dataset, sender, id } in requests {
            let is_told = settings.sender(sender).is_some_and(|sender| sender.notify.is_some());
            let own = is_told.then(|| Destination::Sender(sender.clone()));
            for destination in own.into_iter().chain(self.has_bus.then_some(Destination::Bus)) {
                owed.entry((destination, dataset)).or_default().push((*id, sender.clone()));
            }
        }
        let (since, mut puts) = (self.clock.millis(), Vec::new());
        for ((destination, dataset), requests) in &owed {
            for requests in requests.chunks(REQUESTS_AN_ENTRY) {
                let (dataset, requests) = ((*dataset).clone(), requests.to_vec());
                let owed = Owed { dataset, requests, since, tries: 0, problem: None };
                puts.push(async move {
                    self.file(destination, Tray::Waiting, since, &owed).await?;
                    bells.get(destination).inspect(|bell| bell.ring());
                    Ok(())
                });
            }
        }
        in_order(STORE_CALLS, puts.into_iter()).await.into_iter().collect()
    }

    /// Puts back what has not been sent: as it is, or with the `problem` of a try that has failed.
    pub async fn owe_again(
        &self,
        destination: &Destination,
        mut owed: Owed,
        problem: Option<String>,
    ) -> Result<Tray, StoreError> {
        let now = self.clock.millis();
        let (tray, at) = match problem {
            None => (Tray::Waiting, now),
            Some(_) => {
                (owed.tries, owed.problem) = (owed.tries.saturating_add(1), problem);
                next_try(&owed, now).map_or((Tray::GivenUp, now), |due| (Tray::Waiting, due))
            }
        };
        self.file(destination, tray, at, &owed).await.map(|()| tray)
    }

    async fn file(
        &self,
        destination: &Destination,
        tray: Tray,
        at: i64,
        owed: &Owed,
    ) -> Result<(), StoreError> {
        let kept = if tray == Tray::GivenUp { GIVEN_UP_KEPT } else { UNTOUCHED_KEPT };
        let place = (tray, at, self.clock.random());
        self.state.put_in_outbox(destination, place, owed, at / 1000 + kept.as_secs()).await
    }
}

/// In epoch milliseconds. The last comes when the three days are over.
fn next_try(owed: &Owed, now: i64) -> Option<i64> {
    let last = owed.since.saturating_add(TRIED_FOR.as_millis() as i64);
    let wait = (FIRST_WAIT * (1 << (owed.tries - 1).min(16))).min(LONGEST_WAIT);
    (now < last).then(|| last.min(now + wait.as_millis() as i64))
}
