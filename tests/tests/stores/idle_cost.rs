//! Tests that idle senders and datasets, and a large backlog, do not make calls more expensive.

use std::{collections::BTreeSet, time::Duration};

use forebay_core::Selection;
use forebay_tests::{
    App, DATASET,
    faults::{Fault, Store},
    notifications::{VARIABLES, notified_sender},
    records,
};
use standardwebhooks::Webhook;
use tokio::time::Instant;

use crate::support::*;

async fn with_notified_senders(senders: usize, more_settings: &str) -> App {
    let senders =
        String::from_iter((0..senders).map(|number| notified_sender(&format!("s{number}"))));
    App::with_variables(
        &format!("{DATASET}shared_keys = true\n{senders}{more_settings}"),
        &VARIABLES,
    )
    .await
}

async fn calls_of<T>(app: &App, work: impl Future<Output = T>) -> usize {
    app.faults.take_calls();
    work.await;
    app.faults.take_calls().len()
}

/// Returns the calls of an idle run, a post, `forebay status` and `forebay requests`.
async fn costs(senders: usize, datasets: usize) -> [usize; 4] {
    let idle_dataset = |number| {
        DATASET
            .replace("datasets.d", &format!("datasets.d{number}"))
            .replace("{id}", &format!("d{number}#{{id}}"))
    };
    let idle_datasets = String::from_iter((1..datasets).map(idle_dataset));
    let mut app = with_notified_senders(senders, "").await;
    app.change_settings(
        &(app.operator.settings().text().replace("{id}", "d#{id}") + &idle_datasets),
    );
    app.send_as("s0", ONE_ROW).await;
    for _ in 0..2 {
        app.process().await;
    }
    let everything = Selection::default();
    let queries = app.operator.queries();
    let status = async {
        queries.overview(&everything).await.unwrap();
        queries.refusals(&everything).await.unwrap();
        queries.undelivered(&everything).await.unwrap();
        queries.inbox(&everything).await.unwrap();
    };
    [
        calls_of(&app, app.process()).await,
        calls_of(&app, app.send_as("s0", ONE_ROW)).await,
        calls_of(&app, status).await,
        calls_of(&app, app.requests(&everything, None, 20)).await,
    ]
}

#[tokio::test(start_paused = true)]
async fn idle_senders_cost_no_call_and_a_hundred_idle_datasets_cost_two_calls_of_status() {
    let [run, post, status, requests] = costs(1, 1).await;
    let many = costs(2000, 1000).await;

    println!("an idle run, a post, status and requests make {many:?} calls");
    assert_eq!(many, [run, post, status + 2 * 9, requests]);
}

