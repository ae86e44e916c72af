//! Tests of the queue's order, slots and wake-ups, on tokio's paused clock.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{AfterTurn, Scheduler};

const SECOND: Duration = Duration::from_secs(1);

/// Runs tasks that each take a second, and returns each start as the task and its second. `after`
/// is given the task and the number of times that it has started.
async fn starts(
    scheduler: &Scheduler<u32>,
    tasks: &[u32],
    after: impl Fn(u32, usize) -> AfterTurn,
) -> Vec<(u32, u64)> {
    let began = Instant::now();
    let log = Mutex::new(Vec::new());
    for task in tasks {
        scheduler.wake(*task);
    }
    scheduler.close();
    let start = async |task| {
        log.lock().push((task, began.elapsed().as_secs()));
        sleep(SECOND).await;
        let times = log.lock().iter().filter(|(other, _)| *other == task).count();
        after(task, times)
    };
    scheduler.run(&start).await;
    log.into_inner()
}

#[tokio::test(start_paused = true)]
async fn tasks_start_in_order_as_slots_come_free_and_a_second_wake_up_adds_no_run() {
    let log = starts(&Scheduler::new(2), &[3, 1, 3, 2], |_, _| AfterTurn::LeaveQueue).await;
    assert_eq!(log, [(3, 0), (1, 0), (2, 1)]);
}

#[tokio::test(start_paused = true)]
async fn a_task_that_yields_goes_behind_those_that_wait() {
    let after = |task, times| {
        if (task, times) == (1, 1) { AfterTurn::Requeue } else { AfterTurn::LeaveQueue }
    };
    let log = starts(&Scheduler::new(1), &[1, 2, 3], after).await;
    assert_eq!(log, [(1, 0), (2, 1), (3, 2), (1, 3)]);
}

#[tokio::test(start_paused = true)]
async fn serial_tasks_run_lowest_first_and_one_at_a_time_beside_the_others() {
    let scheduler = Scheduler::new(4).serializing(|a, b| a / 10 == b / 10);
    let log = starts(&scheduler, &[13, 11, 21, 12], |_, _| AfterTurn::LeaveQueue).await;
    assert_eq!(log, [(11, 0), (21, 0), (12, 1), (13, 2)]);
}

#[tokio::test(start_paused = true)]
async fn a_resting_task_that_is_woken_waits_out_its_rest_without_a_slot() {
    let scheduler = Scheduler::new(1);
    let after = |task, times| {
        if (task, times) != (1, 1) {
            return AfterTurn::LeaveQueue;
        }
        scheduler.wake(1);
        scheduler.wake(2);
        AfterTurn::LeaveQueueForAtLeast(5 * SECOND)
    };
    assert_eq!(starts(&scheduler, &[1], after).await, [(1, 0), (2, 1), (1, 6)]);
}

#[tokio::test(start_paused = true)]
async fn a_running_task_takes_its_own_wake_ups_until_the_scheduler_is_closed() {
    let scheduler = Scheduler::new(2);
    let taken = Mutex::new(Vec::new());
    scheduler.wake(1);
    let running = scheduler.run(|task| {
        let scheduler = &scheduler;
        let taken = &taken;
        async move {
            let mut wake_ups = 0;
            while scheduler.next_wake_up(&task).await {
                wake_ups += 1;
            }
            taken.lock().push(wake_ups);
            AfterTurn::LeaveQueue
        }
    });
    let waking = async {
        for _ in 0..2 {
            sleep(SECOND).await;
            scheduler.wake(1);
        }
        assert_eq!(scheduler.waiting_for_a_slot(), 0);
        scheduler.close();
    };
    futures::join!(running, waking);
    assert_eq!(taken.into_inner(), [2]);
}

#[tokio::test(start_paused = true)]
async fn a_cleared_task_does_not_start_unless_it_is_woken_again() {
    let scheduler = Scheduler::new(1);
    let after = |task, _| {
        if task == 1 {
            scheduler.clear();
            scheduler.wake(3);
        }
        AfterTurn::LeaveQueue
    };
    assert_eq!(starts(&scheduler, &[1, 2, 3], after).await, [(1, 0), (3, 1)]);
}

#[tokio::test(start_paused = true)]
async fn the_spare_slot_lets_no_task_pass_an_earlier_one_of_its_series() {
    // The tens are the series, and odd tasks may use the spare slot.
    let scheduler = Scheduler::<u32>::new(1)
        .serializing(|a, b| a / 10 == b / 10)
        .with_spare_slot_for(|task| task % 2 == 1);
    let log = starts(&scheduler, &[10, 20, 21, 31], |_, _| AfterTurn::LeaveQueue).await;
    assert_eq!(log, [(10, 0), (31, 0), (20, 1), (21, 2)]);
}
