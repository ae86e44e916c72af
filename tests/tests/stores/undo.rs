//! Tests that an undo gives each key the state that it would have had without the request, and says
//! so where it cannot.

use forebay_core::{RepairError, RepairKind, Uncertainty, Undo};
use forebay_tests::{App, faults::Fault, mirror::*};

use crate::support::*;

async fn rows(app: &App, rev: u32, words: &str) -> String {
    let id = app.send_rows(rev, words).await;
    app.process().await;
    id
}

async fn snapshot(app: &App, rev: u32, words: &str) -> String {
    let id = app.send_snapshot(rev, words).await;
    app.process().await;
    id
}

async fn mirror(write: &str) -> App {
    App::start(&catalogue(write, &format!("{DELETES}{UNGUARDED_SNAPSHOTS}"))).await
}

/// Lets the delete rechecks fire, and replays everything, neither of which may change the result.
async fn recheck_and_replay(app: &App) {
    wait(400).await;
    app.process().await;
    app.operator.redrive(&all_requests()).await;
    app.operator.replay(&all_requests()).await;
    app.process().await;
}

fn uncertain(undo: &Undo) -> Vec<(String, Uncertainty)> {
    let sku = |key: &str| {
        serde_json::from_str::<serde_json::Value>(key).unwrap()["sk"].as_str().unwrap().into()
    };
    undo.uncertain.iter().map(|key| (sku(key.key.get()), key.reason)).collect()
}

#[tokio::test(start_paused = true)]
async fn changed_created_deleted_and_outranked_keys_get_their_states_back() {
    for write in WRITE_MODES {
        let app = mirror(write).await;
        rows(&app, 1, "changed=1 deleted=1 gone=1 newer=1 outranked=1 other=1").await;
        let bad = rows(&app, 9, "changed=9 created=9 -deleted gone=9 newer=9 outranked=9").await;
        rows(&app, 2, "outranked=2 -gone").await;
        rows(&app, 10, "newer=10").await;

        let undo = app.undo(&bad).await;

        let expected = "changed=1 deleted=1 newer=10 other=1 outranked=2";
        assert_eq!(app.prices().await, expected, "{write}");
        assert_eq!((undo.restored, undo.deleted, undo.is_complete()), (3, 2, true));
        recheck_and_replay(&app).await;
        assert_eq!(app.prices().await, expected, "{write}");
        assert_eq!(
            app.apply_rows(3, "changed=3 created=3 deleted=3").await,
            "completed: 3 written"
        );
        assert_eq!(app.apply_rows(1, "gone=1").await, "completed: 1 superseded");
    }
}

#[tokio::test(start_paused = true)]
async fn rows_come_back_from_requests_that_are_archived_in_one_group_with_the_undone_one() {
    let app = mirror("replace").await;
    app.send_rows(1, "a=1").await;
    let bad = app.send_rows(3, "a=3 b=3").await;
    app.send_rows(2, "b=2").await;
    app.process().await;
    assert_eq!(app.stores.keys("archive/d/").await.len(), 1);

    let undo = app.undo(&bad).await;

    assert_eq!((app.prices().await.as_str(), undo.is_complete()), ("a=1 b=2", true));
}

#[tokio::test(start_paused = true)]
async fn a_preview_shows_items_as_they_are_and_as_they_will_be() {
    let app = mirror("replace").await;
    rows(&app, 1, "a=1").await;
    let bad = rows(&app, 2, "a=2 b=2").await;

    let preview = repair_of(RepairKind::Undo, &bad).preview(&app.operator).await.unwrap();

    let examples = serde_json::json!(as_undo(preview.effect).examples);
    assert_eq!(
        (&examples[0]["before"]["price"], &examples[0]["after"]["price"]),
        (&2.into(), &1.into())
    );
    assert_eq!(
        (&examples[1]["before"]["price"], examples[1]["after"].is_null()),
        (&2.into(), true)
    );
    assert!(!app.receipts().await[1].cancelled);
}

