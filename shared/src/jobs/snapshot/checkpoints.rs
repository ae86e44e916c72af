//! Keeps a survey in the bucket between runs, and its absent keys out of memory.
//!
//! Each stored survey is whole and true by itself, so runs may overwrite each other's. Losing one
//! costs only reading.

use forebay_format::{model::clock::Clock, settings::Settings, value::json::to_json};
use futures::TryStreamExt;

use super::scan::ScopeScan;
use crate::store::{
    StoreError,
    bucket::{
        Bucket,
        keys::{PayloadKey, scope_scan_folder},
    },
};

/// The absent keys that are held in memory, besides one page's.
const PART_KEYS: usize = 5000;

pub struct CheckpointStore<'a> {
    bucket: &'a Bucket,
    clock: Clock,
    folder: String,
    settings: String,
    is_used: bool,
}

impl<'a> CheckpointStore<'a> {
    pub fn new(
        bucket: &'a Bucket,
        clock: Clock,
        payload: &PayloadKey,
        settings: &Settings,
    ) -> Self {
        let settings = settings.hash();
        Self { bucket, clock, folder: scope_scan_folder(payload), settings, is_used: false }
    }

    /// One of other settings has nothing left but its count of what has been removed.
    pub async fn load(&mut self) -> Result<(Option<ScopeScan>, u64), StoreError> {
        let object = self.bucket.get(&self.checkpoint_key(), None).await?;
        self.is_used |= object.is_some();
        let scan = object.and_then(|object| serde_json::from_slice::<ScopeScan>(&object.body).ok());
        let removed = scan.as_ref().map_or(0, |scan| scan.removed);
        Ok((scan.filter(|scan| scan.settings == self.settings), removed))
    }

    pub async fn save(&mut self, scan: &mut ScopeScan) -> Result<(), StoreError> {
        self.is_used = true;
        scan.settings.clone_from(&self.settings);
        self.bucket.put_lines(&self.checkpoint_key(), to_json(scan)).await
    }

    /// Moves the survey's absent keys to a part, if they have become many.
    pub async fn spill(&mut self, scan: &mut ScopeScan) -> Result<(), StoreError> {
        if scan.absent.len() >= PART_KEYS {
            let name = self.clock.random();
            self.is_used = true;
            self.bucket.put_lines(&self.part_key(name), to_json(&scan.absent)).await?;
            scan.parts.push(name);
            scan.absent.clear();
        }
        Ok(())
    }

    /// Brings back a part, if under `wanted` keys are at hand. False if it is gone, and the survey with it.
    pub async fn refill(
        &mut self,
        scan: &mut ScopeScan,
        wanted: usize,
    ) -> Result<bool, StoreError> {
        let Some(&name) = scan.parts.last().filter(|_| scan.absent.len() < wanted) else {
            return Ok(true);
        };
        let part = self.bucket.get(&self.part_key(name), None).await?;
        let Some(keys) = part.and_then(|part| serde_json::from_slice::<Vec<_>>(&part.body).ok())
        else {
            return self.clear().await.map(|()| false);
        };
        scan.absent.extend(keys);
        scan.parts.pop();
        Ok(true)
    }

    /// What a kill leaves behind, the bucket's lifecycle rule deletes.
    pub async fn clear(&mut self) -> Result<(), StoreError> {
        if !self.is_used {
            return Ok(());
        }
        let mut pages = self.bucket.list(&self.folder).pages();
        while let Some(page) = pages.try_next().await? {
            self.bucket.delete(page.objects.into_iter().map(|object| object.key).collect()).await?;
        }
        Ok(())
    }

    fn checkpoint_key(&self) -> String {
        format!("{}survey", self.folder)
    }

    fn part_key(&self, name: u64) -> String {
        format!("{}{name:x}", self.folder)
    }
}
