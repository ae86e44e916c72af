//! Tests that today's code reads what earlier releases stored, byte for byte.
//!
//! Every later release must read the same data, so add cases and never edit one. The cases in the
//! submodules were recorded by the releases themselves, as `tests/released/README.md` describes.

mod control;
mod fixture;
mod mirror;
mod payloads;
mod queued_work;
mod ranks;
mod set_aside;

use aws_sdk_dynamodb::types::AttributeValue::{N, S};
use base64::{Engine, prelude::BASE64_STANDARD};
use forebay_core::Clock;
use forebay_tests::{App, DATASET};
use serde_json::json;

/// The id of a request that has a row under `failed/`.
const RETRYING: &str = "019ca90e-2f01-7a3c-8d21-6f0b5c1e9a47";
const PENDING: &str = "019ca90e-2f02-7a3c-8d21-6f0b5c1e9a47";

async fn put(app: &App, key: &str, manifest: &str, body: &str) {
    let call = app.stores.s3.put_object().bucket(app.stores.bucket()).key(key);
    call.metadata("forebay", BASE64_STANDARD.encode(manifest))
        .body(body.as_bytes().to_vec().into())
        .send()
        .await
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn data_in_format_version_1_is_read() {
    let settings =
        format!("{DATASET}version = 'rev'\nfields.site = {{ type = 'string', param = 'site' }}");
    let app =
        App::start_with(&settings, &[], Clock::simulated("2026-03-02T00:00:00Z".parse().unwrap()))
            .await;
    let manifest =
        r#"{"v":1,"format":"csv","charset":"UTF-8","keyColumn":"id","params":{"site":"north"}}"#;
    put(&app, &format!("pending/d/{PENDING}.default"), manifest, "id,ts,rev\na,1,9\nb,1,1\n").await;
    put(&app, "pending/d.retry-v1.1772380800001", "", "").await;

    let failed =
        format!("failed/d/2026-03-01/default/{RETRYING}/0000000-1-1772362841020-1e8da5.jsonl");
    let line = format!(
        concat!(
            r#"{{"v":1,"requestId":"{}","row":1,"record":{{"id":"c","ts":1,"rev":2}},"#,
            r#""error":{{"code":"write_failed","field":null,"message":"m"}},"attempts":0,"#,
            r#""lastTriedAt":"2026-03-01T11:00:41.02Z","format":"json","#,
            r#""params":{{"site":"south"}}}}"#,
        ),
        RETRYING
    );
    put(&app, &failed, "", &line).await;
    let chunk = format!(
        concat!(
            r#"{{"v":1,"commit":7,"updatedAt":1772362841020,"total":2,"take":0,"rows":"wf","#,
            r#""objects":[{{"key":"{}","rows":[1,1],"codes":{{"write_failed":1}}}}]}}"#,
        ),
        failed
    );
    let item = |table, pk: &str, sk: &str| {
        app.stores
            .dynamodb
            .put_item()
            .table_name(table)
            .item("pk", S(pk.into()))
            .item("sk", S(sk.into()))
    };
    item("forebay-state", "requests#d#default", RETRYING)
        .item("revision", N("1".into()))
        .item("chunk", S(chunk))
        .send()
        .await
        .unwrap();
    item("forebay", "a", "1")
        .item("_forebay_d", S(format!("1#p5011#{RETRYING}#000000000#0")))
        .send()
        .await
        .unwrap();

    app.process().await;

    assert_eq!(app.summary(RETRYING).await, "completed: 2 written");
    assert_eq!(
        app.summary(PENDING).await,
        "completed: 1 written, 1 superseded",
        "the stored tag has version 10"
    );
    let items = app.stores.items().await;
    assert_eq!((&items["b/1"]["site"], &items["c/1"]["site"]), (&json!("north"), &json!("south")));
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn a_payload_from_a_later_release_is_kept_and_reported() {
    let app = App::start(DATASET).await;
    put(&app, &format!("pending/d/{PENDING}.default"), r#"{"v":999,"format":"json"}"#, "[]").await;

    assert!(app.process().await.datasets["d"].problems[0].contains("later release"));
    assert_eq!(app.stores.keys("").await.len(), 1);
}

#[tokio::test]
async fn the_retry_timer_of_a_removed_dataset_is_kept_and_is_no_problem_for_a_scheduled_run() {
    let app = App::start(DATASET).await;
    put(&app, "pending/removed.retry-v1.1772362841020", "", "").await;

    assert!(app.process().await.datasets.is_empty());
    assert_eq!(app.stores.keys("").await.len(), 1);
}
