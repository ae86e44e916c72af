//! Tests of who may send, and of what each sender can see.

use forebay_tests::{App, DATASET, Reply, TOKEN, token_hash};
use serde_json::json;

use crate::support::*;

/// Starts an app in which `ann` has two tokens and may use both datasets. The other sender is
/// called `ann-2`, so that her name is a prefix of its name.
async fn start() -> App {
    let dataset = |name| {
        DATASET.replace(".d]", &format!(".{name}]")).replace("{id}", &format!("{name}#{{id}}"))
            + "shared_keys = true\n"
    };
    let [ann, spare, other] = ["ann", "spare", "other"].map(token_hash);
    let senders = format!(
        "[senders.ann]\ntoken_sha256 = ['{ann}', '{spare}']\ndatasets = ['d', 'e']\n\
         [senders.ann-2]\ntoken_sha256 = ['{other}']\ndatasets = ['d']"
    );
    App::start(&(dataset("d") + &dataset("e") + &senders)).await
}

async fn call(app: &App, token: &str, method: &str, route: &str, body: &'static str) -> Reply {
    let headers = [("authorization", &*format!("Bearer {token}")), ("idempotency-key", "shared")];
    app.call(method, &format!("/v1/datasets/{route}"), &headers, body).await
}

#[tokio::test(start_paused = true)]
async fn with_no_sender_configured_everyone_is_refused() {
    let app = App::with_variables(DATASET, &[("FOREBAY_TOKEN_SHA256", "")]).await;
    for (method, route) in
        [("POST", "requests"), ("POST", "validate"), ("POST", "uploads"), ("GET", "requests")]
    {
        let bare = app.call(method, &format!("/v1/datasets/d/{route}"), &[], ONE_ROW).await;
        assert_refused(&bare, 401, "missing_credentials", "Bearer");
        assert_eq!(bare.headers["www-authenticate"], "Bearer");
        for token in [TOKEN, ""] {
            assert_eq!(call(&app, token, method, &format!("d/{route}"), ONE_ROW).await.status, 401);
        }
    }
    assert_eq!(app.call("GET", "/health", &[], "").await.status, 200);
    assert_nothing_stored(&app).await;
}

#[tokio::test(start_paused = true)]
async fn a_wrong_token_or_dataset_is_refused_and_stores_nothing() {
    let app = start().await;
    for (token, route, problem) in [
        ("wrong", "d/requests", (401, "invalid_token")),
        (&token_hash("ann"), "d/requests", (401, "invalid_token")),
        ("wrong", "nope/requests", (401, "invalid_token")),
        ("other", "e/requests", (403, "dataset_forbidden")),
    ] {
        assert_eq!(call(&app, token, "POST", route, ONE_ROW).await.problem(), problem);
    }
    assert_nothing_stored(&app).await;
}

#[tokio::test(start_paused = true)]
async fn one_sender_can_neither_read_nor_list_anothers_requests() {
    let app = start().await;
    let id = call(&app, "ann", "POST", "d/requests", r#"{"private":1}"#).await.accepted();
    for _pending_then_processed in 0..2 {
        for route in [format!("requests/{id}"), format!("requests/{id}/rows")] {
            assert_eq!(call(&app, "spare", "GET", &format!("d/{route}"), "").await.status, 200);
            for (token, dataset) in [("other", "d"), (TOKEN, "d"), ("ann", "e")] {
                let reply = call(&app, token, "GET", &format!("{dataset}/{route}"), "").await;
                assert_eq!(reply.problem(), (404, "unknown_request"));
            }
        }
        let listed = async |token| call(&app, token, "GET", "d/requests", "").await.json;
        assert_eq!(listed("ann").await["requests"][0]["requestId"], id);
        assert_eq!(listed("other").await, json!({"requests": [], "next": null}));
        app.process().await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_idempotency_key_belongs_to_one_sender_and_dataset() {
    let app = start().await;
    let first = call(&app, "ann", "POST", "d/requests", ONE_ROW).await.accepted();
    assert_eq!(call(&app, "spare", "POST", "d/requests", ONE_ROW).await.accepted(), first);
    for (token, route) in [("other", "d/requests"), ("ann", "e/requests")] {
        assert_ne!(
            call(&app, token, "POST", route, r#"{"id":"b","ts":1}"#).await.accepted(),
            first
        );
    }
    app.process().await;
    assert_eq!(item_keys(&app).await, ["d#a/1", "d#b/1", "e#b/1"]);
}

#[tokio::test(start_paused = true)]
async fn only_a_caller_that_sends_a_known_hash_is_told_to_send_the_token_instead() {
    let app = App::start(DATASET).await;
    let says_hash = async |token: &str| {
        let headers = [("authorization", &*format!("Bearer {token}"))];
        let reply = app.call("POST", "/v1/datasets/d/requests", &headers, ONE_ROW).await;
        assert_eq!(reply.problem(), (401, "invalid_token"));
        reply.text.contains("not its hash")
    };
    assert!(says_hash(&token_hash(forebay_tests::TOKEN)).await);
    assert!(!says_hash("withdrawn").await && !says_hash(&token_hash("withdrawn")).await);
}
