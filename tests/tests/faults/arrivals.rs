//! Tests of `ProcessOnArrival`. Times are simulated, and a call to a store takes 4 ms.

use std::time::Duration;

use forebay_core::RunReport;
use forebay_tests::{
    App, DATASET, at_once,
    faults::{Actor, Fault, Store},
    records,
};
use futures::future::join_all;
use tokio::time::Instant;

use crate::{dataset, kill_at_every_call, pacing::limit_table, wait, wait_millis};

/// Posts `requests` requests of `rows` rows each, one every `gap` milliseconds.
async fn stream(app: &App, requests: usize, rows: usize, gap: u64) {
    let posts = (0..requests).map(async |request| {
        wait_millis(request as u64 * gap).await;
        app.send(records(request * rows..(request + 1) * rows)).await;
    });
    join_all(posts).await;
}

fn written(reports: &[RunReport]) -> u64 {
    reports.iter().map(|report| report.rows().written).sum()
}

#[tokio::test(start_paused = true)]
async fn a_post_an_upload_and_a_file_are_written_without_a_scheduled_run() {
    let app = App::start(&format!("{DATASET}inbox = true")).await;
    let sending = async {
        app.send(records(0..60)).await;
        wait_millis(150).await;
        assert_eq!(app.stores.count("forebay").await, 60);
        wait(5).await;
        app.upload("application/json", records(60..1260)).await;
        wait(5).await;
        assert_eq!(app.stores.count("forebay").await, 1260);
        app.drop_file("d/default/a b.json", records(1260..1261)).await;
    };
    let ((), reports) = app.with_arrivals(at_once, sending).await;

    assert_eq!((reports.len(), app.stores.count("forebay").await), (3, 1261));
    assert_eq!(app.stores.keys("inbox/").await, [""; 0]);
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn a_burst_is_one_run_that_shares_its_listings_and_batches() {
    let app = App::start(DATASET).await;

    let ((), reports) = app.with_arrivals(at_once, stream(&app, 400, 1, 5)).await;

    assert_eq!((reports.len(), written(&reports)), (1, 400));
    let calls = app.faults.take_calls();
    let listings = calls.iter().filter(|call| call.operation == "ListObjectsV2").count();
    let writes = calls.iter().filter(|call| !call.rows.is_empty()).count();
    assert!(listings <= 25 && writes <= 100, "{listings} listings, {writes} writes");
}

#[tokio::test(start_paused = true)]
async fn a_payload_that_lands_at_any_moment_of_another_run_is_not_left_pending() {
    let app = App::start(DATASET).await;
    let mut row = 0..;
    let mut send = async || app.send(records(row.next())).await;
    for is_scheduled_run in [false, true] {
        // The offsets range from before the other run's listing until after that run has ended.
        for offset in (0..if is_scheduled_run { 70 } else { 420 }).step_by(3) {
            if is_scheduled_run {
                send().await;
            }
            let second = async {
                if !is_scheduled_run {
                    send().await;
                }
                wait_millis(offset).await;
                send().await;
            };
            let other = async { if is_scheduled_run { Some(app.process().await) } else { None } };
            app.with_arrivals(at_once, async { futures::join!(other, second) }).await;
            assert_eq!(app.stores.keys("pending/").await, [""; 0], "after {offset} ms");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_payload_that_lands_as_a_run_reaches_its_deadline_is_not_left_pending() {
    let app = App::start(DATASET).await;
    let mut rows = 0..;
    // A run that has 2 s releases the wake-up item after 1.125 s.
    let invoke = async |id: String| {
        let key = format!("pending/d/{id}.default");
        app.processor.process_arrivals(&[key], &crate::within(2)).await.unwrap();
    };
    for last in (1090..1230).step_by(5) {
        let times = (0..1050).step_by(150).chain([last]).zip(rows.by_ref());
        let posts = times.map(async |(time, row)| {
            wait_millis(time).await;
            invoke(app.send(records([row])).await).await;
        });
        join_all(posts).await;
        assert_eq!(app.stores.keys("pending/").await, [""; 0], "after {last} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn a_large_payload_holds_up_no_arrival_in_its_own_dataset_or_another() {
    let app = App::start(&(dataset("d") + &dataset("e"))).await;
    app.faults.set(|call| {
        if call.rows.iter().any(|row| row.contains("row-1")) {
            Fault::Slow(Duration::from_millis(200))
        } else {
            Fault::None
        }
    });
    let sending = async {
        let large = app.upload("application/json", records(100_000..110_000)).await;
        wait(1).await;
        let small = app.send(records([5])).await;
        app.post("e/requests", &[], records([6])).await.accepted();
        wait_millis(200).await;
        assert!(app.stores.items().await.contains_key("e#row-6/1"));
        wait(2).await;
        assert_eq!(app.summary(&small).await, "completed: 1 written");
        assert_eq!(app.receipt(&large).await["status"], "processing");
    };
    assert_eq!(written(&app.with_arrivals(at_once, sending).await.1), 10_002);
}

#[tokio::test(start_paused = true)]
async fn a_cap_holds_through_bursts_of_events_and_scheduled_runs() {
    let app = App::start(&format!("{DATASET}max_writes_per_second = 100")).await;
    app.faults.journal.start();
    let twice = || vec![Duration::ZERO, Duration::from_millis(700)];
    let ticks = async {
        for _ in 0..8 {
            app.process().await;
            wait_millis(900).await;
        }
    };
    let sending =
        async { futures::join!(stream(&app, 12, 30, 450), stream(&app, 100, 5, 5), ticks) };
    app.with_arrivals(twice, sending).await;

    app.assert_drained().await;
    let entries = app.faults.journal.entries();
    let times = Vec::from_iter(entries.iter().flat_map(|it| it.call.rows.iter().map(|_| it.at)));
    let in_a_second = |first: usize| {
        times[first..].partition_point(|at| *at < times[first] + Duration::from_secs(1))
    };
    let most = (0..times.len()).map(in_a_second).max().unwrap();
    assert!(times.len() >= 800 && (90..=110).contains(&most), "{most} of {}", times.len());
}

#[tokio::test(start_paused = true)]
async fn each_short_run_starts_at_the_rate_that_the_previous_run_learned() {
    let app = App::start(DATASET).await;
    limit_table(&app, 100.0, 25.0);
    let mut throttled = Vec::new();
    for first in (0..2400).step_by(200) {
        let (_, reports) = app.with_arrivals(at_once, app.send(records(first..first + 200))).await;
        throttled.push(reports[0].datasets["d"].writes_throttled);
    }
    let later: u64 = throttled[2..].iter().sum();
    assert!(later / 10 < throttled[0] / 2, "{throttled:?}");
}

#[tokio::test(start_paused = true)]
async fn events_for_a_paused_dataset_cost_a_few_calls_and_no_listing() {
    let app = App::start(DATASET).await;
    app.operator.set_paused(&"d".parse().unwrap(), true).await.unwrap();

    app.with_arrivals(at_once, stream(&app, 200, 1, 20)).await;

    let mut calls = app.faults.take_calls();
    calls.retain(|call| call.actor == Actor::Process && call.json["Key"]["pk"]["S"] != "doorbell");
    assert!(calls.len() < 12 && calls.iter().all(|call| call.store != Store::Bucket), "{calls:?}");
    assert_eq!(app.stores.keys("pending/").await.len(), 200);
}

#[tokio::test(start_paused = true)]
async fn an_event_for_a_timer_or_a_foreign_object_causes_no_call() {
    let app = App::start(DATASET).await;
    let keys =
        ["pending/d.looks-v1/1-a", "pending/d.retry-v1.5", "pending/d/x", "inbox/d/default/a", ""];
    app.processor.process_arrivals(&keys.map(String::from), &crate::within(60)).await.unwrap();
    assert_eq!(app.faults.take_calls().len(), 0);
}

#[tokio::test(start_paused = true)]
async fn after_a_kill_at_any_call_the_scheduled_run_finishes_and_arrivals_are_prompt_again() {
    kill_at_every_call(25, async |mut kill| {
        let app = App::start(&format!("{DATASET}inbox = true")).await;
        let context = format!("{kill:?}");
        let target = kill.target;
        app.faults.set(move |call| {
            if call.actor == Actor::Process {
                kill.on_call().unwrap_or(Fault::None)
            } else {
                Fault::None
            }
        });
        let sending = async {
            app.send(records(0..3)).await;
            app.drop_file("d/default/a.json", records(3..5)).await;
        };
        app.with_arrivals(at_once, sending).await;
        let calls =
            app.faults.take_calls().iter().filter(|call| call.actor == Actor::Process).count();
        app.faults.clear();
        wait(60).await;
        // After a kill the dataset is suspected of the crash, and only a scheduled run clears it.
        app.send(records(6..7)).await;
        app.process().await;

        let began = Instant::now();
        app.with_arrivals(at_once, app.send(records(5..6))).await;
        assert!(began.elapsed() < Duration::from_secs(2), "{context}");
        assert_eq!(
            (app.stores.count("forebay").await, app.receipts().await.len()),
            (7, 4),
            "{context}"
        );
        app.assert_drained().await;
        calls >= target
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_signal_is_not_missed_when_the_reply_to_releasing_the_wake_up_item_is_lost() {
    let app = App::start(DATASET).await;
    for offset in (240..420).step_by(2) {
        let mut is_first = true;
        app.faults.set(move |call| {
            let is_release = call.json["Item"]["pk"]["S"] == "doorbell";
            if is_release && std::mem::take(&mut is_first) { Fault::LostReply } else { Fault::None }
        });
        let sending = async {
            app.send(records([0])).await;
            wait_millis(offset).await;
            app.send(records([1])).await;
        };
        app.with_arrivals(at_once, sending).await;
        assert_eq!(app.stores.keys("pending/").await, [""; 0], "after {offset} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_keeps_the_wake_up_item_when_a_poll_of_it_fails() {
    let app = App::start(DATASET).await;
    let mut polls = 0;
    app.faults.set(move |call| {
        if call.json["Key"]["pk"]["S"] == "doorbell" {
            polls += 1;
        }
        let is_poll = call.operation == "GetItem";
        let fails =
            (10..14).contains(&polls) && is_poll && call.json["Key"]["pk"]["S"] == "doorbell";
        if fails { Fault::Denied } else { Fault::None }
    });

    let ((), reports) = app.with_arrivals(at_once, stream(&app, 30, 1, 100)).await;

    assert_eq!((reports.len(), written(&reports)), (1, 30));
}

#[tokio::test(start_paused = true)]
async fn a_run_polls_the_wake_up_item_by_reading_it() {
    let app = App::start(DATASET).await;

    app.with_arrivals(at_once, stream(&app, 50, 1, 100)).await;

    let mut calls = app.faults.take_calls();
    calls.retain(|call| call.json["Key"]["pk"]["S"] == "doorbell");
    let renewals =
        calls.iter().filter(|call| call.json["ExpressionAttributeValues"][":until"].is_object());
    let renewals = renewals.count();
    let reads = calls.iter().filter(|call| call.operation == "GetItem").count();
    assert!(reads > 50 && renewals < 6, "{reads} reads and {renewals} renewals in five seconds");
}

#[tokio::test(start_paused = true)]
async fn a_long_stream_of_requests_keeps_the_last_arrival_up_to_date() {
    let app = App::start(&format!("{DATASET}expect_every = '1m'")).await;
    app.ingest(records([0])).await;
    let check_late = async {
        wait(75).await;
        let items = app.stores.scan("forebay-state").await;
        let lease =
            items.iter().find(|item| item["pk"].as_s().unwrap() == "lease#process#d").unwrap();
        let lease_state: serde_json::Value = lease["notes"].as_s().unwrap().parse().unwrap();
        let last: forebay_core::RequestId =
            lease_state["lastArrival"].as_str().unwrap().parse().unwrap();
        assert!(lease.contains_key("holder"), "the stream has ended");
        assert!(app.clock.now().duration_since(last.received_at()).as_secs() <= 11);
    };
    app.with_arrivals(at_once, async { futures::join!(stream(&app, 520, 1, 150), check_late) })
        .await;
}
