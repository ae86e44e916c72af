//! Tests of repairs and explanations of parents with children.

use forebay_core::{RepairKind, Selection};
use forebay_tests::{
    App,
    faults::Fault,
    mirror::{WRITE_MODES, repair_of},
    orders::orders,
};

use crate::support::*;

fn key(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()
}

#[tokio::test(start_paused = true)]
async fn an_undo_gives_each_parent_its_earlier_children() {
    for write in WRITE_MODES {
        let app = App::start(&orders(write, "")).await;
        app.apply_orders(1, "a:xy b:x newer:x").await;
        let bad = app.apply_orders(5, "a:yz -b created:xy newer:y outranked:x").await;
        app.apply_orders(2, "outranked:y").await;
        app.apply_orders(9, "newer:z").await;

        assert!(app.undo(&bad).await.is_complete());

        let expected = "a@1 a#x@1 a#y@1 b@1 b#x@1 newer@9 newer#z@9 outranked@2 outranked#y@2";
        assert_eq!(app.orders().await, expected, "{write}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_undo_does_not_delete_a_child_that_the_application_had_made() {
    let app = App::start(&orders("replace", "")).await;
    app.put_foreign("north", "ORDER#a#x").await;
    let bad = app.apply_orders(1, "a:x").await;

    assert_eq!(app.undo(&bad).await.uncertain.len(), 1);

    assert_eq!(app.orders().await, "a@1 a#x@1");
}

#[tokio::test(start_paused = true)]
async fn after_a_reset_a_lower_row_decides_the_children() {
    for (words, expected) in [("a:yz", "a@1 a#y@1 a#z@1"), ("-a", "")] {
        let app = App::start(&orders("replace", "")).await;
        app.apply_orders(9000, "a:xy").await;
        let (dataset, options) = ("d".parse().unwrap(), all_requests());
        let line = key(&[("order", "a"), ("sku", "x")]);
        let refused = app.operator.reset(&dataset, &line, &options).await.unwrap_err();
        assert!(refused.to_string().contains("reset its parent"), "{refused}");

        app.operator.reset(&dataset, &key(&[("id", "a")]), &options).await.unwrap();
        assert_eq!(app.orders().await, "a@9000 a#x@9000 a#y@9000");
        app.apply_orders(1, words).await;

        assert_eq!(app.orders().await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_replay_moves_the_children_to_their_corrected_keys() {
    let settings = orders("replace", "");
    let mut app = App::start(&settings.replace("#{sku}", "#old{sku}")).await;
    app.apply_orders(1, "a:xy").await;
    app.change_settings(&settings);

    app.operator.replay(&all_requests()).await;
    app.process().await;

    assert_eq!(app.orders().await, "a@1 a#x@1 a#y@1");
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_delete_leaves_all_of_a_family_or_none() {
    for (fault, expected) in [(Fault::KillBefore, "a@1 a#x@1"), (Fault::KillAfter, "")] {
        let app = App::start(&orders("replace", "")).await;
        app.apply_orders(1, "a:x").await;
        let id = app.send_orders(2, "-a").await;
        app.faults.set(
            move |call| if call.operation == "DeleteItem" { fault.clone() } else { Fault::None },
        );
        assert!(app.killable(app.process()).await.is_none());
        app.faults.clear();
        wait(60).await;

        repair_of(RepairKind::Cancel, &id).run(&app.operator).await.unwrap();
        wait(400).await;
        app.process().await;

        assert_eq!(app.orders().await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn explain_shows_a_parents_children_and_why_a_child_is_gone() {
    let app = App::start(&orders("replace", "")).await;
    app.apply_orders(1, "a:xy").await;
    let shorter = app.apply_orders(2, "a:x").await;
    let (dataset, everything) = ("d".parse().unwrap(), Selection::default());
    let explain = async |pairs| {
        let fields = key(pairs);
        app.operator.queries().explain(&dataset, &fields, Some(&everything)).await.unwrap()
    };

    let gone = explain(&[("pk", "north"), ("sk", "ORDER#a#y")]).await;

    assert_eq!((gone.kind.as_deref(), gone.item.is_none()), (Some("line"), true));
    let parent = gone.parent.unwrap();
    assert_eq!(parent.written_by.unwrap().request_id.to_string(), shorter);
    assert_eq!(parent.history.unwrap().len(), 2);
    assert_eq!(parent.children[0].get(), r#"{"pk":"north","sk":"ORDER#a#x"}"#);
    let kept = explain(&[("kind", "line"), ("order", "a"), ("sku", "x")]).await;
    assert_eq!(kept.written_by.unwrap().version, ["2"]);
}
