//! Tests that kill a run, and an undo, before and after every store call for parents with children.

use forebay_core::RepairKind;
use forebay_tests::{
    App,
    faults::Fault,
    mirror::{as_undo, repair_of},
    orders::{order_records, orders},
};

use crate::support::*;

const BEFORE: &str = "deleted:x emptied:x shifted:xy";
const CHANGES: &str = "created:xy -deleted emptied: newer:y shifted:yz";

/// Gives a shop of its own its first orders, sends the changes, and returns their request's id.
async fn send_changes(app: &App, shop: &str) -> String {
    let send = async |rev: u32, words| {
        let route = format!("d/requests?param.shop={shop}&param.rev={rev}");
        app.post(&route, &[], order_records(words)).await.accepted()
    };
    send(1, BEFORE).await;
    send(9, "newer:x").await;
    app.process().await;
    send(5, CHANGES).await
}

#[tokio::test(start_paused = true)]
async fn children_follow_their_parent_despite_a_kill_at_any_call() {
    let expected = "created@5 created#x@5 created#y@5 emptied@5 newer@9 newer#x@9 shifted@5 shifted#y@5 shifted#z@5";
    for kill in [Fault::KillBefore, Fault::KillAfter] {
        let app = App::start(&orders("replace", "")).await;
        for target in 1.. {
            let shop = format!("{kill:?}{target}");
            let id = send_changes(&app, &shop).await;
            kill_at(&app, target, &kill);
            let mut is_killed = false;
            // The later runs take over the killed run's lease, and do the rechecks.
            for seconds in [60, 400, 400] {
                is_killed |= app.killable(app.process()).await.is_none();
                if app
                    .killable(app.receipt(&id))
                    .await
                    .is_some_and(|receipt| receipt["status"] == "completed")
                {
                    assert_eq!(app.orders_of(&shop).await, expected, "{shop}");
                }
                wait(seconds).await;
            }
            app.faults.clear();
            app.process().await;

            assert_eq!(
                app.summary(&id).await,
                "completed: 3 written, 1 deleted, 1 superseded",
                "{shop}"
            );
            assert_eq!(app.orders_of(&shop).await, expected, "{shop}");
            app.assert_drained().await;
            if !is_killed {
                assert!(target > 30, "only {target} calls were reached");
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_undo_restores_children_despite_a_kill_after_any_write() {
    let expected = "deleted@1 deleted#x@1 emptied@1 emptied#x@1 newer@9 newer#x@9 shifted@1 shifted#x@1 shifted#y@1";
    for target in 1.. {
        let app = App::start(&orders("replace", "")).await;
        let id = send_changes(&app, "north").await;
        app.process().await;
        kill_after_write(&app, target);
        let undo = repair_of(RepairKind::Undo, &id);
        let is_killed = app.killable(undo.run(&app.operator)).await.is_none();
        app.faults.clear();
        wait(60).await;

        assert!(as_undo(undo.run(&app.operator).await.unwrap()).is_complete());

        assert_eq!(app.orders().await, expected, "write {target}");
        if !is_killed {
            assert!(target > 8, "only {target} writes were reached");
            break;
        }
    }
}
