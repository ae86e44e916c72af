//! Settings and bodies for the tests of patches.

use aws_sdk_dynamodb::types::AttributeValue::S;
use serde_json::{Value, json};

use crate::{App, TOKEN, token_hash};

/// The tokens of the dataset's senders. The first is that of the sender `default`.
const TOKENS: [&str; 3] = [TOKEN, "token-of-stock", "token-of-prices"];

/// Returns the settings of a dataset with the declared fields `a` to `d`, which keeps undeclared ones. The
/// version, `rev`, comes from the request's parameters.
pub fn patched(settings: &str) -> String {
    let [_, stock, prices] = TOKENS.map(token_hash);
    format!(
        "[senders]
        stock = {{ token_sha256 = ['{stock}'], datasets = ['d'] }}
        prices = {{ token_sha256 = ['{prices}'], datasets = ['d'] }}

        [datasets.d]
        write = 'patch'
        version = 'rev'
        shared_keys = true
        delete_when = {{ field = 'op', in = ['d'] }}
        partition_key = {{ name = 'pk', value = '{{id}}' }}
        sort_key = {{ name = 'sk', value = 'ITEM' }}
        {settings}
        fields.id = {{ type = 'string', store = false }}
        fields.rev = {{ type = 'number', param = 'rev', store = false }}
        fields.a.type = 'integer'
        fields.b.type = 'integer'
        fields.c.type = 'integer'
        fields.d.type = 'integer'
        "
    )
}

/// Builds a JSON array of records from a short notation: `k:abC` sets the attributes `a` and `b` of the
/// item `k` to `rev` and removes `c`, and `-k` is a delete.
pub fn patch_records(rev: u32, words: &str) -> String {
    let record = |word: &str| match word.split_once(':') {
        Some((id, names)) => {
            let member = |name: char| {
                (name.to_lowercase().to_string(), json!(name.is_lowercase().then_some(rev)))
            };
            names.chars().map(member).chain([("id".into(), json!(id))]).collect()
        }
        None => json!({"id": &word[1..], "op": "d"}),
    };
    words.split_whitespace().map(record).collect::<Value>().to_string()
}

impl App {
    /// Posts [`patch_records`] as one of the three senders, which `sender` counts through.
    pub async fn send_patches_as(&self, sender: usize, rev: u32, words: &str) -> String {
        let bearer = format!("Bearer {}", TOKENS[sender % TOKENS.len()]);
        let route = format!("/v1/datasets/d/requests?param.rev={rev}");
        self.call("POST", &route, &[("authorization", &bearer)], patch_records(rev, words))
            .await
            .accepted()
    }

    pub async fn send_patches(&self, rev: u32, words: &str) -> String {
        self.send_patches_as(0, rev, words).await
    }

    /// Sends and processes patches, and returns the request's id.
    pub async fn apply_patches(&self, rev: u32, words: &str) -> String {
        let id = self.send_patches(rev, words).await;
        self.process().await;
        id
    }

    /// Returns each item followed by its attributes, as in `k k.a=2 k.b=1`.
    pub async fn attributes(&self) -> String {
        let mut words = Vec::new();
        for item in self.stores.items().await.into_values() {
            let id = item["pk"].as_str().unwrap();
            let members = item.as_object().unwrap().iter();
            let own = members.filter(|(name, _)| !["pk", "sk"].contains(&name.as_str()));
            let mut own = Vec::from_iter(own.map(|(name, value)| format!("{id}.{name}={value}")));
            own.sort();
            words.extend([id.to_owned()].into_iter().chain(own));
        }
        words.join(" ")
    }

    /// Updates an item as the table's owner does.
    pub async fn update_item(&self, id: &str, expression: &str) {
        let update = self.stores.dynamodb.update_item().table_name("forebay");
        let mut update = update.key("pk", S(id.into())).key("sk", S("ITEM".into()));
        if expression.contains(":theirs") {
            update = update.expression_attribute_values(":theirs", S("theirs".into()));
        }
        update.update_expression(expression).send().await.unwrap();
    }
}
