//! A condition on a row's fields, as `when`, `skip_when` and `delete_when` state it.

use super::needs::Dependencies;

/// A condition, which holds if any of its tests holds.
#[derive(Debug)]
pub struct Condition(pub Vec<FieldTest>);

/// A test of one field's value.
#[derive(Debug)]
pub struct FieldTest {
    /// This is an index into the dataset's fields.
    pub field: usize,
    /// These are the tested field and the fields that it is built from.
    pub needs: Dependencies,
    pub kind: TestKind,
    /// These are the values of `in` or `not_in`, converted to the field's type and written as text.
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
    /// Returns whether a field with no value meets the test. Every row would meet such a test if
    /// the sender renamed the field.
    pub fn is_met_by_absence(self) -> bool {
        matches!(self, Self::NotIn | Self::IsNotSet)
    }
}
