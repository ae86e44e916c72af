//! Counts the payloads that wait under `pending/`.

use std::collections::BTreeSet;

use forebay_format::model::ids::{RequestId, SenderName};
use futures::TryStreamExt;
use jiff::Timestamp;

use super::pending::Pending;
use crate::{
    deployment::Deployment,
    runtime::{
        Selection,
        concurrently::{STORE_CALLS, any_order},
    },
    store::{
        StoreError,
        bucket::{keys::PENDING, listing::ListPage},
    },
};

/// A run stops counting here, so that measuring a backlog never delays clearing it.
pub const MAX_COUNTED_REQUESTS: u64 = 10_000;

/// The number, size and age of the payloads in one folder of `pending/`.
#[derive(Default)]
pub struct Backlog {
    pub requests: u64,
    pub bytes: u64,
    /// The number of requests whose senders are paused. They are in none of the other counts.
    pub of_paused_senders: u64,
    pub largest_bytes: u64,
    pub oldest_seconds: u64,
    pub newest_arrival: Option<RequestId>,
    /// The number of objects in the folder that Forebay did not put there.
    pub foreign_objects: u64,
    /// This is true if the count has reached the end of the folder.
    pub is_whole: bool,
    /// If the listing had only one page, this is that page.
    pub only_page: Option<ListPage>,
}

impl Backlog {
    /// Counts what is in one folder of `pending/`, up to about `limit` requests.
    pub async fn count(
        deployment: &Deployment,
        folder: &str,
        selection: &Selection,
        limit: u64,
    ) -> Result<Self, StoreError> {
        let listing = deployment.stores.bucket().list(format!("{PENDING}{folder}/"));
        let mut pages = listing.after(selection.first_id()).pages();
        let mut backlog = Self::default();
        let mut oldest = Timestamp::MAX;
        let mut is_first = true;
        while backlog.requests + backlog.of_paused_senders < limit {
            let Some(page) = pages.try_next().await? else {
                backlog.is_whole = true;
                break;
            };
            let payloads = Vec::from_iter(page.objects.iter().map(Pending::of));
            let paused = paused_senders(deployment, &payloads).await;
            for (object, pending) in page.objects.iter().zip(&payloads) {
                match pending {
                    None => backlog.foreign_objects += 1,
                    Some(pending) if !selection.has(&pending.key.request) => {}
                    Some(pending) if paused.contains(&pending.key.request.sender) => {
                        backlog.of_paused_senders += 1;
                        backlog.newest_arrival = backlog.newest_arrival.max(pending.arrival());
                    }
                    Some(pending) => {
                        backlog.requests += 1;
                        backlog.bytes += pending.size;
                        backlog.largest_bytes = backlog.largest_bytes.max(pending.size);
                        backlog.newest_arrival = backlog.newest_arrival.max(pending.arrival());
                        oldest = oldest.min(object.modified);
                    }
                }
            }
            if is_first && !page.has_next {
                backlog.only_page = Some(page);
            }
            is_first = false;
        }

        backlog.oldest_seconds =
            (deployment.clock.now().as_second() - oldest.as_second()).max(0).unsigned_abs();
        Ok(backlog)
    }
}

/// A sender that cannot be looked up counts as not paused, so that the alarm sees its backlog.
async fn paused_senders(
    deployment: &Deployment,
    payloads: &[Option<Pending>],
) -> BTreeSet<SenderName> {
    let names =
        BTreeSet::from_iter(payloads.iter().flatten().map(|it| it.key.request.sender.clone()));
    let look_ups = names.into_iter().map(|name| async move {
        deployment.senders().find(&name).await.ok()?.filter(|sender| sender.is_paused).map(|_| name)
    });
    any_order(STORE_CALLS, look_ups).await.into_iter().flatten().collect()
}
