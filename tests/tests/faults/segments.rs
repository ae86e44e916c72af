//! Tests of segments and parts under kills, and of workers that share one request.

use std::collections::BTreeSet;

use forebay_tests::{
    App,
    exports::zip_of,
    faults::{Call, Fault, Store},
};

use crate::{Kill, kill_at_every_call, wait, within};

const SETTINGS: &str = "[datasets.d]
    partition_key = { name = 'pk', value = '{id}' }
    sort_key = { name = 'sk', value = 'x' }
    inbox = { complete = '_SUCCESS' }
";
const SNAPSHOTS: &str =
    "snapshot = { scope = 'dataset', senders = ['default'], always = true, max_deleted = '50%' }";

async fn start(settings: &str, segment_rows: u32, workers: &str) -> App {
    let variables = [("FOREBAY_MAX_WORKERS", workers), ("AWS_LAMBDA_FUNCTION_NAME", "process")];
    let mut app = App::with_variables(&format!("{SETTINGS}{settings}"), &variables).await;
    app.change_functions(|function| function.with_segment_rows(segment_rows));
    app
}

/// Puts a complete folder in the inbox, with a part for each list of ids.
async fn drop_folder(
    app: &App,
    folder: &str,
    parts: impl Iterator<Item = Vec<u32>>,
    note: impl Fn(u32) -> &'static str,
) {
    let part = |(number, ids): (usize, Vec<u32>)| {
        let rows = ids.into_iter().map(|id| format!("P{id},{}\n", note(id)));
        (format!("{folder}/part-{number}.csv"), format!("id,note\n{}", String::from_iter(rows)))
    };
    let mut files = Vec::from_iter(parts.enumerate().map(part));
    files.push((format!("{folder}/_SUCCESS"), String::new()));
    app.drop_files(&files).await;
}

async fn stored_ids(app: &App) -> BTreeSet<u32> {
    let keys = app.stores.items().await.into_keys();
    keys.map(|key| key[1..key.len() - 2].parse().unwrap()).collect()
}

/// Loads a snapshot, and then sends one that lacks every fifth key and changes the odd ones.
async fn two_snapshots(parts: u32, segment_rows: u32, workers: &str) -> (App, BTreeSet<u32>) {
    let app = start(SNAPSHOTS, segment_rows, workers).await;
    drop_folder(&app, "old", [Vec::from_iter(0..parts * 3)].into_iter(), |_| "old").await;
    app.with_workers(app.process()).await;
    let of_part = |part| Vec::from_iter((part * 3..part * 3 + 3).filter(|id| id % 5 != 0));
    drop_folder(&app, "new", (0..parts).map(of_part), |id| if id % 2 == 1 { "new" } else { "old" })
        .await;
    (app, (0..parts).flat_map(of_part).collect())
}

async fn assert_second_snapshot_is_applied(app: &App, kept: &BTreeSet<u32>, context: &str) {
    assert_eq!(app.outcomes().await, ["old/ completed", "new/ completed"], "{context}");
    assert_eq!(stored_ids(app).await, *kept, "{context}");
    let items = app.stores.items().await;
    assert!(
        kept.iter().all(|id| (items[&format!("P{id}/x")]["note"] == "new") == (id % 2 == 1)),
        "{context}"
    );
    assert_eq!(app.stores.keys("inbox/").await, [""; 0], "{context}");
    app.assert_drained().await;
}

