//! Tests of `--stack`, against mocks of CloudFormation and Lambda that invoke the real `process`.

use std::sync::Arc;

use axum::{Json, Router, http::StatusCode, routing::post};
use bytes::Bytes;
use forebay_tests::policy::TEMPLATE;

use crate::harness::*;

const NO_SUCH_STACK: &str = "<ErrorResponse><Error><Code>ValidationError</Code>\
    <Message>Stack does not exist</Message></Error></ErrorResponse>";

/// Returns the template's outputs as XML, with values that make `dev` stand in for the stack.
pub fn outputs(dev: &Dev) -> String {
    let variables = &dev.stores.variables;
    let outputs = TEMPLATE["Outputs"].as_mapping().unwrap().iter();
    let outputs =
        outputs.filter(|(_, output)| output["Condition"] != "HasEventBus").map(|(key, output)| {
            let value = match output["Value"].as_str().unwrap() {
                "Bucket" => &variables["FOREBAY_BUCKET"],
                "DataTable" => &variables["FOREBAY_TABLE"],
                "StateTable" => &variables["FOREBAY_STATE_TABLE"],
                "ArchiveDays" | "ReceiptDays" => "30",
                url if url.contains("${Api}") => &dev.url,
                resource => resource,
            };
            let key = key.as_str().unwrap();
            format!(
                "<member><OutputKey>{key}</OutputKey><OutputValue>{value}</OutputValue></member>"
            )
        });
    outputs.collect()
}

/// Returns the folder of an operator whose stack `shop` leads to `dev`. The stacks `older` and `newer` do
/// too, as other releases, and `other` has no outputs.
async fn operator(dev: &Dev) -> Folder {
    let outputs = outputs(dev);
    let process = Arc::new(dev.function("process").await);
    let describe = async move |form: String| {
        let outputs = match form.split('&').find_map(|pair| pair.strip_prefix("StackName=")) {
            Some("shop") => outputs.clone(),
            Some("older") => outputs.replace("ForebayVersion", "Unknown"),
            Some("newer") => {
                outputs.replace(&format!(">{}<", env!("CARGO_PKG_VERSION")), ">9.0.0<")
            }
            Some("other") => String::new(),
            _ => return Err((StatusCode::BAD_REQUEST, NO_SUCH_STACK)),
        };
        Ok(format!(
            "<DescribeStacksResponse><DescribeStacksResult><Stacks><member><Outputs>{outputs}\
             </Outputs></member></Stacks></DescribeStacksResult></DescribeStacksResponse>"
        ))
    };
    let invoke = async move |event: Bytes| {
        Json(process.invoke(serde_json::from_slice(&event).unwrap()).await)
    };
    let aws = Router::new()
        .route("/", post(describe))
        .route("/2015-03-31/functions/ProcessFunction/invocations", post(invoke));

    let mut folder = Folder::new();
    folder.exports = dev.stores.variables.clone();
    folder.exports.retain(|name, _| name.starts_with("AWS_"));
    folder.exports.insert("AWS_ENDPOINT_URL".into(), serve(aws).await);
    folder
}

#[tokio::test]
async fn commands_find_a_stack_by_its_outputs_and_use_its_deployed_settings() {
    let dev = Dev::idle(&settings(NUMBER_SCORE)).await;
    let operator = operator(&dev).await;
    operator.save_settings(&settings(DATE_SCORE));
    operator.write("a.json", readings(0..3));

    let sent = operator.json("send a.json --stack shop").await;
    assert_eq!(operator.json("status --stack shop").await["datasets"][0]["backlog"], 1);
    operator.json("process --stack shop").await;

    let id = sent["requestId"].as_str().unwrap();
    assert_eq!(operator.json(&format!("status {id} --stack shop")).await["status"], "completed");
    assert_eq!(dev.item_count().await, 3);
    assert_eq!(dev.stores.archived().await.len(), 1);
}

#[tokio::test]
async fn a_stack_that_is_missing_or_not_forebays_is_named_as_such() {
    let dev = Dev::idle(&settings("")).await;
    let operator = operator(&dev).await;

    operator.forebay("status --stack gone").await.exits(1).says("Stack does not exist");
    operator.forebay("status --stack other").await.exits(1).says("has no output ApiUrl");
}

