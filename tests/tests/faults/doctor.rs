//! Tests of the calls that each function makes for `forebay doctor`, under the template's policies.

use forebay_core::{Check, FunctionRole};
use forebay_tests::{
    App, DATASET,
    faults::{Actor, Fault, Store},
    policy::{GRANTS, Permission, covers, needs},
    records,
};

use crate::permissions::SETTINGS;

async fn start() -> App {
    let variables =
        [("AWS_LAMBDA_FUNCTION_NAME", "process"), ("VENDOR", "x"), ("FOREBAY_EVENT_BUS", "bus")];
    App::with_variables(&format!("{DATASET}{SETTINGS}"), &variables).await
}

/// Returns the checks that fail if the template lacks the grant `removed`.
async fn failures(app: &App, actor: Actor, removed: Option<&'static Permission>) -> Vec<Check> {
    app.faults.set(move |call| {
        let is_granted =
            |need| GRANTS.iter().any(|grant| Some(grant) != removed && covers(grant, need));
        match call.store {
            _ if !needs(call).iter().all(is_granted) => Fault::Denied,
            Store::Secrets => Fault::Reply(200, r#"{"SecretString": "whsec_c2VjcmV0"}"#.into()),
            Store::Lambda => Fault::Reply(204, String::new()),
            _ => Fault::None,
        }
    });
    let mut checks = match actor {
        Actor::Receive => app.receiver.examine(FunctionRole::Receive).await,
        Actor::Process => app.processor.examine(FunctionRole::Process).await,
        _ => app.retrier.examine(FunctionRole::Retry).await,
    };
    checks.retain(|check| check.problem.is_some());
    checks
}

#[tokio::test(start_paused = true)]
async fn without_any_one_grant_a_check_fails_and_names_it() {
    let app = start().await;
    app.ingest(records(0..3)).await;
    let stored = async || {
        let mut tables = Vec::new();
        for table in ["forebay", "forebay-state", "Shared", "Wrapped", "Mirror", "Shop"] {
            tables.push(app.stores.scan(table).await);
        }
        (tables, app.stores.keys("").await)
    };
    let before = stored().await;

    for actor in [Actor::Receive, Actor::Process, Actor::Retry] {
        let failed = failures(&app, actor, None).await;
        assert!(failed.is_empty(), "{failed:#?}");
    }
    // The doctor does not try `PutEvents`, because an event would trigger the bus's targets.
    let tried = Vec::from_iter(GRANTS.iter().filter(|grant| grant.1 != "events:PutEvents"));
    for &grant @ (actor, action, resource) in &tried {
        let place = match resource.as_str() {
            "Bucket" => "the bucket",
            "StateTable" => "the state table",
            "DataTable" => "forebay",
            "Secrets" => "forebay/hook",
            "Lambda" => "itself",
            "Bus" => "the event bus",
            pattern => pattern,
        };
        let failed = failures(&app, *actor, Some(grant)).await;
        let names_it = |check: &Check| check.name.starts_with(&format!("{action} on {place}"));
        assert!(failed.iter().any(names_it), "without {grant:?}: {failed:#?}");
    }
    println!("the doctor noticed the lack of each of {} grants", tried.len());
    assert_eq!(stored().await, before);
}

#[tokio::test(start_paused = true)]
async fn a_wrong_key_and_an_unset_secret_are_named() {
    let mut app = start().await;
    let settings = format!("{DATASET}{SETTINGS}").replace("VENDOR", "UNSET");
    app.change_settings(
        &settings.replace(r#"name = "pk", value = "all""#, r#"name = "id", value = "all""#),
    );

    let receive_failures = failures(&app, Actor::Receive, None).await;
    let process_failures = failures(&app, Actor::Process, None).await;

    assert_eq!(receive_failures[0].name, "the variable UNSET, the secret of vendor");
    assert_eq!(process_failures[0].name, "dynamodb:DescribeTable on Shop, and its keys");
}
