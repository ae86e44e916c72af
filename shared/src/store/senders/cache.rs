//! Keeps the objects of the added senders in memory, for no longer than a revocation may take.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use forebay_format::model::clock::Clock;
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use super::Shard;
use crate::store::{ErrorClass, StoreError, bucket::Bucket};

/// A copy is used without a call for this long.
const FRESH_FOR: Duration = Duration::from_secs(20);
/// While the bucket cannot be read, a copy is used up to this age.
const USABLE_FOR: Duration = Duration::from_secs(60);
/// A caller that has a usable copy waits this long for a new one, and then tries no more for as long.
const PATIENCE: Duration = Duration::from_secs(2);

/// A copy's age counts from the moment at which its read began, because it may lack any later change.
#[derive(Clone, Copy)]
pub struct Moment {
    instant: Instant,
    /// The wall clock counts too, because the monotonic clock may stand still while a function is frozen.
    millis: i64,
    /// This orders two moments even if no clock tells them apart.
    number: u64,
}

impl Moment {
    pub fn now(clock: Clock) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { instant: Instant::now(), millis: clock.millis(), number: NEXT.fetch_add(1, Relaxed) }
    }

    fn age(self, clock: Clock) -> Duration {
        self.instant.elapsed().max(Duration::from_millis(clock.millis().abs_diff(self.millis)))
    }
}

#[derive(Default)]
struct Slot {
    copy: Option<(Arc<Shard>, Moment)>,
    /// The last read, if it has failed.
    failure: Option<(StoreError, Moment)>,
}

pub struct ShardCache([Mutex<Slot>; Shard::COUNT as usize]);

impl Default for ShardCache {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Mutex::default()))
    }
}

impl ShardCache {
    /// Returns a copy that is under a minute old.
    pub async fn recent(
        &self,
        bucket: &Bucket,
        number: u8,
        clock: Clock,
    ) -> Result<Arc<Shard>, StoreError> {
        let asked = Moment::now(clock);
        let mut slot = self.0[usize::from(number)].lock().await;
        let has_just_failed =
            slot.failure.as_ref().is_some_and(|(_, at)| at.age(clock) < PATIENCE * 2);
        if let Some(shard) =
            slot.younger_than(if has_just_failed { USABLE_FOR } else { FRESH_FOR }, clock)
        {
            return Ok(shard);
        }
        let read = slot.read_after(bucket, number, clock, asked).await;
        read.or_else(|error| {
            let shard = slot.younger_than(USABLE_FOR, clock);
            shard
                .inspect(|_| tracing::warn!("the last copy of the senders is used: {error}"))
                .ok_or(error)
        })
    }

    /// Returns a copy that has every change from before `asked`.
    pub async fn newer_than(
        &self,
        bucket: &Bucket,
        number: u8,
        clock: Clock,
        asked: Moment,
    ) -> Result<Arc<Shard>, StoreError> {
        self.0[usize::from(number)].lock().await.read_after(bucket, number, clock, asked).await
    }

    pub async fn forget(&self, number: u8) {
        *self.0[usize::from(number)].lock().await = Slot::default();
    }
}

impl Slot {
    fn younger_than(&self, limit: Duration, clock: Clock) -> Option<Arc<Shard>> {
        self.copy
            .as_ref()
            .filter(|(_, read)| read.age(clock) < limit)
            .map(|(shard, _)| shard.clone())
    }

    /// Callers that have waited for the same read share its result.
    async fn read_after(
        &mut self,
        bucket: &Bucket,
        number: u8,
        clock: Clock,
        asked: Moment,
    ) -> Result<Arc<Shard>, StoreError> {
        match (&self.copy, &self.failure) {
            (_, Some((error, began))) if began.number > asked.number => return Err(error.clone()),
            (Some((shard, began)), None) if began.number > asked.number => return Ok(shard.clone()),
            _ => {}
        }
        let began = Moment::now(clock);
        let limit =
            if self.younger_than(USABLE_FOR, clock).is_some() { PATIENCE } else { USABLE_FOR / 2 };
        let read = timeout(limit, Shard::read(bucket, number)).await.unwrap_or_else(|cause| {
            Err(StoreError::new(ErrorClass::Transient, "Reading the senders", "timed out", cause))
        });
        match read {
            Ok(shard) => {
                // An unchanged copy is kept, because it holds the records that have been checked.
                let old = self.copy.take().map(|(old, _)| old).filter(|old| old.etag == shard.etag);
                let shard = old.unwrap_or_else(|| Arc::new(shard));
                *self = Self { copy: Some((shard.clone(), began)), failure: None };
                Ok(shard)
            }
            Err(error) => {
                self.failure = Some((error.clone(), began));
                Err(error)
            }
        }
    }
}
