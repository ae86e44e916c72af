//! Every change that can be made to a chunk. No I/O happens here.
//!
//! An edit is applied to whatever is stored, and is applied again after each conflict. It must
//! therefore yield no change when another run has already made that change.

#[cfg(test)]
mod tests;

use forebay_format::{
    map::{KeyDigest, RequestContext},
    model::{
        codes::{Code, meaning_of},
        errors::Refusal,
        ids::CopyId,
        receipt::{RowCounts, RowState},
        warnings::{Warning, WarningCode},
    },
    read::{Origin, Record},
};

use smallvec::{SmallVec, smallvec};

use super::{PayloadRole, SetAsideRow};
use crate::{
    store::{
        bucket::keys::{PayloadKey, SetAside, SetAsideKey},
        state::chunk::{CHUNK_ROWS, Chunk, SnapshotState},
    },
    write::{Outcome, PreviousItems},
};

pub enum Edit<'a> {
    /// Gives waiting rows of a payload their first outcomes.
    Decide { facts: PayloadFacts<'a>, context: &'a RequestContext, decisions: &'a [Decision] },
    /// Records that a large payload has been read to its end, before any of its rows is written.
    Begin { facts: PayloadFacts<'a>, is_snapshot: bool },
    /// Ends a snapshot's removals. If some or all were left undone, the warning says why.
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
    /// Discards a rejected payload permanently.
    DiscardPayload { object: &'a SetAsideKey },
    /// Removes every text that may come from the sender: the messages of the error and the
    /// warnings, and the file's name.
    RemoveQuotes,
    /// Raises only the revision. A failed commit may have left an object behind for that revision,
    /// and the object can then be deleted.
    Fence { object: &'a SetAsideKey },
}

/// The facts that reading a payload to its end has established.
#[derive(Debug, Clone, Copy)]
pub struct PayloadFacts<'a> {
    pub copy_id: CopyId,
    pub total: u32,
    /// The warnings about the whole body. Only the head gets these warnings and the origin.
    pub warnings: &'a [Warning],
    pub origin: Option<&'a Origin>,
}

/// The digest of the key of each of a row's items.
pub type KeyDigests = SmallVec<[KeyDigest; 1]>;

/// A row's new state.
pub struct Decision {
    pub row: u32,
    pub state: RowState,
    /// The keys under which the row was tried.
    pub keys: KeyDigests,
    pub previous: PreviousItems,
    /// The row to set aside. This is `None` if the row's state needs no copy, or if the row is
    /// discarded.
    pub set_aside: Option<SetAsideRow>,
    pub warnings: Vec<Warning>,
}

/// The next state of a chunk, still without the pointers to its new objects.
pub struct ChunkChange<'a> {
    pub chunk: Chunk,
    /// The counts of the rows whose state this change decides.
    pub counts: RowCounts,
    pub new_objects: NewObjects<'a>,
}

/// The set-aside objects that a change needs.
pub enum NewObjects<'a> {
    None,
    /// The rows to set aside, in order of position. Each row's state in the changed chunk decides
    /// whether it goes under `failed/` or `rejected/`.
    Rows(&'a RequestContext, Vec<&'a SetAsideRow>),
    CopyOf {
        payload: &'a PayloadKey,
        size: u64,
    },
}

