//! The code paths that the simulation must reach. A path counts only when the stores, the calls or
//! a run's report show it, and never because the simulation intended to take it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

macro_rules! paths {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Path {
            $($(#[$doc])* $name,)*
        }

        const ALL: &[Path] = &[$(Path::$name),*];
    };
}

paths! {
    RunKilled,
    ReplyLost,
    CallLandedLate,
    CommitConflict,
    /// Several first commits shared a call.
    CommitsBatched,
    /// An insert in such a batch failed, as it does if its chunk already exists.
    InsertRefused,
    GroupArchived,
    LeaseRefused,
    /// A run named a payload in its lease to try it in isolation, after an earlier run died.
    PayloadIsolated,
    /// While payloads of one dataset crashed the function, all payloads of the other dataset were
    /// written.
    CrashesSparedOtherDataset,
    WorkerWrote,
    RateSlotReserved,
    LaterChunk,
    CheckpointFound,
    SharedEnvelopeRead,
    RowSuperseded,
    RowSkipped,
    /// A request's rows were read from a redelivery with other bytes, and not from the first body.
    RedeliveryGaveRows,
    /// A redelivery was stored as a copy, because the first delivery had claimed the id and its
    /// body was lost or had left `pending/`.
    RedeliveryStoredAsCopy,
    RowRetried,
    RetriesExhausted,
    RowDiscarded,
    RowReplayed,
    ReceiptExpired,

    SmallUploadArchived,
    LargeUploadArchived,
    /// An upload was first listed after a newer payload had been listed.
    UploadLandedBehind,

    SmallPayloadRejected,
    LargePayloadRejected,
    RedrivenPayloadRead,
    RedrivenPayloadRejectedAgain,
    PayloadDiscarded,
    /// A run used an unreadable payload's old copy after a redrive had made a new copy.
    OldCopyAfterRedrive,
    /// A run used the old copy after the new copy had been read.
    OldCopyAfterRead,
    OldCopyAfterDiscard,

    /// A run with the old settings wrote a row after a run with the new settings had written one.
    SettingsOverlapped,
    /// The old settings rejected a row, and a redrive sent it to the table under the new settings.
    RejectedRowRedriven,

    /// A run that began during a pause reported it, and wrote nothing.
    PauseObeyed,
    /// One dataset was drained while the other dataset was paused with payloads pending.
    PauseSparedOtherDataset,
    /// Rows of two datasets were written within a second.
    DatasetsSideBySide,

    ClockAhead,
    ClockBehind,
    /// A posted request got a lower id than a request that was accepted before it.
    ArrivalsSwapped,
}

/// The number of seeds that reached each path.
#[derive(Default)]
pub struct PathCounts(BTreeMap<Path, u64>);

impl PathCounts {
    pub fn add(&mut self, reached: &BTreeSet<Path>) {
        for path in reached {
            *self.0.entry(*path).or_default() += 1;
        }
    }

    pub fn missed(&self) -> Vec<Path> {
        ALL.iter().copied().filter(|path| !self.0.contains_key(path)).collect()
    }
}

impl fmt::Display for PathCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ALL.iter().try_for_each(|path| writeln!(f, "{:6} {path:?}", self.0.get(path).unwrap_or(&0)))
    }
}
