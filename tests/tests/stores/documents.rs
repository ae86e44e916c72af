//! The documents and their examples say what the code does.

use aws_sdk_dynamodb::types::AttributeValue::{M, N, S};
use forebay_core::Settings;
use forebay_tests::{App, DATASET, plain, repository, token_hash};
use serde_json::{Value, json};

use crate::support::*;

fn read(path: &str) -> String {
    std::fs::read_to_string(repository(path)).unwrap()
}

fn blocks(path: &str, language: &str) -> Vec<String> {
    let (page, fence) = (read(path), format!("```{language}\n"));
    page.split(&fence).skip(1).map(|rest| rest.split_once("```").unwrap().0.into()).collect()
}

/// The item that `docs/examples.md` shows in its JSON block of this index.
fn shown(index: usize) -> Value {
    serde_json::from_str(&blocks("docs/examples.md", "json")[index]).unwrap()
}

#[test]
fn every_settings_block_loads() {
    for page in ["docs/settings.md", "docs/mirroring.md", "docs/webhooks.md", "docs/files.md"] {
        let blocks = blocks(page, "toml");
        assert!(!blocks.is_empty());
        for block in blocks {
            Settings::parse(page, &block).expect(&block);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_page_for_senders_explains_every_code_of_the_api() {
    let api = App::start(DATASET).await.call("GET", "/openapi.json", &[], "").await.json;
    let page = read("docs/sending.md");
    for kind in ["RequestCode", "RowCode", "WarningCode"] {
        for code in api["components"]["schemas"][kind]["enum"].as_array().unwrap() {
            assert!(page.contains(&format!("| `{}` |", code.as_str().unwrap())), "{code}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_analysis_example_merges_into_another_writers_items() {
    let app = App::start(&read("docs/examples/analysis.toml")).await;
    let put = app.stores.dynamodb.put_item().table_name("Measurements");
    let put = put.item("deviceId", S("a1".into())).item("minute", S("2026-03-01 19:00".into()));
    put.item("heartRate", N("61".into())).send().await.unwrap();

    let results = read("docs/examples/analysis.json");
    let earlier = results.replace("11:00:00Z", "10:59:00Z").replace("82", "1");
    for body in [results, earlier] {
        app.post("analysis/requests", &[], body).await.accepted();
        app.process().await;
    }
    let mut items = app.stores.scan("Measurements").await;
    items.sort_by_key(|item| item["minute"].as_s().unwrap().clone());
    assert_eq!(items.len(), 3);
    assert!(items[0].remove("_forebay_analysis").is_some());
    assert_eq!(plain(&M(items.remove(0))), shown(0));
    let requests = &app.get("analysis/requests").await.json["requests"];
    let counts = [
        &requests[1]["rows"]["written"],
        &requests[1]["rows"]["rejected"],
        &requests[0]["rows"]["superseded"],
    ];
    assert_eq!(json!(counts), json!([3, 1, 3]));
}

#[tokio::test(start_paused = true)]
async fn the_catalogue_example_keeps_each_sellers_products_apart() {
    let settings = read("docs/examples/catalogue.toml");
    let app = App::start(&settings).await.for_development();
    for (seller, file) in
        [("acme", "catalogue"), ("globex", "catalogue"), ("acme", "catalogue-next-day")]
    {
        let token = format!("{seller}-example-token");
        assert!(
            settings.contains(&token_hash(&token)) && read("docs/examples.md").contains(&token)
        );
        let headers = [("authorization", &*format!("Bearer {token}")), CSV[0]];
        let body = read(&format!("docs/examples/{file}.csv"));
        app.call("POST", "/v1/datasets/products/requests", &headers, body).await.accepted();
    }
    app.process().await;
    let items = app.stores.items().await;
    let skus: Vec<_> =
        items.keys().map(|key| key.replace("SELLER#", "").replace("SKU#00", "")).collect();
    assert_eq!(skus, ["acme/42", "acme/43", "acme/45", "globex/42", "globex/43", "globex/44"]);
    assert_eq!(items["SELLER#acme/SKU#0042"], shown(1));
    assert_eq!(items["SELLER#globex/SKU#0043"]["price"], json!({"N": "12.5"}));
    assert_eq!(items["SELLER#globex/SKU#0044"].get("gsi1pk"), None);
}
