//! Evaluates `when`, `skip_when` and `delete_when` for a row.

use serde_json::value::RawValue;

use super::{
    advice,
    convert::{ConvertOptions, Input, convert},
    mapper::ItemMapper,
    row::RowInput,
    slot::FieldSlot,
    spelling,
};
use crate::{
    model::{
        codes::RowCode,
        errors::{IF_ABSENT, RowError},
        quoting::quoted,
    },
    read::Record,
    schema::{Condition, Field, FieldTest, Source, TestKind},
    value::may_mean_absent,
};

/// Only this much of a value is examined to see whether it is blank. A value from the envelope can
/// have megabytes, and is tested for each row.
const BLANK_CHECK_LENGTH: usize = 256;

/// Converts a value from the settings to the field's type, and returns it as text. Comparing such
/// texts makes `true` match `yes` in a boolean, and `1` match `1.0` in a number.
pub fn literal_as_text(field: &Field, json: &RawValue) -> Result<String, RowError> {
    let mut typed = convert(field, Input::Json(json), ConvertOptions::default())?;
    if let Some(steps) = &field.steps {
        typed = typed.map(|typed| spelling::apply(steps, typed)).transpose()?;
    }
    let unpadded = typed.map(|typed| typed.value.into());
    FieldSlot::from(unpadded).text().map(Into::into)
}

