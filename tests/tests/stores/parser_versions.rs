//! Tests that a payload is always parsed with the parser version and the settings that were in
//! force when it arrived, so that its rows keep their positions.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use forebay_core::RunOptions;
use forebay_tests::App;
use serde_json::{Value, json};

use crate::{loading::*, support::*};

/// Two concatenated CSV files, of which the second starts with a byte order mark.
const JOINED: &str = "\"id\",\"v\"\n\"a\",\"1\"\n\u{feff}\"id\",\"v\"\n\"b\",\"2\"\n";

/// Returns a pending payload's manifest, in the base64 in which S3's metadata holds it.
async fn metadata(app: &App, id: &str) -> String {
    let head = app.stores.s3.head_object().bucket(app.stores.bucket());
    let head = head.key(format!("pending/d/{id}.default")).send().await.unwrap();
    head.metadata.unwrap()["forebay"].clone()
}

/// Returns each item's partition key, with the row position that its tag names.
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

/// Stores a pending CSV payload as release 0.1.0 (parser version 1) or 0.2.0 (version 2) did.
async fn put_with_parser_version(app: &App, version: u8, body: &str) {
    let mut manifest = json!({"v": version, "format": "csv", "keyColumn": "id"});
    if version > 1 {
        manifest["edition"] = version.into();
    }
    let put = app.stores.s3.put_object().bucket(app.stores.bucket());
    let put = put.key(format!("pending/d/{ID}.default")).body(body.as_bytes().to_vec().into());
    put.metadata("forebay", BASE64_STANDARD.encode(manifest.to_string())).send().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_payload_from_an_earlier_release_that_fails_a_check_is_kept() {
    for version in [1, 2] {
        let app = App::start(&keyed_by_id("", "")).await;
        put_with_parser_version(&app, version, "id,name\n1,\"Big pipe\n2,Hose\n3,Tube 5\"").await;
        app.process().await;
        Loaded::of(&app, ID.into()).await.assert_stopped("quoted_rows", &[]);

        // These parser versions give the second `sep=` line a position, so the rows after it must
        // keep theirs.
        let app = App::start(&keyed_by_id("", "")).await;
        put_with_parser_version(&app, version, "sep=;\nid;n\nA;1\nsep=;\nid;n\nB;2\n").await;
        app.process().await;
        assert_eq!(positions(&app).await, [("A".into(), 0), ("B".into(), 2)]);
        Loaded::of(&app, ID.into()).await.assert_rejects(&["4 possible_footer"], &[]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_payload_of_parser_version_1_keeps_its_row_positions_even_in_a_replay() {
    for (body, row_of_b) in
        [(JOINED, 2), ("id,v\na,1\nID,V\nb,2\n", 2), ("id,v\na,1\nv,id\nb,2\n", 2)]
    {
        let app =
            App::start(&keyed_by_id("ignore_warnings = ['header_unsure', 'suspicious_key']", ""))
                .await;
        put_with_parser_version(&app, 1, body).await;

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
        App::start(&keyed_by_id("ignore_warnings = ['mixed_formats']", "n = { type = 'number' }"))
            .await;
    put_with_parser_version(&app, 2, "sep=;\nid;n\nA;1.234\nsep=;\nid;n\nB;2\n").await;
    app.process().await;
    app.change_settings(&keyed_by_id("", "n = { type = 'number' }"));
    app.operator.replay(&all_requests()).await;
    assert_eq!(app.process().await.datasets["d"].failed_requests, 1);

    let mut run = only_request(&app.receipts().await[1].request_id.to_string());
    run.allowed.push("mixed_formats".parse().unwrap());
    app.operator.redrive(&run).await;
    assert_eq!(app.process().await.rows().written, 2);
    assert_eq!(positions(&app).await, [("A".into(), 0), ("B".into(), 2)]);
}

#[tokio::test(start_paused = true)]
async fn a_payload_is_parsed_with_the_settings_of_its_arrival_even_after_they_change() {
    let mut app =
        App::start(&keyed_by_id("csv = { header_line = 2, skip_last_rows = 1 }", "")).await;
    let id = app.post("d/requests", CSV, "by,id\nid,v\na,1\n(1 row)\n").await.accepted();
    app.change_settings(&keyed_by_id("csv.delimiter = ';'", ""));
    app.process().await;
    assert_eq!(app.summary(&id).await, "completed: 1 written");
    replay(&app).await;
    assert_eq!(positions(&app).await, [("a".into(), 0)]);
}

#[tokio::test(start_paused = true)]
async fn a_redriven_upload_is_parsed_with_the_corrected_settings() {
    let mut app = App::start(&keyed_by_id("", "")).await;
    let id = app.upload("text/csv", "id,v\na,\"5\nb,6\n").await;
    app.process().await;
    assert_says(&app.receipt(&id).await["error"]["message"], &["line 2", "`csv.quote`"]);
    app.change_settings(&keyed_by_id("csv.quote = ''", ""));
    app.operator.redrive(&RunOptions::within(Duration::from_secs(60))).await;
    app.process().await;
    assert_eq!(app.summary(&id).await, "completed: 2 written");
}

#[tokio::test(start_paused = true)]
async fn a_new_manifest_has_a_version_that_releases_without_the_checks_refuse() {
    let app = App::start(&keyed_by_id("", "")).await;
    let id = app.post("d/requests", CSV, "id\na").await.accepted();
    let manifest = BASE64_STANDARD.decode(metadata(&app, &id).await).unwrap();
    let manifest: Value = serde_json::from_slice(&manifest).unwrap();
    assert_eq!(json!([manifest["v"], manifest["edition"]]), json!([3, 3]));
}

#[tokio::test(start_paused = true)]
async fn the_largest_manifest_leaves_room_in_s3s_metadata() {
    // The number of bytes to leave for `replayOf`, which a replay adds, and for `waivers`.
    const REPLAY_BYTES: usize = 130;
    let csv = "csv = { delimiter = \"\\u0001\", quote = \"\\u0002\", escape = 'backslash', \
        header_line = 4000000000, skip_last_rows = 4000000000 }";
    let column = "\\\"".repeat(64);
    let alias = "a".repeat(124);
    let snapshot = "snapshot = { scope = 'dataset', senders = ['default'] }";
    let fields = format!(
        "id = {{ type = 'string', from = [\"/{column}\", '/{alias}'] }}\n\
         h = {{ type = 'string', header = 'h' }}"
    );
    let app = App::start(&keyed_by_id(&format!("{csv}\n{snapshot}"), &fields)).await;
    let description = json!({
        "sha256": "0".repeat(64), "bytes": 1, "contentType": "text/csv; charset=x-mac-cyrillic",
    });
    let route = format!("d/uploads?snapshot=true&param.p={}", "x".repeat(783));
    let offer = app.post(&route, &[("h", "x")], description.to_string()).await.json;
    let bytes = offer["headers"]["x-amz-meta-forebay"].as_str().unwrap().len();
    assert!((1700..2000 - REPLAY_BYTES).contains(&bytes), "{bytes}");
}
