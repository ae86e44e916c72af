//! Tests of work that an earlier release left queued: a notification, and an early retry.

use forebay_tests::{
    App, DATASET,
    faults::{Fault, Store},
    notifications::notified_sender,
    records,
};
use serde_json::json;

use super::fixture::{Requests, fixtures};
use crate::support::wait;

#[tokio::test(start_paused = true)]
async fn a_postponed_notification_is_sent() {
    let recipe = async |app: &mut App| {
        app.send_as("a", records(0..1)).await;
        app.faults.set(|call| match call.store {
            Store::Receiver => Fault::ServerError,
            _ => Fault::None,
        });
        app.process().await;
        Requests::new()
    };
    for fixture in fixtures("outbox", &format!("{DATASET}{}", notified_sender("a")), recipe).await {
        let app = fixture.open().await;

        wait(61).await;
        app.process().await;

        let [notification] = &app.notifications_to("a")[..] else {
            panic!("expected exactly one notification")
        };
        assert_eq!(notification.status(), "completed");
        assert_eq!(notification.json["data"], json!(app.receipts().await[0]));
        assert_eq!(app.outbox().await.len(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn an_early_retry_is_made_when_it_is_due() {
    let recipe = async |app: &mut App| {
        app.faults.fail_rows_with(&["row-1\""]);
        let id = app.send(records(0..2)).await;
        app.process().await;
        vec![("failed", id)]
    };
    for fixture in fixtures("early", &format!("{DATASET}retry_after = ['10m']"), recipe).await {
        let app = fixture.open().await;
        for summary in ["retrying: 1 written, 1 retrying", "completed: 2 written"] {
            wait(310).await;
            app.process().await;
            assert_eq!(app.summary(fixture.id("failed")).await, summary);
        }
        app.assert_drained().await;
    }
}
