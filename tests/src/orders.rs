//! Settings and bodies for the tests of parents and children.

use serde_json::{Value, json};

use crate::App;

/// Returns the settings of a dataset of orders and their lines, in which several orders share the
/// partition of their shop. The shop and the version, `rev`, come from the request's parameters.
pub fn orders(write: &str, settings: &str) -> String {
    format!(
        "[datasets.d]
        version = 'rev'
        unknown_fields = 'drop'
        {settings}
        fields.shop = {{ type = 'string', param = 'shop', default = 'north', store = false }}
        fields.rev = {{ type = 'number', param = 'rev' }}

        [datasets.d.items.order]
        write = '{write}'
        delete_when = {{ field = 'op', in = ['d'] }}
        partition_key = {{ name = 'pk', value = '{{shop}}' }}
        sort_key = {{ name = 'sk', value = 'ORDER#{{id}}' }}

        [datasets.d.items.line]
        child_of = 'order'
        each = '/lines'
        partition_key = {{ name = 'pk', value = '{{shop}}' }}
        sort_key = {{ name = 'sk', value = 'ORDER#{{order}}#{{sku}}' }}
        fields.order = {{ type = 'string', parent = '/id', store = false }}
        fields.quantity = {{ type = 'integer' }}
        "
    )
}

/// Builds a JSON array of records from a short notation: `a:xy` is the order `a` with the lines `x` and
/// `y`, `a:` has no lines, and `-a` is a delete.
pub fn order_records(words: &str) -> String {
    let record = |word: &str| match word.split_once(':') {
        Some((id, skus)) => {
            json!({"id": id, "lines": skus.chars().map(|sku| json!({"sku": sku})).collect::<Value>()})
        }
        None => json!({"id": &word[1..], "op": "d"}),
    };
    words.split_whitespace().map(record).collect::<Value>().to_string()
}

impl App {
    /// Posts [`order_records`] for the shop `north`.
    pub async fn send_orders(&self, rev: u32, words: &str) -> String {
        self.post(&format!("d/requests?param.rev={rev}"), &[], order_records(words))
            .await
            .accepted()
    }

    /// Sends and processes orders, and returns the request's id.
    pub async fn apply_orders(&self, rev: u32, words: &str) -> String {
        let id = self.send_orders(rev, words).await;
        self.process().await;
        id
    }

    /// Returns a shop's items with their versions, as in `a@2 a#x@2` for an order and its line.
    pub async fn orders_of(&self, shop: &str) -> String {
        let prefix = format!("{shop}/ORDER#");
        let items = self.stores.items().await;
        let words = items.iter().filter_map(|(key, item)| {
            Some(format!("{}@{}", key.strip_prefix(&prefix)?, item.get("rev")?))
        });
        Vec::from_iter(words).join(" ")
    }

    pub async fn orders(&self) -> String {
        self.orders_of("north").await
    }
}
