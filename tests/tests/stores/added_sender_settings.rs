//! Tests that an added sender can have what one in the settings file has, at no cost to an idle run.

use std::time::Duration;

use forebay_core::{CallBudget, RequestFilter, RunOptions};
use forebay_tests::{
    App,
    faults::{Fault, Store},
    notifications::VARIABLES,
    records,
    sellers::*,
    token_hash,
    vendors::Vendor,
    workbooks::cells_of,
};
use serde_json::{Value, json};
use tokio::time::sleep;

fn notify() -> Value {
    json!({"url": "http://127.0.0.1:9/north", "secret": {"env": "NOTICE_SECRET"}})
}

async fn silent_after(app: &App, minutes: u64) -> Vec<String> {
    sleep(Duration::from_secs(minutes * 60)).await;
    let report = app.process().await;
    let lines = report.datasets.values().filter(|line| line.silent);
    lines.flat_map(|line| &line.silent_senders).map(ToString::to_string).collect()
}

#[tokio::test(start_paused = true)]
async fn its_charset_and_separator_apply_to_posts_the_inbox_and_redrives() {
    let app = App::start(&format!("{MARKET}inbox = true\nfields.price.type = 'number'")).await;
    let token =
        app.add_seller("north", json!({"charset": "windows-1252", "decimal_separator": ","})).await;
    let headers = [("authorization", &*format!("Bearer {token}")), ("content-type", "text/csv")];
    let post = async |body: &'static [u8]| {
        app.call("POST", "/v1/datasets/d/requests", &headers, body).await.accepted()
    };
    post(b"id;price\ncaf\xe9;1.234,5\n").await;
    app.drop_file("d/north/a.csv", &b"id;price\nth\xe9;2,5\n"[..]).await;
    app.drop_file("d/nobody/a.csv", "id;price\nx;1\n").await;
    app.process().await;
    let items = app.stores.items().await;
    assert_eq!(
        [&items["north/café"]["price"]["N"], &items["north/thé"]["price"]["N"]],
        ["1234.5", "2.5"]
    );
    assert_eq!(app.stores.keys("inbox/").await, ["inbox/d/nobody/a.csv"]);

    let id = post(b"id;price\nb;1,234.5\n").await;
    app.process().await;
    assert_ne!(app.receipt_as(&token, &id).await["status"], "completed");
    let change = seller_settings(json!({"decimal_separator": "."}));
    app.operator.senders().update(&name("north"), &change).await.unwrap();
    app.operator.redrive(&RunOptions::within(Duration::from_secs(60))).await;
    app.process().await;
    assert_eq!(app.stores.items().await["north/b"]["price"]["N"], "1234.5");
}

#[tokio::test(start_paused = true)]
async fn it_can_sign_if_the_url_names_it_and_not_after_it_is_revoked() {
    let app = App::start(MARKET).await;
    for seller in ["north", "south"] {
        let secret = json!([{"secrets_manager": format!("forebay/senders/{seller}/hook")}]);
        app.add_seller(seller, json!({"signature": "github", "webhook_secrets": secret})).await;
    }
    app.faults.set(|call| match call.store {
        Store::Secrets => {
            Fault::Reply(200, json!({"SecretString": call.json["SecretId"]}).to_string())
        }
        _ => Fault::None,
    });
    let body = r#"{"id":"a"}"#;
    let signed = Vendor::GitHub.sign("forebay/senders/north/hook", "1", app.clock.now(), body);

    app.deliver("d/requests?sender=north", &signed, body).await.accepted();
    assert_eq!(app.deliver("d/requests?sender=south", &signed, body).await.status, 401);
    assert!(app.deliver("d/requests", &signed, body).await.text.contains("?sender=NAME"));
    app.operator.senders().revoke(&name("north")).await.unwrap();
    sleep(Duration::from_secs(60)).await;
    assert_eq!(app.deliver("d/requests?sender=north", &signed, body).await.status, 401);
    app.process().await;
    assert_eq!(app.items_of("north").await, 1, "what it had sent is still written");
}

#[tokio::test(start_paused = true)]
async fn a_notification_that_has_failed_is_sent_by_a_later_run() {
    let app = App::with_variables(MARKET, &VARIABLES).await;
    let token = app.add_seller("north", json!({"notify": notify()})).await;
    let id = app.send_as(&token, records(0..1)).await;
    app.faults.set(|call| {
        if call.store == Store::Receiver { Fault::Reply(500, String::new()) } else { Fault::None }
    });
    app.process().await;
    app.faults.clear();
    assert_eq!(
        app.operator.queries().undelivered(&Default::default()).await.unwrap()[0].overdue,
        1
    );

    sleep(Duration::from_secs(120)).await;
    app.process().await;
    let heard = app.notifications_to("north");
    assert_eq!((heard.len(), heard[0].request_id(), heard[0].status()), (1, &*id, "completed"));
}

