//! The function instances: which settings each instance has, and how far off its clocks are.

use std::{cell::Cell, fmt::Write};

use fastrand::Rng;
use forebay_core::Clock;
use forebay_tests::{App, TOKEN, token_hash};
use jiff::{SignedDuration, Timestamp};

use crate::{model::SKIPPED_NOTES, scenario::Scenario};

pub const START: Timestamp = Timestamp::constant(1_772_323_200, 0);
pub const VENDORS_SECRET: &str = "secret";
/// The largest clock skew, which is longer than a lease and than most runs.
const MAX_SKEW_MILLIS: i64 = 90_000;

/// The settings before or after a change. The old settings look for records in another member of
/// the body, and declare `size` as a date.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SettingsVersion {
    Old,
    New,
}

impl SettingsVersion {
    /// Returns the name of the body's member that holds the records.
    pub fn records(self) -> &'static str {
        match self {
            Self::Old => "results",
            Self::New => "rows",
        }
    }

    /// Returns the value of every item's `edition` attribute, which shows which settings wrote the
    /// item.
    pub fn stamp(self) -> &'static str {
        match self {
            Self::Old => "old-settings",
            Self::New => "new-settings",
        }
    }
}

/// The options of one dataset, which are the same in the old and the new settings.
pub struct DatasetOptions {
    pub name: &'static str,
    pub is_versioned: bool,
    pub merges: bool,
    pub has_cap: bool,
    pub has_vendor: bool,
}

pub fn settings(datasets: &[DatasetOptions], settings_version: SettingsVersion) -> String {
    let records = settings_version.records();
    let stamp = settings_version.stamp();
    let size = if settings_version == SettingsVersion::Old { "date" } else { "string" };
    let mut text = String::new();
    for DatasetOptions { name, is_versioned, merges, has_cap, has_vendor } in datasets {
        let version = if *is_versioned { "version = 'rev'" } else { "" };
        let write = if *merges { "merge" } else { "replace" };
        let cap = if *has_cap { "max_writes_per_second = 40" } else { "" };
        let skipped = Vec::from_iter(SKIPPED_NOTES);
        let skip = format!("skip_when = {{ field = 'note', in = {skipped:?} }}");
        let skip = if *has_vendor { &skip } else { "" };
        writeln!(
            text,
            "[datasets.{name}]
            partition_key = {{ name = 'pk', value = '{name}#{{id}}' }}
            sort_key = {{ name = 'sk', value = '{{ts}}' }}
            records = '/{records}'
            unknown_fields = 'drop'
            max_retry_runs = 2
            write = '{write}'
            {version}
            {cap}
            {skip}
            fields.rev = {{ type = 'number' }}
            fields.mark = {{ type = 'string' }}
            fields.note = {{ type = 'number' }}
            fields.size = {{ type = '{size}' }}
            fields.edition = {{ type = 'string', default = '{stamp}' }}"
        )
        .unwrap();
    }
    let names = datasets.iter().filter(|dataset| dataset.has_vendor).map(|dataset| dataset.name);
    let (names, hash) = (Vec::from_iter(names), token_hash(TOKEN));
    if !names.is_empty() {
        // The vendor takes over the test's token, which it needs for uploads and receipts.
        text += &format!(
            "[senders.vendor]\nsignature = 'github'\nwebhook_secrets = [{{ env = 'VENDOR' }}]
            token_sha256 = ['{hash}']\ndatasets = {names:?}"
        );
    }
    text
}

/// One instance of each function, all with the same settings.
pub struct Instance {
    pub app: App,
    pub settings_version: SettingsVersion,
    pub receivers_clock: Clock,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Rollout {
    NotBegun,
    /// New runs start on both old and new instances.
    UnderWay,
    Done,
}

pub struct SimulatedDeployment {
    pub rollout: Cell<Rollout>,
    old: [Instance; 2],
    new: [Instance; 2],
}

impl SimulatedDeployment {
    pub fn new(
        app: &App,
        datasets: &[DatasetOptions],
        scenario: &Scenario,
        random: &mut Rng,
    ) -> Self {
        let max_skew = if scenario.has_skew { MAX_SKEW_MILLIS } else { 0 };
        let mut instance = |settings_version| {
            let (mut app, mut clocks) = (app.clone(), Vec::new());
            app.change_settings(&settings(datasets, settings_version));
            app.change_functions(|function| {
                let skew = SignedDuration::from_millis(random.i64(-max_skew..=max_skew));
                let clock = Clock::simulated(START + skew);
                clocks.push(clock);
                function.with_clock(clock)
            });
            Instance { app, settings_version, receivers_clock: clocks[0] }
        };
        let rollout = scenario.settings_change_in.map_or(Rollout::Done, |_| Rollout::NotBegun);
        Self {
            rollout: Cell::new(rollout),
            old: [SettingsVersion::Old; 2].map(&mut instance),
            new: [SettingsVersion::New; 2].map(&mut instance),
        }
    }

    /// Chooses the instance that gets the next invocation.
    pub fn pick(&self, random: &mut Rng) -> &Instance {
        let is_old = match self.rollout.get() {
            Rollout::NotBegun => true,
            Rollout::UnderWay => random.u8(..5) < 2,
            Rollout::Done => false,
        };
        self.pick_with(if is_old { SettingsVersion::Old } else { SettingsVersion::New }, random)
    }

    pub fn pick_with(&self, settings_version: SettingsVersion, random: &mut Rng) -> &Instance {
        let instances =
            if settings_version == SettingsVersion::Old { &self.old } else { &self.new };
        &instances[random.usize(..2)]
    }
}
