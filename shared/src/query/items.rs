//! Lists a dataset's items a page at a time, and describes the dataset for the console's forms.

use forebay_format::{
    map::{ItemKey, KeyText, key_text},
    model::ids::{DatasetName, SenderName},
    read::SnapshotScope,
};
use futures::FutureExt;
use serde_json::value::RawValue;

use super::budget::{KeyError, Queries, QueryFuture};
use crate::store::StoreError;

const ITEMS_PER_PAGE: u16 = 50;
/// The number of items that each successive call for a page examines. The later calls are needed
/// only if the table also holds items of other writers.
const CALL_LIMITS: [u16; 6] = [ITEMS_PER_PAGE + 1, 200, 1000, 1000, 1000, 1000];

/// What a form needs to know of a dataset.
pub struct DatasetForm {
    /// The names of the kinds of item. This is empty if the dataset lists none.
    pub kinds: Vec<String>,
    /// The name under which a kind is given beside the fields of a key.
    pub name_for_kind: String,
    /// The names of the key attributes of every kind.
    pub keys: Vec<String>,
    /// The fields from which the keys of every kind are built.
    pub key_fields: Vec<String>,
    /// The fields from which a snapshot's scope is built. This is `None` if the dataset takes no
    /// snapshots.
    pub scope_fields: Option<Vec<String>>,
    pub has_deletes: bool,
    /// The dataset's senders in the settings, followed by the built-in sender.
    pub senders: Vec<SenderName>,
}

#[derive(Default)]
pub struct ItemPage {
    /// The names of the key attributes of the table that was read.
    pub keys: Vec<String>,
    pub items: Vec<ListedItem>,
    pub next: Option<KeyText>,
}

pub struct ListedItem {
    /// This is `None` if the dataset lists no kinds, or if none of them has such a key any more.
    pub kind: Option<String>,
    pub key: KeyText,
    pub json: Box<RawValue>,
}

fn distinct(names: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = std::collections::BTreeSet::new();
    names.filter(|name| seen.insert(name.clone())).collect()
}

impl<'a> Queries<'a> {
    /// Describes a dataset for a form. Returns `None` if the dataset is not in the settings.
    pub fn form(self, name: &DatasetName) -> Option<DatasetForm> {
        let dataset = self.deployment.settings.datasets.get(name)?;
        let schema = &dataset.schema;
        let senders = &self.deployment.settings.senders;
        let own = senders.iter().filter(|sender| sender.datasets.contains(name));

        let environment = &self.deployment.stores.environment;
        let has_tokens = !senders.is_empty() || !environment.token_hashes.is_empty();
        let is_local =
            environment.variable("FOREBAY_URL").is_some_and(|url| url.starts_with("http:"));
        let built_in = if is_local && !has_tokens {
            SenderName::anonymous()
        } else {
            SenderName::default_sender()
        };

        let scope_fields = dataset.snapshot.as_ref().map(|rules| {
            let key_count = if rules.scope == SnapshotScope::Partition { 1 } else { 0 };
            schema.first_kind().key_fields(key_count)
        });
        Some(DatasetForm {
            kinds: schema.all_kinds().filter_map(|kind| kind.name.clone()).collect(),
            name_for_kind: schema.name_for_kind(),
            keys: distinct(
                schema.kinds.iter().flat_map(|kind| &kind.keys).map(|key| key.name.clone()),
            ),
            key_fields: distinct(
                schema.all_kinds().flat_map(|kind| kind.key_fields(kind.keys.len())),
            ),
            scope_fields,
            has_deletes: dataset.remember_deletes.is_some(),
            senders: own.map(|sender| sender.name.clone()).chain([built_in]).collect(),
        })
    }

    /// Returns a page of the items that follow `after`. The items of a `partition` are in the order
    /// of their keys. Without a partition, they are in the table's scan order. Without a
    /// `kind`, the page has every kind in the dataset's first table.
    pub fn items(
        self,
        name: &'a DatasetName,
        kind: Option<&'a str>,
        partition: Option<&'a str>,
        after: Option<KeyText>,
    ) -> QueryFuture<'a, ItemPage> {
        self.read_items(name, kind, partition, after).boxed()
    }

    async fn read_items(
        self,
        name: &DatasetName,
        kind: Option<&str>,
        partition: Option<&str>,
        after: Option<KeyText>,
    ) -> Result<ItemPage, StoreError> {
        let Some(dataset) = self.deployment.settings.datasets.get(name) else {
            return Ok(ItemPage::default());
        };
        let wanted = kind.and_then(|name| dataset.schema.kind_named(name).ok());
        let schema = wanted.unwrap_or(dataset.schema.first_kind());
        let table = self.deployment.stores.tables().of(schema);
        let keys = schema.keys.iter().map(|key| key.name.clone()).collect();
        let mut page = ItemPage { keys, ..ItemPage::default() };
        let given = partition.map(|text| [(schema.keys[0].name.clone(), text.to_owned())]);
        let partition = match given {
            None => None,
            Some(given) => match self.first_keys_of((dataset, schema), &given, 1).await {
                Ok(mut keys) => keys.pop(),
                Err(KeyError::Wrong(_)) => return Ok(page),
                Err(KeyError::Store(error)) => return Err(error),
            },
        };

        let kind_of = |key: &KeyText| {
            let stored = schema.key_from(key).as_ref().map(ItemKey::stored)?;
            dataset.schema.key_from(&stored)?.kind.name.clone()
        };
        page.next = after;
        for limit in CALL_LIMITS {
            let after = page.next.as_ref().and_then(|key| Some(schema.key_from(key)?.values));
            // DynamoDB refuses to start outside the partition.
            let after = after.filter(|keys| {
                partition
                    .as_ref()
                    .is_none_or(|own| key_text(&keys[..1]) == key_text(std::slice::from_ref(own)))
            });
            let (items, next) = table.browse(partition.as_ref(), after.as_deref(), limit).await?;
            let items =
                items.into_iter().map(|(key, json)| ListedItem { kind: kind_of(&key), key, json });
            page.items
                .extend(items.filter(|item| wanted.is_none_or(|kind| kind.name == item.kind)));
            page.next = next;
            let is_full = page.items.len() > ITEMS_PER_PAGE.into();
            if is_full {
                page.items.truncate(ITEMS_PER_PAGE.into());
                page.next = page.items.last().map(|item| item.key.clone());
            }
            if is_full || page.next.is_none() {
                break;
            }
        }
        Ok(page)
    }
}