#[tokio::test(start_paused = true)]
async fn each_sender_is_silent_by_its_own_rhythm() {
    let acme = format!(
        "[senders.acme]\ntoken_sha256 = ['{}']\ndatasets = ['d']\nexpect_every = '3h'",
        token_hash("acme")
    );
    let app = App::start(&format!("{MARKET}{acme}")).await;
    let north = app.add_seller("north", json!({"expect_every": "1h"})).await;
    app.add_seller("south", json!({"expect_every": "2h"})).await;
    app.add_seller("quiet", json!({})).await;

    assert_eq!(silent_after(&app, 0).await, [""; 0]);
    assert_eq!(silent_after(&app, 61).await, ["north"]);
    app.send_as(&north, records(0..1)).await;
    assert_eq!(silent_after(&app, 1).await, [""; 0]);
    assert_eq!(silent_after(&app, 120).await, ["acme", "north", "south"]);

    app.send_as("acme", records(0..1)).await;
    app.operator.senders().revoke(&name("south")).await.unwrap();
    let change = seller_settings(json!({"expect_every": null}));
    app.operator.senders().update(&name("north"), &change).await.unwrap();
    assert_eq!(silent_after(&app, 1).await, [""; 0]);
}

/// Returns the calls of an idle run, of a cold post, and of a run with one request.
async fn calls_with(senders: usize) -> [usize; 3] {
    let app = App::with_variables(MARKET, &VARIABLES).await;
    for (key, body) in stored_senders(senders, &seller_settings(json!({"notify": notify()}))) {
        app.put_object(&key, body).await;
    }
    let change = seller_settings(json!({"expect_every": "1m"}));
    for number in 0..senders.min(100) {
        app.operator.senders().update(&name(&format!("s{number}")), &change).await.unwrap();
    }
    assert_eq!(silent_after(&app, 2).await.len(), senders.min(100));

    app.faults.take_calls();
    app.process().await;
    let idle = app.faults.take_calls().len();
    app.send_as(&known_token("s0"), records(0..1)).await;
    let post = app.faults.take_calls().len();
    app.process().await;
    [idle, post, app.faults.take_calls().len()]
}

#[tokio::test(start_paused = true)]
async fn ten_thousand_senders_take_no_more_calls_than_one() {
    let one = calls_with(1).await;
    assert_eq!((calls_with(10_000).await, &one[..2]), (one, &[3, 2][..]));
}

#[tokio::test(start_paused = true)]
async fn the_console_pages_through_many_senders_requests_without_reading_every_sender() {
    let app = App::start(MARKET).await;
    for (key, body) in stored_senders(120, &seller_settings(json!({}))) {
        app.put_object(&key, body).await;
    }
    let mut sent = Vec::new();
    for number in (0..120).chain(0..5) {
        sent.insert(0, app.send_as(&known_token(&format!("s{number}")), records(0..1)).await);
        sleep(Duration::from_secs(7)).await;
    }
    app.process().await;

    let queries = app.operator.queries().within(CallBudget::CONSOLE);
    let (mut listed, mut filter) = (Vec::new(), RequestFilter::default());
    loop {
        app.faults.take_calls();
        let page = queries.requests(&filter, 20).await.unwrap();
        assert!(!listed.is_empty() || app.faults.take_calls().len() < 30);
        listed.extend(page.receipts.iter().map(|receipt| receipt.request_id.to_string()));
        filter.before = page.next;
        if page.next.is_none() {
            break;
        }
    }
    assert_eq!(listed, sent);
    assert_eq!(queries.find(sent[60].parse().unwrap()).await.unwrap().unwrap().sender, name("s64"));
}

#[tokio::test(start_paused = true)]
async fn the_blank_workbook_has_the_columns_in_the_senders_words_as_text() {
    let fields = "upload = { title = 'Stock', items = 'parts' }
        fields.size = { type = 'string', from = ['/=Size()', '/sz'], one_of = ['S', 'M'] }
        fields.count = { type = 'integer', required = true, min = 0 }
        fields.shop = { type = 'string', param = 'shop' }";
    let app = App::start(&format!("{MARKET}{SNAPSHOTS}{fields}")).await;
    let token = app.add_seller("north", json!({})).await;

    let workbook = app.call_as(&token, "GET", "d/workbook", "").await;
    assert_eq!(cells_of(&workbook.bytes), [["id", "=Size()", "count"]]);
    let described = app.call("GET", "/v1/sender", &[("x-api-key", &token)], "").await.json;
    let columns = json!([
        {"name": "id", "required": true, "description": "Text"},
        {"name": "=Size()", "required": false, "description": "Text, one of: S, M"},
        {"name": "count", "required": true, "description": "A whole number, at least 0"},
    ]);
    let dataset = json!({"name": "d", "title": "Stock", "items": "parts", "snapshot": "on_request", "columns": columns, "parameters": {"shop": false}});
    assert_eq!(described, json!({"sender": "north", "datasets": [dataset]}));
}
