//! Tests of the failed and rejected rows that earlier releases stored, and of an interrupted retry
//! pass.

use forebay_core::RunOptions;
use forebay_tests::{
    App, DATASET,
    faults::{Fault, Store},
    records,
};
use serde_json::json;
use tokio::time::sleep;

use super::fixture::{MINUTE, column, fixtures};
use crate::support::{CSV, dataset, item_keys, rejections};

#[tokio::test(start_paused = true)]
async fn rejected_lines_are_redriven_with_their_parameters_and_envelopes() {
    let settings = |type_of_n: &str| {
        let fields = format!(
            "n = {{ type = '{type_of_n}' }}
site = {{ type = 'string', param = 'site' }}
note = {{ type = 'string', envelope = '/note', default = 'none' }}"
        );
        dataset("records = '/rows'", &fields)
    };
    // This note makes the envelope larger than 2 KiB, so only the object's first line holds it.
    let long = "x".repeat(2100);
    let recipe = async |app: &mut App| {
        let post = async |site, headers, body: String| {
            app.post(&format!("d/requests?param.site={site}"), headers, body).await.accepted()
        };
        let enveloped = |note: &str, ids| format!(r#"{{"note":"{note}","rows":{}}}"#, records(ids));
        let requests = vec![
            ("short", post("north", &[], enveloped("short", 0..2)).await),
            ("long", post("east", &[], enveloped(&long, 2..4)).await),
            ("csv", post("south", CSV, "id,ts,n\nrow-4,1,4\n".into()).await),
        ];
        app.process().await;
        app.change_settings(&settings("number"));
        requests
    };
    for fixture in fixtures("rejected", &settings("date"), recipe).await {
        let app = fixture.open().await;
        let rows = rejections(&app, fixture.id("long")).await;
        assert_eq!(rows, ["0 ambiguous_value n", "1 ambiguous_value n"]);

        app.operator.redrive(&RunOptions::within(MINUTE)).await;

        assert_eq!(column(&app, "n").await, json!([0, 1, 2, 3, 4]));
        assert_eq!(column(&app, "note").await, json!(["short", "short", long, long, "none"]));
        assert_eq!(column(&app, "site").await, json!(["north", "north", "east", "east", "south"]));
        assert_eq!(app.summary(fixture.id("long")).await, "completed: 2 written");
        assert_eq!(app.stores.keys("rejected/").await, [""; 0]);
        app.assert_drained().await;
    }
}

#[tokio::test(start_paused = true)]
async fn failed_lines_are_retried_and_keep_their_count_of_attempts() {
    let recipe = async |app: &mut App| {
        app.faults.fail_rows_with(&["row-1", "row-2"]);
        let id = app.send(records(0..3)).await;
        app.process().await;
        app.retry().await;
        vec![("tried once", id)]
    };
    for fixture in fixtures("failed", &dataset("max_retry_runs = 2", ""), recipe).await {
        let app = fixture.open().await;
        let id = fixture.id("tried once");
        app.faults.fail_rows_with(&["row-2"]);

        app.retry().await;

        assert_eq!(item_keys(&app).await, ["row-0/1", "row-1/1"]);
        assert_eq!(rejections(&app, id).await, ["2 retries_exhausted -"]);
        app.assert_drained().await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_scheduled_run_finishes_a_killed_retry_pass_once_its_lease_expires() {
    let recipe = async |app: &mut App| {
        app.faults.fail_rows_with(&["row-1"]);
        let id = app.send(records(0..2)).await;
        app.process().await;
        app.faults.set(|call| match call.store {
            Store::DataTable if !call.rows.is_empty() => Fault::KillBefore,
            _ => Fault::None,
        });
        assert!(app.killable(app.retry()).await.is_none());
        vec![("retrying", id)]
    };
    for fixture in fixtures("retry-round", DATASET, recipe).await {
        let app = fixture.open().await;

        app.process().await;
        assert_eq!(item_keys(&app).await, ["row-0/1"]);

        sleep(MINUTE).await;
        app.process().await;
        assert_eq!(item_keys(&app).await, ["row-0/1", "row-1/1"]);
        assert_eq!(app.summary(fixture.id("retrying")).await, "completed: 2 written");
        app.assert_drained().await;
    }
}
