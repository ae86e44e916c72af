//! Runs one seed. After each fault phase the operator finishes what was intended, without faults, and
//! the table is compared with the model.

use std::time::Duration;

use forebay_core::{Repair, RepairEffect, RepairError, RepairKind, Selection, Status, Undo};
use forebay_tests::mirror::*;
use futures::future::join_all;
use tokio::time::sleep;

use super::{
    model::{self, KEYS, Sent},
    world::{SequenceWorld, discard_of_high_prices},
};

/// This outlasts every lease, every late call and every delete recheck.
const QUIET_TIME: Duration = Duration::from_secs(600);

pub async fn simulate(world: &mut SequenceWorld) {
    for _ in 0..3 {
        world.send().await;
        world.app.process().await;
    }
    for phase in ["the first phase", "the second phase"] {
        Box::pin(world.run_fault_phase()).await;
        Box::pin(finish_intentions(world)).await;
        compare(world, phase).await;

        // Without faults, one undo must be enough.
        let id = world.choose(|request| request.is_undone = true);
        let undo = Box::pin(world.app.undo(&id)).await;
        Box::pin(finish_all_work(world)).await;
        delete_uncertain_items(world, &undo).await;
        compare(world, "a single undo").await;

        world.app.change_settings(&world.settings.clone());
        world.accepts_high_prices = true;
    }
    Box::pin(reset_erase_and_replay(world)).await;
    compare(world, "the last replay").await;
    world.app.assert_drained().await;
}

fn ids_of(world: &SequenceWorld, is_wanted: impl Fn(&Sent) -> bool) -> Vec<String> {
    let sent = world.sent.borrow();
    sent.iter().filter(|request| is_wanted(request)).map(|request| request.id.clone()).collect()
}

async fn run(world: &SequenceWorld, repair: Repair) -> RepairEffect {
    repair.run(&world.app.operator).await.unwrap()
}

async fn run_on_everything(world: &SequenceWorld, kind: RepairKind) {
    run(world, Repair::new(kind, Selection::default())).await;
}

async fn finish_intentions(world: &SequenceWorld) {
    sleep(QUIET_TIME).await;
    run_on_everything(world, RepairKind::Resume).await;
    let cancelled = ids_of(world, |request| request.is_cancelled);
    for id in &cancelled {
        run(world, repair_of(RepairKind::Cancel, id)).await;
    }
    world.app.faults.take_calls();
    if !cancelled.is_empty() {
        run_on_everything(world, RepairKind::Replay).await;
    }
    finish_all_work(world).await;
    assert_nothing_was_written_for(world, &cancelled);

    for id in ids_of(world, |request| request.has_discarded_rows && !world.accepts_high_prices) {
        run(world, discard_of_high_prices(&id)).await;
        world.reach("rows were discarded");
    }
    for id in cancelled {
        take_back_or_lift(world, &id).await;
    }
    // An undo can queue a snapshot, whose result the next round sees.
    for _ in 0..6 {
        finish_all_work(world).await;
        let mut undos = Vec::new();
        for id in ids_of(world, |request| request.is_undone) {
            undos.push(as_undo(run(world, repair_of(RepairKind::Undo, &id)).await));
        }
        let is_at_rest = |undo: &Undo| {
            undo.restored + undo.deleted + undo.left == 0 && undo.replayed_snapshots.is_empty()
        };
        undos.iter().for_each(|undo| world.note_undo(undo));
        if undos.iter().all(is_at_rest) {
            for undo in &undos {
                delete_uncertain_items(world, undo).await;
            }
            return;
        }
    }
    panic!("the undos do not come to rest");
}

