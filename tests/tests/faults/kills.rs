//! Tests that kill the function before and after every store call that a request causes.

use std::collections::BTreeMap;

use aws_sdk_dynamodb::types::AttributeValue::S;
use forebay_tests::{
    App, DATASET, enveloped,
    faults::{Fault, INTERNAL},
    records,
};
use serde_json::Value;

use crate::{Kill, kill_at_every_call, wait, within};

#[derive(Debug, Clone, Copy)]
struct Shape {
    rows: usize,
    envelope_bytes: usize,
    /// The number of spaces after each record.
    padding: usize,
}

/// Call this right after a kill, before a later run can repair what the kill has left.
async fn assert_rows_are_where_the_receipt_says(app: &App, id: &str, body: &str, context: &str) {
    let is_pending = app.stores.keys("pending/d/").await.iter().any(|key| key.contains(id));
    if app.receipt(id).await["status"] == "pending" {
        assert!(is_pending, "{context}: the payload is gone, and was never read");
        return;
    }
    let sent: Vec<Value> = serde_json::from_str(body).unwrap();
    let failed = app.stores.lines("failed/").await;
    let rejected = app.stores.lines("rejected/").await;
    let items = app.stores.items().await;
    let rows = app.rows(id, "waiting,written,superseded,retrying,rejected").await;
    assert_eq!(rows.len(), sent.len(), "{context}");
    for (position, (row, record)) in rows.iter().zip(&sent).enumerate() {
        let holds_it = |line: &Value| line["row"] == position && line["record"] == *record;
        let is_there = match row["state"].as_str().unwrap() {
            "waiting" => is_pending,
            "written" => items.contains_key(&format!("row-{position}/1")),
            "retrying" => failed.iter().any(holds_it),
            "rejected" => rejected.iter().any(holds_it),
            // No two rows share a key, so none is superseded.
            _ => false,
        };
        assert!(is_there, "{context}: this row is not where its receipt says: {row}");
    }
}

