//! Tests of repairs and explanations of patched items.

use forebay_core::Selection;
use forebay_tests::{App, patches::patched};
use serde_json::json;

use crate::support::*;

fn key(id: &str) -> [(String, String); 1] {
    [("id".into(), id.into())]
}

#[tokio::test(start_paused = true)]
async fn a_retried_row_wins_only_what_no_newer_row_has_named() {
    let app = App::start(&patched("")).await;
    app.faults.fail_rows_with(&[r#""k""#]);
    let id = app.apply_patches(1, "k:abc").await;
    app.faults.clear();
    app.apply_patches(2, "k:aB").await;

    app.retry().await;

    assert_eq!(app.summary(&id).await, "completed: 1 written");
    assert_eq!(app.attributes().await, "k k.a=2 k.c=1");
}

#[tokio::test(start_paused = true)]
async fn a_redriven_row_keeps_its_nulls_and_its_rank() {
    let mut app = App::start(&patched("unknown_fields = 'reject'")).await;
    app.apply_patches(1, "k:abcd").await;
    let route = "d/requests?param.rev=2";
    app.post(route, CSV, "id,a,b,c,x\nk,2,,2,two\n").await.accepted();
    app.apply_patches(3, "k:c").await;
    app.change_settings(&patched(""));

    app.operator.redrive(&all_requests()).await;

    assert_eq!(app.attributes().await, r#"k k.a=2 k.c=3 k.d=1 k.x="two""#);
}

#[tokio::test(start_paused = true)]
async fn a_replay_corrects_only_the_attributes_that_its_rows_decide() {
    let mut app = App::start(&patched("")).await;
    let first = app.apply_patches(1, "k:ab").await;
    app.apply_patches(2, "k:b").await;
    app.change_settings(&patched("").replace("'integer'", "'string'"));

    app.operator.replay(&only_request(&first)).await;
    app.process().await;

    assert_eq!(app.attributes().await, r#"k k.a="1" k.b=2"#);
}

#[tokio::test(start_paused = true)]
async fn a_replay_with_a_corrected_version_lowers_each_rank() {
    let mut app = App::start(&patched("")).await;
    app.apply_patches(9, "k:ab").await;
    app.apply_patches(1, "k:bc").await;
    let reversed =
        patched("").replace("param = 'rev',", "param = 'rev', map = { 9 = 1, 1 = 2, 3 = 3 },");
    app.change_settings(&reversed);

    app.operator.replay(&all_requests()).await;
    app.process().await;
    assert_eq!(app.attributes().await, "k k.a=9 k.b=1 k.c=1");

    app.apply_patches(3, "k:a").await;
    assert_eq!(app.attributes().await, "k k.a=3 k.b=1 k.c=1");
}

#[tokio::test(start_paused = true)]
async fn after_a_reset_a_lower_row_wins_its_attributes() {
    let app = App::start(&patched("")).await;
    app.apply_patches(9000, "k:abx").await;

    app.operator.reset(&"d".parse().unwrap(), &key("k"), &all_requests()).await.unwrap();
    app.apply_patches(2, "k:a").await;
    app.apply_patches(1, "k:ab").await;

    assert_eq!(app.attributes().await, "k k.a=2 k.b=1 k.x=9000");
}

#[tokio::test(start_paused = true)]
async fn an_undo_gives_each_attribute_its_highest_other_value() {
    let app = App::start(&patched("")).await;
    app.apply_patches(1, "gone:ax k:abx").await;
    app.apply_patches(2, "k:b").await;
    let bad = app.apply_patches(5, "-gone k:AbcXy new:a").await;
    app.apply_patches(3, "gone:b k:x").await;
    app.apply_patches(9, "k:y").await;

    assert!(app.undo(&bad).await.is_complete());

    let expected = "gone gone.a=1 gone.b=3 gone.x=1 k k.a=1 k.b=2 k.x=3 k.y=9";
    assert_eq!(app.attributes().await, expected);
    app.apply_patches(4, "k:c").await;
    assert!(app.attributes().await.contains("k.c=4"));
}

#[tokio::test(start_paused = true)]
async fn an_undo_deletes_an_item_that_only_its_request_had_kept_from_a_delete() {
    let app = App::start(&patched("")).await;
    app.apply_patches(1, "k:a").await;
    let bad = app.apply_patches(5, "k:b").await;
    app.apply_patches(3, "-k").await;

    assert!(app.undo(&bad).await.is_complete());

    assert_eq!(app.attributes().await, "");
}

#[tokio::test(start_paused = true)]
async fn an_undo_does_not_remove_a_value_that_may_have_replaced_the_owners() {
    let app = App::start(&patched("")).await;
    app.update_item("k", "SET a = :theirs").await;
    let bad = app.apply_patches(1, "k:a").await;

    assert_eq!(app.undo(&bad).await.uncertain.len(), 1);

    assert_eq!(app.attributes().await, "k k.a=1");
}

#[tokio::test(start_paused = true)]
async fn explain_says_which_request_each_attribute_came_from() {
    let app = App::start(&patched("")).await;
    let newer = app.send_patches_as(1, 2, "k:aB").await;
    let older = app.send_patches_as(2, 1, "k:abx").await;
    app.apply_patches(0, "k:a").await;

    let (dataset, everything) = ("d".parse().unwrap(), Selection::default());
    let explained = json!(
        app.operator.queries().explain(&dataset, &key("k"), Some(&everything)).await.unwrap()
    );

    let origins = explained["attributes"].as_array().unwrap().iter();
    let origins = origins
        .map(|from| json!([from["requestId"], from["sender"], from["set"], from["removed"]]));
    assert_eq!(
        json!(Vec::from_iter(origins)),
        json!([[newer, "stock", ["a"], ["b"]], [older, "prices", ["x"], []]])
    );
    let verdicts = explained["history"].as_array().unwrap().iter().map(|row| &row["verdict"]);
    assert_eq!(verdicts.filter(|verdict| **verdict == "won").count(), 2, "{explained}");
}
