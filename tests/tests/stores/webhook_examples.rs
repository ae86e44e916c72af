//! Tests that each vendor's settings in `docs/examples/` handle its events in any order, and when
//! they are delivered more than once.

use std::collections::BTreeMap;

use forebay_core::Clock;
use forebay_tests::{
    App, repository,
    vendors::{Headers, Vendor},
};
use serde_json::{Value, json};

use crate::support::*;

const SECRET: &str = "whsec_ZXhhbXBsZSBzZWNyZXQgZm9yIHRlc3Rz";
/// The time 2026-03-01T10:00:00Z, in epoch seconds.
const TEN_O_CLOCK: i64 = 1_772_359_200;

struct Example {
    name: &'static str,
    dataset: &'static str,
    vendor: Vendor,
}

impl Example {
    async fn start(&self) -> App {
        let path = repository(&format!("docs/examples/{}.toml", self.name));
        let variable = format!("{}_SECRET", self.name.to_uppercase());
        let clock = Clock::simulated("2026-03-01T12:00:00Z".parse().unwrap());
        App::start_with(&std::fs::read_to_string(path).unwrap(), &[(&variable, SECRET)], clock)
            .await
    }

    async fn send(
        &self,
        app: &App,
        id: usize,
        (headers, event): &(Headers, Value),
        padding: usize,
    ) {
        let body = format!("{event:#}{}", " ".repeat(padding));
        let mut all = self.vendor.sign(SECRET, &format!("delivery-{id}"), app.clock.now(), &body);
        all.extend_from_slice(headers);
        all.push(("content-type", "application/json".into()));
        app.deliver(&format!("{}/requests", self.dataset), &all, &body).await.accepted();
    }

