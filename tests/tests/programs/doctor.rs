//! Tests of `forebay doctor`, against `dev`, and against the built functions with mocks for the
//! rest of a stack.

use std::sync::{Arc, Mutex};

use axum::{
    Json, Router,
    extract::Path,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use serde_json::{Value, json};

use crate::{harness::*, stack::outputs};

const FUNCTIONS: [&str; 3] = ["receive", "process", "retry"];

struct Stack {
    operator: Folder,
    functions: Arc<[Function; 3]>,
    account: Arc<Mutex<Account>>,
}

struct Account {
    created: jiff::Timestamp,
    subscription: &'static str,
    /// The function whose role may not write to its log.
    without_logs: Option<&'static str>,
}

impl Stack {
    async fn around(dev: &Dev) -> Self {
        let lambda = Router::new().fallback(async || StatusCode::NO_CONTENT);
        let lambda = serve(lambda).await;
        let start =
            async |name| dev.function_with(name, &[("AWS_ENDPOINT_URL_LAMBDA", &lambda)]).await;
        let functions =
            Arc::new([start("receive").await, start("process").await, start("retry").await]);
        let account = Arc::new(Mutex::new(Account {
            created: jiff::Timestamp::now(),
            subscription: "PendingConfirmation",
            without_logs: None,
        }));
        let index_of = |text: &str| {
            FUNCTIONS.iter().position(|name| text.to_lowercase().contains(name)).unwrap()
        };

        let outputs = outputs(dev);
        let logged = functions.clone();
        let invoked = functions.clone();
        let state = account.clone();
        let services = async move |headers: HeaderMap, body: String| {
            let Account { created, subscription, without_logs } = *state.lock().unwrap();
            if headers.contains_key("x-amz-target") {
                let search: Value = serde_json::from_str(&body).unwrap();
                let at = index_of(
                    search["logGroupName"]
                        .as_str()
                        .unwrap()
                        .strip_prefix("/forebay/shop/")
                        .unwrap(),
                );
                let words = search["filterPattern"].as_str().unwrap().trim_matches('"');
                let is_there = without_logs != Some(FUNCTIONS[at])
                    && logged[at].program.output().contains(words);
                json!({"events": Vec::from_iter(is_there.then(|| json!({"message": words})))})
                    .to_string()
            } else if body.contains("Action=DescribeStacks") {
                format!(
                    "<DescribeStacksResponse><DescribeStacksResult><Stacks><member><StackName>shop</StackName>\
                     <CreationTime>{created}</CreationTime><Outputs>{outputs}</Outputs></member></Stacks>\
                     </DescribeStacksResult></DescribeStacksResponse>"
                )
            } else {
                format!(
                    "<ListSubscriptionsByTopicResponse><ListSubscriptionsByTopicResult><Subscriptions><member>\
                     <SubscriptionArn>{subscription}</SubscriptionArn></member></Subscriptions>\
                     </ListSubscriptionsByTopicResult></ListSubscriptionsByTopicResponse>"
                )
            }
        };
        let invoke = async move |Path(name): Path<String>, event: String| {
            Json(invoked[index_of(&name)].invoke(serde_json::from_str(&event).unwrap()).await)
        };
        let aws = Router::new()
            .route("/", post(services))
            .route("/2015-03-31/functions/{name}/invocations", post(invoke));
        let mut operator = Folder::new();
        operator.exports = dev.stores.variables.clone();
        operator.exports.retain(|name, _| name.starts_with("AWS_"));
        operator.exports.insert("AWS_ENDPOINT_URL".into(), serve(aws).await);
        Self { operator, functions, account }
    }

    /// Runs the doctor, and returns the checks that did not pass, each as `result part: name`.
    async fn checks_not_passed(&self, status: i32) -> Vec<String> {
        let ran =
            self.operator.forebay(&format!("doctor --stack shop --json --token {TOKEN}")).await;
        let result = ran.exits(status).json();
        let checks = result["checks"].as_array().unwrap();
        assert!(checks.len() > 70, "{result}");
        let open = checks.iter().filter(|check| check["result"] != "passed");
        open.map(|check| {
            format!("{} {}: {}", check["result"], check["part"], check["name"]).replace('"', "")
        })
        .collect()
    }
}

fn with_sender() -> String {
    settings(&format!(
        "[senders.acme]\ntoken_sha256 = ['{}']\ndatasets = ['readings']",
        sha256(TOKEN)
    ))
}

#[tokio::test]
async fn a_stack_passes_once_its_schedules_have_run_and_its_alarms_reach_someone() {
    let dev = Dev::idle(&with_sender()).await;
    dev.write("a.json", readings(0..3));
    dev.json(&format!("send a.json --token {TOKEN}")).await;
    dev.json("process").await;
    let stack = Stack::around(&dev).await;
    let before = dev.stored_state().await;

    let new = [
        "skipped process: its schedule runs",
        "skipped retry: its schedule runs",
        "failed alarms: someone gets them",
    ];
    assert_eq!(stack.checks_not_passed(3).await, new);
    assert_eq!(dev.stored_state().await, before);

    *stack.account.lock().unwrap() = Account {
        created: jiff::Timestamp::UNIX_EPOCH,
        subscription: "arn:aws:sns:x",
        without_logs: Some("receive"),
    };
    stack.functions[1].tick().await;
    let old = [
        "failed receive: logs:CreateLogStream and logs:PutLogEvents",
        "failed retry: its schedule runs",
    ];
    assert_eq!(stack.checks_not_passed(3).await, old);

    stack.account.lock().unwrap().without_logs = None;
    stack.functions[2].tick().await;
    assert_eq!(stack.checks_not_passed(0).await, [""; 0]);
}

#[tokio::test]
async fn dev_passes_and_a_wrong_token_or_key_is_named() {
    let dev = Dev::idle(&settings("")).await;
    dev.forebay("doctor")
        .await
        .exits(0)
        .says("ok       api: a gzip body arrives whole")
        .says("Nothing failed");

    dev.save_settings(&with_sender());
    dev.forebay("doctor")
        .await
        .exits(0)
        .says("ok       api: it refuses a wrong token")
        .says("set FOREBAY_TOKEN");
    dev.forebay("doctor --token other").await.exits(3).says("FAILED   api: it takes your token");

    dev.save_settings(&with_sender().replace(
        "partition_key = { name = \"pk\"",
        "table = 'forebay'\nwrite = 'replace'\npartition_key = { name = \"id\"",
    ));
    dev.forebay("doctor")
        .await
        .exits(3)
        .says("FAILED   process: dynamodb:DescribeTable on forebay, and its keys");
}

#[tokio::test]
async fn a_paused_dataset_and_an_old_misplaced_file_are_faults() {
    let dev = Dev::idle(&settings("")).await;
    dev.json("pause").await;
    dev.forebay("doctor").await.exits(3).says("readings is paused");
    dev.json("resume").await;

    let now = jiff::Timestamp::now();
    let yesterday = now - jiff::SignedDuration::from_hours(24);
    dev.stores.drop_file("new.json", "{}", now).await;
    dev.stores.drop_file("readings/default/.hidden", "{}", yesterday).await;
    dev.forebay("doctor").await.exits(0);

    dev.stores.drop_file("old.json", "{}", yesterday).await;
    dev.forebay("doctor").await.exits(3).says("it is in no sender's folder");
}
