//! Sends the notices that the ledger's outbox owes, alongside a run's other work.
//!
//! Each destination has a `round` of its own, so one that is slow holds up neither rows nor the others.

mod channel;
mod notice;
mod round;

use std::{sync::Arc, time::Duration};

use futures::future::{join, join_all};
use tokio::time::Instant;

use round::Round;

use crate::{
    deployment::Deployment,
    run::{Bell, Run, RunControl, RunReport},
    secrets::Secrets,
    store::state::outbox::Destination,
};

/// Calls to receivers that a run makes at once, and the most that one receiver gets of them.
const CALLS: usize = 128;
const CALLS_TO_ONE: usize = 16;
/// How long a destination that fails every try is left alone.
const REST: Duration = Duration::from_secs(60);

pub struct Courier<'a> {
    /// For the run's other work, whose ledger then rings the courier's bells.
    pub deployment: Deployment,
    secrets: &'a Secrets,
    control: RunControl,
}

impl<'a> Courier<'a> {
    /// A run that is narrowed, or only counts, leaves the notices to the next.
    pub fn new(deployment: &Deployment, secrets: &'a Secrets, options: &Run) -> Self {
        let is_whole = options.selection.is_whole_datasets() && options.selection.dataset.is_none();
        let served = deployment.destinations().filter(|_| is_whole && !options.dry_run);
        let notice_bells = Arc::new(served.map(|to| (to, Bell::default())).collect());
        let deployment = Deployment { notice_bells, ..deployment.clone() };
        Self { deployment, secrets, control: options.begin() }
    }

    /// Has it send what earlier runs have left, too.
    pub fn look_at_everything(&self) {
        self.bells().for_each(Bell::ring);
    }

    pub fn is_idle(&self) -> bool {
        self.bells().all(Bell::is_quiet)
    }

    /// Sends notices as `work` comes to owe them, and returns when both are done.
    pub async fn alongside<T>(&self, work: impl Future<Output = T>) -> (T, RunReport) {
        let work = async {
            let output = work.await;
            self.bells().for_each(Bell::close);
            output
        };
        let serving = self.deployment.notice_bells.iter().map(|(to, bell)| self.serve(to, bell));
        let (output, reports) = join(work, join_all(serving)).await;
        (output, reports.into_iter().flat_map(|report| report.datasets).collect())
    }

    fn bells(&self) -> impl Iterator<Item = &Bell> {
        self.deployment.notice_bells.values()
    }

    async fn serve(&self, destination: &Destination, bell: &Bell) -> RunReport {
        let at_once = (CALLS / self.deployment.notice_bells.len()).clamp(1, CALLS_TO_ONE);
        let mut round = Round::new(&self.deployment, self.secrets, destination, at_once);
        let mut rests_until = Instant::now();
        while bell.answer().await {
            if rests_until <= Instant::now() && !round.send_those_due(self.control.part()).await {
                rests_until = Instant::now() + REST;
            }
        }
        round.report
    }
}