/// A removal carries the rank of its tombstone or its snapshot, and writes no row of the request.
fn assert_nothing_was_written_for(world: &SequenceWorld, cancelled: &[String]) {
    for call in world.app.faults.take_calls() {
        let rows = call.rows.iter().filter(|row| row.contains(r#""N":"#));
        for row in rows {
            assert!(
                cancelled.iter().all(|id| !row.contains(id)),
                "a cancelled request wrote {row}"
            );
        }
    }
}

/// What a cancelled request has written depends on timing, so the operator either undoes the request
/// or has all of it written.
async fn take_back_or_lift(world: &SequenceWorld, id: &str) {
    let is_gone = {
        let mut sent = world.sent.borrow_mut();
        let request = sent.iter_mut().find(|request| request.id == id).unwrap();
        request.is_cancelled = false;
        request.is_undone |= world.random_below(2) == 0;
        request.is_undone || request.is_discarded
    };
    if is_gone {
        return;
    }
    world.reach("a cancellation was lifted");
    let mut replay = repair_of(RepairKind::Replay, id);
    replay.options.recreate = true;
    // A held snapshot is not in the archive, so only the redrive can find it.
    let _ = replay.run(&world.app.operator).await;
    run(world, repair_of(RepairKind::Redrive, id)).await;
}

/// Runs the schedules until nothing is pending, and decides on each held snapshot.
async fn finish_all_work(world: &SequenceWorld) {
    let app = &world.app;
    for _ in 0..12 {
        sleep(QUIET_TIME).await;
        app.process().await;
        if !app.stores.keys("failed/").await.is_empty() {
            app.retry().await;
        }
        decide_on_snapshots(world).await;
        let codes = ["retries_exhausted", "cancelled", "rule_broken"];
        let overview =
            app.operator.queries().overview(&Selection::default()).await.unwrap().remove(0);
        for code in codes.into_iter().filter(|code| overview.codes.contains_key(code)) {
            let selection = Selection { code: Some(code.into()), ..Selection::default() };
            run(world, Repair::new(RepairKind::Redrive, selection)).await;
        }
        if app.stores.keys("pending/").await.is_empty() {
            return;
        }
    }
    panic!("{:?} stay pending", app.stores.keys("pending/").await);
}

async fn decide_on_snapshots(world: &SequenceWorld) {
    let receipts = world.app.receipts().await;
    for (position, receipt) in receipts.iter().enumerate() {
        let id = receipt.request_id.to_string();
        let original = receipt.replay_of.unwrap_or(receipt.request_id);
        let is_original = |request: &Sent| request.id == original.to_string();
        if ids_of(world, |request| {
            is_original(request)
                && !request.is_undone
                && !request.is_cancelled
                && !request.is_discarded
        })
        .is_empty()
        {
            continue;
        }
        let has_a_later_replay =
            receipts[position + 1..].iter().any(|later| later.replay_of == Some(original));
        if receipt.warnings.iter().any(|warning| warning.message.contains("scope grew"))
            && !has_a_later_replay
        {
            run(world, repair_of(RepairKind::Replay, &original.to_string())).await;
        } else if receipt.status == Status::Failed
            && receipt.replay_of.is_none()
            && world.random_below(2) == 0
        {
            run(world, repair_of(RepairKind::Discard, &id)).await;
            world
                .sent
                .borrow_mut()
                .iter_mut()
                .find(|request| is_original(request))
                .unwrap()
                .is_discarded = true;
            world.reach("a held snapshot was discarded");
        } else if receipt.status == Status::Failed {
            let mut let_through = repair_of(RepairKind::Redrive, &id);
            let_through.options.allow_deletes = true;
            run(world, let_through).await;
            world.reach("a held snapshot was let through");
        }
    }
}

/// The archive is whole, so an undo may be uncertain only whether a request has created an item. The
/// operator deletes such items by hand.
async fn delete_uncertain_items(world: &SequenceWorld, undo: &Undo) {
    assert_eq!((undo.left, undo.problems.as_slice()), (0, &[][..]), "{undo:?}");
    for uncertain in &undo.uncertain {
        let key: serde_json::Value = serde_json::from_str(uncertain.key.get()).unwrap();
        let sku = key["sk"].as_str().unwrap();
        let expected = model::price_of(&world.sent.borrow(), sku, world.accepts_high_prices);
        assert_eq!(expected, None, "{undo:?} from {:#?}", world.sent.borrow());
        world.app.delete_item("north", sku).await;
        world.reach("an undo left an uncertain item");
    }
}

/// Resets a key, erases the undone requests, and replays everything while calls fail.
async fn reset_erase_and_replay(world: &SequenceWorld) {
    let dataset = Selection { dataset: Some("d".parse().unwrap()), ..Selection::default() };
    let key = sku(KEYS[world.random_below(KEYS.len())]);
    run(world, Repair::new(RepairKind::ResetKey(key.into()), dataset)).await;
    world.start_faults();
    let mut replay = Repair::new(RepairKind::Replay, Selection::default());
    replay.options.recreate = true;
    let undone = ids_of(world, |request| request.is_undone);
    let erasures = || undone.iter().map(|id| repair_of(RepairKind::Erase, id));
    let attempts = join_all(erasures().chain([replay.clone()]).map(|repair| world.attempt(repair)));
    futures::join!(attempts, world.schedule());
    world.app.faults.clear();
    // An erasure that has failed says so, and the operator repeats it.
    sleep(QUIET_TIME).await;
    for erasure in erasures() {
        match erasure.run(&world.app.operator).await {
            Ok(RepairEffect::Erased(erasure)) => assert_eq!(erasure.left, [""; 0]),
            other => assert!(matches!(other, Err(RepairError::NotArchived(_))), "{other:?}"),
        }
    }
    run(world, replay).await;
    finish_all_work(world).await;
}

async fn compare(world: &SequenceWorld, after: &str) {
    let prices = world.app.prices().await;
    let sent = world.sent.borrow();
    assert_eq!(
        prices,
        model::prices(&sent, world.accepts_high_prices),
        "after {after}, from {sent:#?}"
    );
}
