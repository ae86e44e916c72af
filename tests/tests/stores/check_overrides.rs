//! Tests of overriding a failed check, permanently with `ignore_warnings` or once with a redrive.

use forebay_tests::App;
use serde_json::json;

use crate::{loading::*, support::*};

const FIELDS: &str = "n = { type = 'number' }
    count = { type = 'integer' }
    at = { type = 'timestamp', parse = 'epoch_millis' }";

/// Each case has a check's code, a body that fails only that check, and the number of items that
/// the body produces.
const CASES: [(&str, &str, usize); 11] = [
    ("repeated_key", "id,n\na,1\na,2\n", 1),
    ("suspicious_key", "id\n101.0\n102\n", 2),
    ("suspicious_number", "id,count\na,25.000\n", 1),
    ("leading_zeros", "id,n\na,007\n", 1),
    ("suspicious_time", "id,at\na,1772359200\n", 1),
    ("possible_footer", "id,n\na,1\nb,2\nTotal,3\n", 3),
    ("missing_column", "id,Count (all)\na,1\n", 1),
    ("unnamed_column", ",id\nx,a\n", 1),
    ("mixed_formats", "id;n\na;1.234\n", 1),
    ("quoted_rows", "id,name\n1,\"Big pipe\n2,Hose\n3,Tube 5\"\n", 1),
    ("header_unsure", "1,Ann\n2,Bob\nid,name\nx9,Zed\n", 1),
];

/// Redrives a request with the checks in `codes` overridden, and returns the result.
async fn redrive(app: &App, id: &str, codes: &[&str]) -> Loaded {
    let mut run = only_request(id);
    run.allowed = codes.iter().map(|code| code.parse().unwrap()).collect();
    app.operator.redrive(&run).await;
    app.process().await;
    Loaded::of(app, id.into()).await
}

#[tokio::test(start_paused = true)]
async fn a_dataset_can_override_each_check_permanently() {
    for (code, body, items) in CASES {
        let loaded =
            load(&keyed_by_id(&format!("ignore_warnings = ['{code}']"), FIELDS), CSV, body).await;
        assert_eq!(loaded.assert_passes().items.as_array().unwrap().len(), items, "{code}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_redrive_overrides_one_check_for_one_request_and_the_receipt_says_so() {
    for (code, body, items) in CASES {
        let Loaded { app, id, receipt, .. } = load(&keyed_by_id("", FIELDS), CSV, body).await;
        assert_ne!(receipt["status"], "completed", "{code}");
        for others in [&[][..], &["several_sheets"]] {
            assert_eq!(
                redrive(&app, &id, others).await.receipt["status"],
                receipt["status"],
                "{code}"
            );
        }

        let allowed = redrive(&app, &id, &[code]).await;
        assert_eq!(
            json!([
                allowed.receipt["status"],
                allowed.receipt["warnings"][0]["code"],
                allowed.items.as_array().unwrap().len()
            ]),
            json!(["completed", code, items]),
        );
        assert_eq!(app.stores.keys("rejected/").await, [""; 0]);
        if code != "missing_column" {
            assert_eq!(
                load_into(&app, "", CSV, body).await.receipt["status"],
                receipt["status"],
                "{code}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_override_still_applies_in_a_retry() {
    for (code, body, items) in [CASES[1], CASES[8]] {
        let Loaded { app, id, .. } = load(&keyed_by_id("", FIELDS), CSV, body).await;
        app.faults.fail_rows_with(&["101.0", "1.234"]);
        assert_eq!(redrive(&app, &id, &[code]).await.receipt["status"], "retrying", "{code}");
        app.faults.clear();
        app.retry().await;
        let receipt = app.receipt(&id).await;
        assert_eq!(
            json!([receipt["status"], receipt["warnings"][0]["code"]]),
            json!(["completed", code])
        );

        assert_eq!(item_keys(&app).await.len(), items);
    }
}

#[tokio::test(start_paused = true)]
async fn an_override_still_applies_in_a_replay() {
    let (code, body, _) = CASES[8];
    let Loaded { app, id, .. } = load(&keyed_by_id("", FIELDS), CSV, body).await;
    redrive(&app, &id, &[code]).await;
    app.operator.replay(&all_requests()).await;
    assert_eq!(app.process().await.rows().written, 1);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_column_needs_an_override_only_once() {
    let app = App::start(&keyed_by_id("", FIELDS)).await;
    load_into(&app, "", CSV, "id,n\na,1\n").await.assert_passes();
    let dropped = load_into(&app, "", CSV, "id\na\n").await;
    redrive(&app, &dropped.id, &["missing_column"])
        .await
        .assert_warns("missing_column 1@0", &["\"n\""]);
    load_into(&app, "", CSV, "id\nb\n").await.assert_passes();
}

#[tokio::test(start_paused = true)]
async fn a_large_request_is_stopped_for_its_last_line_before_any_row_is_written() {
    let app = App::start(&keyed_by_id("", FIELDS)).await;
    let rows = String::from_iter((0..1200).map(|row| format!("P{row},1.234\n")));
    let id = app.upload("text/csv", format!("id,n\n{rows}Q1,\"12,5\"\n")).await;
    assert_eq!(app.process().await.datasets["d"].failed_requests, 1);
    Loaded::of(&app, id.clone()).await.assert_stopped("mixed_formats", &["line 1202"]);

    redrive(&app, &id, &["mixed_formats"]).await;
    assert_eq!(
        app.outcome(&id).await,
        "completed_with_errors: 1200 written, 1 rejected; mixed_formats"
    );
}

#[tokio::test(start_paused = true)]
async fn later_files_neither_clear_a_dropped_column_check_nor_lose_their_known_columns() {
    for later in ["id,n\nb,1\n", "id,n,count\nb,1,1\n"] {
        let app = App::start(&keyed_by_id("", FIELDS)).await;
        load_into(&app, "", CSV, "id,n\na,1\n").await.assert_passes();
        let dropped = load_into(&app, "", CSV, "id\na\n").await;
        load_into(&app, "", CSV, later).await.assert_passes();

        assert_eq!(redrive(&app, &dropped.id, &[]).await.receipt["status"], "failed");
        assert_eq!(
            redrive(&app, &dropped.id, &["missing_column"]).await.receipt["status"],
            "completed"
        );
        load_into(&app, "", CSV, "id,count\nb,1\n")
            .await
            .assert_fails("missing_column", &["\"n\""]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_corrected_setting_does_not_let_one_row_of_a_table_replace_another() {
    let body = "id,n\nA1,1\nA1 ,2\nB1 ,3\n B1,4\nC1 ,5\n";
    let Loaded { mut app, id, .. } = load(&keyed_by_id("", FIELDS), CSV, body).await;
    app.change_settings(&keyed_by_id(
        "",
        &format!("{FIELDS}\nid = {{ type = 'string', trim = true }}"),
    ));
    for _ in 0..2 {
        let redriven = redrive(&app, &id, &[]).await;
        redriven.assert_rejects(&["3 repeated_key", "4 repeated_key"], &["--allow repeated_key"]);
        assert_eq!(redriven.column("n"), json!([1, 4, 5]));
    }
    assert_eq!(redrive(&app, &id, &["repeated_key"]).await.column("n"), json!([2, 4, 5]));
}
