//! Tests of the limiter and its pacer, on a paused clock.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use futures::FutureExt;
use tokio::time::{Instant, sleep};

use super::{CallResult, Limiter, RateSlot, WriteTotals};
use crate::{store::table::BATCH_ROWS, write::send_deadline::SendDeadline};

const SECOND: Duration = Duration::from_secs(1);

static NO_DEADLINE: LazyLock<SendDeadline> = LazyLock::new(SendDeadline::default);

fn taken(units: u32) -> CallResult {
    CallResult { rows: units, units_taken: units, ..CallResult::default() }
}

fn throttled() -> CallResult {
    CallResult { rows: 1, throttled_rows: 1, ..CallResult::default() }
}

async fn call(limiter: &Limiter, result: CallResult) {
    let slot = limiter.admit(&NO_DEADLINE, 1, 1).await.unwrap();
    sleep(Duration::from_millis(1)).await;
    slot.finish(result);
}

/// Admits as many calls of this size as may be in flight at once.
fn fill(limiter: &Limiter, units: u32) -> Vec<RateSlot<'_>> {
    std::iter::from_fn(|| limiter.admit(&NO_DEADLINE, 1, units).now_or_never()?.ok()).collect()
}

/// Returns a limiter whose table accepted 200 units in a second, and then throttled.
async fn throttled_at_200() -> Limiter {
    let limiter = Limiter::new(Arc::default(), 64, None);
    call(&limiter, taken(200)).await;
    call(&limiter, throttled()).await;
    limiter
}

#[tokio::test(start_paused = true)]
async fn the_window_grows_with_each_success_up_to_its_limit() {
    let limiter = Limiter::new(Arc::default(), 20, None);
    for expected in [8, 16, 20, 20] {
        let slots = fill(&limiter, 1);
        assert_eq!(slots.len(), expected);
        for slot in slots {
            slot.finish(taken(1));
        }
    }
    limiter.limit_window(3);
    assert_eq!(fill(&limiter, 1).len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_large_call_weighs_more_and_even_the_largest_is_sent_by_itself() {
    let limiter = Limiter::new(Arc::default(), 64, None);
    assert_eq!([6, 18, 400].map(|units| fill(&limiter, units).len()), [4, 2, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_slot_lets_the_next_call_go() {
    let limiter = Limiter::new(Arc::default(), 1, None);
    let first = limiter.admit(&NO_DEADLINE, 1, 1).await.unwrap();
    let mut second = Box::pin(limiter.admit(&NO_DEADLINE, 1, 1));
    assert!(second.as_mut().now_or_never().is_none());
    drop(first);
    assert!(second.now_or_never().is_some());
}

#[tokio::test(start_paused = true)]
async fn the_first_throttle_sets_a_rate_just_below_what_the_table_took() {
    assert_eq!(Limiter::new(Arc::default(), 64, None).batch_rows(), BATCH_ROWS);
    let limiter = throttled_at_200().await;
    assert_eq!((limiter.pacer.learned_rate(), limiter.batch_rows()), (Some(170.0), 8));
    assert_eq!(limiter.state.lock().window, 4);
    assert_eq!(limiter.totals(), WriteTotals { sent: 201, throttled: 1 });

    let began = Instant::now();
    drop(limiter.admit(&NO_DEADLINE, 1, 170).await);
    drop(limiter.admit(&NO_DEADLINE, 1, 1).await);
    assert!((950..=1000).contains(&began.elapsed().as_millis()), "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn the_rate_climbs_until_the_next_throttle_cuts_it() {
    let limiter = throttled_at_200().await;
    sleep(Duration::from_millis(333)).await;
    let climbed = limiter.pacer.learned_rate().unwrap();
    assert!((339.0..341.0).contains(&climbed), "{climbed}");

    call(&limiter, throttled()).await;
    let cut = limiter.pacer.learned_rate().unwrap();
    assert!((0.69..0.71).contains(&(cut / climbed)), "{cut}");
    sleep(SECOND).await;
    assert!(
        (1.29..1.31).contains(&(limiter.pacer.learned_rate().unwrap() / cut)),
        "now it climbs slowly"
    );
}

#[tokio::test(start_paused = true)]
async fn one_overload_cuts_the_rate_once() {
    let limiter = Limiter::new(Arc::default(), 64, None);
    call(&limiter, taken(200)).await;
    for slot in fill(&limiter, 1) {
        slot.finish(throttled());
    }
    assert_eq!(limiter.pacer.learned_rate(), Some(170.0), "those calls were in flight together");

    sleep(Duration::from_millis(1)).await;
    call(&limiter, CallResult { is_repeat: true, ..throttled() }).await;
    assert!(limiter.pacer.learned_rate().unwrap() > 170.0, "a hot key says nothing of the table");
}

#[tokio::test(start_paused = true)]
async fn a_table_is_starved_after_ten_seconds_of_nothing_but_throttles() {
    let limiter = throttled_at_200().await;
    sleep(SECOND * 9).await;
    assert!(limiter.has_recent_success() && !limiter.is_starved());
    sleep(SECOND * 2).await;
    call(&limiter, throttled()).await;
    assert!(!limiter.has_recent_success() && limiter.is_starved());
    assert_eq!(limiter.pacer.learned_rate(), Some(5.0), "the rate never falls to nothing");
    call(&limiter, taken(1)).await;
    assert!(limiter.has_recent_success() && !limiter.is_starved());
}

#[tokio::test(start_paused = true)]
async fn large_items_in_replies_shrink_batches_and_the_window_until_they_stop_coming() {
    let limiter = Limiter::new(Arc::default(), 8, None);
    call(&limiter, CallResult { old_bytes: 8 * 1024, ..taken(1) }).await;
    assert_eq!((limiter.batch_rows(), fill(&limiter, 1).len()), (BATCH_ROWS, 8));
    call(&limiter, CallResult { old_bytes: 100 * 1024, ..taken(1) }).await;
    assert_eq!((limiter.batch_rows(), fill(&limiter, 1).len()), (2, 1));
    for _ in 0..100 {
        call(&limiter, taken(1)).await;
    }
    assert_eq!((limiter.batch_rows(), fill(&limiter, 1).len()), (BATCH_ROWS, 8));
}

#[tokio::test(start_paused = true)]
async fn datasets_of_one_table_share_its_learned_rate() {
    let first = throttled_at_200().await;
    let second = Limiter::new(first.pacer.clone(), 64, None);
    let began = Instant::now();
    drop(first.admit(&NO_DEADLINE, 1, 170).await);
    drop(second.admit(&NO_DEADLINE, 1, 1).await);
    assert!(began.elapsed().as_millis() >= 950, "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_dataset_whose_keys_alone_are_throttled_does_not_slow_down_the_others() {
    let healthy = Limiter::new(Arc::default(), 64, None);
    let shut_out = Limiter::new(healthy.pacer.clone(), 64, None);
    call(&healthy, taken(200)).await;
    call(&shut_out, throttled()).await;
    assert_eq!(healthy.pacer.learned_rate(), None);
    assert_eq!(fill(&shut_out, 1).len(), 4);
}
