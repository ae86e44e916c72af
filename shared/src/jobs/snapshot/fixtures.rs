//! Settings, tags and items for the unit tests of snapshots.

use forebay_format::{
    map::{RequestContext, tag::Tag},
    model::ids::{RequestId, RequestRef},
    read::{BodySummary, Manifest},
    settings::{Dataset, Settings},
};

use crate::store::table::StoredItem;

/// Returns a dataset that is keyed by `id`, with the default `max_deleted` of 20%.
pub fn dataset() -> Dataset {
    let text = "[datasets.d]
        table = 'Products'
        write = 'replace'
        partition_key = { name = 'pk', value = '{id}' }
        snapshot = { scope = 'dataset', senders = ['default'] }
        delete_when = { field = 'op', in = ['d'] }
        fields.price = { type = 'number', required = true }";
    let datasets = Settings::parse("forebay.toml", text).unwrap().datasets;
    std::sync::Arc::into_inner(datasets).unwrap().into_values().next().unwrap()
}

pub fn manifest(dataset: &Dataset) -> Manifest {
    Manifest::of_file(dataset.layout(), None, None)
}

/// Returns ids that sort as their numbers do.
pub fn id(number: u8) -> RequestId {
    format!("019b0000-0000-7000-8000-0000000000{number:02}").parse().unwrap()
}

pub fn context(dataset: &Dataset, sender: &str, request: u8) -> RequestContext {
    let sender = sender.parse().unwrap();
    let request = RequestRef { dataset: dataset.name.clone(), sender, id: id(request) };
    RequestContext::new(request, &manifest(dataset), &BodySummary::default())
}

/// Returns an item that the given row of the given request has written.
pub fn stored(key: &str, request: u8, row: u32) -> StoredItem {
    let tag = Tag::new(&Default::default(), id(request), row, None);
    StoredItem { key: vec![key.into()], tag, content: 0 }
}
