//! Counts the payloads that wait under `pending/`.

use forebay_format::model::ids::RequestId;
use futures::TryStreamExt;
use jiff::Timestamp;

use super::pending::Pending;
use crate::{
    deployment::Deployment,
    runtime::Selection,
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
        while backlog.requests < limit {
            let Some(page) = pages.try_next().await? else {
                backlog.is_whole = true;
                break;
            };
            for object in &page.objects {
                match Pending::of(object) {
                    None => backlog.foreign_objects += 1,
                    Some(pending) if selection.has(&pending.key.request) => {
                        backlog.requests += 1;
                        backlog.bytes += pending.size;
                        backlog.largest_bytes = backlog.largest_bytes.max(pending.size);
                        backlog.newest_arrival = backlog.newest_arrival.max(pending.arrival());
                        oldest = oldest.min(object.modified);
                    }
                    Some(_) => {}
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
