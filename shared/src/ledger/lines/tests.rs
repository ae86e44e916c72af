//! Tests of writing and reading the lines of set-aside objects.

use std::sync::Arc;

use forebay_format::{
    map::RequestContext,
    read::{Cells, Content, Record},
    value::json::to_json,
};

use super::{EnvelopeIn, SetAsideRow, read, write};
use crate::ledger::examples::*;

fn rows(states: &str) -> Vec<SetAsideRow> {
    decisions(0, states).into_iter().filter_map(|decision| decision.set_aside).collect()
}

/// Writes the rows, checks that they read back unchanged, and returns the text.
fn round_trip(context: &RequestContext, envelope: EnvelopeIn, rows: &[SetAsideRow]) -> String {
    let text = write(context, envelope, &Vec::from_iter(rows));
    let lines = read(&request(), text.as_bytes()).unwrap();
    let described = |row: &SetAsideRow| {
        let record: serde_json::Value = serde_json::from_str(&to_json(&row.record)).unwrap();
        (row.row, row.record.line, record, row.error.clone(), row.attempts, row.tried)
    };
    assert_eq!(
        Vec::from_iter(lines.rows.iter().map(described)),
        Vec::from_iter(rows.iter().map(described))
    );
    assert_eq!((lines.envelope, &lines.context.params), (envelope, &context.params));
    assert_eq!(text.lines().count(), rows.len());
    text
}

#[test]
fn what_the_request_shares_is_on_the_first_line_only() {
    let mut rows = rows("rrr");
    rows[0].record = Record::json(None, json("{\r\n}"));
    rows[1].record = Record::json(None, json("null"));
    let envelope = Some(json(r#"{"a":"shared"}"#));
    let params = [("b".into(), "shared".into())].into();
    let context = RequestContext { envelope, params, ..context() };

    let text = round_trip(&context, EnvelopeIn::FirstLine, &rows);
    assert_eq!(Vec::from_iter(text.lines().map(|line| line.matches("shared").count())), [2, 0, 0]);
    assert_eq!(
        [r#""v":3"#, "requestId", "rejected"].map(|part| text.matches(part).count()),
        [3; 3]
    );
    assert!(!round_trip(&context, EnvelopeIn::OwnObject, &rows).contains(r#""a""#));
}

#[test]
fn small_rows_get_compact_lines_that_omit_repeated_values() {
    let mut rows = rows(&("r".repeat(400) + &"f".repeat(100)));
    for row in &mut rows {
        row.tried = i64::from(row.row / 250);
        row.attempts = row.row / 100;
        row.record.line = Some(1 + row.row / 50);
    }
    let text = round_trip(&context(), EnvelopeIn::FirstLine, &rows);
    let parts = [r#""v":3"#, "requestId", "error", "attempts", "lastTriedAt", "line"];
    assert_eq!(parts.map(|part| text.matches(part).count()), [500, 1, 2, 5, 2, 10]);
}

#[test]
fn a_header_is_repeated_only_while_it_is_small_beside_the_rows() {
    for (name_bytes, times) in [(8, 100), (1000, 1)] {
        let names: Arc<[String]> = ["a", "b"].map(|character| character.repeat(name_bytes)).into();
        let mut rows = rows(&"r".repeat(101));
        for row in &mut rows[1..] {
            row.record.content =
                Content::Cells(Cells::new(names.clone(), ["one", "t\"o"].into_iter()));
        }
        assert_eq!(
            round_trip(&context(), EnvelopeIn::FirstLine, &rows).matches(&names[1]).count(),
            times
        );
    }
}

#[test]
fn an_object_that_lacks_a_part_is_unreadable() {
    let whole = write(&context(), EnvelopeIn::OwnObject, &Vec::from_iter(&rows("rr")));
    let cells = whole.replace(r#""record":0"#, r#""cells":["a"],"columns":[]"#);
    for text in
        ["", whole.split_once('\n').unwrap().1, &cells, &whole.replace(r#""v":3"#, r#""v":4"#)]
    {
        assert!(read(&request(), text.as_bytes()).is_err(), "{text}");
    }
}
