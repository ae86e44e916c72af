//! Tests of writers that stall between reading the state table and writing to the data table.

use std::time::Duration;

use forebay_tests::{
    App,
    faults::{Fault, INTERNAL, Store},
    mirror::{DELETES, SNAPSHOTS, WRITE_MODES, catalogue, many},
};

use crate::{wait, within};

/// Applies a request whose first write lands two minutes late, long after a second attempt has
/// written the row.
async fn apply_with_a_late_write(app: &App, rev: u32, words: &str) {
    let mut is_first = true;
    app.faults.set(move |call| {
        if !call.rows.is_empty() && std::mem::take(&mut is_first) {
            Fault::LandsLate(Duration::from_secs(120))
        } else {
            Fault::None
        }
    });
    assert_eq!(app.apply_rows(rev, words).await, "completed: 1 written");
}

#[tokio::test(start_paused = true)]
async fn the_delete_recheck_removes_what_a_late_write_brings_back_and_nothing_else() {
    for write in WRITE_MODES {
        let app = App::start(&catalogue(write, DELETES)).await;
        apply_with_a_late_write(&app, 1, "a=1").await;
        app.apply_rows(5, "-a -b -c").await;
        app.apply_rows(6, "b=6").await;
        app.put_foreign("north", "c").await;
        wait(240).await;
        app.process().await;
        assert_eq!(app.prices().await, "a=1 b=6", "a is back, and the recheck is not due");

        wait(60).await;
        assert_eq!(app.process().await.datasets["d"].removed, 1);
        assert_eq!(app.prices().await, "b=6", "{write}");
        assert!(app.stores.items().await.contains_key("north/c"));
        app.faults.take_calls();
        app.process().await;
        assert_eq!(app.faults.take_calls().len(), 1, "an idle run is one listing again");
    }
}

#[tokio::test(start_paused = true)]
async fn a_delete_whose_recheck_cannot_be_stored_stays_waiting() {
    let app = App::start(&catalogue("replace", DELETES)).await;
    app.faults.set(|call| {
        if call.keys.iter().any(|key| key.contains(".looks-")) {
            Fault::Denied
        } else {
            Fault::None
        }
    });
    assert_eq!(app.apply_rows(1, "-a b=1").await, "processing: 1 written, 1 waiting");
}

