//! The keys of timers, which are the objects under `pending/` that stand for work due later.

use std::{collections::BTreeSet, fmt};

use forebay_format::model::{
    ids::{DatasetName, RequestRef},
    versions::{EARLY_RETRY_TIMER, RECHECK_TIMER, RETRY_PASS_TIMER},
};

use super::{
    keys::{ChunkKey, PENDING, split},
    listing::ListPage,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TimerKind {
    RetryPass,
    Recheck,
    EarlyRetry,
}

#[derive(Debug, Clone)]
pub struct Timer {
    pub dataset: DatasetName,
    /// The time at which the work is due, in epoch milliseconds.
    pub due: i64,
    pub job: TimerJob,
}

/// What a timer asks for. Each variant's comment gives the end of its key.
#[derive(Debug, Clone)]
pub enum TimerJob {
    /// `<dataset>.retry-v1.<due>` continues the retry pass that began at `due`.
    RetryPass,
    /// `<dataset>.looks-v1/<due>-<random>` rechecks the deleted keys that the object lists.
    Recheck { random: u64 },
    /// `<dataset>.early-v1/<due>.<failed at>.<chunk>.<request id>.<sender>` retries the failed rows
    /// of one chunk. `failed_at` is in epoch milliseconds.
    EarlyRetry { chunk: ChunkKey, failed_at: i64 },
}

impl TimerKind {
    const ALL: [Self; 3] = [Self::RetryPass, Self::Recheck, Self::EarlyRetry];

    /// Returns what the keys of a dataset's timers of this kind start with.
    pub fn prefix(self, dataset: &DatasetName) -> String {
        format!("{PENDING}{dataset}{}", self.infix())
    }

    /// Returns the dataset and the kind of each queue of timers that shows in a listing of the top
    /// level of `pending/`.
    pub fn queues_in(top_level: &ListPage) -> BTreeSet<(Self, DatasetName)> {
        let folders = top_level.folders.iter().map(|folder| format!("{PENDING}{folder}/"));
        let keys = top_level.objects.iter().map(|object| object.key.clone());
        let queues = folders.chain(keys).filter_map(|key| {
            let (dataset, kind, _) = Self::split(&key)?;
            Some((kind, dataset))
        });
        queues.collect()
    }

    /// Returns whether a folder of `pending/` holds timers instead of payloads.
    pub fn is_timer_folder(folder: &str) -> bool {
        Self::split(&format!("{PENDING}{folder}/")).is_some()
    }

    fn infix(self) -> String {
        match self {
            Self::RetryPass => format!(".retry-{RETRY_PASS_TIMER}."),
            Self::Recheck => format!(".looks-{RECHECK_TIMER}/"),
            Self::EarlyRetry => format!(".early-{EARLY_RETRY_TIMER}/"),
        }
    }

    /// Splits a key into its dataset, its kind and the rest.
    fn split(key: &str) -> Option<(DatasetName, Self, &str)> {
        let name = key.strip_prefix(PENDING)?;
        let (dataset, rest) = name.split_at(name.find('.')?);
        let dataset = dataset.parse().ok()?;
        let kind = Self::ALL.into_iter().find(|kind| rest.starts_with(&kind.infix()))?;
        Some((dataset, kind, &rest[kind.infix().len()..]))
    }
}

impl Timer {
    pub fn parse(key: &str) -> Option<Self> {
        let (dataset, kind, name) = TimerKind::split(key)?;
        let (due, job) = match kind {
            TimerKind::RetryPass => (name, TimerJob::RetryPass),
            TimerKind::Recheck => {
                let [due, random] = split(name, '-')?;
                (due, TimerJob::Recheck { random: u64::from_str_radix(random, 16).ok()? })
            }
            TimerKind::EarlyRetry => {
                let [due, failed_at, index, id, sender] = split(name, '.')?;
                let request = RequestRef {
                    dataset: dataset.clone(),
                    sender: sender.parse().ok()?,
                    id: id.parse().ok()?,
                };
                let chunk = ChunkKey { request, index: index.parse().ok()? };
                (due, TimerJob::EarlyRetry { chunk, failed_at: failed_at.parse().ok()? })
            }
        };
        let timer = Self { dataset, due: due.parse().ok()?, job };
        // An object that someone has put under a similar name is not Forebay's to delete.
        (timer.to_string() == key).then_some(timer)
    }

    pub fn kind(&self) -> TimerKind {
        match self.job {
            TimerJob::RetryPass => TimerKind::RetryPass,
            TimerJob::Recheck { .. } => TimerKind::Recheck,
            TimerJob::EarlyRetry { .. } => TimerKind::EarlyRetry,
        }
    }

    /// Returns whether the work is due. A retry pass has already begun when its timer is stored, so
    /// it is due whatever the clock of another function says.
    pub fn is_due(&self, now_millis: i64) -> bool {
        self.kind() == TimerKind::RetryPass || self.due <= now_millis
    }
}

impl fmt::Display for Timer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = self.kind().prefix(&self.dataset);
        let due = self.due;
        match &self.job {
            TimerJob::RetryPass => write!(f, "{prefix}{due}"),
            TimerJob::Recheck { random } => write!(f, "{prefix}{due:015}-{random:x}"),
            TimerJob::EarlyRetry { chunk: ChunkKey { request, index }, failed_at } => {
                write!(f, "{prefix}{due:015}.{failed_at}.{index}.{}.{}", request.id, request.sender)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REQUEST: &str = "019ca90e-2f01-7a3c-8d21-6f0b5c1e9a47";

    #[test]
    fn each_kind_of_stored_key_is_read_and_written_back_unchanged() {
        let early = format!("pending/a.early-v1/001700000060000.1700000000000.3.{REQUEST}.acme");
        let keys = [
            ("pending/a.retry-v1.1700000060000", TimerKind::RetryPass),
            ("pending/a.looks-v1/001700000060000-9f", TimerKind::Recheck),
            (early.as_str(), TimerKind::EarlyRetry),
        ];
        for (key, kind) in keys {
            let timer = Timer::parse(key).unwrap();
            assert_eq!((timer.kind(), timer.due), (kind, 1_700_000_060_000));
            assert_eq!(timer.to_string(), key);
        }
    }

    #[test]
    fn a_payload_and_a_copy_of_a_timer_are_no_timers() {
        assert!(Timer::parse(&format!("pending/a/{REQUEST}.acme")).is_none());
        assert!(Timer::parse("pending/a.looks-v1/001700000060000-9f.bak").is_none());
    }
}
