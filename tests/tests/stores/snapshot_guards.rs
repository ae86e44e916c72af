//! Tests of the guards that stop a snapshot from removing items by mistake.

use forebay_tests::{
    App, DATASET,
    mirror::{DELETES, SNAPSHOTS, catalogue, many, products},
    token_hash,
};
use serde_json::json;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_cut_off_file_is_held_with_no_effect_until_an_operator_lets_it_through() {
    let app = App::start(&catalogue("replace", SNAPSHOTS)).await;
    app.apply_snapshot(1, &many(0..60, 1)).await;
    app.take_writes();
    let id = app.send_snapshot(5, &many(0..47, 5)).await;
    assert_eq!(app.process().await.datasets["d"].failed_requests, 1);

    assert_eq!((app.outcome(&id).await, app.take_writes()), ("failed; too_many_deletes".into(), 0));
    let message = app.receipt(&id).await["error"]["message"].to_string();
    assert!(message.contains("13 of the 60") && message.contains("--allow-deletes"), "{message}");
    assert_eq!(app.apply_rows(2, "late=2").await, "completed: 1 written", "no watermark was set");

    // Neither an ordinary redrive nor a redrive of all requests overrides the guard.
    let mut of_all = all_requests();
    of_all.allow_deletes = true;
    for run in [only_request(&id), of_all] {
        app.operator.redrive(&run).await;
        app.process().await;
        assert_eq!(app.outcome(&id).await, "failed; too_many_deletes");
    }
    let mut run = only_request(&id);
    run.allow_deletes = true;
    app.operator.redrive(&run).await;
    app.process().await;
    assert_eq!(app.outcome(&id).await, "completed: 47 written; 14 removed");
    assert_eq!(
        (app.stores.count("forebay").await, app.stores.keys("rejected/").await.len()),
        (47, 0)
    );
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn an_empty_file_is_held_whatever_the_limit_and_can_be_discarded() {
    let app =
        App::start(&catalogue("merge", &SNAPSHOTS.replace(" }", ", max_deleted = '100%' }"))).await;
    assert_eq!(app.apply_snapshot(1, "").await, "completed: no rows; 0 removed");
    // Both snapshots are pending at once, and the second is compared with the items that the first
    // leaves.
    app.send_snapshot(2, &many(0..30, 1)).await;
    let id = app.post("d/requests?param.rev=3&snapshot=true", CSV, "sku,price\n").await.accepted();
    app.process().await;
    assert_eq!(app.outcome(&id).await, "failed; too_many_deletes");
    app.operator.discard(&only_request(&id)).await;

    assert_eq!(app.stores.keys("rejected/").await, [""; 0]);
    assert_eq!(app.apply_snapshot(2, "a=1").await, "completed: 1 written; 30 removed");
    assert_eq!(app.apply_snapshot(2, "a=1").await, "completed: 1 unchanged; 0 removed");
}

#[tokio::test(start_paused = true)]
async fn a_replay_of_a_snapshot_that_was_let_through_is_held_again() {
    let app = App::start(&catalogue("replace", SNAPSHOTS)).await;
    app.apply_rows(1, "a=1").await;
    let id = app.send_snapshot(2, "").await;
    app.process().await;
    let mut run = only_request(&id);
    run.allow_deletes = true;
    app.operator.redrive(&run).await;
    app.process().await;
    app.apply_rows(3, "b=3").await;

    let report = app.operator.replay(&only_request(&id)).await;
    app.process().await;
    let replay = report.datasets["d"].replays.values().next().unwrap().to_string();
    assert_eq!(
        (app.outcome(&replay).await, app.prices().await),
        ("failed; too_many_deletes".into(), "b=3".into())
    );
}

#[tokio::test(start_paused = true)]
async fn a_snapshots_own_deletes_count_towards_the_limit() {
    let app = App::start(&catalogue("replace", &format!("{DELETES}{SNAPSHOTS}"))).await;
    app.apply_rows(1, &many(0..11, 1)).await;
    let deletes: String = (0..11).map(|number| format!("-p{number:05} ")).collect();
    assert_eq!(app.apply_snapshot(2, &deletes).await, "failed; too_many_deletes");
}

#[tokio::test(start_paused = true)]
async fn a_rejected_or_retrying_row_keeps_its_item() {
    let app = App::start(&catalogue("replace", SNAPSHOTS)).await;
    app.apply_snapshot(1, "a=1 b=1 c=1").await;
    app.faults.fail_rows_with(&[r#""b""#]);
    assert_eq!(
        app.apply_snapshot(5, "a=x b=5").await,
        "retrying: 1 retrying, 1 rejected; 1 removed"
    );
    assert_eq!(app.prices().await, "a=1 b=1");
    assert_eq!(app.apply_rows(3, "a=3").await, "completed: 1 superseded", "the watermark beats it");

    app.faults.clear();
    app.retry().await;
    assert_eq!(app.prices().await, "a=1 b=5");
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_key_turns_a_snapshot_into_an_ordinary_request() {
    let app = App::start(&catalogue("replace", SNAPSHOTS)).await;
    app.apply_snapshot(1, "a=1 b=1").await;
    let (route, cut) = ("?param.rev=5&snapshot=true", "price,sku\n5\n5,a\n");
    let validation = app.post(&format!("d/validate{route}"), CSV, cut).await.json;
    let id = app.post(&format!("d/requests{route}"), CSV, cut).await.accepted();
    app.process().await;

    assert!(
        app.outcome(&id)
            .await
            .starts_with("completed_with_errors: 1 written, 1 rejected; 0 removed")
    );
    let warnings = app.receipt(&id).await["warnings"].clone();
    let warning = warnings.as_array().unwrap().last().unwrap();
    assert_eq!((&warning["code"], &warning["row"]), (&json!("snapshot_incomplete"), &json!(0)));
    assert_eq!(validation["warnings"], warnings);
    assert_eq!(app.apply_rows(3, "c=3").await, "completed: 1 written", "no watermark was set");

    let without_version = app.post("d/requests?snapshot=true", &[], "[]").await.accepted();
    app.process().await;
    assert_eq!(
        app.outcome(&without_version).await,
        "completed_with_errors: no rows; 0 removed; snapshot_incomplete"
    );
    assert_eq!(app.prices().await, "a=5 b=1 c=3");
}

#[tokio::test(start_paused = true)]
async fn whether_a_request_is_a_snapshot_and_its_scope_are_frozen_on_arrival() {
    let settings = |snapshot: &str| catalogue("replace", snapshot);
    let mut app = App::start(&settings("ignore_warnings = ['snapshot_ignored']")).await;
    app.apply_rows(1, "a=1").await;
    app.post("d/requests?param.rev=1&snapshot=banana", &[], "[]").await.accepted();
    let before_the_setting = app.send_snapshot(2, "b=2").await;
    app.change_settings(&settings(SNAPSHOTS));
    let of_a_partition = app.send_snapshot(3, "c=3").await;
    app.change_settings(&settings(&SNAPSHOTS.replace("partition", "dataset")));
    app.process().await;

    assert_eq!(app.outcome(&before_the_setting).await, "completed: 1 written");
    assert_eq!(app.outcome(&of_a_partition).await, "failed; snapshot_ignored");
    let mut run = only_request(&of_a_partition);
    run.allowed.push("snapshot_ignored".parse().unwrap());
    app.operator.redrive(&run).await;
    app.process().await;
    let outcome = app.outcome(&of_a_partition).await;
    assert_eq!(outcome, "completed: 1 written; 0 removed; snapshot_ignored");
    assert_eq!(app.prices().await, "a=1 b=2 c=3");
}

#[tokio::test(start_paused = true)]
async fn only_permitted_senders_can_ask_for_a_snapshot() {
    let senders = format!(
        "[senders.helper]\ntoken_sha256 = ['{}']\ndatasets = ['d']\n[senders.hook]\n\
         webhook_secrets = [{{ env = 'SECRET' }}]\ndatasets = ['d']",
        token_hash("helper")
    );
    let settings = |always| {
        format!(
            "{DATASET}shared_keys = true\n\
             snapshot = {{ scope = 'dataset', always = {always}, \
             senders = ['default', 'hook'], max_deleted = '100%' }}\n{senders}"
        )
    };
    let mut app = App::with_variables(&settings(false), &[("SECRET", "whsec_c2VjcmV0")]).await;
    let helper = [("authorization", "Bearer helper")];
    let now = app.clock.now().as_second();
    let signature = standardwebhooks::Webhook::new("whsec_c2VjcmV0")
        .unwrap()
        .sign("1", now, ONE_ROW.as_bytes())
        .unwrap();
    let now = now.to_string();
    let signed =
        [("webhook-id", "1"), ("webhook-timestamp", &now), ("webhook-signature", &signature)];
    let upload =
        json!({"sha256": token_hash(""), "bytes": 1, "contentType": "text/csv"}).to_string();
    for (route, headers, body, words) in [
        ("requests", &helper[..], ONE_ROW, "`snapshot.senders`"),
        ("uploads", &helper, &upload, "`snapshot.senders`"),
        ("requests", &signed, ONE_ROW, "does not cover the URL"),
    ] {
        let reply = app
            .call(
                "POST",
                &format!("/v1/datasets/d/{route}?snapshot=true"),
                headers,
                body.to_owned(),
            )
            .await;
        assert_refused(&reply, 403, "snapshot_forbidden", words);
    }
    assert_refused(
        &app.post("d/requests?snapshot=yes", &[], ONE_ROW).await,
        400,
        "invalid_parameter",
        "true or false",
    );
    assert_nothing_stored(&app).await;

    app.change_settings(&settings(true));
    post_and_process(&app, &[], r#"{"id":"first","ts":1}"#).await;
    app.call("POST", "/v1/datasets/d/requests", &helper, r#"{"id":"second","ts":1}"#)
        .await
        .accepted();
    app.process().await;
    assert_eq!(item_keys(&app).await, ["first/1", "second/1"]);
    app.call("POST", "/v1/datasets/d/requests", &signed, ONE_ROW).await.accepted();
    app.process().await;
    assert_eq!(item_keys(&app).await, ["a/1"]);
}

#[tokio::test(start_paused = true)]
async fn an_idempotency_key_does_not_turn_a_request_into_a_snapshot() {
    let app = App::start(&catalogue("replace", SNAPSHOTS)).await;
    let key = [("idempotency-key", "k")];
    app.post("d/requests?param.rev=1", &key, products("a=1")).await.accepted();
    let again = app.post("d/requests?param.rev=1&snapshot=true", &key, products("a=1")).await;
    assert_refused(&again, 422, "idempotency_key_reused", "`snapshot`");
}

#[tokio::test(start_paused = true)]
#[ignore = "slow without optimisation"]
async fn a_snapshot_past_the_limit_is_refused_or_fails_and_has_no_effect() {
    let app = App::start(&format!(
        "{DATASET}snapshot = {{ scope = 'dataset', always = true, senders = ['default'] }}"
    ))
    .await;
    let body = forebay_tests::gzip(format!("id,ts\n{}", "a,1\n".repeat(2_000_001)).as_bytes());
    assert_refused(
        &app.post("d/requests", CSV, body.clone()).await,
        413,
        "snapshot_too_large",
        "2000000",
    );
    let id = app.upload("text/csv", body).await;
    app.process().await;
    assert_eq!(
        (app.outcome(&id).await, item_keys(&app).await),
        ("failed; snapshot_too_large".into(), vec![])
    );
}
