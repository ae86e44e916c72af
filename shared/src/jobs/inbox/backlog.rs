//! Counts the files that stay in the inbox as backlog, so that the alarm on its age sees them.

use std::collections::BTreeMap;

use super::file::{IgnoreReason, InboxFile};
use crate::{deployment::Deployment, runtime::DatasetReport, store::bucket::listing::ListedObject};

/// Counts each misplaced file, and each folder that has no marker. Such a folder is as old as its
/// newest part, so an export that is still being written raises no alarm.
pub fn count_left_over(
    deployment: &Deployment,
    objects: &[ListedObject],
    report: &mut DatasetReport,
) {
    let mut newest_parts = BTreeMap::new();
    for (object, file) in InboxFile::of_all(&deployment.settings, objects) {
        match file {
            Err(IgnoreReason::IncompleteFolder) => {
                let mut folders =
                    Vec::from_iter(object.key.split('/').filter(|name| !name.contains('=')));
                folders.pop();
                let newest = newest_parts.entry(folders).or_insert(object);
                if object.modified > newest.modified {
                    *newest = object;
                }
            }
            Err(reason) if reason.is_misplaced() => count_as_backlog(deployment, object, report),
            _ => {}
        }
    }
    for object in newest_parts.into_values() {
        count_as_backlog(deployment, object, report);
    }
}

pub fn count_as_backlog(
    deployment: &Deployment,
    object: &ListedObject,
    report: &mut DatasetReport,
) {
    let age = deployment.clock.now().duration_since(object.modified).as_secs();
    report.oldest_pending_seconds = report.oldest_pending_seconds.max(age.max(0).unsigned_abs());
    report.backlog += 1;
}
