//! The tables that datasets write to. Every write has a condition on the stored item.

mod batch;
mod description;
mod expressions;
mod fingerprint;
mod key_check;
mod ranked_item;
mod read;
mod reply;
mod send;
mod tags;
mod write;

use aws_sdk_dynamodb::Client;
use forebay_format::{schema::ItemSchema, value::Value};

use super::{
    attributes::{Attributes, attribute},
    clients::Lazy,
};
pub use batch::{BATCH_ROWS, Batch};
pub use description::TableDescription;
pub use expressions::BatchKind;
pub use fingerprint::{Fingerprints, SharedValues};
pub use ranked_item::{AttributeRanks, RankChanges, RankedItem};
pub use read::{ScopePage, StoredItem};
pub use reply::{KeyWas, WriteReply};
pub use tags::{ListedChild, StoredTag};
pub use write::{Edit, Write};

/// All of a deployment's data tables.
#[derive(Clone, Copy)]
pub struct DataTables<'a> {
    client: &'a Lazy<Client>,
    stack_table: &'a str,
}

/// The table of one kind of item. The dataset's other kinds in that table have the same key
/// attributes and the same tag, so this can read and write their items too.
#[derive(Clone, Copy)]
pub struct DataTable<'a> {
    pub(super) client: &'a Lazy<Client>,
    name: &'a str,
    pub schema: &'a ItemSchema,
}

impl<'a> DataTables<'a> {
    pub(super) fn new(client: &'a Lazy<Client>, stack_table: &'a str) -> Self {
        Self { client, stack_table }
    }

    pub fn of(self, schema: &'a ItemSchema) -> DataTable<'a> {
        let name = schema.table.as_deref().unwrap_or(self.stack_table);
        DataTable { client: self.client, name, schema }
    }
}

impl<'a> DataTable<'a> {
    pub fn name(&self) -> &'a str {
        self.name
    }

    fn key_attributes(&self, keys: &[Value]) -> Attributes {
        let named = self.schema.keys.iter().zip(keys);
        named.map(|(key, value)| (key.name.clone(), attribute(value))).collect()
    }
}
