//! Tests of runs and commands that overlap.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use forebay_core::Forebay;
use forebay_tests::{
    App, DATASET,
    faults::{Actor, Fault, INTERNAL, THROTTLED},
    records,
};

use crate::{wait, within};

#[tokio::test(start_paused = true)]
async fn a_retry_pass_stays_open_if_another_retry_replaces_one_of_its_objects() {
    for slow in ["GetObject", "PutItem"] {
        let app = App::start(DATASET).await;
        let codes = [("row-1\"", THROTTLED), ("row-2\"", INTERNAL)];
        app.faults.set(move |call| {
            call.failing_rows(|row| codes.iter().find(|(id, _)| row.contains(id)).map(|it| it.1))
        });
        let id = app.send(records(0..4)).await;
        app.process().await;
        assert_eq!(app.summary(&id).await, "retrying: 2 written, 2 retrying");

        app.faults.set(move |call| match call.actor {
            Actor::Retry if call.operation == slow => Fault::Slow(Duration::from_millis(2500)),
            _ => Fault::None,
        });
        let one_code = async {
            wait(1).await;
            let mut run = within(60);
            run.selection.code = Some("throttled".into());
            app.operator.retry(&run).await.unwrap()
        };
        tokio::join!(app.retry(), one_code);
        wait(60).await;
        app.process().await;

        assert_eq!(app.summary(&id).await, "completed: 4 written", "{slow}");
        app.assert_drained().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_pause_stops_a_redrive_that_is_under_way() {
    let mut app = App::start(&format!("{DATASET}fields.n = {{ type = 'date' }}")).await;
    app.ingest(records(0..100)).await;
    app.change_settings(&format!("{DATASET}max_writes_per_second = 2"));
    let pause = async {
        wait(1).await;
        app.operator.set_paused(&"d".parse().unwrap(), true).await.unwrap();
    };
    let run = within(900);
    let (report, ()) = tokio::join!(app.operator.redrive(&run), pause);

    let written = app.stores.count("forebay").await;
    assert!(report.datasets["d"].paused && (1..25).contains(&written), "{written}: {report:?}");
    assert_eq!(app.stores.lines("rejected/").await.len(), 100 - written);
}

/// Returns a copy of the function, and a counter of the times that it reports a request as done.
fn counting_done(function: &Forebay) -> (Forebay, Arc<Mutex<usize>>) {
    let count = Arc::new(Mutex::new(0));
    let counter = count.clone();
    let observer = function
        .clone()
        .with_observer(move |step| *counter.lock().unwrap() += usize::from(step.done));
    (observer, count)
}

#[tokio::test(start_paused = true)]
async fn a_request_is_reported_done_once_however_often_its_payload_is_listed() {
    for body in [records(0..2), records(0..501), "[".into()] {
        let app = App::start(DATASET).await;
        let (processor, done) = counting_done(&app.processor);
        app.upload("application/json", body).await;
        app.faults.set(
            |call| if call.operation == "DeleteObjects" { Fault::Denied } else { Fault::None },
        );
        processor.process(&within(60)).await.unwrap();
        app.faults.clear();
        processor.process(&within(60)).await.unwrap();

        assert_eq!(app.stores.keys("pending/").await, [""; 0]);
        assert_eq!(*done.lock().unwrap(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_repair_reports_a_request_of_several_objects_done_once() {
    let app = App::start(DATASET).await;
    for _ in 0..2 {
        app.ingest(format!("[{}]", ["{}"; 1001].join(","))).await;
    }
    let (operator, done) = counting_done(&app.operator);

    assert_eq!(operator.discard(&within(60)).await.rows().total, 2002);
    assert_eq!(*done.lock().unwrap(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_redrive_does_not_mistake_its_own_objects_for_those_of_another_run() {
    let app = App::start(&format!("{DATASET}fields.n = {{ type = 'number' }}")).await;
    app.ingest(r#"[{"id":"a","ts":1,"n":"x"},{"ts":1}]"#).await;
    let mut run = crate::within(60);
    run.selection.code = Some("wrong_type".into());
    let report = app.operator.redrive(&run).await;

    assert_eq!((report.rows().rejected, report.datasets["d"].unfinished), (1, false));
}