impl Decision {
    /// Returns `None` if the row is still waiting. `tried` is in epoch milliseconds.
    pub fn new(
        row: u32,
        record: &Record,
        outcome: Outcome,
        attempts: u32,
        tried: i64,
    ) -> Option<Self> {
        let state = outcome.state();
        let is_untried = outcome == Outcome::SupersededByRemoval;
        let keys = if is_untried { smallvec![KeyDigest::NOT_TRIED] } else { KeyDigests::new() };
        let mut warnings = Vec::new();
        let error = match outcome {
            Outcome::Waiting => return None,
            Outcome::NotRecreated => {
                let message = "the row was written before, and its item has since been deleted, \
                               or replaced outside Forebay; replay with --recreate to write it \
                               all the same";
                warnings.push(
                    WarningCode::NotRecreated
                        .because(message.into())
                        .at(row, record.line)
                        .in_part(record.part.as_deref()),
                );
                None
            }
            Outcome::Written
            | Outcome::Superseded
            | Outcome::SupersededByRemoval
            | Outcome::Deleted
            | Outcome::Unchanged
            | Outcome::Skipped => None,
            Outcome::Retrying(failure) => Some(failure.into()),
            Outcome::Rejected(error) => Some(error),
        };
        let set_aside = error.map(|error| SetAsideRow {
            row,
            record: record.clone(),
            error,
            attempts,
            tried,
            ignores_age: false,
        });
        Some(Self { row, state, keys, previous: PreviousItems::new(), set_aside, warnings })
    }

    /// Returns a decision that gives a row this state, and keeps no copy of it.
    pub fn without_copy(row: u32, state: RowState) -> Self {
        Self {
            row,
            state,
            keys: KeyDigests::new(),
            previous: PreviousItems::new(),
            set_aside: None,
            warnings: Vec::new(),
        }
    }

    /// Records for a retrying row whether an operator has allowed it however old it is.
    pub fn ignoring_age(mut self, ignores_age: bool) -> Self {
        if let Some(row) = &mut self.set_aside {
            row.ignores_age = ignores_age && self.state == RowState::Retrying;
        }
        self
    }

    /// Adds the keys and the warnings that mapping the row has produced.
    pub fn with_keys_and_warnings(mut self, keys: KeyDigests, warnings: Vec<Warning>) -> Self {
        if self.keys.is_empty() {
            self.keys = keys;
        }
        self.warnings.extend(warnings);
        self
    }
}

impl<'a> Edit<'a> {
    /// Returns the change that `stored` needs, or `None` if it needs no change.
    pub fn apply(&self, stored: &Chunk) -> Option<ChunkChange<'a>> {
        match *self {
            Self::Decide { facts, context, decisions } => {
                let is_waiting =
                    |decision: &&Decision| stored.state(decision.row) == RowState::Waiting;
                let open: Vec<_> = decisions.iter().filter(is_waiting).collect();
                // A request of no rows still needs its receipt.
                if open.is_empty() && (stored.is_committed_without_error() || facts.total > 0) {
                    return None;
                }
                Some(ChunkChange::deciding(facts.base(stored)?, context, &open, &[]))
            }
            Self::Begin { facts, is_snapshot } => {
                if stored.is_committed_without_error() {
                    return None;
                }
                let mut chunk = facts.base(stored)?;
                if is_snapshot {
                    chunk.set_snapshot(SnapshotState::Open);
                }
                Some(ChunkChange::to(chunk))
            }
            Self::CloseSnapshot { removed, warning } => {
                if !stored.has_open_snapshot() {
                    return None;
                }
                let mut chunk = stored.clone();
                chunk.set_snapshot(SnapshotState::Closed { removed });
                if let Some(warning) = warning {
                    warning.add_to(&mut chunk.warnings);
                }
                Some(ChunkChange::to(chunk))
            }
            Self::RejectPayload { payload, size, error, origin } => {
                if PayloadRole::of(payload.copy_id, stored) != PayloadRole::Unread {
                    return None;
                }
                let mut chunk = Chunk::default();
                chunk.copy_id = payload.copy_id;
                chunk.error = Some(error.clone());
                chunk.set_origin(origin);
                Some(ChunkChange {
                    new_objects: NewObjects::CopyOf { payload, size },
                    ..ChunkChange::to(chunk)
                })
            }
            Self::RejectFile { error, origin } => {
                if stored.exists() {
                    return None;
                }
                let mut chunk = Chunk::default();
                chunk.error = Some(error.clone());
                chunk.set_origin(origin);
                Some(ChunkChange::to(chunk))
            }
            Self::Revise { object, context, decisions, untouched } => {
                if decisions.is_empty() {
                    return None;
                }
                let mut chunk = without(stored, object)?;
                let leaves_rows_retrying =
                    decisions.iter().any(|decision| decision.state == RowState::Retrying);
                if object.kind == SetAside::Rejected && leaves_rows_retrying {
                    chunk.failed_redrives += 1;
                }
                Some(ChunkChange::deciding(chunk, context, &Vec::from_iter(decisions), untouched))
            }
            Self::DiscardPayload { object } => {
                let mut chunk = without(stored, object)?;
                chunk.discarded = true;
                Some(ChunkChange::to(chunk))
            }
            Self::RemoveQuotes => {
                let mut chunk = stored.clone();
                chunk.source = None;
                if let Some(error) = &mut chunk.error {
                    error.message = error.code.meaning().into();
                }
                for warning in &mut chunk.warnings {
                    warning.message = meaning_of::<WarningCode>(&warning.code).into();
                    warning.part = None;
                }
                let is_changed = stored.source.is_some()
                    || chunk.error != stored.error
                    || chunk.warnings != stored.warnings;
                is_changed.then(|| ChunkChange::to(chunk))
            }
            Self::Fence { object } => {
                // A chunk with waiting or retrying rows will get a new revision anyway.
                let is_at_rest = stored.is_closed(object.chunk.index)
                    && stored.objects.iter().all(|pointer| pointer.key.kind == SetAside::Rejected);
                (is_at_rest && stored.revision + 1 == object.revision)
                    .then(|| ChunkChange::to(stored.clone()))
            }
        }
    }
}

