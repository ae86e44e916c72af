//! Tests that `docs/examples/debezium.toml` mirrors a real PostgreSQL table through its logical
//! decoding.

mod debezium;
mod server;
mod three_tables;

use std::collections::BTreeMap;

use fastrand::Rng;
use forebay_tests::{repository, vendors::Vendor};
use serde_json::Value;

use crate::harness::*;
use server::Postgres;

const SECRET: &str = "whsec_ZGViZXppdW0gc2VjcmV0IGZvciB0ZXN0cw==";
const KEYS: u32 = 400;

const SET_UP: &str = "
    CREATE TABLE customers (id integer PRIMARY KEY, name text, balance numeric(30, 4),
        active boolean, born date, seen timestamp, notes text);
    ALTER TABLE customers ALTER notes SET STORAGE EXTERNAL;
    INSERT INTO customers SELECT id, 'first ' || id FROM generate_series(1, 100) id;
    INSERT INTO customers SELECT id, 'first ' || id FROM generate_series(1001, 1020) id;
    SELECT FROM pg_create_logical_replication_slot('forebay', 'test_decoding');";

/// The first snapshot does not see these changes, although the log has them before its position.
/// No later statement touches their rows, so a change that is lost stays lost.
const OVERLAPPING: &str = "
    BEGIN;
    UPDATE customers SET name = 'during the snapshot' WHERE id BETWEEN 1001 AND 1010;
    DELETE FROM customers WHERE id > 1015;
    PREPARE TRANSACTION 'overlapping';";

