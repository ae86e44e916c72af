//! Tests that a load leaves a provisioned table's other writers their share.

use std::time::{Duration, Instant};

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::table::*;

const CAPACITY: f64 = 200.0;

fn provisioned(units: u32) -> Value {
    json!({"ReadCapacityUnits": 100, "WriteCapacityUnits": units})
}

/// Loads 600 rows while another client writes at 45% of the table's capacity. Returns how often that
/// client was throttled, and how long the load took.
async fn load_beside_another_writer(flags: &str) -> (usize, Duration) {
    let table = json!({"BillingMode": "PROVISIONED", "ProvisionedThroughput": provisioned(200)});
    let shop = Shop::with_table(table).await;
    shop.write("a.csv", products(600));
    // This table saves up one second of its capacity, where a real one saves up five minutes.
    let (mut units, mut at) = (CAPACITY, Instant::now());
    shop.react(move |call| {
        units = CAPACITY.min(units + at.elapsed().as_secs_f64() * CAPACITY);
        at = Instant::now();
        if units < 1.0 && call.rows > 0 {
            return Reaction::Throttle;
        }
        units -= call.rows as f64;
        Reaction::Pass
    });

    let mut throttled = 0;
    let other_writer = async {
        loop {
            let put = json!({"TableName": "Products", "Item": {"sku": {"S": "other"}}});
            let pause = tokio::time::sleep(Duration::from_secs_f64(1.0 / (0.45 * CAPACITY)));
            let (status, ()) = tokio::join!(shop.call("PutItem", put), pause);
            throttled += usize::from(status != StatusCode::OK);
        }
    };
    let (began, command) = (Instant::now(), format!("load a.csv --table Products -y {flags}"));
    tokio::select! {
        ran = shop.forebay(&command) => drop(ran.exits(0).says("600 written")),
        () = other_writer => {}
    }
    (throttled, began.elapsed())
}

#[tokio::test]
async fn by_default_another_writer_is_not_throttled() {
    let (by_default, at_a_high_rate) =
        tokio::join!(load_beside_another_writer(""), load_beside_another_writer("--rate 5000"));

    println!("by default: {by_default:?}; with --rate 5000: {at_a_high_rate:?}");
    assert_eq!(by_default.0, 0);
    assert!(by_default.1 > Duration::from_millis(5800), "it took more than half: {by_default:?}");
    assert!(at_a_high_rate.0 > 0, "the table of this test throttles nobody");
}

#[tokio::test]
async fn the_cap_heeds_a_smaller_index_and_large_items() {
    let shop = Shop::with_table(json!({
        "BillingMode": "PROVISIONED",
        "ProvisionedThroughput": provisioned(1000),
        "AttributeDefinitions": [
            {"AttributeName": "sku", "AttributeType": "S"},
            {"AttributeName": "price", "AttributeType": "N"},
        ],
        "GlobalSecondaryIndexes": [{
            "IndexName": "ByPrice",
            "KeySchema": [{"AttributeName": "price", "KeyType": "HASH"}],
            "Projection": {"ProjectionType": "ALL"},
            "ProvisionedThroughput": provisioned(80),
        }],
    }))
    .await;
    shop.write("prices.csv", products(1));
    shop.write("names.csv", "sku,name\na,Hat\n");
    let cap = async |arguments: &str| {
        let command = format!("load {arguments} --table Products --dry-run");
        shop.json(&command).await["maxWritesPerSecond"].clone()
    };

    assert_eq!([cap("names.csv").await, cap("prices.csv").await], [500, 40]);
    assert_eq!(cap("prices.csv --rate 7").await, 7);
    shop.put(json!({"sku": {"S": "large"}, "text": {"S": "x".repeat(3900)}})).await;
    assert_eq!(cap("names.csv").await, 125);
}
