//! The private folder in which a load keeps its state until it is complete.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use forebay_core::RequestId;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::{
    plan::{Plan, inference_flags},
    table::UserTable,
};
use crate::{
    args::LoadArgs, deployment::process_variables, input_file::InputFile, output::warn,
    private_folder::create_private_folder,
};

const LOCK: &str = "lock";
/// The folder holds a load exactly when it has this file. It is written before the stores have
/// any data, and removed before they are.
const STARTED: &str = "load.json";
const STORES: &str = "stores";

/// A load that has been confirmed.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StartedLoad {
    /// This is a hash of all that decides which items are written.
    fingerprint: String,
    pub request_id: RequestId,
    pub plan: Plan,
}

/// The folder of one file and one table. It is locked for as long as this value lives.
pub struct StateFolder {
    path: PathBuf,
    fingerprint: String,
    _lock: File,
}

impl StateFolder {
    /// `given` are the settings of the load, unless they are to be inferred.
    pub fn lock(
        args: &LoadArgs,
        input: &InputFile,
        table: &UserTable,
        given: Option<&Plan>,
    ) -> Result<Self> {
        let content = input.sha256()?;
        let file = match input.path() {
            Some(path) => path.canonicalize()?.to_string_lossy().into(),
            None => content.clone(),
        };
        let name = hash(json!([file, table.identity()]));
        let path = parent(args)?.join(&name[..16]);

        let answers = args.layout.answers();
        let headers = args.body.headers.iter().map(|(name, value)| (name.as_str(), value));
        let fingerprint = hash(json!([
            (content, &input.content_type, inference_flags(args), &args.body.params),
            (answers.header_line, answers.by_topic, Vec::from_iter(headers)),
            (&args.allow, given),
        ]));

        let lock = try_lock(&path).with_context(|| {
            format!("cannot use {}; name another folder with --state", path.display())
        })?;
        let Some(lock) = lock else {
            bail!(
                "another `forebay load` is loading this file into this table; wait for it to end"
            );
        };
        Ok(Self { path, fingerprint, _lock: lock })
    }

    /// Returns the unfinished load of the same content with the same flags, if there is one.
    pub fn unfinished(&self) -> Option<StartedLoad> {
        let saved = fs::read(self.path.join(STARTED)).ok()?;
        let started = serde_json::from_slice::<StartedLoad>(&saved).ok();
        let same = started.filter(|started| started.fingerprint == self.fingerprint);
        if same.is_none() {
            warn(
                "The file or the flags have changed since the unfinished load, so this starts afresh.",
            );
        }
        same
    }

    /// Records a new load, in place of any other.
    pub fn start(&self, request_id: RequestId, plan: Plan) -> Result<StartedLoad> {
        let started = StartedLoad { fingerprint: self.fingerprint.clone(), request_id, plan };
        let record = || -> io::Result<()> {
            self.forget()?;
            fs::create_dir(self.stores())?;
            let mut file = NamedTempFile::new_in(&self.path)?;
            file.write_all(&serde_json::to_vec(&started)?)?;
            file.persist(self.path.join(STARTED))?;
            Ok(())
        };
        record().with_context(|| {
            format!("cannot write to {}; free some space, or use --state", self.path.display())
        })?;
        Ok(started)
    }

    /// Returns the folder of the embedded stores.
    pub fn stores(&self) -> PathBuf {
        self.path.join(STORES)
    }

    pub fn forget(&self) -> io::Result<()> {
        let unless_missing = |removed: io::Result<()>| match removed {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        };
        unless_missing(fs::remove_file(self.path.join(STARTED)))?;
        unless_missing(fs::remove_dir_all(self.stores()))
    }
}

impl Drop for StateFolder {
    fn drop(&mut self) {
        if !self.path.join(STARTED).exists() {
            // What is left holds no load, so a failure here loses nothing.
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}

fn hash(value: serde_json::Value) -> String {
    hex::encode(Sha256::digest(value.to_string()))
}

fn parent(args: &LoadArgs) -> Result<PathBuf> {
    if let Some(folder) = &args.state {
        return Ok(folder.clone());
    }
    let home = match process_variables().remove("XDG_STATE_HOME") {
        Some(folder) => folder.into(),
        None => std::env::home_dir()
            .context("there is no home folder to keep the load's state in; name one with --state")?
            .join(".local/state"),
    };
    Ok(home.join("forebay/loads"))
}

/// Returns `None` if another load has the folder. The operating system releases the lock however
/// this process ends.
fn try_lock(folder: &Path) -> io::Result<Option<File>> {
    create_private_folder(folder)?;
    let path = folder.join(LOCK);
    let lock = File::create(&path)?;
    match lock.try_lock() {
        Err(fs::TryLockError::WouldBlock) => return Ok(None),
        locked => locked?,
    }

    // A load that has just finished may have removed the file between its opening and its locking.
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::nlink(&lock.metadata()?) == 0 {
        return Ok(None);
    }
    Ok(Some(lock))
}
