//! Tests of what an operator's queries find, and of how many calls they make.

use aws_sdk_dynamodb::types::AttributeValue::S;
use forebay_core::{Selection, Status};
use forebay_tests::{App, DATASET, faults::Fault, records, token_hash};

use crate::support::*;

/// Returns settings with the datasets `d0`, `d1`, … and the senders `s0`, `s1`, …. Each sender's
/// token is its name, and it may use every dataset.
fn settings_with_many(datasets: usize, senders: usize) -> String {
    let names: Vec<_> = (0..datasets).map(|number| format!("d{number}")).collect();
    let dataset = |name: &String| {
        DATASET.replace(".d]", &format!(".{name}]")).replace("{id}", &format!("{name}#{{id}}"))
            + "shared_keys = true\n"
    };
    let sender = |number| {
        let hash = token_hash(&format!("s{number}"));
        format!("[senders.s{number}]\ntoken_sha256 = ['{hash}']\ndatasets = {names:?}\n")
    };
    names.iter().map(dataset).chain((0..senders).map(sender)).collect()
}

async fn post_as(app: &App, sender: &str, dataset: &str) -> String {
    let headers = [("authorization", &*format!("Bearer {sender}"))];
    app.call("POST", &format!("/v1/datasets/{dataset}/requests"), &headers, ONE_ROW)
        .await
        .accepted()
}

async fn listed(app: &App, status: Option<Status>, limit: usize) -> Vec<String> {
    let receipts = app.requests(&Selection::default(), status, limit).await;
    receipts.iter().map(|receipt| receipt.request_id.to_string()).collect()
}

async fn is_found(app: &App, id: &str) -> bool {
    app.operator.queries().find(id.parse().unwrap()).await.unwrap().is_some()
}

#[tokio::test(start_paused = true)]
async fn the_cost_of_a_query_depends_on_the_requests_and_not_on_the_size_of_the_settings() {
    let app = App::start(&settings_with_many(30, 30)).await;
    let done = post_as(&app, "s9", "d9").await;
    app.process().await;
    let pending = post_as(&app, "s8", "d8").await;
    app.faults.take_calls();

    assert!(is_found(&app, &done).await && is_found(&app, &pending).await);
    assert!(!is_found(&app, "019ca90e-2f01-7a3c-8d21-6f0b5c1e9a47").await);
    assert_eq!(listed(&app, None, 10).await, [pending, done]);
    assert!(app.faults.take_calls().len() < 30);
}

#[tokio::test(start_paused = true)]
async fn the_requests_of_a_sender_that_was_removed_from_the_settings_are_found() {
    let mut app =
        App::with_variables(&settings_with_many(1, 3), &[("FOREBAY_ARCHIVE_DAYS", "0")]).await;
    let mut ids = Vec::new();
    for sender in ["s2", "s0", "s1", "s2"] {
        app.process().await;
        ids.insert(0, post_as(&app, sender, "d0").await);
    }
    app.change_settings(&settings_with_many(1, 1));

    for id in &ids {
        assert!(is_found(&app, id).await);
    }
    assert_eq!(listed(&app, None, 10).await, ids);
    assert_eq!(listed(&app, Some(Status::Pending), 10).await, ids[..1]);
    assert_eq!(listed(&app, Some(Status::Completed), 2).await, ids[1..3]);

    app.faults.set(|call| if call.operation == "Scan" { Fault::Denied } else { Fault::None });
    assert_eq!(
        listed(&app, Some(Status::Completed), 10).await,
        ids[2..3],
        "only configured senders are listed"
    );
}

#[tokio::test(start_paused = true)]
async fn a_sender_with_many_requests_does_not_hide_other_senders_from_the_list() {
    let mut app = App::start(&settings_with_many(1, 4)).await;
    let mut ids = Vec::new();
    for sender in ["s0", "s1", "s2", "s3"] {
        ids.push(post_as(&app, sender, "d0").await);
    }
    app.process().await;
    for head in
        app.stores.scan("forebay-state").await.iter().filter(|item| item.contains_key("chunk"))
    {
        for number in 0..150 {
            let id = format!("019ca90e-2f01-7a3c-8d21-{number:012}");
            let put = app.stores.dynamodb.put_item().table_name("forebay-state");
            put.set_item(Some(head.clone())).item("sk", S(id)).send().await.unwrap();
        }
    }
    app.change_settings(&settings_with_many(1, 0));
    ids.reverse();

    assert_eq!(listed(&app, None, 4).await, ids);
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_state_item_breaks_neither_the_overview_nor_the_list() {
    let app = App::start(DATASET).await;
    let bad_row = records(0..2).replace(r#""row-1""#, "null");
    let damaged = post_and_process(&app, &[], bad_row.clone()).await;
    let intact = post_and_process(&app, &[], bad_row).await;
    let update = app.stores.dynamodb.update_item().table_name("forebay-state");
    let update = update.key("pk", S("requests#d#default".into())).key("sk", S(damaged));
    let update = update
        .update_expression("SET #chunk = :later")
        .expression_attribute_names("#chunk", "chunk");
    update.expression_attribute_values(":later", S(r#"{"v":9}"#.into())).send().await.unwrap();

    let overview =
        serde_json::json!(app.operator.queries().overview(&Selection::default()).await.unwrap());
    assert_eq!([&overview[0]["rejected"], &overview[0]["uncountedObjects"]], [1, 1]);
    assert_eq!(app.get("d/requests").await.json["requests"][0]["requestId"], intact);
    assert_eq!(listed(&app, None, 10).await, [intact]);
}

#[tokio::test(start_paused = true)]
async fn every_page_of_rows_fits_in_a_lambda_response() {
    let app = App::start(DATASET).await;
    // In the reply each quote takes four bytes, and each control character seven.
    let cells =
        ["\"\"".repeat(240_000), "\"\"".repeat(1_000_000), "\u{1}".repeat(1_000_000), "x".into()];
    let rows: String = cells.iter().map(|cell| format!(",1,\"{cell}\"\n")).collect();
    let id = post_and_process(&app, CSV, format!("id,ts,text\n{rows}")).await;

    let (mut rows, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(from) = cursor {
        let page = app.get(&format!("d/requests/{id}/rows?cursor={from}")).await;
        assert!(serde_json::json!({"body": page.text}).to_string().len() < 6_000_000);
        rows.extend(page.json["rows"].as_array().unwrap().clone());
        cursor = page.json["next"].as_str().map(Into::into);
    }
    let shown = rows.iter().map(|row| (row["record"].is_object(), row["recordTooLarge"] == true));
    assert_eq!(Vec::from_iter(shown), [(true, false), (true, false), (false, true), (true, false)]);
    assert!(rows.iter().all(|row| row["code"] == "empty_key"));
}
