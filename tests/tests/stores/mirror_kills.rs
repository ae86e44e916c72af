//! A kill before and after every store call of a delete and of a snapshot. It is in this suite so
//! that it also runs on stores that are not ours.

use forebay_tests::{
    App,
    faults::Fault,
    mirror::{DELETES, SNAPSHOTS, catalogue, products},
};

use crate::support::*;

const BEFORE: &str = "changed=1 gone=1 rejected=1 same=1";

struct Life {
    settings: &'static str,
    query: &'static str,
    words: &'static str,
    /// The items with a price at the end. Those that differ from [`BEFORE`] may change at any time.
    after: &'static str,
    outcomes: &'static [&'static str],
}

/// Each life has a shop of its own, so that all can share their stores. False if there are not
/// that many calls.
async fn live(app: &App, life: &Life, target: usize, kill: &Fault) -> bool {
    let shop = format!("{kill:?}{target}");
    let context = format!("{kill:?} call {target}");
    let send = async |query: &str, words| {
        app.post(&format!("d/requests?param.shop={shop}&{query}"), &[], products(words))
            .await
            .accepted()
    };
    let prices = async || {
        let all = app.prices().await;
        let own = all.split(' ').filter_map(|word| word.strip_prefix(&format!("{shop}/")));
        own.map(String::from).collect::<Vec<_>>()
    };
    app.put_foreign(&shop, "theirs").await;
    send("param.rev=1", BEFORE).await;
    send("param.rev=9", "newer=9").await;
    app.process().await;
    let id = send(life.query, life.words).await;

    kill_at(app, target, kill);
    let mut killed = false;
    // The later runs take over a lease, and the second look.
    for seconds in [60, 400, 400, 60] {
        killed |= app.killable(app.process()).await.is_none();
        let now = prices().await;
        for word in life.after.split(' ') {
            let old = BEFORE.split(' ').find(|old| old.split('=').next() == word.split('=').next());
            assert!(
                now.iter().any(|it| it == word || Some(it.as_str()) == old),
                "{context}: {word} is gone"
            );
        }
        wait(seconds).await;
    }
    app.faults.clear();
    let outcome = app.outcome(&id).await;
    assert!(life.outcomes.contains(&outcome.as_str()), "{context}: {outcome}");

    send("param.rev=2", "gone=2 unseen=2").await;
    app.process().await;
    assert_eq!(prices().await.join(" "), life.after, "{context}");
    assert_eq!(app.stores.items().await[&format!("{shop}/theirs")]["other"], "theirs", "{context}");
    app.operator.discard(&everything()).await;
    app.assert_drained().await;
    killed
}

async fn kill_everywhere(life: Life, write: &str) {
    for kill in [Fault::KillBefore, Fault::KillAfter] {
        let (app, mut target) = (App::start(&catalogue(write, life.settings)).await, 1);
        while live(&app, &life, target, &kill).await {
            target += 1;
        }
        println!("{}, {write}: {kill:?} each of {} calls", life.words, target - 1);
        assert!(target > 25, "only {target} calls were reached");
    }
}

const DELETE: Life = Life {
    settings: DELETES,
    query: "param.rev=5",
    words: "changed=5 -gone -newer -unseen",
    after: "changed=5 newer=9 rejected=1 same=1",
    outcomes: &["completed: 1 written, 2 deleted, 1 superseded"],
};

const SNAPSHOT: Life = Life {
    settings: SNAPSHOTS,
    query: "param.rev=5&snapshot=true",
    words: "changed=5 rejected=x same=1",
    after: "changed=5 newer=9 rejected=1 same=1",
    // A row that was written just before the kill is found unchanged after it.
    outcomes: &[
        "completed_with_errors: 1 written, 1 unchanged, 1 rejected; 1 removed",
        "completed_with_errors: 2 unchanged, 1 rejected; 1 removed",
    ],
};

#[tokio::test(start_paused = true)]
async fn no_kill_harms_a_delete() {
    kill_everywhere(DELETE, "replace").await;
}

#[tokio::test(start_paused = true)]
async fn no_kill_harms_a_snapshot() {
    kill_everywhere(SNAPSHOT, "replace").await;
}

#[tokio::test(start_paused = true)]
async fn no_kill_keeps_a_replay_from_lowering_the_tag_that_beat_a_delete() {
    let right = catalogue("replace", DELETES);
    for kill in [Fault::KillBefore, Fault::KillAfter] {
        for target in 1.. {
            let mut app =
                App::start(&right.replace("param = 'rev'", "param = 'o', default = 500")).await;
            let upsert = app.send_rows(5, "a=1").await;
            app.process().await;
            app.change_settings(&right);
            assert_eq!(app.apply_rows(10, "-a").await, "completed: 1 superseded");
            app.operator.replay(&only(&upsert)).await;
            kill_at(&app, target, &kill);
            let is_killed = app.killable(app.process()).await.is_none();
            app.faults.clear();
            wait(400).await;
            app.process().await;
            app.operator.replay(&everything()).await;
            app.process().await;
            assert_eq!(app.prices().await, "", "{kill:?} call {target}");
            if !is_killed {
                assert!(target > 10, "only {target} calls were reached");
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "slow without optimisation"]
async fn no_kill_harms_either_in_a_merge() {
    kill_everywhere(DELETE, "merge").await;
    kill_everywhere(SNAPSHOT, "merge").await;
}