    /// Delivers the events in several orders, with repeats. Asserts that each order leaves exactly
    /// the items in `table`, and skips `skipped` rows.
    async fn assert_leaves(&self, events: &[(Headers, Value)], skipped: u64, table: Value) {
        let table: BTreeMap<String, Value> = serde_json::from_value(table).unwrap();
        for seed in 0..6 {
            let app = self.start().await;
            let mut random = fastrand::Rng::with_seed(seed);
            let repeats = (0..events.len() / 2).map(|_| random.usize(..events.len()));
            let mut order: Vec<_> = (0..events.len()).chain(repeats).collect();
            match seed {
                0 => order.sort_unstable_by(|a, b| b.cmp(a)),
                _ => random.shuffle(&mut order),
            }
            for id in order {
                let padding = if self.vendor == Vendor::Standard { 0 } else { random.usize(..2) };
                self.send(&app, id, &events[id], padding).await;
                wait(1).await;
                if random.bool() {
                    app.process().await;
                }
            }
            app.process().await;
            assert_eq!(app.stores.items().await, table, "seed {seed}");
            let receipts = app.requests(&all_requests().selection, None, 100).await;
            assert_eq!(receipts.len(), events.len());
            let is_clean = |receipt: &forebay_core::Receipt| {
                receipt.status == forebay_core::Status::Completed && receipt.warnings.is_empty()
            };
            assert!(receipts.iter().all(is_clean), "{receipts:?}");
            assert_eq!(
                receipts.iter().filter_map(|receipt| receipt.rows?.skipped).sum::<u64>(),
                skipped
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn stripes_last_event_wins_also_within_one_second() {
    let event = |kind: &str, id: &str, second: i64, step: &str, status: &str| {
        let object = json!({
            "id": id, "object": kind, "amount": 2000, "currency": "usd", "customer": null,
            "status": status, "metadata": {"order": "6735"}, "created": TEN_O_CLOCK,
            "client_secret": "pi_secret",
        });
        let event = json!({
            "id": format!("evt_{id}_{step}"), "object": "event", "created": TEN_O_CLOCK + second,
            "type": format!("{kind}.{step}"), "pending_webhooks": 1, "data": {"object": object},
        });
        (Headers::new(), event)
    };
    let intent = |id, second, step, status| event("payment_intent", id, second, step, status);
    let events = [
        intent("pi_1", 0, "created", "requires_payment_method"),
        intent("pi_1", 0, "succeeded", "succeeded"),
        event("charge", "ch_1", 0, "succeeded", "succeeded"),
        intent("pi_2", 0, "created", "requires_payment_method"),
        intent("pi_2", 5, "payment_failed", "requires_payment_method"),
        intent("pi_2", 60, "requires_action", "requires_action"),
    ];
    let item = |id: &str, status, minute| {
        json!({
            "pk": format!("PAYMENT#{id}"), "sk": "ITEM", "paymentId": id, "status": status,
            "amount": 2000, "currency": "usd", "metadata": {"order": "6735"},
            "changedAt": format!("2026-03-01T10:0{minute}:00.000Z"),
        })
    };
    let table = json!({
        "PAYMENT#pi_1/ITEM": item("pi_1", "succeeded", 0),
        "PAYMENT#pi_2/ITEM": item("pi_2", "requires_action", 1),
    });
    let example = Example { name: "stripe", dataset: "payments", vendor: Vendor::Stripe };
    example.assert_leaves(&events, 1, table).await;
}

#[tokio::test(start_paused = true)]
async fn shopifys_deleted_product_stays_deleted() {
    let event = |topic: &str, nanos: u32, body| {
        let headers = vec![
            ("x-shopify-topic", topic.into()),
            ("x-shopify-shop-domain", "north.myshopify.com".into()),
            ("x-shopify-triggered-at", format!("2026-03-01T10:00:00.{nanos:09}Z")),
        ];
        (headers, body)
    };
    let product = |id: u64, price: &str, tags: &str| {
        json!({"id": id, "title": "T-shirt", "status": "active", "tags": tags, "body_html": null,
            "updated_at": "2026-03-01T05:00:00-05:00", "variants": [{"id": 1, "price": price}]})
    };
    // This id is too large for a float to hold exactly.
    let kept: u64 = 788_032_119_674_292_922;
    let events = [
        event("products/create", 1, product(kept, "19.99", "")),
        event("products/update", 2, product(kept, "17.00", "cotton, on sale")),
        event("products/create", 3, product(7, "5.00", "")),
        event("products/update", 4, product(7, "6.00", "")),
        event("products/delete", 5, json!({"id": 7})),
        event("collections/delete", 6, json!({"id": kept})),
    ];
    let table = json!({format!("SHOP#north.myshopify.com/PRODUCT#{kept}"): {
        "pk": "SHOP#north.myshopify.com", "sk": format!("PRODUCT#{kept}"),
        "shop": "north.myshopify.com", "id": {"N": kept.to_string()}, "title": "T-shirt",
        "status": "active", "tags": ["cotton", "on sale"], "price": 17,
        "changedAt": "2026-03-01T10:00:00.000000002Z",
    }});
    let example = Example { name: "shopify", dataset: "products", vendor: Vendor::Shopify };
    example.assert_leaves(&events, 1, table).await;
}

const GITHUB: Example = Example { name: "github", dataset: "issues", vendor: Vendor::GitHub };

fn issue_event(
    name: &str,
    action: &str,
    number: u32,
    second: u32,
    state: &str,
) -> (Headers, Value) {
    let issue = json!({
        "number": number, "title": format!("As of {second}"), "state": state, "body": null,
        "user": {"login": "octocat"}, "updated_at": format!("2026-03-01T10:00:0{second}Z"),
    });
    let body =
        json!({"action": action, "issue": issue, "repository": {"id": 12, "full_name": "o/r"}});
    (vec![("x-github-event", name.into())], body)
}

#[tokio::test(start_paused = true)]
async fn githubs_ping_is_skipped_and_its_issues_are_followed() {
    let event = issue_event;
    let events = [
        (vec![("x-github-event", "ping".into())], json!({"zen": "…", "hook_id": 1, "hook": {}})),
        event("issues", "opened", 1, 0, "open"),
        event("issues", "edited", 1, 0, "open"),
        event("issues", "closed", 1, 5, "closed"),
        event("issue_comment", "deleted", 1, 9, "closed"),
        event("issues", "opened", 2, 1, "open"),
        event("issues", "deleted", 2, 1, "open"),
    ];
    let table = json!({"REPO#12/ISSUE#1": {
        "pk": "REPO#12", "sk": "ISSUE#1", "repositoryId": 12, "repository": "o/r", "number": 1,
        "title": "As of 5", "state": "closed", "author": "octocat",
        "updatedAt": "2026-03-01T10:00:05.000Z",
    }});
    GITHUB.assert_leaves(&events, 2, table).await;
}

#[tokio::test(start_paused = true)]
async fn arrival_decides_between_closing_and_reopening_in_one_second() {
    let (close, reopen) = (("closed", "closed"), ("reopened", "open"));
    for changes in [[close, reopen], [reopen, close]] {
        let app = GITHUB.start().await;
        for (id, (action, state)) in changes.into_iter().enumerate() {
            GITHUB.send(&app, id, &issue_event("issues", action, 1, 5, state), 0).await;
            wait(1).await;
        }
        app.process().await;
        assert_eq!(app.stores.items().await["REPO#12/ISSUE#1"]["state"], changes[1].1);
    }
}

const DEBEZIUM: Example =
    Example { name: "debezium", dataset: "customers", vendor: Vendor::Standard };

/// Returns a Debezium change event. `micros` is the time at which Debezium emitted it, and `lsn` is
/// its position in the database's log.
fn change(
    table: &str,
    op: &str,
    (micros, lsn): (i64, Option<u32>),
    before: Value,
    after: Value,
) -> (Headers, Value) {
    let source = json!({"connector": "postgresql", "schema": "public", "table": table, "lsn": lsn});
    let event = json!({"before": before, "after": after, "source": source, "op": op,
        "ts_ms": TEN_O_CLOCK * 1000, "ts_us": TEN_O_CLOCK * 1_000_000 + micros});
    (Headers::new(), event)
}

#[tokio::test(start_paused = true)]
async fn debeziums_snapshots_changes_and_heartbeats_leave_the_sources_rows() {
    let row = |id: u32, name: &str| {
        json!({"id": id, "name": name, "balance": "12.00", "active": true, "born": -1,
            "seen": TEN_O_CLOCK * 1_000_000 + 7, "notes": null})
    };
    let events = [
        change("customers", "r", (1, Some(90)), Value::Null, row(1, "Ann")),
        // This update's transaction was open during the first snapshot, so its log position is
        // lower than the snapshot's.
        change("customers", "u", (2, Some(80)), row(1, "Ann"), row(1, "Anne")),
        change("customers", "c", (3, Some(100)), Value::Null, row(2, "Bo")),
        change("customers", "d", (4, Some(110)), json!({"id": 2}), Value::Null),
        (Headers::new(), Value::Null),
        change("customers", "c", (5, Some(110)), Value::Null, row(3, "Bo")),
        (Headers::new(), json!({"ts_ms": TEN_O_CLOCK * 1000})),
        change("orders", "d", (6, Some(120)), json!({"id": 1}), Value::Null),
        // An incremental snapshot has no log position.
        change("customers", "r", (7, None), Value::Null, row(3, "Bob")),
    ];
    let item = |id: u32, name| {
        json!({"pk": format!("CUSTOMER#{id}"), "sk": "ITEM", "id": id, "name": name, "balance": 12,
            "active": true, "born": "1969-12-31", "seen": "2026-03-01T10:00:00.000007Z"})
    };
    let table = json!({"CUSTOMER#1/ITEM": item(1, "Anne"), "CUSTOMER#3/ITEM": item(3, "Bob")});
    DEBEZIUM.assert_leaves(&events, 3, table).await;
}

#[tokio::test(start_paused = true)]
async fn what_a_wrongly_set_up_debezium_sends_is_rejected_and_not_skipped() {
    let app = DEBEZIUM.start().await;
    let update = |after| change("customers", "u", (1, Some(1)), Value::Null, after);
    let events = [
        update(json!({"id": 1, "balance": "BOI="})),
        (Headers::new(), json!({"schema": {}, "payload": update(json!({"id": 1})).1})),
        change("customers", "t", (1, Some(1)), Value::Null, Value::Null),
    ];
    for (id, event) in events.iter().enumerate() {
        DEBEZIUM.send(&app, id, event, 0).await;
    }
    assert_eq!(app.process().await.rows().to_string(), "3 rejected");
}

#[tokio::test(start_paused = true)]
async fn shopify_orders_keep_the_lines_of_their_latest_change() {
    let settings =
        std::fs::read_to_string(forebay_tests::repository("docs/examples/shopify-orders.toml"))
            .unwrap();
    let app = App::with_variables(&settings, &[("SHOPIFY_SECRET", "secret")]).await;
    let deliver = async |topic: &str, minute: u8, body: Value| {
        let body = body.to_string();
        let mut headers =
            Vendor::Shopify.sign("secret", &minute.to_string(), app.clock.now(), &body);
        headers.push(("x-shopify-topic", topic.into()));
        headers.push(("x-shopify-triggered-at", format!("2026-03-01T10:0{minute}:00Z")));
        app.deliver("orders/requests", &headers, &body).await.accepted();
        app.process().await;
    };
    let order = |lines: &[u8]| {
        let lines: Value =
            lines.iter().map(|id| json!({"id": id, "quantity": 1, "price": "19.00"})).collect();
        let address = json!({"city": "Ottawa", "country_code": "CA", "phone": "555"});
        json!({"id": 7, "tags": "b, a", "shipping_address": address, "line_items": lines})
    };

    deliver("orders/updated", 2, order(&[2, 3])).await;
    deliver("orders/create", 1, order(&[1, 2])).await;

    let items = app.stores.items().await;
    assert_eq!(Vec::from_iter(items.keys()), ["ORDER#7/LINE#2", "ORDER#7/LINE#3", "ORDER#7/ORDER"]);
    assert_eq!(items["ORDER#7/ORDER"]["tags"], json!({"SS": ["a", "b"]}));
    assert_eq!(items["ORDER#7/ORDER"]["shipTo"], json!({"city": "Ottawa", "country": "CA"}));
    assert_eq!(items["ORDER#7/LINE#3"]["price"], 19);
    deliver("orders/delete", 3, json!({"id": 7})).await;
    assert_eq!(app.stores.items().await.len(), 0);
}
