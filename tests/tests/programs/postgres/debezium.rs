//! Puts what PostgreSQL's `test_decoding` prints in the shape of Debezium's events, as its
//! connector is documented to send them with `decimal.handling.mode=string` and no schemas.

use jiff::{
    civil::{Date, DateTime},
    tz::Offset,
};
use serde_json::{Map, Value, json};

type Row = Map<String, Value>;

pub fn event(op: &str, lsn: Option<u64>, before: Option<&Row>, after: Option<&Row>) -> Value {
    let source =
        json!({"connector": "postgresql", "schema": "public", "table": "customers", "lsn": lsn});
    json!({"before": before, "after": after, "source": source, "op": op, "ts_ms": 0})
}

pub fn heartbeat() -> Value {
    json!({"ts_ms": 0})
}

/// Gives each change the time at which the connector emits it.
pub fn stamp(events: &mut [Value]) {
    let changes = events.iter_mut().filter(|event| event.get("op").is_some());
    for (micros, event) in (1_772_359_200_000_000_u64..).zip(changes) {
        event["ts_us"] = micros.into();
    }
}

/// A changed key is a delete and a create at one position, and a `null` follows each delete.
pub fn events(lsn: u64, decoded: &str) -> Vec<Value> {
    let Some(change) = decoded.strip_prefix("table public.customers: ") else { return Vec::new() };
    let (kind, mut rest) = change.split_once(": ").unwrap();
    let lsn = Some(lsn);
    rest = rest.trim_start_matches("old-key: ");
    let first = row(&mut rest, None);
    let delete = [event("d", lsn, Some(&first), None), Value::Null];
    match kind {
        "INSERT" => vec![event("c", lsn, None, Some(&first))],
        "DELETE" => delete.into(),
        _ => {
            let second = row(&mut rest.strip_prefix("new-tuple: ").unwrap(), Some(&first));
            match first["id"] == second["id"] {
                true => vec![event("u", lsn, Some(&first), Some(&second))],
                false => [&delete[..], &[event("c", lsn, None, Some(&second))]].concat(),
            }
        }
    }
}

/// Takes columns such as `name[text]:'O''Neil'` off the front of the text.
fn row(text: &mut &str, before: Option<&Row>) -> Row {
    let mut row = Row::new();
    while !text.is_empty() && !text.starts_with("new-tuple: ") {
        let (name, rest) = text.split_once('[').unwrap();
        let (kind, rest) = rest.split_once("]:").unwrap();
        let mut is_quoted = false;
        let end = rest.find(|letter| {
            is_quoted ^= letter == '\'';
            letter == ' ' && !is_quoted
        });
        let (literal, rest) = rest.split_at(end.unwrap_or(rest.len()));
        let value = match literal {
            "null" => Value::Null,
            // With `REPLICA IDENTITY FULL`, Debezium takes it from the old row.
            "unchanged-toast-datum" => before.unwrap()[name].clone(),
            _ => value(kind, literal),
        };
        row.insert(name.into(), value);
        *text = rest.trim_start();
    }
    row
}

fn value(kind: &str, literal: &str) -> Value {
    let text = literal.strip_prefix('\'').map_or(literal, |rest| &rest[..rest.len() - 1]);
    let in_utc = |time| Offset::UTC.to_timestamp(time).unwrap();
    match kind {
        "text" => text.replace("''", "'").into(),
        "numeric" => text.into(),
        "date" => (in_utc(text.parse::<Date>().unwrap().into()).as_second() / 86_400).into(),
        "timestamp without time zone" => {
            in_utc(text.parse::<DateTime>().unwrap()).as_microsecond().into()
        }
        _ => text.parse().unwrap(),
    }
}
