//! A large payload: read in ranges, worked a slice at a time, and resumed by any later run.
//!
//! It is read twice. The first pass counts the rows, finds an envelope that may come after them,
//! and proves that the whole body parses before any row is written. Its result is kept in the
//! first chunk, so a resumed run only has to skip the rows that are done.

use std::{collections::HashMap, time::Duration};

use bytes::Bytes;
use futures::FutureExt;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::{
    backlog::Pending,
    commit::{Edit, NewObjects},
    filed::Origin,
    settle::{Part, Payload},
    shift::Shift,
};
use crate::{
    RowCounts,
    codes::Refusal,
    limits::UPLOAD_BYTES,
    payload::{Manifest, Reader, Step, Survey},
    receipt::RowState,
    store::{
        StoreError,
        chunk::{CHUNK_ROWS, Chunk, chunks_of},
        keys::ChunkKey,
    },
};

/// Ranges rather than one stream, which S3 would close while a slow table holds it idle.
const RANGE_BYTES: u64 = 2 << 20;
const SLICE_BYTES: usize = 1 << 20;
const SLICE_CHUNKS: usize = 4;
const KEPT_ENVELOPE_BYTES: usize = 16 * 1024;

/// Whether a payload needs another turn in this run.
#[derive(PartialEq)]
pub(super) enum After {
    Done,
    Yielded,
}

enum Stop {
    Refused(Refusal),
    Store(StoreError),
    /// Another run has finished the payload, or this shift is over.
    Leave,
}

impl From<StoreError> for Stop {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

/// One pass over the payload.
struct Pass<'a> {
    shift: &'a Shift<'a>,
    pending: &'a Pending,
    reader: Reader,
    offset: u64,
    rows: u32,
}

/// How far each chunk has come.
struct Chunks {
    closed: Vec<bool>,
    /// Those that are stored and not closed.
    open: HashMap<u32, Chunk>,
}

impl Shift<'_> {
    /// Works on the payload until it is finished, or has had its `turn` while `others_wait`.
    pub async fn drain_large(
        &self,
        pending: &Pending,
        turn: Duration,
        others_wait: impl Fn() -> bool,
    ) -> After {
        match self.work_on(pending, turn, others_wait).boxed_local().await {
            Ok(after) => return after,
            Err(Stop::Leave) if !self.is_over() => {}
            Err(Stop::Leave) => self.leave_unfinished(),
            Err(Stop::Store(error)) => self.problem(Some(pending.key.request.id), error),
            Err(Stop::Refused(refusal)) => {
                let unreadable = StoreError::unreadable(
                    "Reading a payload that was read before",
                    refusal.code.as_str(),
                );
                self.problem(Some(pending.key.request.id), unreadable);
            }
        }
        After::Done
    }

    async fn work_on(
        &self,
        pending: &Pending,
        turn: Duration,
        others_wait: impl Fn() -> bool,
    ) -> Result<After, Stop> {
        let began = Instant::now();
        let Some((payload, head, mut pass)) = self.open_large(pending).await? else {
            return Ok(After::Done);
        };
        let mut chunks = self.chunks_of(&payload, head).await?;
        let mut yield_at = None;
        loop {
            let parts = pass.slice(&payload, &chunks).await?;
            if parts.is_empty() {
                break;
            }
            // Coming back costs the skipping again, so a turn is long beside it.
            let yield_at =
                *yield_at.get_or_insert_with(|| Instant::now() + turn.max(began.elapsed() * 2));
            for (part, committed) in parts.iter().zip(self.settle(&parts).await) {
                chunks.record(part.index, committed?);
            }
            if Instant::now() >= yield_at && others_wait() && chunks.closed.contains(&false) {
                return Ok(After::Yielded);
            }
        }
        if chunks.closed.contains(&false) {
            self.leave_unfinished();
            return Ok(After::Done);
        }
        self.seal(&pending.key.request).await?;
        self.retire(vec![payload.finished()]).await?;
        self.progress(pending.key.request.id, RowCounts::default(), true);
        Ok(After::Done)
    }

    /// The payload with its first chunk stored, and a pass at its start. Nothing if it is settled
    /// without its rows.
    async fn open_large<'a>(
        &'a self,
        pending: &'a Pending,
    ) -> Result<Option<(Payload, Chunk, Pass<'a>)>, Stop> {
        let key = ChunkKey::head(&pending.key.request);
        let mut head = self.state().chunk(&key).await?;
        if !pending.is_obsolete(&head) {
            let range = (pending.size > RANGE_BYTES).then_some(0..RANGE_BYTES);
            let first =
                self.bucket().get(&pending.key.pending(), range).await?.ok_or(Stop::Leave)?;
            let manifest = first.manifest()?;
            let start = || Pass::new(self, pending, &manifest, first.body.clone());
            let survey = if head.is_read() && head.envelope.is_some() == manifest.records.is_some()
            {
                Survey { total: head.total, envelope: head.envelope.clone() }
            } else {
                match async { start()?.survey().await }.await {
                    Err(Stop::Refused(refusal)) => {
                        self.retire(vec![self.give_up(pending, head, &refusal).await?]).await?;
                        return Ok(None);
                    }
                    survey => survey?,
                }
            };
            let pass = start()?;
            let envelope =
                survey.envelope.clone().filter(|json| json.get().len() <= KEPT_ENVELOPE_BYTES);
            let origin = Origin::new(pending.key.request.clone(), manifest, survey.envelope);
            let payload = Payload { pending: pending.clone(), origin, total: survey.total };
            let edit = |stored: &Chunk| {
                let mut chunk = payload.claim(stored).filter(|_| !stored.is_read())?;
                chunk.envelope = envelope.clone();
                Some(Edit { chunk, counts: RowCounts::default(), new_objects: NewObjects::None })
            };
            let committed = self.commit(&key, head, edit).await?;
            self.sweep(committed.leftovers).await?;
            head = committed.chunk;
            if !pending.is_obsolete(&head) {
                return Ok(Some((payload, head, pass)));
            }
        }
        self.retire(vec![pending.discarded()]).await?;
        Ok(None)
    }

    async fn chunks_of(&self, payload: &Payload, head: Chunk) -> Result<Chunks, StoreError> {
        let mut chunks =
            Chunks { closed: vec![false; chunks_of(payload.total) as usize], open: HashMap::new() };
        chunks.record(0, head);
        let visit = |index, chunk| {
            chunks.record(index, chunk);
            true
        };
        self.state().later_chunks(&payload.origin.request, 1, visit).await?;
        Ok(chunks)
    }
}

