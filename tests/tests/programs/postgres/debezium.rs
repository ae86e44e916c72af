//! Converts the output of PostgreSQL's `test_decoding` to Debezium's events, in the form that its
//! connector is documented to send with `decimal.handling.mode=string` and no schemas.

use jiff::{
    civil::{Date, DateTime},
    tz::Offset,
};
use serde_json::{Map, Value, json};

type Row = Map<String, Value>;

/// This stands for a large value that an update has not changed.
pub const UNAVAILABLE: &str = "__debezium_unavailable_value";

pub fn event(
    (table, op): (&str, &str),
    lsn: Option<u64>,
    before: Option<&Row>,
    after: Option<&Row>,
) -> Value {
    let source = json!({"connector": "postgresql", "schema": "public", "table": table, "lsn": lsn});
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
    let Some(change) = decoded.strip_prefix("table public.") else { return Vec::new() };
    let [table, kind, rest] = Vec::from_iter(change.splitn(3, ": ")).try_into().unwrap();
    let event = |op, before, after| event((table, op), Some(lsn), before, after);
    // An update has the old key only if it has changed the key.
    let (changes_the_key, mut rest) =
        rest.strip_prefix("old-key: ").map_or((false, rest), |rest| (true, rest));
    let first = row(&mut rest);
    let second = rest.strip_prefix("new-tuple: ").map(|mut rest| row(&mut rest));
    let delete = [event("d", Some(&first), None), Value::Null];
    match kind {
        "INSERT" => vec![event("c", None, Some(&first))],
        "DELETE" => delete.into(),
        _ if changes_the_key => [&delete[..], &[event("c", None, second.as_ref())]].concat(),
        _ => vec![event("u", None, Some(&first))],
    }
}

/// Takes columns such as `name[text]:'O''Neil'` off the front of the text.
fn row(text: &mut &str) -> Row {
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
            "unchanged-toast-datum" => UNAVAILABLE.into(),
            _ => value(kind, literal),
        };
        row.insert(name.trim_matches('"').into(), value);
        *text = rest.trim_start();
    }
    row
}

fn value(kind: &str, literal: &str) -> Value {
    let text = literal.strip_prefix('\'').map_or(literal, |rest| &rest[..rest.len() - 1]);
    let in_utc = |time| Offset::UTC.to_timestamp(time).unwrap();
    match kind {
        "text" | "jsonb" => text.replace("''", "'").into(),
        "numeric" => text.into(),
        "date" => (in_utc(text.parse::<Date>().unwrap().into()).as_second() / 86_400).into(),
        "timestamp without time zone" => {
            in_utc(text.parse::<DateTime>().unwrap()).as_microsecond().into()
        }
        _ => text.parse().unwrap(),
    }
}
