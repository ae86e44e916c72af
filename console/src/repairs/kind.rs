//! The console's buttons for repairs, and the [`Repair`] that each one's form stands for.

use forebay_core::{DatasetName, Repair, RepairKind};

use crate::visit::{Failure, Values};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Process,
    Retry,
    Redrive,
    Release,
    Replay,
    Discard,
    Cancel,
    Reset,
    ResetScope,
    Pause,
    Resume,
}

const ALL: [(Kind, &str, &str); 11] = [
    (Kind::Process, "Process", "Writes pending requests now, as the minute run does."),
    (Kind::Retry, "Retry", "Tries failed rows again now, as the daily run does."),
    (
        Kind::Redrive,
        "Redrive",
        "Maps rejected rows again with the current settings, and writes those that now pass.",
    ),
    (
        Kind::Release,
        "Let through",
        "Puts a held snapshot back to be applied, however many items it removes.",
    ),
    (
        Kind::Replay,
        "Replay",
        "Sends archived requests through again, to correct values without touching newer rows.",
    ),
    (
        Kind::Discard,
        "Discard",
        "Deletes rejected rows and stopped, held or unreadable requests for good.",
    ),
    (
        Kind::Cancel,
        "Cancel",
        "Rejects a request's unwritten rows, and leaves it out of redrives and replays for good. What it has written stays.",
    ),
    (
        Kind::Reset,
        "Reset",
        "Lets a key's next row win, even an old one. No value changes until the right row is replayed or sent.",
    ),
    (
        Kind::ResetScope,
        "Reset scope",
        "Resets every key of a snapshot's scope, and clears its watermark.",
    ),
    (Kind::Pause, "Pause", "Holds the dataset's writes. Requests are still accepted."),
    (Kind::Resume, "Resume", "Lets the dataset's writes go on."),
];

impl Kind {
    pub fn named(name: &str) -> Option<Self> {
        ALL.iter().find(|(_, other, _)| *other == name).map(|(kind, ..)| *kind)
    }

    pub fn name(self) -> &'static str {
        ALL[self as usize].1
    }

    pub fn purpose(self) -> &'static str {
        ALL[self as usize].2
    }

    pub fn is_final(self) -> bool {
        matches!(
            self,
            Self::Release | Self::Discard | Self::Cancel | Self::Reset | Self::ResetScope
        )
    }

    /// Builds the repair from the values of its form.
    pub fn repair(self, dataset: &DatasetName, values: &Values) -> Result<Repair, Failure> {
        let kind = match self {
            Self::Process => RepairKind::Process,
            Self::Retry => RepairKind::Retry,
            Self::Redrive | Self::Release => RepairKind::Redrive,
            Self::Replay => RepairKind::Replay,
            Self::Discard => RepairKind::Discard,
            Self::Cancel => RepairKind::Cancel,
            Self::Reset => RepairKind::ResetKey(values.key_fields()),
            Self::ResetScope => RepairKind::ResetScope(values.key_fields()),
            Self::Pause => RepairKind::Pause,
            Self::Resume => RepairKind::Resume,
        };
        let mut repair = Repair::new(kind, values.selection(dataset)?);
        repair.options.force = values.get("force").is_some();
        repair.options.recreate = values.get("recreate").is_some();
        repair.options.allow_deletes = self == Self::Release;
        Ok(repair)
    }
}
