//! Tests that senders take turns, keep to their own caps, and can be paused.

use std::time::Duration;

use forebay_tests::{
    App,
    faults::{Actor, Fault},
    gzip, records,
    sellers::*,
};
use serde_json::json;
use tokio::time::Instant;

use crate::{wait, within};

/// The ways in which a sender's rows can be waiting.
#[derive(Debug, Clone, Copy)]
enum Flood {
    SmallRequests,
    LargeRequests,
    OneSnapshot,
}

async fn send_flood(app: &App, token: &str, flood: Flood, rows: usize) {
    let (size, route) = match flood {
        Flood::SmallRequests => (100, "d/requests"),
        Flood::LargeRequests => (rows / 10, "d/requests"),
        Flood::OneSnapshot => (rows, "d/requests?snapshot=true"),
    };
    for first in (0..rows).step_by(size) {
        let csv = String::from_iter((first..first + size).map(|id| format!("row-{id},1\n")));
        let body = gzip(format!("id,ts\n{csv}").as_bytes());
        let body = if size > 100 { body } else { records(first..first + size).into_bytes() };
        app.call_as(token, "POST", route, body).await.accepted();
    }
}

/// Checks that 60 rows land within a slice of a run, whether they arrive before the run or during it.
async fn check_beside_a_flood(rows: usize) {
    for flood in [Flood::SmallRequests, Flood::LargeRequests, Flood::OneSnapshot] {
        for (of_dataset, of_sender) in
            [("max_writes_per_second = 50", json!({})), ("", json!({"max_writes_per_second": 50}))]
        {
            let snapshots = if matches!(flood, Flood::OneSnapshot) { SNAPSHOTS } else { "" };
            let route =
                if snapshots.is_empty() { "d/requests" } else { "d/requests?snapshot=true" };
            let app = App::start(&format!("{MARKET}{snapshots}{of_dataset}")).await;
            send_flood(&app, &app.add_seller("big", of_sender).await, flood, rows).await;
            let seconds_until_done = async |seller: &str, after: u64| {
                let token = app.add_seller(seller, json!({})).await;
                wait(after).await;
                let (id, sent) = (
                    app.call_as(&token, "POST", route, records(0..60)).await.accepted(),
                    Instant::now(),
                );
                while app.receipt_as(&token, &id).await["status"] != "completed"
                    && sent.elapsed().as_secs() < 99
                {
                    wait(1).await;
                }
                sent.elapsed().as_secs()
            };
            let run = async {
                wait(1).await;
                app.processor.process(&within(60)).await.unwrap()
            };
            let (early, late, _) =
                tokio::join!(seconds_until_done("early", 0), seconds_until_done("late", 15), run);

            let of_flood = app.items_of("big").await;
            println!(
                "{rows} rows as {flood:?} ({of_dataset}): {early} s and {late} s, with {of_flood} of them written"
            );
            assert!(early <= 20 && late <= 20, "{flood:?} {of_dataset}: {early} s and {late} s");
            assert!(
                (2000..=2600).contains(&of_flood),
                "{flood:?} {of_dataset}: {of_flood} rows in 50 s"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn sixty_rows_do_not_wait_for_another_senders_flood() {
    check_beside_a_flood(15_000).await;
}

#[tokio::test(start_paused = true)]
#[ignore = "takes minutes; run it in the soak profile"]
async fn sixty_rows_do_not_wait_for_another_senders_million() {
    check_beside_a_flood(1_000_000).await;
}

#[tokio::test(start_paused = true)]
async fn senders_with_low_caps_do_not_take_every_slot() {
    let app = App::start(MARKET).await;
    for seller in ["a", "b"] {
        let token = app.add_seller(seller, json!({"max_writes_per_second": 2})).await;
        for first in (0..2500).step_by(500) {
            app.send_as(&token, records(first..first + 500)).await;
        }
    }
    let token = app.add_seller("late", json!({})).await;
    let late = async {
        wait(10).await;
        app.send_as(&token, records(0..60)).await;
        wait(10).await;
        app.items_of("late").await
    };
    let run = within(60);
    assert_eq!(tokio::join!(late, app.processor.process(&run)).0, 60);
}

#[tokio::test(start_paused = true)]
async fn a_senders_cap_holds_across_datasets_and_retries() {
    let second = MARKET.replace("datasets.d", "datasets.e").replace("{seller}", "e#{seller}");
    let app = App::start(&format!("{}{second}", MARKET.replace("{seller}", "d#{seller}"))).await;
    let token =
        app.add_seller("north", json!({"datasets": ["d", "e"], "max_writes_per_second": 10})).await;
    for route in ["d/requests", "e/requests"] {
        app.call_as(&token, "POST", route, records(0..200)).await.accepted();
    }
    let began = Instant::now();
    assert_eq!(app.process().await.rows().written, 400);
    assert!((39..=45).contains(&began.elapsed().as_secs()), "{:?}", began.elapsed());

    app.send_as(&token, records(1000..1100)).await;
    app.faults.set(|call| {
        call.failing_rows(|row| (!row.contains("row-100")).then_some("InternalServerError"))
    });
    let retrying = app.process().await.rows().retrying;
    app.faults.clear();
    let began = Instant::now();
    assert_eq!(app.retry().await.rows().written, retrying);
    assert!(retrying > 50 && began.elapsed().as_secs() >= retrying / 10 - 1);
}

#[tokio::test(start_paused = true)]
async fn a_paused_senders_rows_wait_without_an_alarm_while_the_others_go_on() {
    for flood in [Flood::SmallRequests, Flood::LargeRequests] {
        let app = App::start(MARKET).await;
        let north = app.add_seller("north", json!({"max_writes_per_second": 50})).await;
        let south = app.add_seller("south", json!({})).await;
        send_flood(&app, &north, flood, 6000).await;
        let pause = async {
            wait(5).await;
            app.operator.senders().set_paused(&name("north"), true).await.unwrap();
        };
        tokio::join!(app.process(), pause);
        let written = app.items_of("north").await;
        assert!((1..50 * 65).contains(&written), "{flood:?}: {written}");

        let (waiting, cancelled) = (
            app.send_as(&north, records(9000..9001)).await,
            app.send_as(&north, records(9001..9002)).await,
        );
        wait(3600).await;
        app.send_as(&south, records(0..5)).await;
        let report = &app.process().await.datasets["d"];
        assert!(
            report.rows.written == 5 && report.backlog == 1 && report.of_paused_senders > 2,
            "{report:?}"
        );
        assert_eq!(app.receipt_as(&north, &waiting).await["paused"], true);
        app.operator.cancel(cancelled.parse().unwrap(), &within(60)).await.unwrap();
        assert_eq!(app.receipt_as(&north, &cancelled).await["rows"]["rejected"], 1);

        app.operator.senders().set_paused(&name("north"), false).await.unwrap();
        wait(20).await;
        app.process().await;
        assert_eq!(app.items_of("north").await, 6001);
    }
}

#[tokio::test(start_paused = true)]
async fn a_payload_that_crashes_runs_is_found_behind_another_senders_flood() {
    let app = App::start(&format!("{MARKET}max_writes_per_second = 20")).await;
    let (big, small) =
        (app.add_seller("big", json!({})).await, app.add_seller("small", json!({})).await);
    for id in 0..1200 {
        app.send_as(&big, records(id..=id)).await;
    }
    let poison = app.send_as(&small, records(0..1)).await;
    app.faults.set(move |call| {
        let is_poison =
            call.actor == Actor::Process && call.keys.iter().any(|key| key.contains(&poison));
        if is_poison { Fault::KillAfter } else { Fault::None }
    });
    for _ in 0..8 {
        app.killable(app.process()).await;
        tokio::time::sleep(Duration::from_secs(60)).await;
    }
    assert_eq!(app.items_of("big").await, 1200);
}

#[tokio::test(start_paused = true)]
#[ignore = "takes minutes; run it in the soak profile"]
async fn a_file_in_the_inbox_does_not_wait_for_another_senders_thousands() {
    let app = App::start(&format!("{MARKET}inbox = true")).await;
    for (seller, files) in [("a", 10_500), ("b", 3000), ("c", 1)] {
        app.add_seller(seller, json!({})).await;
        for id in 0..files {
            app.drop_file(&format!("d/{seller}/{id}.json"), records(id..=id)).await;
        }
    }
    app.faults.set(|_| Fault::Slow(Duration::from_millis(30)));
    app.processor.process(&within(60)).await.unwrap();
    assert_eq!(app.items_of("c").await, 1);
    assert!(app.stores.keys("inbox/").await.len() > 10_000, "the run was too short for the others");

    app.faults.clear();
    for _ in 0..2 {
        app.process().await;
    }
    assert_eq!([app.items_of("a").await, app.items_of("b").await], [10_500, 3000]);
}
