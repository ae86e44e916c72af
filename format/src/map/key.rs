//! Builds key attributes from their templates.

use super::slot::FieldSlot;
use crate::{
    model::{codes::RowCode, errors::RowError, quoting::quoted},
    schema::{ItemSchema, Key, KeyType},
    value::{Value, number::Decimal},
};

/// These are DynamoDB's limits on the sizes of the partition key and the sort key.
pub const MAX_BYTES: [usize; 2] = [2048, 1024];

/// Builds the partition key if `index` is 0, or the sort key if it is 1.
pub fn build(
    schema: &ItemSchema,
    index: usize,
    slots: &[FieldSlot<'_>],
) -> Result<Value, RowError> {
    let key = &schema.keys[index];
    let max_bytes = MAX_BYTES[index];
    let parts = key.template.parts.iter().map(|(input, separator)| {
        let name = &schema.fields[*input].name;
        Ok::<_, RowError>((
            name,
            slots[*input].text().map_err(|error| error.in_field(name))?,
            separator,
        ))
    });

    // The key is measured before it is built, because a part from the envelope can have megabytes.
    let mut bytes = key.template.prefix.len();
    let mut longest = (0, &key.name);
    for part in parts.clone() {
        let (name, part, separator) = part?;
        bytes += part.len() + separator.len();
        longest = longest.max((part.len(), name));
    }
    let check_length = |bytes: usize| {
        if bytes <= max_bytes {
            return Ok(());
        }
        let message = format!(
            "the key `{}` has {bytes} bytes, and DynamoDB takes {max_bytes}; shorten it",
            key.name
        );
        Err(RowCode::KeyTooLong.because(message).in_field(longest.1))
    };
    check_length(bytes)?;

    let mut text = String::with_capacity(bytes);
    text.push_str(&key.template.prefix);
    for (position, part) in parts.enumerate() {
        let (name, part, _) = part?;
        push_key_part(&mut text, key, position, part).map_err(|error| error.in_field(name))?;
    }
    // The whole key is converted at once, because a letter's case can depend on its neighbours.
    if let Some(case) = key.case {
        text = case.apply(&text);
        check_length(text.len())?;
    }
    match key.kind {
        KeyType::String => Ok(Value::String(text.into())),
        KeyType::Number => Decimal::from_text(&text, None)
            .map(Value::Number)
            .map_err(|error| error.in_field(longest.1)),
    }
}

/// Appends the value at this position of a key's template, and the text that follows it.
pub fn push_key_part(
    text: &mut String,
    key: &Key,
    position: usize,
    part: &str,
) -> Result<(), RowError> {
    let separator = &key.template.parts[position].1;
    if let Some(case) = key.case {
        push_part(&mut String::new(), &case.apply(part), separator)?;
    }
    let is_held = |(at, reserved): &&(usize, char)| *at == position && part.contains(*reserved);
    if let Some((_, reserved)) = key.reserved.iter().find(is_held) {
        let message = format!(
            "{} holds {reserved:?}, so the key could collide with that of another kind of item; \
             change the value",
            quoted(part)
        );
        let hint = "start the kinds' keys with different fixed text";
        return Err(RowCode::SeparatorInKey.because(message).hint(hint));
    }
    push_part(text, part, separator)
}

/// Appends a value and the text that follows it to a key. Fails if two keys could then collide.
pub fn push_part(text: &mut String, part: &str, separator: &str) -> Result<(), RowError> {
    if part.is_empty() {
        return Err(RowCode::EmptyKey.because("a part of the key is empty; give it a value"));
    }
    let start = text.len();
    text.extend([part, separator]);
    // Searching the part and the separator together also catches "a#" before the separator "##".
    if !separator.is_empty() && text[start..].find(separator) != Some(part.len()) {
        return Err(RowCode::SeparatorInKey
            .because(format!(
                "{} holds {separator:?}, which follows it in the key, so two keys could collide; \
                 change the value",
                quoted(part)
            ))
            .hint("change the separator in the key's template"));
    }
    Ok(())
}
