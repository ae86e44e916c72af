//! Files that were put at `inbox/<dataset>/<sender>/<name>`, each of which becomes one request.
//!
//! Taking one is a copy to `pending/` and a delete, each on condition that the file is still the one
//! that was listed. The request's id follows from the file's key, bytes and time, and from its place
//! among the files of that second. So a run that takes it again makes the same request, which knows
//! its rows.

mod file;
mod order;
mod overview;

use std::{collections::BTreeMap, time::Duration};

use forebay_format::{model::codes::RequestCode, settings::Dataset};
use futures::{StreamExt, TryStreamExt};
use tokio::time::{Instant, sleep};

use crate::{
    deployment::Deployment,
    ledger::Edit,
    runtime::{
        DatasetReport, Deadline, RunControl, RunOptions,
        concurrently::{STORE_CALLS, any_order},
    },
    store::{
        StoreError,
        bucket::{
            keys::{ChunkKey, INBOX},
            listing::{ListPage, Listed},
        },
    },
};
use file::{IgnoreReason, InboxFile};
pub use overview::{IgnoredFiles, InboxOverview, overview};

/// S3 dates a file to the second. Once that is over, whatever overwrites the file ranks above it.
const REST_OF_A_SECOND: Duration = Duration::from_secs(1);
/// The part of a run in which files are begun. The rest is for writing them.
const PART_OF_A_RUN: u32 = 3;
/// The files of this many pages of a listing are put in order together.
const PAGES_AT_ONCE: usize = 10;

/// What the top of the inbox holds.
#[derive(Default)]
pub struct InboxFolders {
    /// These are the selected datasets that have an inbox with something in it.
    pub datasets: Vec<String>,
    /// This counts the files that are in no such folder, as backlog.
    pub misplaced: DatasetReport,
}

/// A deployment that has no inbox makes no call.
pub async fn folders(
    deployment: &Deployment,
    options: &RunOptions,
    deadline: Deadline,
) -> Result<InboxFolders, StoreError> {
    let has_inbox = |name: &String| {
        deployment
            .selected(&options.selection)
            .any(|dataset| dataset.inbox && dataset.name.as_str() == name)
    };
    if !options.selection.is_whole_datasets()
        || !deployment.selected(&options.selection).any(|dataset| dataset.inbox)
    {
        return Ok(InboxFolders::default());
    }
    let list = |prefix: String| deployment.stores.bucket().list(prefix).of_any_names();
    let mut top = list(INBOX.into()).top_level_by(deadline.end).await?;
    let (datasets, others): (Vec<_>, Vec<_>) = top.folders.into_iter().partition(has_inbox);
    let mut misplaced = DatasetReport::default();
    if options.selection.dataset.is_none() {
        let samples =
            others.iter().take(STORE_CALLS).map(|name| list(format!("{INBOX}{name}/")).first(1000));
        for page in any_order(STORE_CALLS, samples).await {
            top.objects.extend(page?.objects);
        }
        count_misplaced(deployment, &top.objects, &mut misplaced);
    }
    Ok(InboxFolders { datasets, misplaced })
}

/// Moves a dataset's files to `pending/`. The report's backlog is those that it leaves.
pub async fn take_files(
    deployment: &Deployment,
    dataset: &Dataset,
    options: &RunOptions,
    control: &RunControl,
) -> DatasetReport {
    let last_start = Instant::now() + control.deadline.time_to_write() / PART_OF_A_RUN;
    let intake = Intake { deployment, dataset, is_dry: options.dry_run, control, last_start };
    let (mut report, mut after) = (DatasetReport::default(), None);
    loop {
        let page = match control.until_over(intake.settled_page(after)).await {
            Some(Ok(page)) => page,
            failed => {
                let name = dataset.name.as_str();
                failed.and_then(Result::err).inspect(|error| report.problem(name, None, error));
                return DatasetReport { unfinished: true, ..report };
            }
        };
        count_misplaced(deployment, &page.objects, &mut report);
        intake.take_all(&page.objects, &mut report).await;
        after = page.objects.last().map(|object| object.key.clone());
        if !page.has_next {
            return report;
        }
        if after.is_none() || (!options.dry_run && Instant::now() >= last_start) {
            return DatasetReport { unfinished: true, ..report };
        }
    }
}

fn count_misplaced(deployment: &Deployment, objects: &[Listed], report: &mut DatasetReport) {
    for object in objects {
        if InboxFile::of(&deployment.settings, object).is_err_and(IgnoreReason::is_misplaced) {
            count_as_backlog(deployment, object, report);
        }
    }
}

fn count_as_backlog(deployment: &Deployment, object: &Listed, report: &mut DatasetReport) {
    let age = deployment.clock.now().duration_since(object.modified).as_secs();
    report.oldest_pending_seconds = report.oldest_pending_seconds.max(age.max(0).unsigned_abs());
    report.backlog += 1;
}

struct Intake<'a> {
    deployment: &'a Deployment,
    dataset: &'a Dataset,
    is_dry: bool,
    control: &'a RunControl,
    last_start: Instant,
}

