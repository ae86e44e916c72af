//! Notices that a file changes while a command reads it.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::SystemTime,
};

/// The file as it was when it was opened.
#[derive(Clone, PartialEq)]
pub struct Original {
    pub path: PathBuf,
    pub size: u64,
    modified: SystemTime,
}

impl Original {
    pub fn of(path: &Path, metadata: &fs::Metadata) -> io::Result<Self> {
        Ok(Self { path: path.into(), size: metadata.len(), modified: metadata.modified()? })
    }

    /// Fails if the file has been written to, replaced or removed since it was opened.
    pub fn check_unchanged(&self) -> io::Result<()> {
        let now = fs::metadata(&self.path).and_then(|metadata| Self::of(&self.path, &metadata));
        if now.is_ok_and(|now| now == *self) {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "{} has changed while it was read; run the command again once the file is complete",
            self.path.display()
        )))
    }
}
