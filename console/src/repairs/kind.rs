//! The repairs that there are, and the library's function for each.

use std::time::Duration;

use forebay_core::{DatasetName, DatasetReport, Forebay, Reset, Run, RunReport};
use jiff::Timestamp;

use crate::visit::{Failure, Values};

/// Ending the console is safe at any point, so there is no deadline to speak of.
const TIME: Duration = Duration::from_secs(24 * 3600);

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
        "Resets every key of a snapshot's scope, and clears its floor.",
    ),
    (Kind::Pause, "Pause", "Holds the dataset's writes. Requests are still accepted."),
    (Kind::Resume, "Resume", "Lets the dataset's writes go on."),
];

/// What a repair has done, or would.
pub enum Effect {
    Report(Box<DatasetReport>),
    Reset(Reset),
    Switched,
}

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

    pub async fn run(
        self,
        forebay: &Forebay,
        dataset: &DatasetName,
        values: &Values,
        asked_at: Timestamp,
        dry_run: bool,
    ) -> Result<Effect, Failure> {
        let mut run = Run::within(TIME);
        (run.selection, run.dry_run) = (values.selection(dataset)?, dry_run);
        (run.force, run.allow_deletes) = (values.get("force").is_some(), self == Self::Release);
        run.recreate = values.get("recreate").is_some();
        // What arrives after the preview has not been shown.
        if matches!(self, Self::Redrive | Self::Replay | Self::Discard)
            && run.selection.request.is_none()
        {
            run.selection.until =
                Some(run.selection.until.map_or(asked_at, |until| until.min(asked_at)));
        }
        let of_dataset = |mut report: RunReport| {
            Effect::Report(report.datasets.remove(dataset.as_str()).unwrap_or_default().into())
        };
        let no_request = || {
            Failure::missing("Nothing of such a request is stored in this dataset. Check the id.")
        };
        Ok(match self {
            Self::Process => of_dataset(forebay.process_waiting(&run).await?),
            Self::Retry => of_dataset(forebay.retry(&run).await?),
            Self::Redrive | Self::Release => of_dataset(forebay.redrive(&run).await),
            Self::Replay => of_dataset(forebay.replay(&run).await),
            Self::Discard => of_dataset(forebay.discard(&run).await),
            Self::Cancel => {
                let id = run.selection.request.ok_or_else(no_request)?;
                of_dataset(forebay.cancel(id, &run).await?.ok_or_else(no_request)?)
            }
            Self::Reset => Effect::Reset(forebay.reset(dataset, &values.key_fields(), &run).await?),
            Self::ResetScope => {
                Effect::Reset(forebay.reset_scope(dataset, &values.key_fields(), &run).await?)
            }
            Self::Pause | Self::Resume => {
                if !dry_run {
                    forebay.set_paused(dataset, self == Self::Pause).await?;
                }
                Effect::Switched
            }
        })
    }
}
