//! What lies in the inbox, for an operator.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt};
use serde::Serialize;

use super::file::{File, Stray};
use crate::{
    deployment::Deployment,
    model::ids::DatasetName,
    run::Selection,
    store::{StoreError, bucket::keys::INBOX},
};

const KEYS_SHOWN: usize = 5;

/// The files that wait to be taken, and those that nothing will take.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct InboxOverview {
    pub waiting: BTreeMap<DatasetName, u64>,
    pub strays: Vec<Strays>,
}

/// Files that stay in the inbox for one reason.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Strays {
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
    most_pages: usize,
) -> Result<InboxOverview, StoreError> {
    let folder = selection.dataset.as_ref().map(|name| format!("{name}/")).unwrap_or_default();
    let mut pages = deployment
        .stores
        .bucket()
        .list(format!("{INBOX}{folder}"))
        .of_any_names()
        .pages()
        .take(most_pages);
    let (mut waiting, mut strays) = (BTreeMap::new(), BTreeMap::new());
    while let Some(page) = pages.try_next().await? {
        for object in &page.objects {
            let file = File::of(&deployment.settings, object);
            match file
                .and_then(|file| if file.is_too_large() { Err(Stray::TooLarge) } else { Ok(file) })
            {
                Ok(file) => *waiting.entry(file.request.dataset).or_default() += 1,
                Err(Stray::FolderMarker) => {}
                Err(why) => {
                    let none = || Strays {
                        code: why.into(),
                        message: why.explanation(),
                        count: 0,
                        keys: Vec::new(),
                    };
                    let same = strays.entry(why).or_insert_with(none);
                    same.count += 1;
                    same.keys.extend((same.keys.len() < KEYS_SHOWN).then(|| object.key.clone()));
                }
            }
        }
    }
    Ok(InboxOverview { waiting, strays: strays.into_values().collect() })
}