#[tokio::test(start_paused = true)]
async fn status_counts_the_backlogs_of_many_datasets_side_by_side() {
    let dataset = |number| {
        DATASET
            .replace("datasets.d", &format!("datasets.d{number}"))
            .replace("{id}", &format!("d{number}#{{id}}"))
    };
    let app = App::start(&String::from_iter((0..32).map(dataset))).await;
    for number in 0..32 {
        app.post(&format!("d{number}/requests"), &[], ONE_ROW).await.accepted();
    }
    app.faults.set(|_| Fault::Slow(Duration::from_secs(1)));

    let began = Instant::now();
    let overviews = app.operator.queries().overview(&Selection::default()).await.unwrap();

    assert_eq!(Vec::from_iter(overviews.iter().map(|overview| overview.backlog)), [1; 32]);
    assert!(began.elapsed() < Duration::from_secs(16), "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn one_busy_destination_among_many_gets_several_calls_at_once() {
    let app = with_notified_senders(200, "").await;
    for _ in 0..32 {
        app.send_as("s0", ONE_ROW).await;
    }
    app.faults.set(|call| {
        if call.store == Store::Receiver {
            Fault::Slow(Duration::from_secs(1))
        } else {
            Fault::None
        }
    });

    let began = Instant::now();
    app.process().await;

    assert_eq!(app.notifications_to("s0").len(), 32);
    assert!(began.elapsed() < Duration::from_secs(6), "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_signature_among_thousands_of_signers_is_tried_only_for_the_sender_that_the_url_names() {
    const SECRET: &str = "whsec_bm90aWNlcy1zZWNyZXQ=";
    let signer = |number| {
        format!(
            "[senders.s{number}]\nwebhook_secrets = [{{ secrets_manager = 'forebay/s{number}' }}]\ndatasets = ['d']\n"
        )
    };
    let settings =
        format!("{DATASET}shared_keys = true\n{}", String::from_iter((0..2000).map(signer)));
    // The fault layer answers for Secrets Manager, so nothing connects to this endpoint.
    let app = App::with_variables(
        &settings,
        &[("AWS_ENDPOINT_URL_SECRETS_MANAGER", "http://127.0.0.1:1")],
    )
    .await;
    app.faults.set(|call| match call.store {
        Store::Secrets if call.json["SecretId"] == "forebay/s1999" => {
            Fault::Reply(200, format!(r#"{{"SecretString":"{SECRET}"}}"#))
        }
        Store::Secrets => {
            Fault::Reply(200, r#"{"SecretString":"whsec_b3RoZXIgc2VjcmV0IGZvciB0ZXN0cw=="}"#.into())
        }
        _ => Fault::None,
    });
    let now = app.clock.now().as_second();
    let signature = Webhook::new(SECRET).unwrap().sign("1", now, ONE_ROW.as_bytes()).unwrap();
    let time = now.to_string();
    let headers =
        [("webhook-id", "1"), ("webhook-timestamp", &time), ("webhook-signature", &signature)];
    let post = async |query: &str| {
        app.call("POST", &format!("/v1/datasets/d/requests{query}"), &headers, ONE_ROW).await
    };

    assert_refused(&post("").await, 401, "invalid_signature", "?sender=NAME");
    assert_refused(&post("?sender=nobody").await, 401, "invalid_signature", "?sender=NAME");
    assert_eq!(post("?sender=s0").await.problem(), (401, "invalid_signature"));
    post("?sender=s1999").await.accepted();

    assert_eq!(
        app.faults.take_calls().iter().filter(|call| call.store == Store::Secrets).count(),
        2
    );
}

/// Stores a backlog of the sender `default` that ended an hour ago, and returns its ids, newest first.
async fn store_backlog(app: &App, requests: u64) -> Vec<String> {
    let start = app.clock.now().as_millisecond() as u64 - 3_600_000 - requests * 10;
    let mut ids = Vec::new();
    for number in 0..requests {
        let millis = start + number * 10;
        let id = format!("{:08x}-{:04x}-7000-8000-000000000000", millis >> 16, millis & 0xffff);
        let put = app
            .stores
            .s3
            .put_object()
            .bucket(app.stores.bucket())
            .key(format!("pending/d/{id}.default"));
        put.body(records(0..1).into_bytes().into()).send().await.unwrap();
        ids.push(id);
    }
    ids.reverse();
    ids
}

#[tokio::test(start_paused = true)]
#[ignore = "stores 30,000 payloads"]
async fn the_newest_requests_of_a_large_backlog_are_listed_without_reading_all_of_it() {
    let app = App::start(DATASET).await;
    let ids = store_backlog(&app, 30_000).await;

    app.faults.take_calls();
    let page = app.get("d/requests?limit=1").await;
    let calls = app.faults.take_calls().len();

    println!("the newest request took {calls} calls");
    assert!(calls <= 20);
    assert_eq!(page.json["requests"][0]["requestId"], ids[0]);
}

#[tokio::test(start_paused = true)]
async fn the_pages_of_a_backlog_of_several_listings_have_every_request_once() {
    let app = App::start(DATASET).await;
    let ids = store_backlog(&app, 2300).await;

    let mut listed = Vec::new();
    let mut cursor = Some(String::new());
    while let Some(from) = cursor {
        let page = app.get(&format!("d/requests?limit=700&cursor={from}")).await.json;
        let requests = page["requests"].as_array().unwrap();
        listed.extend(
            requests.iter().map(|receipt| receipt["requestId"].as_str().unwrap().to_owned()),
        );
        cursor = page["next"].as_str().map(Into::into);
    }

    assert_eq!(listed, ids);
    let by_command = app.requests(&Selection::default(), None, 3000).await;
    assert_eq!(
        BTreeSet::from_iter(by_command.iter().map(|receipt| receipt.request_id)).len(),
        2300
    );
}
