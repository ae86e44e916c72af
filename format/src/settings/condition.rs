//! Checks a condition, and the settings for deletes.

use jiff::SignedDuration;
use toml::Spanned;

use super::{
    Mistake,
    field::{Fields, as_json},
    file, mistake,
    one_or_many::OneOrMany,
};
use crate::{
    map::condition::{Condition, Test, TestKind, spelling_of},
    schema::{Field, Needs},
    value::time::duration,
};

/// It outlasts the archive's default.
const REMEMBERED: SignedDuration = SignedDuration::from_hours(45 * 24);

type Typed = Spanned<OneOrMany<file::Test>>;

pub(super) fn check(
    typed: &Typed,
    fields: &mut Fields<'_>,
    null_values: &[String],
) -> Result<Condition, Mistake> {
    if typed.get_ref().0.is_empty() {
        return mistake(typed.span(), "the list has no condition; add one, or remove the setting");
    }
    let tests = typed.get_ref().0.iter().map(|test| check_test(test, fields, null_values));
    Ok(Condition(tests.collect::<Result<_, _>>()?))
}

fn check_test(
    test: &file::Test,
    fields: &mut Fields<'_>,
    null_values: &[String],
) -> Result<Test, Mistake> {
    let (kind, values) = match (&test.among, &test.not_in, test.is_set) {
        (Some(values), None, None) if !values.is_empty() => (TestKind::In, values.as_slice()),
        (None, Some(values), None) if !values.is_empty() => (TestKind::NotIn, values.as_slice()),
        (None, None, Some(true)) => (TestKind::IsSet, [].as_slice()),
        (None, None, Some(false)) => (TestKind::IsNotSet, [].as_slice()),
        _ => {
            return mistake(
                test.field.span(),
                "a condition has either `in` or `not_in`, with at least one value, or `is_set`; write it like { field = \"op\", in = [\"d\"] }",
            );
        }
    };
    let field = fields.single(test.field.get_ref(), &test.field)?;
    let null_values = fields.checked[field].null_values.as_deref().unwrap_or(null_values);
    let values = values.iter().map(|value| {
        let is_null = |text| null_values.iter().any(|null| null == text);
        if fields.checked[field].heeds_null_values() && value.get_ref().as_str().is_some_and(is_null) {
            return mistake(
                value.span(),
                format!("`null_values` makes this value absent, so `{}` can never have it; remove it from one of the lists", test.field),
            );
        }
        let problem = match spelling_of(&fields.checked[field], &as_json(value, fields.file_text)?) {
            Ok(text) if can_be_mapped_to(&fields.checked[field], &text) => return Ok(text),
            Ok(_) => "a condition sees it after its `map`; name what that gives".into(),
            Err(error) => error.to_string(),
        };
        mistake(value.span(), format!("`{}` can never have this value: {problem}", test.field))
    });
    let values = values.collect::<Result<_, _>>()?;
    Ok(Test { field, needs: Needs::of([field], &fields.checked), kind, values })
}

fn can_be_mapped_to(field: &Field, text: &str) -> bool {
    field.steps.as_ref().and_then(|steps| steps.map.as_ref()).is_none_or(|map| {
        let mut results = map.values().chain(&field.default);
        results.any(|json| spelling_of(field, json).is_ok_and(|result| result == text))
    })
}

/// A renamed column must not empty the table, so no default may stand for a delete.
pub(super) fn check_delete_when(
    typed: &Typed,
    fields: &mut Fields<'_>,
    null_values: &[String],
) -> Result<Condition, Mistake> {
    let condition = check(typed, fields, null_values)?;
    for test in &condition.0 {
        let field = &fields.checked[test.field];
        if test.kind == TestKind::IsNotSet {
            return mistake(
                typed.span(),
                format!(
                    "with `is_set = false`, a row that lacks `{}` would be a delete; test a value that marks deletes",
                    field.name
                ),
            );
        }
        let mut inputs =
            test.needs.fields(&fields.checked).filter(|input| input.name != field.name);
        if let Some(input) = inputs.find(|input| input.default.is_some()) {
            return mistake(
                typed.span(),
                format!(
                    "`{}` is built from `{}`, which has a default, so a row that lacks the field could be a delete; remove the default",
                    field.name, input.name
                ),
            );
        }
        let default = field.default.as_ref().and_then(|json| spelling_of(field, json).ok());
        if default.is_some_and(|text| test.values.contains(&text) == (test.kind == TestKind::In)) {
            return mistake(
                typed.span(),
                format!(
                    "the default of `{}` meets this, so a row that lacks the field would be a delete; change or remove the default",
                    field.name
                ),
            );
        }
    }
    Ok(condition)
}

/// Nothing for a dataset without deletes.
pub(super) fn remember_deletes(dataset: &file::Dataset) -> Result<Option<SignedDuration>, Mistake> {
    let Some(text) = &dataset.remember_deletes else {
        return Ok(dataset.delete_when.as_ref().map(|_| REMEMBERED));
    };
    if dataset.delete_when.is_none() {
        return mistake(
            text.span(),
            "`remember_deletes` needs `delete_when`; add that, or remove this",
        );
    }
    match duration(text.get_ref()) {
        Some(time) if (24..=24 * 3650).contains(&time.as_hours()) => Ok(Some(time)),
        _ => mistake(
            text.span(),
            "`remember_deletes` is from \"1d\" to \"3650d\"; write it in days, like \"45d\"",
        ),
    }
}
