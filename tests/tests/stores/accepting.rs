//! Tests of what an accepted POST stores, and that a refused POST stores nothing.

use forebay_tests::{
    App, DATASET,
    faults::{Fault, Store},
    gzip,
};
use serde_json::json;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn accepting_is_one_s3_call_that_stores_the_body_as_sent() {
    let app = App::start(DATASET).await;
    let body = gzip(ONE_ROW.as_bytes());
    let reply = app.post("d/requests", &[], body.clone()).await;
    let (id, calls) = (reply.accepted(), app.faults.take_calls());
    let operations: Vec<_> =
        calls.iter().map(|call| (call.store, call.operation.as_str())).collect();
    assert_eq!(operations, [(Store::Bucket, "PutObject")]);
    assert_eq!(app.stores.keys("pending/d/").await, calls[0].keys);
    assert_eq!(app.stores.object(&calls[0].keys[0]).await, body);
    assert_eq!(reply.json, json!({"requestId": id, "status": "pending"}));
    assert_eq!(reply.headers["location"], format!("/v1/datasets/d/requests/{id}"));
}

#[tokio::test(start_paused = true)]
async fn a_request_is_accepted_and_shown_as_pending_while_dynamodb_is_down() {
    let app = App::start(DATASET).await;
    app.faults
        .set(|call| if call.store == Store::Bucket { Fault::None } else { Fault::ServerError });
    let id = app.post("d/requests", &[("idempotency-key", "k")], ONE_ROW).await.accepted();
    assert_eq!(app.summary(&id).await, "pending");
}

#[tokio::test(start_paused = true)]
async fn a_body_that_s3_fails_to_store_is_not_accepted() {
    let app = App::start(DATASET).await;
    app.faults.set(|_| Fault::ServerError);
    let reply = app.post("d/requests", &[], ONE_ROW).await;
    assert_refused(&reply, 503, "unavailable", "again");
    assert!(reply.headers.contains_key("retry-after"));
}

#[tokio::test(start_paused = true)]
async fn each_bad_body_has_its_own_code_and_stores_nothing() {
    let app = App::start(DATASET).await;
    let cut_short = &gzip(ONE_ROW.as_bytes())[..20];
    let cases: [(&str, &[u8], u16, &str, &str); 15] = [
        ("application/json", b"", 400, "empty_body", "empty"),
        ("text/csv", b"\r\n,,\r\n", 400, "empty_body", "empty"),
        ("application/json", b"[{\"id\":1},\n{id:2}]", 400, "invalid_json", "line 2"),
        ("application/json", b"[{\"id\":1}", 400, "invalid_json", "ends before"),
        ("application/json", b"id,ts\na,1", 400, "invalid_json", "text/csv"),
        ("application/x-ndjson", b"{}\n{}\n{\"n\":nan}\n", 400, "invalid_json", "line 3"),
        ("application/json", "[{\"é\":None}]".as_bytes(), 400, "invalid_json", "at \"None"),
        ("text/csv", b"id,v\n1,\"a\n2,b\n3,\"c\"\n", 400, "invalid_csv", "line 2"),
        ("text/csv", b"id,v\n1,\"a\n", 400, "invalid_csv", "never closed"),
        ("application/json", cut_short, 400, "invalid_gzip", "gzip"),
        ("text/csv", b"id,ts\ncaf\xe9,1\n", 400, "invalid_encoding", "line 2"),
        ("text/csv; charset=klingon", b"id", 415, "unsupported_media_type", "klingon"),
        ("application/xml", b"<a/>", 415, "unsupported_media_type", "application/xml"),
        ("application/json", b"42", 422, "not_records", "object"),
        ("application/json", b"[[1],[2]]", 422, "not_records", "object"),
    ];
    for (content_type, body, status, code, words) in cases {
        for route in ["d/requests", "d/validate"] {
            let headers = [("content-type", content_type), ("idempotency-key", "k")];
            assert_refused(&app.post(route, &headers, body.to_vec()).await, status, code, words);
        }
    }
    assert_nothing_stored(&app).await;
}

#[tokio::test(start_paused = true)]
async fn each_bad_call_has_its_own_code_and_stores_nothing() {
    let app = App::start(&dataset("records = '/rows'", "")).await;
    let body = r#"{"rows":[]}"#;
    for (route, status, code, words) in [
        ("nope/requests", 404, "unknown_dataset", "nope"),
        ("d/nope", 404, "unknown_route", "/openapi.json"),
        ("d/requests/x", 405, "method_not_allowed", "Allow"),
        ("d/requests?param.a=1&param.a=2", 400, "invalid_parameter", "two values"),
        ("d/requests?param.a=%E9", 400, "invalid_parameter", "UTF-8"),
    ] {
        assert_refused(&app.post(route, &[], body).await, status, code, words);
    }
    let brotli = app.post("d/requests", &[("content-encoding", "br")], body).await;
    assert_refused(&brotli, 415, "unsupported_media_type", "gzip");
    for body in [ONE_ROW, "[]", r#"{"rows":{}}"#] {
        assert_refused(&app.post("d/requests", &[], body).await, 422, "not_records", "/rows");
    }
    assert_nothing_stored(&app).await;
}

#[tokio::test(start_paused = true)]
async fn validate_shows_what_processing_then_stores_and_calls_no_store() {
    let fields = "n = { type = 'number' }\nsite = { type = 'string', param = 'site' }";
    let app = App::start(&dataset("", fields)).await;
    let body = r#"[{"id":"a","ts":1,"n":"2.0"},{"id":"b","ts":1,"n":"x"}]"#;
    let validation = app.post("d/validate?param.site=s", &[], body).await.json;
    assert_eq!(app.faults.take_calls().len(), 0);

    let id = app.post("d/requests?param.site=s", &[], body).await.accepted();
    app.process().await;
    let mut rejected = app.rows(&id, "rejected").await.remove(0);
    rejected
        .as_object_mut()
        .unwrap()
        .retain(|name, _| !["state", "record"].contains(&name.as_str()));
    assert_eq!([&rejected["code"], &rejected["field"]], ["wrong_type", "n"]);
    let expected = json!({
        "total": 2, "rejected": 1, "truncated": false,
        "items": [app.stores.items().await["a/1"]],
        "errors": [rejected],
    });
    assert_eq!(validation, expected);
}

#[tokio::test(start_paused = true)]
async fn validate_truncates_its_lists_but_not_its_counts() {
    let app = App::start(DATASET).await;
    let row = json!({"id": "a", "ts": 1, "text": "x".repeat(400_000)});
    let validation = app.post("d/validate", &[], json!([row, row, row, {}]).to_string()).await.json;
    assert_eq!(validation["items"].as_array().unwrap().len(), 2);
    assert_eq!(
        json!([validation["total"], validation["rejected"], validation["truncated"]]),
        json!([4, 1, true])
    );
}
