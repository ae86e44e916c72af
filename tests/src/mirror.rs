//! Settings and bodies for the tests of deletes and snapshots.

use forebay_core::{Repair, RepairEffect, RepairKind, Selection, Undo};
use serde_json::{Value, json};

use crate::App;

/// Returns the settings of a dataset that is keyed by `shop` and `sku`. The shop and the version,
/// `rev`, come from the request's parameters.
pub fn catalogue(write: &str, settings: &str) -> String {
    format!(
        "[datasets.d]
        partition_key = {{ name = 'pk', value = '{{shop}}' }}
        sort_key = {{ name = 'sk', value = '{{sku}}' }}
        version = 'rev'
        write = '{write}'
        unknown_fields = 'drop'
        {settings}
        fields.shop = {{ type = 'string', param = 'shop', default = 'north', store = false }}
        fields.rev = {{ type = 'number', param = 'rev', store = false }}
        fields.price = {{ type = 'number', required = true }}
        "
    )
}

pub const DELETES: &str = "delete_when = { field = 'op', in = ['d'] }\n";
pub const SNAPSHOTS: &str = "snapshot = { scope = 'partition', senders = ['default'] }\n";
/// Allows snapshots with no limit on removals. It is for tests of something other than that limit,
/// whose scopes are so small that they lose half of their items or more.
pub const UNGUARDED_SNAPSHOTS: &str =
    "snapshot = { scope = 'partition', senders = ['default'], max_deleted = '100%' }\n";
pub const WRITE_MODES: [&str; 2] = ["replace", "merge"];

/// Builds a JSON array of records from a short notation: `a=1` gives the product `a` a price, `b=x`
/// has an invalid price, `-c` is a delete, and `=1` has no key.
pub fn products(words: &str) -> String {
    let record = |word: &str| match word.split_once('=') {
        Some(("", price)) => json!({"price": price}),
        Some((sku, price)) => json!({"sku": sku, "price": price}),
        None => json!({"sku": &word[1..], "op": "d"}),
    };
    words.split_whitespace().map(record).collect::<Value>().to_string()
}

/// Returns the notation of [`products`] for a range of products that all have the same price.
pub fn many(numbers: std::ops::Range<usize>, price: u8) -> String {
    numbers.map(|number| format!("p{number:05}={price} ")).collect()
}

/// Returns the key fields that identify a product of the shop `north` to `explain` and `reset`.
pub fn sku(sku: &str) -> [(String, String); 1] {
    [("sku".into(), sku.into())]
}

/// Returns a repair of one request.
pub fn repair_of(kind: RepairKind, id: &str) -> Repair {
    Repair::new(kind, Selection { request: Some(id.parse().unwrap()), ..Selection::default() })
}

pub fn as_undo(effect: RepairEffect) -> Undo {
    match effect {
        RepairEffect::Undone(undo) => undo,
        other => panic!("{other:?} is no undo"),
    }
}

impl App {
    /// Previews an undo and confirms it, as an operator does. Asserts that the preview has changed
    /// no item, and has had the counts of the run.
    pub async fn undo(&self, id: &str) -> Undo {
        let before = self.stores.items().await;
        let preview = repair_of(RepairKind::Undo, id).preview(&self.operator).await.unwrap();
        assert_eq!(self.stores.items().await, before);
        let shown = as_undo(preview.effect);
        let done = as_undo(preview.repair.run(&self.operator).await.unwrap());
        let counts = |undo: &Undo| (undo.restored, undo.deleted, undo.uncertain.len(), undo.left);
        assert_eq!(counts(&done), counts(&shown), "{done:?}");
        done
    }

    /// Deletes an item, as the table's owner would.
    pub async fn delete_item(&self, shop: &str, sku: &str) {
        use aws_sdk_dynamodb::types::AttributeValue::S;
        let delete = self.stores.dynamodb.delete_item().table_name("forebay");
        delete.key("pk", S(shop.into())).key("sk", S(sku.into())).send().await.unwrap();
    }
    /// Posts [`products`] as an ordinary request.
    pub async fn send_rows(&self, rev: u32, words: &str) -> String {
        self.post(&format!("d/requests?param.rev={rev}"), &[], products(words)).await.accepted()
    }

    pub async fn send_snapshot(&self, rev: u32, words: &str) -> String {
        let route = format!("d/requests?param.rev={rev}&snapshot=true");
        self.post(&route, &[], products(words)).await.accepted()
    }

    /// Sends and processes an ordinary request, and returns its [`App::outcome`].
    pub async fn apply_rows(&self, rev: u32, words: &str) -> String {
        let id = self.send_rows(rev, words).await;
        self.process().await;
        self.outcome(&id).await
    }

    pub async fn apply_snapshot(&self, rev: u32, words: &str) -> String {
        let id = self.send_snapshot(rev, words).await;
        self.process().await;
        self.outcome(&id).await
    }

    /// Returns the receipt's summary, followed by the number of items that a snapshot removed, and
    /// by the codes of the warnings and the error.
    pub async fn outcome(&self, id: &str) -> String {
        let mut text = self.summary(id).await;
        let receipt = self.receipt(id).await;
        text.extend(
            receipt["snapshot"]["removed"].as_u64().map(|count| format!("; {count} removed")),
        );
        let notes = receipt["warnings"].as_array().into_iter().flatten().chain([&receipt["error"]]);
        text.extend(notes.filter_map(|note| Some(format!("; {}", note["code"].as_str()?))));
        text
    }

    /// Returns the items that have a price, in the notation of [`products`]. An item of a shop
    /// other than `north` starts with the shop's name.
    pub async fn prices(&self) -> String {
        let items = self.stores.items().await;
        let words = items.iter().filter_map(|(key, item)| {
            Some(format!("{}={}", key.trim_start_matches("north/"), item.get("price")?))
        });
        words.collect::<Vec<_>>().join(" ")
    }

    /// Stores an item with a text attribute `other`, as another writer would.
    pub async fn put_foreign(&self, shop: &str, sku: &str) {
        use aws_sdk_dynamodb::types::AttributeValue::S;
        let put = self.stores.dynamodb.put_item().table_name("forebay");
        let put = put.item("pk", S(shop.into())).item("sk", S(sku.into()));
        put.item("other", S("theirs".into())).send().await.unwrap();
    }

    /// Returns the number of rows, including removals, that were sent to the data table since the
    /// calls were last taken.
    pub fn take_writes(&self) -> usize {
        self.faults.take_calls().iter().map(|call| call.rows.len()).sum()
    }
}
