//! Tests that no dataset or payload starves the others.

use forebay_tests::{
    App, DATASET,
    faults::{Fault, Store},
    records,
};

use crate::{dataset, wait, within};

#[tokio::test(start_paused = true)]
async fn broken_datasets_hold_up_no_other_however_many_there_are() {
    let broken: Vec<_> = (0..14).map(|number| format!("a{number}")).collect();
    let app = App::start(
        &broken.iter().map(|name| dataset(name)).chain([dataset("d")]).collect::<String>(),
    )
    .await;
    for name in &broken {
        app.post(&format!("{name}/requests"), &[], records(0..4)).await.accepted();
    }
    let id = app.send(records(0..4)).await;
    app.faults.set(|call| {
        if call.store == Store::DataTable && call.json.to_string().contains("_forebay_a") {
            Fault::Timeout
        } else {
            Fault::None
        }
    });
    app.processor.process(&within(10)).await.unwrap();

    assert_eq!(app.summary(&id).await, "completed: 4 written");
    assert_eq!(app.stores.keys("pending/").await.len(), 14);
}

#[tokio::test(start_paused = true)]
async fn large_payloads_share_a_run_with_each_other_and_with_later_arrivals() {
    let app = App::start(&format!("{DATASET}max_writes_per_second = 400")).await;
    // A run works on two large payloads at a time, and has too little time to finish two.
    let mut huge = Vec::new();
    for first in [0, 4000, 8000] {
        huge.push(app.send(records(first..first + 4000)).await);
    }
    let late = async {
        wait(1).await;
        app.send(records(20_000..20_010)).await
    };
    let run = within(20);
    let (_, small) = tokio::join!(app.processor.process(&run), late);

    assert_eq!(app.summary(&small).await, "completed: 10 written");
    for id in huge {
        let receipt = app.receipt(&id).await;
        assert_eq!(receipt["status"], "processing", "it had only a time slice: {receipt}");
        assert_ne!(receipt["rows"]["written"], 0, "{receipt}");
    }
}

#[tokio::test(start_paused = true)]
async fn stuck_foreign_and_orphaned_objects_are_kept_and_reported() {
    let mut app = App::start(&(dataset("d") + &dataset("gone"))).await;
    app.post("gone/requests", &[], records(0..2)).await.accepted();
    let stuck = app.send(records(0..2)).await;
    let fine = app.send(records(2..4)).await;
    app.stores
        .s3
        .put_object()
        .bucket(app.stores.bucket())
        .key("pending/d/notes.txt")
        .body(b"hi".to_vec().into())
        .send()
        .await
        .unwrap();
    app.change_settings(&dataset("d"));
    let key = stuck.clone();
    app.faults.set(move |call| {
        if call.operation == "GetObject" && call.keys[0].contains(&key) {
            Fault::Timeout
        } else {
            Fault::None
        }
    });
    let report = app.process().await;

    assert_eq!(app.summary(&fine).await, "completed: 2 written");
    assert_eq!(app.stores.keys("pending/").await.len(), 3);
    assert!(
        report.datasets["gone"].problems[0].contains("not in the settings")
            && report.datasets["gone"].backlog == 1
    );
    assert!(
        report.datasets["d"].problems[0].contains("not Forebay's")
            && report.datasets["d"].problems[1].contains(&stuck),
        "{report:?}"
    );
}

/// Returns the simulated seconds that the dataset `d` spent writing in one run. `d` always has
/// work, and shares the run with `others` datasets that have one row each.
async fn seconds_beside(others: usize) -> u64 {
    let names: Vec<_> = (0..others).map(|number| format!("e{number}")).collect();
    let settings: String = names.iter().map(|name| dataset(name)).collect();
    let app = App::start(&format!("{settings}{}max_writes_per_second = 5", dataset("d"))).await;
    for name in &names {
        app.post(&format!("{name}/requests"), &[], records(0..1)).await.accepted();
    }
    app.send(records(0..400)).await;
    let report = app.processor.process(&within(60)).await.unwrap();
    assert_eq!(app.stores.keys("pending/").await.len(), 1);
    report.datasets["d"].rows.written / 5
}

#[tokio::test(start_paused = true)]
async fn time_that_other_datasets_do_not_use_is_handed_back() {
    assert!((48..=50).contains(&seconds_beside(40).await));
}

#[tokio::test(start_paused = true)]
async fn more_busy_datasets_than_slots_share_time_slices_until_all_are_done() {
    let names: Vec<_> = (0..30).map(|number| format!("e{number}")).collect();
    let capped = |name: &String| dataset(name) + "max_writes_per_second = 1\n";
    let app = App::start(&names.iter().map(capped).collect::<String>()).await;
    for (name, rows) in names.iter().zip([40, 4, 4].into_iter().cycle()) {
        app.post(&format!("{name}/requests"), &[], records(0..rows)).await.accepted();
    }
    let report = app.processor.process(&within(80)).await.unwrap();

    assert_eq!(report.rows().written, 480);
    assert!(report.datasets.values().all(|it| it.backlog == 1 && !it.unfinished), "{report:?}");
    app.assert_drained().await;
}
