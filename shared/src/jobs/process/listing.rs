//! Lists the pending payloads that a run is to process.

use std::time::Duration;

use forebay_format::model::ids::RequestId;
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use parking_lot::Mutex;

use crate::{
    payloads::{Backlog, Pending},
    runtime::{DatasetTask, Selection},
    store::{
        StoreError,
        bucket::{keys::pending_prefix, listing::ListPage},
    },
};

/// While payloads keep the run alive, it lists new ones this often.
pub const RELIST_EVERY: Duration = Duration::from_secs(5);

/// One of several shares, which are numbered from 0.
#[derive(Clone, Copy)]
pub struct Share {
    pub number: u32,
    pub of: u32,
}

/// Says which of a dataset's payloads to process.
#[derive(Clone, Copy)]
pub struct PayloadFilter<'a> {
    pub selection: &'a Selection,
    pub subset: Subset<'a>,
}

#[derive(Clone, Copy)]
pub enum Subset<'a> {
    All,
    Small,
    /// Every payload except those with these keys.
    Except(&'a [String]),
    /// The payloads of one worker.
    Share(Share),
}

impl PayloadFilter<'_> {
    fn has(self, pending: &Pending) -> bool {
        let is_in_subset = match self.subset {
            Subset::All => true,
            Subset::Small => pending.looks_small(),
            Subset::Except(keys) => keys.is_empty() || !keys.contains(&pending.key.pending()),
            Subset::Share(share) => pending.key.request.id.share(share.of) == share.number,
        };
        is_in_subset && self.selection.has(&pending.key.request)
    }
}

pub struct PendingListing<'a> {
    task: &'a DatasetTask<'a>,
    newest_arrival: Mutex<Option<RequestId>>,
    /// If counting the backlog took only one page, that page serves as the first listing too.
    counted_page: Mutex<Option<ListPage>>,
}

impl<'a> PendingListing<'a> {
    pub fn new(task: &'a DatasetTask<'a>) -> Self {
        Self { task, newest_arrival: Mutex::default(), counted_page: Mutex::default() }
    }

    pub fn reuse_page_of(&self, backlog: &mut Backlog) {
        *self.counted_page.lock() = backlog.only_page.take();
    }

    /// Returns the newest request that any listing has shown, apart from replays.
    pub fn newest_arrival(&self) -> Option<RequestId> {
        *self.newest_arrival.lock()
    }

    /// Lists the payloads a page at a time, in the order of their arrival.
    pub fn pages<'s>(
        &'s self,
        filter: PayloadFilter<'s>,
    ) -> BoxStream<'s, Result<Vec<Pending>, StoreError>> {
        let pages = match self.counted_page.lock().take() {
            Some(page) => stream::iter([Ok(page)]).boxed(),
            None => {
                let listing = self.task.bucket.list(pending_prefix(&self.task.dataset.name));
                listing.after(filter.selection.first_id()).pages()
            }
        };
        pages.map_ok(move |page| self.payloads_in(&page, filter)).boxed()
    }

    pub async fn first_page(&self, filter: PayloadFilter<'_>) -> Result<Vec<Pending>, StoreError> {
        self.pages(filter).next().await.unwrap_or(Ok(Vec::new()))
    }

    fn payloads_in(&self, page: &ListPage, filter: PayloadFilter<'_>) -> Vec<Pending> {
        let mut payloads = Vec::from_iter(page.objects.iter().filter_map(Pending::of));
        let mut newest = self.newest_arrival.lock();
        *newest = payloads.iter().filter_map(Pending::arrival).max().max(*newest);
        payloads.retain(|pending| filter.has(pending));
        payloads
    }
}
