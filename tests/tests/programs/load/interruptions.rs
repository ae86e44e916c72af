//! Tests that a load goes on where it stopped, however it was stopped.

use std::{
    os::unix::fs::PermissionsExt,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use super::table::*;
use crate::harness::*;

const LOAD: &str = "load a.csv --table Products -y";

/// Lets every call pass, and returns the count of the rows that are sent from now on.
fn count_rows(shop: &Shop) -> Arc<AtomicUsize> {
    let sent = Arc::new(AtomicUsize::new(0));
    let counter = sent.clone();
    shop.react(move |call| {
        counter.fetch_add(call.rows, Relaxed);
        Reaction::Pass
    });
    sent
}

/// Starts a load, and returns it once the table has taken `rows` rows and has stopped answering.
async fn stalled_after(shop: &Shop, rows: usize) -> Program {
    let sent = Arc::new(AtomicUsize::new(0));
    let counter = sent.clone();
    shop.react(move |call| match counter.fetch_add(call.rows, Relaxed) {
        before if before >= rows && call.rows > 0 => Reaction::Hang,
        _ => Reaction::Pass,
    });
    let load = shop.in_background(LOAD);
    wait_for("the rows", async || (sent.load(Relaxed) > rows).then_some(())).await;
    load
}

async fn exit_code(program: &Program) -> i32 {
    wait_for("the load to end", async || program.exit_status()).await.code().unwrap()
}

#[tokio::test]
async fn a_kill_at_any_call_to_the_table_is_made_good_by_the_same_command() {
    for target in 1.. {
        let shop = Shop::new().await;
        shop.write("a.csv", products(60) + ",1\n");
        let calls = Arc::new(AtomicUsize::new(0));
        let counter = calls.clone();
        shop.react(move |_| {
            if counter.fetch_add(1, Relaxed) + 1 >= target {
                Reaction::Hang
            } else {
                Reaction::Pass
            }
        });

        let mut load = shop.in_background(LOAD);
        let is_reached = async || (calls.load(Relaxed) >= target).then_some(true);
        let was_killed =
            wait_for("the call", async || is_reached().await.or(load.exit_status().map(|_| false)))
                .await;
        if !was_killed {
            assert!(target > 7, "only {target} calls were reached");
            return;
        }
        load.kill();
        count_rows(&shop);

        shop.forebay(LOAD).await.exits(3).says("60 written, 1 rejected");
        assert_has_products(&shop, 60).await;
        assert_eq!(shop.unfinished_loads(), 0);
    }
}

#[tokio::test]
async fn after_ctrl_c_only_the_rows_in_flight_are_sent_again() {
    let shop = Shop::new().await;
    shop.write("a.csv", products(3000));
    let load = stalled_after(&shop, 1500).await;

    shop.forebay(LOAD).await.exits(1).says("another `forebay load` is loading this file");
    let folder = std::fs::read_dir(shop.path(STATE)).unwrap().next().unwrap().unwrap();
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    load.interrupt();
    assert_eq!(exit_code(&load).await, 3, "{}", load.output());
    assert!(load.output().contains("The same command goes on from there"), "{}", load.output());

    let sent = count_rows(&shop);
    let ran = shop.forebay("load a.csv --table Products --rate 100000").await;
    ran.exits(0).says("Going on").says("3000 written");
    assert!(sent.load(Relaxed) < 2500, "{sent:?}");
    assert_has_products(&shop, 3000).await;
}

#[tokio::test]
async fn a_changed_file_starts_afresh() {
    let shop = Shop::new().await;
    shop.write("a.csv", products(3000).replace(",1", ",9"));
    stalled_after(&shop, 2500).await.kill();
    shop.write("a.csv", products(3000));
    count_rows(&shop);

    shop.forebay(LOAD).await.exits(0).says("starts afresh").says("3000 written");

    assert_has_products(&shop, 3000).await;
}

#[tokio::test]
async fn a_file_that_changes_during_its_load_stops_it_before_any_changed_row() {
    let shop = Shop::new().await;
    let file = |mark: &str| {
        let rows = (0..200).map(|number| format!("p{number},{}\n", mark.repeat(100_000)));
        format!("sku,text\n{}", String::from_iter(rows))
    };
    shop.write("a.csv", file("a"));
    let (path, mut changed) = (shop.path("a.csv"), Some(file("b")));
    shop.react(move |call| {
        if let Some(content) = changed.take_if(|_| call.rows > 0) {
            std::fs::write(&path, content).unwrap();
        }
        Reaction::Pass
    });

    shop.forebay(LOAD).await.exits(1).says("a.csv has changed while it was read");

    let items = shop.items().await;
    assert!((1..200).contains(&items.len()), "{} items", items.len());
    assert!(items.values().all(|item| item["text"] == "a".repeat(100_000)));
}

#[tokio::test]
async fn rows_whose_writes_keep_failing_are_retried_before_the_load_ends() {
    let shop = Shop::new().await;
    shop.write("a.csv", products(60));
    let mut failures = 0;
    shop.react(move |call| {
        let fails = call.body.contains("\"p7\"") && failures < 6;
        failures += usize::from(fails);
        if fails { Reaction::LoseReply } else { Reaction::Pass }
    });

    shop.forebay(LOAD).await.exits(0).says("60 written");

    assert_has_products(&shop, 60).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow"]
async fn twenty_kills_during_a_million_rows_lose_none_and_repeat_few() {
    const ROWS: usize = 1_000_000;
    let shop = Shop::new().await;
    shop.write("a.csv", products(ROWS));
    let taken = Arc::new(AtomicUsize::new(0));
    let (counter, mut random) = (taken.clone(), fastrand::Rng::with_seed(1));
    shop.react(move |call| {
        let reaction = match random.u16(..2000) {
            0 if call.rows > 0 => return Reaction::Throttle,
            1..5 if call.rows > 0 => Reaction::LoseReply,
            _ => Reaction::Pass,
        };
        counter.fetch_add(call.rows, Relaxed);
        reaction
    });

    let (mut peak, mut random) = (0, fastrand::Rng::with_seed(2));
    for kill in 0..20 {
        let rows = kill * ROWS / 20 + random.usize(1..ROWS / 20);
        let mut load = shop.in_background(LOAD);
        wait_for("the rows", async || {
            load.assert_running();
            (taken.load(Relaxed) >= rows).then_some(())
        })
        .await;
        peak = peak.max(load.peak_megabytes());
        load.kill();
    }
    shop.forebay(LOAD).await.exits(0).says("1000000 written");

    let repeats = taken.load(Relaxed) - ROWS;
    println!("{repeats} writes were repeated, with a peak of {peak} MB");
    assert_has_products(&shop, ROWS).await;
    // The guide promises that a kill repeats at most 8,000 rows.
    assert!(repeats < 20 * 8000 && peak < 100);
}