/// Selects the rows as `Stores::items` should return them. PostgreSQL itself formats the values.
const EXPECTED: &str = r#"
    SELECT json_object_agg('CUSTOMER#' || id || '/ITEM', json_strip_nulls(json_build_object(
        'pk', 'CUSTOMER#' || id, 'sk', 'ITEM', 'id', id, 'name', name, 'active', active, 'notes', notes,
        'balance', CASE WHEN balance IS NOT NULL THEN json_build_object('N', trim_scale(balance)::text) END,
        'born', born, 'seen', to_char(seen, 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')))) FROM customers;"#;

fn values(random: &mut Rng) -> [(&'static str, String); 6] {
    let name = random.choice(["'O''Neil'", "'서울 [x]: y'", "E'a\\nb'", "''", "'null'"]).unwrap();
    let balance = format!("{}{}.{}7", random.i64(..), random.u16(..), random.u8(..));
    // A time early in 1970 is avoided, because Forebay would reject it as being in the wrong unit.
    let micros =
        if random.bool() { random.i64(-1 << 48..-1 << 20) } else { random.i64(1 << 43..1 << 51) };
    let seen = format!("timestamp 'epoch' + '{micros} microseconds'");
    let columns = [
        ("name", name.into()),
        ("balance", balance),
        ("active", random.bool().to_string()),
        ("born", format!("date 'epoch' + {}", random.i32(-30_000..20_000))),
        ("seen", seen),
        (
            "notes",
            format!("repeat('n{}', {})", random.u8(..), random.choice([1, 1, 2000]).unwrap()),
        ),
    ];
    columns.map(|(column, value)| (column, if random.u8(..6) == 0 { "NULL".into() } else { value }))
}

fn statement(random: &mut Rng) -> String {
    let id = random.u32(..KEYS);
    let other = random.u32(..KEYS);
    let values = values(random);
    let (column, value) = random.choice(values.clone()).unwrap();
    match random.u8(..10) {
        0..4 => {
            let values = values.map(|(_, value)| value).join(", ");
            format!("INSERT INTO customers VALUES ({id}, {values}) ON CONFLICT DO NOTHING;")
        }
        4..7 => {
            format!("UPDATE customers SET {column} = {value} WHERE id BETWEEN {id} AND {id} + 2;")
        }
        // PostgreSQL logs no unchanged large value for a new key, so this statement writes it again.
        7 => format!(
            "UPDATE customers SET id = {other}, notes = notes || '' WHERE id = {id} AND {other} NOT IN (SELECT id FROM customers);"
        ),
        _ => format!("DELETE FROM customers WHERE id = {id};"),
    }
}

fn snapshot(postgres: &Postgres, lsn: Option<u64>, rows: &str) -> Vec<Value> {
    let rows = postgres.sql(&format!("SELECT json_agg(c) FROM customers c WHERE {rows};"));
    let rows: Vec<_> = serde_json::from_str(&rows).unwrap();
    rows.iter().map(|row| debezium::event(("customers", "r"), lsn, None, Some(row))).collect()
}

/// Fills and changes the table, and returns the events in the order in which the connector emits
/// them.
fn change_a_table(postgres: &Postgres, random: &mut Rng) -> Vec<Value> {
    postgres.sql(SET_UP);
    postgres.sql(OVERLAPPING);
    let start = postgres.sql("SELECT pg_current_wal_lsn() - '0/0';").trim().parse().unwrap();
    let mut events = snapshot(postgres, Some(start), "true");
    postgres.sql("COMMIT PREPARED 'overlapping';");
    events.extend(stream(postgres, random, statement));
    let is_below_the_snapshot =
        |event: &&Value| event["source"]["lsn"].as_u64().is_some_and(|lsn| lsn < start);
    assert_eq!(events.iter().filter(is_below_the_snapshot).count(), 15);

    // The connector misses these rows, as it misses the existing rows of a table that is added to
    // its list.
    postgres.sql("INSERT INTO customers SELECT id, 'missed' FROM generate_series(2001, 2020) id;");
    postgres.sql("SELECT FROM pg_logical_slot_get_changes('forebay', NULL, NULL);");
    events.extend(snapshot(postgres, None, "id > 2000"));
    postgres.sql("UPDATE customers SET name = 'after the snapshot' WHERE id > 2010;");
    events.extend(stream(postgres, random, statement));
    debezium::stamp(&mut events);
    events
}

/// Makes random changes, and returns all events in the replication slot, with an occasional
/// heartbeat.
fn stream(postgres: &Postgres, random: &mut Rng, statement: fn(&mut Rng) -> String) -> Vec<Value> {
    let transactions = (0..750).map(|_| {
        let statements: String = (0..random.u8(1..6)).map(|_| statement(random)).collect();
        format!(
            "BEGIN; {statements} {};\n",
            if random.u8(..20) == 0 { "ROLLBACK" } else { "COMMIT" }
        )
    });
    postgres.sql(&transactions.collect::<String>());
    let changes = postgres.sql(
        "SELECT json_build_array(lsn - '0/0', data) FROM pg_logical_slot_get_changes('forebay', NULL, NULL);",
    );
    let mut events = Vec::new();
    for line in changes.lines() {
        if random.u8(..100) == 0 {
            events.push(debezium::heartbeat());
        }
        let (lsn, decoded): (u64, String) = serde_json::from_str(line).unwrap();
        events.extend(debezium::events(lsn, &decoded));
    }
    events
}

/// Sends the events to a dataset of an example, shuffled and with some repeats, and processes them all.
async fn deliver_shuffled(
    (example, dataset): (&str, &str),
    events: &[Value],
    random: &mut Rng,
) -> Dev {
    let mut folder = Folder::fast();
    folder.save_settings(
        &std::fs::read_to_string(repository(&format!("docs/examples/{example}.toml"))).unwrap(),
    );
    folder.exports.insert("DEBEZIUM_SECRET".into(), SECRET.into());
    let dev = folder.dev("--no-schedule").await;
    let client = http_client();
    let mut order: Vec<_> = (0..events.len()).chain((0..events.len()).step_by(10)).collect();
    random.shuffle(&mut order);
    for some in order.chunks(500) {
        for id in some {
            let body = events[*id].to_string();
            let headers =
                Vendor::Standard.sign(SECRET, &id.to_string(), jiff::Timestamp::now(), &body);
            let post =
                client.post(format!("{}/v1/datasets/{dataset}/requests", dev.url)).body(body);
            let post =
                headers.into_iter().fold(post, |post, (name, value)| post.header(name, value));
            assert_eq!(post.send().await.unwrap().status(), 202);
        }
        dev.json("process").await;
    }
    for prefix in [&format!("pending/{dataset}/"), "failed/", "rejected/"] {
        assert_eq!(dev.stores.keys(prefix).await, [""; 0]);
    }
    dev
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn shuffled_changes_leave_a_table_equal_to_their_source() {
    let (postgres, mut random) = (Postgres::start(), Rng::with_seed(1));
    let events = change_a_table(&postgres, &mut random);
    let count = |op: &str| events.iter().filter(|event| event["op"] == op).count();
    let moved =
        events.windows(3).filter(|it| it[2]["op"] == "c" && it[0]["source"] == it[2]["source"]);
    assert!(events.contains(&debezium::heartbeat()));
    let partial = events.iter().filter(|event| event["after"]["notes"] == debezium::UNAVAILABLE);
    let counts = [count("c"), count("u"), count("d"), moved.count(), partial.count()];
    assert!(counts.iter().all(|count| *count > 50), "{counts:?}");

    let dev = deliver_shuffled(("debezium", "customers"), &events, &mut random).await;

    let source: BTreeMap<String, Value> = serde_json::from_str(&postgres.sql(EXPECTED)).unwrap();
    let mirror = dev.stores.items().await;
    let in_one_only = mirror.keys().chain(source.keys());
    let in_one_only =
        in_one_only.filter(|key| mirror.contains_key(*key) != source.contains_key(*key));
    assert_eq!(Vec::from_iter(in_one_only), [""; 0]);
    mirror.values().zip(source.values()).for_each(|(item, row)| assert_eq!(item, row));

    println!(
        "{} events, with {counts:?} creates, updates, deletes, key changes and unchanged large values, left the source's {} rows",
        events.len(),
        source.len()
    );
}
