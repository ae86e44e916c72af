//! An operator's repair as one value, which the command and the console both preview and run.
//!
//! A preview is a dry run of the same code as the repair. It returns a repair that is limited to
//! what the preview has seen, so that confirming a preview cannot do something else.

use std::time::Duration;

use forebay_format::{
    map::WrongKey,
    model::{
        ids::{DatasetName, RequestId},
        receipt::Status,
    },
};
use futures::{FutureExt, future::BoxFuture};

use super::forebay::Forebay;
use crate::{
    admin::reset::Reset,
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
    /// Erases the selected request from the archive.
    Erase,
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
}

/// What a repair has done, or in a preview, what it would do.
#[derive(Debug)]
pub enum RepairEffect {
    Report(RunReport),
    Reset(Reset),
    /// The keys of the archive's objects that held the request.
    Erased(Vec<String>),
    /// The datasets that were paused or resumed.
    Switched(Vec<DatasetName>),
}

impl RepairEffect {
    /// Returns the report of a repair that works on rows, and an empty report for any other repair.
    pub fn into_report(self) -> RunReport {
        match self {
            Self::Report(report) => report,
            Self::Reset(_) | Self::Erased(_) | Self::Switched(_) => RunReport::default(),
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
        }
    }

    /// Finds out what the repair would do, and changes nothing.
    pub fn preview(mut self, forebay: &Forebay) -> BoxFuture<'_, Result<Preview, RepairError>> {
        let selection = &mut self.options.selection;
        let selects_by_time =
            matches!(self.kind, RepairKind::Redrive | RepairKind::Replay | RepairKind::Discard);
        if selects_by_time && selection.request.is_none() {
            // The preview cannot show requests that arrive after it, so the repair leaves those
            // out.
            let now = forebay.deployment.clock.now();
            selection.until = Some(selection.until.map_or(now, |until| until.min(now)));
        }
        self.previewed_under = Some(forebay.settings().hash());
        let previewing = async move {
            let options = RunOptions { dry_run: true, ..self.options.clone() };
            let effect = self.apply(forebay, &options).await?;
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
            self.apply(forebay, &self.options).await
        };
        running.boxed()
    }

    async fn apply(
        &self,
        forebay: &Forebay,
        options: &RunOptions,
    ) -> Result<RepairEffect, RepairError> {
        let selection = &options.selection;
        let request = || selection.request.ok_or(RepairError::NotSelected("request"));
        let dataset = || selection.dataset.as_ref().ok_or(RepairError::NotSelected("dataset"));
        self.check_named_request(forebay).await?;
        Ok(match &self.kind {
            RepairKind::Process => RepairEffect::Report(forebay.process_until_done(options).await?),
            RepairKind::Retry => RepairEffect::Report(forebay.retry(options).await?),
            RepairKind::Redrive => RepairEffect::Report(forebay.redrive(options).await),
            RepairKind::Discard => RepairEffect::Report(forebay.discard(options).await),
            RepairKind::Replay => RepairEffect::Report(forebay.replay(options).await),
            RepairKind::Cancel => {
                let id = request()?;
                RepairEffect::Report(
                    forebay.cancel(id, options).await?.ok_or(RepairError::UnknownRequest(id))?,
                )
            }
            RepairKind::Erase => {
                let id = request()?;
                let objects = forebay.erase(id, options).await?;
                if objects.is_empty() {
                    return Err(RepairError::NotArchived(id));
                }
                RepairEffect::Erased(objects)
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

    /// Fails if the selection names a request that the repair cannot work on.
    async fn check_named_request(&self, forebay: &Forebay) -> Result<(), RepairError> {
        let Some(id) = self.options.selection.request else { return Ok(()) };
        // Cancelling and erasing look for the request themselves.
        if matches!(self.kind, RepairKind::Cancel | RepairKind::Erase) {
            return Ok(());
        }
        let queries = forebay.queries();
        match queries.find(id).await?.map(|receipt| receipt.status) {
            None if !queries.has_request(id).await? => Err(RepairError::UnknownRequest(id)),
            Some(status @ (Status::Pending | Status::Processing))
                if self.kind == RepairKind::Discard =>
            {
                Err(RepairError::NotYetRejected(id, status))
            }
            _ => Ok(()),
        }
    }
}
