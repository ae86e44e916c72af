//! Helpers that load one file and make assertions about the result.

use bytes::Bytes;
use forebay_tests::App;
use serde_json::{Value, json};

use crate::support::*;

/// Returns the settings of [`dataset`], changed so that `id` is the only field in the key.
pub fn keyed_by_id(settings: &str, fields: &str) -> String {
    dataset(settings, fields).replace("{ts}", "ITEM")
}

/// The result of loading one body.
pub struct Loaded {
    pub app: App,
    pub id: String,
    /// The table's items in key order, without their key attributes.
    pub items: Value,
    pub receipt: Value,
    pub rejected: Vec<Value>,
    /// The number of the request's objects under `rejected/`.
    rejected_objects: usize,
}

/// Loads a body into new stores.
pub async fn load(settings: &str, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Loaded {
    load_into(&App::start(settings).await, "", headers, body).await
}

/// Loads a body into an existing app, and asserts that `/validate` predicted its receipt.
pub async fn load_into(
    app: &App,
    query: &str,
    headers: &[(&str, &str)],
    body: impl AsRef<[u8]>,
) -> Loaded {
    let body = Bytes::copy_from_slice(body.as_ref());
    let predicted = app.post(&format!("d/validate{query}"), headers, body.clone()).await.json;
    let id = app.post(&format!("d/requests{query}"), headers, body.clone()).await.accepted();
    app.process().await;
    let loaded = Loaded::of(app, id).await;
    let receipt = &loaded.receipt;
    // A dry run does not read the table, and so cannot know whether a snapshot is held.
    if receipt["error"]["code"] != "too_many_deletes" {
        assert_eq!(predicted["error"], receipt["error"], "{body:?}");
    }
    if receipt["error"].is_null() {
        assert_eq!(
            [&predicted["total"], &predicted["rejected"], &predicted["warnings"]],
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
            rejected_objects: app
                .stores
                .keys("rejected/")
                .await
                .iter()
                .filter(|key| key.contains(&id))
                .count(),
            app: app.clone(),
            id,
        }
    }

    /// Returns the values of one attribute, from every item that has the attribute.
    pub fn column(&self, name: &str) -> Value {
        self.items.as_array().unwrap().iter().filter_map(|item| item.get(name).cloned()).collect()
    }

    /// Returns each of the receipt's warnings as `code count@row`.
    pub fn warnings(&self) -> Vec<String> {
        let describe = |warning: &Value| {
            format!("{} {}@{}", warning["code"].as_str().unwrap(), warning["count"], warning["row"])
        };
        self.receipt["warnings"].as_array().into_iter().flatten().map(describe).collect()
    }

    /// Asserts that the receipt has only this warning, and that its message contains `words`.
    #[track_caller]
    pub fn assert_warns(&self, warning: &str, words: &[&str]) {
        assert_eq!(self.warnings(), [warning], "{}", self.items);
        assert_says(&self.receipt["warnings"][0]["message"], words);
    }

    /// Asserts that the request is `completed`, with no warning.
    #[track_caller]
    pub fn assert_passes(&self) -> &Self {
        assert!(
            self.receipt["status"] == "completed" && self.warnings().is_empty(),
            "{}\n{:?}\n{}",
            self.receipt,
            self.rejected,
            self.items
        );
        self
    }

    /// Asserts that the request has passed, and that the table holds exactly these items.
    #[track_caller]
    pub fn assert_clean(&self, items: Value) {
        assert_eq!(self.assert_passes().items, items);
    }

    /// Asserts that exactly these rows are rejected, each given as `line code`, and that the first
    /// row's message or hint contains `words`.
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

    /// Asserts that the request has failed with this code, and that its body is kept.
    #[track_caller]
    pub fn assert_fails(&self, code: &str, words: &[&str]) -> &Self {
        let receipt = &self.receipt;
        assert!(
            receipt["status"] == "failed"
                && receipt["error"]["code"] == code
                && self.rejected_objects == 1,
            "{receipt}\n{}",
            self.items
        );
        assert_says(&receipt["error"]["message"], words);
        self
    }

    /// Asserts that a check stopped the request, that the table is still empty, and that the
    /// message says how to override the check.
    #[track_caller]
    pub fn assert_stopped(&self, code: &str, words: &[&str]) {
        let allow = format!("--allow {code}");
        self.assert_fails(code, &[words, &[&allow, "`ignore_warnings`"]].concat());
        assert_eq!(self.items, json!([]));
    }
}

/// Asserts that the message contains every one of `words`.
#[track_caller]
pub fn assert_says(message: &Value, words: &[&str]) {
    let message = message.as_str().unwrap();
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} not all in: {message}");
}
