//! Tests of the checks for damaged keys and repeated keys.

use std::time::Duration;

use forebay_core::RunOptions;
use forebay_tests::{App, repository};
use serde_json::json;

use crate::{loading::*, support::*};

#[tokio::test(start_paused = true)]
async fn a_key_that_a_tool_has_damaged_rejects_its_row() {
    for key in [
        "4.00638E+12",
        "101.0",
        "#N/A",
        "#NV",
        "#¡REF!",
        "########",
        "=\"101\"",
        "'101",
        "NULL",
        "1e+05",
    ] {
        let loaded = load(&keyed_by_id("", ""), CSV, format!("id,name\n{key},y\n102,x\n")).await;
        loaded.assert_rejects(
            &["2 suspicious_key"],
            &[&format!("{key:?}"), "--allow suspicious_key"],
        );
        assert_eq!(loaded.column("id"), json!(["102"]));
    }
    // A number field reads 101.0 as 101, but it cannot recover digits that were rounded away.
    let numbers =
        load(&keyed_by_id("", "id = { type = 'number' }"), CSV, "id\n101.0\n4.00638E+12").await;
    numbers.assert_rejects(&["3 suspicious_key"], &["rounded"]);
}

#[tokio::test(start_paused = true)]
async fn versions_codes_and_countries_are_good_keys() {
    for keys in ["1.0\n1.1\n2.0", "7e0\n1E5\n12E34", "NA\nNone of these\nNull", "#1\n#A7\nHex nut"]
    {
        let loaded = load(&keyed_by_id("", ""), CSV, format!("id\n{keys}\n")).await;
        assert_eq!(loaded.assert_passes().items.as_array().unwrap().len(), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_with_outer_spaces_is_rejected_unless_it_is_trimmed() {
    for key in ["101 ", "\u{a0}101", "101\u{200b}"] {
        let body = format!("id,n\n{key},1\n102,2\n");
        load(&keyed_by_id("", ""), CSV, &body)
            .await
            .assert_rejects(&["2 suspicious_key"], &["`trim = true`"]);
        let trimmed =
            load(&keyed_by_id("", "id = { type = 'string', trim = true }"), CSV, &body).await;
        assert_eq!(trimmed.assert_passes().column("id"), json!(["101", "102"]));
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_last_of_a_tables_different_rows_with_one_key_is_stored() {
    let loaded =
        load(&keyed_by_id("", ""), CSV, "id,item\nORDER1,pen\nORDER1,ink\nORDER2,x\nORDER1,ink\n")
            .await;
    loaded.assert_rejects(&["2 repeated_key"], &["line 5", "\"ORDER1\""]);
    assert_eq!(loaded.column("item"), json!(["ink", "x"]));

    let snapshots =
        keyed_by_id("snapshot = { scope = 'dataset', always = true, senders = ['default'] }", "");
    let lines = "{\"id\":\"a\",\"n\":1}\n{\"id\":\"a\",\"n\":2}\n";
    load(&snapshots, NDJSON, lines).await.assert_rejects(&["1 repeated_key"], &["line 2"]);
}

#[tokio::test(start_paused = true)]
async fn a_key_may_be_repeated_by_an_equal_row_or_in_a_list_of_changes() {
    let number = "n = { type = 'number' }";
    load(&keyed_by_id("", number), CSV, "id,n\na,1\na,1.00\n")
        .await
        .assert_clean(json!([{"id": "a", "n": 1}]));
    let versions = load(&keyed_by_id("version = 'n'", ""), CSV, "id,n\na,2\na,1\n").await;
    assert_eq!(versions.assert_passes().items.as_array().unwrap().len(), 1);

    let deletes = keyed_by_id("delete_when = { field = 'op', in = ['d'] }", "");
    let changes = load(&deletes, CSV, "id,op\na,c\na,d\n").await;
    assert_eq!((&changes.receipt["status"], &changes.items), (&json!("completed"), &json!([])));
}

#[tokio::test(start_paused = true)]
async fn a_list_of_changes_warns_of_different_rows_with_the_same_key_and_version() {
    let body = r#"{"id":"a","rev":1,"n":1}
        {"n":1.0,"rev":1,"id":"a"}
        {"id":"a","rev":2,"n":2}
        {"id":"a","rev":2,"m":2}
        {"id":"b","rev":2,"n":3}"#;
    load(&keyed_by_id("version = 'rev'", ""), NDJSON, body)
        .await
        .assert_warns("repeated_key 1@3", &["line 3"]);
}

#[tokio::test(start_paused = true)]
async fn a_repeated_key_and_a_total_line_are_found_across_chunks_and_short_runs() {
    let app = App::start(&keyed_by_id("max_writes_per_second = 20", "")).await;
    let rows: String = (0..520).map(|row| format!("P{row},1\n")).collect();
    let id = app.upload("text/csv", format!("id,qty\nP519,2\n{rows}Total,522\n")).await;
    let mut runs = 0;
    while app.receipt(&id).await["status"] != "completed_with_errors" {
        app.processor.process(&RunOptions::within(Duration::from_secs(20))).await.unwrap();
        runs += 1;
        assert!(runs < 10);
    }
    assert!(runs > 1);
    Loaded::of(&app, id)
        .await
        .assert_rejects(&["2 repeated_key", "523 possible_footer"], &["line 522"]);
}

#[tokio::test(start_paused = true)]
async fn a_repeated_key_is_found_more_than_100_000_rows_after_its_first_use() {
    let app = App::start(&keyed_by_id("", "")).await;
    let rows: String = (0..100_001).map(|row| format!("{row},a\n")).collect();
    let validation = app.post("d/validate", CSV, format!("id,v\n{rows}0,b\n")).await.json;
    assert_eq!(validation["rejected"], 1, "{validation}");
}

#[tokio::test(start_paused = true)]
async fn the_default_settings_keep_close_times_apart() {
    let app =
        App::start(&std::fs::read_to_string(repository("config/forebay.toml")).unwrap()).await;
    let body = "deviceId,time\na,2026-03-01T10:00:00.0001Z\na,2026-03-01T10:00:00.0009Z\n";
    app.post("readings/requests", CSV, body).await.accepted();
    app.process().await;
    assert_eq!(item_keys(&app).await.len(), 2);
}
