//! Applies the checks for doubtful input to one row.

use super::{Checked, Mapper, row::Row, slot::Slot, suspicions::is_whole_float};
use crate::{
    model::{
        codes::{RowCode, RowError},
        warnings::{Warning, WarningCode},
    },
    read::{Record, correction::FOOTER_ERROR},
};

impl<'a> Mapper<'a> {
    /// Passes a doubt that the owner allows, and otherwise gives it as the row's error.
    pub(super) fn admit(self, doubt: &RowError) -> Result<(), RowError> {
        let Some(check) = doubt.check().filter(|check| !self.allowed.has(*check)) else {
            return Ok(());
        };
        let allow = format!("if it is right as it is, {}", check.how_to_allow());
        let hint = match &doubt.hint {
            Some(own) => format!("{own}; or {allow}"),
            None => allow,
        };
        Err(doubt.clone().hint(hint))
    }

    pub(super) fn as_footer(self, row: u32) -> Option<RowError> {
        self.context.other_rows.footers.binary_search(&row).ok()?;
        let message = format!(
            "{FOOTER_ERROR}, or stands where the dataset expects one; remove it, or if it is a record, \
             tell the dataset's owner"
        );
        let hint =
            "drop footers with `csv.skip_last_rows`, or with `skip_when` if they look like records";
        Some(RowCode::PossibleFooter.because(message).hint(hint))
    }

    /// The check that a field's value has failed, if any.
    pub(super) fn doubt_of(
        self,
        index: usize,
        slot: &Slot<'_>,
        input: &Row<'_>,
    ) -> Option<RowError> {
        let typed = slot.typed()?;
        let doubt = typed.doubt.as_deref()?;
        let is_among_fractions = self.context.other_rows.fields_with_fractions.contains(&index);
        if is_among_fractions && typed.value.text().is_some_and(is_whole_float) {
            return None;
        }
        Some(input.about_field(doubt.clone(), self.schema, index))
    }

    /// Gives what a receipt says of a row that has passed. Rows must come in order.
    pub(super) fn warnings(self, row: u32, record: &Record, checked: &Checked<'_>) -> Vec<Warning> {
        let mut warnings = Vec::<Warning>::new();
        let mut add = |warning: Warning| {
            if self.allowed.shows(&warning) && warnings.iter().all(|it| it.code != warning.code) {
                warnings.push(warning.at(row, record.line));
            }
        };
        for doubt in &checked.failed_checks {
            let place = doubt.column.as_ref().or(doubt.field.as_ref());
            let place = place.map(|name| format!("{name}: ")).unwrap_or_default();
            if let Some(check) = doubt.check() {
                add(check.because(place + &doubt.message));
            }
        }
        let is_of_changes = self.context.other_rows.last_rows.is_none();
        if is_of_changes && !self.allowed.always.contains(&WarningCode::RepeatedKey) {
            let mut recent = self.context.memory.recent_rows.lock();
            if let Some(warning) = recent.compare(self, (row, record.line), checked) {
                add(warning);
            }
        }
        warnings
    }
}
