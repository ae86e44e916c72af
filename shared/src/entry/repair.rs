//! An operator's repair as one value, which the command and the console both preview and run.
//!
//! A preview is a dry run of the same code as the repair. It returns a repair that is limited to
//! what the preview has seen, so that confirming a preview cannot do something else.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use forebay_format::{
    map::WrongKey,
    model::{
        ids::{DatasetName, RequestId},
        receipt::{Receipt, Status},
    },
};
use futures::{FutureExt, future::BoxFuture};

use super::forebay::Forebay;
use crate::{
    admin::{erase::Erasure, reset::Reset, undo::Undo},
    query::KeyError,
    runtime::{RunOptions, RunReport, Selection},
    store::StoreError,
};

/// A repair may run for a day, which in practice is no limit. The operator can safely interrupt it
/// at any point.
const TIME: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug, Clone, PartialEq)]
pub enum RepairKind {
    Process,
    Retry,
    Redrive,
    Discard,
    Replay,
    /// Cancels the selected request.
    Cancel,
    /// Takes the selected request back.
    Undo,
    /// Erases every copy of the selected request.
    Erase,
    /// Queues again the notifications that were given up.
    Notify,
    /// Resets the key that is built from these fields, in the selected dataset.
    ResetKey(Vec<(String, String)>),
    /// Resets the scope that is built from these fields, in the selected dataset.
    ResetScope(Vec<(String, String)>),
    Pause,
    Resume,
}

#[derive(Debug, Clone)]
pub struct Repair {
    pub kind: RepairKind,
    pub options: RunOptions,
    /// The hash of the settings under which the repair was previewed, if it was.
    previewed_under: Option<String>,
    /// The number of objects or requests that the preview has counted in each dataset.
    previewed_counts: BTreeMap<String, usize>,
}

/// What a repair has done, or in a preview, what it would do.
#[derive(Debug)]
pub enum RepairEffect {
    Report(RunReport),
    Reset(Reset),
    Erased(Erasure),
    Undone(Undo),
    /// The datasets that were paused or resumed.
    Switched(Vec<DatasetName>),
}

impl RepairEffect {
    /// Returns the report of a repair that works on rows, and an empty report for any other repair.
    pub fn into_report(self) -> RunReport {
        match self {
            Self::Report(report) => report,
            Self::Reset(_) | Self::Erased(_) | Self::Undone(_) | Self::Switched(_) => {
                RunReport::default()
            }
        }
    }
}

pub struct Preview {
    pub effect: RepairEffect,
    /// Running this repair confirms the preview.
    pub repair: Repair,
}

#[derive(Debug, thiserror::Error)]
pub enum RepairError {
    #[error("this repair needs a {0}; name one")]
    NotSelected(&'static str),
    #[error("there is no request {0}; its receipt may have expired")]
    UnknownRequest(RequestId),
    #[error(
        "{0} is still {1}, and `discard` deletes only rejected rows; `forebay cancel --request \
         {0}` stops it"
    )]
    NotYetRejected(RequestId, Status),
    #[error(
        "the archive has no payload of {0}: it is erased, expired or not yet processed, or the id \
         is wrong"
    )]
    NotArchived(RequestId),
    #[error("{0} is a replay, whose records are those of {1}; name that request instead")]
    IsAReplay(RequestId, RequestId),
    #[error(
        "the archive has no payload of {0}, so its keys are unknown and nothing was changed. It is \
         erased or expired, or the archive is off. `forebay cancel --request {0}` still stops its \
         unwritten rows, and `forebay reset` lets other rows replace its items"
    )]
    CannotUndo(RequestId),
    #[error("{0} is undone, which is final; if it was right after all, have it sent again")]
    IsUndone(RequestId),
    #[error(
        "{0} is discarded, so its payload is gone; if it was right after all, have it sent again"
    )]
    IsDiscarded(RequestId),
    #[error("The settings have changed since the preview, so nothing was done.")]
    SettingsChanged,
    #[error(transparent)]
    WrongKey(WrongKey),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl From<KeyError> for RepairError {
    fn from(error: KeyError) -> Self {
        match error {
            KeyError::Wrong(wrong) => Self::WrongKey(wrong),
            KeyError::Store(error) => Self::Store(error),
        }
    }
}

impl Repair {
    pub fn new(kind: RepairKind, selection: Selection) -> Self {
        Self {
            kind,
            options: RunOptions { selection, ..RunOptions::within(TIME) },
            previewed_under: None,
            previewed_counts: BTreeMap::new(),
        }
    }

