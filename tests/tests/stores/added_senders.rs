//! Tests of adding, changing and revoking senders, and of what their tokens and links reach.

use std::time::Duration;

use forebay_core::{SenderError, duration};
use forebay_tests::{
    App, DATASET,
    faults::{Fault, Store},
    records,
    sellers::*,
    token_hash,
};
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::time::sleep;

fn in_file(name: &str) -> String {
    format!("[senders.{name}]\ntoken_sha256 = ['{}']\ndatasets = ['d']\n", token_hash(name))
}

async fn refusal(app: &App, seller: &str, settings: Value) -> String {
    match app.operator.senders().add(&name(seller), seller_settings(settings), None, false).await {
        Err(SenderError::Refused(why)) => why,
        _ => panic!("{seller} was not refused"),
    }
}

async fn link(app: &App, seller: &str) -> String {
    app.operator.senders().link(&name(seller), duration("1h").unwrap()).await.unwrap().token
}

async fn status_of(app: &App, token: &str) -> u16 {
    app.call_as(token, "POST", "d/requests", records(0..1)).await.status
}

#[tokio::test(start_paused = true)]
async fn an_added_sender_can_send_at_once_and_accepting_calls_only_the_bucket() {
    let app = App::start(MARKET).await;
    assert_eq!(status_of(&app, &known_token("north")).await, 401, "this caches the empty list");
    let token = app.add_seller("north", json!({})).await;

    app.faults.take_calls();
    let id = app.send_as(&token, records(0..3)).await;
    app.send_as(&token, records(3..4)).await;
    let calls = app.faults.take_calls();
    assert!(calls.iter().all(|call| call.store == Store::Bucket));
    assert!(calls.iter().map(|call| &call.operation).eq(["GetObject", "PutObject", "PutObject"]));

    app.process().await;
    assert_eq!(app.receipt_as(&token, &id).await["status"], "completed");
    assert_eq!(app.items_of("north").await, 4);
    let stored = String::from_utf8(app.stores.object(&shard_of("north")).await).unwrap();
    assert!(stored.contains(&token_hash(&token)) && !stored.contains(&token[3..30]));
    let as_key = [("x-api-key", token.as_str())];
    app.call("POST", "/v1/datasets/d/requests", &as_key, records(0..1)).await.accepted();
}

#[tokio::test(start_paused = true)]
async fn a_name_is_never_shared_or_inherited_by_accident() {
    let mut app = App::start(&format!("{MARKET}{}{}", in_file("acme"), in_file("former"))).await;
    app.send_as("former", records(0..1)).await;
    app.process().await;
    app.change_settings(&format!("{MARKET}{}", in_file("acme")));
    let token = app.add_seller("north", json!({})).await;

    for taken in ["acme", "ACME", "Default", "anonymous"] {
        assert!(refusal(&app, taken, json!({})).await.contains("choose another name"), "{taken}");
    }
    assert!(refusal(&app, "NORTH", json!({})).await.contains("a sender `north` already"));
    assert!(refusal(&app, "former", json!({})).await.contains("--reuse-name"));

    let (senders, north) = (app.operator.senders(), name("north"));
    senders.revoke(&north).await.unwrap();
    assert!(refusal(&app, "north", json!({})).await.contains("--reuse-name"));
    assert!(refusal(&app, "North", json!({})).await.contains("differ only in case"));
    let again = senders.add(&north, seller_settings(json!({})), None, true).await.unwrap().token;
    assert_eq!([status_of(&app, &again).await, status_of(&app, &token).await], [202, 401]);

    // The added sender's token must not act as a sender that a later deployment names.
    for later in ["north", "North"] {
        app.change_settings(&format!("{MARKET}{}", in_file(later)));
        assert_eq!([status_of(&app, &again).await, status_of(&app, later).await], [401, 202]);
    }
}

