//! Tests of runs on arrival and of notifications over real sockets, under `forebay dev`.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    body::{Body, Bytes},
    response::Redirect,
    routing::{any, post},
};
use forebay_tests::{DATASET, notifications::SECRET, records};
use http::HeaderMap;
use serde_json::Value;
use standardwebhooks::Webhook;

use crate::harness::*;

fn sender(name: &str, url: &str) -> String {
    format!(
        "[senders.{name}]\ntoken_sha256 = ['{}']\ndatasets = ['d']\n\
         notify = {{ url = '{url}', secret = {{ env = 'NOTICE_SECRET' }} }}\n",
        sha256(name)
    )
}

#[tokio::test]
async fn check_refuses_an_address_that_is_not_https_and_ages_that_do_not_rise() {
    let folder = Folder::new();
    folder.save_settings(&format!("{DATASET}{}", sender("a", "http://example.com/x")));
    folder.forebay("check").await.exits(1).says(":8: notifications go over HTTPS");
    for ages in ["['10m', '1m']", "['30s']", "['1d']", "['soon']"] {
        folder.save_settings(&format!("{DATASET}retry_after = {ages}"));
        folder.forebay("check").await.exits(1).says(":5: `retry_after` lists ages");
    }
}

#[tokio::test]
async fn receivers_that_hang_redirect_never_end_or_are_gone_hold_up_nothing_and_are_shown() {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let kept = heard.clone();
    let good =
        async move |headers: HeaderMap, body: Bytes| kept.lock().unwrap().push((headers, body));
    let flood = || futures::stream::repeat_with(|| Ok::<_, String>(vec![b'x'; 1 << 16]));
    let receivers = Router::new()
        .route("/good", any(good))
        .route("/hangs", post(std::future::pending::<()>))
        .route("/moved", post(async || Redirect::temporary("/good")))
        .route("/endless", post(async move || Body::from_stream(flood())));
    let url = serve(receivers).await;
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let names = ["hangs", "moved", "endless", "good"];
    let senders = names.map(|name| sender(name, &format!("{url}/{name}"))).concat();
    let mut folder = Folder::new();
    folder.save_settings(&format!(
        "{DATASET}shared_keys = true\n{senders}{}",
        sender("gone", &format!("http://{closed}"))
    ));
    folder.exports.insert("NOTICE_SECRET".into(), SECRET.into());
    // With this interval, the only scheduled run is the run at start-up.
    let dev = folder.dev("--on-arrival --event-bus orders --interval 86400").await;

    let mut last = String::new();
    for (row, name) in ["gone"].iter().chain(&names).enumerate() {
        let request = http_client().post(format!("{}/v1/datasets/d/requests", dev.url));
        let reply = request.bearer_auth(name).body(records([row])).send().await.unwrap();
        let reply: Value = reply.text().await.unwrap().parse().unwrap();
        last = reply["requestId"].as_str().unwrap().into();
    }

    let (headers, body) =
        wait_for("the notification", async || heard.lock().unwrap().first().cloned()).await;
    Webhook::new(SECRET).unwrap().verify(&body, &headers).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&body).unwrap()["data"]["requestId"], last);
    dev.prints(headers["webhook-id"].to_str().unwrap()).await;
    dev.prints(r#""detail-type":"Request Status Changed""#).await;

    let all_failed =
        async || Some(dev.json("status").await).filter(|it| it["notices"][2].is_object());
    let status = wait_for("three failures", all_failed).await;
    let shown = status["notices"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{} {}", it["sender"], it["problem"]));
    assert_eq!(
        Vec::from_iter(shown),
        [
            r#""gone" "The post failed: no answer: the name, the connection or the certificate failed""#,
            r#""hangs" "The post failed: no answer within 10 s""#,
            r#""moved" "The post failed: HTTP 307, and no redirect is followed""#,
        ]
    );
    dev.forebay("status").await.exits(0).says("Notifications to moved: 1 overdue and 0 given up");
    let page = http_client()
        .get(format!("{}/console", dev.url))
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    assert!(
        page.contains("some notifications are not delivered") && page.contains("HTTP 307"),
        "{page}"
    );
    assert_eq!(dev.item_count().await, 5);
    assert_eq!(heard.lock().unwrap().len(), 1);
}
