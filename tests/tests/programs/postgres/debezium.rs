//! Converts the output of PostgreSQL's `test_decoding` to Debezium's events, in the form that its
//! connector is documented to send with `decimal.handling.mode=string` and no schemas.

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

/// Converts one decoded change. A changed key becomes a delete and a create at the same position,
/// and a `null` follows each delete.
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
            if first["id"] == second["id"] {
                vec![event("u", lsn, Some(&first), Some(&second))]
            } else {
                [&delete[..], &[event("c", lsn, None, Some(&second))]].concat()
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
        let end = rest.find(|character| {
            is_quoted ^= character == '\'';
            character == ' ' && !is_quoted
        });
        let (literal, rest) = rest.split_at(end.unwrap_or(rest.len()));
        let value = match literal {
            "null" => Value::Null,
            // With `REPLICA IDENTITY FULL`, Debezium takes this value from the old row.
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