impl Intake<'_> {
    /// Lists the files `after` a key whose seconds are over, so that no more of those can follow.
    async fn settled_page(&self, after: Option<String>) -> Result<ListPage, StoreError> {
        let first = self.list(after.clone()).await?;
        let files = first
            .objects
            .iter()
            .filter_map(|object| InboxFile::of(&self.deployment.settings, object).ok());
        let newest =
            files.filter(|file| !file.is_too_large()).map(|file| file.object.modified).max();
        let Some(newest) = newest.filter(|_| !self.is_dry) else { return Ok(first) };
        sleep(REST_OF_A_SECOND).await;
        let mut page = self.list(after).await?;
        page.objects.retain(|object| object.modified <= newest);
        Ok(page)
    }

    async fn list(&self, after: Option<String>) -> Result<ListPage, StoreError> {
        let listing =
            self.deployment.stores.bucket().list(format!("{INBOX}{}/", self.dataset.name));
        let mut pages = listing.after_key(after).of_any_names().pages().take(PAGES_AT_ONCE);
        let mut all = ListPage::default();
        while let Some(page) = pages.try_next().await? {
            all.objects.extend(page.objects);
            all.has_next = page.has_next;
        }
        Ok(all)
    }

    async fn take_all(&self, objects: &[Listed], report: &mut DatasetReport) {
        let mut seconds = BTreeMap::<_, Vec<_>>::new();
        for file in objects
            .iter()
            .filter_map(|object| InboxFile::of(&self.deployment.settings, object).ok())
        {
            seconds
                .entry((file.object.modified, file.request.sender.clone()))
                .or_default()
                .push(file);
        }
        let mut files = Vec::new();
        let ranked =
            seconds.into_values().enumerate().map(|(position, files)| self.ranked(position, files));
        for (own, result) in any_order(STORE_CALLS, ranked).await {
            match result {
                Some(Ok(())) => files.extend(own),
                _ => own.iter().for_each(|file| {
                    self.leave(file, result.as_ref().and_then(|it| it.as_ref().err()), report)
                }),
            }
        }
        files.sort_by_key(|file| file.request.id);
        let takes = files.iter().enumerate().map(|(position, file)| async move {
            (file, self.if_in_time(position, self.take(file)).await)
        });
        for (file, taken) in any_order(STORE_CALLS, takes).await {
            match taken {
                Some(Ok(has_failed)) => report.failed_requests += u64::from(has_failed),
                left => self.leave(file, left.and_then(Result::err).as_ref(), report),
            }
        }
    }

    /// Gives `None` if it is too late to begin. Even the shortest run takes a few files.
    async fn if_in_time<T>(&self, position: usize, work: impl Future<Output = T>) -> Option<T> {
        let may_start =
            !self.is_dry && (position < STORE_CALLS || Instant::now() < self.last_start);
        if may_start { self.control.until_over(work).await } else { None }
    }

    /// `files` are those of one sender and one second.
    async fn ranked<'f>(
        &self,
        position: usize,
        mut files: Vec<InboxFile<'f>>,
    ) -> (Vec<InboxFile<'f>>, Option<Result<(), StoreError>>) {
        let names = Vec::from_iter(files.iter().map(|file| file.name));
        let places = order::places(self.deployment.stores.bucket(), &files[0].request, &names);
        let result = self.if_in_time(position, places).await.map(|places| {
            // One that is too large stays for good, and must keep its id after the order has expired.
            let takeable = files.iter_mut().zip(places?).filter(|(file, _)| !file.is_too_large());
            takeable.for_each(|(file, place)| file.rank_at(place));
            Ok(())
        });
        (files, result)
    }

    fn leave(&self, file: &InboxFile<'_>, error: Option<&StoreError>, report: &mut DatasetReport) {
        if let Some(error) = error {
            let problem = format_args!("its file stays in the inbox: {error}");
            report.problem(self.dataset.name.as_str(), Some(file.request.id), problem);
        }
        count_as_backlog(self.deployment, file.object, report);
        report.unfinished = !self.is_dry;
    }

    /// Gives true if it has given the file a `failed` receipt instead.
    async fn take(&self, file: &InboxFile<'_>) -> Result<bool, StoreError> {
        let (stores, (key, manifest)) = (&self.deployment.stores, file.as_payload());
        if file.is_too_large() {
            let error = &RequestCode::BodyTooLarge.because(format!(
                "the file has {} bytes, and stays in the inbox: {}",
                file.object.size,
                IgnoreReason::TooLarge.explanation()
            ));
            let (key, edit) = (
                ChunkKey::head(&file.request),
                Edit::RejectFile { error, origin: &manifest.origin() },
            );
            let head = stores.state().chunk(&key).await?;
            return Ok(self.deployment.ledger().commit(&key, head, edit).await?.is_ours);
        }
        // If it has been overwritten, the next run takes what is there now.
        if stores.bucket().copy_unchanged(file.object, &key.pending(), &manifest).await? {
            let request = &file.request;
            tracing::info!(dataset = request.dataset.as_str(), sender = request.sender.as_str(), requestId = %request.id, bytes = file.object.size, "file taken");
            stores.bucket().delete_unchanged(file.object).await?;
        }
        Ok(false)
    }
}
