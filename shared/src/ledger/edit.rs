//! Every change that can be made to a chunk. No I/O.
//!
//! An edit is applied to whatever is stored, again after each conflict. So it must give nothing
//! when another run has made the change already.

#[cfg(test)]
mod tests;

use forebay_format::{
    map::{KeyDigest, RequestContext},
    model::{
        codes::Refusal,
        ids::CopyId,
        receipt::{RowCounts, RowState},
        warnings::{Warning, WarningCode},
    },
    read::{Origin, Record},
};

use super::{PayloadRole, SetAsideRow};
use crate::{
    store::{
        bucket::keys::{PayloadKey, SetAside, SetAsideKey},
        state::chunk::{Chunk, SnapshotState},
    },
    write::Outcome,
};

pub enum Edit<'a> {
    /// Gives waiting rows of a payload their first outcomes.
    Decide { reading: Reading<'a>, context: &'a RequestContext, decisions: &'a [Decision] },
    /// Notes that a large payload has been read to its end, before any of its rows is written.
    Begin { reading: Reading<'a>, is_snapshot: bool },
    /// Ends a snapshot's removals. The warning says why, if it has made none or not all.
    CloseSnapshot { removed: u64, warning: Option<&'a Warning> },
    /// Keeps a pending payload that cannot be read, or is held, under `rejected/`.
    RejectPayload { payload: &'a PayloadKey, size: u64, error: &'a Refusal, origin: &'a Origin },
    /// Gives a failed receipt to a file that cannot be taken from the inbox, and so stays there.
    RejectFile { error: &'a Refusal, origin: &'a Origin },
    /// Replaces a set-aside object, some of whose rows were retried, redriven or discarded.
    Revise {
        object: &'a SetAsideKey,
        context: &'a RequestContext,
        decisions: &'a [Decision],
        untouched: &'a [SetAsideRow],
    },
    /// Lets go of a rejected payload, for good.
    DiscardPayload { object: &'a SetAsideKey },
    /// Changes nothing but the revision, so that an object that was made for that revision by a
    /// commit that never landed can be deleted.
    Fence { object: &'a SetAsideKey },
}

/// What reading a payload to its end has fixed.
#[derive(Debug, Clone, Copy)]
pub struct Reading<'a> {
    pub copy_id: CopyId,
    pub total: u32,
    /// Those of the whole body. Only the first chunk is given them, and the origin.
    pub warnings: &'a [Warning],
    pub origin: Option<&'a Origin>,
}

/// A row's new state.
pub struct Decision {
    pub row: u32,
    pub state: RowState,
    /// This is the key that it was tried under.
    pub key: Option<KeyDigest>,
    /// The row as it is to be kept, if its state calls for that and it is not discarded.
    pub set_aside: Option<SetAsideRow>,
    pub warnings: Vec<Warning>,
}

/// A chunk as it should be next, short of the pointers to its new objects.
pub struct Change<'a> {
    pub chunk: Chunk,
    /// The rows whose state this change decides.
    pub counts: RowCounts,
    pub new_objects: NewObjects<'a>,
}

pub enum NewObjects<'a> {
    None,
    /// In order of position. Each goes where its state in the changed chunk calls for.
    Rows(&'a RequestContext, Vec<&'a SetAsideRow>),
    CopyOf {
        payload: &'a PayloadKey,
        size: u64,
    },
}

impl Decision {
    /// Nothing if the row is still waiting. `tried` is in epoch milliseconds.
    pub fn new(
        row: u32,
        record: &Record,
        outcome: Outcome,
        attempts: u32,
        tried: i64,
    ) -> Option<Self> {
        let state = outcome.state();
        let key = (outcome == Outcome::SupersededByRemoval).then_some(KeyDigest::NOT_TRIED);
        let mut warnings = Vec::new();
        let set_aside = match outcome {
            Outcome::Waiting => return None,
            Outcome::NotRecreated => {
                let message = "the row was written before, and its item has since been deleted, or replaced \
                               outside Forebay; replay with --recreate to write it all the same";
                warnings
                    .push(WarningCode::NotRecreated.because(message.into()).at(row, record.line));
                None
            }
            Outcome::Written
            | Outcome::Superseded
            | Outcome::SupersededByRemoval
            | Outcome::Deleted
            | Outcome::Unchanged
            | Outcome::Skipped => None,
            Outcome::Retrying(failure) => Some(SetAsideRow {
                row,
                record: record.clone(),
                error: failure.into(),
                attempts,
                tried,
            }),
            Outcome::Rejected(error) => {
                Some(SetAsideRow { row, record: record.clone(), error, attempts, tried })
            }
        };
        Some(Self { row, state, key, set_aside, warnings })
    }

    /// Adds what mapping has learned of the row.
    pub fn mapped(mut self, key: Option<KeyDigest>, warnings: Vec<Warning>) -> Self {
        self.key = self.key.or(key);
        self.warnings.extend(warnings);
        self
    }
}

impl<'a> Edit<'a> {
    /// The change that `stored` needs, or nothing if it needs none.
    pub fn apply(&self, stored: &Chunk) -> Option<Change<'a>> {
        match *self {
            Self::Decide { reading, context, decisions } => {
                let is_waiting =
                    |decision: &&Decision| stored.state(decision.row) == RowState::Waiting;
                let open: Vec<_> = decisions.iter().filter(is_waiting).collect();
                // A request of no rows still needs its receipt.
                if open.is_empty() && (stored.is_read() || reading.total > 0) {
                    return None;
                }
                Some(Change::deciding(reading.base(stored)?, context, &open, &[]))
            }
            Self::Begin { reading, is_snapshot } => {
                let mut chunk = reading.base(stored).filter(|_| !stored.is_read())?;
                if is_snapshot {
                    chunk.set_snapshot(SnapshotState::Open);
                }
                Some(Change::to(chunk))
            }
            Self::CloseSnapshot { removed, warning } => {
                let mut chunk = stored.has_open_snapshot().then(|| stored.clone())?;
                chunk.set_snapshot(SnapshotState::Closed { removed });
                warning.inspect(|warning| warning.add_to(&mut chunk.warnings));
                Some(Change::to(chunk))
            }
            Self::RejectPayload { payload, size, error, origin } => {
                if PayloadRole::of(payload.copy_id, stored) != PayloadRole::Unread {
                    return None;
                }
                let mut chunk = Chunk::default();
                (chunk.copy_id, chunk.error) = (payload.copy_id, Some(error.clone()));
                chunk.set_origin(origin);
                Some(Change {
                    new_objects: NewObjects::CopyOf { payload, size },
                    ..Change::to(chunk)
                })
            }
            Self::RejectFile { error, origin } => {
                let mut chunk = (!stored.exists()).then(Chunk::default)?;
                chunk.error = Some(error.clone());
                chunk.set_origin(origin);
                Some(Change::to(chunk))
            }
            Self::Revise { object, context, decisions, untouched } => {
                let chunk = without(stored, object).filter(|_| !decisions.is_empty())?;
                Some(Change::deciding(chunk, context, &Vec::from_iter(decisions), untouched))
            }
            Self::DiscardPayload { object } => without(stored, object).map(Change::to),
            Self::Fence { object } => {
                // A chunk with rows that are waiting or retrying moves on by itself.
                let is_at_rest = stored.is_closed(object.chunk.index)
                    && stored.objects.iter().all(|pointer| pointer.key.kind == SetAside::Rejected);
                (is_at_rest && stored.revision + 1 == object.revision)
                    .then(|| Change::to(stored.clone()))
            }
        }
    }
}

impl Reading<'_> {
    /// The chunk to build on. Nothing if the rows were read from another copy of the payload, or
    /// if another run has held this one.
    fn base(self, stored: &Chunk) -> Option<Chunk> {
        match PayloadRole::of(self.copy_id, stored) {
            PayloadRole::Source => return Some(stored.clone()),
            PayloadRole::Rejected | PayloadRole::Replaced => return None,
            PayloadRole::Unread => {}
        }
        // This lets go of an earlier copy that could not be read: this one replaces it.
        let mut fresh = Chunk::default();
        (fresh.total, fresh.copy_id) = (self.total, self.copy_id);
        fresh.warnings = self.warnings.into();
        self.origin.inspect(|origin| fresh.set_origin(origin));
        Some(fresh)
    }
}