#[tokio::test]
async fn check_compares_the_local_settings_with_the_stacks_tables() {
    let dev = Dev::idle(&settings("")).await;
    let operator = operator(&dev).await;
    dev.stores.create_table("Shared", &[("deviceKey".into(), false)]).await;
    let on_table = |table: &str, key: &str| {
        operator.save_settings(&format!(
            "[datasets.readings]\ntable = \"{table}\"\nwrite = \"replace\"\n\
             partition_key = {{ name = \"{key}\", value = \"{{id}}\" }}"
        ));
    };

    on_table("Shared", "deviceKey");
    assert_eq!(operator.json("check --stack shop --accept readings").await["tablesChecked"], true);
    on_table("Shared", "pk");
    operator.forebay("check --stack shop").await.exits(1).says("readings: ").says("deviceKey");
    on_table("Absent", "pk");
    operator.forebay("check --stack shop").await.exits(1).says("ResourceNotFound");
}

#[tokio::test]
async fn check_fails_on_a_change_that_strands_items_or_blocks_rows_unless_it_is_accepted() {
    let deployed = settings("").replacen('\n', "\nversion = 'updated'\n", 1);
    let dev = Dev::idle(&deployed).await;
    let operator = operator(&dev).await;

    for (from, to, words) in [
        ("DEVICE#", "D#", "the key `pk` changes"),
        ("version = 'updated'", "", "`version` is removed"),
        ("readings", "measurements", "the dataset is renamed to `measurements`"),
    ] {
        operator.save_settings(&deployed.replace(from, to));
        let ran = operator.forebay("check --stack shop --accept other").await.exits(1);
        ran.says(&format!("BREAKING readings: {words}")).says("--accept readings");
        let result = operator.forebay("check --stack shop --json").await.exits(1).json();
        assert!(result["valid"] == false && result["changes"][0]["isBreaking"] == true, "{result}");
        operator
            .forebay("check --stack shop --accept readings")
            .await
            .exits(0)
            .says("accepted readings");
    }

    operator.save_settings(&format!("{deployed}{NUMBER_SCORE}"));
    operator
        .forebay("check --stack shop")
        .await
        .exits(0)
        .says("readings: the field `score` is added");
    operator.save_settings(&deployed);
    operator.forebay("check --stack shop").await.exits(0).says("No change from shop");
}

#[tokio::test]
async fn an_older_stack_is_read_and_paused_but_not_repaired() {
    let dev = Dev::idle(&settings("")).await;
    let operator = operator(&dev).await;
    operator.save_settings(&settings(""));
    let id = dev.post(readings(0..3)).await;

    let before = dev.stored_state().await;
    let repairs =
        ["process", "retry", "replay", "redrive", "reset deviceId=a time=b"].map(String::from);
    for repair in repairs.into_iter().chain(
        ["cancel --request", "erase --request", "undo"].map(|name| format!("{name} {id} --yes")),
    ) {
        let ran = operator.forebay(&format!("{repair} --stack older")).await;
        ran.exits(1).says("runs Forebay 0.2.0 or earlier").says("upgrade the stack");
    }
    let console = operator.in_background("console --stack older --port 0");
    wait_for("the warning", async || console.output().contains("is read-only").then_some(())).await;
    assert_eq!(dev.stored_state().await, before);

    for command in ["check", "requests", "pause"] {
        operator.json(&format!("{command} --stack older")).await;
    }
    assert_eq!(operator.json("status --stack older").await["datasets"][0]["paused"], true);
}

#[tokio::test]
async fn a_newer_stack_takes_rows_and_otherwise_asks_for_a_newer_command() {
    let dev = Dev::idle(&settings("")).await;
    let operator = operator(&dev).await;
    operator.save_settings(&settings(""));
    operator.write("a.json", readings(0..3));

    operator.json("send a.json --dataset readings --stack newer").await;
    for command in ["status", "check", "pause", "process"] {
        let ran = operator.forebay(&format!("{command} --stack newer")).await;
        ran.exits(1).says("upgrade the command to 9.0.0");
    }
}

/// Returns the folder of an operator whose credentials come from this shell script.
async fn operator_signing_in_by(dev: &Dev, script: &str) -> Folder {
    let mut operator = operator(dev).await;
    operator.exports.retain(|name, _| !name.contains("ACCESS_KEY"));
    operator.write(".aws/config", "[default]\ncredential_process = sh sign-in\n");
    operator.write("sign-in", script);
    operator
}

