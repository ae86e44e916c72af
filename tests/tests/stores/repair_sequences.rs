//! Tests that a repair does no more than it says, and that no later repair, retry or replay undoes
//! it.

use forebay_core::{Repair, RepairError, RepairKind, RunOptions, RunReport, Selection};
use forebay_tests::{App, faults::Fault, mirror::*};

use crate::support::*;

const DAY: u64 = 86_400;

async fn cancel(app: &App, id: &str) {
    app.operator.cancel(id.parse().unwrap(), &all_requests()).await.unwrap().unwrap();
}

async fn erase(app: &App, id: &str) {
    app.operator.erase(id.parse().unwrap(), &all_requests()).await.unwrap();
}

async fn set_paused(app: &App, paused: bool) {
    app.operator.set_paused(&"d".parse().unwrap(), paused).await.unwrap();
}

async fn replay(app: &App, options: &RunOptions) {
    app.operator.replay(options).await;
    app.process().await;
}

async fn preview(app: &App, kind: RepairKind) -> (RunReport, Repair) {
    let preview = Repair::new(kind, Selection::default()).preview(&app.operator).await.unwrap();
    (preview.effect.into_report(), preview.repair)
}

async fn confirm(app: &App, repair: &Repair) -> RunReport {
    repair.run(&app.operator).await.unwrap().into_report()
}

/// Returns a deployment with 100 items, and the id of a held snapshot that would leave one.
async fn with_a_held_snapshot() -> (App, String) {
    let app = App::start(&catalogue("replace", SNAPSHOTS)).await;
    app.apply_snapshot(1, &many(0..100, 1)).await;
    let id = app.send_snapshot(2, &many(0..1, 2)).await;
    app.process().await;
    assert_eq!(app.outcome(&id).await, "failed; too_many_deletes");
    (app, id)
}

async fn let_through(app: &App, id: &str) {
    let mut options = only_request(id);
    options.allow_deletes = true;
    assert_eq!(app.operator.redrive(&options).await.datasets["d"].requests, 1);
}

#[tokio::test(start_paused = true)]
async fn a_second_cancel_stops_a_snapshot_that_was_let_through_after_the_first() {
    let (app, id) = with_a_held_snapshot().await;
    cancel(&app, &id).await;
    let_through(&app, &id).await;
    set_paused(&app, true).await;

    cancel(&app, &id).await;
    set_paused(&app, false).await;
    app.process().await;

    assert_eq!(app.prices().await, many(0..100, 1).trim_end());
}

