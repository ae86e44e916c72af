//! Tests that new rows and replays rank correctly against the tags that earlier releases stored.

use forebay_core::RunOptions;
use forebay_tests::App;
use serde_json::{Value, json};

use super::fixture::{MINUTE, Requests, column, fixtures};
use crate::support::dataset;

#[tokio::test(start_paused = true)]
async fn tags_rank_against_new_rows_by_version_and_then_by_arrival() {
    // Each pair has a version that is stored, and a version just below it.
    const VERSIONS: [(&str, &str); 6] = [
        ("-12.5", "-12.51"),
        ("0", "-0.001"),
        ("0.25", "0.249"),
        ("100", "99.9"),
        (r#""2026-03-01""#, r#""2026-02-28""#),
        (r#""2026-03-01T10:00:00.5Z""#, r#""2026-03-01T19:00:00.499+09:00""#),
    ];
    let body = |versions: [&str; 6], from: &str| {
        let row = |(id, rev)| format!(r#"{{"id":{id},"ts":1,"rev":{rev},"from":"{from}"}}"#);
        format!("[{}]", versions.into_iter().enumerate().map(row).collect::<Vec<_>>().join(","))
    };
    let (stored, lower) = (VERSIONS.map(|pair| pair.0), VERSIONS.map(|pair| pair.1));
    let recipe = async |app: &mut App| {
        let id = app.send(body(stored, "release")).await;
        app.process().await;
        vec![("stored", id)]
    };
    for fixture in fixtures("tags", &dataset("version = 'rev'", ""), recipe).await {
        let app = fixture.open().await;

        assert_eq!(app.ingest(body(lower, "today")).await["rows"]["superseded"], 6);
        assert_eq!(column(&app, "from").await, json!(vec!["release"; 6]));

        assert_eq!(app.ingest(body(stored, "today")).await["rows"]["written"], 6);
        assert_eq!(column(&app, "from").await, json!(vec!["today"; 6]));
    }
}

/// Returns settings that store a record's `member` as `score`, and its request's id as `request`.
fn score_from(member: &str) -> String {
    let fields = format!(
        "score = {{ type = 'number', from = '/{member}' }}
request = {{ type = 'string', meta = 'requestId' }}"
    );
    dataset("unknown_fields = 'drop'", &fields)
}

/// Writes three rows with their `first` scores, and then a newer request that replaces the last
/// row.
async fn archive_two_requests(app: &mut App) -> Requests {
    let row = |id: usize, base: usize| -> Value {
        let id = format!("row-{id}");
        json!({"id": id, "ts": 1, "first": base + 1, "second": base + 2, "third": base + 3})
    };
    let original = app.send(json!([row(0, 0), row(1, 10), row(2, 20)]).to_string()).await;
    app.process().await;
    let newer = app.send(row(2, 90).to_string()).await;
    app.process().await;
    app.change_settings(&score_from("second"));
    vec![("original", original), ("newer", newer)]
}

/// Queues a replay of one request, and returns the replay's id.
async fn replay(app: &App, id: &str) -> String {
    let mut run = RunOptions::within(MINUTE);
    run.selection.request = id.parse().ok();
    app.operator.replay(&run).await.datasets["d"].replays[&id.parse().unwrap()].to_string()
}

#[tokio::test(start_paused = true)]
async fn an_archived_payload_is_replayed_and_does_not_overwrite_a_newer_row() {
    for fixture in fixtures("archive", &score_from("first"), archive_two_requests).await {
        let app = fixture.open().await;

        let id = replay(&app, fixture.id("original")).await;
        app.process().await;

        assert_eq!(column(&app, "score").await, json!([2, 12, 91]));
        assert_eq!(app.summary(&id).await, "completed: 2 written, 1 superseded");
        app.assert_drained().await;
    }
}

#[tokio::test(start_paused = true)]
async fn replays_under_way_keep_the_rank_of_their_originals() {
    let recipe = async |app: &mut App| {
        let mut requests = archive_two_requests(app).await;
        app.faults.fail_rows_with(&["row-1"]);
        requests.push(("retrying replay", replay(app, &requests[0].1).await));
        app.process().await;
        requests.push(("pending replay", replay(app, &requests[0].1).await));
        requests
    };
    for fixture in fixtures("replays", &score_from("first"), recipe).await {
        let mut app = fixture.open().await;
        let origins = json!(["original", "original", "newer"].map(|name| fixture.id(name)));

        app.retry().await;
        assert_eq!(column(&app, "score").await, json!([2, 12, 91]));
        assert_eq!(column(&app, "request").await, origins);

        // The first row's tag comes from the release's earlier replay, which the pending replay
        // must beat.
        app.change_settings(&score_from("third"));
        app.process().await;
        assert_eq!(column(&app, "score").await, json!([3, 13, 91]));
        assert_eq!(column(&app, "request").await, origins);

        for name in ["retrying replay", "pending replay"] {
            assert_eq!(app.summary(fixture.id(name)).await, "completed: 2 written, 1 superseded");
        }
        assert_eq!(app.stores.archived().await.len(), 2, "a replay is not archived again");
        app.assert_drained().await;
    }
}
