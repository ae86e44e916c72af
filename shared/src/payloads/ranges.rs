//! Fetches a payload from the bucket one range at a time, as a source for a stream of records.
//!
//! It uses ranges instead of one download, because S3 would close a download that a slow table
//! keeps idle.

use std::{collections::VecDeque, future::poll_fn, ops::Range, pin::pin, task::Poll};

use bytes::Bytes;
use forebay_format::read::ByteSource;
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
        bucket::{Bucket, Object},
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
}

impl RangedObject<'_> {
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
        }
    }

    /// Stops when the run is over, and fetches ahead if the run has the memory to spare.
    pub fn in_run(self, control: &'a RunControl, read_ahead: &'a Semaphore) -> Self {
        Self { control: Some(control), read_ahead: Some(read_ahead), ..self }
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
        let wanted = if self.permit.is_some() { 1 + RANGES_AHEAD } else { 1 };
        while self.in_flight.len() + self.arrived.len() < wanted && !self.rest.is_empty() {
            let range =
                self.rest.start..self.rest.end.min(self.rest.start + self.object.range_bytes);
            self.rest.start = range.end;
            let RangedObject { bucket, key, .. } = self.object.clone();
            self.in_flight.push_back(async move { bucket.get(&key, Some(range)).await }.boxed());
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
