//! Tests that an object which crashes the function delays no other work.

use std::time::Duration;

use aws_sdk_dynamodb::types::AttributeValue::S;
use forebay_tests::{
    App, DATASET,
    faults::{Fault, INTERNAL},
    records,
};

use crate::{dataset, wait, within};

/// Kills the function whenever it has fetched an object of one of these requests.
fn crash_on(app: &App, ids: &[String]) {
    let ids = ids.to_vec();
    app.faults.set(move |call| {
        let is_poison = || ids.iter().any(|id| call.keys[0].contains(id));
        if call.operation == "GetObject" && is_poison() { Fault::KillAfter } else { Fault::None }
    });
}

/// Starts `runs` scheduled runs a minute apart, and returns the number that crashed.
async fn scheduled_runs(app: &App, runs: usize) -> usize {
    let mut crashes = 0;
    for _ in 0..runs {
        if app.killable(app.process()).await.is_none() {
            crashes += 1;
        }
        wait(60).await;
    }
    crashes
}

async fn post_each(app: &App, dataset: &str, rows: std::ops::Range<usize>) -> Vec<String> {
    let mut ids = Vec::new();
    for row in rows {
        ids.push(
            app.post(&format!("{dataset}/requests"), &[], records(row..=row)).await.accepted(),
        );
    }
    ids
}

