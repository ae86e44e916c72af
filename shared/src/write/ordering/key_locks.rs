//! Keeps a run's lots from racing for one key, where an upsert would bring back what a delete has
//! just removed. Between runs, the second look mends that.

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

pub struct Held<'l> {
    locks: &'l KeyLocks,
    keys: HashSet<KeyHash>,
}

impl KeyLocks {
    /// Takes all keys at once, so that no two lots wait for each other.
    pub async fn hold(&self, rows: &[&PlannedRow<'_>]) -> Held<'_> {
        let keys: HashSet<_> = rows.iter().map(|row| KeyHash::of(&row.item.keys)).collect();
        loop {
            let freed = pin!(self.freed.notified());
            if self.try_hold(&keys) {
                return Held { locks: self, keys };
            }
            freed.await;
        }
    }

    fn try_hold(&self, keys: &HashSet<KeyHash>) -> bool {
        let mut held = self.held.lock();
        let are_free = held.is_disjoint(keys);
        held.extend(keys.iter().filter(|_| are_free));
        are_free
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.locks.held.lock().retain(|key| !self.keys.contains(key));
        self.locks.freed.notify_waiters();
    }
}
