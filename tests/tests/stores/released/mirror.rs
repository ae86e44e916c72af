//! Tests that the tombstones and snapshot watermarks of earlier releases still keep older rows out.

use forebay_tests::{
    App,
    mirror::{DELETES, SNAPSHOTS, catalogue},
};

use super::fixture::{Requests, fixtures};
use crate::support::wait;

#[tokio::test(start_paused = true)]
async fn a_tombstone_still_beats_an_older_row_and_its_delete_is_rechecked() {
    let recipe = async |app: &mut App| {
        app.apply_rows(1, "a=1 b=1").await;
        app.apply_rows(5, "-a -b").await;
        Requests::new()
    };
    for fixture in fixtures("deletes", &catalogue("replace", DELETES), recipe).await {
        let app = fixture.open().await;
        assert_eq!(app.stores.keys("pending/d.looks-").await.len(), 1);

        assert_eq!(app.apply_rows(4, "a=4").await, "completed: 1 superseded");
        assert_eq!(app.apply_rows(6, "b=6").await, "completed: 1 written");
        wait(400).await;
        app.process().await;
        assert_eq!(app.prices().await, "b=6");
        app.assert_drained().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_watermark_still_beats_an_older_row_and_a_pending_snapshot_removes_items() {
    let recipe = async |app: &mut App| {
        app.apply_snapshot(5, "a=1 b=1 c=1").await;
        vec![("older", app.send_rows(4, "x=4").await)]
    };
    for fixture in fixtures("floor", &catalogue("replace", SNAPSHOTS), recipe).await {
        let app = fixture.open().await;

        app.process().await;
        assert_eq!(app.outcome(fixture.id("older")).await, "completed: 1 superseded");
    }

    let recipe = async |app: &mut App| {
        app.apply_snapshot(5, "a=1 b=1 c=1").await;
        vec![("next", app.send_snapshot(6, "a=1 b=2").await)]
    };
    for fixture in fixtures("snapshot", &catalogue("replace", SNAPSHOTS), recipe).await {
        let app = fixture.open().await;

        app.process().await;
        let outcome = app.outcome(fixture.id("next")).await;
        assert_eq!(outcome, "completed: 1 written, 1 unchanged; 1 removed");
        assert_eq!(app.prices().await, "a=1 b=2");
    }
}
