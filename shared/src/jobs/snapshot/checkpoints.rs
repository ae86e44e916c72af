//! Stores a scope scan in the bucket between runs, and moves its absent keys out of memory.
//!
//! Each checkpoint is complete and valid by itself, so runs may overwrite each other's checkpoints.
//! Losing a checkpoint only means that the scope is read again.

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

/// Once a scan has this many absent keys in memory, they are moved to an object of their own, which
/// is called a part.
const PART_KEYS: usize = 5000;

pub struct CheckpointStore<'a> {
    bucket: &'a Bucket,
    clock: Clock,
    folder: String,
    settings_hash: String,
    /// This is true if the folder may hold objects, so that `clear` has to list it.
    is_used: bool,
}

impl<'a> CheckpointStore<'a> {
    pub fn new(
        bucket: &'a Bucket,
        clock: Clock,
        payload: &PayloadKey,
        settings: &Settings,
    ) -> Self {
        let folder = scope_scan_folder(payload);
        Self { bucket, clock, folder, settings_hash: settings.hash(), is_used: false }
    }

    /// Returns the stored scan, and the number of items that have been removed. If the settings
    /// have changed, the scan is discarded, but its count of removed items is still returned.
    pub async fn load(&mut self) -> Result<(Option<ScopeScan>, u64), StoreError> {
        let object = self.bucket.get(&self.checkpoint_key(), None).await?;
        if object.is_some() {
            self.is_used = true;
        }
        let scan = object.and_then(|object| serde_json::from_slice::<ScopeScan>(&object.body).ok());
        let removed = scan.as_ref().map_or(0, |scan| scan.removed);
        Ok((scan.filter(|scan| scan.settings == self.settings_hash), removed))
    }

    pub async fn save(&mut self, scan: &mut ScopeScan) -> Result<(), StoreError> {
        self.is_used = true;
        scan.settings.clone_from(&self.settings_hash);
        self.bucket.put_lines(&self.checkpoint_key(), to_json(scan)).await
    }

    /// Moves the scan's absent keys to a new part, if there are many of them.
    pub async fn spill(&mut self, scan: &mut ScopeScan) -> Result<(), StoreError> {
        if scan.absent.len() >= PART_KEYS {
            let name = self.clock.random();
            self.is_used = true;
            self.bucket.put_lines(&self.part_key(name), to_json(&scan.absent)).await?;
            scan.spilled_key_objects.push(name);
            scan.absent.clear();
        }
        Ok(())
    }

    /// Loads one part if fewer than `wanted` absent keys are in memory. If the part is gone or
    /// damaged, this deletes the checkpoint and returns false.
    pub async fn refill(
        &mut self,
        scan: &mut ScopeScan,
        wanted: usize,
    ) -> Result<bool, StoreError> {
        if scan.absent.len() >= wanted {
            return Ok(true);
        }
        let Some(&name) = scan.spilled_key_objects.last() else { return Ok(true) };
        let part = self.bucket.get(&self.part_key(name), None).await?;
        let Some(keys) = part.and_then(|part| serde_json::from_slice::<Vec<_>>(&part.body).ok())
        else {
            self.clear().await?;
            return Ok(false);
        };
        scan.absent.extend(keys);
        scan.spilled_key_objects.pop();
        Ok(true)
    }

    /// Deletes the checkpoint and its parts. The bucket's lifecycle rule deletes any that a killed
    /// run leaves behind.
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
