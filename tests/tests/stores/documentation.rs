//! Tests that the manual and its examples agree with the code.

use std::path::Path;

use aws_sdk_dynamodb::types::AttributeValue::{M, N, S};
use forebay_core::Settings;
use forebay_tests::{App, DATASET, plain, repository, token_hash};
use serde_json::{Value, json};

use crate::support::*;

const SHARING_GUIDE: &str = "docs/guides/share-a-table.md";
const MIRRORING_GUIDE: &str = "docs/guides/mirror-a-source.md";

fn read(path: &str) -> String {
    std::fs::read_to_string(repository(path)).unwrap()
}

/// Returns the contents of a page's fenced code blocks in the given language.
fn blocks(path: &str, language: &str) -> Vec<String> {
    let (page, fence) = (read(path), format!("```{language}\n"));
    page.split(&fence).skip(1).map(|rest| rest.split_once("```").unwrap().0.into()).collect()
}

/// Returns the item that a guide shows in its first JSON block.
fn item_shown_in(guide: &str) -> Value {
    serde_json::from_str(&blocks(guide, "json")[0]).unwrap()
}

/// Returns the path of every Markdown page under `docs/` and at the top of the repository.
fn pages() -> Vec<String> {
    let mut pages = Vec::from(["README.md", "CHANGELOG.md", "CONTRIBUTING.md"].map(String::from));
    let mut folders = vec![String::from("docs")];
    while let Some(folder) = folders.pop() {
        for entry in std::fs::read_dir(repository(&folder)).unwrap() {
            let entry = entry.unwrap();
            let path = format!("{folder}/{}", entry.file_name().to_string_lossy());
            if entry.path().is_dir() {
                folders.push(path);
            } else if path.ends_with(".md") {
                pages.push(path);
            }
        }
    }
    pages.sort();
    pages
}

/// Returns the lines of a page that are outside its fenced code blocks.
fn prose(page: &Path) -> Vec<String> {
    let text = std::fs::read_to_string(page).unwrap();
    let mut lines = Vec::new();
    let mut is_in_block = false;
    for line in text.lines() {
        if line.trim_start().starts_with("```") {
            is_in_block = !is_in_block;
        } else if !is_in_block {
            lines.push(line.to_owned());
        }
    }
    lines
}

/// Returns the targets of a page's links and images, except for those on other sites.
fn relative_links(page: &Path) -> Vec<String> {
    let mut targets = Vec::new();
    for line in prose(page) {
        let without_code: String = line.split('`').step_by(2).collect();
        for rest in without_code.split("](").skip(1) {
            let target = rest.split([')', ' ']).next().unwrap();
            if !target.contains(':') {
                targets.push(target.to_owned());
            }
        }
    }
    targets
}

/// Returns the anchors that GitHub gives to a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let mut anchors = Vec::new();
    for line in prose(page) {
        if !line.starts_with('#') {
            continue;
        }
        let mut heading = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        heading.retain(|character| {
            character.is_alphanumeric() || character == '-' || character == '_'
        });
        // A repeated heading gets the suffix `-1`, then `-2`, and so on.
        let mut anchor = heading.clone();
        let mut repeats = 0;
        while anchors.contains(&anchor) {
            repeats += 1;
            anchor = format!("{heading}-{repeats}");
        }
        anchors.push(anchor);
    }
    anchors
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading() {
    let mut checked = 0;
    let mut broken = Vec::new();
    for page in pages() {
        let source = repository(&page);
        for link in relative_links(&source) {
            let (file, anchor) = link.split_once('#').unwrap_or((link.as_str(), ""));
            let target =
                if file.is_empty() { source.clone() } else { source.parent().unwrap().join(file) };
            let is_found = if anchor.is_empty() {
                target.exists()
            } else {
                target.is_file() && anchors(&target).contains(&anchor.to_owned())
            };
            if !is_found {
                broken.push(format!("{page}: {link}"));
            }
            checked += 1;
        }
    }
    assert!(checked > 100, "only {checked} links were found");
    assert!(broken.is_empty(), "these links are broken:\n{}", broken.join("\n"));
}

#[test]
fn every_settings_block_loads() {
    let mut loaded = Vec::new();
    for page in pages() {
        for block in blocks(&page, "toml") {
            // The deployment guide also shows SAM's configuration file.
            if !block.starts_with("# samconfig.toml") {
                Settings::parse(page.as_str(), &block).expect(&block);
                loaded.push(page.clone());
            }
        }
    }
    for page in [
        "docs/reference/settings.md",
        "docs/reference/signatures.md",
        "docs/guides/take-files-from-s3.md",
        MIRRORING_GUIDE,
    ] {
        assert!(loaded.contains(&page.to_owned()), "{page} has no settings block");
    }
}

#[tokio::test(start_paused = true)]
async fn the_reference_explains_every_code_of_the_api() {
    let api = App::start(DATASET).await.call("GET", "/openapi.json", &[], "").await.json;
    let page = read("docs/reference/codes.md");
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
    assert_eq!(plain(&M(items.remove(0))), item_shown_in(SHARING_GUIDE));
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
        assert!(settings.contains(&token_hash(&token)) && read(MIRRORING_GUIDE).contains(&token));
        let headers = [("authorization", &*format!("Bearer {token}")), CSV[0]];
        let body = read(&format!("docs/examples/{file}.csv"));
        app.call("POST", "/v1/datasets/products/requests", &headers, body).await.accepted();
    }
    app.process().await;
    let items = app.stores.items().await;
    let skus: Vec<_> =
        items.keys().map(|key| key.replace("SELLER#", "").replace("SKU#00", "")).collect();
    assert_eq!(skus, ["acme/42", "acme/43", "acme/45", "globex/42", "globex/43", "globex/44"]);
    assert_eq!(items["SELLER#acme/SKU#0042"], item_shown_in(MIRRORING_GUIDE));
    assert_eq!(items["SELLER#globex/SKU#0043"]["price"], json!({"N": "12.5"}));
    assert_eq!(items["SELLER#globex/SKU#0044"].get("gsi1pk"), None);
}
