//! Refuses a `when` that no record can fit, and the conditions that it would keep from ever holding.

use super::{
    error::{Mistake, mistake},
    file,
};
use crate::{
    map::condition::literal_as_text,
    schema::{Condition, Field, FieldTest, ItemSchema, Source, TestKind},
    value::json::to_raw_json,
};

pub(super) fn check(own: &file::Item, schema: &ItemSchema) -> Result<(), Mistake> {
    let skip_inputs = tests(&schema.skip_when).flat_map(|test| test.needs.fields(&schema.fields));
    for input in skip_inputs {
        if let Some(name) = own.fields.keys().find(|name| *name.get_ref() == input.name) {
            return mistake(
                name.span(),
                format!(
                    "`skip_when` serves every kind, and reads `{name}`; declare that field on the \
                     dataset alone"
                ),
            );
        }
    }

    let Some(setting) = &own.when else { return Ok(()) };
    let reasons = tests(&schema.when).map(|test| why_it_never_holds(test, schema));
    if let Some(reasons) = reasons.collect::<Option<Vec<_>>>() {
        return mistake(
            setting.span(),
            format!(
                "no record can fit this `when`, because {}; correct it",
                reasons.join(", and ")
            ),
        );
    }

    let excludes = |when: &FieldTest, delete: &FieldTest| {
        when.field == delete.field
            && delete.kind == TestKind::In
            && !delete.values.iter().any(|value| holds_for(when, value))
    };
    let never_deletes = tests(&schema.delete_when)
        .all(|delete| tests(&schema.when).all(|when| excludes(when, delete)));
    match &own.delete_when {
        Some(deletes) if never_deletes => mistake(
            deletes.span(),
            "no record that fits this kind's `when` can be a delete; add these values to `when`",
        ),
        _ => Ok(()),
    }
}

fn tests(condition: &Option<Condition>) -> impl Iterator<Item = &FieldTest> {
    condition.iter().flat_map(|condition| &condition.0)
}

/// Returns whether a test holds for a field that has this value.
fn holds_for(test: &FieldTest, value: &String) -> bool {
    match test.kind {
        TestKind::In => test.values.contains(value),
        TestKind::NotIn => !test.values.contains(value),
        TestKind::IsSet => true,
        TestKind::IsNotSet => false,
    }
}

fn why_it_never_holds(test: &FieldTest, schema: &ItemSchema) -> Option<String> {
    let field = &schema.fields[test.field];
    let name = &field.name;
    let skips = || tests(&schema.skip_when).filter(|skip| skip.field == test.field);
    let skipped = || format!("`skip_when` skips every record with such a `{name}`");
    if skips().any(|skip| skip.kind == test.kind && skip.values.is_empty()) {
        return Some(skipped());
    }
    if test.kind == TestKind::IsNotSet {
        let is_always_set = field.required || constant_of(field).is_some();
        return is_always_set.then(|| format!("`{name}` always has a value"));
    }

    // The field has only a few possible values if the test, a rule or `skip_when` lists them.
    let rules = field.steps.as_ref().map(|steps| &steps.rules);
    let unskipped = skips().find(|skip| skip.kind == TestKind::NotIn);
    let mut values = match test.kind {
        TestKind::In => test.values.clone(),
        _ => constant_of(field)
            .map(|value| vec![value])
            .or_else(|| rules?.one_of.clone())
            .or_else(|| Some(unskipped?.values.clone()))?,
    };
    values.retain(|value| holds_for(test, value) && can_have(field, value));
    if values.is_empty() {
        return Some(format!("the settings allow `{name}` no such value"));
    }
    values.iter().all(|value| skips().any(|skip| holds_for(skip, value))).then(skipped)
}

fn constant_of(field: &Field) -> Option<String> {
    let is_mapped = field.steps.as_ref().is_some_and(|steps| steps.map.is_some());
    match &field.source {
        Source::Template(template) if template.parts.is_empty() && !is_mapped => {
            literal_as_text(field, &to_raw_json(&template.prefix)).ok()
        }
        _ => None,
    }
}

fn can_have(field: &Field, value: &String) -> bool {
    let meets_rules = field.steps.as_ref().map(|steps| &steps.rules).is_none_or(|rules| {
        rules.one_of.as_ref().is_none_or(|values| values.contains(value))
            && !rules.none_of.contains(value)
            && rules.pattern.as_ref().is_none_or(|pattern| pattern.0.is_match(value))
    });
    meets_rules && constant_of(field).is_none_or(|constant| constant == *value)
}
