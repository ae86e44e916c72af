//! A dataset's table. Every write to it has a condition on the stored item's tag.

mod batch;
mod description;
mod expressions;
mod fingerprint;
mod key_check;
mod read;
mod reply;
mod send;
mod write;

use aws_sdk_dynamodb::Client;
use forebay_format::{
    map::Item,
    schema::Schema,
    settings::{Dataset, WriteMode},
    value::Value,
};

use super::{
    attributes::{Attributes, attribute},
    clients::Lazy,
};
pub use batch::{BATCH_ROWS, Batch};
pub use description::TableDescription;
pub use expressions::BatchKind;
pub use fingerprint::{Fingerprints, SharedValues};
pub use read::{ScopePage, StoredItem};
pub use reply::{KeyWas, WriteReply};
pub use write::Write;

#[derive(Clone, Copy)]
pub struct DataTable<'a> {
    pub(super) client: &'a Lazy<Client>,
    name: &'a str,
    pub(super) schema: &'a Schema,
    mode: WriteMode,
}

impl<'a> DataTable<'a> {
    pub(super) fn new(client: &'a Lazy<Client>, name: &'a str, dataset: &'a Dataset) -> Self {
        Self { client, name, schema: &dataset.schema, mode: dataset.write }
    }

    pub fn name(&self) -> &'a str {
        self.name
    }

    /// Returns the ordinary write of an item to this table.
    pub fn write_of<'i>(&self, item: &'i Item<'i>) -> Write<'i> {
        Write::of(item, self.mode)
    }

    fn key_attributes(&self, keys: &[Value]) -> Attributes {
        let named = self.schema.keys.iter().zip(keys);
        named.map(|(key, value)| (key.name.clone(), attribute(value))).collect()
    }
}