impl Chunks {
    fn record(&mut self, index: u32, chunk: Chunk) {
        match self.closed.get_mut(index as usize) {
            Some(closed) if chunk.is_closed(index) => {
                *closed = true;
                self.open.remove(&index);
            }
            _ => drop(self.open.insert(index, chunk)),
        }
    }

    fn is_waiting(&self, row: u32) -> bool {
        let index = row / CHUNK_ROWS;
        self.closed.get(index as usize) == Some(&false)
            && self.open.get(&index).is_none_or(|chunk| chunk.state(row) == RowState::Waiting)
    }
}

impl<'a> Pass<'a> {
    fn new(
        shift: &'a Shift<'a>,
        pending: &'a Pending,
        manifest: &Manifest,
        first: Bytes,
    ) -> Result<Self, Stop> {
        let offset = first.len() as u64;
        let reader =
            Reader::new(manifest, first, pending.size, UPLOAD_BYTES).map_err(Stop::Refused)?;
        Ok(Self { shift, pending, reader, offset, rows: 0 })
    }

    /// The next record if it is to be kept, inside an `Option` that is empty at the end.
    async fn next(&mut self, keep: bool) -> Result<Option<Option<Box<RawValue>>>, Stop> {
        // Parsing never waits, so it has to let timers and other payloads in.
        if self.rows.is_multiple_of(CHUNK_ROWS * 4) {
            self.shift.until_over(tokio::task::yield_now()).await.ok_or(Stop::Leave)?;
        }
        loop {
            match self.reader.next(keep).map_err(Stop::Refused)? {
                Step::Record(record) => {
                    self.rows += 1;
                    return Ok(Some(record));
                }
                Step::End => return Ok(None),
                Step::NeedBytes => {
                    let (key, range) = (
                        self.pending.key.pending(),
                        self.offset..self.pending.size.min(self.offset + RANGE_BYTES),
                    );
                    let got =
                        self.shift.until_over(self.shift.bucket().get(&key, Some(range))).await;
                    let piece = got.transpose()?.flatten().ok_or(Stop::Leave)?.body;
                    self.offset += piece.len() as u64;
                    self.reader.feed(piece);
                }
            }
        }
    }

    async fn survey(mut self) -> Result<Survey, Stop> {
        while self.next(false).await?.is_some() {}
        Ok(Survey { total: self.rows, envelope: self.reader.envelope() })
    }

    /// The next waiting records, as many as are worked at once. None are left if it is empty.
    async fn slice<'p>(
        &mut self,
        payload: &'p Payload,
        chunks: &Chunks,
    ) -> Result<Vec<Part<'p>>, Stop> {
        let (mut parts, mut bytes) = (Vec::<Part>::new(), 0);
        if self.shift.is_over() && chunks.closed.contains(&false) {
            return Err(Stop::Leave);
        }
        let end = chunks
            .closed
            .iter()
            .rposition(|closed| !closed)
            .map_or(0, |last| (last as u32 + 1) * CHUNK_ROWS);
        while self.rows < end.min(payload.total) && bytes < SLICE_BYTES {
            let (row, index) = (self.rows, self.rows / CHUNK_ROWS);
            let starts_part = parts.last().is_none_or(|part| part.index != index);
            if starts_part && parts.len() == SLICE_CHUNKS {
                break;
            }
            let record = self.next(chunks.is_waiting(row)).await?;
            let record = record.ok_or_else(|| {
                StoreError::unreadable(
                    "Reading a payload that was read before",
                    "it has fewer rows now",
                )
            })?;
            let Some(record) = record else { continue };
            if starts_part {
                parts.push(Part {
                    payload,
                    index,
                    chunk: chunks.open.get(&index).cloned().unwrap_or_default(),
                    records: Vec::new(),
                });
            }
            bytes += record.get().len();
            if let Some(part) = parts.last_mut() {
                part.records.push((row, record));
            }
        }
        Ok(parts)
    }
}
