//! Small payloads, worked in groups that share their state reads, batches and deletes.

use futures::{StreamExt, stream};
use serde_json::value::RawValue;

use super::{
    backlog::Pending,
    filed::Origin,
    settle::{Finished, Part, Payload},
    shift::{JOB_CALLS, Shift},
};
use crate::{
    codes::{Refusal, RequestCode},
    payload::{Manifest, Reader, Step},
    receipt::RowState,
    store::{
        StoreError,
        bucket::Object,
        chunk::{CHUNK_ROWS, Chunk},
        keys::ChunkKey,
    },
};

/// The most that a small payload holds, as stored and as records, and that a group stores.
pub(super) const SMALL_BYTES: u64 = 256 * 1024;
pub(super) const GROUP_REQUESTS: usize = 25;

type Records = Vec<(u32, Box<RawValue>)>;
type Envelope = Option<Box<RawValue>>;

enum Opened {
    Small(Box<(Payload, Chunk, Records)>),
    /// It has more rows, or inflates to more, than its stored size suggested.
    Large,
    Finished(Finished),
    Gone,
}

impl Shift<'_> {
    /// Gives back the payloads that turned out to be large.
    pub async fn drain_group(&self, group: &[Pending]) -> Result<Vec<Pending>, StoreError> {
        let keys: Vec<_> =
            group.iter().map(|pending| ChunkKey::head(&pending.key.request)).collect();
        let get = async |pending: &Pending| self.bucket().get(&pending.key.pending(), None).await;
        let objects = stream::iter(group).map(get).buffered(JOB_CALLS).collect::<Vec<_>>();
        let Some((heads, objects)) =
            self.until_over(futures::future::join(self.state().chunks(&keys), objects)).await
        else {
            self.leave_unfinished();
            return Ok(Vec::new());
        };

        let (mut payloads, mut work, mut finished, mut large) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for ((pending, head), object) in group.iter().zip(heads?).zip(objects) {
            match async { self.open(pending, head?, object?).await }.await {
                Ok(Opened::Small(small)) => {
                    payloads.push(small.0);
                    work.push((small.1, small.2));
                }
                Ok(Opened::Large) => large.push(pending.clone()),
                Ok(Opened::Finished(done)) => finished.push(done),
                Ok(Opened::Gone) => {}
                Err(error) => self.problem(Some(pending.key.request.id), error),
            }
        }
        let parts = payloads.iter().zip(work).map(|(payload, (chunk, records))| Part {
            payload,
            index: 0,
            chunk,
            records,
        });
        for (payload, committed) in
            payloads.iter().zip(self.settle(&parts.collect::<Vec<_>>()).await)
        {
            match committed {
                Ok(head) if payload.pending.is_obsolete(&head) => {
                    finished.push(payload.pending.discarded())
                }
                Ok(head) if head.is_read() && head.is_closed(0) => {
                    finished.push(payload.finished())
                }
                Ok(_) => self.leave_unfinished(),
                Err(error) => self.problem(Some(payload.pending.key.request.id), error),
            }
        }
        self.retire(finished).await.unwrap_or_else(|error| self.problem(None, error));
        Ok(large)
    }

    async fn open(
        &self,
        pending: &Pending,
        head: Chunk,
        object: Option<Object>,
    ) -> Result<Opened, StoreError> {
        let Some(object) = object else { return Ok(Opened::Gone) };
        if pending.is_obsolete(&head) {
            return Ok(Opened::Finished(pending.discarded()));
        }
        let manifest = object.manifest()?;
        match read_small(&manifest, &object) {
            Ok(None) => Ok(Opened::Large),
            Err(refusal) if refusal.code == RequestCode::InflatedTooLarge => Ok(Opened::Large),
            Err(refusal) => self.give_up(pending, head, &refusal).await.map(Opened::Finished),
            Ok(Some((mut records, envelope))) => {
                let origin = Origin::new(pending.key.request.clone(), manifest, envelope);
                let payload =
                    Payload { pending: pending.clone(), origin, total: records.len() as u32 };
                records.retain(|(row, _)| head.state(*row) == RowState::Waiting);
                Ok(Opened::Small(Box::new((payload, head, records))))
            }
        }
    }
}

/// The records and the envelope, unless they are too many or too large.
fn read_small(
    manifest: &Manifest,
    object: &Object,
) -> Result<Option<(Records, Envelope)>, Refusal> {
    let mut reader = Reader::whole(manifest, &object.body, SMALL_BYTES)?;
    let (mut records, mut bytes) = (Vec::new(), 0);
    while let Step::Record(Some(record)) = reader.next(true)? {
        bytes += record.get().len() as u64;
        if bytes > SMALL_BYTES || records.len() == CHUNK_ROWS as usize {
            return Ok(None);
        }
        records.push((records.len() as u32, record));
    }
    Ok(Some((records, reader.envelope())))
}
