//! Tests that small payloads are archived in groups, and that each payload can still be found.

use forebay_tests::{
    App, DATASET,
    faults::{Call, Fault, Store},
    records,
};

use crate::support::*;

/// Returns the number of calls of this S3 operation.
fn count_s3_calls(calls: &[Call], operation: &str) -> usize {
    calls.iter().filter(|call| call.store == Store::Bucket && call.operation == operation).count()
}

/// Sends each row as a separate request, and returns the requests' ids.
async fn send_each(app: &App, rows: std::ops::Range<usize>) -> Vec<String> {
    let mut ids = Vec::new();
    for row in rows {
        ids.push(app.send(records([row])).await);
    }
    ids
}

#[tokio::test(start_paused = true)]
async fn a_group_costs_one_put_and_one_call_for_its_receipts_and_spans_at_most_a_minute() {
    let app = App::start(DATASET).await;
    let mut ids = send_each(&app, 0..30).await;
    wait(61).await;
    ids.extend(send_each(&app, 30..31).await);
    app.faults.take_calls();

    app.process().await;

    let calls = app.faults.take_calls();
    assert_eq!(
        ["ListObjectsV2", "PutObject", "CopyObject"].map(|name| count_s3_calls(&calls, name)),
        [2, 2, 1]
    );
    let commits = calls.iter().filter(|call| {
        call.store == Store::StateTable && call.json.to_string().contains("revision")
    });
    assert_eq!(Vec::from_iter(commits.map(|call| &call.operation)), ["BatchExecuteStatement"; 2]);
    let keys = app.stores.keys("archive/").await;
    for (key, (last, first)) in keys.iter().zip([(24, 0), (29, 25)]) {
        let start = format!("archive/d/{}.{}.", ids[last], ids[first]);
        assert!(key.starts_with(&start) && key.ends_with(".v1.zip"), "{key}");
    }
    assert_eq!(keys[2..], [format!("archive/d/{}.default", ids[30])]);
    let bodies = ids.into_iter().enumerate().map(|(row, id)| (id, records([row]).into_bytes()));
    assert_eq!(app.stores.archived().await, bodies.collect());
}

#[tokio::test(start_paused = true)]
async fn one_request_of_a_group_is_replayed_explained_and_cancelled_without_reading_the_others() {
    let mut app = App::start(DATASET).await;
    send_each(&app, 0..60).await;
    let id = app.post("d/requests", CSV, "id,ts,n\nx,1,5\n").await.accepted();
    send_each(&app, 60..120).await;
    app.process().await;
    app.change_settings(&dataset("", "n = { type = 'integer' }"));
    // The request's receipt expires during this wait.
    wait(40 * 86_400).await;
    let assert_one_archive_read = || {
        let calls = app.faults.take_calls();
        let gets = calls.iter().filter(|call| call.operation == "GetObject");
        assert_eq!(gets.filter(|call| call.keys[0].starts_with("archive/")).count(), 1);
    };
    app.faults.take_calls();

    assert_eq!(app.operator.replay(&only_request(&id)).await.datasets["d"].requests, 1);
    assert_one_archive_read();
    app.process().await;
    assert_eq!(app.stores.items().await["x/1"]["n"], 5);

    let key = [("id", "x"), ("ts", "1")].map(|(name, value)| (name.into(), value.into()));
    let explained =
        app.operator.queries().explain(&"d".parse().unwrap(), &key, None).await.unwrap();
    assert_eq!(explained.written_by.unwrap().line, Some(2));
    assert_one_archive_read();

    assert!(app.operator.cancel(id.parse().unwrap(), &all_requests()).await.unwrap().is_some());
    assert_eq!(app.operator.replay(&all_requests()).await.datasets["d"].requests, 120);
}

#[tokio::test(start_paused = true)]
async fn a_request_in_two_groups_is_replayed_once_and_erased_from_both() {
    let app = App::start(DATASET).await;
    let mut ids = send_each(&app, 0..3).await;
    app.faults
        .set(|call| if call.operation == "DeleteObjects" { Fault::Denied } else { Fault::None });
    app.process().await;
    app.faults.clear();
    ids.extend(send_each(&app, 3..4).await);
    app.process().await;
    let erase = async |index: usize, run| {
        app.operator.erase(ids[index].parse().unwrap(), &run).await.unwrap().objects.len()
    };
    let mut dry_run = all_requests();
    dry_run.dry_run = true;
    assert_eq!(app.operator.replay(&dry_run).await.datasets["d"].requests, 4);
    assert_eq!((erase(1, dry_run).await, app.stores.archived().await.len()), (2, 4));

    assert_eq!(futures::join!(erase(1, all_requests()), erase(2, all_requests())), (2, 2));

    assert_eq!(Vec::from_iter(app.stores.archived().await.keys()), [&ids[0], &ids[3]]);
    assert_eq!((erase(1, all_requests()).await, erase(0, all_requests()).await), (0, 2));
    assert_eq!(app.stores.keys("archive/").await.len(), 1);
    assert_eq!(app.operator.replay(&all_requests()).await.datasets["d"].requests, 1);
}

#[tokio::test(start_paused = true)]
async fn a_damaged_group_is_named_and_stops_no_other_replay() {
    let app = App::start(DATASET).await;
    send_each(&app, 0..27).await;
    app.process().await;
    let key = app.stores.keys("archive/").await.remove(0);
    let put = app.stores.s3.put_object().bucket(app.stores.bucket()).key(&key);
    put.body(b"PK".to_vec().into()).send().await.unwrap();

    let report = &app.operator.replay(&all_requests()).await.datasets["d"];

    assert!(report.requests == 2 && report.problems[0].starts_with(&key), "{report:?}");
}

#[tokio::test(start_paused = true)]
async fn receipts_are_stored_and_counted_once_however_their_shared_call_fails() {
    for fault in [Fault::Denied, Fault::LostReply, Fault::Inside200(Vec::new())] {
        let app = App::start(DATASET).await;
        let ids = send_each(&app, 0..3).await;
        app.faults.set(move |call| match (call.store, call.operation.as_str()) {
            (Store::StateTable, "BatchExecuteStatement") => fault.clone(),
            _ => Fault::None,
        });

        assert_eq!(app.process().await.rows().written, 3);

        for id in ids {
            assert_eq!(app.summary(&id).await, "completed: 1 written");
        }
        app.assert_drained().await;
    }
}

#[tokio::test(start_paused = true)]
async fn resending_the_first_and_last_requests_of_a_group_does_not_overwrite_the_group() {
    let app = App::start(DATASET).await;
    for rows in [&[0, 1, 2][..], &[0, 2]] {
        for &row in rows {
            let key = row.to_string();
            app.post("d/requests", &[("idempotency-key", &key)], records([row])).await.accepted();
        }
        app.process().await;
    }
    assert_eq!(app.stores.keys("archive/").await.len(), 2);
    assert_eq!(app.stores.archived().await.len(), 3);
}
