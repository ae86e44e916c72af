//! Tests of scale-out: when the scheduled run invokes workers, and what the workers do.

use forebay_tests::{
    App, DATASET,
    faults::{Call, Store, THROTTLED},
    records,
};

use crate::{wait, within};

const REQUESTS: usize = 160;

async fn backlog(settings: &str) -> App {
    let app = App::with_variables(
        settings,
        &[("FOREBAY_MAX_WORKERS", "4"), ("AWS_LAMBDA_FUNCTION_NAME", "process")],
    )
    .await;
    for id in 0..REQUESTS {
        app.send(records(id..=id)).await;
    }
    app.faults.take_calls();
    app
}

#[tokio::test(start_paused = true)]
async fn workers_share_a_backlog_without_writing_a_row_twice_or_invoking_others() {
    let app = backlog(DATASET).await;
    app.faults.set(Call::slow_stores);
    let (report, workers) = app.with_workers(app.process()).await;

    assert_eq!((report.datasets["d"].workers_invoked, workers.len()), (3, 3));
    assert!(
        workers
            .iter()
            .flatten()
            .all(|worker| worker.rows().written > 0 && worker.datasets["d"].workers_invoked == 0)
    );
    assert_eq!(app.faults.take_calls().iter().map(|call| call.rows.len()).sum::<usize>(), REQUESTS);
    app.faults.clear();
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn the_leader_takes_the_shares_of_workers_that_never_start() {
    let app = backlog(DATASET).await;
    app.faults.set(Call::slow_stores);
    let report = app.processor.process(&within(900)).await.unwrap();

    assert_eq!((report.datasets["d"].workers_invoked, report.rows().written), (3, REQUESTS as u64));
}

#[tokio::test(start_paused = true)]
async fn a_backlog_that_one_run_can_clear_or_that_has_a_cap_gets_no_workers() {
    for has_cap in [false, true] {
        let cap = if has_cap { "max_writes_per_second = 1000" } else { "" };
        let app = backlog(&format!("{DATASET}{cap}")).await;
        if has_cap {
            app.faults.set(Call::slow_stores);
        }
        assert!(app.process().await.rows().written > 0);
        assert!(app.faults.take_calls().iter().all(|call| call.store != Store::Lambda));
    }
}

#[tokio::test(start_paused = true)]
async fn a_backlog_that_throttling_made_gets_no_workers_until_a_run_is_not_throttled() {
    let app = backlog(DATASET).await;
    app.faults.set(|call| call.failing_rows(|_| Some(THROTTLED)));
    app.process().await;

    // The table accepts the rows that the run times for its estimate, as a table with some burst
    // capacity would.
    app.faults.set(Call::slow_stores);
    assert_eq!(app.process().await.datasets["d"].workers_invoked, 0);

    app.faults.clear();
    for id in 0..REQUESTS {
        app.send(records(id..=id)).await;
    }
    app.faults.set(Call::slow_stores);
    assert_eq!(app.process().await.datasets["d"].workers_invoked, 3);
}

#[tokio::test(start_paused = true)]
async fn no_other_run_gets_workers_while_those_of_a_stopped_leader_may_be_at_work() {
    let app = backlog(DATASET).await;
    app.faults.set(Call::slow_stores);
    let pause = async {
        while app.faults.take_calls().iter().all(|call| call.store != Store::Lambda) {
            wait(1).await;
        }
        app.operator.set_paused(&"d".parse().unwrap(), true).await.unwrap();
    };
    let run = within(900);
    let (report, ()) = tokio::join!(app.processor.process(&run), pause);
    assert!(report.unwrap().datasets["d"].paused);

    app.faults.clear();
    let items = app.stores.scan("forebay-state").await;
    let lease = items.iter().find(|item| item["pk"].as_s().unwrap() == "lease#workers").unwrap();
    let until: i64 = lease["heldUntil"].as_n().unwrap().parse().unwrap();
    assert!(until > app.clock.now().as_millisecond() + 600_000, "{lease:?}");
}
