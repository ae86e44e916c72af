//! Tests of the checks for snapshots that look truncated, or look like the wrong file.

use std::ops::Range;

use forebay_tests::{App, repository};
use serde_json::json;

use crate::{loading::*, support::*};

/// The error code of a snapshot that is held.
const HELD: &str = "too_many_deletes";

fn settings(more: &str) -> String {
    let snapshot =
        format!("snapshot = {{ scope = 'dataset', always = true, senders = ['default']{more} }}");
    keyed_by_id(&snapshot, "price = { type = 'number' }")
}

fn products(numbers: Range<usize>) -> String {
    format!("id,price\n{}", String::from_iter(numbers.map(|number| format!("P{number:03},1299\n"))))
}

/// Returns an app whose table holds `count` products. `more` is added to the `snapshot` setting.
async fn start_with_products(more: &str, count: usize) -> App {
    let app = App::start(&settings(more)).await;
    send(&app, &products(0..count)).await.assert_passes();
    app
}

async fn send(app: &App, body: &str) -> Loaded {
    wait(1).await;
    load_into(app, "", CSV, body).await
}

fn prices(count: usize) -> serde_json::Value {
    json!(vec![1299; count])
}

#[tokio::test(start_paused = true)]
async fn a_file_that_is_cut_off_within_a_line_is_held() {
    let app = start_with_products("", 100).await;
    for end in ["P080,12", "P080,", "P08", "P080,1299"] {
        let cut = send(&app, &(products(0..80) + end)).await;
        cut.assert_fails(HELD, &["`?rows=N`", "--allow snapshot_cut_off"]);
        assert_eq!(cut.column("price"), prices(100), "{end}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_complete_file_need_not_end_with_a_line_break() {
    let whole = products(0..100);
    let lacking_one = whole.replace("P050,1299\n", "");
    let shorter = products(0..90);
    for (query, body, left) in [
        ("", whole.trim_end(), 100),
        ("", lacking_one.trim_end(), 99),
        ("", &shorter, 90),
        ("?rows=90", shorter.trim_end(), 90),
    ] {
        let loaded = load_into(&start_with_products("", 100).await, query, CSV, body).await;
        assert_eq!(loaded.assert_passes().column("price"), prices(left));
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_must_have_the_stated_number_of_rows() {
    let app = App::start(&keyed_by_id("", "")).await;
    for stated in ["?rows=4", "?rows=2"] {
        let loaded = load_into(&app, stated, CSV, products(0..3)).await;
        loaded.assert_stopped("wrong_row_count", &["has 3 rows"]);
    }
    load_into(&app, "?rows=3", CSV, format!("Prices\n\n{}\n\n", products(0..3)))
        .await
        .assert_passes();
    load_into(&app, "?rows=0", &[], "[]").await.assert_passes();
    assert_refused(
        &app.post("d/requests?rows=many", &[], "[]").await,
        400,
        "invalid_parameter",
        "`rows`",
    );
}

#[tokio::test(start_paused = true)]
async fn a_small_scope_is_not_emptied_by_the_wrong_file() {
    let app = start_with_products("", 8).await;
    for (body, cause) in [
        ("id,price\nNo data found,n/a\n", "no valid row"),
        ("id,price\nX1,5\n", "over half"),
        (&products(0..3), "over half"),
    ] {
        assert_eq!(send(&app, body).await.assert_fails(HELD, &[cause]).column("price"), prices(8));
    }
    assert_eq!(send(&app, &products(0..4)).await.assert_passes().column("price"), prices(4));
    let lenient = start_with_products(", max_deleted = '100%'", 8).await;
    send(&lenient, "id,price\nX1,5\n").await.assert_clean(json!([{"id": "X1", "price": 5}]));
}

#[tokio::test(start_paused = true)]
async fn the_catalogue_example_holds_a_file_whose_only_row_is_rejected() {
    let read =
        |name| std::fs::read_to_string(repository(&format!("docs/examples/{name}"))).unwrap();
    let app = App::start(&read("catalogue.toml")).await.for_development();
    let good = read("catalogue.csv");
    let header = good.lines().find(|line| line.to_lowercase().contains("price")).unwrap();
    let wrong = format!("{header}\n0099\n");
    for body in [good, wrong] {
        let headers = [("authorization", "Bearer acme-example-token"), CSV[0]];
        app.call("POST", "/v1/datasets/products/requests", &headers, body).await.accepted();
        app.process().await;
        assert_eq!(item_keys(&app).await.len(), 3);
    }
    assert_eq!(app.receipts().await[1].error.as_ref().unwrap().code, HELD);
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_that_fails_another_check_removes_nothing() {
    let app = start_with_products("", 40).await;
    let damaged = products(0..40).replace("P020,", "P020 ,");
    send(&app, &damaged).await.assert_fails(HELD, &["line 22", "suspicious_key"]);
    let with_stray_quotes =
        products(0..40).replace("P020,", "P020,\"").replace("P022,1299", "P022,1299\"");
    let stopped = send(&app, &with_stray_quotes).await;
    assert_eq!(stopped.assert_fails("quoted_rows", &["line 22"]).column("price"), prices(40));
}

#[tokio::test(start_paused = true)]
async fn a_total_line_or_a_bad_row_in_the_middle_does_not_hold_a_snapshot() {
    let with_total = products(1..40) + "Total,50661\n";
    let loaded = send(&start_with_products("", 40).await, &with_total).await;
    assert_eq!(loaded.assert_rejects(&["41 possible_footer"], &[]).column("price"), prices(39));
    let with_bad_price = products(1..40).replace("P020,1299", "P020,x");
    let loaded = send(&start_with_products("", 40).await, &with_bad_price).await;
    assert_eq!(loaded.assert_rejects(&["21 wrong_type"], &[]).column("price"), prices(39));
}

#[tokio::test(start_paused = true)]
async fn the_parts_of_an_export_do_not_remove_each_other() {
    let inbox = settings("").replace("['default'] }", "['acme'] }\ninbox = true");
    let app = App::start(&format!("{inbox}[senders.acme]\ndatasets = ['d']")).await;
    for part in 0..3 {
        app.drop_file(&format!("d/acme/part-{part}.csv"), products(part * 8..part * 8 + 8)).await;
        wait(2).await;
        app.process().await;
    }
    assert_eq!(item_keys(&app).await[0], "P000/ITEM");
    for receipt in &app.receipts().await[1..] {
        assert_says(&json!(receipt.error.as_ref().unwrap().message), &["complete snapshot"]);
    }
}

#[tokio::test(start_paused = true)]
async fn removals_on_successive_days_add_up_towards_the_limit() {
    let app = start_with_products("", 100).await;
    wait(86_400).await;
    send(&app, &products(0..80)).await.assert_passes();
    wait(86_400).await;
    let third = send(&app, &products(0..64)).await;
    assert_eq!(third.assert_fails(HELD, &["36 of 100"]).column("price"), prices(80));

    // A scope may replace its items while its size stays the same. It may also shrink again once
    // its largest size is long in the past.
    send(&app, &products(15..95)).await.assert_passes();
    send(&app, &products(30..110)).await.assert_passes();
    wait(8 * 86_400).await;
    assert_eq!(send(&app, &products(30..94)).await.assert_passes().column("price"), prices(64));
}

#[tokio::test(start_paused = true)]
async fn a_dataset_without_the_setting_refuses_a_snapshot() {
    let app = App::start(&keyed_by_id("", "")).await;
    let reply = app.post("d/requests?snapshot=true", CSV, products(0..3)).await;
    assert_refused(&reply, 403, "snapshot_forbidden", "`snapshot`");
    assert_nothing_stored(&app).await;
    for query in ["?snapshot=false", "?snapshots=true"] {
        load_into(&app, query, CSV, products(0..3)).await.assert_passes();
    }
}

#[tokio::test(start_paused = true)]
async fn a_held_snapshots_columns_are_not_expected_of_the_next() {
    let app = App::start(&(settings("") + "colour = { type = 'string' }")).await;
    send(&app, &products(0..8)).await.assert_passes();
    send(&app, "id,price,colour\nX1,5,red\n").await.assert_fails(HELD, &[]);
    send(&app, &products(0..8)).await.assert_passes();
}

#[tokio::test(start_paused = true)]
async fn a_file_that_ends_in_an_error_message_is_held_and_one_that_ends_in_a_total_is_not() {
    let app = start_with_products("", 40).await;
    for end in [
        "ORA-03113: end-of-file on communication channel",
        "Export limited to the first 36 rows,",
        "(40 rows)",
    ] {
        let cut = send(&app, &format!("{}{end}\n", products(0..36))).await;
        assert_eq!(cut.assert_fails(HELD, &["a note"]).column("price"), prices(40));
    }
    for end in ["(36 rows)\n", "Total,46764"] {
        let whole = send(&start_with_products("", 40).await, &(products(0..36) + end)).await;
        assert_eq!(whole.assert_rejects(&["38 possible_footer"], &[]).column("price"), prices(36));
    }
}