impl<'a> Change<'a> {
    fn to(chunk: Chunk) -> Self {
        Self { chunk, counts: RowCounts::default(), new_objects: NewObjects::None }
    }

    fn deciding(
        mut chunk: Chunk,
        context: &'a RequestContext,
        decisions: &[&'a Decision],
        untouched: &'a [SetAsideRow],
    ) -> Self {
        chunk.set_states(decisions.iter().map(|decision| (decision.row, decision.state)));
        chunk.set_keys(decisions.iter().filter_map(|decision| Some((decision.row, decision.key?))));
        let warnings = decisions.iter().flat_map(|decision| &decision.warnings);
        warnings.for_each(|warning| warning.add_to(&mut chunk.warnings));
        let decided = decisions.iter().filter_map(|decision| decision.set_aside.as_ref());
        let mut rows: Vec<_> = decided.chain(untouched).collect();
        rows.sort_by_key(|row| row.row);
        let counts = RowCounts::of(decisions.iter().map(|decision| decision.state));
        Self { chunk, counts, new_objects: NewObjects::Rows(context, rows) }
    }
}

/// The chunk without its pointer to `object`. Nothing if it has none.
fn without(stored: &Chunk, object: &SetAsideKey) -> Option<Chunk> {
    stored.pointer_to(object)?;
    let mut chunk = stored.clone();
    chunk.objects.retain(|pointer| pointer.key != *object);
    Some(chunk)
}
