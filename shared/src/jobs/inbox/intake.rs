//! Takes one dataset's files and folders from the inbox during one run.

use std::collections::BTreeMap;

use forebay_format::{
    model::{codes::RequestCode, errors::Refusal, ids::SenderName},
    settings::Dataset,
};

use super::{
    backlog::count_as_backlog,
    file::{IgnoreReason, InboxFile},
    folder::{Folder, FolderOutcome},
    order,
    time::IntakeTime,
};
use crate::{
    deployment::Deployment,
    ledger::Edit,
    runtime::{
        DatasetReport,
        concurrently::{STORE_CALLS, any_order},
    },
    store::{
        StoreError,
        bucket::{keys::ChunkKey, listing::ListedObject},
    },
};

/// What has become of a file or a folder.
enum Taken {
    Done,
    /// A later run must go on with it.
    Later,
    /// It stays in the inbox, and has a `failed` receipt, which this run may have just created.
    Stopped {
        is_new: bool,
    },
}

pub struct Intake<'a> {
    pub deployment: &'a Deployment,
    pub dataset: &'a Dataset,
    pub time: IntakeTime<'a>,
}

impl Intake<'_> {
    pub async fn take_all(&self, objects: &[ListedObject], report: &mut DatasetReport) {
        let mut by_second_and_sender = BTreeMap::<_, Vec<_>>::new();
        for object in objects {
            if let Ok(file) = InboxFile::of(&self.deployment.settings, object) {
                let key = (object.modified, file.request.sender.clone());
                by_second_and_sender.entry(key).or_default().push(file);
            }
        }

        let mut files = Vec::new();
        let groups = in_turns(by_second_and_sender.into_values().collect(), |group| {
            &group[0].request.sender
        });
        let groups = groups.into_iter().enumerate();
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
        let files = in_turns(files, |file| &file.request.sender);
        let takes = files.iter().enumerate().map(|(index, file)| async move {
            (file, self.time.if_in_time(index, self.take(file)).await)
        });
        for (file, taken) in any_order(STORE_CALLS, takes).await {
            match taken {
                Some(Ok(Taken::Done)) => {}
                Some(Ok(Taken::Stopped { is_new })) => {
                    report.failed_requests += u64::from(is_new);
                    // Nothing else reminds anyone of a stopped folder's parts.
                    if file.completion().is_some() {
                        count_as_backlog(self.deployment, file.object, report);
                    }
                }
                Some(Err(error)) => self.leave(file, Some(&error), report),
                Some(Ok(Taken::Later)) | None => self.leave(file, None, report),
            }
        }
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
        let result = self.time.if_in_time(index, positions).await.map(|positions| {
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
        report.unfinished = !self.time.is_dry_run;
    }

    /// Moves a file to `pending/`, or the folder whose marker it is.
    async fn take(&self, file: &InboxFile<'_>) -> Result<Taken, StoreError> {
        if let Some(completion) = file.completion() {
            return match Box::pin(Folder::take(self.deployment, self.time, file, completion))
                .await?
            {
                FolderOutcome::Taken => Ok(Taken::Done),
                FolderOutcome::Later => Ok(Taken::Later),
                FolderOutcome::Refused(error) => self.stop(file, &error).await,
            };
        }
        if file.is_too_large() {
            let error = RequestCode::BodyTooLarge.because(format!(
                "the file has {} bytes, and stays in the inbox: {}",
                file.object.size,
                IgnoreReason::TooLarge.explanation()
            ));
            return self.stop(file, &error).await;
        }

        // If the file has been overwritten since the listing, the next run takes the new file.
        let bucket = self.deployment.stores.bucket();
        let (key, manifest) = file.as_payload(None);
        if bucket.copy_unchanged(file.object, &key.pending(), Some(&manifest)).await? {
            file.log_as_taken(file.object.size);
            bucket.delete_unchanged(file.object).await?;
        }
        Ok(Taken::Done)
    }

    /// Gives a `failed` receipt to a file or a folder that stays in the inbox.
    async fn stop(&self, file: &InboxFile<'_>, error: &Refusal) -> Result<Taken, StoreError> {
        let key = ChunkKey::head(&file.request_stopped_by(error));
        let edit = Edit::RejectFile { error, origin: &file.as_payload(None).1.origin() };
        let head = self.deployment.stores.state().chunk(&key).await?;
        let is_new = self.deployment.ledger().commit(&key, head, edit).await?.is_ours;
        Ok(Taken::Stopped { is_new })
    }
}

/// Puts each sender's first item before any sender's second, and so on, because the time may run out.
fn in_turns<T>(items: Vec<T>, sender_of: fn(&T) -> &SenderName) -> Vec<T> {
    let mut counts = BTreeMap::<SenderName, usize>::new();
    let mut numbered = Vec::from_iter(items.into_iter().map(|item| {
        let count = counts.entry(sender_of(&item).clone()).or_default();
        *count += 1;
        (*count, item)
    }));
    numbered.sort_by_key(|(count, _)| *count);
    numbered.into_iter().map(|(_, item)| item).collect()
}
