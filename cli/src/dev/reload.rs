//! The deployment of `forebay dev`, which is reloaded whenever its settings file is saved.

use std::{
    path::PathBuf,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use anyhow::Result;
use axum::Router;
use forebay_core::{Api, Forebay, RunOptions, Settings};
use forebay_local::LocalStores;
use tokio_util::sync::CancellationToken;

use crate::output::warn;

pub struct ReloadingDeployment {
    path: PathBuf,
    stores: LocalStores,
    current: Mutex<LoadedDeployment>,
}

/// The deployment and its API, as built from one version of the settings.
#[derive(Clone)]
pub struct LoadedDeployment {
    pub forebay: Forebay,
    pub router: Router,
    pub takes_anonymous: bool,
    /// The error in the saved settings file. This is `None` if the saved file is in use.
    pub mistake: Option<String>,
    /// The text of the file when it was last read, which may not have been valid.
    last_text: String,
    /// This token is cancelled when newer settings replace these.
    replaced: CancellationToken,
}

impl LoadedDeployment {
    fn new(forebay: Forebay, stores: &LocalStores) -> Result<Self> {
        // On AWS nothing creates a dataset's own table. Each new table is therefore announced, so
        // that a misspelled name is noticed here.
        for (name, keys) in stores.create_tables(&forebay.tables())? {
            let keys: Vec<_> = keys.iter().map(|(key, _)| key.as_str()).collect();
            warn(&format!("Created the local table {name} ({}).", keys.join(", ")));
        }
        let api = Api::new(forebay.clone()).for_development();
        Ok(Self {
            takes_anonymous: api.takes_anonymous(),
            router: api.into_router(),
            mistake: None,
            last_text: forebay.settings().text().into(),
            replaced: CancellationToken::new(),
            forebay,
        })
    }

    /// Returns the options for a run that stops when these settings are replaced. Otherwise the run
    /// would apply the old settings to requests that were sent after a save.
    pub fn run_within(&self, time: Duration) -> RunOptions {
        RunOptions::within(time).stopped_by(self.replaced.clone())
    }
}

impl ReloadingDeployment {
    pub fn new(path: PathBuf, forebay: Forebay, stores: LocalStores) -> Result<Self> {
        Ok(Self { path, current: Mutex::new(LoadedDeployment::new(forebay, &stores)?), stores })
    }

    /// Returns the deployment with the latest valid settings. The file is read on every call, so
    /// that nothing that follows a save uses the old settings.
    pub fn current(&self) -> LoadedDeployment {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        if let Ok(text) = std::fs::read_to_string(&self.path)
            && text != current.last_text
        {
            let settings = Settings::parse(&self.path.display().to_string(), &text)
                .map_err(anyhow::Error::from);
            match settings.and_then(|settings| {
                LoadedDeployment::new(current.forebay.clone().with_settings(settings), &self.stores)
            }) {
                Ok(reloaded) => {
                    warn("The settings are reloaded.");
                    current.replaced.cancel();
                    *current = reloaded;
                }
                Err(error) => {
                    warn(&format!("The last valid settings stay in use: {error:#}"));
                    current.last_text = text;
                    current.mistake = Some(format!("{error:#}"));
                }
            }
        }
        current.clone()
    }
}