#[tokio::test(start_paused = true)]
async fn settings_are_checked_as_those_in_the_file_are_and_senders_stay_apart() {
    let shared =
        DATASET.replace("datasets.d", "datasets.shared") + "table = 'Other'\nwrite = 'replace'\n";
    let mut app = App::start(&format!("{MARKET}{shared}")).await;
    for (settings, words) in [
        (json!({"datasets": []}), "has no dataset"),
        (json!({"datasets": ["x"]}), "no dataset `x`"),
        (json!({"datasets": ["shared"]}), "do not hold the sender"),
        (json!({"expect_every": "soon"}), "a minute or more"),
        (json!({"max_writes_per_second": 0}), "`max_writes_per_second`: invalid value"),
        (json!({"colour": "red\"\n[x]"}), "no setting `colour`"),
        (json!({"token_sha256": [token_hash("x")]}), "remove `token_sha256`"),
        (
            json!({"webhook_secrets": [{"secrets_manager": "forebay/senders/northern/a"}]}),
            "forebay/senders/north/",
        ),
        (json!({"webhook_secrets": [{"env": "AWS_SECRET_ACCESS_KEY"}]}), "Secrets Manager"),
    ] {
        let why = refusal(&app, "north", settings).await;
        assert!(why.contains(words), "{why}");
    }
    assert_eq!(app.stores.keys("").await, [""; 0]);

    let token = app.add_seller("north", json!({})).await;
    assert_eq!(
        app.call_as(&token, "POST", "shared/requests", "{}").await.problem(),
        (403, "dataset_forbidden")
    );
    app.change_settings(DATASET);
    assert_eq!(status_of(&app, &token).await, 403, "the keys no longer hold the sender");
}

#[tokio::test(start_paused = true)]
async fn administrators_at_once_lose_no_change_even_if_replies_are_lost() {
    let app = App::start(MARKET).await;
    let all = (0..).map(|number| format!("s{number}"));
    let names = Vec::from_iter(all.filter(|name| shard_of(name) == shard_of("north")).take(12));
    app.add_seller("north", json!({})).await;
    let mut random = fastrand::Rng::with_seed(1);
    app.faults.set(move |call| match random.u8(..5) {
        0 if call.operation == "PutObject" => Fault::LostReply,
        _ => Fault::Slow(Duration::from_millis(random.u64(5..40))),
    });

    let north = name("north");
    let (tokens, links, paused) = tokio::join!(
        join_all(names.iter().map(|name| app.add_seller(name, json!({})))),
        join_all((0..5).map(|_| link(&app, "north"))),
        app.operator.senders().set_paused(&north, true),
    );
    paused.unwrap();
    app.faults.clear();

    for token in tokens.iter().chain(&links) {
        assert_eq!(status_of(&app, token).await, 202);
    }
    let listed = app.operator.queries().senders(None).await.unwrap().senders;
    assert_eq!((listed.len(), listed[0].state, listed[0].links.len()), (13, "paused", 5));
}

