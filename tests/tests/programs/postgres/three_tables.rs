//! Tests that `docs/examples/debezium-tables.toml` mirrors three real tables through one URL.

use std::collections::BTreeSet;

use aws_sdk_dynamodb::types::AttributeValue;
use fastrand::Rng;
use forebay_tests::plain;
use serde_json::Value;

use super::{debezium, deliver_shuffled, server::Postgres, stream};

const SET_UP: &str = "
    CREATE TABLE customers (id integer PRIMARY KEY, name text, preferences jsonb);
    CREATE TABLE addresses (customer_id integer, position integer, city text, PRIMARY KEY (customer_id, position));
    CREATE TABLE products (id integer PRIMARY KEY, op text, price numeric(9, 0));
    SELECT FROM pg_create_logical_replication_slot('forebay', 'test_decoding');";

/// Selects the rows as items. A null removes a patched attribute, and a product keeps it.
const EXPECTED: &str = "
    SELECT jsonb_build_object('pk', 'CUSTOMER#' || id, 'sk', 'PROFILE') || jsonb_strip_nulls(to_jsonb(c))
        FROM customers c
    UNION ALL SELECT jsonb_build_object('pk', 'CUSTOMER#' || customer_id,
        'sk', 'ADDRESS#' || lpad(position::text, 3, '0')) || jsonb_strip_nulls(to_jsonb(a)) FROM addresses a
    UNION ALL SELECT to_jsonb(p) FROM products p;";

/// The tables use the same few ids, so a delete that reached the wrong table would be noticed.
fn statement(random: &mut Rng) -> String {
    let (id, other, position) = (random.u32(..120), random.u32(..120), random.u32(8..12));
    let text = random.choice(["'d'", "'서울: O''Neil'", "''", "NULL"]).unwrap();
    let json = random.choice([r#"'{"tags": ["a", 1], "on": true}'"#, "'[]'", "NULL"]).unwrap();
    match random.u8(..12) {
        0 | 1 => {
            format!("INSERT INTO customers VALUES ({id}, {text}, {json}) ON CONFLICT DO NOTHING;")
        }
        2 | 3 => format!(
            "INSERT INTO addresses VALUES ({id}, {position}, {text}) ON CONFLICT DO NOTHING;"
        ),
        4 | 5 => {
            format!("INSERT INTO products VALUES ({id}, {text}, {other}) ON CONFLICT DO NOTHING;")
        }
        6 => format!("UPDATE customers SET preferences = {json} WHERE id = {id};"),
        7 => format!("UPDATE products SET price = price + 1 WHERE id BETWEEN {id} AND {id} + 2;"),
        8 => format!(
            "UPDATE addresses SET customer_id = {other} WHERE customer_id = {id} \
             AND {other} NOT IN (SELECT customer_id FROM addresses);"
        ),
        9 => format!("DELETE FROM addresses WHERE customer_id = {id};"),
        10 => format!("DELETE FROM customers WHERE id = {id};"),
        _ => format!("DELETE FROM products WHERE id = {id};"),
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn shuffled_changes_of_three_tables_leave_items_equal_to_their_source() {
    let (postgres, mut random) = (Postgres::start(), Rng::with_seed(2));
    postgres.sql(SET_UP);
    let mut events = stream(&postgres, &mut random, statement);
    postgres.sql("ALTER TABLE customers ADD vip boolean; UPDATE customers SET vip = id % 2 = 0;");
    events.extend(stream(&postgres, &mut random, statement));
    debezium::stamp(&mut events);

    let dev = deliver_shuffled(("debezium-tables", "shop"), &events, &mut random).await;

    let mut items = Vec::from_iter(dev.stores.items().await.into_values());
    for mut product in dev.stores.scan("Products").await {
        product.remove("_forebay_shop");
        items.push(plain(&AttributeValue::M(product)));
    }
    let in_one_form = |mut json: Value| {
        json.sort_all_objects();
        json.to_string()
    };
    let rows = postgres.sql(EXPECTED);
    let source = BTreeSet::from_iter(rows.lines().map(|row| in_one_form(row.parse().unwrap())));
    let mirror = BTreeSet::from_iter(items.into_iter().map(in_one_form));
    assert_eq!(Vec::from_iter(mirror.symmetric_difference(&source)), [""; 0]);
    assert!(source.len() > 200, "{}", source.len());
    println!("{} events of three tables left the source's {} rows", events.len(), source.len());
}
