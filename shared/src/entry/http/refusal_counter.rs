//! Counts refused posts for `forebay status`.
//!
//! Anyone can cause a refusal, so its cost must be bounded. Each instance of the function counts in
//! memory, and only under names that are in the settings. It stores its counts at a limited rate: a
//! burst of ten writes, and then two writes a minute.

use std::time::Duration;

use forebay_format::{model::codes::Code, value::time::fixed_width};
use parking_lot::Mutex;
use tokio::time::timeout;

use super::problem::Refused;
use crate::{deployment::Deployment, store::state::refusals::Refusals};

const BURST_WRITES: i64 = 10;
const MILLIS_PER_WRITE: i64 = 30_000;
/// This limit keeps the state item to a few kilobytes. A kind is a combination of dataset, sender
/// and code. Further kinds are counted by their code alone.
const MAX_KINDS: usize = 50;
/// The response waits this long for the write, because Lambda freezes the function once it replies.
const WRITE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct RefusalCounter(Mutex<HourlyCounts>);

#[derive(Default)]
struct HourlyCounts {
    /// The random number under which this instance stores its counts. The first write chooses it.
    instance: Option<u64>,
    /// The hour that `kinds` covers, in hours since the epoch.
    hour: i64,
    kinds: Vec<Refusals>,
    /// The time at which a full burst of writes is allowed again, in epoch milliseconds.
    refilled_at: i64,
}

impl RefusalCounter {
    /// Counts a refusal, and stores this hour's counts if the rate limit allows a write.
    pub async fn count(&self, deployment: &Deployment, refused: Refused) {
        let Some((hour, instance, kinds)) = self.0.lock().add(deployment, refused) else { return };
        let write = deployment.stores.state().put_refusals(hour, instance, &kinds);
        if let Ok(Err(error)) = timeout(WRITE_TIMEOUT, write).await {
            tracing::warn!("refusals could not be recorded for `forebay status`: {error}");
        }
    }
}

impl HourlyCounts {
    /// Adds a refusal. Returns the hour, the instance and the counts to store, or `None` if the
    /// rate limit allows no write.
    fn add(
        &mut self,
        deployment: &Deployment,
        Refused { code, dataset, sender }: Refused,
    ) -> Option<(i64, u64, Vec<Refusals>)> {
        let now = deployment.clock.now();
        let hour = now.as_second() / 3600;
        if self.hour != hour {
            self.hour = hour;
            self.kinds = Vec::new();
        }

        let mut new = Refusals {
            dataset,
            sender,
            code: code.as_str().into(),
            count: 1,
            last_at: fixed_width(now),
        };
        if self.kinds.len() >= MAX_KINDS && !self.kinds.iter().any(|kind| kind.is_like(&new)) {
            new.dataset = None;
            new.sender = None;
        }
        new.add_to(&mut self.kinds);

        let refilled_at = self.refilled_at.max(now.as_millisecond()) + MILLIS_PER_WRITE;
        if refilled_at > now.as_millisecond() + BURST_WRITES * MILLIS_PER_WRITE {
            return None;
        }
        self.refilled_at = refilled_at;
        let instance = *self.instance.get_or_insert_with(|| deployment.clock.random());
        Some((self.hour, instance, self.kinds.clone()))
    }
}
