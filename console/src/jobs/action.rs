//! The console's buttons for repairs, and the [`Repair`] that each one's form stands for.

use forebay_core::{DatasetName, Repair, RepairKind};

use crate::{error::PageError, form_values::FormValues};

#[derive(Clone, Copy, PartialEq)]
pub enum RepairAction {
    Process,
    Retry,
    Redrive,
    Release,
    Replay,
    Discard,
    Undo,
    Cancel,
    Reset,
    ResetScope,
    Pause,
    Resume,
}

/// Each entry holds an action, its name and its purpose. The order must match the enum's.
const ALL: [(RepairAction, &str, &str); 12] = [
    (RepairAction::Process, "Process", "Writes pending requests now, as the scheduled run does."),
    (RepairAction::Retry, "Retry", "Tries failed rows again now, as the daily run does."),
    (
        RepairAction::Redrive,
        "Redrive",
        "Maps rejected rows again with the current settings, and writes those that now pass.",
    ),
    (
        RepairAction::Release,
        "Let through",
        "Puts a held snapshot back to be applied, however many items it removes.",
    ),
    (
        RepairAction::Replay,
        "Replay",
        "Sends archived requests through again, to correct values without touching newer rows.",
    ),
    (
        RepairAction::Discard,
        "Discard",
        "Deletes rejected rows and stopped, held or unreadable requests for good.",
    ),
    (
        RepairAction::Undo,
        "Undo",
        "Takes a request back for good, and gives its keys what they would have had without it.",
    ),
    (
        RepairAction::Cancel,
        "Cancel",
        "Rejects a request's unwritten rows, and leaves it out of redrives and replays. \
         What it has written stays.",
    ),
    (
        RepairAction::Reset,
        "Reset",
        "Lets a key's next row win, even an old one, and changes no value. A replay would give a wrong \
         row its rank again, so to take a wrong request back, use Undo.",
    ),
    (
        RepairAction::ResetScope,
        "Reset scope",
        "Resets every key of a snapshot's scope, and clears its watermark.",
    ),
    (RepairAction::Pause, "Pause", "Holds the dataset's writes. Requests are still accepted."),
    (RepairAction::Resume, "Resume", "Lets the dataset's writes go on."),
];

impl RepairAction {
    pub fn named(name: &str) -> Option<Self> {
        ALL.iter().find(|(_, other, _)| *other == name).map(|(kind, ..)| *kind)
    }

    pub fn name(self) -> &'static str {
        ALL[self as usize].1
    }

    pub fn purpose(self) -> &'static str {
        ALL[self as usize].2
    }

    /// Returns whether the action cannot be undone, in which case its button is styled as
    /// dangerous.
    pub fn is_irreversible(self) -> bool {
        matches!(
            self,
            Self::Release
                | Self::Discard
                | Self::Undo
                | Self::Cancel
                | Self::Reset
                | Self::ResetScope
        )
    }

    /// Builds the repair from the values of its form.
    pub fn repair(self, dataset: &DatasetName, values: &FormValues) -> Result<Repair, PageError> {
        let kind = match self {
            Self::Process => RepairKind::Process,
            Self::Retry => RepairKind::Retry,
            Self::Redrive | Self::Release => RepairKind::Redrive,
            Self::Replay => RepairKind::Replay,
            Self::Discard => RepairKind::Discard,
            Self::Undo => RepairKind::Undo,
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
