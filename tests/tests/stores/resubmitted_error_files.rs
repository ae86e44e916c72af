//! Tests that the rows of a resubmitted error file have the rank of the rows that they correct.

use forebay_tests::{App, token_hash};
use serde_json::json;

use crate::{loading::*, support::*};

const PRICE: &str = "price = { type = 'number' }";

/// Loads a CSV body an hour after the previous one.
async fn send(app: &App, query: &str, body: &str) -> Loaded {
    wait(3600).await;
    load_into(app, query, CSV, body).await
}

async fn error_file(loaded: &Loaded) -> String {
    loaded.app.error_file(&loaded.id, "text/csv", "").await.text
}

#[tokio::test(start_paused = true)]
async fn resubmitting_mondays_error_file_does_not_undo_tuesdays_snapshot() {
    let app =
        App::start(&keyed_by_id("snapshot = { scope = 'dataset', senders = ['default'] }", PRICE))
            .await;
    let monday = send(&app, "?snapshot=true", "id,price\na,x\nb,x\nc,1\n").await;
    send(&app, "?snapshot=true", "id,price\na,2\nc,2\n").await.assert_passes();
    let corrected = send(&app, "", &error_file(&monday).await.replace(",x,", ",1,")).await;
    corrected.assert_clean(json!([{"id": "a", "price": 2}, {"id": "c", "price": 2}]));
}

#[tokio::test(start_paused = true)]
async fn a_resubmitted_error_file_beats_older_rows_and_earlier_resubmissions() {
    let app = App::start(&keyed_by_id("", PRICE)).await;
    send(&app, "", "id,price\na,1\n").await;
    let file = error_file(&send(&app, "", "id,price\na,x\n").await).await;
    for price in [2, 3] {
        let corrected = send(&app, "", &file.replace(",x,", &format!(",{price},"))).await;
        corrected.assert_clean(json!([{"id": "a", "price": price}]));
    }
    let still_wrong = send(&app, "", &file).await;
    send(&app, "", "id,price\na,9\n").await;
    let late = send(&app, "", &error_file(&still_wrong).await.replace(",x,", ",4,")).await;
    late.assert_clean(json!([{"id": "a", "price": 9}]));
}

#[tokio::test(start_paused = true)]
async fn an_error_file_that_names_no_request_ranks_by_its_arrival() {
    let app = App::start(&keyed_by_id("", PRICE)).await;
    send(&app, "", "id,price\na,1\n").await;
    let of_an_earlier_release = "id,price,_forebay_line,_forebay_error\na,2,2,not a number\n";
    send(&app, "", of_an_earlier_release).await.assert_clean(json!([{"id": "a", "price": 2}]));
}

#[tokio::test(start_paused = true)]
async fn another_senders_error_file_fails_as_the_wrong_request() {
    let other =
        format!("[senders.other]\ndatasets = ['d']\ntoken_sha256 = ['{}']", token_hash("o"));
    let app = App::start(&keyed_by_id("", &format!("{PRICE}\n{other}"))).await;
    let file = error_file(&send(&app, "", "id,price\na,x\n").await).await.replace(",x,", ",1,");
    let headers = [("authorization", "Bearer o"), CSV[0]];
    app.call("POST", "/v1/datasets/d/requests", &headers, file).await.accepted();
    app.process().await;
    let error = app.receipts().await.pop().unwrap().error.unwrap();
    assert_eq!((error.code.as_str(), item_keys(&app).await), ("wrong_request", vec![]));
}

#[tokio::test(start_paused = true)]
async fn the_error_file_of_a_json_request_cannot_be_resubmitted() {
    let loaded =
        load(&keyed_by_id("", PRICE), &[], r#"{"id":"a","price":"x","tags":[1],"ok":true}"#).await;
    let file = error_file(&loaded).await.replace(",x,", ",1,");
    let reply = loaded.app.post("d/requests", CSV, file).await;
    assert_refused(&reply, 400, "invalid_csv", "correct the records in the JSON");
}

#[tokio::test(start_paused = true)]
async fn a_total_line_that_is_resubmitted_in_the_error_file_is_rejected_again() {
    let app = App::start(&keyed_by_id("", PRICE)).await;
    let first = send(&app, "", "id,price\nA1,1\nA2,x\nA3,8\nTotal,9\n").await;
    let corrected = send(&app, "", &error_file(&first).await.replace(",x,", ",0,")).await;
    assert_eq!(
        corrected.assert_rejects(&["3 possible_footer"], &[]).column("id"),
        json!(["A1", "A2", "A3"])
    );
}
