//! The paths that the simulation must reach. A path counts only when the stores, the calls or a
//! run's report show it, never because the simulation set out to take it.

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
    CommittedTogether,
    /// One of them found a chunk there.
    InsertRefused,
    GroupArchived,
    LeaseRefused,
    /// A run named a payload in its lease, after its predecessor died.
    PayloadTakenAlone,
    /// While payloads of one dataset crashed the function, the other's were all written.
    CrashesSparedOtherDataset,
    WorkerWrote,
    CapBooked,
    LaterChunk,
    BookmarkFound,
    SharedEnvelopeRead,
    RowSuperseded,
    RowSkipped,
    /// A request's rows were read from a redelivery with other bytes, and not from the first body.
    RedeliveryGaveRows,
    /// The first try had claimed the id, and its body was lost or had left `pending/`.
    RedeliveryStoredAsCopy,
    RowRetried,
    RetriesExhausted,
    RowDiscarded,
    RowReplayed,
    ReceiptExpired,

    SmallUploadArchived,
    LargeUploadArchived,
    /// An upload turned up behind a newer payload that had been listed already.
    UploadLandedBehind,

    SmallPayloadRejected,
    LargePayloadRejected,
    RedrivenPayloadRead,
    RedrivenPayloadRejectedAgain,
    PayloadDiscarded,
    /// A run was still at an unreadable payload's old copy after a redrive had made a new one.
    OldCopyAfterRedrive,
    /// The same, after the new copy had been read.
    OldCopyAfterRead,
    OldCopyAfterDiscard,

    /// A run on the old settings wrote after one on the new settings had.
    SettingsOverlapped,
    /// The old settings rejected a row, and a redrive sent it to the table under the new ones.
    RejectedRowRedriven,

    /// A run that began during a pause reported it, and wrote nothing.
    PauseObeyed,
    /// One dataset was drained while the other's payloads waited out a pause.
    PauseSparedOtherDataset,
    /// Rows of two datasets were written within a second.
    DatasetsSideBySide,

    ClockAhead,
    ClockBehind,
    /// A posted request got a lower id than one that was accepted before it.
    ArrivalsSwapped,
}

/// How many seeds reached each path.
#[derive(Default)]
pub struct Tally(BTreeMap<Path, u64>);

impl Tally {
    pub fn add(&mut self, reached: &BTreeSet<Path>) {
        for path in reached {
            *self.0.entry(*path).or_default() += 1;
        }
    }

    pub fn missed(&self) -> Vec<Path> {
        ALL.iter().copied().filter(|path| !self.0.contains_key(path)).collect()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ALL.iter().try_for_each(|path| writeln!(f, "{:6} {path:?}", self.0.get(path).unwrap_or(&0)))
    }
}
