//! Tests of receipts, of the rows that they list, and of the list of requests.

use std::time::Duration;

use forebay_tests::{App, DATASET, records};
use serde_json::{Value, json};

use crate::support::*;

/// Returns one member of each entry of a list, from all of the list's pages.
async fn paged(app: &App, route: &str, list: &str, member: &str) -> Vec<Value> {
    let (mut all, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(from) = cursor {
        let page = app.get(&format!("{route}&cursor={from}")).await;
        all.extend(
            page.json[list].as_array().expect(&page.text).iter().map(|entry| entry[member].clone()),
        );
        cursor = page.json["next"].as_str().map(Into::into);
    }
    all
}

#[tokio::test(start_paused = true)]
async fn a_receipt_has_no_rows_until_its_request_is_read() {
    let app = App::start(DATASET).await;
    let id = app.send(format!("[{ONE_ROW},{ONE_ROW},{{}}]")).await;
    let mut receipt = app.receipt(&id).await;
    let pending = json!({
        "requestId": id, "dataset": "d", "sender": "default", "status": "pending",
        "receivedAt": receipt["receivedAt"],
    });
    assert_eq!(receipt, pending);

    app.process().await;
    receipt = app.receipt(&id).await;
    let rows = json!({
        "total": 3, "waiting": 0, "written": 1, "superseded": 1, "retrying": 0, "rejected": 1,
    });
    assert_eq!((&receipt["status"], &receipt["rows"]), (&json!("completed_with_errors"), &rows));
    assert!(receipt["finishedAt"].as_str() > receipt["receivedAt"].as_str());
}

#[tokio::test(start_paused = true)]
async fn rows_of_any_state_page_across_chunks() {
    let app = App::start(DATASET).await;
    // Most of the rows are rejected, so the test needs few writes.
    let row = |row| match row {
        3 | 1001 => json!({"id": "twice", "ts": 1}),
        499 | 500 => json!({"id": format!("fails-{row}"), "ts": 1}),
        700 => json!({"id": "once", "ts": 1}),
        _ => json!({"position": row}),
    };
    app.faults.fail_rows_with(&["fails"]);
    let id = post_and_process(&app, &[], Value::from_iter((0..1003).map(row)).to_string()).await;
    let rows = async |query, member| {
        paged(&app, &format!("d/requests/{id}/rows?{query}"), "rows", member).await
    };

    assert_eq!(rows("state=retrying&limit=1", "row").await, [499, 500]);
    assert_eq!(rows("state=retrying", "code").await, ["write_failed"; 2]);
    assert_eq!(rows("state=written,superseded&limit=2", "row").await, [3, 700, 1001]);
    assert_eq!(rows("state=waiting", "row").await, [0; 0]);
    let set_aside = (0..1003).filter(|row| ![3, 700, 1001].contains(row));
    assert_eq!(rows("limit=333", "record").await, set_aside.map(row).collect::<Vec<_>>());
}

#[tokio::test(start_paused = true)]
async fn the_listing_is_newest_first_and_takes_since_status_and_cursor() {
    let app = App::start(DATASET).await;
    let (mut ids, mut times) = (Vec::new(), Vec::new());
    for (index, body) in [records(0..1), "{}".into(), records(1..2), records(2..3), records(3..4)]
        .into_iter()
        .enumerate()
    {
        tokio::time::advance(Duration::from_secs(60)).await;
        ids.push(if index < 3 {
            post_and_process(&app, &[], body).await
        } else {
            app.send(body).await
        });
        times.push(app.receipt(&ids[index]).await["receivedAt"].as_str().unwrap().to_owned());
    }
    for (query, expected) in [
        ("limit=100", &[4, 3, 2, 1, 0][..]),
        ("limit=1", &[4, 3, 2, 1, 0]),
        ("limit=2&status=completed", &[2, 0]),
        ("limit=1&status=pending", &[4, 3]),
        ("status=completed_with_errors", &[1]),
        (&format!("limit=2&since={}", times[2]), &[4, 3, 2]),
        (&format!("since={}", times[4].replace('Z', "+00:00")), &[4]),
        ("since=1960-01-01", &[4, 3, 2, 1, 0]),
        ("since=9999-01-01", &[]),
    ] {
        let listed = paged(&app, &format!("d/requests?{query}"), "requests", "requestId").await;
        assert_eq!(
            listed,
            expected.iter().map(|&index| json!(ids[index])).collect::<Vec<_>>(),
            "{query}"
        );
    }
    assert_eq!(app.get("d/requests").await.json["requests"][3], app.receipt(&ids[1]).await);
}

#[tokio::test(start_paused = true)]
async fn a_wrong_query_names_its_parameter() {
    let app = App::start(DATASET).await;
    let id = post_and_process(&app, &[], ONE_ROW).await;
    let rows = format!("/{id}/rows");
    for (route, query, words) in [
        ("", "since=yesterday", "`since`"),
        ("", "status=done", "`status`"),
        ("", "cursor=1", "`cursor`"),
        ("", "limit=1001", "1 to 1000"),
        (&rows, "limit=0", "1 to 1000"),
        (&rows, "state=lost", "`state`"),
        (&rows, "cursor=-1", "`cursor`"),
    ] {
        assert_refused(
            &app.get(&format!("d/requests{route}?{query}")).await,
            400,
            "invalid_parameter",
            words,
        );
    }
    let far = app.get(&format!("d/requests{rows}?state=written&cursor=4294967295")).await;
    assert_eq!(far.json, json!({"rows": [], "next": null}));
    assert_eq!(app.get("d/requests/not-an-id").await.problem(), (404, "unknown_request"));
}
