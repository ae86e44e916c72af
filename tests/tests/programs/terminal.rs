//! Tests that nothing which is printed or logged can control a terminal, or reorder its text.

use serde_json::json;

use crate::harness::*;

const CONTROLS: &str =
    "\u{7f}\u{85}\u{9b}\u{61c}\u{200e}\u{200f}\u{2028}\u{2029}\u{202a}\u{202e}\u{2066}\u{2069}";

#[track_caller]
fn assert_escaped(printed: &str) {
    assert!(!printed.contains(|character| CONTROLS.contains(character)), "{printed:?}");
    assert!(printed.contains("202e"), "{printed:?}");
}

#[tokio::test]
async fn a_record_is_shown_escaped_and_its_json_keeps_its_value() {
    let dev = Dev::idle(&settings("")).await;
    let note = format!("שלום\\{CONTROLS}");
    dev.write("a.json", json!({"deviceId": "a", "time": TIME, "note": note}).to_string());

    assert_escaped(&dev.forebay("send a.json --dry-run").await.exits(0).says("שלום").stdout);
    let ran = dev.forebay("send a.json --dry-run --json").await.exits(0);
    assert_escaped(&ran.stdout);
    assert_eq!(ran.json()["items"][0]["note"], note);
}

#[tokio::test]
async fn errors_and_wrong_usage_are_shown_escaped() {
    let folder = Folder::new();

    let ran = folder.forebay("check --json --config a\u{202e}\u{9b}").await.exits(1);
    assert_escaped(&ran.stdout);
    assert_escaped(&ran.stderr);
    assert_escaped(&folder.forebay("status a\u{202e}\u{9b}").await.exits(2).stderr);
}

#[tokio::test]
async fn a_functions_logs_and_metrics_are_escaped() {
    let dev = Dev::idle(&settings("")).await;

    let broken = dev.function_with("process", &[("FOREBAY_CONFIG", CONTROLS)]).await;
    assert_escaped(&broken.fails_to_start().await);

    let process = dev.function_with("process", &[("FOREBAY_STACK", CONTROLS)]).await;
    process.tick().await;
    assert_escaped(&process.program.output());
    assert_eq!(process.log()[0]["Stack"], CONTROLS);
}