#[tokio::test(start_paused = true)]
async fn a_payload_that_crashes_the_function_is_isolated_and_never_dropped() {
    let app = App::start(&(dataset("d") + &dataset("other"))).await;
    let poison = app.send(records(0..2)).await;
    let key = poison.clone();
    app.faults.set(move |call| {
        if call.operation == "GetObject" && call.keys[0].contains(&key) {
            Fault::KillAfter
        } else {
            Fault::None
        }
    });

    let mut crashes = 0;
    for minute in 1..=20 {
        app.send(records(minute * 2..minute * 2 + 2)).await;
        app.post("other/requests", &[], records(minute..=minute)).await.accepted();
        if app.killable(app.process()).await.is_none() {
            crashes += 1;
        }
        if minute >= 4 {
            assert_eq!(
                app.stores.count("forebay").await,
                minute * 3,
                "all others are written in minute {minute}"
            );
        }
        wait(60).await;
    }
    assert!(crashes <= 7, "{crashes} crashes");

    app.faults.clear();
    wait(3600).await;
    app.process().await;
    assert_eq!(app.summary(&poison).await, "completed: 2 written");
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn ten_crashing_payloads_leave_another_datasets_backlog_written_within_three_runs() {
    for other in ["a", "z"] {
        let app = App::start(&(dataset("d") + &dataset(other))).await;
        let ids = post_each(&app, "d", 0..20).await;
        let poison: Vec<_> = ids.iter().step_by(2).cloned().collect();
        post_each(&app, other, 0..60).await;
        crash_on(&app, &poison);

        scheduled_runs(&app, 3).await;
        assert_eq!(app.stores.keys(&format!("pending/{other}/")).await, [""; 0]);
        for minute in 0..10 {
            post_each(&app, other, minute..minute + 1).await;
            assert_eq!(scheduled_runs(&app, 1).await, 1);
            assert_eq!(app.stores.keys(&format!("pending/{other}/")).await, [""; 0], "{minute}");
        }
        assert_eq!(app.stores.keys("pending/d/").await.len(), 10, "its other payloads are written");

        app.faults.clear();
        scheduled_runs(&app, 1).await;
        assert_eq!(app.stores.count("forebay").await, 80);
        app.assert_drained().await;
    }
}

#[tokio::test(start_paused = true)]
async fn failed_rows_that_crash_a_retry_pass_hold_up_no_payload_and_no_other_row() {
    let app = App::start(&(dataset("d") + &dataset("other"))).await;
    app.faults.set(|call| call.failing_rows(|_| Some(INTERNAL)));
    let ids = post_each(&app, "d", 0..4).await;
    app.process().await;
    crash_on(&app, &ids[..2]);
    assert!(app.killable(app.retry()).await.is_none());
    wait(60).await;

    for minute in 0..4 {
        post_each(&app, "d", 10 + minute..11 + minute).await;
        post_each(&app, "other", minute..minute + 1).await;
        scheduled_runs(&app, 1).await;
        assert_eq!(app.stores.count("forebay").await / 2, minute + 1 + minute / 3, "{minute}");
    }
    assert_eq!(app.stores.keys("failed/").await.len(), 2);
    assert_eq!(scheduled_runs(&app, 3).await, 0, "the retry pass is over");

    app.faults.clear();
    app.retry().await;
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn a_search_for_poison_objects_ends_however_short_its_isolated_time_slices_are() {
    let app = App::start(DATASET).await;
    let poison = post_each(&app, "d", 0..1).await;
    post_each(&app, "d", 1..200).await;
    crash_on(&app, &poison);
    assert_eq!(scheduled_runs(&app, 3).await, 3);

    // Each run has time for about 40 payloads, which it takes one by one.
    app.faults.set(|_| Fault::Slow(Duration::from_millis(50)));
    for _ in 0..4 {
        app.processor.process(&within(20)).await.unwrap();
    }
    let lease = app.stores.scan("forebay-state").await;
    let notes = lease.iter().find_map(|item| item.get("notes")).unwrap().as_s().unwrap();
    assert!(notes.contains(r#""stage":"calm""#), "{notes}");
}

#[tokio::test(start_paused = true)]
async fn datasets_suspected_of_a_crash_are_all_tried_in_one_run_beside_a_busy_dataset() {
    let names: Vec<_> = (0..7).map(|number| format!("e{number}")).collect();
    let capped = |name: &str| dataset(name) + "max_writes_per_second = 1\n";
    let app =
        App::start(&(names.iter().map(|name| capped(name)).collect::<String>() + &capped("d")))
            .await;
    for name in &names {
        app.post(&format!("{name}/requests"), &[], records(0..300)).await.accepted();
    }
    app.faults.set(|call| if call.rows.is_empty() { Fault::None } else { Fault::KillAfter });
    assert_eq!(scheduled_runs(&app, 1).await, 1);
    app.faults.clear();
    app.send(records(0..300)).await;

    let report = app.process().await;
    assert!(report.datasets.values().all(|dataset| dataset.rows.written > 0), "{report:?}");
}

#[tokio::test(start_paused = true)]
async fn a_poison_object_does_not_keep_a_retry_pass_open_through_another_object_of_its_chunk() {
    let app = App::start(DATASET).await;
    app.faults.set(|call| call.failing_rows(|_| Some(INTERNAL)));
    let id = app.send(records(0..2)).await;
    app.process().await;
    let [poison] = app.stores.keys("failed/").await.try_into().unwrap();
    // This stale object belongs to the same chunk, so the retry pass's scan reaches the chunk.
    let stale = format!("{}-0.jsonl", poison.rsplit_once('-').unwrap().0);
    crash_on(&app, &[id]);
    assert!(app.killable(app.retry()).await.is_none());
    wait(60).await;
    assert_eq!(scheduled_runs(&app, 2).await, 2);
    app.stores.s3.put_object().bucket(app.stores.bucket()).key(stale).send().await.unwrap();

    scheduled_runs(&app, 1).await;
    assert_eq!(app.stores.keys("pending/").await, [""; 0], "the retry pass's timer is gone");
}

/// Returns a deployment and the id of a poison payload that has crashed so many runs that its next
/// attempt is delayed.
async fn with_a_delayed_poison_payload(settings: &str) -> (App, String) {
    let app = App::start(settings).await;
    let poison = post_each(&app, "d", 0..1).await;
    crash_on(&app, &poison);
    while scheduled_runs(&app, 1).await > 0 {}
    (app, poison[0].clone())
}

#[tokio::test(start_paused = true)]
async fn a_poison_payload_takes_no_time_while_it_waits_and_little_when_it_is_due() {
    let settings = format!(
        "{}max_writes_per_second = 2\n{}max_writes_per_second = 2",
        dataset("d"),
        dataset("e")
    );
    let (app, _) = with_a_delayed_poison_payload(&settings).await;
    app.send(records(1..401)).await;
    app.post("e/requests", &[], records(0..400)).await.accepted();
    let report = app.processor.process(&within(60)).await.unwrap();
    assert!(report.datasets["d"].rows.written >= 98, "{report:?}");

    wait(240).await;
    let before = app.stores.count("forebay").await;
    assert!(app.killable(app.processor.process(&within(60))).await.is_none());
    assert!(
        app.stores.count("forebay").await - before >= 2 * 80,
        "each dataset writes at least 80 of its 100 rows"
    );
    let requests = &app.get("e/requests").await.json["requests"];
    assert!(
        requests[0]["rows"]["written"].as_u64() >= Some(178),
        "the rows are committed: {requests}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_poison_payload_that_is_selected_by_its_id_is_tried_at_once() {
    let (app, id) = with_a_delayed_poison_payload(DATASET).await;
    app.faults.clear();
    let mut run = within(60);
    run.selection.request = id.parse().ok();
    let report = app.operator.process(&run).await.unwrap();

    assert_eq!(app.summary(&id).await, "completed: 1 written");
    assert_eq!(report.datasets["d"].problems, [""; 0]);
    app.send(records(1..2)).await;
    assert_eq!(
        app.process().await.datasets["d"].problems,
        [""; 0],
        "the payload is no longer poison"
    );
}

#[tokio::test(start_paused = true)]
async fn lease_state_from_a_later_release_is_left_unchanged_and_reported() {
    let app = App::start(DATASET).await;
    let notes = S(r#"{"v":9,"suspects":"in a new shape"}"#.into());
    let put =
        app.stores.dynamodb.put_item().table_name("forebay-state").item("notes", notes.clone());
    put.item("pk", S("lease#process#d".into())).item("sk", S("v1".into())).send().await.unwrap();
    app.send(records(0..1)).await;
    let report = app.process().await;

    assert_eq!(report.rows().written, 1);
    let items = app.stores.scan("forebay-state").await;
    assert_eq!(Vec::from_iter(items.iter().filter_map(|item| item.get("notes"))), [&notes]);
    assert!(report.datasets["d"].problems[0].contains("later release"), "{report:?}");
}
