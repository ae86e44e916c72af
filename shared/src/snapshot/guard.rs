//! Holds a snapshot that looks cut off, or like the wrong file. No I/O.

use super::{RowEvidence, Tally};
use crate::{
    config::Dataset,
    model::{
        codes::{Code, Refusal, RequestCode},
        limits::SNAPSHOT_ROWS,
        warnings::{Warning, WarningCode},
    },
    payload::Manifest,
    store::state::scopes::PEAK_DAYS,
};

/// A scope can lose this many whatever `max_deleted` says, as long as that is at most half of it.
const ALWAYS_ALLOWED: u64 = 10;

pub struct Guard<'a> {
    pub dataset: &'a Dataset,
    pub manifest: &'a Manifest,
    /// This counts the snapshot's rows.
    pub total: u32,
    /// Recent snapshots have left the scope this far below its peak.
    pub recent_losses: u64,
}

impl Guard<'_> {
    /// Gives a warning if the snapshot passes only because a check was lifted for this request.
    /// `rows` is `None` in a survey that release 0.2.0 has completed.
    pub fn check(
        &self,
        tally: &Tally,
        rows: Option<&RowEvidence>,
    ) -> Result<Option<Warning>, Refusal> {
        let Tally { items, doomed, .. } = *tally;
        if self.manifest.waivers.max_deleted {
            return Ok(None);
        }
        if self.total == 0 && items > 0 {
            return Err(self.held(tally, "it has no rows", None));
        }
        let Some(rows) = rows.filter(|_| doomed > 0) else { return Ok(None) };
        if let Some((line, error)) = &rows.first_doubt {
            let cause =
                format!("line {line} fails the check {}: {}", error.code.as_str(), error.message);
            return Err(self.held(tally, &cause, error.check()));
        }
        if !rows.has_valid_row {
            return Err(self.held(tally, "it has no valid row", None));
        }
        let allowed = self.dataset.schema.allowing(&self.manifest.allowed);
        let cut_off = self.cut_off(tally, rows);
        if let Some(cause) = cut_off.as_ref().filter(|_| !allowed.has(WarningCode::SnapshotCutOff))
        {
            return Err(self.held(tally, cause, Some(WarningCode::SnapshotCutOff)));
        }
        // With a key that cannot be read it removes no absent item, however many there are.
        if let Some(cause) = self.too_many(tally, rows).filter(|_| rows.unreadable_key.is_none()) {
            return Err(self.held(tally, &cause, None));
        }
        let warning = cut_off.map(|cause| WarningCode::SnapshotCutOff.because(cause));
        Ok(warning.filter(|warning| allowed.shows(warning)))
    }

    fn cut_off(&self, tally: &Tally, rows: &RowEvidence) -> Option<String> {
        // The sender has stated the count, and a body with another has been stopped.
        if self.manifest.rows == Some(self.total) {
            return None;
        }
        let prove = "State the number of rows with `?rows=N` to prove that none is missing";
        if let Some((line, error)) = &rows.rejected_end {
            return Some(format!(
                "its last row, on line {line}, is rejected, as a row is that was cut off ({}). {prove}",
                error.message
            ));
        }
        (rows.has_open_end && tally.lacks_a_tail(self.total)).then(|| {
            format!(
                "its last line is a note or has no line end, and the items that it lacks are those that \
                 would follow. {prove}, or end the file with a record and a line break"
            )
        })
    }

    fn too_many(&self, tally: &Tally, rows: &RowEvidence) -> Option<String> {
        let Tally { items, doomed, .. } = *tally;
        let percent = u64::from(self.dataset.snapshot.as_ref()?.max_deleted_percent);
        let is_over = |part: u64, whole: u64| part > ALWAYS_ALLOWED && part * 100 > whole * percent;
        if is_over(doomed, items) {
            return Some(format!("that is over {percent}%, the dataset's `max_deleted`"));
        }
        if doomed * 100 > items * percent.max(50) {
            return Some("that is over half".into());
        }
        let shrinks_by = doomed.saturating_sub(tally.added(rows));
        let (lost, peak) = (self.recent_losses + shrinks_by, self.recent_losses + items);
        (shrinks_by > 0 && is_over(lost, peak)).then(|| {
            format!(
                "with the snapshots of the last {PEAK_DAYS} days, the scope would have lost {lost} \
                 of {peak}, which is over {percent}%, the dataset's `max_deleted`"
            )
        })
    }

    fn held(
        &self,
        Tally { items, doomed, .. }: &Tally,
        cause: &str,
        check: Option<WarningCode>,
    ) -> Refusal {
        let of_parts = match self.manifest.source {
            Some(_) => {
                " Each file in the inbox counts as a complete snapshot, so join the parts of an export."
            }
            None => "",
        };
        let allow = match check {
            Some(check) => check.how_to_allow(),
            None => "run `forebay redrive --request ID --allow-deletes`".into(),
        };
        RequestCode::TooManyDeletes.because(format!(
            "the snapshot would remove {doomed} of the {items} items in its scope, and is held because \
             {cause}.{of_parts} Send the whole file, or if this one is right, the dataset's owner can {allow}"
        ))
    }
}

pub fn check_rows(rows: u32) -> Result<(), Refusal> {
    if rows <= SNAPSHOT_ROWS {
        return Ok(());
    }
    Err(RequestCode::SnapshotTooLarge.because(format!(
        "the snapshot has {rows} rows, and the limit is {SNAPSHOT_ROWS}; split its scope into partitions, or send it as an ordinary request"
    )))
}
