//! Files that were put at `inbox/<dataset>/<sender>/<name>`, each of which becomes one request.
//!
//! Taking one is a copy to `pending/` and a delete, each on condition that the file is still the one
//! that was listed. Nothing else is stored: the request's id follows from the file's key, bytes and
//! time, so a run that takes it again makes the same request, which knows its rows.

mod file;
mod overview;

use std::time::Duration;

use futures::TryStreamExt;
use tokio::time::{Instant, sleep};

use file::File;
pub use overview::{InboxOverview, Strays, overview};

use crate::{
    config::Dataset,
    deployment::Deployment,
    run::{
        DatasetReport, Deadline, Run, RunControl,
        concurrently::{STORE_CALLS, any_order},
    },
    store::{StoreError, bucket::keys::INBOX},
};

/// S3 dates a file to the second. Once that is over, whatever overwrites the file ranks above it.
const REST_OF_A_SECOND: Duration = Duration::from_secs(1);
/// The part of a run in which files are begun. The rest is for writing them.
const PART_OF_A_RUN: u32 = 3;

/// The selected datasets that have an inbox with something in it. A deployment that has no inbox
/// makes no call.
pub async fn folders(
    deployment: &Deployment,
    options: &Run,
    deadline: Deadline,
) -> Result<Vec<String>, StoreError> {
    let has_inbox = |name: &str| {
        deployment
            .selected(&options.selection)
            .any(|dataset| dataset.inbox && dataset.name.as_str() == name)
    };
    if !options.selection.is_whole_datasets()
        || !deployment.selected(&options.selection).any(|dataset| dataset.inbox)
    {
        return Ok(Vec::new());
    }
    let listing = deployment.stores.bucket().list(INBOX).of_any_names();
    let mut folders = listing.top_level_by(deadline.end).await?.folders;
    folders.retain(|folder| has_inbox(folder));
    Ok(folders)
}

/// Moves a dataset's files to `pending/`. The report's backlog is those that it leaves.
pub async fn take_files(
    deployment: &Deployment,
    dataset: &Dataset,
    options: &Run,
    control: &RunControl,
) -> DatasetReport {
    let (mut report, name) = (DatasetReport::default(), dataset.name.as_str());
    let last_start = Instant::now() + control.deadline.time_to_write() / PART_OF_A_RUN;
    let mut pages =
        deployment.stores.bucket().list(format!("{INBOX}{name}/")).of_any_names().pages();
    loop {
        let page = match control.until_over(pages.try_next()).await {
            Some(Ok(Some(page))) => page,
            Some(Ok(None)) => return report,
            failed => {
                failed.and_then(Result::err).inspect(|error| report.problem(name, None, error));
                return DatasetReport { unfinished: true, ..report };
            }
        };
        let files =
            page.objects.iter().filter_map(|object| File::of(&deployment.settings, object).ok());
        let mut files = Vec::from_iter(files);
        files.sort_by_key(|file| file.request.id);
        if !files.is_empty() && !options.dry_run {
            sleep(REST_OF_A_SECOND).await;
        }
        let takes = files.iter().enumerate().map(|(place, file)| async move {
            // Even the shortest run takes a few.
            let may_start =
                !options.dry_run && (place < STORE_CALLS || Instant::now() < last_start);
            (file, if may_start { control.until_over(take(deployment, file)).await } else { None })
        });
        for (file, taken) in any_order(STORE_CALLS, takes).await {
            match taken {
                Some(Ok(())) => continue,
                Some(Err(error)) => report.problem(
                    name,
                    Some(file.request.id),
                    format_args!("its file stays in the inbox: {error}"),
                ),
                None => {}
            }
            let age = deployment.clock.now().duration_since(file.object.modified).as_secs();
            report.oldest_pending_seconds =
                report.oldest_pending_seconds.max(age.max(0).unsigned_abs());
            (report.backlog, report.unfinished) = (report.backlog + 1, !options.dry_run);
        }
        if page.has_next && !options.dry_run && Instant::now() >= last_start {
            return DatasetReport { unfinished: true, ..report };
        }
    }
}

async fn take(deployment: &Deployment, file: &File<'_>) -> Result<(), StoreError> {
    let (bucket, (key, manifest)) = (deployment.stores.bucket(), file.as_payload());
    // If it has been overwritten, the next run takes what is there now.
    if bucket.copy_unchanged(file.object, &key.pending(), &manifest).await? {
        let request = &file.request;
        tracing::info!(dataset = request.dataset.as_str(), sender = request.sender.as_str(), requestId = %request.id, bytes = file.object.size, "file taken");
        bucket.delete_unchanged(file.object).await?;
    }
    Ok(())
}
