//! A payload is read by the rules and the settings of its arrival, so its rows keep their positions.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use forebay_core::RunOptions;
use forebay_tests::App;
use serde_json::{Value, json};

use crate::{files::*, support::*};

const JOINED: &str = "\"id\",\"v\"\n\"a\",\"1\"\n\u{feff}\"id\",\"v\"\n\"b\",\"2\"\n";

async fn metadata(app: &App, id: &str) -> String {
    let head = app.stores.s3.head_object().bucket(app.stores.bucket());
    let head = head.key(format!("pending/d/{id}.default")).send().await.unwrap();
    head.metadata.unwrap()["forebay"].clone()
}

/// Each item's key, and the row that its tag names.
async fn positions(app: &App) -> Vec<(String, u32)> {
    let items = app.stores.scan(&app.stores.variables["FOREBAY_TABLE"]).await;
    let mut positions = Vec::from_iter(items.iter().map(|item| {
        let row = item["_forebay_d"].as_s().unwrap().split('#').nth(3).unwrap();
        (item["pk"].as_s().unwrap().clone(), row.parse().unwrap())
    }));
    positions.sort();
    positions
}

async fn replay(app: &App) {
    let replayed = app.operator.replay(&RunOptions::within(Duration::from_secs(60))).await;
    assert_eq!(replayed.datasets["d"].requests, 1);
    assert_eq!(app.process().await.rows().superseded, 0);
}

const ID: &str = "019ca90e-2f02-7a3c-8d21-6f0b5c1e9a47";

