//! Tests that kill a run before and after every store call of a delete and of a snapshot.
//!
//! They are in this suite, not in `faults`, so that they also run on other implementations of S3
//! and DynamoDB.

use forebay_tests::{
    App,
    faults::Fault,
    mirror::{DELETES, SNAPSHOTS, catalogue, products},
};

use crate::support::*;

/// The prices that a shop has before the request under test.
const BEFORE: &str = "changed=1 gone=1 rejected=1 same=1";

/// A request to process under a kill, and the results that it may have.
struct Scenario {
    settings: &'static str,
    query: &'static str,
    rows: &'static str,
    /// The prices at the end. A price that differs from [`BEFORE`] may change in any of the runs.
    after: &'static str,
    outcomes: &'static [&'static str],
}

/// Runs a scenario with a kill at the call whose number is `target`. Returns `false` if the
/// scenario makes fewer calls than that.
///
/// Each call of this function uses its own shop, so that all of them can share the same stores.
async fn run_scenario(app: &App, scenario: &Scenario, target: usize, kill: &Fault) -> bool {
    let shop = format!("{kill:?}{target}");
    let context = format!("{kill:?} call {target}");
    let send = async |query: &str, rows| {
        app.post(&format!("d/requests?param.shop={shop}&{query}"), &[], products(rows))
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
    let id = send(scenario.query, scenario.rows).await;

    kill_at(app, target, kill);
    let mut killed = false;
    // The later runs take over the killed run's lease, and do the delete recheck.
    for seconds in [60, 400, 400, 60] {
        killed |= app.killable(app.process()).await.is_none();
        let now = prices().await;
        for word in scenario.after.split(' ') {
            let old = BEFORE.split(' ').find(|old| old.split('=').next() == word.split('=').next());
            assert!(
                now.iter().any(|price| price == word || Some(price.as_str()) == old),
                "{context}: {word} is gone"
            );
        }
        wait(seconds).await;
    }
    app.faults.clear();
    let outcome = app.outcome(&id).await;
    assert!(scenario.outcomes.contains(&outcome.as_str()), "{context}: {outcome}");

    send("param.rev=2", "gone=2 unseen=2").await;
    app.process().await;
    assert_eq!(prices().await.join(" "), scenario.after, "{context}");
    assert_eq!(app.stores.items().await[&format!("{shop}/theirs")]["other"], "theirs", "{context}");
    app.operator.discard(&all_requests()).await;
    app.assert_drained().await;
    killed
}

async fn kill_at_every_call(scenario: Scenario, write: &str) {
    for kill in [Fault::KillBefore, Fault::KillAfter] {
        let app = App::start(&catalogue(write, scenario.settings)).await;
        let mut target = 1;
        while run_scenario(&app, &scenario, target, &kill).await {
            target += 1;
        }
        println!("{}, {write}: {kill:?} each of {} calls", scenario.rows, target - 1);
        assert!(target > 25, "only {target} calls were reached");
    }
}

const DELETE: Scenario = Scenario {
    settings: DELETES,
    query: "param.rev=5",
    rows: "changed=5 -gone -newer -unseen",
    after: "changed=5 newer=9 rejected=1 same=1",
    outcomes: &["completed: 1 written, 2 deleted, 1 superseded"],
};

const SNAPSHOT: Scenario = Scenario {
    settings: SNAPSHOTS,
    query: "param.rev=5&snapshot=true",
    rows: "changed=5 rejected=x same=1",
    after: "changed=5 newer=9 rejected=1 same=1",
    // A row that was written just before the kill is counted as unchanged by the next run.
    outcomes: &[
        "completed_with_errors: 1 written, 1 unchanged, 1 rejected; 1 removed",
        "completed_with_errors: 2 unchanged, 1 rejected; 1 removed",
    ],
};

#[tokio::test(start_paused = true)]
async fn a_delete_survives_a_kill_at_any_call() {
    kill_at_every_call(DELETE, "replace").await;
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_survives_a_kill_at_any_call() {
    kill_at_every_call(SNAPSHOT, "replace").await;
}

#[tokio::test(start_paused = true)]
async fn a_replay_lowers_the_tag_that_beat_a_delete_despite_a_kill_at_any_call() {
    let correct_settings = catalogue("replace", DELETES);
    for kill in [Fault::KillBefore, Fault::KillAfter] {
        for target in 1.. {
            let mut app = App::start(
                &correct_settings.replace("param = 'rev'", "param = 'o', default = 500"),
            )
            .await;
            let upsert = app.send_rows(5, "a=1").await;
            app.process().await;
            app.change_settings(&correct_settings);
            assert_eq!(app.apply_rows(10, "-a").await, "completed: 1 superseded");
            app.operator.replay(&only_request(&upsert)).await;
            kill_at(&app, target, &kill);
            let is_killed = app.killable(app.process()).await.is_none();
            app.faults.clear();
            wait(400).await;
            app.process().await;
            app.operator.replay(&all_requests()).await;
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
async fn deletes_and_snapshots_with_merge_survive_a_kill_at_any_call() {
    kill_at_every_call(DELETE, "merge").await;
    kill_at_every_call(SNAPSHOT, "merge").await;
}
