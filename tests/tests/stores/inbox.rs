//! Tests of files that are dropped in the inbox.
//!
//! `faults/inbox.rs` tests files that are overwritten while a run is taking them.

use forebay_core::Selection;
use forebay_tests::{App, DATASET, faults::Fault, gzip, workbooks::of_text};

use crate::support::*;

const PARTNER: &str = "inbox = true\n[senders.acme]\ndatasets = ['d']\ncharset = 'cp949'\n";

#[tokio::test(start_paused = true)]
async fn each_file_becomes_one_request_in_the_format_that_its_name_says() {
    let app = App::start(&format!("{DATASET}{PARTNER}")).await;
    let files = [
        ("2026/03/가격 +100%&<x>.CSV", encoding_rs::EUC_KR.encode("id,ts\n가,1\n").0.into_owned()),
        ("a.xlsx", of_text("id,ts\nb,1")),
        ("c.jsonl.gz", gzip(br#"{"id":"c","ts":1}"#)),
        ("stream-1-2026-03-01-10-00-00", br#"{"id":"d","ts":1}{"id":"e","ts":1}"#.into()),
    ];
    for (name, body) in &files {
        app.drop_file(&format!("d/acme/{name}"), body.clone()).await;
    }
    assert_eq!(
        app.operator
            .queries()
            .inbox(&Selection::default())
            .await
            .unwrap()
            .waiting
            .into_values()
            .sum::<u64>(),
        4
    );
    let mut dry_run = all_requests();
    dry_run.dry_run = true;
    assert_eq!(app.operator.process(&dry_run).await.unwrap().datasets["d"].requests, 4);

    app.process().await;
    assert_eq!(item_keys(&app).await, ["b/1", "c/1", "d/1", "e/1", "가/1"]);
    let mut receipts = Vec::from_iter(app.receipts().await.iter().map(|receipt| {
        format!("{} {} {}", receipt.source.as_ref().unwrap(), receipt.sender, receipt.status)
    }));
    receipts.sort();
    assert_eq!(receipts, files.map(|(name, _)| format!("{name} acme completed")));
    assert_eq!((app.stores.keys("inbox/").await.len(), app.stores.archived().await.len()), (0, 4));
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_file_has_a_failed_receipt_and_is_kept_until_the_settings_are_corrected() {
    let mut app = App::start(&format!("{DATASET}records = '/wrong'\n{PARTNER}")).await;
    let body = format!(r#"{{"rows":[{ONE_ROW}]}}"#);
    app.drop_file("d/acme/a.json", body.clone()).await;
    app.process().await;
    let [receipt] = app.receipts().await.try_into().unwrap();
    assert_eq!(
        (receipt.error.unwrap().code.as_str(), receipt.source.as_deref()),
        ("not_records", Some("a.json"))
    );
    let [kept] = app.stores.keys("rejected/").await.try_into().unwrap();
    assert_eq!(
        (app.stores.object(&kept).await, app.stores.keys("inbox/").await),
        (body.into(), vec![])
    );

    app.change_settings(&format!("{DATASET}records = '/rows'\n{PARTNER}"));
    app.operator.redrive(&all_requests()).await;
    app.process().await;
    let [receipt] = app.receipts().await.try_into().unwrap();
    assert_eq!(
        (receipt.status.to_string().as_str(), receipt.source.as_deref()),
        ("completed", Some("a.json"))
    );
}

#[tokio::test(start_paused = true)]
async fn ignored_files_stay_in_the_inbox_and_are_listed_with_the_reason() {
    let other = "[senders.other]\ndatasets = ['e']\ntoken_sha256 = ['".to_owned()
        + &"0".repeat(64)
        + "']\n\
        [datasets.e]\ntable = 'Other'\nwrite = 'replace'\n\
        partition_key = { name = 'pk', value = '{id}' }";
    let app = App::start(&format!("{DATASET}{PARTNER}{other}")).await;
    let temporary = [
        "_SUCCESS",
        ".a.csv",
        "a.csv.part",
        "a.FILEPART",
        "a.tmp",
        "_temporary/0/a.csv",
        "~$a.xlsx",
    ];
    let paths =
        ["a.csv", "d/a.csv", "x/acme/a.csv", "e/other/a.csv", "d/nobody/a.csv", "d/other/a.csv"]
            .map(String::from);
    for path in paths.into_iter().chain(temporary.map(|name| format!("d/acme/{name}"))) {
        app.drop_file(&path, "id,ts\na,1\n").await;
    }
    app.drop_file("d/acme/folder/", "").await;
    let before = app.stores.keys("").await;
    app.faults.take_calls();
    assert!(app.process().await.datasets["d"].problems.is_empty());
    let mut calls = Vec::from_iter(app.faults.take_calls().into_iter().map(|call| call.operation));
    calls.sort();
    // The one read shows that the unknown sender was not added either.
    assert_eq!(calls, [&["GetObject"][..], &["ListObjectsV2"; 6]].concat());
    assert_eq!(app.stores.keys("").await, before);

    let inbox = app.operator.queries().inbox(&Selection::default()).await.unwrap();
    let shown =
        Vec::from_iter(inbox.ignored.iter().map(|files| format!("{} {}", files.count, files.code)));
    let expected = [
        "2 no_sender_folder",
        "1 unknown_dataset",
        "1 no_inbox",
        "1 unknown_sender",
        "1 dataset_forbidden",
        "7 temporary_name",
    ];
    assert_eq!((shown, inbox.waiting.len()), (expected.map(String::from).into(), 0));
    assert_eq!(inbox.ignored[3].keys, ["inbox/d/nobody/a.csv"]);
}

#[tokio::test(start_paused = true)]
async fn an_idle_run_lists_the_inbox_only_if_a_dataset_has_one() {
    for (settings, calls) in [("", 1), (PARTNER, 2)] {
        let app = App::start(&format!("{DATASET}{settings}")).await;
        app.process().await;
        assert_eq!(app.faults.take_calls().len(), calls);
    }
}

#[tokio::test(start_paused = true)]
async fn a_paused_datasets_file_is_a_pending_request_that_says_so_when_asked() {
    let app = App::start(&format!("{DATASET}inbox = true")).await;
    app.operator.set_paused(&"d".parse().unwrap(), true).await.unwrap();
    let name = format!("{}/{}/a.json", "\"".repeat(250), "\"".repeat(250));
    app.drop_file(&format!("d/default/{name}"), ONE_ROW).await;
    app.process().await;
    let id = app.receipts().await[0].request_id;
    let receipt = app.receipt(&format!("{id}?include=paused")).await;
    assert_eq!((&receipt["status"], &receipt["paused"]), (&"pending".into(), &true.into()));
    // The name is truncated, because S3 limits the size of a payload's metadata.
    assert!(name.ends_with(receipt["source"].as_str().unwrap().strip_prefix('…').unwrap()));
    assert!(app.receipt(&id.to_string()).await.get("paused").is_none());
}

#[tokio::test(start_paused = true)]
async fn a_file_past_the_limit_gets_one_failed_receipt_and_stays() {
    let app = App::start(&format!("{DATASET}{PARTNER}")).await;
    app.drop_file("d/acme/all.csv", "id,ts\na,1\n").await;
    let listing = format!(
        "<ListBucketResult><IsTruncated>false</IsTruncated>\
         <Contents><Key>inbox/d/acme/all.csv</Key>\
         <LastModified>{:.0}</LastModified><ETag>\"1\"</ETag><Size>{}</Size></Contents>\
         </ListBucketResult>",
        app.clock.now(),
        (1 << 30) + 1
    );
    app.faults.set(move |call| {
        let lists_inbox = call.json.to_string().contains("prefix=inbox%2Fd%2F");
        if lists_inbox { Fault::Reply(200, listing.clone()) } else { Fault::None }
    });
    for failed in [1, 0] {
        assert_eq!(app.process().await.datasets["d"].failed_requests, failed);
    }
    let [receipt] = app.receipts().await.try_into().unwrap();
    assert_eq!(
        (receipt.error.unwrap().code.as_str(), receipt.source.as_deref()),
        ("body_too_large", Some("all.csv"))
    );
    assert_eq!(app.stores.keys("inbox/").await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn misplaced_files_count_as_backlog_and_temporary_ones_do_not() {
    for (path, is_backlog) in [
        ("d/a.csv", true),
        ("d/nobody/a.csv", true),
        ("x/acme/a.csv", true),
        ("a.csv", true),
        ("d/acme/_SUCCESS", false),
        ("d/acme/a.csv.part", false),
    ] {
        let app = App::start(&format!("{DATASET}{PARTNER}")).await;
        app.drop_file(path, "id,ts\na,1\n").await;
        wait(3600).await;
        let report = app.process().await;
        let ages = report.datasets.values().map(|dataset| dataset.oldest_pending_seconds);
        assert_eq!(ages.max() > Some(3000), is_backlog, "{path}: {report:?}");
    }
}