async fn kill_a_folder_at_every_call(parts: u32, workers: &str, at_least: usize) {
    kill_at_every_call(at_least, async |mut kill: Kill| {
        let context = format!("{kill:?}");
        let (app, kept) = two_snapshots(parts, 1, workers).await;
        app.faults.set(move |call| {
            kill.on_call().unwrap_or_else(|| {
                if call.store == Store::Lambda { call.slow_stores() } else { Fault::None }
            })
        });
        let (leader, workers) = app.with_workers(app.killable(app.process())).await;
        app.faults.clear();
        assert!(stored_ids(&app).await.is_superset(&kept), "{context}");
        for _ in 0..2 {
            wait(400).await;
            app.process().await;
        }
        assert_second_snapshot_is_applied(&app, &kept, &context).await;
        leader.is_none() || workers.iter().any(Option::is_none)
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn no_kill_makes_a_folder_two_requests_or_a_smaller_snapshot() {
    kill_a_folder_at_every_call(2, "1", 60).await;
}

#[tokio::test(start_paused = true)]
#[ignore = "slow without optimisation"]
async fn no_kill_of_a_leader_or_a_worker_loses_a_segment() {
    kill_a_folder_at_every_call(5, "3", 120).await;
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_of_200_parts_under_kills_changes_nothing_before_its_last_part_is_read() {
    let (app, kept) = two_snapshots(200, 50, "1").await;
    let before = app.stores.items().await;
    app.faults.take_calls();
    let mut parts_read = BTreeSet::new();
    let mut kills = 0;
    // Each run lives a little longer than the one before it, so the kills fall in every stage.
    while app.outcomes().await.last().unwrap() != "new/ completed" {
        let mut kill = Kill { fault: Fault::KillAfter, target: 30 + 11 * kills, calls: 0 };
        app.faults.set(move |_| kill.on_call().unwrap_or(Fault::None));
        kills += usize::from(app.killable(app.process()).await.is_none());
        for call in app.faults.take_calls() {
            if call.operation == "GetObject" && call.keys[0].starts_with("parts/") {
                parts_read.insert(call.keys[0].clone());
            }
            assert!(call.rows.is_empty() || parts_read.len() == 200, "{call:?}");
        }
        assert!(parts_read.len() == 200 || app.stores.items().await == before);
        assert!(stored_ids(&app).await.is_superset(&kept) && kills < 100);
        wait(3700).await;
    }
    app.faults.clear();
    app.process().await;

    println!("{kills} kills");
    assert!(kills > 10);
    assert_second_snapshot_is_applied(&app, &kept, "").await;
}

#[tokio::test(start_paused = true)]
async fn workers_share_a_snapshot_and_write_only_its_changed_rows_once() {
    let (app, kept) = two_snapshots(40, 8, "4").await;
    app.faults.take_calls();
    app.faults.set(Call::slow_stores);
    let (_, workers) = app.with_workers(app.processor.process(&within(900))).await;

    assert!(workers.len() == 3 && workers.iter().flatten().all(|worker| worker.rows().written > 0));
    let writes = app.faults.take_calls().into_iter().flat_map(|call| call.rows);
    let changed = kept.iter().filter(|id| *id % 2 == 1).count();
    assert_eq!(writes.filter(|row| row.contains("note")).count(), changed);
    app.faults.clear();
    assert_second_snapshot_is_applied(&app, &kept, "").await;
    assert_eq!(app.stores.keys("surveys/").await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn short_runs_go_on_between_parts_and_never_read_a_part_again_to_write_it() {
    let app = start("", 4, "1").await;
    drop_folder(&app, "x", (0..60).map(|part| vec![2 * part, 2 * part + 1]), |_| "new").await;
    app.faults.set(|call| match call.keys.first() {
        Some(key) if key.starts_with("parts/") && call.operation == "GetObject" => {
            Fault::Slow(std::time::Duration::from_secs(2))
        }
        _ => Fault::None,
    });
    let mut runs = 0;
    while app.outcomes().await != ["x/ completed"] {
        app.processor.process(&within(12)).await.unwrap();
        runs += 1;
        assert!(runs < 10);
    }
    let is_read = |call: &Call| call.operation == "GetObject" && call.keys[0].starts_with("parts/");
    let reads = app.faults.take_calls().into_iter().filter(is_read).count();
    assert!(runs > 2 && reads < 60 + 12 * runs, "{reads} reads in {runs} runs");
    assert_eq!(stored_ids(&app).await, (0..120).collect());
}

#[tokio::test(start_paused = true)]
async fn a_segment_that_has_expired_is_made_again() {
    let app = start("max_writes_per_second = 100", 200, "1").await;
    let rows = String::from_iter((0..1200).map(|id| format!("P{id},new\n")));
    let id = app.upload("application/zip", zip_of(&[("a.csv", format!("id,note\n{rows}"))])).await;
    app.processor.process(&within(4)).await.unwrap();
    let mut segments = app.stores.keys("surveys/").await;
    segments.retain(|key| key.contains("segment"));
    assert!(segments.len() >= 6 && app.stores.count("forebay").await < 600);
    for key in segments {
        app.stores.s3.delete_object().bucket(app.stores.bucket()).key(key).send().await.unwrap();
    }

    app.process().await;
    app.process().await;
    assert_eq!(app.summary(&id).await, "completed: 1200 written");
}
