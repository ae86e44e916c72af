//! Tests of files in the inbox under kills, overwrites and changes of the settings.

use forebay_tests::{
    App, DATASET,
    faults::{Call, Fault},
};

use crate::{wait, within};

fn settings(more: &str) -> String {
    format!("{DATASET}inbox = true\n{more}")
}

fn file(value: &str) -> String {
    format!("id,ts,v\na,1,{value}\n")
}

fn is_on_the_inbox(call: &Call, operation: &str) -> bool {
    call.operation == operation && call.keys[0].starts_with("inbox/")
}

async fn value(app: &App) -> String {
    app.stores.items().await["a/1"]["v"].as_str().unwrap().into()
}

#[tokio::test(start_paused = true)]
async fn a_kill_at_any_call_leaves_one_request_even_if_the_settings_then_change() {
    for kill in [Fault::KillBefore, Fault::KillAfter] {
        for target in 1.. {
            let mut app = App::start(&settings("")).await;
            let mut calls = 0;
            let kill = kill.clone();
            app.drop_file("d/default/a.csv", "id,ts,v\na,1,first\nb,1,x\nTotal,1,2\n").await;
            app.faults.set(move |_| {
                calls += 1;
                if calls == target { kill.clone() } else { Fault::None }
            });
            if app.killable(app.process()).await.is_some() {
                assert!(target > 15, "only {target} calls were reached");
                break;
            }
            app.faults.clear();
            app.change_settings(&settings("csv = { skip_last_rows = 1 }"));
            for _ in 0..2 {
                wait(60).await;
                app.process().await;
            }
            let [receipt] = app.receipts().await.try_into().expect("one request");
            let rows = receipt.rows.unwrap();
            assert_eq!(
                (rows.written, value(&app).await.as_str()),
                (rows.total, "first"),
                "call {target}"
            );
            assert_eq!(
                (app.stores.keys("inbox/").await.len(), app.stores.archived().await.len()),
                (0, 1)
            );
            app.assert_drained().await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_file_that_is_overwritten_as_it_is_taken_is_not_lost() {
    for (slow, taken) in [("CopyObject", 1), ("HeadObject", 2), ("DeleteObject", 2)] {
        let app = App::start(&settings("")).await;
        app.drop_file("d/default/a.csv", file("old")).await;
        let delay = Fault::Slow(std::time::Duration::from_secs(2));
        app.faults
            .set(move |call| if is_on_the_inbox(call, slow) { delay.clone() } else { Fault::None });
        let overwrite = async {
            tokio::time::sleep(std::time::Duration::from_millis(1500)).await;
            app.drop_file("d/default/a.csv", file("new")).await;
        };
        futures::join!(app.process(), overwrite);
        assert_eq!(app.stores.keys("inbox/").await.len(), 1, "{slow}");
        app.process().await;
        assert_eq!(
            (value(&app).await.as_str(), app.receipts().await.len()),
            ("new", taken),
            "{slow}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_file_ranks_by_when_it_was_stored_and_the_same_bytes_put_again_are_a_new_request() {
    let app = App::start(&settings("")).await;
    app.drop_file("d/default/a.csv", file("dropped")).await;
    wait(2).await;
    app.post("d/requests", &[("content-type", "text/csv")], file("posted")).await.accepted();
    wait(2).await;
    // The file is dropped again while its first copy is being made.
    app.faults.set(|call| {
        if is_on_the_inbox(call, "CopyObject") {
            Fault::Slow(std::time::Duration::from_secs(4))
        } else {
            Fault::None
        }
    });
    let again = async {
        wait(4).await;
        app.drop_file("d/default/a.csv", file("dropped")).await;
    };
    futures::join!(app.process(), again);
    assert_eq!(value(&app).await, "posted");
    app.process().await;
    assert_eq!((value(&app).await.as_str(), app.receipts().await.len()), ("dropped", 3));
}

#[tokio::test(start_paused = true)]
async fn of_two_files_that_are_taken_under_one_name_the_later_wins_however_soon_it_comes() {
    let app = App::start(&settings("")).await;
    for number in 0..12 {
        app.drop_file("d/default/a\n\u{1}.csv", file(&number.to_string())).await;
        app.process().await;
        assert_eq!(value(&app).await, number.to_string());
    }
}

#[tokio::test(start_paused = true)]
async fn a_file_that_cannot_be_taken_counts_as_backlog_and_holds_up_nothing() {
    let app = App::start(&settings("")).await;
    app.drop_file("d/default/secret.csv", file("x")).await;
    app.drop_file("d/default/other.csv", "id,ts\nb,1\n").await;
    let is_denied = |call: &Call| call.keys.first().is_some_and(|key| key.ends_with("secret.csv"));
    app.faults.set(move |call| if is_denied(call) { Fault::Denied } else { Fault::None });
    wait(1000).await;
    let report = app.processor.process(&within(60)).await.unwrap().datasets.remove("d").unwrap();
    assert_eq!((report.rows.written, report.unfinished), (1, true));
    assert!(report.oldest_pending_seconds >= 1000);
    let [problem] = report.problems.try_into().unwrap();
    assert!(problem.contains("AccessDenied") && !problem.contains("secret"), "{problem}");
}

#[tokio::test(start_paused = true)]
async fn a_nightly_file_mirrors_its_source() {
    let app = App::start(&settings("snapshot = { scope = 'dataset', always = true, senders = ['acme'] }\n[senders.acme]\ndatasets = ['d']")).await;
    for ids in ["abc", "acd"] {
        let rows = String::from_iter(ids.chars().map(|id| format!("{id},1\n")));
        app.drop_file("d/acme/all.csv", format!("id,ts\n{rows}")).await;
        app.process().await;
        assert_eq!(String::from_iter(app.stores.items().await.into_keys()).replace("/1", ""), ids);
        wait(86_400).await;
    }
    // A file removes items only if its sender is allowed to send snapshots.
    app.drop_file("d/default/one.csv", file("x")).await;
    app.process().await;
    assert_eq!(app.stores.items().await.len(), 3);
}

#[tokio::test(start_paused = true)]
async fn the_last_name_wins_among_the_files_of_one_second() {
    for is_reversed in [false, true] {
        let app = App::start(&settings("")).await;
        let mut numbers = Vec::from_iter(1..=12);
        if is_reversed {
            numbers.reverse();
        }
        // Each pair of neighbouring files shares a key, so the table shows the whole order.
        for number in numbers {
            let body = format!("id,ts,n\na,{number},{number}\na,{},{number}\n", number - 1);
            app.drop_file(&format!("d/default/changes-{number}.csv"), body).await;
        }
        app.process().await;
        let items = app.stores.items().await;
        for number in 1..=12 {
            assert_eq!(items[&format!("a/{}", number - 1)]["n"], number.to_string());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_file_that_shows_up_late_still_ranks_by_its_name() {
    for seed in 0..6 {
        let app = App::start(&settings("")).await;
        // S3 dates a multipart upload by its start.
        let started = app.clock.now();
        for number in [5, 9, 2] {
            let body = format!("id,ts,n\na,{seed},{number}\n");
            app.stores.drop_file(&format!("d/default/changes-{number}.csv"), body, started).await;
            app.process().await;
        }
        let names = app.receipts().await.into_iter().map(|it| it.source.unwrap());
        assert_eq!(Vec::from_iter(names), ["changes-2.csv", "changes-5.csv", "changes-9.csv"]);
    }
}
