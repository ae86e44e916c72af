//! Tests of notifications to senders and to the event bus. Times are simulated.

use std::{collections::BTreeSet, time::Duration};

use forebay_tests::{
    App, DATASET, at_once,
    faults::{Actor, Fault, INTERNAL, Store},
    notifications::{ReceivedNotification, SECRET, VARIABLES, notified_sender},
    records,
};
use futures::future::join_all;
use serde_json::{Value, json};
use standardwebhooks::Webhook;
use tokio::time::Instant;

use crate::{Kill, inject_at_every_call, kill_at_every_call, wait, wait_millis, within};

async fn start(settings: &str) -> App {
    let settings = format!(
        "{DATASET}shared_keys = true\n{settings}{}{}",
        notified_sender("a"),
        notified_sender("b")
    );
    App::with_variables(&settings, &VARIABLES).await
}

fn statuses(app: &App, listener: &str) -> Vec<String> {
    app.notifications_to(listener).iter().map(|heard| heard.status().into()).collect()
}

async fn receipt(app: &App, id: &str) -> Value {
    json!(app.operator.queries().find(id.parse().unwrap()).await.unwrap())
}

async fn undelivered(app: &App) -> Value {
    json!(app.operator.queries().undelivered(&Default::default()).await.unwrap())
}

fn refuse(app: &App, path: &'static str, fault: Fault) {
    app.faults.set(move |call| if call.keys == [path] { fault.clone() } else { Fault::None });
}

#[tokio::test(start_paused = true)]
async fn a_sender_and_the_bus_get_the_receipt_and_the_public_library_verifies_it() {
    let app = start("").await;
    let id = app.send_as("a", records(0..3)).await;
    app.send(records(3..4)).await;

    assert_eq!(app.process().await.datasets["d"].notifications_sent, 3);

    let (receipt, [post]) = (receipt(&app, &id).await, &app.notifications_to("a")[..]) else {
        panic!()
    };
    let body =
        json!({"type": "request.completed", "timestamp": receipt["finishedAt"], "data": receipt});
    assert_eq!(post.json, body);
    let verifies =
        |secret| Webhook::new(secret).unwrap().verify(post.request.body(), post.request.headers());
    assert!(verifies(SECRET).is_ok() && verifies("whsec_b3RoZXI=").is_err());

    let events = app.notifications_to("bus");
    assert_eq!((events.len(), app.notifications_to("b").len()), (2, 0));
    assert_eq!((&events[0].id, &events[0].json["data"]), (&post.id, &body["data"]));
    let call: Value = serde_json::from_slice(events[0].request.body()).unwrap();
    let envelope = ["EventBusName", "Source", "DetailType"].map(|name| &call["Entries"][0][name]);
    assert_eq!(envelope, ["bus", "forebay", "Request Status Changed"]);
    assert_eq!(app.outbox().await.len(), 0);
}

#[tokio::test(start_paused = true)]
async fn each_change_of_status_causes_one_notification_with_its_own_id() {
    let mut app = start("fields.n = { type = 'integer', max = 2 }").await;
    app.faults.fail_rows_with(&["row-1\""]);
    app.send_as("a", records(0..5)).await;
    for _ in 0..2 {
        app.process().await;
        app.retry().await;
    }
    app.faults.clear();
    app.retry().await;
    app.process().await;
    for max in [3, 4] {
        app.change_settings(&format!(
            "{DATASET}fields.n = {{ type = 'integer', max = {max} }}{}",
            notified_sender("a")
        ));
        app.operator.redrive(&within(60)).await;
        app.process().await;
    }

    let expected = ["retrying", "completed_with_errors", "completed_with_errors", "completed"];
    assert_eq!([statuses(&app, "a"), statuses(&app, "bus")], [expected; 2]);
    assert_eq!(
        BTreeSet::from_iter(app.notifications_to("a").into_iter().map(|heard| heard.id)).len(),
        4
    );
}

