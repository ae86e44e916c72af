//! Lists and counts the payloads that wait under `pending/`.

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use jiff::Timestamp;

use crate::{
    deployment::{DatasetRun, Deployment},
    ledger::PayloadRole,
    model::ids::{CopyId, RequestId},
    run::Selection,
    store::{
        StoreError,
        bucket::{
            keys::{PENDING, PayloadKey, pending_prefix},
            listing::{Listed, Page},
        },
        state::chunk::Chunk,
    },
};

/// A run stops counting here, so that measuring a backlog never delays clearing it.
pub const COUNTED: u64 = 10_000;
/// The most that a small payload holds, as stored and as records, and that a group of them stores.
pub const SMALL_BYTES: u64 = 256 * 1024;

/// A pending payload.
#[derive(Debug, Clone)]
pub struct Pending {
    pub key: PayloadKey,
    pub size: u64,
}

impl Pending {
    pub fn of(object: &Listed) -> Option<Self> {
        let key = PayloadKey::parse(&object.key).filter(|key| key.pending() == object.key)?;
        Some(Self { key, size: object.size })
    }

    /// Nothing for a replay, which no sender has sent.
    pub fn arrival(&self) -> Option<RequestId> {
        Some(self.key.request.id).filter(|_| self.key.copy_id != CopyId::REPLAY)
    }

    /// By its stored size. It may still inflate to more, or have many rows.
    pub fn looks_small(&self) -> bool {
        self.size <= SMALL_BYTES
    }

    /// Whether its request's first chunk shows that nothing depends on it.
    pub fn is_obsolete(&self, head: &Chunk) -> bool {
        PayloadRole::of(self.key.copy_id, head).is_obsolete()
    }
}

/// Which of a dataset's payloads to take.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub selection: &'a Selection,
    pub subset: Subset<'a>,
}

#[derive(Clone, Copy)]
pub enum Subset<'a> {
    All,
    Small,
    /// These keys.
    Except(&'a [String]),
    /// One worker's.
    Share {
        share: u32,
        shares: u32,
    },
}

impl<'a> Scope<'a> {
    pub fn all(selection: &'a Selection) -> Self {
        Self { selection, subset: Subset::All }
    }

    fn has(self, pending: &Pending) -> bool {
        let id = pending.key.request.id;
        self.selection.has(&pending.key.request)
            && match self.subset {
                Subset::All => true,
                Subset::Small => pending.looks_small(),
                Subset::Except(keys) => keys.is_empty() || !keys.contains(&pending.key.pending()),
                Subset::Share { share, shares } => id.share(shares) == share,
            }
    }

    /// The payloads, a page at a time, in order of arrival.
    pub fn pages(self, run: &DatasetRun<'a>) -> BoxStream<'a, Result<Vec<Pending>, StoreError>> {
        let listing = run.bucket.list(pending_prefix(&run.dataset.name));
        let newest = run.newest_arrival.clone();
        let pages = match run.counted_page.lock().take() {
            Some(page) => stream::iter([Ok(page)]).boxed(),
            None => listing.after(self.selection.first_id()).pages(),
        };
        let pages = pages.map_ok(move |page| {
            let all = page.objects.iter().filter_map(Pending::of);
            let note = |pending: &Pending| {
                let mut newest = newest.lock();
                *newest = pending.arrival().max(*newest);
            };
            all.inspect(note).filter(|pending| self.has(pending)).collect()
        });
        pages.boxed()
    }

    pub async fn first_page(self, run: &DatasetRun<'a>) -> Result<Vec<Pending>, StoreError> {
        self.pages(run).next().await.unwrap_or(Ok(Vec::new()))
    }
}

#[derive(Default)]
pub struct Backlog {
    pub requests: u64,
    pub bytes: u64,
    pub oldest_seconds: u64,
    pub newest_arrival: Option<RequestId>,
    /// Objects that Forebay did not put there.
    pub strangers: u64,
    /// The count has reached the folder's end.
    pub is_whole: bool,
    /// The listing, if it had one page.
    pub only_page: Option<Page>,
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
                    None => backlog.strangers += 1,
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
