//! Tests of the functions' logs and metrics.

use std::collections::{BTreeMap, BTreeSet};

use forebay_tests::{
    mirror::{DELETES, SNAPSHOTS, catalogue, products},
    policy::TEMPLATE,
};
use serde_json::{Value, json};

use crate::harness::*;

const PRIVATE: &str = "private-detail";

/// Causes a request with written, failed and rejected rows, and two refusals. Returns the request's
/// id and the logs of `receive`, `process` and `retry`.
async fn run_with_mixed_outcomes() -> (String, [Vec<Value>; 3]) {
    let dev = Folder::new().dev("--no-schedule --fail-writes 40").await;
    let start = async |name| dev.function_with(name, &[("FOREBAY_STACK", "shop")]).await;
    let receive = start("receive").await;
    let process = start("process").await;
    let retry = start("retry").await;
    let row = |n| json!({"deviceId": format!("{PRIVATE}{n}"), "time": TIME, "note": PRIVATE});
    let bad = json!({"deviceId": "a", "time": TIME, "score": PRIVATE});

    let id = receive.post(Value::from_iter((0..60).map(row).chain([bad])).to_string()).await;
    let unreadable = post_event("application/json", format!("[{{\"{PRIVATE}\": {PRIVATE}"));
    receive.call(unreadable).await.refused(400, "invalid_json");
    let mut unknown_sender = event("receive.json");
    unknown_sender["headers"]["authorization"] = format!("Bearer {PRIVATE}").into();
    receive.call(unknown_sender).await.refused(401, "invalid_token");
    process.tick().await;
    retry.tick().await;
    (id, [receive.log(), process.log(), retry.log()])
}

#[tokio::test]
async fn logs_are_json_lines_with_the_request_id_and_no_token_or_record() {
    let (id, logs) = run_with_mixed_outcomes().await;

    let refusals = logs[0].iter().filter(|line| line["message"] == "refused");
    let named = Value::from_iter(refusals.map(|line| json!([line["dataset"], line["sender"]])));
    assert_eq!(named, json!([["readings", "default"], ["readings", null]]));
    for log in logs {
        assert!(log.iter().any(|line| line["requestId"] == id), "{log:#?}");
        let text = Value::from(log).to_string();
        for secret in [PRIVATE, TOKEN, &sha256(TOKEN)] {
            assert!(!text.contains(secret), "{secret} is in {text}");
        }
    }
}

#[tokio::test]
async fn an_event_that_cannot_be_read_is_not_quoted_in_the_log() {
    let dev = Dev::idle(&settings("")).await;
    let receive = dev.function("receive").await;
    let mut unreadable = post_event("application/json", PRIVATE);
    unreadable["requestContext"] = PRIVATE.into();

    let (outcome, _) = receive.try_invoke(unreadable, std::time::Duration::from_secs(29)).await;

    assert_eq!(outcome, "error");
    let text = Value::from(receive.log()).to_string();
    assert!(!text.contains(PRIVATE) && !text.contains(TOKEN), "{text}");
    receive.post(readings(0..1)).await;
}

/// Returns the names of the template's metrics in the `Forebay` namespace, and asserts that `Stack`
/// is the only dimension of each.
fn metrics_in_the_template() -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for resource in TEMPLATE["Resources"].as_mapping().unwrap().values() {
        let properties = &resource["Properties"];
        if properties["Namespace"] == "Forebay" {
            assert_eq!(properties["Dimensions"][0]["Name"], "Stack");
            assert!(properties["Dimensions"][1].is_null());
            names.insert(properties["MetricName"].as_str().unwrap().into());
        }
    }
    assert!(!names.is_empty());
    let body =
        TEMPLATE["Resources"]["StackDashboard"]["Properties"]["DashboardBody"].as_str().unwrap();
    let dashboard: Value = serde_json::from_str(body).unwrap();
    let widgets = dashboard["widgets"].as_array().unwrap().iter();
    let metrics = widgets.filter_map(|widget| widget["properties"]["metrics"].as_array()).flatten();
    for metric in metrics.filter(|metric| metric[0] == "Forebay") {
        assert_eq!(metric.as_array().unwrap()[2..], ["Stack", "${AWS::StackName}"]);
        names.insert(metric[1].as_str().unwrap().into());
    }
    names
}

#[tokio::test]
async fn the_functions_emit_exactly_the_metrics_that_alarms_and_the_dashboard_name() {
    let mut sums = sums_of_metrics(&run_with_mixed_outcomes().await.1);
    assert!(
        TEMPLATE["Globals"]["Function"]["Environment"]["Variables"]["FOREBAY_STACK"]
            == "AWS::StackName"
    );
    let counted = ["ProcessRuns", "RetryRuns", "Backlog", "RowsRejected", "RequestsRefused"];
    assert_eq!(counted.map(|name| sums[name]), [1, 1, 1, 1, 2]);
    assert_eq!(sums["RowsWritten"] + sums["RowsAwaitingRetry"], 60);

    let mirrored = sums_of_metrics(&[run_snapshots().await]);
    for (name, sum) in [("RowsDeleted", 1), ("RowsUnchanged", 3), ("ItemsRemoved", 1)] {
        assert_eq!((sums.insert(name.into(), 0), mirrored[name]), (None, sum), "{name}");
    }
    assert_eq!((sums["RowsToLookAt"], mirrored.get("RowsToLookAt")), (1, None));
    for name in ["DatasetsSilent", "NoticesFailed"] {
        assert_eq!(sums.insert(name.into(), mirrored[name]), None, "{name}");
    }
    assert_eq!(sums.into_keys().collect::<BTreeSet<_>>(), metrics_in_the_template());
}

/// Processes two snapshots, and returns the log of `process`. There is also a rejected row that
/// must not raise the alarm, a silent dataset, and a bus that accepts no events.
async fn run_snapshots() -> Vec<Value> {
    let settings = catalogue("replace", &format!("{DELETES}{SNAPSHOTS}alarm_on_rejected = false"));
    let dev = Dev::idle(&format!("{settings}{QUIET}")).await;
    dev.make_overdue().await;
    let variables = [("FOREBAY_STACK", "shop"), ("FOREBAY_EVENT_BUS", "none")];
    let process = dev.function_with("process", &variables).await;
    for words in ["a=1 b=1 c=1 d=x e=1 f=1", "a=1 -b e=1 f=1"] {
        dev.write("file.json", products(words));
        dev.json("send file.json --dataset d --snapshot --param rev=1").await;
        process.tick().await;
    }
    process.log()
}

fn sums_of_metrics(logs: &[Vec<Value>]) -> BTreeMap<String, u64> {
    let mut sums = BTreeMap::<String, u64>::new();
    for line in logs.iter().flatten().filter(|line| line["_aws"].is_object()) {
        let directive = &line["_aws"]["CloudWatchMetrics"][0];
        assert!(line["_aws"]["Timestamp"].is_u64());
        assert_eq!(directive["Namespace"], "Forebay");
        assert_eq!(directive["Dimensions"], json!([["Stack"]]));
        assert_eq!(line["Stack"], "shop");
        for metric in directive["Metrics"].as_array().unwrap() {
            let name = metric["Name"].as_str().unwrap();
            *sums.entry(name.into()).or_default() += line[name].as_u64().unwrap();
        }
    }
    sums
}
