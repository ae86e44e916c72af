//! Writes a package's files, and never over one that the user has changed.
//!
//! Each file carries its own checksum, in its first lines or in its name. So no list of files can fall
//! behind them after a merge, a switch of branches or an interrupted run.

use std::{fs, io::ErrorKind, path::Path};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use super::artifact::{self, Artifact};

const NOTICE: &str =
    "Written by `forebay package`. Do not edit it: change the settings, and run that again.";

pub struct TextFile {
    pub name: &'static str,
    text: String,
}

impl TextFile {
    /// `comment` is what starts a comment in the file's language.
    pub fn new(name: &'static str, comment: &str, body: &str) -> Self {
        Self { name, text: format!("{comment} {NOTICE}\n{comment} {}\n\n{body}", checksum(body)) }
    }
}

/// The lines are hashed without their endings, which Git changes on Windows.
fn checksum(body: &str) -> String {
    let lines = Vec::from_iter(body.lines()).join("\n");
    format!("Checksum: {}", hex::encode(&Sha256::digest(lines)[..8]))
}

fn is_as_written(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let [notice, stated, blank, body] = Vec::from_iter(text.splitn(4, '\n'))[..] else {
        return false;
    };
    notice.trim_end().ends_with(NOTICE)
        && stated.trim_end().ends_with(&checksum(body))
        && blank.trim().is_empty()
}

pub struct Folder<'a>(pub &'a Path);

impl Folder<'_> {
    /// Returns whether an earlier run has written this file, even if it has been changed since.
    pub fn has_written(&self, name: &str) -> bool {
        fs::read_to_string(self.0.join(name)).is_ok_and(|text| text.contains(NOTICE))
    }

    pub fn write(&self, files: &[TextFile], artifacts: &[Artifact]) -> Result<()> {
        for file in files {
            self.check_unchanged(file.name, is_as_written)?;
        }
        for artifact in artifacts {
            self.check_unchanged(&artifact.path, |bytes| bytes == artifact.bytes)?;
        }

        // The binaries would make a repository grow by megabytes with each release.
        let ignore = format!("{}/.gitignore", artifact::FOLDER);
        if !self.0.join(artifact::FOLDER).exists() {
            self.replace(&ignore, b"# `forebay package` writes these files again.\n*\n")?;
        }
        // The artifacts come first and go last, so that a template never names a missing one.
        for artifact in artifacts {
            self.replace(&artifact.path, &artifact.bytes)?;
        }
        for file in files {
            self.replace(file.name, file.text.as_bytes())?;
        }
        self.remove_old_artifacts(artifacts)
            .context("cannot remove the artifacts of an earlier run")
    }

    fn check_unchanged(&self, name: &str, is_unchanged: impl Fn(&[u8]) -> bool) -> Result<()> {
        let path = self.0.join(name);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        ensure!(
            is_unchanged(&bytes),
            "{} has been changed, or is not from `forebay package`, so nothing was written; move it \
             away and give the same --for again, or name another folder",
            path.display()
        );
        Ok(())
    }

    /// A file is renamed into place, because half of one would count as changed.
    fn replace(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let path = self.0.join(name);
        let staged = self.0.join(artifact::FOLDER).join(format!(".{}.tmp", std::process::id()));
        fs::create_dir_all(self.0.join(artifact::FOLDER))
            .and_then(|()| fs::write(&staged, bytes))
            .and_then(|()| fs::rename(&staged, &path))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    fn remove_old_artifacts(&self, current: &[Artifact]) -> Result<()> {
        for entry in fs::read_dir(self.0.join(artifact::FOLDER))? {
            let path = entry?.path();
            let is_old = path.is_file()
                && !current.iter().any(|artifact| path.ends_with(&artifact.path))
                && path.to_string_lossy().ends_with(&artifact::name_ending(&fs::read(&path)?));
            if is_old {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}
