//! Tests that follow the guides through two common incidents: a wrong price
//! (`docs/guides/repair-data.md`), and data that does not arrive (`docs/guides/on-call.md`).

use forebay_tests::workbooks::cells_of;
use serde_json::{Value, json};

use crate::harness::*;

const PRICES: &str = "[datasets.prices]
partition_key = { name = 'pk', value = '{shop}' }
sort_key = { name = 'sk', value = '{sku}' }
version = 'day'
fields.day = { type = 'date' }
fields.price = { type = 'number' }
";

fn sender(name: &str, dataset: &str) -> String {
    format!("[senders.{name}]\ntoken_sha256 = ['{}']\ndatasets = ['{dataset}']\n", sha256(name))
}

/// Sends and processes these lines as `acme`, and returns the request's id.
async fn load(dev: &Dev, lines: &str) -> String {
    dev.write("prices.csv", format!("shop,sku,day,price\n{lines}\n"));
    let sent = dev.json("send prices.csv --token acme").await;
    dev.json("process").await;
    sent["requestId"].as_str().unwrap().into()
}

#[tokio::test]
async fn a_price_that_a_mistyped_year_has_frozen_is_explained_and_repaired() {
    let trusting = PRICES.replace("'date'", "'date', max_ahead = '36500d'");
    let dev = Dev::idle(&format!("{trusting}{}", sender("acme", "prices"))).await;
    let price = async || dev.stores.items().await["north/A1"]["price"].clone();
    let wrong = load(&dev, "north,B2,2026-03-01,5\nnorth,A1,2062-03-01,10").await;
    load(&dev, "north,A1,2026-03-02,12").await;
    assert_eq!(price().await, 10);

    let explained = dev.forebay("explain shop=north sku=A1 --history").await.exits(0);
    explained
        .says(&format!("written   request {wrong} from acme"))
        .says("line 3, version [\"2062-03-01")
        .says("has a higher version");

    let before = dev.stored_state().await;
    for command in [format!("cancel --request {wrong}"), "reset shop=north sku=A1".into()] {
        dev.forebay(&format!("{command} --dry-run")).await.exits(0);
        dev.forebay_at_a_terminal(&command, "n\n").await.exits(1).says("Go on?");
        dev.forebay_with_input(&command, "y\n").await.exits(1).says("--yes");
    }
    assert_eq!(dev.stored_state().await, before);
    dev.forebay_at_a_terminal(&format!("cancel --request {wrong}"), "y\n")
        .await
        .exits(0)
        .says("cancelled");
    dev.forebay("reset shop=north sku=A1 --yes").await.exits(0).says("reset 1 item");
    for _ in 0..2 {
        dev.forebay("replay").await.exits(0).says(&format!("{wrong} is cancelled"));
        dev.json("process").await;
        assert_eq!(price().await, 12);
    }
    dev.forebay("requests --sender acme --limit 1").await.exits(0).says("a replay of");
}

#[tokio::test]
async fn an_operator_reads_any_senders_rows_and_wrong_input_is_named() {
    let dev = Dev::idle(&format!("{PRICES}{}", sender("acme", "prices"))).await;
    let id = load(&dev, "north,A1,2026-03-01,1\nnorth,B2,2026-03-01,cheap\nnorth,C3,soon,1").await;

    dev.forebay(&format!("rows {id}"))
        .await
        .exits(0)
        .says("line 3: rejected")
        .says("\"cheap\" is not a number");
    let first = dev.json(&format!("rows {id} --state written,rejected --limit 2")).await;
    assert_eq!(
        [&first["rows"][0]["state"], &first["rows"][1]["line"], &first["more"]],
        [&json!("written"), &json!(3), &json!(true)]
    );
    dev.json(&format!("rows {id} --output errors.xlsx")).await;
    assert_eq!(cells_of(&dev.read("errors.xlsx")).len(), 3);

    for command in ["explain", "reset --yes"] {
        dev.forebay(&format!("{command} shop=north")).await.exits(2).says("the key needs \"sku\"");
    }
    dev.forebay("reset --scope shop=north --yes").await.exits(2).says("has no `snapshot`");
    let absent = "019ca90e-2f01-7a3c-8d21-6f0b5c1e9a47";
    for command in [
        "rows",
        "cancel --yes --request",
        "discard --yes --request",
        "replay --request",
        "redrive --request",
    ] {
        dev.forebay(&format!("{command} {absent}"))
            .await
            .exits(1)
            .says(&format!("there is no request {absent}"));
    }
    let pending = dev.json("send prices.csv --token acme").await["requestId"].take();
    let discard = format!("discard --yes --request {}", pending.as_str().unwrap());
    dev.forebay(&discard).await.exits(1).says("is still pending").says("`forebay cancel");
}

#[tokio::test]
async fn each_reason_why_nothing_arrives_can_be_told_from_status() {
    let dataset = |name: &str, key: &str| {
        format!(
            "[datasets.{name}]\ntable = 'T-{name}'\nwrite = 'replace'\npartition_key = {{ name = '{key}', value = '{{id}}' }}\n{}",
            sender(name, name)
        )
    };
    let settings = |key| {
        let plain = ["withdrawn", "garbled", "held"].map(|name| dataset(name, "pk")).concat();
        plain + &dataset("miskeyed", key) + QUIET
    };
    let dev = Dev::idle(&settings("pk")).await;
    let post = async |dataset: &str, token: &str, body: &'static str| {
        let request = http_client().post(format!("{}/v1/datasets/{dataset}/requests", dev.url));
        request.bearer_auth(token).body(body).send().await.unwrap().status().as_u16()
    };
    dev.make_overdue().await;
    let row = r#"{"id":"a"}"#;
    assert_eq!(
        [post("miskeyed", "miskeyed", row).await, post("held", "held", row).await,],
        [202; 2]
    );
    let refused = [
        post("withdrawn", "old", row).await,
        post("garbeld", "garbled", row).await,
        post("held", "garbled", row).await,
        post("garbled", "garbled", "[{").await,
    ];
    assert_eq!(refused, [401, 404, 403, 400]);
    dev.prints("refused: 400 invalid_json, to garbled, from garbled").await;
    dev.json("pause --dataset held").await;
    dev.save_settings(&settings("id"));

    let status = dev.json("status").await;

    let each = |list: &str, show: fn(&Value) -> Value| {
        Value::from_iter(status[list].as_array().unwrap().iter().map(show))
    };
    assert_eq!(
        each("datasets", |it| json!([
            it["dataset"],
            it["blocked"]["code"],
            it["lastArrival"].is_string()
        ])),
        json!([
            ["garbled", null, false],
            ["held", "paused", true],
            ["miskeyed", "wrong_table", true],
            ["quiet", null, true],
            ["withdrawn", null, false]
        ])
    );
    let refusals = each("refusals", |it| json!([it["code"], it["dataset"], it["sender"]]));
    let expected = json!([
        ["invalid_json", "garbled", "garbled"],
        ["dataset_forbidden", "held", "garbled"],
        ["unknown_dataset", null, "garbled"],
        ["invalid_token", "withdrawn", null]
    ]);
    assert!(
        expected.as_array().unwrap().iter().all(|it| refusals.as_array().unwrap().contains(it)),
        "{refusals}"
    );
    let shown = dev.forebay("status").await.exits(0);
    shown
        .says("held: it is paused")
        .says("miskeyed: ")
        .says("quiet: nothing has arrived")
        .says("invalid_token");
}
