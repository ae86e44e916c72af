//! The settings file and the environment, checked at start-up.

mod added;
mod changes;
mod children;
mod condition;
mod csv;
mod dataset;
mod environment;
mod error;
mod field;
mod field_type;
mod file;
mod header;
mod inbox;
mod item;
mod key;
mod kinds;
mod literal;
mod map;
mod notify;
mod one_or_many;
mod origins;
mod routing;
mod sender;
mod sharing;
mod signature;
mod snapshot;
mod source;
mod steps;
#[cfg(test)]
mod tests;
mod upload;

use std::{collections::BTreeMap, path::Path, sync::Arc};

use sha2::{Digest, Sha256};

use crate::model::ids::{DatasetName, SenderName};
pub use added::{ADDED_SECRETS_PREFIX, SenderSettings, check_setting_names, set_sender_setting};
pub use changes::Change;
pub use dataset::Dataset;
pub use environment::Environment;
pub use error::SettingsError;
use error::{Mistake, mistake};
pub use file::SecretSource;
pub use inbox::{Inbox, InboxAccess};

pub use notify::Notify;
pub use sender::{Sender, TokenHash, is_published, parse_hash};
pub use snapshot::SnapshotRules;
pub use upload::Column;

/// The contents of `forebay.toml`.
#[derive(Debug, Clone)]
pub struct Settings {
    text: String,
    pub datasets: Arc<BTreeMap<DatasetName, Dataset>>,
    pub senders: Vec<Sender>,
    /// Pages from these origins may call the API from a browser.
    pub allowed_origins: Vec<http::HeaderValue>,
}

impl Settings {
    /// Reads and checks the file at `path`.
    pub fn load(path: &Path) -> Result<Self, SettingsError> {
        let name = path.display().to_string();
        match std::fs::read_to_string(path) {
            Ok(text) => Self::parse(&name, &text),
            Err(source) => Err(SettingsError::Unreadable { path: name, source }),
        }
    }

    /// Checks `text`. Errors name `path` as its file.
    pub fn parse(path: &str, text: &str) -> Result<Self, SettingsError> {
        Self::check(text).map_err(|Mistake(span, message)| SettingsError::Invalid {
            path: path.into(),
            line: 1 + text.bytes().take(span.start).filter(|&byte| byte == b'\n').count(),
            message,
        })
    }

    /// Returns the text of the file.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns a hash of the file. A stored result that has another hash was computed under other
    /// settings.
    pub fn hash(&self) -> String {
        hex::encode(Sha256::digest(&self.text))
    }

    /// Returns the datasets' names, in order.
    pub fn dataset_names(&self) -> impl Iterator<Item = &DatasetName> {
        self.datasets.keys()
    }

    /// Returns the numbers of the lines that have the hash of a token from the documentation. Only
    /// `forebay dev` accepts such a token.
    pub fn lines_with_published_tokens(&self) -> Vec<usize> {
        let hashes = self.senders.iter().flat_map(|sender| &sender.token_hashes);
        let published = Vec::from_iter(hashes.filter(|hash| is_published(hash)).map(hex::encode));
        let has_one = |line: &str| published.iter().any(|hash| line.to_lowercase().contains(hash));
        (1..).zip(self.text.lines()).filter(|(_, line)| has_one(line)).map(|(at, _)| at).collect()
    }

    /// Returns the senders that may send a snapshot of a dataset, apart from the built-in senders.
    pub fn snapshot_senders(&self, dataset: &DatasetName) -> Vec<SenderName> {
        let rules = self.datasets.get(dataset).and_then(|dataset| dataset.snapshot.as_ref());
        let senders = self.senders.iter().filter(|sender| sender.datasets.contains(dataset));
        let names = senders.map(|sender| sender.name.clone());
        names.filter(|name| rules.is_none_or(|rules| rules.allows(name))).collect()
    }

    /// Returns the named sender's settings. This is `None` for a built-in or unknown sender.
    pub fn sender(&self, name: &SenderName) -> Option<&Sender> {
        self.senders.iter().find(|sender| sender.name == *name)
    }

    /// Returns what replacing the `deployed` settings with these would do to stored data. `own_table` is
    /// the name of the stack's data table.
    pub fn changes_from(&self, deployed: &Self, own_table: &str) -> Vec<Change> {
        changes::between(deployed.for_comparison(), self.for_comparison(), own_table)
    }

    fn for_comparison(&self) -> changes::Compared<'_> {
        changes::Compared {
            written: toml::from_str(&self.text).expect("the text has been parsed before"),
            datasets: &self.datasets,
            senders: &self.senders,
        }
    }

    fn check(text: &str) -> Result<Self, Mistake> {
        let file: file::File = toml::from_str(text)
            .map_err(|error| Mistake(error.span().unwrap_or_default(), error.message().into()))?;
        if file.datasets.is_empty() {
            return mistake(0..0, "there is no dataset; add a [datasets.NAME] table with its keys");
        }

        let mut datasets = BTreeMap::new();
        for (name, dataset) in file.datasets {
            let mut dataset = Dataset::check(&name, dataset, &file.senders, text)?;
            for other in datasets.values_mut() {
                sharing::check_datasets(&name, &mut dataset, other)?;
            }
            datasets.insert(name.into_inner(), dataset);
        }

        let mut senders = Vec::new();
        for (name, sender) in file.senders {
            senders.push(Sender::check(name, sender, &datasets, &senders)?);
        }
        for (name, dataset) in &datasets {
            if let Some(rules) = &dataset.snapshot {
                let may_use_dataset = |wanted: &SenderName| {
                    senders
                        .iter()
                        .any(|sender| sender.name == *wanted && sender.datasets.contains(name))
                };
                rules.check_senders(name, may_use_dataset)?;
            }
        }
        let allowed_origins =
            file.allowed_origins.iter().map(origins::check).collect::<Result<_, _>>()?;
        Ok(Self { text: text.into(), datasets: datasets.into(), senders, allowed_origins })
    }
}
