//! Tests of how refused posts and silent datasets are recorded, and of what that costs.

use forebay_core::Selection;
use forebay_tests::{App, DATASET, faults::Fault};

use crate::support::*;

/// Returns each recorded refusal as `dataset sender code count`.
async fn recorded_refusals(app: &App) -> Vec<String> {
    let all = app.operator.queries().refusals(&Selection::default()).await.unwrap();
    let line = |refusal| {
        let json = serde_json::to_value(refusal).unwrap();
        format!("{} {} {} {}", json["dataset"], json["sender"], json["code"], json["count"])
            .replace('"', "")
    };
    let mut lines = Vec::from_iter(all.iter().map(line));
    lines.sort();
    lines
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_unknown_tokens_costs_ten_writes_and_then_two_a_minute() {
    let app = App::start(DATASET).await;
    let mut random = fastrand::Rng::with_seed(1);
    let mut word = || String::from_iter((0..12).map(|_| random.lowercase()));
    for _ in 0..10 {
        for _ in 0..10_000 {
            let route = format!("/v1/datasets/{}/requests", word());
            let token = format!("Bearer {}", word());
            assert_eq!(
                app.call("POST", &route, &[("authorization", &token)], ONE_ROW).await.status,
                401
            );
        }
        wait(30).await;
    }

    let calls = app.faults.take_calls();
    assert_eq!(calls.len(), 19, "100,000 refusals in five minutes");
    assert!(app.stores.count(&app.stores.variables["FOREBAY_STATE_TABLE"]).await <= 2);
    let recorded_refusals = recorded_refusals(&app).await;
    assert!(
        recorded_refusals.len() == 1
            && recorded_refusals[0].starts_with("null null invalid_token "),
        "{recorded_refusals:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn refused_posts_are_counted_for_a_day_by_dataset_sender_and_code() {
    let app = App::start(DATASET).await;
    for (route, body) in
        [("d/requests", "[{"), ("d/requests", "[{"), ("e/requests", ONE_ROW), ("d/validate", "[{")]
    {
        app.post(route, &[], body).await;
    }
    app.call("POST", "/v1/datasets/d/requests", &[], ONE_ROW).await;
    app.get("d/requests/nonsense").await;
    app.call("PUT", "/v1/datasets/d/requests", &[], ONE_ROW).await;

    let expected = [
        "d default invalid_json 2",
        "d null method_not_allowed 1",
        "d null missing_credentials 1",
        "null default unknown_dataset 1",
    ];
    assert_eq!(recorded_refusals(&app).await, expected);
    wait(24 * 3600).await;
    assert_eq!(recorded_refusals(&app).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_state_table_that_hangs_does_not_change_the_refusal() {
    let app = App::start(DATASET).await;
    app.faults.set(|_| Fault::Timeout);
    assert_eq!(app.post("d/requests", &[], "[{").await.problem(), (400, "invalid_json"));
}

#[tokio::test(start_paused = true)]
async fn silence_counts_from_the_last_arrival_even_during_a_pause_and_ignores_replays() {
    let app = App::start(&dataset("expect_every = '1h'", "")).await;
    let is_silent = async |after_minutes: u64| {
        wait(after_minutes * 60).await;
        let by_run = app.process().await.datasets.get("d").is_some_and(|report| report.silent);
        assert_eq!(
            app.operator.queries().overview(&Selection::default()).await.unwrap()[0].silent,
            by_run
        );
        by_run
    };
    assert_eq!([is_silent(0).await, is_silent(59).await, is_silent(2).await], [false, false, true]);
    app.send(ONE_ROW).await;
    assert_eq!([is_silent(0).await, is_silent(59).await], [false, false]);
    app.operator.replay(&all_requests()).await;
    assert_eq!([is_silent(2).await, is_silent(1).await], [true, true]);
    app.operator.set_paused(&"d".parse().unwrap(), true).await.unwrap();
    app.send(ONE_ROW).await;
    assert_eq!([is_silent(1).await, is_silent(60).await], [false, true]);
}