#[tokio::test]
async fn a_command_signs_in_once_even_if_that_outlasts_a_calls_time_out() {
    let dev = Dev::idle(&settings("")).await;
    let keys = serde_json::json!({
        "Version": 1,
        "AccessKeyId": forebay_local::ACCESS_KEY,
        "SecretAccessKey": forebay_local::SECRET_KEY,
    });
    let script = format!("echo asked >> sign-ins; sleep 4; echo '{keys}'");
    let operator = operator_signing_in_by(&dev, &script).await;

    operator.json("pause --stack shop").await;

    assert_eq!(std::fs::read_to_string(operator.path("sign-ins")).unwrap(), "asked\n");
    assert_eq!(dev.json("status").await["datasets"][0]["paused"], true);
}

#[tokio::test]
async fn a_failed_sign_in_gives_its_cause_and_the_remedy() {
    let dev = Dev::idle(&settings("")).await;
    let operator = operator_signing_in_by(&dev, "echo the session is over >&2; exit 1").await;

    let ran = operator.forebay("status --stack shop").await;

    ran.exits(1).says("the session is over").says("`aws login`");
}

/// A `forebay console` that has admitted its client.
struct OpenConsole {
    _program: Program,
    client: reqwest::Client,
    base: String,
    cookie: String,
}

impl OpenConsole {
    async fn start(operator: &Folder, flags: &str) -> Self {
        let program =
            operator.in_background(&format!("console --stack shop --port 0 --json {flags}"));
        let printed = async || serde_json::from_str::<serde_json::Value>(&program.output()).ok();
        let entry_url =
            on_loopback(wait_for("the console", printed).await["url"].as_str().unwrap());
        let client = reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false);
        let client = client.redirect(reqwest::redirect::Policy::none()).build().unwrap();
        let admitted = client.get(&entry_url).send().await.unwrap();
        let cookie =
            admitted.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().into();
        Self {
            _program: program,
            client,
            base: entry_url.split("/console").next().unwrap().into(),
            cookie,
        }
    }

    async fn page(&self, path: &str) -> String {
        let reply = self
            .client
            .get(format!("{}{path}", self.base))
            .header("cookie", &self.cookie)
            .send()
            .await
            .unwrap();
        assert_eq!(reply.status(), 200, "{path}");
        reply.text().await.unwrap()
    }

    async fn post(&self, path: &str, form: String) -> reqwest::Response {
        let post = self.client.post(format!("{}{path}", self.base)).header("cookie", &self.cookie);
        post.header("origin", &self.base).body(form).send().await.unwrap()
    }
}

#[tokio::test]
async fn the_console_shows_and_repairs_a_stack_unless_it_is_read_only() {
    const DATASET: &str = "/console/datasets/readings";
    let dev = Dev::idle(&settings(NUMBER_SCORE)).await;
    let operator = operator(&dev).await;
    let read_only = OpenConsole::start(&operator, "--read-only").await;
    assert!(read_only.page("/console").await.contains("--dataset readings --stack shop"));
    let id = dev.post(readings(0..3)).await;
    dev.json("process").await;
    let (repairs, undo) = (format!("{DATASET}/repairs"), format!("repair=Undo&request={id}"));

    let before = dev.stored_state().await;
    for route in ["", "/errors", "/items", "/key", "/try", &format!("/requests/{id}")] {
        assert!(
            !read_only.page(&format!("{DATASET}{route}")).await.contains("/repairs"),
            "{route}"
        );
    }
    assert!(read_only.page(DATASET).await.contains("3 written"));
    assert_eq!(read_only.post(&repairs, undo.clone()).await.status(), 403);
    assert_eq!(dev.stored_state().await, before);

    let console = OpenConsole::start(&operator, "").await;
    let job = console.post(&repairs, undo).await.headers()["location"].to_str().unwrap().to_owned();
    wait_for("the preview", async || {
        console.page(&job).await.contains("and delete 3").then_some(())
    })
    .await;
    console.post(&job, String::new()).await;
    wait_for("the undo", async || (dev.item_count().await == 0).then_some(())).await;
}
