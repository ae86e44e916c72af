//! The deployment under `forebay dev`, which follows its settings file as that is saved.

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

pub struct Live {
    path: PathBuf,
    stores: LocalStores,
    current: Mutex<Current>,
}

#[derive(Clone)]
pub struct Current {
    pub forebay: Forebay,
    pub router: Router,
    pub takes_anonymous: bool,
    /// Why the saved file is not the one in use.
    pub mistake: Option<String>,
    /// The file as it was last seen, which may not have been valid.
    seen: String,
    replaced: CancellationToken,
}

impl Current {
    fn new(forebay: Forebay, stores: &LocalStores) -> Result<Self> {
        // On AWS nothing creates a dataset's own table, so a slip in its name should show here.
        for (name, keys) in stores.create_tables(&forebay.tables())? {
            let keys: Vec<_> = keys.iter().map(|(key, _)| key.as_str()).collect();
            warn(&format!("Created the local table {name} ({}).", keys.join(", ")));
        }
        let api = Api::new(forebay.clone()).for_development();
        Ok(Self {
            takes_anonymous: api.takes_anonymous(),
            router: api.into_router(),
            mistake: None,
            seen: forebay.settings().text().into(),
            replaced: CancellationToken::new(),
            forebay,
        })
    }

    /// A run that ends with these settings, or it would apply them to requests sent after a save.
    pub fn run_within(&self, time: Duration) -> RunOptions {
        RunOptions::within(time).stopped_by(self.replaced.clone())
    }
}

impl Live {
    pub fn new(path: PathBuf, forebay: Forebay, stores: LocalStores) -> Result<Self> {
        Ok(Self { path, current: Mutex::new(Current::new(forebay, &stores)?), stores })
    }

    /// Reads the file each time, so that what follows a save never meets the old settings.
    pub fn current(&self) -> Current {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(text) =
            std::fs::read_to_string(&self.path).ok().filter(|text| *text != current.seen)
        {
            let settings = Settings::parse(&self.path.display().to_string(), &text)
                .map_err(anyhow::Error::from);
            match settings.and_then(|settings| {
                Current::new(current.forebay.clone().with_settings(settings), &self.stores)
            }) {
                Ok(reloaded) => {
                    warn("The settings are reloaded.");
                    current.replaced.cancel();
                    *current = reloaded;
                }
                Err(error) => {
                    warn(&format!("The last valid settings stay in use: {error:#}"));
                    (current.seen, current.mistake) = (text, Some(format!("{error:#}")));
                }
            }
        }
        current.clone()
    }
}