impl PayloadFacts<'_> {
    /// Returns the chunk to build on. Returns `None` if the request's rows come from another copy
    /// of the payload, or if another run has rejected or held this copy.
    fn base(self, stored: &Chunk) -> Option<Chunk> {
        match PayloadRole::of(self.copy_id, stored) {
            PayloadRole::Source => return Some(stored.clone()),
            PayloadRole::Rejected | PayloadRole::Replaced => return None,
            PayloadRole::Unread => {}
        }
        // Starting afresh drops the pointer to an earlier, unreadable copy, which this copy
        // replaces.
        let mut fresh = Chunk::default();
        fresh.total = self.total;
        fresh.copy_id = self.copy_id;
        fresh.warnings = self.warnings.into();
        if let Some(origin) = self.origin {
            fresh.set_origin(origin);
        }
        Some(fresh)
    }
}

impl<'a> ChunkChange<'a> {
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
        let most_items = decisions.iter().map(|decision| decision.keys.len()).max();
        let by_row =
            || decisions.iter().map(|decision| ((decision.row % CHUNK_ROWS) as usize, decision));
        for position in 0..most_items.unwrap_or_default() {
            let items = chunk.items_mut(position);
            items.set_keys(
                by_row().filter_map(|(at, decision)| Some((at, *decision.keys.get(position)?))),
            );
            items.set_previous_items(
                by_row().filter_map(|(at, decision)| Some((at, *decision.previous.get(position)?))),
            );
        }
        for warning in decisions.iter().flat_map(|decision| &decision.warnings) {
            warning.add_to(&mut chunk.warnings);
        }

        let decided = decisions.iter().filter_map(|decision| decision.set_aside.as_ref());
        let mut rows: Vec<_> = decided.chain(untouched).collect();
        rows.sort_by_key(|row| row.row);
        let counts = RowCounts::of(decisions.iter().map(|decision| decision.state));
        Self { chunk, counts, new_objects: NewObjects::Rows(context, rows) }
    }
}

/// Returns the chunk without its pointer to `object`, or `None` if it has no such pointer.
fn without(stored: &Chunk, object: &SetAsideKey) -> Option<Chunk> {
    stored.pointer_to(object)?;
    let mut chunk = stored.clone();
    chunk.objects.retain(|pointer| pointer.key != *object);
    Some(chunk)
}