#[tokio::test(start_paused = true)]
async fn no_notification_quotes_a_record() {
    let app = start("inbox = true").await;
    let warned =
        app.send_as("a", r#"[{"id":"private","ts":1},{"id":"private","ts":1,"n":2}]"#).await;
    app.drop_file("d/a/x.csv", ",id,ts\nprivate,2,3\n").await;
    app.process().await;

    assert!(receipt(&app, &warned).await.to_string().contains("private"));
    assert!(
        json!(app.receipts().await.iter().find_map(|it| it.error.as_ref()))
            .to_string()
            .contains("private")
    );
    let heard = [app.notifications_to("a"), app.notifications_to("bus")].concat();
    assert_eq!(
        BTreeSet::from_iter(heard.iter().map(ReceivedNotification::status)),
        ["completed", "failed"].into()
    );
    assert!(heard.iter().all(|it| !it.json.to_string().contains("private")), "{heard:?}");
}

/// Takes a request through `process`, `retry` and a redrive, with one kill. Row 1 is invalid until
/// the redrive, and row 2 fails until the retry. A file that cannot be read is sent too. Returns
/// false if there were too few calls to reach the kill.
async fn run_with_kill(rows: usize, mut kill: Kill) -> bool {
    let settings = "inbox = true\nfields.n = { type = 'integer' }";
    let (app, context) = (start(settings).await, format!("{kill:?}"));
    let mut corrected = app.clone();
    corrected.change_settings(&format!(
        "{DATASET}shared_keys = true\ninbox = true{}{}",
        notified_sender("a"),
        notified_sender("b")
    ));
    let id = app.send_as("a", records(0..rows).replace(r#""n":1}"#, r#""n":"x"}"#)).await;
    app.drop_file("d/a/x.json", "[{").await;
    app.faults.set(move |call| {
        let fails = |row: &str| call.actor == Actor::Process && row.contains("row-2\"");
        // The test's own queries use the operator's client, and must not be killed.
        let is_look_up = call.actor == Actor::Operator
            && matches!(&*call.operation, "GetItem" | "BatchGetItem" | "Query");
        if !is_look_up && let Some(fault) = kill.on_call() {
            return fault;
        }
        call.failing_rows(|row| fails(row).then_some(INTERNAL))
    });
    let assert_is_accurate = async |heard: &ReceivedNotification| {
        let reported = &heard.json["data"]["rows"];
        let count = |json: &Value| json.as_u64().unwrap_or(0);
        let in_table = app.stores.count("forebay").await as u64;
        let rejected = app.stores.keys("rejected/").await;
        let is_kept = rejected.iter().any(|key| key.contains(heard.request_id()));
        assert!(
            count(&reported["written"]) <= in_table && count(&reported["waiting"]) == 0,
            "{context}"
        );
        assert!(is_kept || heard.status() == "completed", "{context}: {heard:?}");
    };
    let mut was_killed = false;
    let steps = async {
        // Each step is checked by itself, because a later step could otherwise make up for a
        // notification that an earlier step has lost.
        for status in ["retrying", "completed_with_errors", "completed"] {
            let step = async || match status {
                "retrying" => app.process().await,
                "completed_with_errors" => app.retry().await,
                _ => corrected.operator.redrive(&within(60)).await,
            };
            for is_step in [true, false] {
                let run = async || if is_step { step().await } else { app.process().await };
                while app.killable(run()).await.is_none() {
                    was_killed = true;
                    wait(60).await;
                }
            }
            assert_eq!(receipt(&app, &id).await["status"], status, "{context}");
            for listener in ["a", "bus"] {
                let heard = app.notifications_to(listener);
                let last = heard.iter().rfind(|heard| heard.request_id() == id);
                assert_eq!(last.map(ReceivedNotification::status), Some(status), "{context}");
                assert!(heard.iter().any(|heard| heard.status() == "failed"), "{context}");
            }
        }
    };
    app.checking_notifications(assert_is_accurate, steps).await;
    let own = app.notifications_to("a").into_iter().filter(|heard| heard.request_id() == id);
    assert_eq!(BTreeSet::from_iter(own.map(|heard| heard.id)).len(), 3, "{context}");
    assert_eq!(app.outbox().await.len(), 0, "{context}");
    was_killed
}

#[tokio::test(start_paused = true)]
async fn a_kill_before_any_call_leaves_each_status_notified_and_never_too_soon() {
    inject_at_every_call(Fault::KillBefore, 100, async |kill| run_with_kill(4, kill).await).await;
}

#[tokio::test(start_paused = true)]
async fn a_kill_after_any_call_leaves_each_status_notified_and_never_too_soon() {
    inject_at_every_call(Fault::KillAfter, 100, async |kill| run_with_kill(4, kill).await).await;
}

#[tokio::test(start_paused = true)]
#[ignore = "slow without optimisation"]
async fn with_a_kill_at_any_call_each_status_of_a_request_of_several_chunks_is_notified() {
    kill_at_every_call(130, async |kill| run_with_kill(505, kill).await).await;
}

#[tokio::test(start_paused = true)]
async fn a_refused_notification_is_retried_with_backoff_for_three_days_and_then_shown_for_a_week() {
    let app = start("").await;
    refuse(&app, "/a", Fault::Reply(503, "private".into()));
    let id = app.send_as("a", records(0..1)).await;
    let began = Instant::now();
    let mut tries = Vec::new();
    while began.elapsed().as_secs() < 80 * 3600 {
        let minute = began.elapsed().as_secs() / 60;
        let report = app.process().await;
        if report.datasets.get("d").is_some_and(|dataset| dataset.notifications_failed > 0) {
            tries.push(minute);
        }
        if minute == 1 {
            assert_eq!(undelivered(&app).await[0]["overdue"], 1);
        }
        wait(if minute < 70 { 60 } else { 1800 }).await;
    }
    assert_eq!(tries[..7], [0, 1, 3, 7, 15, 31, 63]);
    assert!(tries.len() < 24 && (72 * 60..73 * 60).contains(tries.last().unwrap()), "{tries:?}");

    let mut shown = undelivered(&app).await;
    shown[0]["since"].take();
    let problem = "The post failed: HTTP 503";
    let expected = json!({"sender": "a", "overdue": 0, "givenUp": 1, "hasMore": false, "since": null, "problem": problem, "requests": [id]});
    assert_eq!(shown, json!([expected]));
    wait(7 * 86_400).await;
    assert_eq!(undelivered(&app).await, json!([]));
}

#[tokio::test(start_paused = true)]
async fn a_receiver_that_recovers_gets_every_notification_and_its_outage_delays_a_run_only_once() {
    let app = start("").await;
    refuse(&app, "/a", Fault::Timeout);
    for row in 0..100 {
        app.send_as("a", records([row])).await;
    }
    let began = Instant::now();
    app.process().await;
    assert!(began.elapsed() < Duration::from_secs(22), "{:?}", began.elapsed());

    app.faults.clear();
    wait(60).await;
    app.process().await;
    let heard = app.notifications_to("a");
    assert_eq!(
        (
            heard.len(),
            BTreeSet::from_iter(heard.iter().map(ReceivedNotification::request_id)).len()
        ),
        (100, 100)
    );
}

#[tokio::test(start_paused = true)]
async fn only_the_events_that_fail_inside_a_200_are_put_again() {
    let app = start("").await;
    let reply = json!({"FailedEntryCount": 1, "Entries": [{"EventId": "1"}, {"ErrorCode": "InternalFailure"}]});
    app.faults.set(move |call| match call.store {
        Store::Bus => Fault::Reply(200, reply.to_string()),
        _ => Fault::None,
    });
    let ids = [app.send(records(0..1)).await, app.send(records(1..2)).await];
    app.process().await;
    assert_eq!(undelivered(&app).await[0]["problem"], "PutEvents failed: InternalFailure");

    app.faults.clear();
    wait(60).await;
    app.process().await;
    assert_eq!(
        Vec::from_iter(app.notifications_to("bus").iter().map(ReceivedNotification::request_id)),
        [&ids[1]]
    );
}

/// Returns the longest time from a 202 to the write of its row, for either sender, and the longest
/// time from a 202 to a notification to `b`.
async fn delays_beside(receiver_of_a: Fault) -> [Duration; 2] {
    let app = start("").await;
    refuse(&app, "/a", receiver_of_a);
    app.faults.journal.start();
    let began = Instant::now();
    let posts = (0..60).map(async |row| {
        wait_millis(row as u64 * 700).await;
        (app.send_as(["a", "b"][row % 2], records([row])).await, Instant::now())
    });
    let (posts, _) = app.with_arrivals(at_once, join_all(posts)).await;

    let entries = app.faults.journal.entries();
    let heard = app.notifications_to("b");
    let rows = posts.iter().enumerate().map(|(row, (_, accepted))| {
        let is_this_row = |text: &String| text.contains(&format!("row-{row}\""));
        began + entries.iter().find(|it| it.call.rows.iter().any(is_this_row)).unwrap().at
            - *accepted
    });
    let notifications = posts.iter().skip(1).step_by(2).map(|(id, accepted)| {
        heard.iter().find(|heard| heard.request_id() == id).unwrap().at - *accepted
    });
    [rows.max().unwrap(), notifications.max().unwrap()]
}

#[tokio::test(start_paused = true)]
async fn a_dead_receiver_delays_no_row_and_no_other_senders_notification() {
    let healthy = delays_beside(Fault::None).await;
    for fault in [Fault::Timeout, Fault::ServerError] {
        let dead = delays_beside(fault.clone()).await;
        println!("a row and a notification: {healthy:?}, and beside {fault:?}: {dead:?}");
        // A run that is waiting for a receiver learns of an arrival only when it next polls the
        // wake-up item.
        let is_as_prompt =
            |(dead, healthy): (&Duration, Duration)| *dead <= healthy + Duration::from_millis(60);
        assert!(dead.iter().zip(healthy).all(is_as_prompt));
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_to_archive_does_not_repeat_notifications() {
    let app = start("").await;
    app.send_as("a", records(0..1)).await;
    app.faults.set(|call| if call.operation == "CopyObject" { Fault::Denied } else { Fault::None });
    app.process().await;
    app.process().await;
    app.faults.clear();
    app.process().await;
    assert_eq!(statuses(&app, "a"), ["completed"]);
}

#[tokio::test(start_paused = true)]
async fn the_notification_of_a_new_status_is_retried_for_its_own_three_days() {
    let app = start("").await;
    app.faults.set(|call| match call.store {
        Store::Receiver => Fault::ServerError,
        _ => call.failing_rows(|_| (call.actor == Actor::Process).then_some(INTERNAL)),
    });
    app.send_as("a", records(0..1)).await;
    app.process().await;
    wait(3 * 86_400).await;
    app.retry().await;
    app.process().await;

    app.faults.clear();
    wait(60).await;
    app.process().await;
    assert_eq!(statuses(&app, "a"), ["completed"]);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_retrying_a_second_time_gets_a_notification_with_a_new_id() {
    let app = start("max_retry_runs = 1").await;
    app.faults.fail_rows_with(&["row-0\""]);
    app.send_as("a", records(0..1)).await;
    app.process().await;
    app.retry().await;
    app.process().await;
    app.operator.redrive(&within(60)).await;
    app.process().await;

    assert_eq!(statuses(&app, "a"), ["retrying", "completed_with_errors", "retrying"]);
    let heard = app.notifications_to("a");
    assert_ne!(heard[0].id, heard[2].id);
}

#[tokio::test(start_paused = true)]
async fn a_notification_that_was_given_up_can_be_sent_again() {
    let app = start("").await;
    refuse(&app, "/a", Fault::ServerError);
    app.send_as("a", records(0..1)).await;
    app.process().await;
    wait(4 * 86_400).await;
    app.process().await;
    assert_eq!(undelivered(&app).await[0]["givenUp"], 1);
    app.faults.clear();

    assert_eq!(app.operator.notify(&within(60)).await.unwrap().datasets["d"].requests, 1);
    app.process().await;

    assert_eq!(statuses(&app, "a"), ["completed"]);
    assert_eq!(app.outbox().await.len(), 0);
}