#[tokio::test(start_paused = true)]
async fn a_second_cancel_stops_a_replay_that_named_the_cancelled_request() {
    let app = App::start(&catalogue("replace", "")).await;
    let id = app.send_rows(1, "a=1").await;
    cancel(&app, &id).await;
    app.operator.replay(&only_request(&id)).await;

    cancel(&app, &id).await;
    app.process().await;

    assert_eq!(app.prices().await, "");
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_that_is_let_through_and_discarded_before_the_next_run_is_dropped() {
    let (app, id) = with_a_held_snapshot().await;
    let_through(&app, &id).await;

    app.operator.discard(&only_request(&id)).await;
    app.process().await;

    assert_eq!(app.prices().await, many(0..100, 1).trim_end());
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn a_confirmed_repair_leaves_out_requests_that_were_still_pending_during_its_preview() {
    for kind in [RepairKind::Discard, RepairKind::Redrive, RepairKind::Replay] {
        let app = App::start(&catalogue("replace", "")).await;
        app.apply_rows(1, "a=x").await;
        app.send_rows(1, &many(0..100, 1).replace("=1", "=x")).await;
        wait(1).await;
        let (shown, repair) = preview(&app, kind.clone()).await;
        app.process().await;

        let done = confirm(&app, &repair).await;

        let amounts = |report: &RunReport| report.datasets["d"].requests + report.rows().total;
        assert_eq!((amounts(&shown), amounts(&done)), (1, 1), "{kind:?}");
        let kept = if kind == RepairKind::Discard { 100 } else { 101 };
        assert_eq!(app.stores.lines("rejected/").await.len(), kept, "{kind:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_confirmed_discard_says_so_if_its_rows_have_changed_since_the_preview() {
    let app = App::start(&catalogue("replace", "")).await;
    app.apply_rows(1, "a=x").await;
    wait(1).await;
    let (_, repair) = preview(&app, RepairKind::Discard).await;
    app.operator.redrive(&all_requests()).await;
    wait(1).await;

    let report = &confirm(&app, &repair).await.datasets["d"];

    assert!(report.problems.concat().contains("has changed since"), "{report:?}");
    assert_eq!(app.stores.lines("rejected/").await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_row_that_was_forced_or_named_after_a_cancel_is_retried_when_its_write_fails() {
    for (is_old, is_replay) in [(true, false), (true, true), (false, false), (false, true)] {
        let app = App::start(&catalogue("replace", DELETES)).await;
        let id = app.send_rows(1, "a=1").await;
        if is_old {
            wait(400 * DAY).await;
            app.process().await;
        } else {
            cancel(&app, &id).await;
        }
        app.faults.fail_rows_with(&[r#""a""#]);
        let mut options = only_request(&id);
        options.force = is_old;
        if is_replay {
            replay(&app, &options).await;
        } else {
            app.operator.redrive(&options).await;
        }
        assert_eq!(app.stores.lines("failed/").await.len(), 1);

        // The first retry fails too, so the permission has to outlast more than one object.
        wait(1).await;
        app.retry().await;
        app.faults.clear();
        wait(1).await;
        app.retry().await;

        assert_eq!(app.prices().await, "a=1", "old: {is_old}, replay: {is_replay}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_delete_that_is_cancelled_or_discarded_leaves_its_item_and_beats_no_row() {
    for (write, is_cancelled) in
        WRITE_MODES.into_iter().flat_map(|write| [(write, true), (write, false)])
    {
        let app = App::start(&catalogue(write, &format!("{DELETES}max_retry_runs = 1"))).await;
        app.apply_rows(1, "a=1").await;
        app.faults.fail_rows_with(&[r#""a""#]);
        let id = app.send_rows(9, "-a").await;
        app.process().await;
        wait(1).await;

        if is_cancelled {
            cancel(&app, &id).await;
        } else {
            app.retry().await;
            wait(1).await;
            app.operator.discard(&only_request(&id)).await;
        }
        app.faults.clear();
        wait(400).await;
        app.process().await;

        assert_eq!(app.summary(&id).await, "completed_with_errors: 1 rejected");
        assert_eq!(app.prices().await, "a=1", "{write}, cancelled: {is_cancelled}");
        assert_eq!(app.apply_rows(2, "a=2").await, "completed: 1 written");
    }
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_of_a_redrive_has_the_counts_of_the_run() {
    let strict = catalogue("replace", "").replace("'number', required", "'integer', required");
    let mut app = App::start(&strict).await;
    app.apply_rows(1, "a=1.5 b=1.5 c=x").await;
    app.apply_rows(2, "b=2").await;
    let cancelled = app.send_rows(1, "e=1").await;
    cancel(&app, &cancelled).await;
    app.change_settings(&catalogue("replace", ""));
    wait(1).await;

    let (shown, repair) = preview(&app, RepairKind::Redrive).await;

    assert_eq!(shown.rows().to_string(), "1 written, 1 superseded, 1 rejected");
    assert_eq!(app.prices().await, "b=2");
    assert_eq!(confirm(&app, &repair).await.rows(), shown.rows());
}

#[tokio::test(start_paused = true)]
async fn an_erasure_leaves_no_copy_of_a_request_or_of_its_replays() {
    let mut app = App::start(&dataset("", "n = { type = 'number' }")).await;
    let body =
        r#"[{"id":"Ada ","ts":1},{"id":"Ada","ts":2,"n":"Ada"},{"id":"Ada","ts":3,"n":1.5}]"#;
    let keyed = app.post("d/requests?param.who=Ada", &[("idempotency-key", "1")], body).await;
    let id = keyed.accepted();
    let other = app.send(ONE_ROW).await;
    app.process().await;
    let mut allowing = only_request(&id);
    allowing.allowed.push(forebay_core::WarningCode::SuspiciousKey);
    wait(1).await;
    app.operator.redrive(&allowing).await;
    assert!(app.receipt(&id).await["warnings"].to_string().contains("Ada"));
    app.change_settings(&dataset("", "n = { type = 'integer' }"));
    replay(&app, &only_request(&id)).await;
    app.operator.replay(&all_requests_recreating_items()).await;
    wait(1).await;
    app.faults.take_calls();

    erase(&app, &id).await;
    app.process().await;

    let calls = app.faults.take_calls();
    assert!(!calls.iter().flat_map(|call| &call.rows).any(|row| row.contains("Ada")));
    for key in app.stores.keys("").await {
        assert!(!String::from_utf8_lossy(&app.stores.object(&key).await).contains("Ada"), "{key}");
    }
    let state = app.stores.scan(&app.stores.variables["FOREBAY_STATE_TABLE"]).await;
    assert!(!format!("{state:?}").contains("Ada"), "{state:?}");
    assert_eq!(Vec::from_iter(app.stores.archived().await.into_keys()), [other]);
}

#[tokio::test(start_paused = true)]
async fn a_row_that_only_a_replay_rejected_stays_discarded() {
    let settings = catalogue("replace", "");
    let mut app = App::start(&settings).await;
    app.apply_rows(1, "a=1 b=1.5").await;
    app.change_settings(&settings.replace("'number', required", "'integer', required"));
    replay(&app, &all_requests()).await;
    wait(1).await;
    app.operator.discard(&all_requests()).await;

    app.change_settings(&settings.replace("'number', required", "'string', required"));
    replay(&app, &all_requests()).await;

    assert_eq!(app.prices().await, r#"a="1" b={"N":"1.5"}"#);
    assert_eq!(app.stores.keys("rejected/").await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_discard_is_remembered_for_as_long_as_the_erasure_of_a_neighbour_keeps_its_payload() {
    let app = App::start(&catalogue("replace", "")).await;
    let id = app.send_rows(1, "a=x").await;
    let neighbour = app.send_rows(1, "b=1").await;
    app.process().await;
    wait(1).await;
    app.operator.discard(&all_requests()).await;
    wait(20 * DAY).await;

    erase(&app, &neighbour).await;
    wait(29 * DAY).await;

    assert_eq!(app.summary(&id).await, "completed_with_errors: 1 rejected");
}

#[tokio::test(start_paused = true)]
async fn a_discarded_snapshot_cannot_be_let_through_or_replayed() {
    let (app, held) = with_a_held_snapshot().await;
    repair_of(RepairKind::Discard, &held).run(&app.operator).await.unwrap();

    for kind in [RepairKind::Redrive, RepairKind::Replay] {
        let refused = repair_of(kind, &held).run(&app.operator).await;
        assert!(matches!(refused, Err(RepairError::IsDiscarded(_))), "{refused:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancel_of_a_failed_delete_that_is_killed_after_any_call_is_completed_by_the_next() {
    for target in 1.. {
        let app = App::start(&catalogue("replace", DELETES)).await;
        app.apply_rows(1, "a=1").await;
        app.faults.fail_rows_with(&[r#""a""#]);
        let id = app.send_rows(9, "-a").await;
        app.process().await;
        wait(1).await;

        kill_at(&app, target, &Fault::KillAfter);
        let was_killed = app.killable(cancel(&app, &id)).await.is_none();
        app.faults.clear();
        wait(60).await;
        cancel(&app, &id).await;
        wait(400).await;
        app.process().await;

        let state = (app.summary(&id).await, app.prices().await);
        let expected = ("completed_with_errors: 1 rejected".into(), "a=1".into());
        assert_eq!(state, expected, "killed at call {target}");
        if !was_killed {
            return;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_undo_restores_an_item_that_a_cancelled_delete_has_removed_late() {
    use forebay_tests::faults::Fault;
    for write in WRITE_MODES {
        let app = App::start(&catalogue(write, DELETES)).await;
        app.apply_rows(1, "a=1 b=1").await;
        let late = Fault::LandsLate(std::time::Duration::from_secs(200));
        app.faults.set(move |call| if call.rows.is_empty() { Fault::None } else { late.clone() });
        let sent = app.send_rows(2, "-a").await;
        app.process().await;
        app.faults.clear();
        let never_sent = app.send_rows(3, "-b").await;
        for id in [&never_sent, &sent] {
            app.undo(id).await;
        }
        assert_eq!(app.prices().await, "a=1 b=1");
        wait(300).await;
        app.delete_item("north", "b").await;
        assert_eq!(app.prices().await, "");

        for id in [&never_sent, &sent] {
            app.undo(id).await;
        }

        assert_eq!(app.prices().await, "a=1", "{write}");
    }
}
