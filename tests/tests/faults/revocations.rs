//! Tests that tokens end on time and that rotations drop nothing, while S3 fails now and then.

use std::time::Duration;

use forebay_core::duration;
use forebay_tests::{
    App,
    faults::{Actor, Fault},
    records,
    sellers::*,
};
use serde_json::json;
use tokio::time::Instant;

use crate::{wait, wait_millis};

/// Makes this share of `receive`'s reads of the senders fail.
fn fail_reads(app: &App, seed: u64, percent: u8) {
    let mut random = fastrand::Rng::with_seed(seed);
    app.faults.set(move |call| {
        let is_read =
            call.actor == Actor::Receive && call.keys.iter().any(|key| key.starts_with("senders/"));
        let faults = [
            Fault::ServerError,
            Fault::Timeout,
            Fault::LostReply,
            Fault::Slow(Duration::from_secs(9)),
        ];
        if is_read && random.u8(..100) < percent {
            random.choice(faults).unwrap()
        } else {
            Fault::None
        }
    });
}

async fn post(app: &App, token: &str) -> u16 {
    app.call_as(token, "POST", "d/requests", records(0..1)).await.status
}

#[tokio::test(start_paused = true)]
async fn a_warm_function_refuses_a_revoked_token_within_a_minute() {
    for (seed, percent) in (0..12).zip([0, 30, 70, 100].into_iter().cycle()) {
        let app = App::start(MARKET).await;
        let token = app.add_seller("north", json!({})).await;
        assert_eq!(post(&app, &token).await, 202);
        fail_reads(&app, seed, percent);
        wait(seed).await;
        app.operator.senders().revoke(&name("north")).await.unwrap();

        let (revoked, mut last_accepted) = (Instant::now(), Duration::ZERO);
        while revoked.elapsed().as_secs() < 150 {
            match post(&app, &token).await {
                202 => last_accepted = revoked.elapsed(),
                401 => {}
                status => assert!(status == 503 && percent > 0, "{status}"),
            }
            wait_millis(900).await;
        }
        let limit = Duration::from_secs(if percent == 0 { 20 } else { 60 });
        assert!(last_accepted <= limit, "seed {seed}: accepted after {last_accepted:?}");
        assert!(
            percent < 100 || last_accepted.as_secs() > 40,
            "the last copy serves during an outage"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_rotation_refuses_neither_token_until_the_overlap_ends() {
    for (seed, percent) in (0..9).zip([0, 10, 30].into_iter().cycle()) {
        let app = App::start(MARKET).await;
        let old = app.add_seller("north", json!({})).await;
        assert_eq!(post(&app, &old).await, 202);
        fail_reads(&app, seed, percent);
        let (north, overlap) = (name("north"), duration("3m").unwrap());
        let new = app.operator.senders().rotate(&north, overlap, None).await.unwrap().token;

        let (rotated, mut has_new_worked) = (Instant::now(), false);
        while rotated.elapsed().as_secs() < 170 {
            // Until the new token has been read once, a failed read is a 503, which a sender repeats.
            match post(&app, &new).await {
                202 => has_new_worked = true,
                status => assert!(
                    status == 503 && percent > 0 && !has_new_worked,
                    "seed {seed}: {status}"
                ),
            }
            assert_eq!(post(&app, &old).await, 202, "seed {seed}");
            wait(2).await;
        }
        wait(11).await;
        assert_eq!([post(&app, &old).await, post(&app, &new).await], [401, 202], "seed {seed}");
    }
}
