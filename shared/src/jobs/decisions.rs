//! The facts that processing, retries and redrives all record about a row besides its outcome.

use forebay_format::{
    map::{Action, Item, KeyDigest, Mapper, NoItem},
    model::{codes::RowCode, receipt::RowState},
    read::Record,
    settings::Dataset,
};

use crate::{ledger::Decision, runtime::DatasetTask};

/// Returns the digest of the key under which a row is tried. A row that is rejected for repeating a
/// key has a digest too, from which a redrive can tell that its key has been corrected.
pub fn key_digest<'r>(
    dataset: &Dataset,
    mapper: Mapper<'r>,
    record: &'r Record,
    item: &Result<Item<'_>, NoItem>,
) -> Option<KeyDigest> {
    let digest = |action, keys: &[_]| KeyDigest::of(dataset.table.as_deref(), action, keys);
    match item {
        Ok(item) => Some(digest(item.action, &item.keys)),
        Err(NoItem::Rejected(error)) if error.code == RowCode::RepeatedKey => {
            let keys = mapper.without_checks().keys_of(record).ok()?;
            Some(digest(Action::Upsert, &keys))
        }
        Err(_) => None,
    }
}

/// Adds to the task's report the rejected rows of a commit that should raise the alarm.
pub fn report_rejections(task: &DatasetTask<'_>, decisions: &[Decision]) {
    let raises_alarm = |code: RowCode| {
        if code.is_the_senders_fault() {
            task.dataset.alarm_on_rejected
        } else {
            code != RowCode::Cancelled
        }
    };
    let rejected = decisions.iter().filter(|decision| decision.state == RowState::Rejected);
    let kept = rejected.filter_map(|decision| decision.set_aside.as_ref());
    let rows = kept.filter(|row| raises_alarm(row.error.code)).count();
    task.reporter.update(|report| report.alarming_rows += rows as u64);
}
