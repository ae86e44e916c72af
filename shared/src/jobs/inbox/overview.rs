//! Summarises the contents of the inbox for an operator.

use std::collections::BTreeMap;

use forebay_format::model::ids::DatasetName;
use futures::TryStreamExt;
use jiff::SignedDuration;
use serde::Serialize;

use super::file::{IgnoreReason, InboxFile, senders_of};
use crate::{
    deployment::Deployment,
    runtime::Selection,
    store::{StoreError, bucket::keys::INBOX},
};

const KEYS_SHOWN: usize = 5;
/// A misplaced file may be waiting for a deployment that is under way, but not for this long.
const OVERDUE_AFTER: SignedDuration = SignedDuration::from_mins(15);

/// The files that are waiting to be taken, and the files that are ignored.
#[derive(Debug, Default, Serialize)]
pub struct InboxOverview {
    pub waiting: BTreeMap<DatasetName, u64>,
    #[serde(rename = "strays")]
    pub ignored: Vec<IgnoredFiles>,
}

/// Files that stay in the inbox for one reason.
#[derive(Debug, Serialize)]
pub struct IgnoredFiles {
    pub code: &'static str,
    /// The cause and the remedy.
    pub message: &'static str,
    pub count: u64,
    /// The keys of the first few files. A sender has chosen this text, so it cannot be trusted.
    pub keys: Vec<String>,
    /// The files' senders expect them to be loaded, and one of them has been there for some time.
    #[serde(skip)]
    pub is_overdue: bool,
}

pub async fn overview(
    deployment: &Deployment,
    selection: &Selection,
    max_files: Option<u16>,
) -> Result<InboxOverview, StoreError> {
    let folder = selection.dataset.as_ref().map(|name| format!("{name}/")).unwrap_or_default();
    let listing = deployment.stores.bucket().list(format!("{INBOX}{folder}"));
    let pages = listing.with_encoded_keys().pages_up_to(max_files);
    let objects = pages.map_ok(|page| page.objects).try_concat().await?;
    let deployment = &deployment.with_senders(senders_of(&objects)).await;
    let mut waiting = BTreeMap::new();
    let mut ignored = BTreeMap::new();
    for (object, file) in InboxFile::of_all(&deployment.settings, &objects) {
        let file = match file {
            Ok(file) if file.is_too_large() => Err(IgnoreReason::TooLarge),
            other => other,
        };
        match file {
            Ok(file) => *waiting.entry(file.request.dataset).or_default() += 1,
            Err(IgnoreReason::FolderMarker | IgnoreReason::NoData | IgnoreReason::Part) => {}
            Err(reason) => {
                let files = ignored.entry(reason).or_insert_with(|| IgnoredFiles {
                    code: reason.into(),
                    message: reason.explanation(),
                    count: 0,
                    keys: Vec::new(),
                    is_overdue: false,
                });
                files.count += 1;
                let age = deployment.clock.now().duration_since(object.modified);
                files.is_overdue |= reason != IgnoreReason::TemporaryName && age > OVERDUE_AFTER;
                if files.keys.len() < KEYS_SHOWN {
                    files.keys.push(object.key.clone());
                }
            }
        }
    }
    Ok(InboxOverview { waiting, ignored: ignored.into_values().collect() })
}
