//! Tests of payloads that earlier releases stored, including payloads that have an idempotency key,
//! are half written, are unreadable or are archived.

use forebay_core::RunOptions;
use forebay_tests::{App, records};
use serde_json::json;
use tokio::time::{Duration, sleep};

use super::fixture::{MINUTE, column, fixtures};
use crate::support::{CSV, NDJSON, assert_refused, dataset, item_keys, rejections};

const SITE: &str = "site = { type = 'string', param = 'site' }";

#[tokio::test(start_paused = true)]
async fn manifests_say_how_to_read_their_payloads() {
    let recipe = async |app: &mut App| {
        let post = async |site, headers, body: &'static str| {
            app.post(&format!("d/requests?param.site={site}"), headers, body).await.accepted()
        };
        let latin = [("content-type", "text/csv; charset=windows-1252")];
        let requests = vec![
            ("json", post("north", &[], r#"{"old":[{"id":"a","ts":1,"word":"json"}]}"#).await),
            ("lines", post("east", NDJSON, r#"{"id":"b","ts":1,"word":"lines"}"#).await),
            ("csv", post("south", &latin, "id;ts;word\nc;1;é\n").await),
        ];
        app.change_settings(&dataset("records = '/new'", SITE));
        requests
    };
    for fixture in fixtures("manifests", &dataset("records = '/old'", SITE), recipe).await {
        let app = fixture.open().await;

        app.process().await;

        // The last word is the UTF-8 bytes of é, decoded in the charset that the sender named.
        assert_eq!(column(&app, "word").await, json!(["json", "lines", "Ã©"]));
        assert_eq!(column(&app, "site").await, json!(["north", "east", "south"]));
        app.assert_drained().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_stored_idempotency_key_returns_the_same_id_for_a_day() {
    const BODY: &str = "id,ts\na,1\n";
    let post = async |app: &App, site: &str, body: &'static str| {
        let headers = [("idempotency-key", "order-1"), CSV[0]];
        app.post(&format!("d/requests?param.site={site}"), &headers, body).await
    };
    let recipe = async |app: &mut App| {
        let id = post(app, "north", BODY).await.accepted();
        app.process().await;
        vec![("claimed", id)]
    };
    for fixture in fixtures("idempotency", &dataset("", SITE), recipe).await {
        let app = fixture.open().await;
        let id = fixture.id("claimed");

        assert_eq!(post(&app, "north", BODY).await.accepted(), id);
        for (site, body) in [("south", BODY), ("north", "id,ts\nb,1\n")] {
            assert_refused(&post(&app, site, body).await, 422, "idempotency_key_reused", id);
        }

        assert_eq!(app.process().await.datasets["d"].writes_sent, 0);
        assert_eq!(item_keys(&app).await, ["a/1"]);
        app.assert_drained().await;
        sleep(Duration::from_secs(25 * 3600)).await;
        assert_ne!(post(&app, "north", BODY).await.accepted(), id);
    }
}

#[tokio::test(start_paused = true)]
async fn a_half_written_request_of_two_chunks_resumes_with_its_envelope() {
    const ROWS: usize = 520;
    let settings = |cap: &str| {
        let batch = "batch = { type = 'number', envelope = '/batch' }";
        dataset(&format!("records = '/rows'\n{cap}"), batch)
    };
    let recipe = async |app: &mut App| {
        let rows = records(0..ROWS).replace(r#""row-510""#, "null");
        let id = app.send(format!(r#"{{"rows":{rows},"batch":7}}"#)).await;
        app.processor.process(&RunOptions::within(Duration::from_secs(8))).await.unwrap();
        app.change_settings(&settings(""));
        vec![("large", id)]
    };
    for fixture in fixtures("chunks", &settings("max_writes_per_second = 10"), recipe).await {
        let app = fixture.open().await;
        let id = fixture.id("large");
        let before = &fixture.receipt("large")["rows"];
        assert!(before["written"] != 0 && before["waiting"] != 0, "{before}");
        assert_eq!(rejections(&app, id).await, ["510 missing_field id"]);

        let report = app.process().await;

        assert_eq!(report.rows().total, before["waiting"], "only waiting rows are processed");
        assert_eq!(app.summary(id).await, "completed_with_errors: 519 written, 1 rejected");
        assert_eq!(column(&app, "batch").await, json!(vec![7; ROWS - 1]));
        app.assert_drained().await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_payload_is_redriven_and_an_already_redriven_payload_is_read() {
    let recipe = async |app: &mut App| {
        let upload = async |ids| {
            app.upload("application/json", format!(r#"{{"rows":{}}}"#, records(ids))).await
        };
        let kept = upload(0..1).await;
        let redriven = upload(1..3).await;
        app.process().await;
        app.change_settings(&dataset("records = '/rows'", ""));
        let mut run = RunOptions::within(MINUTE);
        run.selection.request = redriven.parse().ok();
        app.operator.redrive(&run).await;
        vec![("kept", kept), ("redriven", redriven)]
    };
    for fixture in fixtures("unreadable", &dataset("records = '/wrong'", ""), recipe).await {
        let app = fixture.open().await;

        app.process().await;
        assert_eq!(app.summary(fixture.id("redriven")).await, "completed: 2 written");
        assert_eq!(app.summary(fixture.id("kept")).await, "failed");
        assert_eq!(app.stores.keys("rejected/").await.len(), 1);

        app.operator.redrive(&RunOptions::within(MINUTE)).await;
        app.process().await;
        assert_eq!(app.summary(fixture.id("kept")).await, "completed: 1 written");
        assert_eq!(column(&app, "n").await, json!([0, 1, 2]));
        assert_eq!(app.stores.keys("rejected/").await, [""; 0]);
        app.assert_drained().await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_archived_group_is_replayed_except_for_its_cancelled_request() {
    let recipe = async |app: &mut App| {
        app.send(records([0])).await;
        let cancelled = app.send(records([1])).await;
        app.send(records([2])).await;
        app.process().await;
        app.operator.cancel(cancelled.parse().unwrap(), &RunOptions::within(MINUTE)).await.unwrap();
        vec![("cancelled", cancelled)]
    };
    for fixture in fixtures("group", &dataset("", ""), recipe).await {
        let mut app = fixture.open().await;
        assert_eq!(app.stores.keys("archive/").await.len(), 1);
        app.change_settings(&dataset("", "label = { type = 'string', default = 'again' }"));

        app.operator.replay(&RunOptions::within(MINUTE)).await;
        app.process().await;

        assert_eq!(column(&app, "label").await, json!(["again", null, "again"]));
    }
}
