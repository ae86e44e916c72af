//! What the tests of everyday files share. Their dataset is keyed by `id` alone.

use bytes::Bytes;
use forebay_tests::App;
use serde_json::{Value, json};

use crate::support::*;

pub fn by_id(settings: &str, fields: &str) -> String {
    dataset(settings, fields).replace("{ts}", "ITEM")
}

/// What became of one body.
pub struct Loaded {
    pub app: App,
    pub id: String,
    /// These are in the order of their keys, and lack those.
    pub items: Value,
    pub receipt: Value,
    pub rejected: Vec<Value>,
    /// This counts the objects under `rejected/`.
    kept: usize,
}

/// Loads a body into new stores.
pub async fn load(settings: &str, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Loaded {
    load_into(&App::start(settings).await, "", headers, body).await
}

/// Loads a body, and checks that `/validate` foretold its receipt.
pub async fn load_into(
    app: &App,
    query: &str,
    headers: &[(&str, &str)],
    body: impl AsRef<[u8]>,
) -> Loaded {
    let body = Bytes::copy_from_slice(body.as_ref());
    let foretold = app.post(&format!("d/validate{query}"), headers, body.clone()).await.json;
    let id = app.post(&format!("d/requests{query}"), headers, body.clone()).await.accepted();
    app.process().await;
    let loaded = Loaded::of(app, id).await;
    let receipt = &loaded.receipt;
    // A dry run does not read the table, and so cannot know whether a snapshot is held.
    if receipt["error"]["code"] != "too_many_deletes" {
        assert_eq!(foretold["error"], receipt["error"], "{body:?}");
    }
    if receipt["error"].is_null() {
        assert_eq!(
            [&foretold["total"], &foretold["rejected"], &foretold["warnings"]],
            [&receipt["rows"]["total"], &receipt["rows"]["rejected"], &receipt["warnings"]],
            "{body:?}"
        );
    }
    loaded
}

impl Loaded {
    pub async fn of(app: &App, id: String) -> Self {
        let items = app.stores.items().await.into_values().map(|mut item| {
            item.as_object_mut().unwrap().retain(|name, _| !["pk", "sk"].contains(&name.as_str()));
            item
        });
        Self {
            items: json!(Vec::from_iter(items)),
            receipt: app.receipt(&id).await,
            rejected: app.rows(&id, "rejected").await,
            kept: app.stores.keys("rejected/").await.iter().filter(|key| key.contains(&id)).count(),
            app: app.clone(),
            id,
        }
    }

    /// One attribute of every item that has it.
    pub fn column(&self, name: &str) -> Value {
        self.items.as_array().unwrap().iter().filter_map(|item| item.get(name).cloned()).collect()
    }

    /// Each as `code count@row`.
    pub fn warned(&self) -> Vec<String> {
        let describe =
            |it: &Value| format!("{} {}@{}", it["code"].as_str().unwrap(), it["count"], it["row"]);
        self.receipt["warnings"].as_array().into_iter().flatten().map(describe).collect()
    }

    /// There is just this warning, and its message has these words.
    #[track_caller]
    pub fn assert_warns(&self, warning: &str, words: &[&str]) {
        assert_eq!(self.warned(), [warning], "{}", self.items);
        assert_says(&self.receipt["warnings"][0]["message"], words);
    }

    /// The request is `completed`, with no warning.
    #[track_caller]
    pub fn assert_passes(&self) -> &Self {
        assert!(
            self.receipt["status"] == "completed" && self.warned().is_empty(),
            "{}\n{:?}\n{}",
            self.receipt,
            self.rejected,
            self.items
        );
        self
    }

    #[track_caller]
    pub fn assert_clean(&self, items: Value) {
        assert_eq!(self.assert_passes().items, items);
    }

    /// Just these rows, each as `line code`, are rejected. The first's message or hint has the words.
    #[track_caller]
    pub fn assert_rejects(&self, rows: &[&str], words: &[&str]) -> &Self {
        let describe = |row: &Value| format!("{} {}", row["line"], row["code"].as_str().unwrap());
        let found = Vec::from_iter(self.rejected.iter().map(describe));
        assert_eq!(found, rows, "{}\n{}", self.receipt, self.items);
        assert_eq!(self.receipt["status"], "completed_with_errors");
        let text = |name: &str| self.rejected[0][name].as_str().unwrap_or_default();
        assert_says(&json!(format!("{} {}", text("message"), text("hint"))), words);
        self
    }

    /// The request has failed with this code, and its body is kept.
    #[track_caller]
    pub fn assert_fails(&self, code: &str, words: &[&str]) -> &Self {
        let receipt = &self.receipt;
        assert!(
            receipt["status"] == "failed" && receipt["error"]["code"] == code && self.kept == 1,
            "{receipt}\n{}",
            self.items
        );
        assert_says(&receipt["error"]["message"], words);
        self
    }

    /// The request was stopped before it wrote to an empty table, and says how to allow it.
    #[track_caller]
    pub fn assert_stopped(&self, code: &str, words: &[&str]) {
        let allow = format!("--allow {code}");
        self.assert_fails(code, &[words, &[&allow, "`ignore_warnings`"]].concat());
        assert_eq!(self.items, json!([]));
    }
}

#[track_caller]
pub fn assert_says(message: &Value, words: &[&str]) {
    let message = message.as_str().unwrap();
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} not all in: {message}");
}
