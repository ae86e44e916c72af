//! What an object that has arrived in the bucket asks for.

use std::fmt;

use forebay_format::{model::ids::DatasetName, settings::Settings};

use crate::store::bucket::keys::{INBOX, PayloadKey};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum WakeUpReason {
    /// The dataset has new payloads under `pending/`.
    Payloads(DatasetName),
    /// The dataset has new files in its inbox.
    Files(DatasetName),
}

impl WakeUpReason {
    /// Returns `None` for Forebay's own timers, so that no run starts the next one. The key in an
    /// event is URL-encoded, but that does not change the parts that are read here.
    pub fn of(key: &str, settings: &Settings) -> Option<Self> {
        if let Some(path) = key.strip_prefix(INBOX) {
            let dataset = settings.datasets.get(&path.split_once('/')?.0.parse().ok()?)?;
            return dataset.inbox.is_some().then(|| Self::Files(dataset.name.clone()));
        }
        let name = PayloadKey::parse(key).filter(|parsed| parsed.pending() == key)?.request.dataset;
        settings.datasets.contains_key(&name).then_some(Self::Payloads(name))
    }
}

/// Writes the name of this reason's count on the wake-up item.
impl fmt::Display for WakeUpReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Payloads(dataset) => write!(f, "payloads:{dataset}"),
            Self::Files(dataset) => write!(f, "files:{dataset}"),
        }
    }
}
