//! Tests of the checks on a table's columns and a record's members.

use forebay_tests::{App, token_hash};
use serde_json::json;

use crate::{loading::*, support::*};

const PRICE: &str = "price = { type = 'number' }";

#[tokio::test(start_paused = true)]
async fn an_unnamed_first_column_is_accepted_only_if_it_numbers_the_rows() {
    let dated = load(&keyed_by_id("", ""), CSV, ",id,temp\n2026-03-01,s1,4\n").await;
    dated.assert_stopped("unnamed_column", &["line 2", "\"2026-03-01\""]);

    for [first, second] in [["0", "1"], ["1", "2"], ["3", "17"], ["5", "0"], ["", ""]] {
        let numbered =
            load(&keyed_by_id("", ""), CSV, format!(",id\n{first},a\n{second},b\n")).await;
        numbered.assert_clean(json!([{"id": "a"}, {"id": "b"}]));
    }
}

#[tokio::test(start_paused = true)]
async fn the_row_numbers_of_a_random_sample_are_distinguished_from_years() {
    let numbered = |numbers: [u32; 6]| {
        format!(",id\n{}", String::from_iter(numbers.map(|number| format!("{number},a{number}\n"))))
    };
    load(&keyed_by_id("", ""), CSV, numbered([142, 37, 180, 95, 61, 113])).await.assert_passes();
    let years =
        load(&keyed_by_id("", ""), CSV, numbered([2019, 2020, 2021, 2022, 2023, 2024])).await;
    years.assert_stopped("unnamed_column", &[]);
}

#[tokio::test(start_paused = true)]
async fn a_renamed_column_stops_the_request() {
    for field in [PRICE, "price = { type = 'number', default = 0 }"] {
        for name in ["Price (EUR)", "unit_price", "prices", "pirce"] {
            let loaded = load(&keyed_by_id("", field), CSV, format!("id,{name}\na,6\n")).await;
            loaded.assert_stopped("missing_column", &["\"price\"", name, "`from`"]);
        }
    }
    let with_new_name =
        keyed_by_id("", "price = { type = 'number', from = ['/price', '/Price (EUR)'] }");
    let loaded = load(&with_new_name, CSV, "id,Price (EUR)\na,6\n").await;
    assert_eq!(loaded.assert_passes().column("price"), json!([6]));
}

#[tokio::test(start_paused = true)]
async fn a_column_that_the_senders_last_file_had_may_not_be_dropped() {
    let app = App::start(&keyed_by_id("", PRICE)).await;
    load_into(&app, "", CSV, "id,price\na,5\n").await.assert_passes();
    for header in ["id,note", "id,cost"] {
        let dropped = load_into(&app, "", CSV, format!("{header}\na,6\n")).await;
        dropped.assert_fails("missing_column", &["\"price\"", "last file", "empty cells"]);
        assert_eq!(dropped.column("price"), json!([5]));
    }
    load_into(&app, "", CSV, "id,price\na,\n").await.assert_clean(json!([{"id": "a"}]));
}

#[tokio::test(start_paused = true)]
async fn an_optional_column_may_be_absent_where_nothing_is_lost() {
    let other =
        format!("[senders.other]\ndatasets = ['d']\ntoken_sha256 = ['{}']", token_hash("o"));
    let deletes = "delete_when = { field = 'op', in = ['d'] }";
    let app = App::start(&keyed_by_id(deletes, &format!("{PRICE}\n{other}"))).await;
    let as_other = [("authorization", "Bearer o"), CSV[0]];
    app.call("POST", "/v1/datasets/d/requests", &as_other, "id,price\nb,1\n").await.accepted();
    app.process().await;

    for body in ["id,note\na,never priced\n", "id,price\na,5\n", "id,op\na,d\n", "id,price\na,6\n"]
    {
        load_into(&app, "", CSV, body).await.assert_passes();
    }
    let similar_names =
        keyed_by_id("", "name = { type = 'string' }\naddress2 = { type = 'string' }");
    load(&similar_names, CSV, "id,surname,address1\na,x,y\n").await.assert_passes();
}

#[tokio::test(start_paused = true)]
async fn a_json_member_whose_name_differs_in_case_rejects_its_row() {
    let body = "{\"id\":\"a\",\"Price\":5}\n{\"id\":\"b\",\"price\":5,\"Price\":6}\n\
        {\"id\":\"c\",\"prize\":1}\n{\"id\":\"d\"}";
    let loaded = load(&keyed_by_id("", PRICE), NDJSON, body).await;
    loaded.assert_rejects(&["1 missing_column"], &["\"Price\"", "\"price\""]);
    assert_eq!(loaded.column("id"), json!(["b", "c", "d"]));
}

#[tokio::test(start_paused = true)]
async fn a_row_that_lacks_the_field_of_not_in_is_rejected_and_not_skipped() {
    let skip = "skip_when = { field = 'kind', not_in = ['order'] }";
    let body = "{\"id\":\"a\",\"type\":\"order\"}\n{\"id\":\"b\",\"kind\":\"ping\"}\n\
        {\"id\":\"c\",\"kind\":\"order\"}";
    let loaded = load(&keyed_by_id(skip, ""), NDJSON, body).await;
    assert_eq!(
        loaded.assert_rejects(&["1 missing_field"], &["`default`"]).column("id"),
        json!(["c"])
    );

    let with_default = keyed_by_id(skip, "kind = { type = 'string', default = 'other' }");
    assert_eq!(load(&with_default, NDJSON, body).await.assert_passes().column("id"), json!(["c"]));
    let only_some = keyed_by_id("skip_when = { field = 'kind', in = ['ping'] }", "");
    assert_eq!(
        load(&only_some, NDJSON, body).await.assert_passes().column("id"),
        json!(["a", "c"])
    );
}
