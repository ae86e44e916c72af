//! Tests of the three function binaries, run as Lambda runs them.

use forebay_tests::repository;
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn every_sample_event_runs_in_its_function() {
    let dev = Dev::idle(&std::fs::read_to_string(repository("config/forebay.toml")).unwrap()).await;
    let files = std::fs::read_dir(repository("events")).unwrap();
    let mut files: Vec<_> = files.map(|file| file.unwrap().file_name()).collect();
    files.sort();
    assert_eq!(
        files,
        ["arrival.json", "process.json", "receive-rest.json", "receive.json", "retry.json"]
    );

    let receive = dev.function("receive").await;
    let by_http_api = receive.call(event("receive.json")).await.accepted();
    let by_rest_api = receive.call(event("receive-rest.json")).await.accepted();
    assert_eq!(receive.receipt(&by_http_api).await["status"], "pending");
    let processed = dev.function("process").await.invoke(event("process.json")).await;
    let retried = dev.function("retry").await.invoke(event("retry.json")).await;

    assert_eq!(processed["datasets"]["readings"]["rows"]["written"], 63);
    assert_eq!(retried, json!({"datasets": {}}));
    for id in [by_http_api, by_rest_api] {
        assert_eq!(receive.receipt(&id).await["status"], "completed");
    }
    assert_eq!(dev.item_count().await, 63);
    assert_eq!(dev.stores.keys("pending/").await, [""; 0]);
}

#[tokio::test]
async fn an_s3_event_gets_its_dataset_processed_and_an_s3_test_event_starts_nothing() {
    let dev = Dev::idle(&std::fs::read_to_string(repository("config/forebay.toml")).unwrap()).await;
    let receive = dev.function("receive").await;
    let process = dev.function("process").await;
    let id = receive.call(event("receive.json")).await.accepted();
    let test_event = json!({"Records": [{"body": r#"{"Event": "s3:TestEvent"}"#}]});

    assert_eq!(process.invoke(test_event).await, json!({"datasets": {}}));
    let report = process.invoke(event("arrival.json")).await;

    assert_eq!(report["datasets"]["readings"]["rows"]["written"], 60);
    assert_eq!(receive.receipt(&id).await["status"], "completed");
    // A run on arrival must not count as a scheduled run, or it would hide a stopped schedule.
    assert!(process.log().iter().all(|line| line["ProcessRuns"].is_null()));
}

#[tokio::test]
async fn rows_whose_writes_fail_are_set_aside_and_retry_writes_them() {
    let dev = Folder::new().dev("--no-schedule --fail-writes 40").await;
    let receive = dev.function("receive").await;
    let id = receive.call(event("receive.json")).await.accepted();

    dev.function("process").await.tick().await;

    let receipt = receive.receipt(&id).await;
    let set_aside = dev.stores.lines("failed/").await.len();
    assert_eq!(receipt["status"], "retrying");
    assert_eq!(receipt["rows"]["retrying"], set_aside);
    assert_eq!(dev.item_count().await, 60 - set_aside);
    assert_eq!(dev.stores.keys("pending/").await, [""; 0]);

    // Failures are random in each run, and a row that failed seven times would be rejected. So the
    // retry runs without failures.
    let dev = dev.kill().dev("--no-schedule").await;
    let report = dev.function("retry").await.invoke(event("retry.json")).await;

    assert_eq!(report["datasets"]["readings"]["rows"]["written"], set_aside);
    assert_eq!(dev.function("receive").await.receipt(&id).await["status"], "completed");
    assert_eq!(dev.item_count().await, 60);
    assert_eq!(dev.stores.keys("failed/").await, [""; 0]);
}

#[tokio::test]
async fn retry_runs_under_failing_writes_end_in_a_completed_receipt() {
    let dev = Folder::new().dev("--no-schedule --fail-writes 5").await;
    let id = dev.post(readings(0..400)).await;
    dev.function("process").await.tick().await;
    assert_eq!(dev.receipt(&id).await["status"], "retrying");

    let retry = dev.function("retry").await;
    wait_for("the last row", async || (retry.tick().await["awaitingRetry"] == 0).then_some(()))
        .await;

    assert_eq!(dev.receipt(&id).await["status"], "completed");
    assert_eq!(dev.item_count().await, 400);
}

#[tokio::test]
async fn in_an_outage_requests_are_accepted_and_stay_pending() {
    let dev = Folder::new().dev("--no-schedule --fail-writes 100").await;
    dev.function("receive").await.post(readings(0..5)).await;

    let report = dev.function("process").await.tick().await;

    assert_eq!(report["tableUnavailable"], true);
    assert_eq!(dev.stores.keys("").await, dev.stores.keys("pending/").await);
    assert_eq!(dev.stores.keys("pending/").await.len(), 1);
    dev.forebay("process").await.exits(3);
}

#[tokio::test]
async fn a_function_with_no_sender_refuses_everyone() {
    let dev = Dev::idle(&settings("")).await;
    let receive = dev.function_with("receive", &[("FOREBAY_TOKEN_SHA256", "")]).await;
    let mut anonymous = event("receive.json");
    anonymous["headers"].as_object_mut().unwrap().remove("authorization");

    receive.call(anonymous).await.refused(401, "missing_credentials");
    receive.call(event("receive.json")).await.refused(401, "invalid_token");

    assert_eq!(dev.stores.keys("").await, [""; 0]);
}

#[tokio::test]
async fn under_sam_local_a_missing_endpoint_stops_every_function() {
    let dev = Dev::idle(&settings("")).await;
    let sam_local = ("AWS_SAM_LOCAL", "true");
    for name in ["receive", "process", "retry"] {
        for missed in ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL_DYNAMODB"] {
            // Without settings no client is built, so nothing is called even if the guard is
            // broken.
            let changes =
                [sam_local, ("AWS_ENDPOINT_URL", ""), (missed, ""), ("FOREBAY_CONFIG", "none")];
            let log = dev.function_with(name, &changes).await.fails_to_start().await;
            assert!(log.contains("would reach real AWS"), "{log}");
        }
    }
    dev.function_with("receive", &[sam_local]).await.post(readings(0..1)).await;
}

#[tokio::test]
async fn a_mistake_in_the_settings_stops_a_function_with_file_and_line() {
    let dev = Dev::idle(&settings("")).await;
    dev.save_settings(&settings(r#"score = { type = "nmber" }"#));
    let process = dev.function("process").await;

    process.fails_to_start().await;

    let message = process.log()[0]["message"].to_string();
    assert!(message.contains("forebay.toml:6") && message.contains("nmber"), "{message}");
}

#[tokio::test]
async fn the_sample_events_token_works_only_under_sam_local() {
    let dev = Dev::idle(&settings("")).await;
    let mut published = event("receive.json");
    published["headers"]["authorization"] = format!("Bearer {PUBLISHED_TOKEN}").into();
    let hash = sha256(PUBLISHED_TOKEN);
    for (is_local, status) in [("", 401), ("true", 202)] {
        let variables = [("FOREBAY_TOKEN_SHA256", hash.as_str()), ("AWS_SAM_LOCAL", is_local)];
        let receive = dev.function_with("receive", &variables).await;
        assert_eq!(receive.call(published.clone()).await.status, status);
    }
}
