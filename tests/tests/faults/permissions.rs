//! Tests that every grant in the template is used. The fault layer checks in every test that no
//! grant is missing.

use forebay_core::FunctionRole;
use forebay_tests::{
    App, DATASET, enveloped,
    faults::{Actor, Fault, Store},
    policy::{GRANTS, covers, needs},
    records,
    vendors::Vendor,
};

use crate::{wait, within};

pub const SETTINGS: &str = r#"
max_retry_runs = 2
inbox = true
shared_keys = true

[datasets.merged]
table = "Shared"
partition_key = { name = "pk", value = "{id}" }
write = "merge"
unknown_fields = "drop"

[datasets.wrapped]
records = "/rows"
partition_key = { name = "pk", value = "{id}" }
table = "Wrapped"
write = "replace"

[datasets.mirror]
table = "Mirror"
write = "replace"
partition_key = { name = "pk", value = "{id}" }
delete_when = { field = "op", in = ["d"] }
snapshot = { scope = "dataset", senders = ["default"], max_deleted = "100%" }

[datasets.shop]
table = "Shop"
write = "replace"
partition_key = { name = "pk", value = "all" }
snapshot = { scope = "partition", senders = ["default"] }

[datasets.sellers]
table = "Sellers"
write = "replace"
partition_key = { name = "pk", value = "{seller}" }
sort_key = { name = "sk", value = "{id}" }
fields.seller = { type = "string", meta = "sender" }
snapshot = { scope = "partition" }

[datasets.exports]
table = "Exports"
write = "replace"
partition_key = { name = "pk", value = "{id}" }
inbox = { complete = "_SUCCESS" }

[datasets.family.items.parent]
partition_key = { name = "pk", value = "{id}" }
sort_key = { name = "sk", value = "PARENT" }
table = "Families"
write = "replace"

[datasets.family.items.child]
child_of = "parent"
each = "/children"
partition_key = { name = "pk", value = "{id}" }
sort_key = { name = "sk", value = "CHILD#{value}" }
fields.id = { type = "string", parent = "/id" }

[senders.hook]
webhook_secrets = [{ secrets_manager = "forebay/hook" }]
notify = { url = "http://127.0.0.1:9/hook", secret = { secrets_manager = "forebay/hook" } }
datasets = ["d"]

[senders.vendor]
signature = "github"
webhook_secrets = [{ env = "VENDOR" }]
datasets = ["d"]
"#;

