//! Lists a dataset's inbox, many pages at a time, so that one sender's flood comes after the others' files.

use std::{collections::VecDeque, time::Duration};

use forebay_format::settings::Dataset;
use futures::{StreamExt, TryStreamExt};
use tokio::time::sleep;

use super::file::{InboxFile, senders_of};
use crate::{
    deployment::Deployment,
    store::{
        StoreError,
        bucket::{
            keys::INBOX,
            listing::{ListPage, ListedObject},
        },
    },
};

/// S3 dates a file to the second. Once that second is over, any file that overwrites it ranks above
/// it.
const REST_OF_A_SECOND: Duration = Duration::from_secs(1);
/// The files of this many pages of a listing are put in order together.
const PAGES_AT_ONCE: usize = 10;

pub struct InboxListing<'a> {
    deployment: &'a Deployment,
    root: String,
    /// These are the folders that are left to list, each with the key after which to go on.
    left: VecDeque<(String, Option<String>)>,
    is_dry_run: bool,
}

impl<'a> InboxListing<'a> {
    pub fn new(deployment: &'a Deployment, dataset: &Dataset, is_dry_run: bool) -> Self {
        let root = format!("{INBOX}{}/", dataset.name);
        Self { deployment, left: [(root.clone(), None)].into(), root, is_dry_run }
    }

    pub fn has_more(&self) -> bool {
        !self.left.is_empty()
    }

    /// Returns the next files, and the deployment with their senders in its settings. It returns only files
    /// whose second is over, so that no later file can have the same time.
    pub async fn next(&mut self) -> Result<(Deployment, Vec<ListedObject>), StoreError> {
        let (folder, after) = self.left.pop_front().unwrap_or_default();
        let (mut page, mut flooded) = self.list(&folder, after.clone()).await?;
        let mut deployment = self.deployment.with_senders(senders_of(&page.objects)).await;
        let files = page
            .objects
            .iter()
            .filter_map(|object| InboxFile::of(&deployment.settings, object).ok());
        let newest =
            files.filter(|file| !file.is_too_large()).map(|file| file.object.modified).max();
        if newest.is_some() && !self.is_dry_run {
            sleep(REST_OF_A_SECOND).await;
            (page, flooded) = self.list(&folder, after).await?;
            deployment = self.deployment.with_senders(senders_of(&page.objects)).await;
        }

        if let Some(flooded) = flooded {
            // In a listing, `0` comes directly after `/`.
            self.left.push_front((folder, Some(format!("{}0", flooded.trim_end_matches('/')))));
            // The place is random, so that each of several floods is first in some runs.
            let at = 1 + self.deployment.clock.random() as usize % self.left.len();
            self.left.insert(at, (flooded, None));
        } else if let Some(last) = page.objects.last().filter(|_| page.has_next) {
            self.left.push_back((folder, Some(last.key.clone())));
        }
        page.objects
            .retain(|object| self.is_dry_run || newest.is_none_or(|time| object.modified <= time));
        Ok((deployment, page.objects))
    }

    /// If the pages end within a sender's folder, this leaves out its files, and returns the folder too.
    async fn list(
        &self,
        folder: &str,
        after: Option<String>,
    ) -> Result<(ListPage, Option<String>), StoreError> {
        let listing = self.deployment.stores.bucket().list(folder);
        let mut pages = listing.after_key(after).with_encoded_keys().pages().take(PAGES_AT_ONCE);
        let mut all = ListPage::default();
        while let Some(page) = pages.try_next().await? {
            all.objects.extend(page.objects);
            all.has_next = page.has_next;
        }
        let last = all.objects.last().filter(|_| all.has_next && folder == self.root);
        let sender = last.and_then(|last| last.key.strip_prefix(folder)?.split_once('/'));
        let flooded = sender.map(|(sender, _)| format!("{folder}{sender}/"));
        if let Some(flooded) = &flooded {
            all.objects.retain(|object| !object.key.starts_with(flooded));
        }
        Ok((all, flooded))
    }
}
