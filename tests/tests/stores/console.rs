//! Tests of how many calls the console's pages make, and that its lists leave nothing out.
//!
//! The console's other tests are in `tests/browser`.

use aws_sdk_dynamodb::types::{AttributeValue::S, PutRequest, WriteRequest};
use forebay_console::{Console, ShownDeployment};
use forebay_core::{CallBudget, RequestFilter, Status};
use forebay_tests::{App, records, token_hash};
use tower::ServiceExt;

use crate::support::*;

/// Returns the settings of the usual dataset under this name, with the name as a prefix of its
/// keys.
fn prefixed(name: &str) -> String {
    let named = forebay_tests::DATASET.replace("datasets.d", &format!("datasets.{name}"));
    named.replace("{id}", &format!("{name}#{{id}}"))
}

/// Returns the number of store calls that a page makes, and asserts that they are all reads.
async fn count_page_calls(app: &App, path: &str) -> usize {
    let forebay = app.operator.clone();
    let console = Console::new("test", move || ShownDeployment {
        forebay: forebay.clone(),
        mistake: None,
        first_command: String::new(),
    });
    let request =
        http::Request::get(path).header("host", "localhost").body(axum::body::Body::empty());
    app.faults.take_calls();
    assert_eq!(
        console.into_router().oneshot(request.unwrap()).await.unwrap().status(),
        200,
        "{path}"
    );
    let calls = app.faults.take_calls();
    let reads = [
        "ListObjectsV2",
        "GetObject",
        "HeadObject",
        "GetItem",
        "BatchGetItem",
        "Query",
        "Scan",
        "DescribeTable",
    ];
    assert!(
        calls.iter().all(|call| reads.contains(&call.operation.as_str())),
        "{path} changes something"
    );
    calls.len()
}

