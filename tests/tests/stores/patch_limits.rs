//! Tests that a patch past a limit is rejected whole, and that an item's ranks stay bounded.

use std::ops::Range;

use forebay_tests::{App, patches::patched};
use serde_json::{Value, json};

use crate::support::*;

/// Patches the item `k` with one attribute for each number, and returns the rejections.
async fn patch(app: &App, rev: u32, numbers: Range<usize>, value: Value) -> Vec<String> {
    let members = numbers.map(|number| (format!("n{number:04}"), value.clone()));
    let record: Value = members.chain([("id".into(), json!("k"))]).collect();
    let id =
        app.post(&format!("d/requests?param.rev={rev}"), &[], record.to_string()).await.accepted();
    app.process().await;
    rejections(app, &id).await
}

async fn attribute_count(app: &App) -> usize {
    app.attributes().await.matches('=').count()
}

#[tokio::test(start_paused = true)]
async fn the_widest_row_is_written_in_any_order_and_a_wider_one_is_rejected() {
    let app = App::start(&patched("")).await;
    assert_eq!(patch(&app, 5, 0..251, json!(1)).await, ["0 too_many_attributes n0250"]);
    assert_eq!(app.attributes().await, "");

    for (rev, first) in [(5, 0), (4, 250), (3, 500)] {
        assert_eq!(patch(&app, rev, first..first + 250, json!(1)).await, [""; 0]);
    }
    assert_eq!(attribute_count(&app).await, 750);

    app.apply_patches(9, "k:a").await;
    app.apply_patches(8, "-k").await;
    assert_eq!(app.attributes().await, "k k.a=9");
}

#[tokio::test(start_paused = true)]
async fn invented_names_stop_at_a_limit_until_their_ranks_expire() {
    let app = App::start(&patched("remember_deletes = '1d'")).await;
    let mut rejected = 0;
    for rev in 0..20 {
        let first = rev as usize * 200;
        rejected += patch(&app, rev, first..first + 200, Value::Null).await.len();
    }
    assert!(rejected >= 7, "{rejected}");
    assert!(format!("{:?}", app.stores.scan("forebay").await).len() < 25_000);
    assert_eq!(patch(&app, 30, 0..1, json!(1)).await, [""; 0]);
    assert_eq!(patch(&app, 31, 9000..9001, json!(1)).await, ["0 too_many_attributes n9000"]);

    wait(4 * 86_400).await;

    assert_eq!(patch(&app, 32, 9000..9001, json!(1)).await, [""; 0]);
    assert_eq!(attribute_count(&app).await, 2);
    assert!(format!("{:?}", app.stores.scan("forebay").await).len() < 1000);
}

#[tokio::test(start_paused = true)]
async fn a_row_that_has_waited_longer_than_a_null_is_kept_is_too_old() {
    let settings = patched("remember_deletes = '1d'").replace("delete_when", "# delete_when");
    let app = App::start(&settings).await;
    let id = app.send_patches(1, "k:a").await;
    wait(2 * 86_400).await;
    app.process().await;

    assert_eq!(rejections(&app, &id).await, ["0 too_old -"]);
}

#[tokio::test(start_paused = true)]
async fn a_row_that_would_make_its_item_too_large_is_rejected_with_that_cause() {
    let app = App::start(&patched("")).await;
    let long = json!("x".repeat(250_000));
    patch(&app, 5, 0..1, long.clone()).await;

    for rev in [6, 4] {
        assert_eq!(patch(&app, rev, 1..2, long.clone()).await, ["0 item_too_large -"]);
    }
    assert_eq!(attribute_count(&app).await, 1);
}
