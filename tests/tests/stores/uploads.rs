//! Tests of uploads, whose bodies go straight to S3.

use std::time::Duration;

use forebay_core::RunOptions;
use forebay_tests::{App, DATASET, Reply, gzip};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::*;

fn describe(body: &[u8], content_type: &str) -> Value {
    json!({
        "sha256": hex::encode(Sha256::digest(body)), "bytes": body.len(),
        "contentType": content_type,
    })
}

/// Asks for an upload URL for the body that `description` describes.
async fn offer(app: &App, headers: &[(&str, &str)], description: Value) -> Reply {
    app.post("d/uploads?param.site=x", headers, description.to_string()).await
}

#[tokio::test(start_paused = true)]
async fn the_url_accepts_only_the_body_that_was_described() {
    let app = App::start(&dataset("", "site = { type = 'string', param = 'site' }")).await;
    let offer = offer(&app, &[], describe(ONE_ROW.as_bytes(), "application/json")).await.json;
    let id = offer["requestId"].as_str().unwrap();
    for other in [ONE_ROW.replace('a', "b"), format!("{ONE_ROW} ")] {
        assert!((400..500).contains(&app.put(&offer, other)));
    }
    assert_nothing_stored(&app).await;
    assert_eq!(app.get(&format!("d/requests/{id}")).await.problem(), (404, "unknown_request"));

    for _first_then_repeated in 0..2 {
        assert_eq!(app.put(&offer, ONE_ROW), 200);
        app.process().await;
        assert_eq!(app.summary(id).await, "completed: 1 written");
    }
    assert_eq!(app.stores.items().await["a/1"]["site"], "x");
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn an_upload_ranks_by_when_its_url_was_issued() {
    let app = App::start(DATASET).await;
    let offer = offer(&app, &[], describe(ONE_ROW.as_bytes(), "application/json")).await.json;
    tokio::time::advance(Duration::from_secs(1)).await;
    app.ingest(r#"{"id":"a","ts":1,"later":true}"#).await;
    assert_eq!(app.put(&offer, ONE_ROW), 200);
    app.process().await;
    assert_eq!(app.summary(offer["requestId"].as_str().unwrap()).await, "completed: 1 superseded");
}

#[tokio::test(start_paused = true)]
async fn an_upload_may_be_gzip() {
    let app = App::start(DATASET).await;
    let id = app.upload("text/csv", gzip(b"id;ts\na;1\nb;2\n")).await;
    app.process().await;
    assert_eq!(app.summary(&id).await, "completed: 2 written");
    assert_eq!(item_keys(&app).await, ["a/1", "b/2"]);
}

#[tokio::test(start_paused = true)]
async fn a_large_upload_resumes_over_short_runs_with_its_late_envelope() {
    let settings = dataset(
        "records = '/rows'\nmax_writes_per_second = 20",
        "batch = { type = 'number', envelope = '/batch' }",
    );
    let app = App::start(&settings).await;
    // The padding makes the body too large to post, and therefore too large to be read in one
    // piece.
    let rows: Vec<_> = (0..520).map(|id| format!(r#"{{"id":{id},"ts":1}}{:9000}"#, "")).collect();
    let id = app
        .upload("application/json", format!(r#"{{"rows":[{}],"batch":7}}"#, rows.join(",")))
        .await;

    let mut written = vec![0];
    while app.receipt(&id).await["status"] != "completed" {
        app.processor.process(&RunOptions::within(Duration::from_secs(20))).await.unwrap();
        let now = app.receipt(&id).await["rows"]["written"].as_u64().unwrap();
        assert!(Some(&now) > written.last(), "a run made no progress after {written:?}");
        written.push(now);
    }
    assert!(written.len() > 2, "{written:?}");
    let items = app.stores.items().await;
    assert_eq!((items.len(), written.last()), (520, Some(&520)));
    assert!(items.values().all(|item| item["batch"] == 7));
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_upload_fails_whole_and_is_kept() {
    for padding in [0, 4_600_000] {
        let app = App::start(DATASET).await;
        let body = format!("{ONE_ROW}{}\n{{broken", " ".repeat(padding));
        let id = app.upload("application/x-ndjson", body.clone()).await;
        let other = post_and_process(&app, &[], r#"{"id":"other","ts":1}"#).await;

        let receipt = app.receipt(&id).await;
        assert_eq!(
            json!([receipt["status"], receipt["error"]["code"]]),
            json!(["failed", "invalid_json"])
        );
        assert!(receipt["error"]["message"].as_str().unwrap().contains("line 2"), "{receipt}");
        assert_eq!(app.summary(&other).await, "completed: 1 written");
        assert_eq!(item_keys(&app).await, ["other/1"]);
        let kept = app.stores.keys("rejected/d/").await;
        assert!(
            kept.len() == 1 && app.stores.object(&kept[0]).await == body.as_bytes(),
            "{kept:?}"
        );
        assert_eq!(app.stores.keys("pending/").await, [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_idempotency_key_returns_the_same_upload_and_refuses_another_charset() {
    let app = App::start(DATASET).await;
    let keyed = async |content_type| {
        offer(&app, &[("idempotency-key", "k")], describe(b"id", content_type)).await
    };
    let first = keyed("text/csv").await;
    let again = keyed("text/csv").await;
    assert_eq!((again.status, &again.json["requestId"]), (201, &first.json["requestId"]));
    assert_refused(
        &keyed("text/csv; charset=cp949").await,
        422,
        "idempotency_key_reused",
        "charset",
    );
}

#[tokio::test(start_paused = true)]
async fn a_wrong_description_gets_no_url() {
    let app = App::start(DATASET).await;
    let with = async |name: &str, value| {
        let mut description = describe(b"x", "text/csv");
        description[name] = value;
        offer(&app, &[], description).await
    };
    for (name, value, status, code, words) in [
        ("sha256", json!("abc"), 400, "invalid_parameter", "64 hex"),
        ("bytes", json!(-1), 400, "invalid_parameter", "`bytes`"),
        ("bytes", json!(0), 400, "empty_body", "`bytes`"),
        ("bytes", json!((1 << 30) + 1), 413, "body_too_large", "1073741824"),
        ("contentType", json!("application/pdf"), 415, "unsupported_media_type", "pdf"),
        ("contentEncoding", json!("br"), 415, "unsupported_media_type", "br"),
    ] {
        assert_refused(&with(name, value).await, status, code, words);
    }
    assert_eq!(with("bytes", json!(1 << 30)).await.status, 201);
    assert_nothing_stored(&app).await;
}
