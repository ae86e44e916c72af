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
pub const COUNTED: u64 = 10_000;
#[derive(Default)]
pub struct Backlog {
    pub requests: u64,
    pub bytes: u64,
    pub oldest_seconds: u64,
    pub newest_arrival: Option<RequestId>,
    /// Objects that Forebay did not put there.
    pub foreign_objects: u64,
    /// The count has reached the folder's end.
    pub is_whole: bool,
    /// The listing, if it had one page.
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
        let (mut backlog, mut oldest) = (Self::default(), Timestamp::MAX);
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
                        backlog.newest_arrival = backlog.newest_arrival.max(pending.arrival());
                        oldest = oldest.min(object.modified);
                    }
                    Some(_) => {}
                }
            }
            backlog.only_page = (std::mem::take(&mut is_first) && !page.has_next).then_some(page);
        }
        backlog.oldest_seconds =
            (deployment.clock.now().as_second() - oldest.as_second()).max(0).unsigned_abs();
        Ok(backlog)
    }
}