#[tokio::test(start_paused = true)]
async fn a_snapshots_removals_come_back_but_earlier_deletes_and_the_owners_do_not() {
    for write in WRITE_MODES {
        let app = mirror(write).await;
        snapshot(&app, 1, "a=1 b=1 c=1 dropped=1 owners=1 deleted=1").await;
        snapshot(&app, 2, "a=1 b=2 c=1 owners=1 deleted=1").await;
        rows(&app, 3, "-deleted").await;
        app.delete_item("north", "owners").await;
        let bad = snapshot(&app, 9, "a=9 new=9").await;
        rows(&app, 4, "c=4 late=4").await;

        assert!(app.undo(&bad).await.is_complete());

        assert_eq!(app.prices().await, "a=1 b=2 c=4 late=4", "{write}");
        assert_eq!(app.apply_rows(1, "dropped=1").await, "completed: 1 superseded");
        assert_eq!(app.apply_rows(5, "b=5").await, "completed: 1 written");
    }
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_that_the_request_had_overtaken_goes_before_the_guard() {
    for (later, expected) in [(0..95, many(0..95, 2)), (0..5, many(0..5, 2) + &many(5..100, 1))] {
        let app = App::start(&catalogue("replace", SNAPSHOTS)).await;
        snapshot(&app, 1, &many(0..100, 1)).await;
        let bad = snapshot(&app, 9, &many(0..100, 9)).await;
        let overtaken = snapshot(&app, 2, &many(later, 2)).await;

        let undo = app.undo(&bad).await;
        app.process().await;

        assert_eq!(undo.replayed_snapshots, [overtaken.parse().unwrap()]);
        assert_eq!(app.prices().await, expected.trim_end());
        assert_eq!(app.undo(&bad).await.replayed_snapshots, []);
    }
}

#[tokio::test(start_paused = true)]
async fn held_snapshots_and_rejected_discarded_or_cancelled_rows_are_not_restored() {
    let settings = catalogue("replace", SNAPSHOTS);
    let mut app =
        App::start(&settings.replace("required = true", "required = true, max = 50")).await;
    snapshot(&app, 1, &many(0..30, 1)).await;
    let held = snapshot(&app, 2, "p00000=2").await;
    let discarded = rows(&app, 3, "p00001=60").await;
    wait(1).await;
    app.operator.discard(&only_request(&discarded)).await;
    rows(&app, 3, "p00002=60").await;
    let bad = rows(&app, 9, &many(0..4, 9)).await;
    let cancelled = rows(&app, 3, "p00003=3").await;
    app.operator.cancel(cancelled.parse().unwrap(), &all_requests()).await.unwrap();
    app.change_settings(&settings);

    app.undo(&bad).await;
    app.process().await;

    assert_eq!(app.prices().await, many(0..30, 1).trim_end());
    assert_eq!(app.outcome(&held).await, "failed; too_many_deletes");
}

#[tokio::test(start_paused = true)]
async fn an_item_that_a_later_snapshot_left_alone_is_restored_and_one_that_it_equalled_stays() {
    let app = mirror("replace").await;
    snapshot(&app, 1, "equalled=1 spared=1 z=1").await;
    let bad = rows(&app, 2, "equalled=2 spared=2").await;
    let later = snapshot(&app, 3, "equalled=2 spared=x z=1").await;

    app.undo(&bad).await;
    assert_eq!(app.prices().await, "equalled=2 spared=1 z=1");

    app.undo(&later).await;
    assert_eq!(app.prices().await, "equalled=1 spared=1 z=1");
}

#[tokio::test(start_paused = true)]
async fn several_bad_requests_can_be_undone_in_any_order() {
    for order in [[0, 1, 2], [2, 1, 0], [1, 0, 2], [0, 2, 1]] {
        let app = mirror("replace").await;
        rows(&app, 1, "a=1 b=1").await;
        let bad = [
            rows(&app, 2, "-a created=2").await,
            snapshot(&app, 3, "created=3").await,
            rows(&app, 4, "a=4 b=4 created=4").await,
        ];

        for index in order {
            assert!(app.undo(&bad[index]).await.is_complete(), "{order:?}");
        }

        assert_eq!(app.prices().await, "a=1 b=1", "{order:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn what_the_tables_owner_has_done_is_kept_or_listed() {
    let app = mirror("replace").await;
    rows(&app, 1, "deletedBefore=1 deletedAfter=1 replacedAfter=1 replacedBefore=1").await;
    app.delete_item("north", "deletedBefore").await;
    for sku in ["replacedBefore", "theirs", "theirsDeleted"] {
        app.put_foreign("north", sku).await;
    }
    let words =
        "deletedBefore=9 deletedAfter=9 replacedAfter=9 replacedBefore=9 theirs=9 -theirsDeleted";
    let bad = rows(&app, 9, words).await;
    app.delete_item("north", "deletedAfter").await;
    app.put_foreign("north", "replacedAfter").await;

    let undo = app.undo(&bad).await;

    assert_eq!(app.prices().await, "replacedBefore=9 theirs=9");
    let lost = ["replacedBefore", "theirs", "theirsDeleted"];
    assert_eq!(uncertain(&undo), lost.map(|sku| (sku.into(), Uncertainty::AnotherWriter)));
    assert!(!undo.is_complete());
    assert_eq!(app.apply_rows(1, "theirs=1").await, "completed: 1 written");
}

#[tokio::test(start_paused = true)]
async fn a_merge_is_taken_out_of_another_writers_item() {
    let app = mirror("merge").await;
    app.put_foreign("north", "a").await;
    let before = app.stores.items().await;
    let bad = rows(&app, 1, "a=1").await;

    assert!(app.undo(&bad).await.is_complete());

    assert_eq!(app.stores.items().await, before);
}

#[tokio::test(start_paused = true)]
async fn keys_whose_earlier_row_has_left_the_archive_are_listed_and_left() {
    let app = mirror("replace").await;
    rows(&app, 1, "changed=1 kept=1").await;
    let erased = rows(&app, 2, "changed=2 removed=2").await;
    app.operator.erase(erased.parse().unwrap(), &all_requests()).await.unwrap();
    let bad = snapshot(&app, 3, "changed=3 kept=3").await;

    let undo = app.undo(&bad).await;

    assert_eq!(app.prices().await, "changed=3 kept=1");
    assert_eq!(
        uncertain(&undo),
        ["changed", "removed"].map(|sku| (sku.into(), Uncertainty::NotArchived))
    );
}

#[tokio::test(start_paused = true)]
async fn the_watermark_of_a_snapshot_that_has_left_the_archive_comes_back() {
    let app = mirror("replace").await;
    let erased = snapshot(&app, 5, "a=5").await;
    app.operator.erase(erased.parse().unwrap(), &all_requests()).await.unwrap();
    rows(&app, 1, "old=1").await;
    let bad = snapshot(&app, 9, "a=5").await;

    app.undo(&bad).await;

    assert_eq!(app.prices().await, "a=5");
    assert_eq!(app.apply_rows(2, "old=2").await, "completed: 1 superseded");
}

#[tokio::test(start_paused = true)]
async fn an_item_is_not_deleted_if_no_reply_has_shown_that_the_request_created_it() {
    let app = mirror("replace").await;
    let mut faults = [Fault::LostReply].into_iter();
    app.faults.set(move |call| {
        if call.rows.is_empty() { Fault::None } else { faults.next().unwrap_or(Fault::None) }
    });
    let bad = rows(&app, 1, "a=1").await;

    let undo = app.undo(&bad).await;

    assert_eq!(uncertain(&undo), [("a".into(), Uncertainty::NotRecorded)]);
    assert_eq!(app.prices().await, "a=1");
}

#[tokio::test(start_paused = true)]
async fn a_confirmed_undo_leaves_what_its_preview_did_not_show() {
    let app = mirror("replace").await;
    let bad = app.send_rows(1, "a=1").await;
    let preview = repair_of(RepairKind::Undo, &bad).preview(&app.operator).await.unwrap();
    app.process().await;

    let undo = as_undo(preview.repair.run(&app.operator).await.unwrap());

    assert_eq!((undo.deleted, undo.left, app.prices().await.as_str()), (0, 1, "a=1"));
    assert_eq!(app.undo(&bad).await.deleted, 1);
}

#[tokio::test(start_paused = true)]
async fn a_pending_request_is_undone_during_a_pause_and_can_never_be_written() {
    let app = mirror("replace").await;
    rows(&app, 1, "a=1").await;
    let written = rows(&app, 2, "a=2").await;
    let dataset = "d".parse().unwrap();
    app.operator.set_paused(&dataset, true).await.unwrap();
    let pending = app.send_rows(3, "b=3").await;

    app.undo(&pending).await;
    app.undo(&written).await;
    assert_eq!(app.prices().await, "a=1");

    app.operator.set_paused(&dataset, false).await.unwrap();
    for kind in [RepairKind::Redrive, RepairKind::Replay] {
        let refused = repair_of(kind, &pending).run(&app.operator).await;
        assert!(matches!(refused, Err(RepairError::IsUndone(_))), "{refused:?}");
    }
    app.operator.redrive(&only_request(&pending)).await;
    app.operator.replay(&only_request(&written)).await;
    recheck_and_replay(&app).await;
    assert_eq!(app.prices().await, "a=1");
}

#[tokio::test(start_paused = true)]
async fn an_unknown_erased_or_replayed_request_is_refused_and_nothing_changes() {
    let app = mirror("replace").await;
    let erased = rows(&app, 1, "a=1").await;
    app.operator.erase(erased.parse().unwrap(), &all_requests()).await.unwrap();
    let original = rows(&app, 1, "b=1").await;
    let replays = &app.operator.replay(&all_requests()).await.datasets["d"].replays;
    let replay = replays.values().next().unwrap().to_string();
    app.process().await;

    for (id, words) in [
        ("019ca90e-2f01-7a3c-8d21-6f0b5c1e9a47", "there is no request"),
        (&erased, "`forebay cancel --request"),
        (&replay, &original),
    ] {
        let refusal = repair_of(RepairKind::Undo, id).run(&app.operator).await.unwrap_err();
        assert!(refusal.to_string().contains(words), "{refusal}");
    }

    assert_eq!(app.prices().await, "a=1 b=1");
    assert!(app.receipts().await.iter().all(|receipt| !receipt.cancelled));
}

#[tokio::test(start_paused = true)]
async fn rows_that_were_written_under_other_keys_are_counted() {
    for sort_key in ["'SKU#{sku}'", "'{code}'"] {
        let settings = catalogue("replace", "");
        let mut app = App::start(&settings).await;
        let bad = rows(&app, 1, "a=1").await;
        app.change_settings(&settings.replace("'{sku}'", sort_key));

        let undo = app.undo(&bad).await;

        assert_eq!((undo.rows_under_other_keys, undo.is_complete()), (1, false), "{sort_key}");
    }
}

#[tokio::test(start_paused = true)]
async fn erasing_a_snapshot_also_erases_its_list_of_removed_keys() {
    let app = mirror("replace").await;
    rows(&app, 1, "a=1").await;
    let id = snapshot(&app, 2, "b=2").await;
    assert_eq!(app.stores.keys("archive/d.removed-v1/").await.len(), 1);

    app.operator.erase(id.parse().unwrap(), &all_requests()).await.unwrap();

    assert_eq!(app.stores.keys("archive/d.removed-v1/").await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn an_undo_that_is_killed_after_any_call_is_completed_by_the_next() {
    for target in 1.. {
        let app = mirror("replace").await;
        snapshot(&app, 1, "a=1 b=1 c=1").await;
        let bad = snapshot(&app, 9, "a=9 -b new=9").await;
        rows(&app, 2, "-a").await;
        kill_at(&app, target, &Fault::KillAfter);
        let repair = repair_of(RepairKind::Undo, &bad);
        let was_killed = app.killable(repair.run(&app.operator)).await.is_none();
        app.faults.clear();
        wait(400).await;
        app.process().await;

        assert!(app.undo(&bad).await.is_complete(), "killed at call {target}");

        assert_eq!(app.prices().await, "b=1 c=1", "killed at call {target}");
        assert_eq!(app.apply_rows(1, "a=1 b=3").await, "completed: 1 written, 1 superseded");
        if !was_killed {
            return;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_item_that_one_undo_deleted_for_a_snapshot_comes_back_when_that_is_undone_too() {
    let app = mirror("replace").await;
    rows(&app, 1, "a=1 z=1").await;
    let first = rows(&app, 9, "a=9").await;
    let second = snapshot(&app, 2, "z=1").await;

    app.undo(&first).await;
    assert_eq!(app.prices().await, "z=1");
    app.undo(&second).await;
    assert_eq!(app.prices().await, "a=1 z=1");
}

#[tokio::test(start_paused = true)]
async fn a_superseded_row_does_not_recreate_what_the_owner_deleted_or_replace_an_erased_row() {
    let app = mirror("replace").await;
    let erased = rows(&app, 5, "b=5").await;
    app.operator.erase(erased.parse().unwrap(), &all_requests()).await.unwrap();
    let bad = rows(&app, 9, "a=9 -b").await;
    rows(&app, 2, "a=2 b=2").await;
    app.delete_item("north", "a").await;

    let undo = app.undo(&bad).await;

    assert_eq!(app.prices().await, "");
    assert_eq!(uncertain(&undo), [("b".into(), Uncertainty::NotArchived)]);
}

#[tokio::test(start_paused = true)]
async fn a_key_that_was_reset_below_a_higher_row_is_listed() {
    let app = mirror("replace").await;
    rows(&app, 900, "a=900").await;
    app.operator.reset(&"d".parse().unwrap(), &sku("a"), &all_requests()).await.unwrap();
    let bad = rows(&app, 2, "a=2").await;

    assert_eq!(uncertain(&app.undo(&bad).await), [("a".into(), Uncertainty::WasReset)]);
}

#[tokio::test(start_paused = true)]
async fn an_item_that_a_kept_snapshot_has_equalled_survives_the_undo_of_its_writer_and_a_later_row()
{
    for write in WRITE_MODES {
        let app = mirror(write).await;
        let first = rows(&app, 1, "a=1").await;
        snapshot(&app, 2, "a=1").await;
        let last = rows(&app, 3, "a=3").await;

        app.undo(&first).await;
        app.undo(&last).await;

        assert_eq!(app.prices().await, "a=1", "{write}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_uncertain_item_that_an_old_delete_removes_is_not_taken_for_one_that_its_owner_deleted()
{
    let app = mirror("merge").await;
    rows(&app, 1, "-a").await;
    let cancelled = rows(&app, 2, "a=2").await;
    let first = rows(&app, 3, "a=3").await;
    repair_of(RepairKind::Cancel, &cancelled).run(&app.operator).await.unwrap();
    assert_eq!(uncertain(&app.undo(&first).await).len(), 1);
    wait(400).await;
    app.process().await;
    let last = rows(&app, 4, "a=4").await;
    repair_of(RepairKind::Replay, &cancelled).run(&app.operator).await.unwrap();
    app.process().await;

    app.undo(&last).await;

    assert_eq!(app.prices().await, "a=2");
}
