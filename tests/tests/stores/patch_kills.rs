//! Tests that kill a run, and an undo, before and after every store call for patches.

use forebay_core::RepairKind;
use forebay_tests::{
    App,
    faults::Fault,
    mirror::{as_undo, repair_of},
    patches::patched,
};

use crate::support::*;

/// Gives some items of their own their first values, sends the changes, and returns their request's id.
async fn send_changes(app: &App, prefix: &str) -> String {
    let own = |words: &str| words.replace('@', prefix);
    app.send_patches(1, &own("@deleted:ax @kept:ab @mixed:abx @newest:ab @lost:a")).await;
    app.send_patches(9, &own("@kept:b @mixed:aC @lost:a")).await;
    app.process().await;
    app.send_patches(5, &own("@created:aB -@deleted -@kept @mixed:abcX @newest:Ac @lost:a")).await
}

async fn attributes_of(app: &App, prefix: &str) -> String {
    let all = app.attributes().await;
    Vec::from_iter(all.split(' ').filter_map(|word| word.strip_prefix(prefix))).join(" ")
}

#[tokio::test(start_paused = true)]
async fn patches_give_the_same_items_despite_a_kill_at_any_call() {
    let expected = "created created.a=5 kept kept.b=9 lost lost.a=9 mixed mixed.a=9 mixed.b=5 newest newest.b=1 newest.c=5";
    for kill in [Fault::KillBefore, Fault::KillAfter] {
        let app = App::start(&patched("")).await;
        for target in 1.. {
            let prefix = format!("{kill:?}{target}_");
            let id = send_changes(&app, &prefix).await;
            kill_at(&app, target, &kill);
            let mut is_killed = false;
            // The later runs take over the killed run's lease, and do the rechecks.
            for seconds in [60, 400, 400] {
                is_killed |= app.killable(app.process()).await.is_none();
                wait(seconds).await;
            }
            app.faults.clear();
            app.process().await;

            assert_eq!(
                app.summary(&id).await,
                "completed: 3 written, 2 deleted, 1 superseded",
                "{prefix}"
            );
            assert_eq!(attributes_of(&app, &prefix).await, expected, "{prefix}");
            app.assert_drained().await;
            if !is_killed {
                assert!(target > 25, "only {target} calls were reached");
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_undo_restores_attributes_despite_a_kill_after_any_write() {
    let expected = "deleted deleted.a=1 deleted.x=1 kept kept.a=1 kept.b=9 lost lost.a=9 mixed mixed.a=9 mixed.b=1 mixed.x=1 newest newest.a=1 newest.b=1";
    for target in 1.. {
        let app = App::start(&patched("")).await;
        let id = send_changes(&app, "").await;
        app.process().await;
        kill_after_write(&app, target);
        let undo = repair_of(RepairKind::Undo, &id);
        let is_killed = app.killable(undo.run(&app.operator)).await.is_none();
        app.faults.clear();
        wait(60).await;

        let second = as_undo(undo.run(&app.operator).await.unwrap());
        assert!(second.is_complete(), "write {target}: {second:?}");

        assert_eq!(app.attributes().await, expected, "write {target}");
        if !is_killed {
            assert!(target > 5, "only {target} writes were reached");
            break;
        }
    }
}
