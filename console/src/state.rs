//! The state that all of the console's handlers share.

use forebay_core::Forebay;

use crate::{browser_lock::BrowserLock, jobs::RepairJobs, trials::Trials};

/// The deployment that the console shows, with its current settings.
pub struct ShownDeployment {
    pub forebay: Forebay,
    /// The error in the saved settings file. This is `None` if the saved settings are in use.
    pub mistake: Option<String>,
    /// A shell command that sends a first request to this deployment.
    pub first_command: String,
}

pub struct Console {
    /// A read-only console offers no repairs, and cannot send records.
    pub read_only: bool,
    pub(crate) name: String,
    pub(crate) subject: Box<dyn Fn() -> ShownDeployment + Send + Sync>,
    pub(crate) lock: Option<BrowserLock>,
    pub(crate) jobs: RepairJobs,
    pub(crate) trials: Trials,
}

impl Console {
    /// Returns a console that admits any browser on this machine. It calls `subject` for each
    /// request, so that it follows changes to the settings.
    pub fn new(name: &str, subject: impl Fn() -> ShownDeployment + Send + Sync + 'static) -> Self {
        Self {
            read_only: false,
            name: name.into(),
            subject: Box::new(subject),
            lock: None,
            jobs: RepairJobs::default(),
            trials: Trials::default(),
        }
    }

    /// Returns an address, and restricts the console to the first browser that opens it.
    pub fn lock(&mut self, port: u16) -> String {
        self.lock.insert(BrowserLock::new(port)).login_url()
    }
}
