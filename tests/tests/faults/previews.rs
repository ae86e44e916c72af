//! Tests that a preview changes nothing until it is confirmed, and never removes more than was agreed.

use forebay_tests::{App, faults::Fault, records, sellers::*};
use serde_json::{Value, json};

use crate::{kill_at_every_call, wait, within};

struct Shop {
    app: App,
    token: String,
}

impl Shop {
    /// Starts with the items 0 to 19.
    async fn start() -> Self {
        let app =
            App::start(&format!("{MARKET}{SNAPSHOTS}delete_when = {{ field = 'op', in = ['d'] }}"))
                .await;
        let token = app.add_seller("north", json!({})).await;
        app.send_as(&token, records(0..20)).await;
        app.process().await;
        Self { app, token }
    }

    async fn preview(&self, body: String) -> String {
        let route = "d/requests?snapshot=true&preview=true&filename=list.json";
        self.app.call_as(&self.token, "POST", route, body).await.accepted()
    }

    async fn confirm(&self, id: &str, removed: u64) -> u16 {
        let route = format!("d/requests/{id}/confirm?removed={removed}");
        self.app.call_as(&self.token, "POST", &route, "").await.status
    }

    /// Returns a request's status, its preview and the number of items.
    async fn state(&self, id: &str) -> Value {
        let receipt = self.app.receipt_as(&self.token, id).await;
        json!([receipt["status"], receipt["preview"]["removed"], self.app.items_of("north").await])
    }
}

#[tokio::test(start_paused = true)]
async fn a_preview_is_counted_raises_no_alarm_and_is_applied_only_by_its_sender() {
    let shop = Shop::start().await;
    let id = shop.preview(records(3..25)).await;
    assert_eq!(shop.confirm(&id, 3).await, 409, "it has not been counted");
    assert_eq!(shop.app.process().await.datasets["d"].failed_requests, 0);
    assert_eq!(shop.app.operator.redrive(&within(60)).await.datasets["d"].requests, 0);
    shop.app.process().await;
    assert_eq!(shop.state(&id).await, json!(["unconfirmed", 3, 20]));
    assert_eq!(
        shop.app.operator.queries().overview(&Default::default()).await.unwrap()[0].failed_requests,
        0
    );

    assert_eq!([shop.confirm(&id, 3).await, shop.confirm(&id, 3).await], [202, 202]);
    assert_eq!(shop.app.stores.keys("pending/").await.len(), 1);
    assert_eq!(shop.state(&id).await, json!(["pending", null, 20]));
    shop.app.process().await;
    assert_eq!(shop.state(&id).await, json!(["completed", null, 22]));
    assert_eq!(shop.app.receipt_as(&shop.token, &id).await["source"], "list.json");
    assert_eq!(shop.confirm(&id, 3).await, 202);
    shop.app.assert_drained().await;
    assert_eq!(shop.app.stores.keys("rejected/").await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_preview_that_would_remove_more_than_was_agreed_asks_again() {
    let shop = Shop::start().await;
    let id = shop.preview(records(3..20)).await;
    shop.app.process().await;
    shop.confirm(&id, 2).await;
    shop.app.process().await;
    assert_eq!(shop.state(&id).await, json!(["unconfirmed", 3, 20]));

    // A row that arrives after the preview ranks above it, and stays.
    shop.app.send_as(&shop.token, records(50..51)).await;
    shop.app.process().await;
    shop.confirm(&id, 3).await;
    shop.app.process().await;
    assert_eq!(shop.state(&id).await, json!(["completed", null, 18]));
}

#[tokio::test(start_paused = true)]
async fn a_pause_of_days_loses_neither_a_preview_nor_its_confirmation() {
    let shop = Shop::start().await;
    let pause_for_days = async || {
        for paused in [true, false] {
            shop.app.operator.senders().set_paused(&name("north"), paused).await.unwrap();
            wait(if paused { 72 * 3600 } else { 60 }).await;
            shop.app.retry().await;
        }
    };
    let id = shop.preview(records(3..20)).await;
    pause_for_days().await;
    shop.app.process().await;
    assert_eq!(shop.confirm(&id, 3).await, 202);
    pause_for_days().await;
    assert_eq!(shop.state(&id).await, json!(["pending", null, 20]));
    shop.app.process().await;
    assert_eq!(shop.state(&id).await, json!(["completed", null, 17]));
}

#[tokio::test(start_paused = true)]
async fn a_sender_cannot_confirm_what_the_guard_holds() {
    let shop = Shop::start().await;
    let id = shop.preview(records(0..2)).await;
    shop.app.process().await;
    assert_eq!(
        (shop.confirm(&id, 18).await, shop.state(&id).await),
        (409, json!(["failed", 18, 20]))
    );

    let mut release = within(60);
    (release.selection.request, release.allow_deletes) = (id.parse().ok(), true);
    shop.app.operator.redrive(&release).await;
    shop.app.process().await;
    assert_eq!(shop.state(&id).await, json!(["completed", null, 2]));
}

#[tokio::test(start_paused = true)]
async fn a_preview_writes_no_row_even_if_a_key_is_unreadable_and_is_discarded_in_the_end() {
    let shop = Shop::start().await;
    // With an unreadable key, only the delete removes an item.
    let body = records(3..30).replace(r#""row-5""#, "null").replace(r#""n":7}"#, r#""op":"d"}"#);
    let id = shop.preview(body).await;
    shop.app.process().await;
    assert_eq!(shop.state(&id).await, json!(["unconfirmed", 1, 20]));

    wait(25 * 3600).await;
    assert_eq!(
        (shop.confirm(&id, 1).await, shop.state(&id).await),
        (409, json!(["failed", 1, 20]))
    );
    wait(24 * 3600).await;
    shop.app.retry().await;
    assert_eq!(shop.app.stores.keys("rejected/").await, [""; 0]);
    shop.app.assert_drained().await;
    let ordinary =
        shop.app.call_as(&shop.token, "POST", "d/requests?preview=true", records(0..1)).await;
    assert_eq!(ordinary.problem(), (400, "invalid_parameter"));
}

#[tokio::test(start_paused = true)]
async fn a_kill_at_any_call_neither_applies_a_preview_early_nor_loses_its_confirmation() {
    kill_at_every_call(30, async |mut kill| {
        let shop = Shop::start().await;
        let (app, context) = (&shop.app, format!("{kill:?}"));
        let id = shop.preview(records(3..25)).await;
        app.faults.set(move |_| kill.on_call().unwrap_or(Fault::None));
        let process = async || {
            let is_killed = app.killable(app.process()).await.is_none();
            for _ in 0..if is_killed { 3 } else { 0 } {
                wait(330).await;
                app.process().await;
            }
            is_killed
        };

        let mut is_killed = process().await;
        assert_eq!(app.items_of("north").await, 20, "{context}");
        if app.killable(shop.confirm(&id, 3)).await.is_none() {
            is_killed = true;
            assert_eq!(shop.confirm(&id, 3).await, 202, "{context}");
        }
        is_killed |= process().await;
        app.faults.clear();
        assert_eq!(shop.state(&id).await, json!(["completed", null, 22]), "{context}");
        is_killed
    })
    .await;
}
