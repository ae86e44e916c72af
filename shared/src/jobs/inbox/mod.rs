//! Turns each file at `inbox/<dataset>/<sender>/<name>`, or each `folder` of parts, into one request.
//!
//! Taking a file means copying it to `pending/` and deleting it, each on condition that it is still
//! the file that was listed. The request's id is derived from the file's key, ETag and time, and
//! from its position among the files of that second. So a run that takes the file again makes the
//! same request, whose receipt records which rows are already done.

mod backlog;
mod export;
mod file;
mod folder;
mod intake;
mod listing;
mod order;
mod overview;
mod time;

use forebay_format::settings::Dataset;
use tokio::time::Instant;

use crate::{
    deployment::Deployment,
    runtime::{
        DatasetReport, Deadline, RunControl, RunOptions,
        concurrently::{STORE_CALLS, any_order},
    },
    store::{StoreError, bucket::keys::INBOX},
};
use backlog::count_left_over;
use intake::Intake;
use listing::InboxListing;
pub use overview::{IgnoredFiles, InboxOverview, overview};
use time::IntakeTime;

/// Files are started only in the first third of a run. The rest of the run is for writing their
/// rows.
const INTAKE_FRACTION: u32 = 3;

/// The contents of the inbox's top level.
#[derive(Default)]
pub struct InboxFolders {
    /// The selected datasets that have an inbox with something in it.
    pub datasets: Vec<String>,
    /// A report that counts the files outside those datasets' folders as backlog.
    pub misplaced: DatasetReport,
}

/// Lists the top level of the inbox. This makes no call if no selected dataset has an inbox.
pub async fn folders(
    deployment: &Deployment,
    options: &RunOptions,
    deadline: Deadline,
) -> Result<InboxFolders, StoreError> {
    let has_inbox = |name: &String| {
        deployment
            .selected(&options.selection)
            .any(|dataset| dataset.inbox.is_some() && dataset.name.as_str() == name)
    };
    if !options.selection.is_whole_datasets()
        || !deployment.selected(&options.selection).any(|dataset| dataset.inbox.is_some())
    {
        return Ok(InboxFolders::default());
    }

    let list = |prefix: String| deployment.stores.bucket().list(prefix).with_encoded_keys();
    let mut top = list(INBOX.into()).top_level_by(deadline.end).await?;
    let (datasets, others): (Vec<_>, Vec<_>) = top.folders.into_iter().partition(has_inbox);
    let mut misplaced = DatasetReport::default();
    if options.selection.dataset.is_none() {
        let samples =
            others.iter().take(STORE_CALLS).map(|name| list(format!("{INBOX}{name}/")).first(1000));
        for page in any_order(STORE_CALLS, samples).await {
            top.objects.extend(page?.objects);
        }
        count_left_over(deployment, &top.objects, &mut misplaced);
    }
    Ok(InboxFolders { datasets, misplaced })
}

/// Moves a dataset's files to `pending/`. The report's backlog counts the files that stay in the
/// inbox.
pub async fn take_files(
    deployment: &Deployment,
    dataset: &Dataset,
    options: &RunOptions,
    control: &RunControl,
) -> DatasetReport {
    let last_start = Instant::now() + control.deadline.time_to_write() / INTAKE_FRACTION;
    let time = IntakeTime { is_dry_run: options.dry_run, control, last_start };
    let mut report = DatasetReport::default();
    let mut listing = InboxListing::new(deployment, dataset, options.dry_run);
    while listing.has_more() {
        let (deployment, objects) = &match control.until_writing_ends(listing.next()).await {
            Some(Ok(files)) => files,
            Some(Err(error)) => {
                report.problem(dataset.name.as_str(), None, error);
                return DatasetReport { unfinished: true, ..report };
            }
            None => return DatasetReport { unfinished: true, ..report },
        };
        count_left_over(deployment, objects, &mut report);
        Intake { deployment, dataset, time }.take_all(objects, &mut report).await;
        let is_late = !options.dry_run && Instant::now() >= last_start;
        if is_late && listing.has_more() && !objects.is_empty() {
            return DatasetReport { unfinished: true, ..report };
        }
    }
    report
}
