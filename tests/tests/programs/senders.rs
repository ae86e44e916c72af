//! Tests `forebay sender` against `forebay dev`.

use serde_json::{Value, json};

use crate::harness::*;

async fn post(dev: &Dev, token: &Value) -> reqwest::Response {
    let request = http_client().post(format!("{}{REQUESTS}", dev.url));
    request.bearer_auth(token.as_str().unwrap()).body(readings(0..1)).send().await.unwrap()
}

#[tokio::test]
async fn a_back_end_adds_changes_and_revokes_a_sender_with_json() {
    let dev =
        Dev::idle(&settings("").replacen("sort_key", "shared_keys = true\nsort_key", 1)).await;
    let added = dev.forebay("sender add north --dataset readings --set max_writes_per_second=50 --set expect_every=26h --json").await.exits(0).json();
    dev.forebay("sender add NORTH --dataset readings")
        .await
        .exits(1)
        .says("a sender `north` already");
    dev.forebay("sender add south").await.exits(1).says("has no dataset");
    dev.forebay("sender pause south").await.exits(1).says("there is no sender `south`");
    dev.forebay("sender link north --expires soon").await.exits(2).says("like 30m");

    dev.forebay("sender update north --set expect_evry=")
        .await
        .exits(1)
        .says("no setting `expect_evry`");
    dev.forebay("sender pause north").await.exits(0);
    assert_eq!(post(&dev, &added["token"]).await.status(), 202);
    dev.forebay("process").await.exits(0);
    dev.forebay("status").await.says("paused senders have 1 more request");
    dev.forebay("sender resume north").await.exits(0);
    dev.forebay("process").await.says("1 written");
    assert_eq!(dev.forebay("requests --json").await.json().to_string().matches("north").count(), 1);

    dev.forebay("sender update north --set expect_every= --set charset=cp949").await.exits(0);
    let link = dev.forebay("sender link north --json").await.json();
    assert_eq!(link["url"], format!("{}/upload#{}", dev.url, link["token"].as_str().unwrap()));
    let rotated = dev.forebay("sender rotate north --overlap 0s --json").await.json();
    for (token, status) in [(&rotated, 202), (&link, 202), (&added, 401)] {
        assert_eq!(post(&dev, &token["token"]).await.status(), status);
    }

    let listed = dev.forebay("sender list --json").await.json();
    let settings =
        json!({"datasets": ["readings"], "max_writes_per_second": 50, "charset": "cp949"});
    assert_eq!(listed["senders"][0]["settings"], settings);
    assert!(
        listed["senders"][0]["lastArrival"].is_string() && !listed.to_string().contains("sha256")
    );
    dev.forebay("sender revoke north").await.exits(0);
    dev.forebay("sender list north").await.says("revoked");
}
