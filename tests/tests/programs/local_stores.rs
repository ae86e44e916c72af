//! Tests of what `forebay dev` reports about its stores without being asked.

use std::process::Command;

use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn dev_names_each_table_that_it_creates_once() {
    let dev = Dev::idle(&settings("")).await;
    assert!(dev.output().contains("Created the local table forebay-state "), "{}", dev.output());

    dev.save_settings(
        "[datasets.readings]\ntable = \"Tpyo\"\nwrite = \"replace\"\n\
         partition_key = { name = \"device\", value = \"{deviceId}\" }",
    );
    dev.post(readings(0..1)).await;
    assert!(dev.output().contains("Created the local table Tpyo (device)"), "{}", dev.output());
    assert_eq!(dev.output().matches("Created").count(), 3);

    let dev = dev.kill().dev("--no-schedule").await;
    assert!(!dev.output().contains("Created"), "{}", dev.output());
}

/// A limit on the size of its files stands in for a full disk.
#[tokio::test]
async fn dev_says_when_a_store_cannot_write() {
    let folder = Folder::new();
    let forebay = command("forebay", &folder.path(""));
    let mut limited = Command::new("sh");
    limited.env_clear().envs(forebay.get_envs().map(|(name, value)| (name, value.unwrap())));
    limited.current_dir(folder.path("")).arg("-c");
    limited.arg(r#"trap '' XFSZ; ulimit -f 2000; exec "$0" dev --port 0 --no-schedule"#);
    let program = Program::start(limited.arg(forebay.get_program()));
    wait_for("forebay dev to start", async || {
        program.assert_running();
        program.output().contains("http://127.0.0.1:").then_some(())
    })
    .await;
    let rows = |count| {
        let row = |device| json!({"deviceId": device, "time": TIME, "note": "x".repeat(100_000)});
        serde_json::Value::from_iter((0..count).map(|device| row(format!("d{device}")))).to_string()
    };

    folder.write("large.json", rows(30));
    folder.forebay("send large.json").await.exits(1);
    let said = program.output();
    assert_eq!(said.matches("The local S3 cannot use .forebay").count(), 1, "{said}");
    assert!(said.contains("disk"), "{said}");

    // This payload is small enough to store, but its items are too large for the table's file.
    folder.write("small.json.gz", forebay_tests::gzip(rows(30).as_bytes()));
    folder.json("send small.json.gz").await;
    folder.forebay("process").await;
    let said = program.output();
    assert!(said.contains("The local DynamoDB cannot use .forebay"), "{said}");
}
