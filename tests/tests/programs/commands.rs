//! Tests of the command line as a whole, and of the commands that set up, inspect, process and
//! pause.

use serde_json::{Value, json};

use crate::harness::*;

#[tokio::test]
async fn every_command_has_help_with_an_example_of_its_own_flags() {
    let folder = Folder::new();
    let help = folder.forebay("--help").await.exits(0).says("Exit status").stdout;
    let listed = help.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap().lines();
    let commands: Vec<_> = listed
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next().filter(|name| *name != "help"))
        .collect();
    assert_eq!(
        commands.join(" "),
        "load dev init check package doctor token sender send diff status console requests rows explain process retry redrive discard \
         replay undo cancel erase reset notify pause resume"
    );

    let of_sender = ["add", "update", "rotate", "revoke", "pause", "resume", "list", "link"];
    let others = commands.into_iter().filter(|name| *name != "sender").map(String::from);
    for command in others.chain(of_sender.map(|name| format!("sender {name}"))) {
        let help =
            folder.forebay(&format!("{command} --help")).await.exits(0).says("--json").stdout;
        let (options, example) = help.split_once(&format!("Example: forebay {command}")).unwrap();
        for flag in example.split_whitespace().filter(|word| word.starts_with("--")) {
            assert!(options.contains(flag), "{command} has no {flag}");
        }
    }
}

#[tokio::test]
async fn wrong_usage_exits_with_2() {
    let folder = Folder::new();
    for arguments in [
        "",
        "proces",
        "send",
        "status not-an-id",
        "requests --since yesterday",
        "requests --status done",
        "redrive --code wrong_typo",
        "dev --fail-writes 101",
    ] {
        assert_eq!(folder.forebay(arguments).await.exits(2).stdout, "");
    }
}

#[tokio::test]
async fn without_a_deployment_a_command_fails_and_says_how_to_name_one() {
    let folder = Folder::new();
    for command in "status requests process retry redrive discard replay pause resume".split(' ') {
        let ran = folder.forebay(&format!("{command} --json")).await.exits(1);
        assert!(ran.json()["error"].as_str().unwrap().contains("--stack NAME"));
    }
}

#[tokio::test]
async fn init_writes_valid_settings_and_never_overwrites() {
    let folder = Folder::new();
    folder.forebay("check").await.exits(1).says("config/forebay.toml");

    assert_eq!(folder.json("init --dry-run").await["dryRun"], true);
    assert!(!folder.path("config").exists());
    folder.forebay("init").await.exits(0).says("Wrote config/forebay.toml");
    assert_eq!(folder.json("check").await["datasets"], json!(["readings"]));

    folder.save_settings("mine");
    folder.forebay("init").await.exits(1).says("exists already");
    assert_eq!(std::fs::read(folder.path("config/forebay.toml")).unwrap(), b"mine");
    folder.forebay("init --config other.toml").await.exits(0);
}

#[tokio::test]
async fn check_names_the_line_of_a_mistake() {
    let folder = Folder::new();
    folder.write("other.toml", settings(r#"score = { type = "float" }"#));

    folder.forebay("check --config other.toml").await.exits(1).says("other.toml:6").says("number");
}

#[tokio::test]
async fn token_gives_a_new_token_and_its_hash() {
    let folder = Folder::new();
    let first = folder.json("token").await;
    let second = folder.json("token").await;

    assert_eq!(first["sha256"], sha256(first["token"].as_str().unwrap()));
    assert_ne!(first["token"], second["token"]);
}

#[tokio::test]
async fn status_shows_the_backlog_the_errors_and_a_receipt() {
    let dev = Dev::idle(&settings(DATE_SCORE)).await;
    let id = dev.function("receive").await.post(readings(0..3)).await;
    dev.json("process").await;
    let waiting = dev.post(readings(3..4)).await;

    let overview = &dev.json("status").await["datasets"][0];

    assert_eq!([&overview["backlog"], &overview["rejected"], &overview["retrying"]], [1, 3, 0]);
    let code = overview["codes"].as_object().unwrap().keys().next().unwrap();
    dev.forebay("status").await.exits(0).says("running").says(&format!("{code} (3)"));
    dev.forebay(&format!("status {id}")).await.exits(0).says("completed_with_errors").says(code);
    assert_eq!(dev.json(&format!("status {waiting}")).await, dev.receipt(&waiting).await);
    let unknown = "status 019ca90e-2f01-7a3c-8d21-6f0b5c1e9a47";
    dev.forebay(unknown).await.exits(1).says("there is no request");
    dev.forebay("status --dataset other").await.exits(1).says("the settings have readings");
}

#[tokio::test]
async fn requests_are_listed_newest_first_and_can_be_narrowed() {
    let dev = Dev::idle(&settings("")).await;
    dev.forebay("requests").await.exits(0).says("No requests.");
    let good = dev.post(readings(0..1)).await;
    dev.json("process").await;
    let bad = dev.post(format!(r#"[{{"time":"{TIME}"}}]"#)).await;
    dev.json("process").await;
    let waiting = dev.post(readings(1..2)).await;
    let listed = async |flags: &str| -> Value {
        let answer = dev.json(&format!("requests {flags}")).await;
        answer["requests"].as_array().unwrap().iter().map(|it| it["requestId"].clone()).collect()
    };

    assert_eq!(listed("--since 2h --dataset readings").await, json!([waiting, bad, good]));
    assert_eq!(listed("--limit 1").await, json!([waiting]));
    assert_eq!(listed("--status completed").await, json!([good]));
    assert_eq!(listed("--code missing_field").await, json!([bad]));
    assert_eq!(listed(&format!("--request {good}")).await, json!([good]));
    assert_eq!(listed("--since 2999-01-01").await, json!([]));
}

#[tokio::test]
async fn a_deployment_is_found_by_its_folder_or_by_its_variables() {
    let dev = Dev::idle(&settings("")).await;
    dev.post(readings(0..1)).await;
    let mut elsewhere = Folder::new();

    let by_folder =
        elsewhere.json(&format!("status --data {}", dev.path(".forebay").display())).await;
    elsewhere.exports = dev.stores.variables.clone();
    let by_variables = elsewhere.json("status").await;

    assert_eq!([by_folder, by_variables].map(|it| it["datasets"][0]["backlog"].clone()), [1, 1]);
}

#[tokio::test]
async fn process_writes_only_the_selected_request() {
    let dev = Dev::idle(&settings("")).await;
    dev.forebay("process").await.exits(0).says("Nothing to do.");
    let left = dev.post(readings(0..2)).await;
    let chosen = dev.post(readings(2..5)).await;

    let report = dev.json(&format!("process --request {chosen}")).await;

    assert_eq!(report["datasets"]["readings"]["rows"]["written"], 3);
    assert_eq!(dev.receipt(&left).await["status"], "pending");
}

#[tokio::test]
async fn a_pause_holds_writes_while_requests_are_accepted() {
    let dev = Dev::idle(&settings("")).await;
    dev.forebay("pause --dataset readings").await.exits(0).says("readings: paused");
    let id = dev.post(readings(0..3)).await;

    assert_eq!(dev.function("process").await.tick().await["paused"], true);
    dev.forebay("process").await.exits(3).says("forebay resume");
    assert_eq!(dev.json("resume --dry-run").await["dryRun"], true);
    assert_eq!(dev.json("status").await["datasets"][0]["paused"], true);
    assert_eq!(dev.item_count().await, 0);

    assert_eq!(dev.json("resume").await["paused"], false);
    dev.json("process").await;
    assert_eq!(dev.receipt(&id).await["status"], "completed");
}
