//! Tests that a value is either stored unchanged, or rejects only its own row.

use forebay_tests::{App, DATASET};
use serde_json::{json, value::RawValue};

use crate::support::*;

const DIGITS: &str =
    r#"{"id":"a","ts":1,"n":9007199254740995,"m":18446744073709551617,"d":0.12345678901234567891}"#;

async fn assert_stored_unchanged(app: &App, key: &str, record: &str) {
    let stored = &stored_records(app).await[key];
    assert!(equals_json(stored, serde_json::from_str::<&RawValue>(record).unwrap()), "{stored:?}");
}

#[tokio::test(start_paused = true)]
async fn every_digit_is_stored() {
    let app = App::start(DATASET).await;
    app.ingest(DIGITS).await;
    assert_stored_unchanged(&app, "a", DIGITS).await;
}

#[tokio::test(start_paused = true)]
async fn every_digit_survives_being_set_aside_and_retried() {
    let app = App::start(DATASET).await;
    app.faults.fail_rows_with(&["9007199254740995"]);
    let id = post_and_process(&app, &[], format!(r#"[{DIGITS},{{"id":"b","ts":1}}]"#)).await;
    assert_eq!(app.summary(&id).await, "retrying: 1 written, 1 retrying");
    let failed_object = app.stores.object(&app.stores.keys("failed/d/").await[0]).await;
    assert!(String::from_utf8(failed_object).unwrap().contains(DIGITS));
    assert!(app.get(&format!("d/requests/{id}/rows")).await.text.contains(DIGITS));

    app.faults.clear();
    app.retry().await;
    assert_eq!(app.summary(&id).await, "completed: 2 written");
    assert_stored_unchanged(&app, "a", DIGITS).await;
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn a_number_that_dynamodb_cannot_hold_is_rejected_by_name() {
    let app = App::start(DATASET).await;
    let numbers = ["7".repeat(39), format!("5{}", "0".repeat(45)), "1e126".into(), "1e-131".into()];
    let rows: Vec<_> =
        (0..4).map(|id| format!(r#"{{"id":"{id}","ts":1,"n":{}}}"#, numbers[id])).collect();
    let id = post_and_process(&app, NDJSON, rows.join("\n")).await;
    assert_eq!(
        rejections(&app, &id).await,
        ["0 number_too_precise n", "2 number_out_of_range n", "3 number_out_of_range n"]
    );
    assert_eq!(item_keys(&app).await, ["1/1"]);
    assert_stored_unchanged(&app, "1", &rows[1]).await;
}

#[tokio::test(start_paused = true)]
async fn numbers_at_the_edges_of_the_range_are_stored() {
    let app = App::start(DATASET).await;
    let nines = "9".repeat(37);
    let record = format!(r#"{{"id":"a","ts":1,"most":9.{nines}e125,"least":-1e-130,"zero":-0.0}}"#);
    app.ingest(record.clone()).await;
    assert_stored_unchanged(&app, "a", &record).await;
}

#[tokio::test(start_paused = true)]
async fn json_types_are_kept_at_every_depth() {
    let app = App::start(DATASET).await;
    let record = concat!(
        r#"{"id":"a","ts":1,"score":0.75,"box":{"w":[3,4],"s":"3","no":null,"l":[],"m":{}},"#,
        r#""ok":false,"none":null}"#,
    );
    app.ingest(record).await;
    assert_stored_unchanged(&app, "a", record).await;
}

#[tokio::test(start_paused = true)]
async fn string_ids_that_are_equal_as_numbers_are_separate_items() {
    let app = App::start(DATASET).await;
    app.ingest(r#"[{"id":"007","ts":1},{"id":"7","ts":1},{"id":"7e0","ts":1}]"#).await;
    assert_eq!(item_keys(&app).await, ["007/1", "7/1", "7e0/1"]);
}

#[tokio::test(start_paused = true)]
async fn an_empty_key_is_rejected_and_an_empty_note_is_stored() {
    let app = App::start(DATASET).await;
    let id = post_and_process(&app, &[], r#"[{"id":"","ts":1},{"id":"a","ts":1,"note":""}]"#).await;
    assert_eq!(rejections(&app, &id).await, ["0 empty_key id"]);
    assert_eq!(app.stores.items().await["a/1"]["note"], "");
}

#[tokio::test(start_paused = true)]
async fn awkward_names_are_literal_on_insert_and_update_in_both_write_modes() {
    let names = ["status", "pm2.5", "a-b", "two words", "it's", r#"say "x""#];
    let declared = names.map(|name| format!("{name:?} = {{ type = 'number' }}")).join("\n");
    for settings in [DATASET.into(), dataset("write = 'merge'\nunknown_fields = 'drop'", &declared)]
    {
        let app = App::start(&settings).await;
        for value in [1, 2] {
            // There are several rows, so that the first request can be written in a batch.
            let mut rows = ["a", "b", "c"].map(|id| json!({"id": id, "ts": 1}));
            for row in &mut rows {
                for name in names {
                    row[name] = json!(value);
                }
            }
            assert_eq!(app.ingest(json!(rows).to_string()).await["rows"]["written"], 3);
            for mut item in app.stores.items().await.into_values() {
                let item = item.as_object_mut().unwrap();
                item.retain(|name, _| !["pk", "sk", "id", "ts"].contains(&name.as_str()));
                assert_eq!(
                    *item,
                    names.iter().map(|name| (name.to_string(), json!(value))).collect()
                );
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_bad_row_is_rejected_alone_with_its_reason_and_is_kept() {
    let app = App::start(&dataset("", "n = { type = 'number' }")).await;
    let bad = [
        ("7", "not_an_object -"),
        (r#"{"ts":1}"#, "missing_field id"),
        (r#"{"id":null,"ts":1}"#, "missing_field id"),
        (r#"{"id":["x"],"ts":1}"#, "wrong_type id"),
        (r#"{"id":"x","ts":1,"n":"high"}"#, "wrong_type n"),
        (r#"{"id":"x","ts":1,"n":"1,5"}"#, "ambiguous_value n"),
        (r#"{"id":"x","ts":1,"pk":"other"}"#, "reserved_field pk"),
        (r#"{"id":"x","ts":1,"_forebay_d":"9"}"#, "reserved_field _forebay_d"),
        (r#"{"id":"x","ts":1,"m":{"":1}}"#, "invalid_name m"),
        (r#"{"id":"x","ts":1,"v":1,"v":2}"#, "duplicate_name v"),
    ];
    let body = format!("[{},{ONE_ROW}]", bad.map(|(record, _)| record).join(","));
    let id = post_and_process(&app, &[], body).await;

    assert_eq!(app.summary(&id).await, "completed_with_errors: 1 written, 10 rejected");
    assert_eq!(item_keys(&app).await, ["a/1"]);
    let expected: Vec<_> = (0..).zip(bad).map(|(row, (_, why))| format!("{row} {why}")).collect();
    assert_eq!(rejections(&app, &id).await, expected);
    let shown = app.rows(&id, "rejected").await;
    let kept = app.stores.lines("rejected/d/").await;
    for (row, (record, _)) in bad.into_iter().enumerate() {
        let record: serde_json::Value = serde_json::from_str(record).unwrap();
        assert_eq!((&shown[row]["record"], &kept[row]["record"]), (&record, &record));
        assert_eq!(kept[row]["row"], row);
        assert!(
            shown[row]["message"].as_str().unwrap().contains("; "),
            "no remedy in {}",
            shown[row]
        );
    }
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn half_a_surrogate_pair_rejects_its_row_which_is_kept_as_sent() {
    let app = App::start(DATASET).await;
    let record = r#"{"id":"x","ts":1,"s":"\ud83d"}"#;
    let id = post_and_process(&app, &[], format!("[{record},{ONE_ROW}]")).await;
    assert_eq!(app.summary(&id).await, "completed_with_errors: 1 written, 1 rejected");
    let rows = app.get(&format!("d/requests/{id}/rows")).await.text;
    assert!(rows.contains("invalid_text") && rows.contains(record), "{rows}");
}