/// Stores copies of a request to `d` as requests to `dataset`, one for each number in `copies`.
///
/// Each copy has the request's receipt, and its objects under `folders`.
async fn copy_request(
    app: &App,
    id: &str,
    dataset: &str,
    copies: std::ops::Range<u64>,
    folders: &[&str],
) {
    let (stores, table) = (&app.stores, &app.stores.variables["FOREBAY_STATE_TABLE"]);
    let read =
        stores.dynamodb.get_item().table_name(table).key("pk", S("requests#d#default".into()));
    let head = read.key("sk", S(id.into())).send().await.unwrap().item;
    // The copies keep the time in the id, because a set-aside object's key contains the day.
    let ids = Vec::from_iter(copies.map(|copy| format!("{}{copy:012x}", &id[..24])));
    for (batch, head) in ids.chunks(25).filter_map(|batch| Some((batch, head.as_ref()?))) {
        let put = |copy: &String| {
            let mut item = head.clone();
            let chunk = item["chunk"]
                .as_s()
                .unwrap()
                .replace(id, copy)
                .replace("/d/", &format!("/{dataset}/"));
            item.extend(
                [
                    ("pk", format!("requests#{dataset}#default")),
                    ("sk", copy.clone()),
                    ("chunk", chunk),
                ]
                .map(|(name, text)| (name.into(), S(text))),
            );
            WriteRequest::builder()
                .put_request(PutRequest::builder().set_item(Some(item)).build().unwrap())
                .build()
        };
        stores
            .dynamodb
            .batch_write_item()
            .request_items(table, batch.iter().map(put).collect())
            .send()
            .await
            .unwrap();
    }
    for folder in folders {
        let key = stores
            .keys(&format!("{folder}/d/"))
            .await
            .into_iter()
            .find(|key| key.contains(id))
            .unwrap();
        let body = String::from_utf8(stores.object(&key).await).unwrap();
        for copy in &ids {
            let put = stores
                .s3
                .put_object()
                .bucket(stores.bucket())
                .key(key.replace(id, copy).replace("/d/", &format!("/{dataset}/")));
            put.body(body.replace(id, copy).into_bytes().into()).send().await.unwrap();
        }
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "stores 100,000 receipts"]
async fn with_200_datasets_and_100_000_requests_each_page_costs_a_bounded_number_of_calls() {
    let others = Vec::from_iter((1..200).map(|number| format!("d{number:03}")));
    let settings = prefixed("d") + &String::from_iter(others.iter().map(|name| prefixed(name)));
    let app = App::start(&settings).await;
    let good = app.send(records(0..200)).await;
    let bad = app.send(r#"[{"id":null}]"#).await;
    app.process().await;
    let pending = app.send(ONE_ROW).await;
    let pages = [String::new(), "?page=14".into()].into_iter().chain(
        [
            "",
            "?status=failed",
            "?code=missing_field",
            "/errors",
            "/items",
            "/key?f.id=row-1&f.ts=1",
            "/try",
            "/repairs",
            &format!("/requests/{bad}"),
        ]
        .map(|route| format!("/datasets/d{route}")),
    );
    let pages = Vec::from_iter(pages.map(|page| format!("/console{page}")));
    let costs = async || {
        let mut costs = Vec::new();
        for page in &pages {
            costs.push(count_page_calls(&app, page).await);
        }
        costs
    };

    for name in &others {
        copy_request(&app, &good, name, 0..200, &[]).await;
        copy_request(&app, &bad, name, 0..1, &["rejected"]).await;
        copy_request(&app, &pending, name, 0..1, &["pending"]).await;
    }
    let mut measured = Vec::new();
    for half in 0..2 {
        copy_request(&app, &good, "d", half * 30_000..(half + 1) * 30_000, &[]).await;
        copy_request(&app, &bad, "d", half * 400..(half + 1) * 400, &["rejected"]).await;
        copy_request(&app, &pending, "d", half * 1100..(half + 1) * 1100, &["pending"]).await;
        measured.push(costs().await);
    }

    assert!(app.stores.count(&app.stores.variables["FOREBAY_STATE_TABLE"]).await > 100_000);
    for (page, calls) in pages.iter().zip(&measured[1]) {
        println!("{calls:4} calls for {page}");
    }
    assert_eq!(measured[0], measured[1], "twice the requests cost more");
    assert!(measured[1].iter().all(|calls| *calls <= 120));
}

#[tokio::test(start_paused = true)]
async fn pages_of_requests_list_every_request_of_every_sender_once_and_in_order() {
    let acme =
        format!("[senders.acme]\ntoken_sha256 = ['{}']\ndatasets = ['d']", token_hash("acme"));
    let app = App::start(&dataset("", &acme)).await;
    for number in 0..170 {
        let body = if number % 3 == 0 { r#"{"id":null}"# } else { ONE_ROW };
        let token = if number % 5 == 0 || number > 100 { "acme" } else { forebay_tests::TOKEN };
        app.call(
            "POST",
            "/v1/datasets/d/requests",
            &[("authorization", &format!("Bearer {token}"))],
            body,
        )
        .await
        .accepted();
        if number == 159 {
            app.process().await;
        }
    }
    for (status, sender, code) in [
        (None, None, None),
        (Some(Status::Completed), None, None),
        (Some(Status::Pending), None, None),
        (None, Some("acme"), None),
        (None, None, Some("missing_field")),
    ] {
        let mut filter = RequestFilter { status, ..RequestFilter::default() };
        filter.selection.sender = sender.map(|name| name.parse().unwrap());
        filter.selection.code = code.map(Into::into);
        let all = app.requests(&filter.selection, status, 1000).await;
        let mut paged = Vec::new();
        loop {
            let page = app
                .operator
                .queries()
                .within(CallBudget::CONSOLE)
                .requests(&filter, 50)
                .await
                .unwrap();
            paged.extend(page.receipts.iter().map(|receipt| receipt.request_id));
            filter.before = page.next;
            if page.next.is_none() {
                break;
            }
        }
        assert!(all.len() >= 10);
        assert_eq!(
            paged,
            Vec::from_iter(all.iter().map(|receipt| receipt.request_id)),
            "{status:?} {sender:?} {code:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn pages_of_items_list_each_item_of_the_dataset_once_when_its_table_is_shared() {
    let app = App::start(&(prefixed("d") + &prefixed("other"))).await;
    app.post("other/requests", &[], records(0..1500)).await.accepted();
    app.ingest(records(0..120)).await;
    let (mut after, mut sizes, mut keys) = (None, Vec::new(), std::collections::BTreeSet::new());
    while after.is_some() || sizes.is_empty() {
        let page = app
            .operator
            .queries()
            .within(CallBudget::CONSOLE)
            .items(&"d".parse().unwrap(), None, None, after)
            .await
            .unwrap();
        sizes.push(page.items.len());
        keys.extend(page.items.into_iter().map(|item| item.key));
        after = page.next;
    }
    assert_eq!((sizes, keys.len()), (vec![50, 50, 20], 120));
}

#[tokio::test(start_paused = true)]
async fn one_sender_with_many_rejected_requests_hides_no_other_senders_errors() {
    let sender =
        format!("[senders.zeta]\ntoken_sha256 = ['{}']\ndatasets = ['d']", token_hash("zeta"));
    let app = App::start(&dataset("", &sender)).await;
    let bad = app.send(r#"[{"id":null}]"#).await;
    let other = app.send_as("zeta", r#"[{"id":"a"},1]"#).await;
    app.process().await;
    copy_request(&app, &bad, "d", 0..400, &["rejected"]).await;

    let queries = app.operator.queries().within(CallBudget::CONSOLE);
    let overview = queries.dashboard(None, 0).await.unwrap().datasets.remove(0);

    let code = *overview.codes.keys().find(|code| **code != "missing_field").unwrap();
    let mut filter = RequestFilter::default();
    filter.selection.code = Some(code.into());
    let page = queries.requests(&filter, 50).await.unwrap();
    assert_eq!(page.receipts[0].request_id.to_string(), other);
    assert!(overview.has_more_set_aside && page.lacks_some);
}