#[tokio::test(start_paused = true)]
async fn each_function_uses_every_permission_that_it_has() {
    let variables = [
        ("FOREBAY_MAX_WORKERS", "2"),
        ("AWS_LAMBDA_FUNCTION_NAME", "process"),
        ("VENDOR", "x"),
        ("FOREBAY_EVENT_BUS", "bus"),
    ];
    let app = App::with_variables(&format!("{DATASET}{SETTINGS}"), &variables).await;

    // Some rows fail or are invalid, in a request of several chunks and in a merge.
    app.faults.fail_rows_with(&["row-2\"", "row-3\"", "row-510\""]);
    let large = app.send(records(10..530)).await;
    let wrapped = || app.post("wrapped/requests", &[], enveloped(&records(10..530), 20_000));
    wrapped().await.accepted();
    // The second file of the same second reads the order that was stored for the first file.
    let second = app.clock.now();
    for name in ["a", "b"] {
        app.stores.drop_file(&format!("d/default/{name}.json"), records(600..601), second).await;
        app.process().await;
    }
    // The parts of a folder are deleted once its payload has been discarded.
    for (name, body) in [("a.json", "[{"), ("_SUCCESS", "")] {
        app.drop_file(&format!("exports/default/x/{name}"), body).await;
    }
    app.process().await;
    let mut of_exports = within(60);
    of_exports.selection.dataset = "exports".parse().ok();
    app.operator.discard(&of_exports).await;
    wait(86_400).await;
    app.retrier.retry(&of_exports).await.unwrap();
    // A payload that cannot be read is copied to rejected/.
    app.upload("application/json", "[{").await;
    let mut id = String::new();
    for _ in 0..2 {
        id = app
            .post(
                "d/requests",
                &[("idempotency-key", "k")],
                records(0..4).replace(r#""row-1""#, "null"),
            )
            .await
            .accepted();
        app.receipt(&id).await;
        app.post("merged/requests", &[], records(0..10)).await.accepted();
        app.process().await;
    }
    app.rows(&id, "rejected,retrying").await;
    app.receipt(&large).await;
    app.get("d/requests").await;

    // A killed commit leaves a stale object under rejected/. `retry` deletes the first such object,
    // and `process` deletes the second.
    for sweeper in [Actor::Retry, Actor::Process] {
        app.send(r#"[{"id": null}]"#).await;
        app.faults
            .set(|call| if call.operation == "PutObject" { Fault::KillAfter } else { Fault::None });
        app.killable(app.process()).await;
        app.faults.fail_rows_with(&["row-2\""]);
        wait(60).await;
        app.process().await;
        if sweeper == Actor::Retry {
            app.retry().await;
            app.retry().await;
            app.ingest(records(2..3)).await;
        } else {
            app.faults.fail_rows_with(&["row-7\"", "row-510\""]);
            wrapped().await.accepted();
            app.ingest(records(7..8)).await;
            app.faults
                .set(|call| if call.rows.is_empty() { Fault::None } else { Fault::KillBefore });
            app.killable(app.retry()).await;
            app.faults.clear();
            wait(60).await;
            app.process().await;
        }
    }

    // These requests cause a snapshot of each scope, a removal, and a delete that needs a retry and
    // a delete recheck.
    for route in ["shop/requests?snapshot=true", "mirror/requests"] {
        app.post(route, &[], records(0..1)).await.accepted();
    }
    app.process().await;
    app.post("mirror/requests?snapshot=true", &[], r#"[{"id":"x","op":"d"}]"#).await.accepted();
    app.post("family/requests", &[], r#"{"id":"x","children":[1]}"#).await.accepted();
    app.faults.fail_rows_with(&[r#""x""#]);
    app.process().await;
    app.faults.clear();
    app.retry().await;
    wait(400).await;
    app.process().await;

    // Each function looks up an added sender, whose preview `receive` copies.
    let seller = app.add_seller("north", serde_json::json!({"datasets": ["sellers"]})).await;
    let preview = "sellers/requests?snapshot=true&preview=true";
    let preview = app.call_as(&seller, "POST", preview, records(0..9)).await.accepted();
    app.process().await;
    app.call_as(&seller, "POST", &format!("sellers/requests/{preview}/confirm?removed=0"), "")
        .await
        .accepted();
    app.faults.fail_rows_with(&["row-2\""]);
    app.process().await;
    app.faults.clear();
    app.retry().await;

    // A replayed row fails, and a delete supersedes it before its retry.
    let mut replay = within(60);
    let superseded = app.post("mirror/requests", &[], r#"{"id":"y"}"#).await.accepted();
    replay.selection.request = superseded.parse().ok();
    app.process().await;
    app.operator.replay(&replay).await;
    app.faults.fail_rows_with(&[r#""y""#]);
    app.process().await;
    app.faults.clear();
    app.post("mirror/requests", &[], r#"{"id":"y","op":"d"}"#).await.accepted();
    app.process().await;
    app.retry().await;

    app.faults.set(|call| match call.store {
        Store::Secrets => Fault::Reply(200, r#"{"SecretString": "whsec_c2VjcmV0"}"#.into()),
        _ if call.actor == Actor::Process => call.slow_stores(),
        _ => Fault::None,
    });
    let now = app.clock.now().as_second().to_string();
    app.call(
        "POST",
        "/v1/datasets/d/requests",
        &[("webhook-id", "1"), ("webhook-timestamp", &now), ("webhook-signature", "v1,AA==")],
        "{}",
    )
    .await;
    for body in ["{}", "{} "] {
        app.deliver("d/requests", &Vendor::GitHub.sign("x", "1", app.clock.now(), body), body)
            .await
            .accepted();
    }
    app.drop_file("d/hook/b.json", records(601..602)).await;
    app.process().await;
    for id in 0..160 {
        app.send(records(id..=id)).await;
    }
    app.processor.process(&within(120)).await.unwrap();

    app.process().await;

    let mut used: Vec<_> = app.faults.take_calls().iter().flat_map(needs).collect();
    // One grant on the event bus is used only by `forebay doctor`.
    app.processor.examine(FunctionRole::Process).await;
    used.extend(
        app.faults.take_calls().iter().filter(|call| call.store == Store::Bus).flat_map(needs),
    );
    let unused: Vec<_> =
        GRANTS.iter().filter(|grant| !used.iter().any(|need| covers(grant, need))).collect();
    assert!(unused.is_empty(), "template.yaml grants what is never used: {unused:?}");
    assert!(GRANTS.len() > 30, "the policies were not read");
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "template.yaml does not grant")]
async fn a_call_outside_a_functions_policy_fails_the_test_that_makes_it() {
    let app = App::start(DATASET).await;
    app.ingest(records(0..1)).await;
    app.retrier.replay(&within(10)).await;
}
