//! The state that all of the console's handlers share.

use forebay_core::Forebay;

use crate::{browser_lock::BrowserLock, jobs::RepairJobs};

/// The deployment that the console shows, with its current settings.
pub struct ShownDeployment {
    pub forebay: Forebay,
    /// The error in the saved settings file. This is `None` if the saved settings are in use.
    pub mistake: Option<String>,
}

pub struct Console {
    /// A read-only console offers no repairs, and cannot send records.
    pub read_only: bool,
    pub(crate) name: String,
    pub(crate) subject: Box<dyn Fn() -> ShownDeployment + Send + Sync>,
    pub(crate) lock: Option<BrowserLock>,
    pub(crate) jobs: RepairJobs,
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
        }
    }

    /// Returns a path, and restricts the console to the first browser that opens that path.
    pub fn lock(&mut self, port: u16) -> String {
        self.lock.insert(BrowserLock::new(port)).login_path()
    }
}
