//! A condition on a row's fields, and what `skip_when` and `delete_when` make of one.

use serde_json::value::RawValue;

use super::{
    Mapper, advice,
    convert::{Input, Terms, convert},
    row::Row,
    slot::Slot,
};
use crate::{
    model::codes::{IF_ABSENT, RowCode, RowError, quoted},
    read::Record,
    schema::{Field, Needs, Source},
    value::may_mean_absent,
};

/// A value from the envelope can have megabytes, and is tested for each row.
const BLANK_LETTERS: usize = 256;

/// It holds if any of its tests does.
#[derive(Debug)]
pub struct Condition(pub Vec<Test>);

#[derive(Debug)]
pub struct Test {
    pub field: usize,
    pub needs: Needs,
    pub kind: TestKind,
    /// As [`spelling_of`] gives them.
    pub values: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TestKind {
    In,
    NotIn,
    IsSet,
    IsNotSet,
}

impl TestKind {
    /// Whether a field with no value meets it, as it would if the field had been renamed.
    pub fn is_met_by_absence(self) -> bool {
        matches!(self, Self::NotIn | Self::IsNotSet)
    }
}

/// How a value from the settings is spelled once the field has given it its type, so that
/// `true` matches `yes` in a boolean, and `1` matches `1.0` in a number.
pub fn spelling_of(field: &Field, json: &RawValue) -> Result<String, RowError> {
    let typed = convert(field, Input::Json(json), Terms::default())?;
    Slot::from(typed).text().map(Into::into)
}

impl Test {
    /// Nothing if the field is absent. It is if it or a part of it is blank, unless it is listed.
    /// `slots` has only the fields that it needs.
    fn holds(&self, slots: &[Slot<'_>], terms: Terms<'_>) -> Result<Option<bool>, RowError> {
        let text = match (&slots[self.field], self.kind) {
            (Slot::Absent, _) => return Ok(None),
            (slot, TestKind::IsSet | TestKind::IsNotSet) => {
                return Ok(is_set(slot, terms)?.then_some(self.kind == TestKind::IsSet));
            }
            (slot, TestKind::In) => slot.text().ok(),
            (slot, TestKind::NotIn) => Some(slot.text().map_err(|_| {
                RowCode::WrongType
                    .because("a condition compares it; send a string, a number or a boolean")
            })?),
        };
        let is_listed = self.values.iter().any(|value| Some(value.as_str()) == text);
        let is_blank = slots
            .iter()
            .filter_map(|slot| slot.typed()?.value.text())
            .any(|text| text.chars().take(BLANK_LETTERS).all(char::is_whitespace));
        Ok((is_listed || !is_blank).then_some(is_listed == (self.kind == TestKind::In)))
    }
}

/// A word such as `NULL` or `false` is refused, since taking it for a value could delete every item.
fn is_set(slot: &Slot<'_>, terms: Terms<'_>) -> Result<bool, RowError> {
    let Some(text) = slot.typed().and_then(|typed| typed.value.text()) else { return Ok(true) };
    let text = &text[..text.floor_char_boundary(BLANK_LETTERS)];
    if text.trim().is_empty() || terms.is_null(text) {
        return Ok(false);
    }
    if may_mean_absent(text) || text.eq_ignore_ascii_case("false") {
        let message =
            format!("{} may or may not count as set; send a real value, or none", quoted(text));
        return Err(RowCode::AmbiguousValue.because(message).hint(IF_ABSENT));
    }
    Ok(true)
}

impl<'a> Mapper<'a> {
    /// A row that would be skipped only because its field is missing or unreadable is rejected, or
    /// else a renamed field would skip every row.
    pub(super) fn is_skipped(self, input: &mut Row<'a>) -> Result<bool, RowError> {
        let mut doubt = None;
        for test in self.skip_tests() {
            let holds = match self.holds(test, input) {
                Ok(None) if test.kind.is_met_by_absence() => {
                    self.check_present(test, input).map(|()| true)
                }
                // A value that the field's `map` does not list is of a kind that is not wanted.
                Err(error) if error.code == RowCode::RuleBroken => Ok(test.kind == TestKind::NotIn),
                Err(_) if test.kind == TestKind::In => Ok(false),
                holds => holds.map(|holds| holds == Some(true)),
            };
            match holds {
                Ok(true) => return Ok(true),
                Ok(false) => {}
                Err(error) => doubt = doubt.or(Some(error)),
            }
        }
        doubt.map_or(Ok(false), Err)
    }

    /// Passes a field that is null or blank, and fails one that the record does not have at all.
    fn check_present(self, test: &Test, input: &mut Row<'a>) -> Result<(), RowError> {
        let schema = self.schema;
        for (index, field) in schema.fields.iter().enumerate() {
            let is_there = match &field.source {
                _ if !test.needs.has(index) || field.default.is_some() => true,
                Source::Record(_) => input.has(schema, index),
                Source::Template(_) => true,
                _ => !matches!(self.constants.field(index), Some(Ok(Slot::Absent))),
            };
            if !is_there {
                let mut error = self.advised(advice::missing(field), input, index);
                let default = "give the field a `default`, which `skip_when` then tests";
                error.hint =
                    Some(error.hint.map_or(default.into(), |own| format!("{own}, or {default}")));
                return Err(error);
            }
        }
        Ok(())
    }

    /// Whether the record says what it is. One that only lacks a value could be anything.
    pub fn is_skipped_for_a_value(self, record: &'a Record) -> bool {
        let has_value = |mut input| {
            self.skip_tests().any(|test| self.holds(test, &mut input) == Ok(Some(true)))
        };
        (record.is_null() && self.schema.skip_when.is_some())
            || Row::of(self.schema, self.context, record).is_ok_and(has_value)
    }

    fn skip_tests(self) -> impl Iterator<Item = &'a Test> {
        self.schema.skip_when.iter().flat_map(|condition| &condition.0)
    }

    fn holds(self, test: &Test, input: &mut Row<'a>) -> Result<Option<bool>, RowError> {
        let slots = self.slots(input, Some(&test.needs))?;
        self.holds_of(test, &slots, input)
    }

    fn holds_of(
        self,
        test: &Test,
        slots: &[Slot<'_>],
        input: &Row<'_>,
    ) -> Result<Option<bool>, RowError> {
        let terms = self.terms.of_field(&self.schema.fields[test.field]);
        test.holds(slots, terms).map_err(|error| input.about_field(error, self.schema, test.field))
    }

    /// A row that cannot tell is rejected, since taking it for either could be wrong.
    pub(super) fn is_delete(self, input: &mut Row<'a>) -> Result<bool, RowError> {
        let mut doubt = None;
        for test in self.schema.delete_when.iter().flat_map(|condition| &condition.0) {
            let name = &self.schema.fields[test.field].name;
            let holds = self.slots(input, Some(&test.needs)).and_then(|slots| {
                self.obey_rules(&slots, input)?;
                // An epoch of 0 that stands for "never" must not pass for the time of a delete.
                self.admit_values(&slots, input)?;
                self.holds_of(test, &slots, input)
            });
            match holds {
                Ok(Some(true)) => return Ok(true),
                Ok(None) if test.kind == TestKind::NotIn => {
                    let message =
                        "it is absent, so the row may or may not be a delete; send it in every row";
                    doubt = doubt.or(Some(RowCode::MissingField.because(message).in_field(name)));
                }
                Ok(_) => {}
                Err(error) => doubt = doubt.or(Some(error)),
            }
        }
        doubt.map_or(Ok(false), Err)
    }
}