#[tokio::test(start_paused = true)]
async fn a_damaged_list_lets_no_one_in_is_not_overwritten_and_loses_no_row() {
    let app = App::start(MARKET).await;
    let (token, other) =
        (app.add_seller("north", json!({})).await, app.add_seller("south", json!({})).await);
    let key = shard_of("north");
    let good = String::from_utf8(app.stores.object(&key).await).unwrap();
    app.send_as(&token, records(0..2)).await;

    for damaged in [
        String::new(),
        good[..good.len() / 2].into(),
        good.replace(r#""v":1"#, r#""v":2"#),
        good.replace(r#""addedAt""#, r#""revokedat":"2026-03-01T00:00:00Z","addedAt""#),
    ] {
        app.put_object(&key, damaged.clone()).await;
        sleep(Duration::from_secs(61)).await;
        assert_eq!([status_of(&app, &token).await, status_of(&app, &other).await], [503, 202]);
        assert!(app.operator.senders().revoke(&name("north")).await.is_err());
        assert_eq!(app.stores.object(&key).await, damaged.as_bytes());
        assert!(app.process().await.datasets["d"].problems[0].contains(&key));
        assert_eq!([app.items_of("north").await, app.items_of("south").await], [0, 1]);
        assert_eq!(app.operator.queries().senders(None).await.unwrap().problems.len(), 1);
    }

    app.put_object(&key, good).await;
    sleep(Duration::from_secs(20)).await;
    app.process().await;
    assert_eq!(app.items_of("north").await, 2);
}

/// Returns each method and path of the API that needs credentials, for one request.
async fn routes(app: &App, id: &str) -> Vec<(String, String)> {
    let document = app.call("GET", "/openapi.json", &[], "").await.json;
    let mut routes = vec![("POST".to_owned(), "/v1/datasets/d/validate/parts".to_owned())];
    for (path, methods) in document["paths"].as_object().unwrap() {
        let path = path.replace("{dataset}", "d").replace("{requestId}", id);
        routes.extend(
            methods.as_object().unwrap().keys().map(|method| (method.to_uppercase(), path.clone())),
        );
    }
    routes.retain(|(_, path)| path != "/health");
    routes
}

#[tokio::test(start_paused = true)]
async fn on_every_route_a_link_reaches_only_its_own_sender_and_only_until_it_ends() {
    let other_dataset =
        MARKET.replace("datasets.d", "datasets.e") + "table = 'Other'\nwrite = 'replace'\n";
    let app = App::start(&format!("{MARKET}{SNAPSHOTS}{other_dataset}{}", in_file("acme"))).await;
    let victim = app.add_seller("victim", json!({})).await;
    app.add_seller("north", json!({})).await;
    app.add_seller("south", json!({"datasets": ["e"]})).await;
    let with_bad_row = app.send_as(&victim, r#"[{"id":"private"},{"note":"private"}]"#).await;
    let preview = "d/requests?snapshot=true&preview=true&filename=private";
    let preview =
        app.call_as(&victim, "POST", preview, r#"[{"id":"private"},{"id":"b"}]"#).await.accepted();
    app.process().await;

    let try_all = async |token: &str, id: &str| {
        let mut replies = Vec::new();
        for (method, path) in routes(&app, id).await {
            for accept in ["application/json", "text/csv"] {
                let headers = [("authorization", &*format!("Bearer {token}")), ("accept", accept)];
                let url = format!("{path}?sender=victim&removed=9&param.seller=victim");
                let reply =
                    app.call(&method, &url, &headers, r#"{"id":"x","seller":"victim"}"#).await;
                assert!(
                    !reply.text.contains("private") && !reply.text.contains(id),
                    "{path}: {}",
                    reply.text
                );
                replies.push((path.clone(), reply.status));
            }
        }
        assert!(replies.len() >= 20);
        replies
    };
    let links = [link(&app, "north").await, link(&app, "acme").await, link(&app, "south").await];
    for id in [&with_bad_row, &preview] {
        for token in &links[..2] {
            for (path, status) in try_all(token, id).await {
                assert_eq!(status == 404, path.contains(id.as_str()), "{path} gave {status}");
            }
        }
        for (path, status) in try_all(&links[2], id).await {
            assert_eq!(status, if path == "/v1/sender" { 200 } else { 403 }, "{path}");
        }
    }
    app.process().await;
    assert_eq!(app.receipt_as(&victim, &preview).await["status"], "unconfirmed");
    assert_eq!([app.items_of("victim").await, app.items_of("north").await], [1, 1]);

    app.operator.senders().revoke_links(&name("acme")).await.unwrap();
    app.operator.senders().revoke(&name("south")).await.unwrap();
    sleep(Duration::from_secs(60)).await;
    let renamed = links[0].replace(".north", ".victim");
    for token in [&links[1], &links[2], &renamed] {
        assert!(try_all(token, &preview).await.iter().all(|(_, status)| *status == 401));
    }
    sleep(Duration::from_secs(3600)).await;
    assert!(try_all(&links[0], &preview).await.iter().all(|(_, status)| *status == 401));
    assert!(
        app.call_as(&links[0], "GET", "d/requests", "").await.text.contains("the link has expired")
    );
}

#[tokio::test(start_paused = true)]
async fn only_a_page_of_an_allowed_origin_may_read_the_answers() {
    let app = App::start(&format!("allowed_origins = ['https://Shop.example/']\n{MARKET}")).await;
    for (origin, is_allowed) in
        [("https://shop.example", true), ("https://shop.example.net", false), ("null", false)]
    {
        let preflight = [
            ("origin", origin),
            ("access-control-request-method", "POST"),
            ("access-control-request-headers", "authorization"),
        ];
        for reply in [
            app.call("OPTIONS", "/v1/datasets/d/requests", &preflight, "").await,
            app.post("d/requests", &[("origin", origin)], records(0..1)).await,
            app.call("GET", "/v1/sender", &[("origin", origin)], "").await,
        ] {
            let allowed = reply.headers.get("access-control-allow-origin");
            assert_eq!(allowed.map(|value| value.to_str().unwrap()), is_allowed.then_some(origin));
            assert!(!reply.headers.contains_key("access-control-allow-credentials"));
        }
    }
}
