//! Builds key attributes from their templates.

use super::slot::FieldSlot;
use crate::{
    model::{codes::RowCode, errors::RowError, quoting::quoted},
    schema::{KeyType, Schema},
    value::{Value, number::Decimal},
};

/// These are DynamoDB's limits on the sizes of the partition key and the sort key.
pub const MAX_BYTES: [usize; 2] = [2048, 1024];

/// Builds the partition key if `index` is 0, or the sort key if it is 1.
pub fn build(schema: &Schema, index: usize, slots: &[FieldSlot<'_>]) -> Result<Value, RowError> {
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
    if bytes > max_bytes {
        let message = format!(
            "the key `{}` has {bytes} bytes, and DynamoDB takes {max_bytes}; shorten it",
            key.name
        );
        return Err(RowCode::KeyTooLong.because(message).in_field(longest.1));
    }

    let mut text = String::with_capacity(bytes);
    text.push_str(&key.template.prefix);
    for part in parts {
        let (name, part, separator) = part?;
        push_part(&mut text, part, separator).map_err(|error| error.in_field(name))?;
    }
    match key.kind {
        KeyType::String => Ok(Value::String(text.into())),
        KeyType::Number => Decimal::from_text(&text, None)
            .map(Value::Number)
            .map_err(|error| error.in_field(longest.1)),
    }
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
