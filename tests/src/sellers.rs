//! Settings and helpers for tests with senders that are added without a deployment.

use std::collections::BTreeMap;

use bytes::Bytes;
use forebay_core::{SenderName, SenderSettings};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{App, Reply, token_hash};

/// A dataset `d` that keeps each sender's items in a partition of its own. It takes [`crate::records`].
pub const MARKET: &str = r#"
[datasets.d]
partition_key = { name = "pk", value = "{seller}" }
sort_key = { name = "sk", value = "{id}" }
fields.seller = { type = "string", meta = "sender" }
"#;

pub const SNAPSHOTS: &str = "snapshot = { scope = 'partition' }\n";

pub fn name(text: &str) -> SenderName {
    text.parse().unwrap()
}

/// Returns the settings of a sender to the dataset `d`, with the members of `more`.
pub fn seller_settings(more: Value) -> SenderSettings {
    let mut settings = SenderSettings::from_iter([("datasets".into(), json!(["d"]))]);
    settings.extend(more.as_object().unwrap().clone());
    settings
}

/// Returns the key of the object that holds a sender.
pub fn shard_of(name: &str) -> String {
    format!("senders/v1/{:02}.json", Sha256::digest(name.to_lowercase())[0] % 64)
}

/// Returns the token that [`stored_senders`] gives a sender.
pub fn known_token(name: &str) -> String {
    format!("fb_{}.{name}", "0".repeat(64))
}

/// Returns the objects, by key, that hold the senders `s0`, `s1` and so on.
pub fn stored_senders(count: usize, settings: &SenderSettings) -> BTreeMap<String, String> {
    let mut shards = BTreeMap::<String, Value>::new();
    for name in (0..count).map(|number| format!("s{number}")) {
        shards.entry(shard_of(&name)).or_insert_with(|| json!({"v": 1}))["senders"][&name] = json!({
            "name": name,
            "settings": settings,
            "tokens": [{"sha256": token_hash(&known_token(&name))}],
            "addedAt": "2026-03-01T00:00:00Z",
        });
    }
    shards.into_iter().map(|(key, content)| (key, content.to_string())).collect()
}

impl App {
    /// Adds a sender to the dataset `d`, and returns its token.
    pub async fn add_seller(&self, seller: &str, more_settings: Value) -> String {
        let (seller, settings) = (name(seller), seller_settings(more_settings));
        self.operator.senders().add(&seller, settings, None, false).await.unwrap().token
    }

    /// Calls a route under `/v1/datasets/` with a token.
    pub async fn call_as(
        &self,
        token: &str,
        method: &str,
        route: &str,
        body: impl Into<Bytes>,
    ) -> Reply {
        let headers = [("authorization", &*format!("Bearer {token}"))];
        self.call(method, &format!("/v1/datasets/{route}"), &headers, body).await
    }

    pub async fn receipt_as(&self, token: &str, id: &str) -> Value {
        let reply =
            self.call_as(token, "GET", &format!("d/requests/{id}?include=paused"), "").await;
        assert_eq!(reply.status, 200, "{}", reply.text);
        reply.json
    }

    /// Counts a sender's items in a table with the keys of [`MARKET`].
    pub async fn items_of(&self, seller: &str) -> usize {
        let prefix = format!("{seller}/");
        self.stores.items().await.keys().filter(|key| key.starts_with(&prefix)).count()
    }

    pub async fn put_object(&self, key: &str, body: impl Into<Bytes>) {
        let call = self.stores.s3.put_object().bucket(self.stores.bucket()).key(key);
        call.body(body.into().into()).send().await.unwrap();
    }
}
