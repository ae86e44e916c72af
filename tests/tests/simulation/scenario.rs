//! The features that each seed exercises.

/// Each feature depends on the seed's number with a different period. The first ten seeds therefore
/// have each feature several times, and a long run of seeds has every combination.
pub struct Scenario {
    pub datasets: &'static [&'static str],
    /// The fault phase in which the new settings replace the old. If this is `None`, the new
    /// settings apply throughout.
    pub settings_change_in: Option<usize>,
    pub has_uploads: bool,
    pub has_pauses: bool,
    pub has_skew: bool,
    pub has_discards: bool,
    pub has_cap: bool,
    /// One request has more rows than a chunk, a large envelope, and several ranges of bytes.
    pub has_long_request: bool,
    /// Some payloads crash every run that fetches them. This needs two datasets.
    pub has_crashes: bool,
    /// Receipts expire between the fault phases.
    pub has_idle_month: bool,
    /// The first fault phase begins with more requests than one run can clear.
    pub has_backlog: bool,
    /// Posts are signed as GitHub signs them, differ in each redelivery, and have rows to skip.
    pub has_vendor: bool,
}

impl Scenario {
    pub fn of(seed: u64) -> Self {
        let has_backlog = seed % 50 == 3;
        Self {
            datasets: if seed % 2 == 1 && !has_backlog { &["d", "e"] } else { &["d"] },
            settings_change_in: (!seed.is_multiple_of(3)).then_some(usize::from(seed % 9 == 8)),
            has_uploads: seed % 29 % 5 != 3,
            has_pauses: matches!(seed % 7, 2 | 5),
            has_skew: seed % 11 % 2 == 1,
            has_discards: (seed % 13).is_multiple_of(2),
            has_cap: seed % 19 % 5 == 4 && !has_backlog,
            has_long_request: matches!(seed % 23, 0 | 11),
            has_crashes: seed % 4 == 1 && !has_backlog,
            has_idle_month: seed % 17 % 3 == 1,
            has_backlog,
            has_vendor: seed % 5 == 2,
        }
    }
}
