//! Tests that all posts with the same idempotency key are one request.

use std::{collections::BTreeSet, time::Duration};

use forebay_tests::{App, DATASET, faults::Fault};

use crate::support::*;

const KEY: &[(&str, &str)] = &[("idempotency-key", "batch/1")];

#[tokio::test(start_paused = true)]
async fn twenty_simultaneous_posts_create_one_request() {
    let app = App::start(DATASET).await;
    let replies =
        futures::future::join_all((0..20).map(|_| app.post("d/requests", KEY, ONE_ROW))).await;
    let ids: BTreeSet<_> = replies.iter().map(|reply| reply.accepted()).collect();
    assert_eq!((ids.len(), app.stores.keys("pending/").await.len()), (1, 1));
    app.process().await;
    assert_eq!(app.summary(ids.first().unwrap()).await, "completed: 1 written");
}

#[tokio::test(start_paused = true)]
async fn a_resend_recovers_from_a_kill_between_storing_the_key_and_storing_the_body() {
    let app = App::start(DATASET).await;
    app.faults.set(|call| {
        if call.keys[0].starts_with("pending/") { Fault::KillBefore } else { Fault::None }
    });
    assert!(app.killable(app.post("d/requests", KEY, ONE_ROW)).await.is_none());
    let stored = app.stores.keys("").await;
    assert!(matches!(&stored[..], [claim] if claim.starts_with("idempotency/")), "{stored:?}");

    app.faults.clear();
    let id = post_and_process(&app, KEY, ONE_ROW).await;
    assert!(String::from_utf8(app.stores.object(&stored[0]).await).unwrap().contains(&id));
    assert_eq!(app.summary(&id).await, "completed: 1 written");
}

#[tokio::test(start_paused = true)]
async fn a_late_resend_neither_counts_twice_nor_undoes_a_correction() {
    let app = App::start(DATASET).await;
    let id = post_and_process(&app, KEY, ONE_ROW).await;
    let receipt = app.receipt(&id).await;
    app.ingest(r#"{"id":"a","ts":1,"corrected":true}"#).await;
    assert_eq!(post_and_process(&app, KEY, ONE_ROW).await, id);
    assert_eq!(app.receipt(&id).await, receipt);
    assert_eq!(app.stores.items().await["a/1"]["corrected"], true);
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn a_key_with_another_body_type_charset_or_parameter_is_refused() {
    let app = App::start(DATASET).await;
    let send = async |query: &str, content_type, body: &'static str| {
        app.post(&format!("d/requests{query}"), &[KEY[0], ("content-type", content_type)], body)
            .await
    };
    let id = send("", "application/json", ONE_ROW).await.accepted();
    for reply in [
        send("", "application/json", r#"{"id":"b","ts":1}"#).await,
        send("", "application/x-ndjson", ONE_ROW).await,
        send("", "application/json; charset=cp949", ONE_ROW).await,
        send("?param.site=x", "application/json", ONE_ROW).await,
    ] {
        assert_refused(&reply, 422, "idempotency_key_reused", &id);
    }
    assert_eq!(send("", "text/plain; charset=utf8", ONE_ROW).await.accepted(), id);
    app.process().await;
    assert_eq!(item_keys(&app).await, ["a/1"]);
}

#[tokio::test(start_paused = true)]
async fn a_key_is_reserved_for_24_hours_and_can_then_be_reused() {
    let app = App::start(DATASET).await;
    let first = app.post("d/requests", KEY, ONE_ROW).await.accepted();
    tokio::time::advance(Duration::from_secs(24 * 3600 - 60)).await;
    assert_eq!(app.post("d/requests", KEY, ONE_ROW).await.accepted(), first);

    tokio::time::advance(Duration::from_secs(120)).await;
    let race = (0..5).map(|_| app.post("d/requests", KEY, r#"{"id":"b","ts":1}"#));
    let ids: BTreeSet<_> =
        futures::future::join_all(race).await.iter().map(|reply| reply.accepted()).collect();
    assert!(ids.len() == 1 && !ids.contains(&first), "{ids:?}");
    app.process().await;
    assert_eq!(item_keys(&app).await, ["a/1", "b/1"]);
}

#[tokio::test(start_paused = true)]
async fn without_a_key_a_resend_is_a_new_request_and_no_new_item() {
    let app = App::start(DATASET).await;
    assert_ne!(
        post_and_process(&app, &[], ONE_ROW).await,
        post_and_process(&app, &[], ONE_ROW).await
    );
    assert_eq!(item_keys(&app).await, ["a/1"]);
}
