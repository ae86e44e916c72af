//! Fetches a payload from the bucket one range at a time, as a source for a stream of records.
//!
//! It uses ranges instead of one download, because S3 would close a download that a slow table
//! keeps idle.

use std::{collections::VecDeque, future::poll_fn, ops::Range, pin::pin, sync::Arc, task::Poll};

use bytes::Bytes;
use forebay_format::{
    model::ids::RequestRef,
    read::{ByteSource, Manifest, PartList},
};
use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesOrdered};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    task::yield_now,
};

use super::interruption::Interruption;
use crate::{
    runtime::RunControl,
    store::{
        StoreError,
        bucket::{Bucket, Object, keys::PartsFolder},
    },
};

const RANGES_AHEAD: usize = 4;

/// The result of one GET, which is `None` if the payload is gone.
type Fetched = Result<Option<Object>, StoreError>;

/// The location of a payload, and the number of bytes that one GET fetches of it.
#[derive(Clone)]
pub struct RangedObject<'a> {
    pub bucket: &'a Bucket,
    pub key: String,
    pub size: u64,
    pub range_bytes: u64,
    /// For a folder from the inbox, this has each part's place in the body, and its own key.
    pub parts: Arc<[(Range<u64>, String)]>,
}

impl<'a> RangedObject<'a> {
    pub fn new(bucket: &'a Bucket, key: String, size: u64, range_bytes: u64) -> Self {
        Self { bucket, key, size, range_bytes, parts: Arc::default() }
    }

    /// Extends a payload that is only a list of parts by those parts. `first` is its first range.
    pub fn with_parts(
        self,
        request: &RequestRef,
        manifest: &Manifest,
        first: &[u8],
    ) -> Result<Self, StoreError> {
        let Some(stored) = manifest.parts else { return Ok(self) };
        let list = PartList::from_bytes(first)
            .ok_or_else(|| StoreError::unreadable("Reading a list of parts", "it is damaged"))?;
        let folder = PartsFolder(RequestRef { id: stored.request, ..request.clone() });
        let places = list.ranges(self.size);
        let parts =
            places.map(|(part, place)| (place, folder.part(part.object.unwrap_or_default())));
        Ok(Self { size: stored.bytes, parts: parts.collect(), ..self })
    }

    /// Starts to fetch the bytes at `start`, and returns where they end. One GET stays within one part.
    fn fetch(&self, start: u64) -> (u64, BoxFuture<'a, Fetched>) {
        let (bucket, end) = (self.bucket, self.size.min(start + self.range_bytes));
        let at = self.parts.partition_point(|(place, _)| place.end <= start);
        let Some((place, key)) = self.parts.get(at).cloned() else {
            let key = self.key.clone();
            return (end, async move { bucket.get(&key, Some(start..end)).await }.boxed());
        };
        let end = end.min(place.end);
        let fetching = async move {
            let part = bucket.get(&key, Some(start - place.start..end - place.start)).await?;
            // No run deletes the parts of a payload that exists, so this is no finished payload.
            part.map(Some).ok_or_else(|| StoreError::unreadable("Reading a part that is gone", key))
        };
        (end, fetching.boxed())
    }

    /// Fetches the first range, which also brings the manifest. Returns `None` if the payload is
    /// gone.
    pub async fn first_range(&self) -> Fetched {
        let range = (self.size > self.range_bytes).then_some(0..self.range_bytes);
        self.bucket.get(&self.key, range).await
    }
}

pub struct Ranges<'a> {
    object: RangedObject<'a>,
    /// These bytes have not been requested yet.
    rest: Range<u64>,
    in_flight: FuturesOrdered<BoxFuture<'a, Fetched>>,
    arrived: VecDeque<Fetched>,
    /// A function stops reading when its run is over. A command has no such control.
    control: Option<&'a RunControl>,
    /// Ranges are fetched ahead only while a permit of this semaphore is held.
    read_ahead: Option<&'a Semaphore>,
    permit: Option<SemaphorePermit<'a>>,
    /// No range that starts at or after this offset is fetched before it is needed.
    pub ahead_until: u64,
}

impl<'a> Ranges<'a> {
    /// Fetches from `offset` on, one range at a time and with no deadline.
    pub fn new(object: RangedObject<'a>, offset: u64) -> Self {
        Self {
            rest: offset..object.size,
            object,
            in_flight: FuturesOrdered::new(),
            arrived: VecDeque::new(),
            control: None,
            read_ahead: None,
            permit: None,
            ahead_until: u64::MAX,
        }
    }

    /// Stops when the run is over, and fetches ahead if the run has the memory to spare.
    pub fn in_run(self, control: &'a RunControl, read_ahead: Option<&'a Semaphore>) -> Self {
        Self { control: Some(control), read_ahead, ..self }
    }

    /// Keeps the GETs in flight moving during `work`. A call that nobody polls would time out.
    pub async fn alongside<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|context| {
            while let Poll::Ready(Some(fetched)) = self.in_flight.poll_next_unpin(context) {
                self.arrived.push_back(fetched);
            }
            work.as_mut().poll(context)
        })
        .await
    }

    fn request_more(&mut self) {
        if self.permit.is_none() {
            self.permit = self.read_ahead.and_then(|permits| permits.try_acquire().ok());
        }
        let (has_permit, until) = (self.permit.is_some(), self.ahead_until);
        let wanted = |start| if has_permit && start < until { 1 + RANGES_AHEAD } else { 1 };
        while self.in_flight.len() + self.arrived.len() < wanted(self.rest.start)
            && !self.rest.is_empty()
        {
            let (end, fetching) = self.object.fetch(self.rest.start);
            self.rest.start = end;
            self.in_flight.push_back(fetching);
        }
    }
}

impl ByteSource for Ranges<'_> {
    type Error = Interruption;

    async fn next_piece(&mut self) -> Result<Bytes, Interruption> {
        self.request_more();
        let fetched = match (self.arrived.pop_front(), self.control) {
            (Some(fetched), _) => Some(fetched),
            (None, Some(control)) => {
                control.until_writing_ends(self.in_flight.next()).await.flatten()
            }
            (None, None) => self.in_flight.next().await,
        };
        let object = fetched.ok_or(Interruption::GoneOrOutOfTime)??;
        Ok(object.ok_or(Interruption::GoneOrOutOfTime)?.body)
    }

    fn seek(&mut self, offset: u64) {
        self.rest = offset..self.object.size;
        self.in_flight.clear();
        self.arrived.clear();
    }

    async fn pause(&mut self) -> Result<(), Interruption> {
        if self.control.is_some_and(RunControl::is_writing_over) {
            return Err(Interruption::GoneOrOutOfTime);
        }
        self.alongside(yield_now()).await;
        Ok(())
    }
}
