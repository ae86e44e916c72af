//! The settings of a load, wherever they have come from.

use std::{num::NonZeroU32, path::Path, sync::Arc};

use anyhow::{Context, Result, bail};
use forebay_core::{DatasetName, RequestId, SenderName, Settings};
use serde::{Deserialize, Serialize};

use crate::{
    args::LoadArgs,
    draft::{dataset_in, sender_of},
};

#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    pub table: String,
    pub dataset: DatasetName,
    pub sender: SenderName,
    /// This is set if the file is an error file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original: Option<OriginalLoad>,
    /// This is the text of a settings file.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub settings: String,
}

/// The load whose rejected rows an error file holds.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OriginalLoad {
    pub request_id: RequestId,
    pub table_identity: String,
    pub inference_flags: String,
}

/// Returns the flags that shape the inferred settings, as one text. It is empty if there are none.
pub fn inference_flags(args: &LoadArgs) -> String {
    let lists = [("key", &args.keys), ("type", &args.types), ("answer", &args.answers)];
    let pairs = lists.into_iter().flat_map(|(flag, pairs)| {
        pairs.iter().map(move |(name, value)| format!("--{flag} {name}={value}"))
    });
    let write = args.write.map(|mode| format!("--write {mode:?}").to_lowercase());
    let only = args.only.map(|only| format!("--only {only:?}").to_lowercase());
    Vec::from_iter(pairs.chain(write).chain(only)).join(" ")
}

impl Plan {
    pub fn of_config(path: &Path, args: &LoadArgs) -> Result<Self> {
        let settings = Settings::load(path)?;
        let dataset = dataset_in(&settings, args.body.dataset.as_ref())?;
        let name = &dataset.name;
        if dataset.schema.has_deletes() || dataset.snapshot.is_some() {
            bail!(
                "the dataset `{name}` has `delete_when` or `snapshot`, whose order only a \
                 deployment can remember; send the file there with `forebay send`"
            );
        }

        if dataset.schema.one_kind_per_table().len() > 1 {
            bail!(
                "the kinds of `{name}` go to several tables, and a load writes one; send the file to \
                 a deployment with `forebay send`"
            );
        }
        let table = args.table.as_ref().or(dataset.schema.first_kind().table.as_ref());
        Ok(Self {
            table: table.cloned().with_context(|| {
                format!("the dataset `{name}` has no `table`; name one with --table")
            })?,
            dataset: name.clone(),
            sender: sender_of(&settings, name, args.sender.as_ref())?,
            original: None,
            settings: settings.text().into(),
        })
    }

    /// Fails if an error file would go elsewhere than its original, or be read otherwise than the
    /// flags say.
    pub fn check_against_original(&self, args: &LoadArgs, table_identity: &str) -> Result<()> {
        let Some(original) = &self.original else { return Ok(()) };
        if args.table.is_none() && original.table_identity != table_identity {
            bail!(
                "the original went to another table named {}; repeat its --profile, --region or \
                 --endpoint-url, or pass --table if this table is meant",
                self.table
            );
        }
        let flags = inference_flags(args);
        if !flags.is_empty() && flags != original.inference_flags {
            bail!(
                "an error file has its original's keys and types; leave out --key, --type, \
                 --answer, --write and --only, or edit the .toml file beside it"
            );
        }
        Ok(())
    }

    /// Returns the settings without what only a deployment does. Without a `rate`, the dataset keeps
    /// its own cap.
    pub fn settings(&self, rate: Option<NonZeroU32>) -> Result<Settings> {
        let mut settings = Settings::parse("the settings of the load", &self.settings)?;
        dataset_in(&settings, Some(&self.dataset))?;
        let datasets =
            Arc::get_mut(&mut settings.datasets).expect("the settings have just been parsed");
        datasets.retain(|name, _| *name == self.dataset);
        for dataset in datasets.values_mut() {
            dataset.schema.move_to_table(&self.table);
            dataset.max_writes_per_second = rate.or(dataset.max_writes_per_second);
            dataset.inbox = None;
            dataset.expect_every = None;
            dataset.retry_after.clear();
        }
        for sender in &mut settings.senders {
            sender.notify = None;
            sender.max_writes_per_second = None;
            sender.expect_every = None;
        }
        Ok(settings)
    }
}