#[tokio::test(start_paused = true)]
async fn groups_of_one_run_do_not_bring_back_each_others_deletes() {
    let app = App::start(&catalogue("replace", DELETES)).await;
    for (rev, words) in [(1, "a=1"), (2, "-a")] {
        for _ in 0..25 {
            app.send_rows(rev, words).await;
        }
    }
    app.faults.set(|call| {
        if call.store == Store::DataTable && call.operation == "PutItem" {
            Fault::Slow(Duration::from_secs(2))
        } else {
            Fault::None
        }
    });
    app.process().await;
    assert_eq!(app.prices().await, "");
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_waits_for_a_write_that_may_still_land_before_it_judges_a_row_unchanged() {
    for write in WRITE_MODES {
        let app = App::start(&catalogue(write, SNAPSHOTS)).await;
        app.apply_snapshot(1, "a=1").await;
        app.faults.set(|call| {
            if call.rows.is_empty() {
                Fault::None
            } else {
                Fault::LandsLate(Duration::from_secs(120))
            }
        });
        assert_eq!(app.apply_rows(2, "a=2 b=2").await, "retrying: 2 retrying");
        app.faults.clear();
        let id = app.send_snapshot(5, "a=1").await;
        for _ in 0..5 {
            app.process().await;
            assert_eq!(app.outcome(&id).await, "processing: 1 waiting; 0 removed");
            wait(60).await;
        }
        assert_eq!(app.prices().await, "a=2 b=2");
        app.process().await;
        assert_eq!(app.outcome(&id).await, "completed: 1 written; 1 removed");
        assert_eq!(app.prices().await, "a=1", "{write}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_scans_its_scope_again_if_a_write_landed_during_the_scan() {
    let app = App::start(&catalogue("replace", SNAPSHOTS)).await;
    app.apply_snapshot(1, "a=1").await;
    app.faults.set(|call| call.failing_rows(|_| Some(INTERNAL)));
    app.apply_rows(2, "a=2").await;
    wait(400).await;
    app.faults.set(|call| {
        if call.store == Store::DataTable && call.operation == "Query" {
            Fault::Slow(Duration::from_millis(2800))
        } else {
            Fault::None
        }
    });
    // The retry writes while the reply to the scope scan is still on its way.
    let retry = async {
        tokio::time::sleep(Duration::from_millis(1600)).await;
        assert_eq!(app.retry().await.rows().written, 1);
    };
    let (outcome, ()) = tokio::join!(app.apply_snapshot(5, "a=1"), retry);
    assert_eq!(
        (outcome, app.prices().await),
        ("completed: 1 written; 0 removed".into(), "a=1".into())
    );
}

#[tokio::test(start_paused = true)]
async fn a_write_that_misses_its_send_deadline_repeats_its_ordering_check() {
    let app =
        App::start(&catalogue("replace", &format!("{DELETES}max_writes_per_second = 100"))).await;
    // Other runs have reserved the rate slots of the next minute, which delays the row after its
    // ordering check.
    use aws_sdk_dynamodb::types::AttributeValue::{N, S};
    let put =
        app.stores.dynamodb.put_item().table_name("forebay-state").item("pk", S("rate#d".into()));
    let free_at = app.clock.now().as_millisecond() + 60_000;
    put.item("sk", S("v1".into())).item("freeAt", N(free_at.to_string())).send().await.unwrap();
    let late = app.send_rows(1, "a=1").await;
    let delete = app.send_rows(2, "-a").await;
    let (mut for_late, mut for_delete) = (within(180), within(180));
    (for_late.selection.request, for_delete.selection.request) =
        (late.parse().ok(), delete.parse().ok());
    let overtake = async {
        wait(5).await;
        let mut uncapped = app.clone();
        uncapped.change_settings(&catalogue("replace", DELETES));
        uncapped.operator.break_leases().await.unwrap();
        uncapped.processor.process(&for_delete).await.unwrap();
    };
    // Without this fault, the first run would see that it has lost its lease, and stop.
    app.faults.set(|call| {
        if call.json["UpdateExpression"] == "SET notes = :notes, heldUntil = :until" {
            Fault::Reply(200, "{}".into())
        } else {
            Fault::None
        }
    });
    let _ = tokio::join!(app.processor.process(&for_late), overtake);
    assert_eq!(
        (app.summary(&late).await, app.prices().await),
        ("completed: 1 superseded".into(), "".into())
    );
}

#[tokio::test(start_paused = true)]
async fn deletes_and_removals_keep_to_the_cap_and_a_capped_rows_tombstone_is_read_once() {
    let settings = format!(
        "{DELETES}{}max_writes_per_second = 2",
        SNAPSHOTS.replace(" }", ", max_deleted = '100%' }")
    );
    let app = App::start(&catalogue("replace", &settings)).await;
    app.apply_rows(1, &many(0..100, 1)).await;
    let calls = app.faults.take_calls();
    let read: usize =
        calls.iter().map(|call| call.json.to_string().matches("deletes#").count()).sum();
    assert_eq!(read, 100);

    let deletes: String = (0..40).map(|number| format!("-p{number:05} ")).collect();
    let began = tokio::time::Instant::now();
    assert_eq!(app.apply_rows(2, &deletes).await, "completed: 40 deleted");
    assert!(began.elapsed().as_secs() >= 19);
    assert_eq!(
        app.apply_snapshot(3, &many(99..100, 1)).await,
        "completed: 1 unchanged; 59 removed"
    );
    assert!(began.elapsed().as_secs() >= 48);
}
