//! Turns each file at `inbox/<dataset>/<sender>/<name>` into one request.
//!
//! Taking a file means copying it to `pending/` and deleting it, each on condition that it is still
//! the file that was listed. The request's id is derived from the file's key, ETag and time, and
//! from its position among the files of that second. So a run that takes the file again makes the
//! same request, whose receipt records which rows are already done.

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
            listing::{ListPage, ListedObject},
        },
    },
};
use file::{IgnoreReason, InboxFile};
pub use overview::{IgnoredFiles, InboxOverview, overview};

/// S3 dates a file to the second. Once that second is over, any file that overwrites it ranks above
/// it.
const REST_OF_A_SECOND: Duration = Duration::from_secs(1);
/// Files are started only in the first third of a run. The rest of the run is for writing their
/// rows.
const INTAKE_FRACTION: u32 = 3;
/// The files of this many pages of a listing are put in order together.
const PAGES_AT_ONCE: usize = 10;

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
            .any(|dataset| dataset.inbox && dataset.name.as_str() == name)
    };
    if !options.selection.is_whole_datasets()
        || !deployment.selected(&options.selection).any(|dataset| dataset.inbox)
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
        count_misplaced(deployment, &top.objects, &mut misplaced);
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
    let intake = Intake { deployment, dataset, is_dry_run: options.dry_run, control, last_start };
    let mut report = DatasetReport::default();
    let mut after = None;
    loop {
        let page = match control.until_writing_ends(intake.settled_page(after)).await {
            Some(Ok(page)) => page,
            Some(Err(error)) => {
                report.problem(dataset.name.as_str(), None, error);
                return DatasetReport { unfinished: true, ..report };
            }
            None => return DatasetReport { unfinished: true, ..report },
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

fn count_misplaced(deployment: &Deployment, objects: &[ListedObject], report: &mut DatasetReport) {
    for object in objects {
        if InboxFile::of(&deployment.settings, object).is_err_and(IgnoreReason::is_misplaced) {
            count_as_backlog(deployment, object, report);
        }
    }
}

fn count_as_backlog(deployment: &Deployment, object: &ListedObject, report: &mut DatasetReport) {
    let age = deployment.clock.now().duration_since(object.modified).as_secs();
    report.oldest_pending_seconds = report.oldest_pending_seconds.max(age.max(0).unsigned_abs());
    report.backlog += 1;
}

/// Takes one dataset's files from the inbox during one run.
struct Intake<'a> {
    deployment: &'a Deployment,
    dataset: &'a Dataset,
    is_dry_run: bool,
    control: &'a RunControl,
    last_start: Instant,
}

impl Intake<'_> {
    /// Lists the files `after` a key. It returns only files whose second is over, so that no later
    /// file can have the same time.
    async fn settled_page(&self, after: Option<String>) -> Result<ListPage, StoreError> {
        let first = self.list(after.clone()).await?;
        let files = first
            .objects
            .iter()
            .filter_map(|object| InboxFile::of(&self.deployment.settings, object).ok());
        let newest =
            files.filter(|file| !file.is_too_large()).map(|file| file.object.modified).max();
        let Some(newest) = newest else { return Ok(first) };
        if self.is_dry_run {
            return Ok(first);
        }

        sleep(REST_OF_A_SECOND).await;
        let mut page = self.list(after).await?;
        page.objects.retain(|object| object.modified <= newest);
        Ok(page)
    }

    async fn list(&self, after: Option<String>) -> Result<ListPage, StoreError> {
        let listing =
            self.deployment.stores.bucket().list(format!("{INBOX}{}/", self.dataset.name));
        let mut pages = listing.after_key(after).with_encoded_keys().pages().take(PAGES_AT_ONCE);
        let mut all = ListPage::default();
        while let Some(page) = pages.try_next().await? {
            all.objects.extend(page.objects);
            all.has_next = page.has_next;
        }
        Ok(all)
    }

    async fn take_all(&self, objects: &[ListedObject], report: &mut DatasetReport) {
        let mut by_second_and_sender = BTreeMap::<_, Vec<_>>::new();
        for object in objects {
            if let Ok(file) = InboxFile::of(&self.deployment.settings, object) {
                let key = (object.modified, file.request.sender.clone());
                by_second_and_sender.entry(key).or_default().push(file);
            }
        }

        let mut files = Vec::new();
        let groups = by_second_and_sender.into_values().enumerate();
        let ranked = groups.map(|(index, group)| self.ranked(index, group));
        for (group, result) in any_order(STORE_CALLS, ranked).await {
            if let Some(Ok(())) = result {
                files.extend(group);
                continue;
            }
            let error = result.and_then(Result::err);
            for file in &group {
                self.leave(file, error.as_ref(), report);
            }
        }

        files.sort_by_key(|file| file.request.id);
        let takes = files.iter().enumerate().map(|(index, file)| async move {
            (file, self.if_in_time(index, self.take(file)).await)
        });
        for (file, taken) in any_order(STORE_CALLS, takes).await {
            match taken {
                Some(Ok(has_failed)) => {
                    if has_failed {
                        report.failed_requests += 1;
                    }
                }
                Some(Err(error)) => self.leave(file, Some(&error), report),
                None => self.leave(file, None, report),
            }
        }
    }

    /// Runs `work`, or returns `None` if it is too late or this is a dry run. The first few files
    /// start at any time, so that even the shortest run takes some.
    async fn if_in_time<T>(&self, index: usize, work: impl Future<Output = T>) -> Option<T> {
        let may_start =
            !self.is_dry_run && (index < STORE_CALLS || Instant::now() < self.last_start);
        if may_start { self.control.until_writing_ends(work).await } else { None }
    }

    /// Ranks the `files` of one sender and one second by their names. The result is `None` if there
    /// was no time for that.
    async fn ranked<'f>(
        &self,
        index: usize,
        mut files: Vec<InboxFile<'f>>,
    ) -> (Vec<InboxFile<'f>>, Option<Result<(), StoreError>>) {
        let names = Vec::from_iter(files.iter().map(|file| file.name));
        let positions =
            order::positions(self.deployment.stores.bucket(), &files[0].request, &names);
        let result = self.if_in_time(index, positions).await.map(|positions| {
            // A file that is too large stays in the inbox for good, so its id must not depend on
            // the stored order, which expires.
            for (file, position) in files.iter_mut().zip(positions?) {
                if !file.is_too_large() {
                    file.rank_at(position);
                }
            }
            Ok(())
        });
        (files, result)
    }

    /// Reports that a file stays in the inbox.
    fn leave(&self, file: &InboxFile<'_>, error: Option<&StoreError>, report: &mut DatasetReport) {
        if let Some(error) = error {
            let problem = format_args!("its file stays in the inbox: {error}");
            report.problem(self.dataset.name.as_str(), Some(file.request.id), problem);
        }
        count_as_backlog(self.deployment, file.object, report);
        report.unfinished = !self.is_dry_run;
    }

    /// Moves a file to `pending/`. A file that is too large gets a `failed` receipt instead, and
    /// this returns true if it has just created that receipt.
    async fn take(&self, file: &InboxFile<'_>) -> Result<bool, StoreError> {
        let stores = &self.deployment.stores;
        let (key, manifest) = file.as_payload();
        if file.is_too_large() {
            let error = &RequestCode::BodyTooLarge.because(format!(
                "the file has {} bytes, and stays in the inbox: {}",
                file.object.size,
                IgnoreReason::TooLarge.explanation()
            ));
            let key = ChunkKey::head(&file.request);
            let edit = Edit::RejectFile { error, origin: &manifest.origin() };
            let head = stores.state().chunk(&key).await?;
            return Ok(self.deployment.ledger().commit(&key, head, edit).await?.is_ours);
        }

        // If the file has been overwritten since the listing, the next run takes the new file.
        if stores.bucket().copy_unchanged(file.object, &key.pending(), &manifest).await? {
            let request = &file.request;
            tracing::info!(
                dataset = request.dataset.as_str(),
                sender = request.sender.as_str(),
                requestId = %request.id,
                bytes = file.object.size,
                "file taken"
            );
            stores.bucket().delete_unchanged(file.object).await?;
        }
        Ok(false)
    }
}
