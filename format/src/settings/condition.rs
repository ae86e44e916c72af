//! Checks a condition, and the settings for deletes.

use jiff::SignedDuration;
use toml::Spanned;

use super::{
    error::{Mistake, mistake},
    field::FieldChecker,
    file,
    literal::as_json,
    one_or_many::OneOrMany,
};
use crate::{
    map::condition::literal_as_text,
    schema::{Condition, Dependencies, Field, FieldTest, TestKind},
    value::time::duration,
};

/// This is the default for `remember_deletes`. It is longer than the archive's default lifetime.
const DEFAULT_TOMBSTONE_LIFETIME: SignedDuration = SignedDuration::from_hours(45 * 24);

type ConditionSetting = Spanned<OneOrMany<file::Test>>;

pub(super) fn check(
    setting: &ConditionSetting,
    fields: &mut FieldChecker<'_>,
    null_values: &[String],
) -> Result<Condition, Mistake> {
    if setting.get_ref().0.is_empty() {
        return mistake(
            setting.span(),
            "the list has no condition; add one, or remove the setting",
        );
    }
    let tests = setting.get_ref().0.iter().map(|test| check_test(test, fields, null_values));
    Ok(Condition(tests.collect::<Result<_, _>>()?))
}

fn check_test(
    test: &file::Test,
    fields: &mut FieldChecker<'_>,
    null_values: &[String],
) -> Result<FieldTest, Mistake> {
    let (kind, values) = match (&test.among, &test.not_in, test.is_set) {
        (Some(values), None, None) if !values.is_empty() => (TestKind::In, values.as_slice()),
        (None, Some(values), None) if !values.is_empty() => (TestKind::NotIn, values.as_slice()),
        (None, None, Some(true)) => (TestKind::IsSet, [].as_slice()),
        (None, None, Some(false)) => (TestKind::IsNotSet, [].as_slice()),
        _ => {
            return mistake(
                test.field.span(),
                "a condition has either `in` or `not_in`, with at least one value, or `is_set`; \
                 write it like { field = \"op\", in = [\"d\"] }",
            );
        }
    };

    let field = fields.single(test.field.get_ref(), &test.field)?;
    let null_values = fields.checked[field].null_values.as_deref().unwrap_or(null_values);
    let values = values.iter().map(|value| {
        let is_null = |text| null_values.iter().any(|null| null == text);
        if fields.checked[field].uses_null_values() && value.get_ref().as_str().is_some_and(is_null)
        {
            return mistake(
                value.span(),
                format!(
                    "`null_values` makes this value absent, so `{}` can never have it; remove it \
                     from one of the lists",
                    test.field
                ),
            );
        }
        let problem =
            match literal_as_text(&fields.checked[field], &as_json(value, fields.file_text)?) {
                Ok(text) if can_be_mapped_to(&fields.checked[field], &text) => return Ok(text),
                Ok(_) => "a condition sees it after its `map`; name what that gives".into(),
                Err(error) => error.to_string(),
            };
        mistake(value.span(), format!("`{}` can never have this value: {problem}", test.field))
    });
    let values = values.collect::<Result<_, _>>()?;
    Ok(FieldTest { field, needs: Dependencies::of([field], &fields.checked), kind, values })
}

/// Returns whether the field can have this value after its `map`, if it has one.
fn can_be_mapped_to(field: &Field, text: &str) -> bool {
    field.steps.as_ref().and_then(|steps| steps.map.as_ref()).is_none_or(|map| {
        let mut results = map.values().chain(&field.default);
        results.any(|json| literal_as_text(field, json).is_ok_and(|result| result == text))
    })
}

/// Checks `delete_when`. A renamed column must not empty the table, so a row that lacks a field,
/// and takes its default, must never count as a delete.
pub(super) fn check_delete_when(
    setting: &ConditionSetting,
    fields: &mut FieldChecker<'_>,
    null_values: &[String],
) -> Result<Condition, Mistake> {
    let condition = check(setting, fields, null_values)?;
    for test in &condition.0 {
        let field = &fields.checked[test.field];
        if test.kind == TestKind::IsNotSet {
            return mistake(
                setting.span(),
                format!(
                    "with `is_set = false`, a row that lacks `{}` would be a delete; test a value \
                     that marks deletes",
                    field.name
                ),
            );
        }
        let mut inputs =
            test.needs.fields(&fields.checked).filter(|input| input.name != field.name);
        if let Some(input) = inputs.find(|input| input.default.is_some()) {
            return mistake(
                setting.span(),
                format!(
                    "`{}` is built from `{}`, which has a default, so a row that lacks the field \
                     could be a delete; remove the default",
                    field.name, input.name
                ),
            );
        }
        let default = field.default.as_ref().and_then(|json| literal_as_text(field, json).ok());
        if default.is_some_and(|text| test.values.contains(&text) == (test.kind == TestKind::In)) {
            return mistake(
                setting.span(),
                format!(
                    "the default of `{}` meets this, so a row that lacks the field would be a \
                     delete; change or remove the default",
                    field.name
                ),
            );
        }
    }
    Ok(condition)
}

/// Returns how long tombstones are kept, or `None` for a dataset without deletes or patches.
pub(super) fn remember_deletes(
    dataset: &file::Dataset,
    has_removals: bool,
) -> Result<Option<SignedDuration>, Mistake> {
    let Some(text) = &dataset.remember_deletes else {
        return Ok(has_removals.then_some(DEFAULT_TOMBSTONE_LIFETIME));
    };
    if !has_removals {
        return mistake(
            text.span(),
            "`remember_deletes` needs `delete_when` or `write = \"patch\"`; add one, or remove this",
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
