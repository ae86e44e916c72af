//! A kill before and after every store call of one request's life.

use forebay_tests::{
    App, DATASET,
    faults::{Fault, INTERNAL},
    records,
};

use crate::{wait, within};

/// Lives through receive, process and retry, with a kill at call number `target`. Row 1 is bad,
/// and row 2 fails until the retry. False if there are not that many calls.
async fn live(rows: usize, target: usize, kill: &Fault) -> bool {
    let app = App::start(DATASET).await;
    let (mut calls, fault) = (0, kill.clone());
    app.faults.set(move |call| {
        calls += 1;
        let failing = call.actor == forebay_tests::faults::Actor::Process;
        if calls == target {
            fault.clone()
        } else {
            call.failing_rows(|row| (failing && row.contains("row-2\"")).then_some(INTERNAL))
        }
    });
    let body = records(0..rows).replace(r#""row-1""#, "null");
    let post = || app.post("d/requests", &[("idempotency-key", "k")], body.clone());
    let mut killed = false;
    let id = match app.killable(post()).await {
        Some(reply) => reply.accepted(),
        None => {
            killed = true;
            post().await.accepted()
        }
    };
    if app.killable(app.process()).await.is_none() {
        killed = true;
        wait(60).await;
        app.process().await;
    }
    killed |= app.killable(app.retry()).await.is_none();
    app.faults.clear();

    let context = format!("{kill:?} call {target}");
    let counts = &app.receipt(&id).await["rows"];
    let sum: u64 = ["waiting", "written", "superseded", "retrying", "rejected"]
        .iter()
        .map(|state| counts[state].as_u64().unwrap())
        .sum();
    assert_eq!(sum, rows as u64, "{context}");
    wait(60).await;
    app.retrier.retry(&within(60)).await.unwrap();

    assert_eq!(
        app.summary(&id).await,
        format!("completed_with_errors: {} written, 1 rejected", rows - 1),
        "{context}"
    );
    assert_eq!(app.stores.count("forebay").await, rows - 1, "{context}");
    assert_eq!(
        app.stores.lines("rejected/").await.iter().map(|line| &line["row"]).collect::<Vec<_>>(),
        [1],
        "{context}"
    );
    assert_eq!(app.stores.keys("archive/").await.len(), 1, "{context}");
    app.assert_drained().await;
    killed
}

async fn kill_everywhere(rows: usize) {
    for kill in [Fault::KillBefore, Fault::KillAfter] {
        let mut target = 1;
        while live(rows, target, &kill).await {
            target += 1;
        }
        println!("{rows} rows: {kill:?} each of {} calls", target - 1);
        assert!(target > 30, "only {target} calls were reached");
    }
}

#[tokio::test(start_paused = true)]
async fn no_kill_loses_a_row() {
    kill_everywhere(8).await;
}

#[tokio::test(start_paused = true)]
#[ignore = "slow without optimisation"]
async fn no_kill_loses_a_row_of_a_request_of_several_chunks() {
    kill_everywhere(520).await;
}