    /// Finds out what the repair would do, and changes nothing.
    pub fn preview(mut self, forebay: &Forebay) -> BoxFuture<'_, Result<Preview, RepairError>> {
        self.previewed_under = Some(forebay.settings().hash());
        let previewing = async move {
            let options = RunOptions { dry_run: true, ..self.options.clone() };
            let mut effect = self.apply(forebay, &options).await?;
            if let RepairEffect::Undone(undo) = &mut effect {
                self.options.previewed = Some(Arc::new(std::mem::take(&mut undo.previewed)));
            }
            if let RepairEffect::Report(report) = &effect
                && matches!(
                    self.kind,
                    RepairKind::Redrive | RepairKind::Replay | RepairKind::Discard
                )
            {
                self.limit_to(report);
            }
            Ok(Preview { effect, repair: self })
        };
        previewing.boxed()
    }

    pub fn run<'a>(
        &'a self,
        forebay: &'a Forebay,
    ) -> BoxFuture<'a, Result<RepairEffect, RepairError>> {
        let running = async move {
            if self.previewed_under.as_ref().is_some_and(|hash| *hash != forebay.settings().hash())
            {
                return Err(RepairError::SettingsChanged);
            }
            let mut effect = self.apply(forebay, &self.options).await?;
            if let RepairEffect::Report(report) = &mut effect {
                self.report_what_has_changed(report);
            }
            Ok(effect)
        };
        running.boxed()
    }

    /// Limits the repair to the objects and requests that its preview has counted. An object is
    /// never changed, so it still holds the same rows.
    fn limit_to(&mut self, preview: &RunReport) {
        let names = preview.datasets.values().flat_map(|dataset| dataset.touched.iter().cloned());
        self.options.previewed = Some(Arc::new(names.collect()));
        let counts =
            preview.datasets.iter().map(|(name, dataset)| (name.clone(), dataset.touched.len()));
        self.previewed_counts = counts.collect();
    }

    /// Adds a problem for each dataset in which the repair has done less than its preview showed,
    /// and does not say why.
    fn report_what_has_changed(&self, report: &mut RunReport) {
        for (name, previewed) in &self.previewed_counts {
            let dataset = report.datasets.entry(name.clone()).or_default();
            if dataset.touched.len() < *previewed && !dataset.unfinished {
                let problem = "some of what the preview counted has changed since, and was left alone; run the repair again";
                dataset.problem(name, None, problem);
            }
        }
    }

    async fn apply(
        &self,
        forebay: &Forebay,
        options: &RunOptions,
    ) -> Result<RepairEffect, RepairError> {
        let mut options = options.clone();
        if let Some(receipt) = self.named_request(forebay).await? {
            options.selection.dataset.get_or_insert(receipt.dataset);
        }
        let options = &options;
        let selection = &options.selection;
        let request = || selection.request.ok_or(RepairError::NotSelected("request"));
        let dataset = || selection.dataset.as_ref().ok_or(RepairError::NotSelected("dataset"));
        Ok(match &self.kind {
            RepairKind::Process => RepairEffect::Report(forebay.process_until_done(options).await?),
            RepairKind::Retry => RepairEffect::Report(forebay.retry(options).await?),
            RepairKind::Redrive => RepairEffect::Report(forebay.redrive(options).await),
            RepairKind::Discard => RepairEffect::Report(forebay.discard(options).await),
            RepairKind::Replay => {
                let report = forebay.replay(options).await;
                let is_empty = report
                    .datasets
                    .values()
                    .all(|dataset| dataset.requests == 0 && dataset.problems.is_empty());
                match selection.request {
                    Some(id) if is_empty => return Err(RepairError::NotArchived(id)),
                    _ => RepairEffect::Report(report),
                }
            }
            RepairKind::Notify => RepairEffect::Report(forebay.notify(options).await?),
            RepairKind::Cancel => {
                let id = request()?;
                RepairEffect::Report(
                    forebay.cancel(id, options).await?.ok_or(RepairError::UnknownRequest(id))?,
                )
            }
            RepairKind::Undo => {
                let id = request()?;
                RepairEffect::Undone(
                    forebay.undo(id, options).await?.ok_or(RepairError::CannotUndo(id))?,
                )
            }
            RepairKind::Erase => {
                let id = request()?;
                let erasure = forebay.erase(id, options).await?;
                if erasure.is_empty() {
                    return Err(RepairError::NotArchived(id));
                }
                RepairEffect::Erased(erasure)
            }
            RepairKind::ResetKey(fields) => {
                RepairEffect::Reset(forebay.reset(dataset()?, fields, options).await?)
            }
            RepairKind::ResetScope(fields) => {
                RepairEffect::Reset(forebay.reset_scope(dataset()?, fields, options).await?)
            }
            RepairKind::Pause | RepairKind::Resume => {
                let names = Vec::from_iter(
                    forebay.deployment.selected(selection).map(|dataset| dataset.name.clone()),
                );
                if !options.dry_run {
                    for name in &names {
                        forebay.set_paused(name, self.kind == RepairKind::Pause).await?;
                    }
                }
                RepairEffect::Switched(names)
            }
        })
    }

    /// Returns the receipt of the request that the selection names, if it has one. Fails if the
    /// repair cannot work on that request.
    async fn named_request(&self, forebay: &Forebay) -> Result<Option<Receipt>, RepairError> {
        let Some(id) = self.options.selection.request else { return Ok(None) };
        let queries = forebay.queries();
        let Some(receipt) = queries.find(id).await? else {
            // An erasure also searches the datasets that have been removed from the settings.
            if self.kind != RepairKind::Erase && !queries.has_request(id).await? {
                return Err(RepairError::UnknownRequest(id));
            }
            return Ok(None);
        };
        match (&self.kind, receipt.status, receipt.replay_of) {
            (RepairKind::Discard, status @ (Status::Pending | Status::Processing), _) => {
                Err(RepairError::NotYetRejected(id, status))
            }
            (RepairKind::Redrive | RepairKind::Replay, ..) if receipt.undone => {
                Err(RepairError::IsUndone(id))
            }
            (RepairKind::Redrive | RepairKind::Replay, Status::Failed, None)
                if receipt.discarded =>
            {
                Err(RepairError::IsDiscarded(id))
            }
            (RepairKind::Erase | RepairKind::Replay | RepairKind::Undo, _, Some(original)) => {
                Err(RepairError::IsAReplay(id, original))
            }
            _ => Ok(Some(receipt)),
        }
    }
}