/// Takes a request through `receive`, `process` and `retry`, with one kill. Row 1 is invalid, and
/// row 2 fails until the retry. Returns false if there were too few calls to reach the kill.
async fn run_with_kill(shape: Shape, mut kill: Kill) -> bool {
    let Shape { rows, envelope_bytes, padding } = shape;
    let app = App::start(&format!("{DATASET}records = '/rows'")).await;
    let context = format!("{kill:?}");
    app.faults.set(move |call| {
        let failing = call.actor == forebay_tests::faults::Actor::Process;
        kill.on_call().unwrap_or_else(|| {
            call.failing_rows(|row| (failing && row.contains("row-2\"")).then_some(INTERNAL))
        })
    });
    let body = records(0..rows).replace(r#""row-1""#, "null");
    let whole =
        enveloped(&body.replace("},", &format!("}},{}", " ".repeat(padding))), envelope_bytes);
    let post = || app.post("d/requests", &[("idempotency-key", "k")], whole.clone());
    let mut killed = false;
    let id = match app.killable(post()).await {
        Some(reply) => reply.accepted(),
        None => {
            killed = true;
            post().await.accepted()
        }
    };
    if app.killable(app.process()).await.is_none() {
        killed = true;
        assert_rows_are_where_the_receipt_says(&app, &id, &body, &context).await;
        wait(60).await;
        app.process().await;
    }
    killed |= app.killable(app.retry()).await.is_none();
    app.faults.clear();
    assert_rows_are_where_the_receipt_says(&app, &id, &body, &context).await;

    wait(60).await;
    app.retrier.retry(&within(60)).await.unwrap();

    assert_eq!(
        app.summary(&id).await,
        format!("completed_with_errors: {} written, 1 rejected", rows - 1),
        "{context}"
    );
    assert_eq!(app.stores.count("forebay").await, rows - 1, "{context}");
    assert_eq!(
        app.stores.lines("rejected/").await.iter().map(|line| &line["row"]).collect::<Vec<_>>(),
        [1],
        "{context}"
    );
    assert_eq!(app.stores.archived().await.len(), 1, "{context}");
    app.assert_drained().await;

    assert_eq!(
        app.stores.keys("rejected/").await.len(),
        1 + usize::from(envelope_bytes > 0),
        "{context}"
    );
    app.operator.discard(&within(60)).await;
    assert_eq!(app.stores.keys("rejected/").await, [""; 0], "{context}");
    killed
}

async fn kill_everywhere(shape: Shape) {
    kill_at_every_call(30, async |kill| run_with_kill(shape, kill).await).await;
}

#[tokio::test(start_paused = true)]
async fn no_kill_loses_a_row() {
    kill_everywhere(Shape { rows: 8, envelope_bytes: 0, padding: 0 }).await;
}

#[tokio::test(start_paused = true)]
#[ignore = "slow without optimisation"]
async fn no_kill_loses_a_row_of_a_request_of_several_chunks_and_ranges_with_a_shared_envelope() {
    kill_everywhere(Shape { rows: 520, envelope_bytes: 20_000, padding: 8300 }).await;
}

#[tokio::test(start_paused = true)]
async fn no_kill_loses_a_payload_or_a_receipt_of_a_group() {
    kill_at_every_call(15, async |mut kill| {
        let app = App::start(DATASET).await;
        let context = format!("{kill:?}");
        let mut bodies = BTreeMap::new();
        let mut send =
            async |row| bodies.insert(app.send(records([row])).await, records([row]).into_bytes());
        for row in 0..3 {
            send(row).await;
        }
        app.faults.set(move |_| kill.on_call().unwrap_or(Fault::None));
        let was_killed = app.killable(app.process()).await.is_none();
        app.faults.clear();
        send(3).await;
        wait(60).await;
        app.process().await;

        assert_eq!(app.stores.archived().await, bodies, "{context}");
        for id in bodies.keys() {
            assert_eq!(app.summary(id).await, "completed: 1 written", "{context}");
        }
        assert_eq!(app.operator.replay(&within(60)).await.datasets["d"].requests, 4, "{context}");
        was_killed
    })
    .await;
}

/// Runs `process` with the kill, and then without it. Returns false if there were too few calls to
/// reach the kill.
async fn process_twice(app: &App, mut kill: Kill) -> bool {
    app.faults.set(move |_| kill.on_call().unwrap_or(Fault::None));
    let was_killed = app.killable(app.process()).await.is_none();
    app.faults.clear();
    wait(60).await;
    app.process().await;
    was_killed
}

#[tokio::test(start_paused = true)]
async fn no_kill_lets_a_dropped_column_through_or_changes_the_order_of_files() {
    kill_at_every_call(25, async |kill| {
        let context = format!("{kill:?}");
        let app =
            App::start(&format!("{DATASET}inbox = true\nfields.n = {{ type = 'number' }}")).await;
        let dropped = "id,ts\na,1\n";
        for (name, body) in
            [("9", "id,ts,n\na,1,9\n"), ("10", "id,ts,n\na,1,10\n"), ("11", dropped)]
        {
            app.drop_file(&format!("d/default/{name}.csv"), body).await;
        }
        let was_killed = process_twice(&app, kill).await;

        let receipts = app.receipts().await;
        let outcomes =
            receipts.iter().map(|it| format!("{} {}", it.source.as_ref().unwrap(), it.status));
        assert_eq!(
            Vec::from_iter(outcomes),
            ["9.csv completed", "10.csv completed", "11.csv failed"],
            "{context}"
        );
        assert_eq!(app.stores.items().await["a/1"]["n"], 10, "{context}");
        let kept = app.stores.keys("rejected/").await.pop().unwrap();
        assert_eq!(app.stores.object(&kept).await, dropped.as_bytes(), "{context}");
        was_killed
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn no_kill_makes_a_replay_forget_the_items_that_it_has_created() {
    kill_at_every_call(12, async |kill| {
        let context = format!("{kill:?}");
        let mut app =
            App::start(&format!("{DATASET}skip_when = {{ field = 'n', in = [0] }}")).await;
        app.ingest(records(0..1)).await;
        app.change_settings(DATASET);
        app.operator.replay(&within(60)).await;
        let was_killed = process_twice(&app, kill).await;
        assert_eq!(app.stores.count("forebay").await, 1, "{context}");

        let delete = app.stores.dynamodb.delete_item().table_name("forebay");
        delete.key("pk", S("row-0".into())).key("sk", S("1".into())).send().await.unwrap();
        app.operator.replay(&within(60)).await;
        app.process().await;
        assert_eq!(app.stores.count("forebay").await, 0, "{context}");
        was_killed
    })
    .await;
}

#[tokio::test(start_paused = true)]
#[ignore = "slow without optimisation"]
async fn no_kill_makes_a_large_table_lose_what_its_first_pass_has_found() {
    let padding = "x".repeat(70_000);
    let rows = String::from_iter((0..64).map(|row| format!("P{row},1,1,{padding}\n")));
    let body = format!("id,ts,n,note\nP63,1,2,\n{rows}(65 rows)\n");
    kill_at_every_call(15, async |kill| {
        let context = format!("{kill:?}");
        let settings = "unknown_fields = 'drop'\nfields.n = { type = 'number' }";
        let app = App::start(&format!("{DATASET}{settings}")).await;
        let id = app.upload("text/csv", body.clone()).await;
        let was_killed = process_twice(&app, kill).await;
        let rejected = app.rows(&id, "rejected").await;
        let codes = Vec::from_iter(rejected.iter().map(|row| &row["code"]));
        assert_eq!(
            codes,
            ["repeated_key", "possible_footer"],
            "{context}: {}",
            app.receipt(&id).await
        );
        assert_eq!(app.stores.count("forebay").await, 64, "{context}");
        was_killed
    })
    .await;
}
