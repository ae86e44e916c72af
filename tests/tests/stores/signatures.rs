//! Tests of Standard Webhooks signatures, which that standard's own library generates here.

use std::time::Duration;

use forebay_tests::{
    App, DATASET, Reply,
    faults::{Fault, Store},
};
use serde_json::json;
use standardwebhooks::Webhook;

use crate::support::*;

const OLD: &str = "whsec_b2xkIHNlY3JldCBmb3IgdGVzdHMgb25seQ==";
const NEW: &str = "whsec_bmV3IHNlY3JldCBmb3IgdGVzdHMgb25seQ==";
/// A body with unusual spacing and an escape, whose bytes would change if it were serialized again.
const BODY: &str = "{ \"id\" :\t\"caf\\u00e9\",  \"ts\": 1 }\n";

async fn start(sources: &str) -> App {
    let settings =
        format!("{DATASET}[senders.shop]\nwebhook_secrets = [{sources}]\ndatasets = ['d']");
    // The fault layer answers for Secrets Manager, so nothing connects to this endpoint.
    let endpoint = ("AWS_ENDPOINT_URL_SECRETS_MANAGER", "http://127.0.0.1:1");
    App::with_variables(&settings, &[("OLD", OLD), ("NEW", NEW), endpoint]).await
}

fn sign(secret: &str, id: &str, time: i64) -> String {
    Webhook::new(secret).unwrap().sign(id, time, BODY.as_bytes()).unwrap()
}

async fn deliver(app: &App, id: &str, time: i64, signature: &str, body: &str) -> Reply {
    let time = time.to_string();
    let headers =
        [("webhook-id", id), ("webhook-timestamp", &time), ("webhook-signature", signature)];
    app.call("POST", "/v1/datasets/d/requests", &headers, body.to_owned()).await
}

async fn send(app: &App, secret: &str, id: &str) -> Reply {
    let now = app.clock.now().as_second();
    deliver(app, id, now, &sign(secret, id, now), BODY).await
}

fn set_secrets_manager_reply(app: &App, answer: Fault) {
    app.faults
        .set(move |call| if call.store == Store::Secrets { answer.clone() } else { Fault::None });
}

fn secret(text: &str) -> Fault {
    Fault::Reply(200, json!({"SecretString": text}).to_string())
}

#[tokio::test(start_paused = true)]
async fn a_signature_covers_the_exact_bytes_and_its_id_is_the_idempotency_key() {
    let app = start("{ env = 'OLD' }").await;
    let id = send(&app, OLD, "msg_1").await.accepted();
    tokio::time::advance(Duration::from_secs(600)).await;
    assert_eq!(send(&app, OLD, "msg_1").await.accepted(), id);
    assert_ne!(send(&app, OLD, "msg_2").await.accepted(), id);
    app.process().await;
    assert_eq!(item_keys(&app).await, ["café/1"]);
    let receipt = app.operator.queries().find(id.parse().unwrap()).await.unwrap().unwrap();
    assert_eq!(receipt.sender.as_str(), "shop");
}

#[tokio::test(start_paused = true)]
async fn any_change_to_what_was_signed_is_refused_and_stores_nothing() {
    let app = start("{ env = 'OLD' }").await;
    let now = app.clock.now().as_second();
    let good = sign(OLD, "msg", now);
    for reply in [
        deliver(&app, "msg", now, &good, &BODY.replace('1', "2")).await,
        deliver(&app, "msg", now, &good, BODY.trim_end()).await,
        deliver(&app, "other", now, &good, BODY).await,
        deliver(&app, "msg", now + 1, &good, BODY).await,
        deliver(&app, "msg", now, &good[..good.len() - 4], BODY).await,
        send(&app, NEW, "msg").await,
    ] {
        assert_refused(&reply, 401, "invalid_signature", "exact bytes");
    }
    let empty = deliver(&app, "msg", now, "v1,", BODY).await;
    assert_refused(&empty, 401, "invalid_signature", "holds no signature");
    for seconds in [-301, 301] {
        // The clock may have reached the next second since the test began.
        let time = app.clock.now().as_second() + seconds;
        let reply = deliver(&app, "msg", time, &sign(OLD, "msg", time), BODY).await;
        assert_refused(&reply, 401, "invalid_signature", "300");
    }
    assert_nothing_stored(&app).await;
}

#[tokio::test(start_paused = true)]
async fn either_side_may_hold_two_secrets_during_a_rotation() {
    let both = start("{ env = 'OLD' }, { env = 'NEW' }").await;
    assert_eq!(
        (send(&both, OLD, "a").await.status, send(&both, NEW, "b").await.status),
        (202, 202)
    );

    let one = start("{ env = 'NEW' }").await;
    let now = one.clock.now().as_second();
    let signatures = format!("{} v2,other {}", sign(OLD, "a", now), sign(NEW, "a", now));
    assert_eq!(deliver(&one, "a", now, &signatures, BODY).await.status, 202);
}

#[tokio::test(start_paused = true)]
async fn a_stored_secret_is_fetched_when_first_needed_and_kept_for_five_minutes() {
    let app = start("{ secrets_manager = 'forebay/shop' }").await;
    let fetched = || {
        let calls = app.faults.take_calls().into_iter().filter(|call| call.store == Store::Secrets);
        calls.map(|call| call.json["SecretId"].clone()).collect::<Vec<_>>()
    };
    set_secrets_manager_reply(&app, secret(OLD));
    app.send(ONE_ROW).await;
    assert_eq!(fetched(), [""; 0]);
    send(&app, OLD, "a").await.accepted();
    set_secrets_manager_reply(&app, secret(NEW));
    send(&app, OLD, "b").await.accepted();
    assert_eq!(send(&app, NEW, "c").await.status, 401);
    assert_eq!(fetched(), ["forebay/shop"]);

    tokio::time::advance(Duration::from_secs(301)).await;
    assert_eq!((send(&app, OLD, "d").await.status, send(&app, NEW, "d").await.status), (401, 202));
    assert_eq!(fetched(), ["forebay/shop"]);
}

#[tokio::test(start_paused = true)]
async fn a_known_secret_outlasts_an_outage_but_not_a_denial() {
    let app = start("{ secrets_manager = 'forebay/shop' }").await;
    for (answer, status) in [
        (Fault::ServerError, 503),
        (secret(OLD), 202),
        (Fault::ServerError, 202),
        (Fault::Denied, 503),
    ] {
        set_secrets_manager_reply(&app, answer.clone());
        tokio::time::advance(Duration::from_secs(301)).await;
        assert_eq!(send(&app, OLD, "a").await.status, status, "{answer:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_unset_secret_is_not_an_empty_key() {
    let app = start("{ env = 'UNSET' }").await;
    assert_refused(&send(&app, "whsec_", "a").await, 503, "unavailable", "secret");
    assert_nothing_stored(&app).await;
}
