//! Sends payloads that crash the function, and checks that the other dataset still finishes.

use std::time::Duration;

use forebay_tests::faults::{Call, Fault};
use tokio::time::sleep;

use crate::{
    paths::Path,
    world::{QUIET_PERIOD, World},
};

const RUNS: usize = 5;

pub fn crashes(call: &Call, poison: &[String]) -> bool {
    let is_poison =
        |key: &String| key.starts_with("pending/") && poison.iter().any(|id| key.contains(id));
    call.operation == "GetObject" && is_poison(&call.keys[0])
}

impl World {
    /// Runs between the fault phases, on whatever the first phase has left. The payloads keep
    /// crashing the function during the second phase.
    pub async fn send_crashing_payloads(&self) {
        let app = &self.instance().app;
        // The first phase's kills leave datasets under suspicion, which could make either dataset
        // wait for the other. These runs clear them.
        for _ in 0..2 {
            sleep(QUIET_PERIOD).await;
            app.process().await;
        }
        let (crashing, healthy) = [("d", "e"), ("e", "d")][self.random_below(2) as usize];
        let mut poison = Vec::new();
        for _ in 0..1 + self.random_below(6) {
            poison.push(self.post(crashing, 1 + self.random_below(3)).await);
            self.post(self.any_dataset(), self.random_below(4)).await;
        }
        self.post(healthy, 3).await;
        self.poison.replace(poison.clone());
        app.faults
            .set(move |call| if crashes(call, &poison) { Fault::KillAfter } else { Fault::None });

        for run in 0..RUNS {
            // A later run survives if every poison payload is waiting for its next attempt.
            assert!(app.killable(app.process()).await.is_none() || run > 0, "nothing crashed");
            sleep(Duration::from_secs(60)).await;
        }
        app.faults.clear();
        let pending = app.stores.keys(&format!("pending/{crashing}/")).await;
        let is_kept = |id: &String| pending.iter().any(|key| key.contains(id));
        assert!(self.poison.borrow().iter().all(is_kept), "the poison is never dropped");
        assert_eq!(app.stores.keys(&format!("pending/{healthy}/")).await, [""; 0]);
        self.reached(Path::CrashesSparedOtherDataset);
    }
}