/// Returns whether the test holds, or `None` if its field is absent.
///
/// The field also counts as absent if it is blank, or is built from a blank field, unless the test
/// lists that value. In `slots`, only the fields that the test needs have values.
fn evaluate(
    test: &FieldTest,
    slots: &[FieldSlot<'_>],
    options: ConvertOptions<'_>,
) -> Result<Option<bool>, RowError> {
    let text = match (&slots[test.field], test.kind) {
        (FieldSlot::Absent, _) => return Ok(None),
        (slot, TestKind::IsSet | TestKind::IsNotSet) => {
            return Ok(is_set(slot, options)?.then_some(test.kind == TestKind::IsSet));
        }
        (slot, TestKind::In) => slot.typed().and_then(|typed| typed.value.text()),
        (slot, TestKind::NotIn) => {
            Some(slot.typed().and_then(|typed| typed.value.text()).ok_or_else(|| {
                RowCode::WrongType
                    .because("a condition compares it; send a string, a number or a boolean")
            })?)
        }
    };

    let is_listed = test.values.iter().any(|value| Some(value.as_str()) == text);
    let is_blank = slots
        .iter()
        .filter_map(|slot| slot.typed()?.value.text())
        .any(|text| text.chars().take(BLANK_CHECK_LENGTH).all(char::is_whitespace));
    if is_blank && !is_listed {
        return Ok(None);
    }
    Ok(Some(is_listed == (test.kind == TestKind::In)))
}

/// Returns whether a value counts as set. A word such as `NULL` or `false` is an error, because
/// taking it for a real value could delete every item.
fn is_set(slot: &FieldSlot<'_>, options: ConvertOptions<'_>) -> Result<bool, RowError> {
    let Some(text) = slot.typed().and_then(|typed| typed.value.text()) else { return Ok(true) };
    let text = &text[..text.floor_char_boundary(BLANK_CHECK_LENGTH)];
    if text.trim().is_empty() || options.is_null(text) {
        return Ok(false);
    }
    if may_mean_absent(text) || text.eq_ignore_ascii_case("false") {
        let message =
            format!("{} may or may not count as set; send a real value, or none", quoted(text));
        return Err(RowCode::AmbiguousValue.because(message).hint(IF_ABSENT));
    }
    Ok(true)
}

impl<'a> ItemMapper<'a> {
    /// Returns whether the row meets `skip_when`.
    ///
    /// A row that would be skipped only because its field is missing or unreadable is rejected
    /// instead. Otherwise, renaming a field would silently skip every row.
    pub(super) fn is_skipped(self, input: &mut RowInput<'a>) -> Result<bool, RowError> {
        let Some(condition) = &self.schema.skip_when else { return Ok(false) };
        self.meets(condition, input, TestKind::is_met_by_absence)
    }

    /// Returns whether the row gives an item of this kind. `is_set = false` is the way to route the
    /// records that lack a member, so only `not_in` needs its field to be there.
    pub(super) fn fits(self, input: &mut RowInput<'a>) -> Result<bool, RowError> {
        let Some(condition) = &self.schema.when else { return Ok(true) };
        self.meets(condition, input, |kind| kind == TestKind::NotIn)
    }

    fn meets(
        self,
        condition: &Condition,
        input: &mut RowInput<'a>,
        needs_its_field: fn(TestKind) -> bool,
    ) -> Result<bool, RowError> {
        let mut first_error = None;
        for test in &condition.0 {
            let holds = match self.holds(test, input) {
                Ok(None) if !needs_its_field(test.kind) => Ok(test.kind.is_met_by_absence()),
                Ok(None) => self.check_present(test, input).map(|()| true),
                // A value that the field's `map` does not list cannot be among the test's values.
                Err(error) if error.code == RowCode::RuleBroken => Ok(test.kind == TestKind::NotIn),
                Err(_) if test.kind == TestKind::In => Ok(false),
                // A key makes its field required, but only in the records that have such a key.
                Err(error)
                    if error.code == RowCode::MissingField && test.kind == TestKind::IsSet =>
                {
                    Ok(false)
                }
                holds => holds.map(|holds| holds == Some(true)),
            };
            match holds {
                Ok(true) => return Ok(true),
                Ok(false) => {}
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        first_error.map_or(Ok(false), Err)
    }

    /// Returns an error if the record lacks a field that the test needs. A field that is null or
    /// blank counts as present.
    fn check_present(self, test: &FieldTest, input: &mut RowInput<'a>) -> Result<(), RowError> {
        let schema = self.schema;
        for (index, field) in schema.fields.iter().enumerate() {
            let is_there = match &field.source {
                _ if !test.needs.has(index) || field.default.is_some() => true,
                Source::Record(_) => input.has(schema, index),
                Source::Template(_) => true,
                _ => !matches!(self.constants.field(index), Some(Ok(FieldSlot::Absent))),
            };
            if !is_there {
                let mut error = self.with_advice(advice::missing(field), input, index);
                let default = "give the field a `default`, which the condition then tests";
                error.hint =
                    Some(error.hint.map_or(default.into(), |own| format!("{own}, or {default}")));
                return Err(error);
            }
        }
        Ok(())
    }

    /// Returns whether the record is skipped because of a value that it has. A record that is
    /// skipped only because it lacks a value could be anything.
    pub(super) fn is_skipped_for_a_value(self, record: &'a Record) -> bool {
        let has_value = |mut input| {
            self.skip_tests().any(|test| self.holds(test, &mut input) == Ok(Some(true)))
        };
        (record.is_null() && self.schema.skip_when.is_some())
            || self.input(record).is_ok_and(has_value)
    }

    fn skip_tests(self) -> impl Iterator<Item = &'a FieldTest> {
        self.schema.skip_when.iter().flat_map(|condition| &condition.0)
    }

    fn holds(self, test: &FieldTest, input: &mut RowInput<'a>) -> Result<Option<bool>, RowError> {
        let slots = self.slots(input, Some(&test.needs))?;
        self.holds_of(test, &slots, input)
    }

    fn holds_of(
        self,
        test: &FieldTest,
        slots: &[FieldSlot<'_>],
        input: &RowInput<'_>,
    ) -> Result<Option<bool>, RowError> {
        let options = self.options.of_field(&self.schema.fields[test.field]);
        evaluate(test, slots, options)
            .map_err(|error| input.about_field(error, self.schema, test.field))
    }

    /// Returns whether the row meets `delete_when`. A row for which that is unclear is rejected,
    /// because either guess could be wrong.
    pub(super) fn is_delete(self, input: &mut RowInput<'a>) -> Result<bool, RowError> {
        let mut first_error = None;
        for test in self.schema.delete_when.iter().flat_map(|condition| &condition.0) {
            let name = &self.schema.fields[test.field].name;
            let holds = self.slots(input, Some(&test.needs)).and_then(|slots| {
                self.check_rules(&slots, input)?;
                // An epoch of 0 that means "never" must not be mistaken for the time of a delete.
                self.check_values(&slots, input)?;
                self.holds_of(test, &slots, input)
            });
            match holds {
                Ok(Some(true)) => return Ok(true),
                Ok(None) if test.kind == TestKind::NotIn => {
                    let message =
                        "it is absent, so the row may or may not be a delete; send it in every row";
                    first_error =
                        first_error.or(Some(RowCode::MissingField.because(message).in_field(name)));
                }
                Ok(_) => {}
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        first_error.map_or(Ok(false), Err)
    }
}
