//! The path of a row: accepted into `pending/`, written or set aside, retried, repaired.
//!
//! A run is one task. Its concurrency is futures polled side by side, so its shared state needs
//! cells rather than locks, and the futures of [`Forebay::process`] and its kin are not `Send`.

mod backlog;
mod commit;
mod drain;
mod filed;
mod large;
mod lease;
pub(crate) mod lookup;
mod overview;
mod pace;
mod plan;
mod process;
pub(crate) mod receive;
mod refile;
mod repair;
mod report;
mod retry;
pub(crate) mod rows;
mod run;
mod settle;
mod shift;
mod small;
mod suspects;
pub(crate) mod workers;
pub(crate) mod write;

use std::sync::Arc;

use aws_config::SdkConfig;

pub use overview::DatasetOverview;
pub use report::{DatasetReport, Progress, RunReport};
pub use run::{Run, Selection};

use crate::{Clock, Environment, Settings, store::Stores};

type Observer = Arc<dyn Fn(&Progress) + Send + Sync>;

/// One deployment: its settings and its stores. Clones share their clients.
#[derive(Clone)]
pub struct Forebay {
    pub(crate) settings: Arc<Settings>,
    pub(crate) stores: Arc<Stores>,
    pub(crate) clock: Clock,
    observer: Option<Observer>,
}

impl Forebay {
    /// Makes no call: each client connects when it is first used.
    pub fn new(settings: Settings, environment: Environment, aws: SdkConfig) -> Self {
        Self {
            settings: Arc::new(settings),
            stores: Arc::new(Stores::new(aws, environment)),
            clock: Clock::default(),
            observer: None,
        }
    }

    /// Uses the settings file, credentials and region that `environment` leads to.
    pub async fn connect(environment: Environment) -> Result<Self, crate::SettingsError> {
        let settings = Settings::load(&environment.settings_path())?;
        let aws = crate::aws_config(|name| environment.variable(name)).await;
        Ok(Self::new(settings, environment, aws))
    }

    /// The settings in use.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The same stores under other settings.
    pub fn with_settings(self, settings: Settings) -> Self {
        Self { settings: Arc::new(settings), ..self }
    }

    /// Tells `observer` of each step that a run commits.
    pub fn with_observer(self, observer: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    #[doc(hidden)]
    pub fn with_clock(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }
}
