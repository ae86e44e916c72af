//! The payloads that wait under `pending/`.

use jiff::Timestamp;

use super::{Forebay, Selection};
use crate::store::{
    StoreError,
    bucket::Listed,
    keys::{PENDING, PayloadKey},
};

/// A run stops counting here, so that measuring a backlog never delays clearing it.
pub(super) const COUNTED: u64 = 10_000;

/// A pending payload.
#[derive(Debug, Clone)]
pub(super) struct Pending {
    pub key: PayloadKey,
    pub size: u64,
}

impl Pending {
    pub fn of(object: &Listed) -> Option<Self> {
        let key = PayloadKey::parse(&object.key).filter(|key| key.pending() == object.key)?;
        Some(Self { key, size: object.size })
    }
}

#[derive(Debug, Default)]
pub(super) struct Backlog {
    pub requests: u64,
    pub bytes: u64,
    pub oldest_seconds: u64,
    /// Objects that Forebay did not put there.
    pub strangers: u64,
}

impl Forebay {
    /// Counts what is in one folder of `pending/`, up to about `limit` requests.
    pub(super) async fn backlog(
        &self,
        folder: &str,
        selection: &Selection,
        limit: u64,
    ) -> Result<Backlog, StoreError> {
        let mut listing =
            self.stores.bucket().list(format!("{PENDING}{folder}/")).after(selection.first_id());
        let (mut backlog, mut oldest) = (Backlog::default(), Timestamp::MAX);
        while backlog.requests < limit {
            let Some(page) = listing.next_page().await? else { break };
            for object in &page.objects {
                match Pending::of(object) {
                    None => backlog.strangers += 1,
                    Some(pending) if selection.has_request(pending.key.request.id) => {
                        backlog.requests += 1;
                        backlog.bytes += pending.size;
                        oldest = oldest.min(object.modified);
                    }
                    Some(_) => {}
                }
            }
        }
        backlog.oldest_seconds =
            (self.clock.now().as_second() - oldest.as_second()).max(0).unsigned_abs();
        Ok(backlog)
    }
}
