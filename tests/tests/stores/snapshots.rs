//! Tests that a snapshot makes its scope equal to its rows, and writes only the rows that differ.

use aws_sdk_dynamodb::types::AttributeValue::{N, S};
use forebay_core::DraftRequest;
use forebay_tests::{
    App, DATASET,
    mirror::{DELETES, SNAPSHOTS, UNGUARDED_SNAPSHOTS, WRITE_MODES, catalogue, many, products},
};
use serde_json::json;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn absent_keys_are_removed_and_unchanged_rows_cost_no_write() {
    for write in WRITE_MODES {
        let app = App::start(&catalogue(write, SNAPSHOTS)).await;
        assert_eq!(app.apply_snapshot(1, "a=1 b=1 c=1").await, "completed: 3 written; 0 removed");
        app.take_writes();
        assert_eq!(
            app.apply_snapshot(2, "a=1.0 b=2 d=2").await,
            "completed: 2 written, 1 unchanged; 1 removed"
        );
        assert_eq!((app.take_writes(), app.prices().await), (3, "a=1 b=2 d=2".into()), "{write}");
        assert_eq!(app.apply_snapshot(3, "d=2 b=2 a=1").await, "completed: 3 unchanged; 0 removed");
        assert_eq!(app.take_writes(), 0);
        app.assert_drained().await;
        assert_eq!(app.stores.keys("surveys/").await, [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn older_rows_and_snapshots_lose_to_the_watermark_and_newer_rows_stay() {
    for write in WRITE_MODES {
        let app = App::start(&catalogue(write, SNAPSHOTS)).await;
        app.apply_snapshot(1, "a=1 b=1").await;
        app.apply_rows(9, "new=9").await;
        assert_eq!(app.apply_snapshot(5, "a=1").await, "completed: 1 unchanged; 1 removed");
        assert_eq!(app.apply_rows(4, "a=4 b=4 unseen=4").await, "completed: 3 superseded");
        assert_eq!(app.apply_snapshot(4, "c=4").await, "completed: 1 superseded; 0 removed");
        assert_eq!(app.apply_snapshot(4, "").await, "completed: no rows; 0 removed");
        assert_eq!(app.apply_rows(5, "fix=5").await, "completed: 1 written");
        app.operator.replay(&all_requests()).await;
        app.process().await;
        assert_eq!(app.prices().await, "a=1 fix=5 new=9", "{write}");
        app.assert_drained().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_scope_is_only_the_datasets_own_items_in_its_partition_or_table() {
    for (scope, left) in [("partition", "b=2 south/a=1"), ("dataset", "b=2")] {
        for write in WRITE_MODES {
            let app =
                App::start(&catalogue(write, &UNGUARDED_SNAPSHOTS.replace("partition", scope)))
                    .await;
            app.put_foreign("north", "theirs").await;
            app.post("d/requests?param.rev=1&param.shop=south", &[], products("a=1"))
                .await
                .accepted();
            app.apply_rows(1, "a=1").await;
            app.apply_snapshot(2, "b=2").await;
            assert_eq!(app.prices().await, left, "{scope}, {write}");
            assert_eq!(app.stores.items().await["north/theirs"]["other"], "theirs");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_restores_the_attributes_that_its_write_mode_owns_after_a_manual_change() {
    for (write, expected) in [("replace", "3 written"), ("merge", "2 written, 1 unchanged")] {
        let app = App::start(&catalogue(write, SNAPSHOTS)).await;
        app.apply_snapshot(1, "a=1 b=1 c=1").await;
        for (sku, attribute) in [("a", "price"), ("b", "note")] {
            let update = app
                .stores
                .dynamodb
                .update_item()
                .table_name("forebay")
                .key("pk", S("north".into()));
            let update =
                update.key("sk", S(sku.into())).update_expression(format!("SET {attribute} = :v"));
            update.expression_attribute_values(":v", N("7".into())).send().await.unwrap();
        }
        app.put_foreign("north", "c").await;
        assert_eq!(
            app.apply_snapshot(2, "a=1 b=1 c=1").await,
            format!("completed: {expected}; 0 removed")
        );
        assert_eq!(app.prices().await, "a=1 b=1 c=1");
    }
}

#[tokio::test(start_paused = true)]
async fn values_are_compared_by_type_and_content_whatever_their_order_or_notation() {
    let app = App::start(&format!(
        "{DATASET}snapshot = {{ scope = 'dataset', always = true, senders = ['default'] }}"
    ))
    .await;
    let pairs = [
        (
            r#"{"a":[1,{"x":null,"y":true}],"b":1.50}"#,
            r#"{"b":15e-1,"a":[1.0,{"y":true,"x":null}]}"#,
        ),
        ("1e30", "1000000000000000000000000000000"),
        ("[1,2]", "[2,1]"),
        ("1", r#""1""#),
        ("[]", "{}"),
        ("null", "false"),
        (r#"{"a":1,"b":2}"#, r#"{"a":2,"b":1}"#),
    ];
    let body = |values: [&str; 7]| -> String {
        values
            .iter()
            .enumerate()
            .map(|(id, value)| format!("{{\"id\":{id},\"ts\":1,\"v\":{value}}}\n"))
            .collect()
    };
    post_and_process(&app, NDJSON, body(pairs.map(|pair| pair.0))).await;
    let id = post_and_process(&app, NDJSON, body(pairs.map(|pair| pair.1))).await;
    assert_eq!(app.outcome(&id).await, "completed: 5 written, 2 unchanged; 0 removed");
    assert_eq!(app.rows(&id, "unchanged").await[1]["row"], 1);
}

#[tokio::test(start_paused = true)]
async fn a_key_that_a_snapshot_repeats_ends_with_its_last_row_even_after_a_redrive() {
    let settings = catalogue("replace", SNAPSHOTS);
    let mut app = App::start(&settings).await;
    app.apply_snapshot(1, "a=1 b=1").await;
    app.apply_snapshot(2, "a=2 a=1 b=x b=1").await;
    app.change_settings(
        &settings.replace("type = 'number', required", "type = 'string', required"),
    );
    app.operator.redrive(&all_requests()).await;
    assert_eq!(app.prices().await, "a=1 b=1");
}

#[tokio::test(start_paused = true)]
async fn deletes_and_snapshots_rank_against_each_other() {
    for write in WRITE_MODES {
        let app = App::start(&catalogue(write, &format!("{DELETES}{SNAPSHOTS}"))).await;
        app.apply_snapshot(1, "a=1 b=1 c=1").await;
        app.apply_rows(9, "-c").await;
        let applied = app.apply_snapshot(5, "a=1 -b c=1").await;
        assert_eq!(applied, "completed: 1 deleted, 1 unchanged, 1 superseded; 0 removed");
        assert_eq!(app.apply_rows(3, "-a").await, "completed: 1 superseded");
        assert_eq!(app.prices().await, "a=1", "{write}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_replay_lowers_the_watermark_and_the_tags_that_a_wrong_version_left() {
    let correct_settings = catalogue("replace", UNGUARDED_SNAPSHOTS);
    let mut app =
        App::start(&correct_settings.replace("param = 'rev'", "param = 'other', default = 500"))
            .await;
    app.apply_snapshot(5, "a=1 b=1").await;
    app.change_settings(&correct_settings);
    assert_eq!(app.apply_rows(6, "c=6").await, "completed: 1 superseded");
    for _ in 0..2 {
        app.operator.replay(&all_requests()).await;
        app.process().await;
    }

    assert_eq!(app.apply_rows(4, "d=4").await, "completed: 1 superseded");
    assert_eq!(app.apply_snapshot(7, "a=7").await, "completed: 1 written; 2 removed");
    assert_eq!(app.prices().await, "a=7");
}

#[tokio::test(start_paused = true)]
async fn a_replay_lowers_a_wrong_tag_that_a_later_snapshot_left_unchanged() {
    for write in WRITE_MODES {
        let correct_settings = catalogue(write, UNGUARDED_SNAPSHOTS);
        let mut app = App::start(
            &correct_settings.replace("param = 'rev'", "param = 'other', default = 500"),
        )
        .await;
        app.apply_snapshot(5, "a=1 b=1 c=1").await;
        app.apply_snapshot(6, "a=1 b=2 c=1").await;
        app.change_settings(&correct_settings);
        app.operator.replay(&all_requests()).await;
        app.process().await;
        assert_eq!(app.prices().await, "a=1 b=2 c=1");
        assert_eq!(app.apply_snapshot(7, "a=7").await, "completed: 1 written; 2 removed");
    }
}

#[tokio::test(start_paused = true)]
async fn an_upload_of_several_chunks_is_a_snapshot_too() {
    let settings = catalogue("replace", &SNAPSHOTS.replace(" }", ", always = true }"));
    let app = App::start(&settings.replace("param = 'rev'", "param = 'rev', default = 1")).await;
    app.upload("application/json", products(&many(0..560, 1))).await;
    wait(1).await;
    let id =
        app.upload("application/json", products(&(many(30..550, 1) + &many(550..570, 2)))).await;
    app.process().await;

    assert_eq!(app.outcome(&id).await, "completed: 20 written, 520 unchanged; 30 removed");
    assert_eq!(app.stores.count("forebay").await, 540);
    let correction =
        app.post("d/requests?snapshot=false", &[], products("p00030=3")).await.accepted();
    app.process().await;
    assert_eq!(app.outcome(&correction).await, "completed: 1 written");
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn a_diff_shows_what_the_snapshot_then_does_and_changes_nothing() {
    let app = App::start(&catalogue("replace", SNAPSHOTS)).await;
    app.apply_snapshot(1, "same=1 changed=1 gone=1 bad=1").await;
    app.apply_rows(9, "newer=9").await;
    let rows = "same=1 changed=2 bad=x added=2 also=2";
    let (dataset, sender) = ("d".parse().unwrap(), "default".parse().unwrap());
    let mut draft: forebay_core::DraftRequest =
        DraftRequest::new(dataset, sender, "application/json".into(), products(rows).into());
    draft.params.insert("rev".into(), "2".into());
    let before = app.stores.scan("forebay-state").await;

    let diff = app.operator.queries().diff(draft.clone(), 1).await.unwrap();
    let keys = |count, sku| json!({"count": count, "keys": [["north", sku]]});
    let expected = json!({
        "added": keys(2, "added"), "changed": keys(1, "changed"), "removed": keys(1, "gone"),
        "unchanged": 1, "kept": 2, "rejected": 1, "held": null,
    });
    let mut shown = json!(diff);
    let examples = shown.as_object_mut().unwrap().remove("examples").unwrap();
    assert_eq!(shown, expected);
    assert_eq!(examples[0]["key"]["sk"], "changed");
    assert_eq!(
        (&examples[0]["before"]["price"], &examples[0]["after"]["price"]),
        (&json!(1), &json!(2))
    );
    assert_eq!(app.stores.scan("forebay-state").await, before);
    let applied = app.apply_snapshot(2, rows).await;
    assert_eq!(applied, "completed_with_errors: 3 written, 1 unchanged, 1 rejected; 1 removed");

    draft.body = "[]".into();
    assert!(
        app.operator
            .queries()
            .diff(draft.clone(), 1)
            .await
            .unwrap()
            .held
            .unwrap()
            .contains("no rows")
    );
    draft.params.insert("rev".into(), "1".into());
    assert!(
        app.operator
            .queries()
            .diff(draft, 1)
            .await
            .unwrap_err()
            .to_string()
            .contains("would change nothing")
    );
}

/// A write that meets a server error may still land, so a snapshot waits five minutes for it. Here
/// such a write comes more often than that.
#[tokio::test(start_paused = true)]
async fn snapshots_keep_landing_while_an_ordinary_write_of_their_scope_fails_every_few_minutes() {
    let app = App::start(&catalogue("replace", UNGUARDED_SNAPSHOTS)).await;
    let mut has_failed = std::collections::BTreeSet::new();
    app.faults.set(move |call| {
        let mut is_first_try =
            |row: &str| row.contains(r#""x""#) && has_failed.insert(row.to_owned());
        call.failing_rows(|row| is_first_try(row).then_some(forebay_tests::faults::INTERNAL))
    });
    for minute in 1..=30 {
        if minute % 3 == 1 {
            app.send_rows(1000, &format!("x={minute}")).await;
        }
        app.send_snapshot(minute, &format!("a={minute}")).await;
        app.process().await;
        wait(60).await;

        let items = app.stores.items().await;
        let landed = items.get("north/a").map_or(0, |item| item["price"].as_u64().unwrap());
        assert!(u64::from(minute) - landed <= 11, "in minute {minute}, the price is {landed}");
    }
}
