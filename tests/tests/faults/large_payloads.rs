//! Tests that a large payload is fetched ahead, and resumed where the last run stopped.

use std::time::Duration;

use forebay_tests::{
    App, DATASET,
    faults::{Call, Fault},
    gzip, records,
};
use tokio::time::Instant;

use crate::{dataset, within};

const RANGE_BYTES: usize = 2 << 20;
const DROPS_PADDING: &str = "unknown_fields = 'drop'\nfields.n = { type = 'number' }\n";

/// Returns enough JSON lines of 64 KiB to fill `ranges` ranges. The lines do not compress to less
/// than half of their size.
fn lines(ranges: usize) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let padding: String = std::iter::repeat_with(|| random.alphanumeric()).take(65_500).collect();
    (0..ranges * 32)
        .map(|n| format!("{{\"id\":{n},\"ts\":1,\"n\":{n},\"pad\":\"{padding}\"}}\n"))
        .collect()
}

fn slow_gets(millis: u64) -> impl FnMut(&Call) -> Fault {
    move |call| match call.operation.as_str() {
        "GetObject" => Fault::Slow(Duration::from_millis(millis)),
        _ => Fault::None,
    }
}

async fn assert_every_row_is_in_its_place(app: &App, id: &str, rows: usize) {
    assert_eq!(app.summary(id).await, format!("completed: {rows} written"));
    let items = app.stores.scan("forebay").await;
    for item in items.iter().filter(|item| item.contains_key("_forebay_d")) {
        let tag = item["_forebay_d"].as_s().unwrap();
        let n = item["n"].as_n().unwrap();
        assert!(tag.ends_with(&format!("#{n:0>9}#0")), "{item:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn ranges_are_fetched_ahead() {
    let app = App::start(&format!("{DATASET}{DROPS_PADDING}")).await;
    let id = app.upload("application/x-ndjson", lines(10)).await;
    app.faults.set(slow_gets(1000));
    let began = Instant::now();
    app.process().await;

    assert!(
        began.elapsed() < Duration::from_secs(8),
        "one by one they take 19 s: {:?}",
        began.elapsed()
    );
    assert_every_row_is_in_its_place(&app, &id, 320).await;
}

#[tokio::test(start_paused = true)]
async fn runs_that_are_too_short_for_a_pass_finish_a_payload_between_them() {
    let app = App::start(&format!("{DATASET}{DROPS_PADDING}")).await;
    let body = lines(16);
    assert!(body.len() > 15 * RANGE_BYTES);
    let id = app.upload("application/x-ndjson", body).await;
    app.faults.set(slow_gets(1000));

    // Each run has time to fetch the first range, and then one more set of concurrent ranges.
    let mut runs = 0;
    while app.receipt(&id).await["status"] != "completed" {
        assert_eq!(
            app.processor.process(&within(4)).await.unwrap().datasets["d"].problems,
            [""; 0]
        );
        runs += 1;
        assert!(runs <= 10, "{}", app.receipt(&id).await);
    }
    assert!(runs >= 5);
    assert_every_row_is_in_its_place(&app, &id, 512).await;
}

#[tokio::test(start_paused = true)]
async fn a_gzip_payload_keeps_its_slot_among_busy_datasets_until_it_has_made_progress() {
    let names: Vec<_> = (0..60).map(|number| format!("e{number}")).collect();
    let capped = |name: &String| dataset(name) + "max_writes_per_second = 1\n";
    let app =
        App::start(&(names.iter().map(capped).collect::<String>() + &dataset("d") + DROPS_PADDING))
            .await;
    for name in &names {
        app.post(&format!("{name}/requests"), &[], records(0..100)).await.accepted();
    }
    let id = app.upload("application/x-ndjson", gzip(lines(2).as_bytes())).await;
    let (key, mut slow) = (id.clone(), slow_gets(2500));
    app.faults.set(move |call| {
        if call.keys.iter().any(|it| it.contains(&key)) { slow(call) } else { Fault::None }
    });

    // The dataset's time slice is under 4 s, and in some runs it is one of the last to start.
    for _ in 0..12 {
        if app.receipt(&id).await["status"] != "completed" {
            app.processor.process(&within(24)).await.unwrap();
        }
    }
    assert_every_row_is_in_its_place(&app, &id, 64).await;
}