/// Stores a pending table as release 0.1.0 or 0.2.0 did.
async fn put_as_of_edition(app: &App, edition: u8, body: &str) {
    let mut manifest = json!({"v": edition, "format": "csv", "keyColumn": "id"});
    if edition > 1 {
        manifest["edition"] = edition.into();
    }
    let put = app.stores.s3.put_object().bucket(app.stores.bucket());
    let put = put.key(format!("pending/d/{ID}.default")).body(body.as_bytes().to_vec().into());
    put.metadata("forebay", BASE64_STANDARD.encode(manifest.to_string())).send().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_doubtful_payload_that_an_earlier_release_accepted_is_kept() {
    for edition in [1, 2] {
        let app = App::start(&by_id("", "")).await;
        put_as_of_edition(&app, edition, "id,name\n1,\"Big pipe\n2,Hose\n3,Tube 5\"").await;
        app.process().await;
        Loaded::of(&app, ID.into()).await.assert_stopped("quoted_rows", &[]);

        // Its second `sep=` line had a position, and keeps it.
        let app = App::start(&by_id("", "")).await;
        put_as_of_edition(&app, edition, "sep=;\nid;n\nA;1\nsep=;\nid;n\nB;2\n").await;
        app.process().await;
        assert_eq!(positions(&app).await, [("A".into(), 0), ("B".into(), 2)]);
        Loaded::of(&app, ID.into()).await.assert_rejects(&["4 possible_footer"], &[]);
    }
}

#[tokio::test(start_paused = true)]
async fn what_the_first_edition_accepted_keeps_its_positions_also_in_a_replay() {
    for (body, row_of_b) in
        [(JOINED, 2), ("id,v\na,1\nID,V\nb,2\n", 2), ("id,v\na,1\nv,id\nb,2\n", 2)]
    {
        let app =
            App::start(&by_id("ignore_warnings = ['header_unsure', 'suspicious_key']", "")).await;
        put_as_of_edition(&app, 1, body).await;

        assert_eq!(app.process().await.rows().written, 3, "{body}");
        let first = positions(&app).await;
        assert!(first.contains(&("b".into(), row_of_b)), "{first:?}");
        replay(&app).await;
        assert_eq!(positions(&app).await, first);
    }
}

#[tokio::test(start_paused = true)]
async fn a_replay_that_is_stopped_and_redriven_keeps_its_positions() {
    let mut app =
        App::start(&by_id("ignore_warnings = ['mixed_formats']", "n = { type = 'number' }")).await;
    put_as_of_edition(&app, 2, "sep=;\nid;n\nA;1.234\nsep=;\nid;n\nB;2\n").await;
    app.process().await;
    app.change_settings(&by_id("", "n = { type = 'number' }"));
    app.operator.replay(&everything()).await;
    assert_eq!(app.process().await.datasets["d"].failed_requests, 1);

    let mut run = only(&app.receipts().await[1].request_id.to_string());
    run.allowed.push("mixed_formats".parse().unwrap());
    app.operator.redrive(&run).await;
    assert_eq!(app.process().await.rows().written, 2);
    assert_eq!(positions(&app).await, [("A".into(), 0), ("B".into(), 2)]);
}

#[tokio::test(start_paused = true)]
async fn the_settings_of_arrival_hold_after_they_change() {
    let mut app = App::start(&by_id("csv = { header_line = 2, skip_last_rows = 1 }", "")).await;
    let id = app.post("d/requests", CSV, "by,id\nid,v\na,1\n(1 row)\n").await.accepted();
    app.change_settings(&by_id("csv.delimiter = ';'", ""));
    app.process().await;
    assert_eq!(app.summary(&id).await, "completed: 1 written");
    replay(&app).await;
    assert_eq!(positions(&app).await, [("a".into(), 0)]);
}

#[tokio::test(start_paused = true)]
async fn a_redriven_upload_takes_the_settings_that_can_read_it() {
    let mut app = App::start(&by_id("", "")).await;
    let id = app.upload("text/csv", "id,v\na,\"5\nb,6\n").await;
    app.process().await;
    assert_says(&app.receipt(&id).await["error"]["message"], &["line 2", "`csv.quote`"]);
    app.change_settings(&by_id("csv.quote = ''", ""));
    app.operator.redrive(&RunOptions::within(Duration::from_secs(60))).await;
    app.process().await;
    assert_eq!(app.summary(&id).await, "completed: 2 written");
}

#[tokio::test(start_paused = true)]
async fn a_payload_is_closed_to_the_releases_that_would_not_check_it() {
    let app = App::start(&by_id("", "")).await;
    let id = app.post("d/requests", CSV, "id\na").await.accepted();
    let manifest = BASE64_STANDARD.decode(metadata(&app, &id).await).unwrap();
    let manifest: Value = serde_json::from_slice(&manifest).unwrap();
    assert_eq!(json!([manifest["v"], manifest["edition"]]), json!([3, 3]));
}

#[tokio::test(start_paused = true)]
async fn the_largest_manifest_leaves_room_in_s3s_metadata() {
    // A replay's `replayOf`, and `waivers`.
    const REPLAY_BYTES: usize = 130;
    let csv = "csv = { delimiter = \"\\u0001\", quote = \"\\u0002\", escape = 'backslash', \
        header_line = 4000000000, skip_last_rows = 4000000000 }";
    let column = "\\\"".repeat(64);
    let (alias, snapshot) =
        ("a".repeat(124), "snapshot = { scope = 'dataset', senders = ['default'] }");
    let fields = format!(
        "id = {{ type = 'string', from = [\"/{column}\", '/{alias}'] }}\nh = {{ type = 'string', header = 'h' }}"
    );
    let app = App::start(&by_id(&format!("{csv}\n{snapshot}"), &fields)).await;
    let description = json!({"sha256": "0".repeat(64), "bytes": 1, "contentType": "text/csv; charset=x-mac-cyrillic"});
    let route = format!("d/uploads?snapshot=true&param.p={}", "x".repeat(783));
    let offer = app.post(&route, &[("h", "x")], description.to_string()).await.json;
    let bytes = offer["headers"]["x-amz-meta-forebay"].as_str().unwrap().len();
    assert!((1700..2000 - REPLAY_BYTES).contains(&bytes), "{bytes}");
}
