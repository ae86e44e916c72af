//! What a landed object asks for.

use std::fmt;

use crate::{
    config::Settings,
    model::ids::DatasetName,
    store::bucket::keys::{INBOX, PayloadKey},
};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Errand {
    Payloads(DatasetName),
    Files(DatasetName),
}

impl Errand {
    /// Nothing for Forebay's own markers, so that no run starts the next. An event's key is
    /// URL-encoded, which leaves the parts that are read here as they are.
    pub fn of(key: &str, settings: &Settings) -> Option<Self> {
        if let Some(path) = key.strip_prefix(INBOX) {
            let dataset = settings.datasets.get(&path.split_once('/')?.0.parse().ok()?)?;
            return dataset.inbox.then(|| Self::Files(dataset.name.clone()));
        }
        let name = PayloadKey::parse(key).filter(|parsed| parsed.pending() == key)?.request.dataset;
        settings.datasets.contains_key(&name).then_some(Self::Payloads(name))
    }
}

/// Its name on the doorbell.
impl fmt::Display for Errand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Payloads(dataset) => write!(f, "payloads:{dataset}"),
            Self::Files(dataset) => write!(f, "files:{dataset}"),
        }
    }
}
