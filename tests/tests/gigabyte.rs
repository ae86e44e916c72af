//! Tests the largest upload beside 200 busy datasets, in simulated time. The test has a process to
//! itself, so that no other test adds to its peak memory. It runs only on Linux.

use std::{fs, io::Write, time::Duration};

use forebay_core::UPLOAD_BYTES;
use forebay_tests::{
    App, DATASET,
    faults::{Fault, Store},
    records,
};
use tokio::time::{Instant, sleep};

const BUSY_DATASETS: usize = 200;
const LINE_BYTES: usize = 8192;

fn peak_megabytes() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1024
}

#[tokio::test(start_paused = true)]
#[ignore = "takes minutes and 4 GB; run it in the soak profile"]
async fn an_upload_of_a_gibibyte_finishes_beside_200_busy_datasets() {
    let dataset = |name: &str| {
        DATASET.replace(".d]", &format!(".{name}]")).replace("{id}", &format!("{name}#{{id}}"))
    };
    let names: Vec<_> = (0..BUSY_DATASETS).map(|number| format!("e{number}")).collect();
    // The cap keeps these datasets busy until the test ends.
    let busy: String =
        names.iter().map(|name| dataset(name) + "max_writes_per_second = 1\n").collect();
    let folder = tempfile::tempdir().unwrap();
    let app =
        App::on_disk(folder.path(), &(busy + &dataset("d") + "unknown_fields = 'drop'")).await;
    for (name, first) in
        names.iter().flat_map(|name| (0..10).map(move |request| (name, request * 60)))
    {
        app.post(&format!("{name}/requests"), &[], records(first..first + 60)).await.accepted();
    }
    let rows = UPLOAD_BYTES as usize / LINE_BYTES;
    let mut body = Vec::with_capacity(UPLOAD_BYTES as usize);
    let padding = "x".repeat(LINE_BYTES - 32);
    for row in 0..rows {
        writeln!(body, r#"{{"id":"{row:06}","ts":1,"pad":"{padding}"}}"#).unwrap();
    }
    assert_eq!(body.len() as u64, UPLOAD_BYTES);
    let id = app.upload("application/x-ndjson", body).await;

    app.faults.set(|call| match call.store {
        Store::Bucket => Fault::Slow(Duration::from_millis(150)),
        _ => Fault::None,
    });
    let (began, mut runs, mut ranges) = (Instant::now(), 0, 0);
    // This resets the peak memory, which building the upload has raised.
    fs::write("/proc/self/clear_refs", "5").unwrap();
    let before = peak_megabytes();
    let until_done = async {
        while app.receipt(&id).await["status"] != "completed" {
            let report = app.process().await;
            let fed = names.iter().filter(|name| {
                report.datasets[*name].rows.written > 0 && report.datasets[*name].unfinished
            });
            runs += 1;
            assert!(fed.count() == BUSY_DATASETS && runs < 30, "run {runs}");
        }
    };
    let forget_calls = async {
        loop {
            sleep(Duration::from_millis(200)).await;
            let calls = app.faults.take_calls();
            ranges += calls
                .iter()
                .filter(|call| call.operation == "GetObject" && call.keys[0].contains(&id))
                .count();
        }
    };
    tokio::select! { () = until_done => {}, () = forget_calls => {} }

    let peak = peak_megabytes();
    println!(
        "1 GiB in {runs} runs and {:?}, by {ranges} GETs; {before} MB before, and {peak} MB at the peak",
        began.elapsed()
    );
    assert_eq!(app.summary(&id).await, format!("completed: {rows} written"));
    assert!(ranges < 2 * 512 + 15 * runs, "each pass reads it once");
    assert!(peak - before < 64);
}
