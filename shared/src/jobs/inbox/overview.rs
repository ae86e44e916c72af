//! What lies in the inbox, for an operator.

use std::collections::BTreeMap;

use forebay_format::model::ids::DatasetName;
use futures::TryStreamExt;
use serde::Serialize;

use super::file::{IgnoreReason, InboxFile};
use crate::{
    deployment::Deployment,
    runtime::Selection,
    store::{StoreError, bucket::keys::INBOX},
};

const KEYS_SHOWN: usize = 5;

/// The files that wait to be taken, and those that nothing will take.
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
    /// The first few. They are a sender's text.
    pub keys: Vec<String>,
}

pub async fn overview(
    deployment: &Deployment,
    selection: &Selection,
    max_files: Option<u16>,
) -> Result<InboxOverview, StoreError> {
    let folder = selection.dataset.as_ref().map(|name| format!("{name}/")).unwrap_or_default();
    let mut pages = deployment
        .stores
        .bucket()
        .list(format!("{INBOX}{folder}"))
        .of_any_names()
        .pages_up_to(max_files);
    let (mut waiting, mut ignored) = (BTreeMap::new(), BTreeMap::new());
    while let Some(page) = pages.try_next().await? {
        for object in &page.objects {
            let file = InboxFile::of(&deployment.settings, object);
            match file.and_then(|file| {
                if file.is_too_large() { Err(IgnoreReason::TooLarge) } else { Ok(file) }
            }) {
                Ok(file) => *waiting.entry(file.request.dataset).or_default() += 1,
                Err(IgnoreReason::FolderMarker) => {}
                Err(why) => {
                    let none = || IgnoredFiles {
                        code: why.into(),
                        message: why.explanation(),
                        count: 0,
                        keys: Vec::new(),
                    };
                    let same = ignored.entry(why).or_insert_with(none);
                    same.count += 1;
                    same.keys.extend((same.keys.len() < KEYS_SHOWN).then(|| object.key.clone()));
                }
            }
        }
    }
    Ok(InboxOverview { waiting, ignored: ignored.into_values().collect() })
}
