//! Tests of what happens when a write or a commit fails.

use aws_sdk_dynamodb::types::{
    AttributeDefinition, BillingMode, GlobalSecondaryIndex, KeySchemaElement, KeyType, Projection,
    ProjectionType, ScalarAttributeType,
};
use forebay_tests::{
    App, DATASET,
    faults::{Fault, Store, THROTTLED},
    records,
};

/// Asserts that this many requests are pending, and that no row is set aside.
async fn assert_only_pending(app: &App, requests: usize) {
    assert_eq!(app.stores.keys("pending/").await.len(), requests);
    assert_eq!(
        [app.stores.keys("failed/").await, app.stores.keys("rejected/").await].concat(),
        [""; 0]
    );
}

#[tokio::test(start_paused = true)]
async fn while_the_table_is_unavailable_requests_are_accepted_and_no_row_is_set_aside() {
    for fault in [Fault::ServerError, Fault::Timeout, Fault::Denied, Fault::Throttle] {
        // The fault affects either all of DynamoDB, or only the writes to the data table.
        for is_all_down in [true, false] {
            let app = App::start(DATASET).await;
            let down = fault.clone();
            app.faults.set(move |call| match call.store {
                Store::StateTable if is_all_down => down.clone(),
                Store::DataTable if is_all_down || call.operation != "DescribeTable" => {
                    down.clone()
                }
                _ => Fault::None,
            });
            let ids = [app.send(records(0..30)).await, app.send(records(30..60)).await];

            assert!(app.process().await.datasets["d"].table_unavailable, "{fault:?}");
            assert_only_pending(&app, 2).await;
            assert_eq!(app.summary(&ids[0]).await, "pending");

            app.faults.clear();
            app.process().await;
            assert_eq!(app.summary(&ids[1]).await, "completed: 30 written", "{fault:?}");
            app.assert_drained().await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_in_mid_payload_leaves_the_rest_waiting() {
    let app = App::start(DATASET).await;
    let mut rows = 0;
    app.faults.set(move |call| {
        rows += call.rows.len();
        if call.store == Store::DataTable && rows > 27 { Fault::ServerError } else { Fault::None }
    });
    let id = app.send(records(0..60)).await;
    app.process().await;

    assert_eq!(app.summary(&id).await, "processing: 27 written, 33 waiting");
    assert_only_pending(&app, 1).await;
}

#[tokio::test(start_paused = true)]
async fn a_missing_table_or_a_wrong_key_schema_rejects_no_row() {
    let settings = |table| format!("{DATASET}table = '{table}'\nwrite = 'replace'");
    let mut app = App::start(DATASET).await;
    app.stores.create_table("OtherKeys", &[("id".into(), false), ("at".into(), true)]).await;
    // This table would accept every write, and collapse all rows with the same `pk` into one item.
    app.stores.create_table("NoSortKey", &[("pk".into(), false)]).await;
    app.send(records(0..10)).await;

    for (table, cause) in [
        ("Missing", "ResourceNotFound"),
        ("OtherKeys", "id (string) and at (number)"),
        ("NoSortKey", "keys pk (string), and"),
    ] {
        app.change_settings(&settings(table));
        let report = app.process().await;
        assert!(
            report.datasets["d"].table_unavailable
                && report.datasets["d"].problems[0].contains(cause),
            "{report:?}"
        );
        assert_only_pending(&app, 1).await;
    }
    assert_eq!(app.stores.count("NoSortKey").await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_row_that_only_the_table_can_refuse_is_rejected_alone() {
    let mut app = App::start(DATASET).await;
    let key = |name, role| {
        KeySchemaElement::builder().attribute_name(name).key_type(role).build().unwrap()
    };
    let index =
        GlobalSecondaryIndex::builder().index_name("by-n").key_schema(key("n", KeyType::Hash));
    let index = index
        .projection(Projection::builder().projection_type(ProjectionType::KeysOnly).build())
        .build()
        .unwrap();
    let types = [
        ("pk", ScalarAttributeType::S),
        ("sk", ScalarAttributeType::S),
        ("n", ScalarAttributeType::N),
    ];
    let types = types.map(|(name, kind)| {
        AttributeDefinition::builder().attribute_name(name).attribute_type(kind).build().unwrap()
    });
    let table = app
        .stores
        .dynamodb
        .create_table()
        .table_name("Indexed")
        .billing_mode(BillingMode::PayPerRequest)
        .global_secondary_indexes(index);
    table
        .key_schema(key("pk", KeyType::Hash))
        .key_schema(key("sk", KeyType::Range))
        .set_attribute_definitions(Some(types.into()))
        .send()
        .await
        .unwrap();
    app.change_settings(&format!("{DATASET}table = 'Indexed'\nwrite = 'replace'"));

    let id = app.send(records(0..10).replace(r#""n":4"#, r#""n":"four""#)).await;
    app.process().await;

    assert_eq!(app.summary(&id).await, "completed_with_errors: 9 written, 1 rejected");
    assert_eq!(app.rows(&id, "rejected").await[0]["code"], "refused_by_table");
    assert_eq!(app.stores.count("Indexed").await, 9, "the probe stores nothing");
}

#[tokio::test(start_paused = true)]
async fn a_throttled_hot_key_is_set_aside_while_the_other_rows_are_written() {
    let app = App::start(DATASET).await;
    app.faults.set(|call| call.failing_rows(|row| row.contains("row-5\"").then_some(THROTTLED)));
    let id = app.send(records(0..20)).await;
    app.process().await;

    assert_eq!(app.summary(&id).await, "retrying: 19 written, 1 retrying");
    assert_eq!(app.rows(&id, "retrying").await[0]["code"], "throttled");
}

#[tokio::test(start_paused = true)]
async fn a_role_without_partiql_falls_back_to_single_writes() {
    let app = App::start(DATASET).await;
    app.faults.set(|call| {
        if call.is_batch() {
            Fault::Inside200(vec![Some("AccessDenied"); call.rows.len()])
        } else {
            Fault::None
        }
    });
    assert_eq!(app.ingest(records(0..40)).await["rows"]["written"], 40);
}

#[tokio::test(start_paused = true)]
async fn errors_inside_a_200_are_never_taken_for_success() {
    for operation in ["CopyObject", "DeleteObjects", "BatchGetItem"] {
        let app = App::start(DATASET).await;
        app.faults.set(move |call| {
            if call.operation == operation { Fault::Inside200(Vec::new()) } else { Fault::None }
        });
        app.send(records(0..2)).await;

        assert!(app.process().await.datasets["d"].problems[0].contains(operation));
        assert_only_pending(&app, 1).await;
        app.faults.clear();
        app.process().await;
        assert_eq!(app.stores.archived().await.len(), 1);
        app.assert_drained().await;
    }
}

#[tokio::test(start_paused = true)]
async fn rows_whose_receipt_was_lost_are_written_before_their_object_is_deleted() {
    let app = App::start(DATASET).await;
    app.faults.fail_rows_with(&["row-1\""]);
    app.ingest(records(0..2)).await;
    app.stores.dynamodb.delete_table().table_name("forebay-state").send().await.unwrap();
    app.stores.create_table("forebay-state", &[("pk".into(), false), ("sk".into(), false)]).await;

    app.retry().await;
    assert_eq!(app.stores.lines("failed/").await.len(), 1);
    app.faults.clear();
    app.retry().await;
    assert_eq!(app.stores.items().await.len(), 2);
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_is_denied_is_not_repeated_and_says_why() {
    let app = App::start(DATASET).await;
    app.faults.set(|call| match (call.store, call.operation.as_str()) {
        (Store::StateTable, "PutItem") => Fault::Denied,
        _ => Fault::None,
    });
    app.send(r#"{"id": null}"#).await;
    let report = app.process().await;

    assert!(report.datasets["d"].problems[0].contains("AccessDenied"), "{report:?}");
    assert_eq!(app.stores.keys("rejected/").await.len(), 1, "each try leaves an object");
}
