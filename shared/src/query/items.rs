//! A dataset's items, a page at a time, and what names one.

use forebay_format::{
    map::{KeyText, key_text},
    model::ids::{DatasetName, SenderName},
    read::SnapshotScope,
};
use futures::FutureExt;
use serde_json::value::RawValue;

use super::budget::{Answer, Queries};
use crate::store::StoreError;

const ITEMS_A_PAGE: u16 = 50;
/// The items that each call looks at. Only a table that holds others' items too needs the later ones.
const STRIDES: [u16; 6] = [ITEMS_A_PAGE + 1, 200, 1000, 1000, 1000, 1000];

/// What a form needs to know of a dataset.
pub struct DatasetForm {
    /// The key's attributes.
    pub keys: Vec<String>,
    /// The fields that they are built from.
    pub key_fields: Vec<String>,
    /// Those of a snapshot's scope. Nothing without snapshots.
    pub scope_fields: Option<Vec<String>>,
    pub has_deletes: bool,
    /// Those of the settings, and then the one that is built in.
    pub senders: Vec<SenderName>,
}

#[derive(Default)]
pub struct ItemPage {
    /// Each with its key, as plain JSON.
    pub items: Vec<(KeyText, Box<RawValue>)>,
    pub next: Option<KeyText>,
}

impl<'a> Queries<'a> {
    /// Nothing if it is not in the settings.
    pub fn form(self, name: &DatasetName) -> Option<DatasetForm> {
        let (dataset, senders) =
            (self.deployment.settings.datasets.get(name)?, &self.deployment.settings.senders);
        let (schema, own) =
            (&dataset.schema, senders.iter().filter(|it| it.datasets.contains(name)));
        let has_tokens =
            !senders.is_empty() || !self.deployment.stores.environment.token_hashes.is_empty();
        let is_local = self
            .deployment
            .stores
            .environment
            .variable("FOREBAY_URL")
            .is_some_and(|url| url.starts_with("http:"));
        let built_in = if is_local && !has_tokens {
            SenderName::anonymous()
        } else {
            SenderName::default_sender()
        };
        Some(DatasetForm {
            keys: schema.keys.iter().map(|key| key.name.clone()).collect(),
            key_fields: schema.key_fields(schema.keys.len()),
            scope_fields: dataset
                .snapshot
                .as_ref()
                .map(|rules| schema.key_fields((rules.scope == SnapshotScope::Partition).into())),
            has_deletes: dataset.remember_deletes.is_some(),
            senders: own.map(|sender| sender.name.clone()).chain([built_in]).collect(),
        })
    }

    /// Of one partition in the order of their keys, or of the table in its own order.
    pub fn items(
        self,
        name: &'a DatasetName,
        partition: Option<&'a str>,
        after: Option<KeyText>,
    ) -> Answer<'a, ItemPage> {
        self.read_items(name, partition, after).boxed()
    }

    async fn read_items(
        self,
        name: &DatasetName,
        partition: Option<&str>,
        after: Option<KeyText>,
    ) -> Result<ItemPage, StoreError> {
        let (mut page, Some(dataset)) = (
            ItemPage { next: after, ..ItemPage::default() },
            self.deployment.settings.datasets.get(name),
        ) else {
            return Ok(ItemPage::default());
        };
        let (schema, table) = (&dataset.schema, self.deployment.stores.table(dataset));
        let given = partition.map(|text| [(schema.keys[0].name.clone(), text.to_owned())]);
        let partition = match given.map(|given| schema.keys_of_values(&given, 1)) {
            Some(Err(_)) => return Ok(ItemPage::default()),
            keys => keys.and_then(|keys| keys.ok()?.pop()),
        };
        for stride in STRIDES {
            let after = page.next.as_ref().and_then(|key| schema.keys_from(key));
            // DynamoDB refuses to start outside the partition.
            let after = after.filter(|keys| {
                partition
                    .as_ref()
                    .is_none_or(|own| key_text(&keys[..1]) == key_text(std::slice::from_ref(own)))
            });
            let (items, next) = table.browse(partition.as_ref(), after.as_deref(), stride).await?;
            page.items.extend(items);
            page.next = next;
            let is_full = page.items.len() > ITEMS_A_PAGE.into();
            if is_full {
                page.items.truncate(ITEMS_A_PAGE.into());
                page.next = page.items.last().map(|(key, _)| key.clone());
            }
            if is_full || page.next.is_none() {
                break;
            }
        }
        Ok(page)
    }
}
