//! Keeps a run's rounds from racing for one key, where an upsert could recreate an item that a
//! delete has just removed. The delete recheck repairs the same race between different runs.

use std::{collections::HashSet, pin::pin};

use forebay_format::map::KeyHash;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::write::plan::PlannedRow;

#[derive(Default)]
pub struct KeyLocks {
    held: Mutex<HashSet<KeyHash>>,
    freed: Notify,
}

/// Holds the locks on a round's keys until it is dropped.
pub struct KeyLockGuard<'l> {
    locks: &'l KeyLocks,
    keys: HashSet<KeyHash>,
}

impl KeyLocks {
    /// Locks all of the rows' keys at once, so that two rounds cannot deadlock.
    pub async fn hold(&self, rows: &[&PlannedRow<'_>]) -> KeyLockGuard<'_> {
        let keys: HashSet<_> = rows.iter().map(|row| row.item.key.hash()).collect();
        loop {
            let freed = pin!(self.freed.notified());
            if self.try_hold(&keys) {
                return KeyLockGuard { locks: self, keys };
            }
            freed.await;
        }
    }

    fn try_hold(&self, keys: &HashSet<KeyHash>) -> bool {
        let mut held = self.held.lock();
        let are_free = held.is_disjoint(keys);
        if are_free {
            held.extend(keys);
        }
        are_free
    }
}

impl Drop for KeyLockGuard<'_> {
    fn drop(&mut self) {
        self.locks.held.lock().retain(|key| !self.keys.contains(key));
        self.locks.freed.notify_waiters();
    }
}
