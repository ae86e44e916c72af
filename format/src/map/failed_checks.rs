//! Decides whether a row's failed checks reject the row or only produce warnings.

use super::{
    mapper::{CheckedItem, ItemMapper},
    row::RowInput,
    slot::FieldSlot,
    value_checks::is_whole_float,
};
use crate::{
    model::{
        codes::RowCode,
        errors::RowError,
        warnings::{Warning, WarningCode},
    },
    read::{Format, Record, RecordStyle, resubmitted::FOOTER_ERROR},
};

impl ItemMapper<'_> {
    /// Succeeds if the operator allows the failed check. Otherwise this returns it as the row's
    /// error, with a hint on how to allow it.
    pub(super) fn reject_unless_allowed(self, error: &RowError) -> Result<(), RowError> {
        let Some(check) = error.failed_check().filter(|check| !self.allowed.has(*check)) else {
            return Ok(());
        };
        let allow = format!("if it is right as it is, {}", check.how_to_allow());
        let hint = match &error.hint {
            Some(own) => format!("{own}; or {allow}"),
            None => allow,
        };
        Err(error.clone().hint(hint))
    }

    /// Returns the checks that the row's values have failed, or an error if one is not allowed.
    pub(super) fn check_values(
        self,
        slots: &[FieldSlot<'_>],
        input: &RowInput<'_>,
    ) -> Result<Vec<RowError>, RowError> {
        let failed_checks =
            slots.iter().enumerate().filter_map(|(at, slot)| self.failed_check_of(at, slot, input));
        failed_checks.map(|error| self.reject_unless_allowed(&error).map(|()| error)).collect()
    }

    /// Returns a failed check if the parser took this row for a total or a note.
    pub(super) fn footer_check(self, row: u32) -> Option<RowError> {
        if self.context.whole_body_facts.footers.binary_search(&row).is_err() {
            return None;
        }
        let message = format!(
            "{FOOTER_ERROR}, or stands where the dataset expects one; remove it, or if it is a \
             record, tell the dataset's owner"
        );
        let hint =
            "drop footers with `csv.skip_last_rows`, or with `skip_when` if they look like records";
        Some(RowCode::PossibleFooter.because(message).hint(hint))
    }

    /// Returns the check that a field's value has failed, if any.
    pub(super) fn failed_check_of(
        self,
        index: usize,
        slot: &FieldSlot<'_>,
        input: &RowInput<'_>,
    ) -> Option<RowError> {
        let typed = slot.typed()?;
        let error = typed.failed_check.as_deref()?;
        let is_among_fractions = self
            .context
            .whole_body_facts
            .fields_with_fractions
            .contains(&(self.schema.index, index));
        // A key that comes from DynamoDB has passed through no spreadsheet, so it is right as it is.
        let is_exact =
            self.context.format == Format::DynamoDb && error.code == RowCode::SuspiciousKey;
        if is_exact || (is_among_fractions && typed.value.text().is_some_and(is_whole_float)) {
            return None;
        }
        Some(input.about_field(error.clone(), self.schema, index))
    }

    /// Adds the receipt's warnings for a valid item. The caller must pass the rows in order.
    pub(super) fn add_warnings(
        self,
        (row, record): (u32, &Record),
        checked: &CheckedItem<'_>,
        warnings: &mut Vec<Warning>,
    ) {
        let mut add = |warning: Warning| {
            if self.allowed.receipt_shows(&warning)
                && warnings.iter().all(|known| known.code != warning.code)
            {
                warnings.push(warning.at(row, record.line).in_part(self.part));
            }
        };
        for error in &checked.failed_checks {
            let name = error.column.as_ref().or(error.field.as_ref());
            let prefix = name.map(|name| format!("{name}: ")).unwrap_or_default();
            if let Some(check) = error.failed_check() {
                add(check.because(prefix + &error.message));
            }
        }

        let rows_are_changes = self.context.whole_body_facts.last_rows.is_none();
        // Two patches may name different attributes, but the rows of a table all name the same ones.
        let may_both_count =
            self.schema.is_patched() && self.context.format.record_style() == RecordStyle::Json;
        if rows_are_changes
            && !may_both_count
            && !self.allowed.always.contains(&WarningCode::RepeatedKey)
            && let Some(warning) = self.repeated_key_warning(row, record.line, checked)
        {
            add(warning);
        }
    }
}
