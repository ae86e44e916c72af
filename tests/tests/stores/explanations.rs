//! Tests of what `explain` reports about a key.

use forebay_core::{Explanation, KeyError, RepairKind, Selection};
use forebay_tests::{App, mirror::*};

use crate::support::*;

async fn explain(app: &App, fields: &[(String, String)]) -> Result<Explanation, KeyError> {
    app.operator.queries().explain(&"d".parse().unwrap(), fields, Some(&Selection::default())).await
}

/// Asserts that the key's rows have verdicts and reasons that start with these texts.
fn assert_verdicts(found: &Explanation, expected: &[&str]) {
    let history = found.history.as_ref().unwrap();
    assert_eq!(history.len(), expected.len());
    for (row, start) in history.iter().zip(expected) {
        assert!(format!("{}: {}", row.verdict, row.why).starts_with(start), "{row:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_stored_row_of_a_key_has_its_verdict() {
    let app = App::start(&catalogue("replace", DELETES)).await;
    let mut ids = Vec::new();
    for (rev, words) in [(5, "a=1"), (5, "b=1 a=2 a=3"), (4, "a=4 -b"), (6, "a=x -c")] {
        ids.push(app.send_rows(rev, words).await);
    }
    app.process().await;
    app.send_rows(7, "a=7").await;

    let found = explain(&app, &sku("a")).await.unwrap();

    let expected = [
        "ahead: it outranks",
        "won: it made the item",
        "lost: the item's row comes later in the same request",
        "lost: the item's row arrived later",
        "lost: the item's row has a higher version",
        "rejected: price",
    ];
    assert_verdicts(&found, &expected);
    let winner = found.written_by.unwrap();
    assert_eq!(
        (winner.request_id.to_string(), winner.row, winner.version),
        (ids[1].clone(), Some(2), vec!["5".into()])
    );
    assert_eq!(found.item.unwrap().get(), r#"{"pk":"north","price":3,"sk":"a"}"#);
    let history = found.history.unwrap();
    assert_eq!(history[5].objects.len(), 2, "the row is both archived and rejected");

    let deleted = explain(&app, &sku("c")).await.unwrap();
    assert!(deleted.item.is_none() && deleted.deleted_by.unwrap().request_id.to_string() == ids[3]);
}

#[tokio::test(start_paused = true)]
async fn a_key_is_given_by_its_fields_or_its_attributes_and_a_missing_part_is_named() {
    let app = App::start(&dataset(
        "",
        "ts = { type = 'timestamp', parse = '%d.%m.%Y %H:%M', timezone = 'UTC' }",
    ))
    .await;
    app.ingest(r#"{"id":"a=b","ts":"01.03.2026 10:00"}"#).await;
    let given = |pairs: &[(&str, &str)]| {
        Vec::from_iter(pairs.iter().map(|(name, value)| ((*name).into(), (*value).into())))
    };
    for second in [
        ("ts", "01.03.2026 10:00"),
        ("ts", "2026-03-01T10:00:00Z"),
        ("sk", "2026-03-01T10:00:00.000Z"),
    ] {
        assert!(
            explain(&app, &given(&[("id", "a=b"), second])).await.unwrap().item.is_some(),
            "{second:?}"
        );
    }
    for (fields, words) in [
        (&[("id", "a")][..], "the key needs \"ts\""),
        (&[("idd", "a")], "\"idd\" is no part"),
        (&[("id", "a"), ("ts", "x")], "ts: "),
    ] {
        let error = explain(&app, &given(fields)).await.unwrap_err();
        assert!(
            matches!(error, KeyError::Wrong(_)) && error.to_string().contains(words),
            "{error}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn explain_finds_the_row_of_a_held_snapshot_and_refuses_a_key_that_is_given_twice() {
    let app = App::start(&catalogue("replace", SNAPSHOTS)).await;
    app.apply_snapshot(1, &many(0..30, 1)).await;
    assert_eq!(app.apply_snapshot(2, "a=1").await, "failed; too_many_deletes");
    let history = explain(&app, &sku("a")).await.unwrap().history.unwrap();
    assert!(history[0].objects[0].ends_with(".payload"), "{history:?}");

    let twice = [sku("a")[0].clone(), ("sk".into(), "b".into())];
    assert!(explain(&app, &twice).await.unwrap_err().to_string().contains("beside the whole key"));
}

#[tokio::test(start_paused = true)]
async fn a_stored_key_names_its_item_even_if_a_field_of_that_name_would_change_it() {
    let minute = "type = 'timestamp', format = '%Y-%m-%d %H:%M', format_timezone = 'Asia/Seoul'";
    for (field, sent, stored) in [
        (minute.to_owned(), "2026-03-01T10:02:00Z", "2026-03-01 19:02"),
        (format!("{minute}, timezone = 'UTC'"), "2026-03-01T10:02:00Z", "2026-03-01 19:02"),
        ("type = 'string', map = { a = 'b', b = 'c' }".into(), "a", "b"),
    ] {
        let app = App::start(&format!(
            "[datasets.d]\ntable = 'Theirs'\nwrite = 'replace'
             partition_key = {{ name = 'at', value = '{{at}}' }}\nfields.at = {{ {field} }}"
        ))
        .await;
        app.ingest(serde_json::json!({"at": sent}).to_string()).await;

        for given in [stored, sent] {
            let found = explain(&app, &[("at".into(), given.into())]).await.unwrap();
            assert_eq!(found.item.unwrap().get(), format!(r#"{{"at":"{stored}"}}"#), "{field}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_keys_history_shows_that_undone_discarded_and_cancelled_rows_will_not_win() {
    let settings = catalogue("replace", "");
    let mut app =
        App::start(&settings.replace("required = true", "required = true, max = 9")).await;
    app.apply_rows(1, "a=1").await;
    let undone = app.send_rows(4, "a=4").await;
    app.process().await;
    app.undo(&undone).await;
    app.apply_rows(3, "a=30").await;
    app.operator.discard(&all_requests()).await;
    let cancelled = app.send_rows(2, "a=2").await;
    repair_of(RepairKind::Cancel, &cancelled).run(&app.operator).await.unwrap();
    app.change_settings(&settings);

    let found = explain(&app, &sku("a")).await.unwrap();

    let expected = [
        "lost: its request is undone",
        "lost: it is discarded",
        "ahead: its request is cancelled",
        "won: it made the item",
    ];
    assert_verdicts(&found, &expected);
}
