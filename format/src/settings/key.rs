//! Checks a kind's table and keys.

use std::ops::Range;

use toml::Spanned;

use super::{
    error::{Mistake, mistake},
    field::{FieldChecker, check_attribute_name},
    file,
};
use crate::{
    schema::{Key, KeyType},
    value::number::Decimal,
};

/// Checks that the keys suit the table. `at` is the name of the kind, or else of the dataset.
pub(super) fn check_table(
    at: Range<usize>,
    table: Option<&Spanned<String>>,
    partition: &file::Key,
    sort: Option<&file::Key>,
) -> Result<(), Mistake> {
    const STACK_KEYS: &str =
        "the stack's table has the string keys `pk` and `sk`; use those, or name your own `table`";
    if let Some(sort) = sort.filter(|sort| sort.name == partition.name) {
        return mistake(sort.name.span(), "the two keys have one name; give each its own");
    }
    let Some(table) = table else {
        let Some(sort) = sort else {
            return mistake(
                at,
                "the stack's table has a sort key; add one, such as sort_key = { name = \"sk\", \
                 value = \"ITEM\" }",
            );
        };
        let wrong = [(partition, "pk"), (sort, "sk")]
            .into_iter()
            .find(|(key, name)| key.name.get_ref() != name || key.kind != KeyType::String);
        return wrong.map_or(Ok(()), |(key, _)| mistake(key.name.span(), STACK_KEYS));
    };

    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    if !(3..=255).contains(&table.get_ref().len()) || !table.get_ref().bytes().all(allowed) {
        return mistake(
            table.span(),
            "a table's name is 3 to 255 letters, digits, `_`, `-` or `.`; give the name, not an \
             ARN",
        );
    }
    Ok(())
}

pub(super) fn check(key: &file::Key, fields: &mut FieldChecker<'_>) -> Result<Key, Mistake> {
    check_attribute_name(key.name.get_ref(), &key.name)?;
    let mut template = fields.template(&key.value)?;
    if key.value.get_ref().is_empty() {
        return mistake(
            key.value.span(),
            "a key cannot be empty; write fixed text or a field, such as \"{id}\"",
        );
    }
    fields.check_key_template(&template, &key.value, key.kind)?;

    let one_number = match template.parts.as_slice() {
        [] => Decimal::from_json(&template.prefix).is_ok(),
        [(_, suffix)] => template.prefix.is_empty() && suffix.is_empty(),
        _ => false,
    };
    if key.kind == KeyType::Number && (!one_number || key.case.is_some()) {
        return mistake(
            key.value.span(),
            "a number key is one field or one number, and has no `case`; write it like \"{id}\", \
             or make the key a string",
        );
    }

    for input in template.inputs() {
        fields.require(input);
    }
    let case = key.case.clone().map(Spanned::into_inner);
    if let Some(case) = case {
        template.prefix = case.apply(&template.prefix);
        for (_, following) in &mut template.parts {
            *following = case.apply(following);
        }
    }
    let name = key.name.get_ref().clone();
    Ok(Key { name, kind: key.kind, template, case, reserved: Vec::new() })
}
