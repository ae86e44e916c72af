//! What a dataset is told by a run that arrivals have started.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep_until},
};

use super::Bell;

/// The least time between two listings. What lands meanwhile shares its batches.
const GATHER: Duration = Duration::from_millis(100);

pub struct Arrivals {
    /// Rung when a payload has landed.
    pub bell: Bell,
    /// The run's, of which the dataset has one.
    places: Arc<Semaphore>,
    listed_at: Mutex<Instant>,
}

impl Arrivals {
    pub fn new(bell: Bell, places: Arc<Semaphore>) -> Self {
        Self { bell, places, listed_at: Mutex::new(Instant::now()) }
    }

    /// Whether another dataset may be waiting for its place.
    pub fn must_make_way(&self) -> bool {
        self.places.available_permits() == 0
    }

    /// Waits until the next listing may be made.
    pub async fn gather(&self) {
        let due = *self.listed_at.lock() + GATHER;
        sleep_until(due).await;
    }

    pub fn note_listing(&self) {
        *self.listed_at.lock() = Instant::now();
    }
}
