//! Step 4 of a snapshot: the guard that holds it if it looks cut off, or looks like the wrong file.

#[cfg(test)]
mod tests;

use forebay_format::{
    model::{
        codes::{Code, RequestCode},
        errors::Refusal,
        limits::SNAPSHOT_ROWS,
        remedy::Remedy,
        warnings::{Warning, WarningCode},
    },
    read::Manifest,
    settings::Dataset,
};

use super::{ScopeCounts, counts::RowEvidence};
use crate::store::state::scopes::PEAK_DAYS;

/// A scope may lose this many items whatever `max_deleted` says, as long as that is at most half of
/// the scope.
const ALWAYS_ALLOWED: u64 = 10;

pub struct RemovalGuard<'a> {
    pub dataset: &'a Dataset,
    pub manifest: &'a Manifest,
    /// The number of rows in the snapshot.
    pub total: u32,
    /// How many fewer items the scope has than at its peak in the last [`PEAK_DAYS`] days.
    pub recent_shrinkage: u64,
}

impl RemovalGuard<'_> {
    /// Returns a refusal if the snapshot must be held, or a warning if it passes only because an
    /// operator has allowed a failed check for this request. `evidence` is `None` only for a
    /// checkpoint of release 0.2.0, which did not record it.
    pub fn check(
        &self,
        counts: &ScopeCounts,
        evidence: Option<&RowEvidence>,
    ) -> Result<Option<Warning>, Refusal> {
        let ScopeCounts { items, to_remove, .. } = *counts;
        if self.manifest.overrides.allow_deletes {
            return Ok(None);
        }
        if self.total == 0 && items > 0 {
            return Err(self.held(counts, "it has no rows", None));
        }
        if to_remove == 0 {
            return Ok(None);
        }

        let Some(rows) = evidence else { return Ok(None) };
        if let Some((line, error)) = &rows.first_failed_check {
            let cause =
                format!("line {line} fails the check {}: {}", error.code.as_str(), error.message);
            return Err(self.held(counts, &cause, error.failed_check()));
        }
        if !rows.has_valid_row {
            return Err(self.held(counts, "it has no valid row", None));
        }

        let allowed = self.dataset.schema.allowed_checks(&self.manifest.allowed);
        let cut_off = self.cut_off(counts, rows);
        if let Some(cause) = &cut_off
            && !allowed.has(WarningCode::SnapshotCutOff)
        {
            let refusal = self.held(counts, cause, Some(WarningCode::SnapshotCutOff));
            return Err(refusal.with_remedy(Remedy::RowCount));
        }
        // If a key cannot be read, the snapshot removes no absent item, so their number does not
        // matter.
        if rows.unreadable_key.is_none()
            && let Some(cause) = self.too_many(counts, rows)
        {
            return Err(self.held(counts, &cause, None));
        }

        let warning = cut_off.map(|cause| Warning {
            remedy: Some(Remedy::RowCount),
            ..WarningCode::SnapshotCutOff.because(cause)
        });
        Ok(warning.filter(|warning| allowed.receipt_shows(warning)))
    }

    /// Returns the reason to think that the file is cut off, if there is one.
    fn cut_off(&self, counts: &ScopeCounts, rows: &RowEvidence) -> Option<String> {
        // The sender has stated the number of rows, and a body with another number has already been
        // stopped.
        if self.manifest.rows == Some(self.total) {
            return None;
        }
        let prove = format!(
            "State the number of rows with {} to prove that none is missing",
            Remedy::RowCount.in_http()
        );
        if let Some((line, error)) = &rows.rejected_end {
            return Some(format!(
                "its last row, on line {line}, is rejected, which suggests that the file was cut off ({}). \
                 {prove}",
                error.message
            ));
        }
        if rows.may_end_mid_row && counts.lacks_final_items(self.total) {
            return Some(format!(
                "its last line is a note or has no line end, and the items that it lacks are \
                 those that would follow. {prove}, or end the file with a record and a line \
                 break"
            ));
        }
        None
    }

    /// Returns the reason why the snapshot removes too many items, if there is one.
    fn too_many(&self, counts: &ScopeCounts, rows: &RowEvidence) -> Option<String> {
        let ScopeCounts { items, to_remove, .. } = *counts;
        let percent = u64::from(self.dataset.snapshot.as_ref()?.max_deleted_percent);
        let is_over = |part: u64, whole: u64| part > ALWAYS_ALLOWED && part * 100 > whole * percent;
        if is_over(to_remove, items) {
            return Some(format!("that is over {percent}%, the dataset's `max_deleted`"));
        }
        if to_remove * 100 > items * percent.max(50) {
            return Some("that is over half".into());
        }

        let shrinks_by = to_remove.saturating_sub(counts.added(rows));
        let lost = self.recent_shrinkage + shrinks_by;
        let peak = self.recent_shrinkage + items;
        if shrinks_by > 0 && is_over(lost, peak) {
            return Some(format!(
                "with the snapshots of the last {PEAK_DAYS} days, the scope would have lost {lost} \
                 of {peak}, which is over {percent}%, the dataset's `max_deleted`"
            ));
        }
        None
    }

    fn held(
        &self,
        ScopeCounts { items, to_remove, .. }: &ScopeCounts,
        cause: &str,
        check: Option<WarningCode>,
    ) -> Refusal {
        let inbox_advice = match self.manifest.container {
            None if self.manifest.is_from_inbox() => {
                " Each file in the inbox counts as a complete snapshot, so join the parts of an \
                 export, or set `inbox.complete`."
            }
            _ => "",
        };
        let allow = match check {
            Some(check) => check.how_to_allow(),
            None => "run `forebay redrive --request ID --allow-deletes`".into(),
        };
        let refusal = RequestCode::TooManyDeletes.because(format!(
            "the snapshot would remove {to_remove} of the {items} items in its scope, and is \
             held because {cause}.{inbox_advice} Send the whole file, or if this one is right, \
             the dataset's owner can {allow}"
        ));
        let remedy = Remedy::Removals { removed: *to_remove, items: *items };
        if self.manifest.preview.is_some() { refusal.with_remedy(remedy) } else { refusal }
    }
}

/// Holds a preview that would remove more items than its sender has agreed to. An operator who allows
/// the removals has decided for the sender.
pub fn check_confirmation(manifest: &Manifest, removed: u64, items: u64) -> Result<(), Refusal> {
    let Some(preview) = manifest.preview else { return Ok(()) };
    if manifest.overrides.allow_deletes || preview.confirmed >= Some(removed) {
        return Ok(());
    }
    let message = format!(
        "the snapshot would remove {removed} of the {items} items in its scope, and its sender did not \
         confirm that within a day; send it again"
    );
    Err(RequestCode::NotConfirmed.because(message).with_remedy(Remedy::Removals { removed, items }))
}

/// Refuses a snapshot that has more rows than the limit.
pub fn check_row_limit(rows: u32) -> Result<(), Refusal> {
    if rows <= SNAPSHOT_ROWS {
        return Ok(());
    }
    Err(RequestCode::SnapshotTooLarge.because(format!(
        "the snapshot has {rows} rows, and the limit is {SNAPSHOT_ROWS}; split its scope into \
         partitions, or send it as an ordinary request"
    )))
}
