//! A row's version, as the part of its tag that sorts first.

use jiff::{SignedDuration, Timestamp};

use super::{convert::TypedValue, slot::FieldSlot};
use crate::{
    model::{codes::RowCode, errors::RowError, quoting::quoted},
    schema::{Field, ItemSchema, Kind, Meta, Source},
    value::{number::Decimal, time::Instant},
};

/// A text field in a version has at most this many bytes.
const MAX_TEXT_BYTES: usize = 255;
/// This separator sorts above the `#` that ends a version, and below every character that a part
/// can hold. A version that gains a field therefore still beats the tags that were written without
/// that field.
const PART_SEPARATOR: char = ',';
const ESCAPE: char = '-';
/// This is the default `max_ahead` for a time in a version. A day allows for any time zone.
const DEFAULT_MAX_AHEAD: SignedDuration = SignedDuration::from_hours(24);

/// A version, encoded so that its text sorts by rank. It is empty if the dataset has no `version`.
#[derive(Debug, Default, Hash)]
pub struct Version(pub(super) String);

impl Version {
    pub(super) fn of(
        schema: &ItemSchema,
        slots: &[FieldSlot<'_>],
        arrival: Option<Timestamp>,
    ) -> Result<Self, RowError> {
        let mut version = Self::default();
        for (position, &index) in schema.version.iter().enumerate() {
            let field = &schema.fields[index];
            let slot = &slots[index];
            if position > 0 {
                version.0.push(PART_SEPARATOR);
            }
            let added = match (&field.kind, slot.typed()) {
                (Kind::String, _) => version.push_text(slot),
                (_, Some(typed)) => check_not_ahead(field, typed, arrival)
                    .and_then(|()| typed.rank())
                    .map(|rank| version.0 += &rank.sortable()),
                (_, None) => Ok(()),
            };
            added.map_err(|error| error.in_field(&field.name))?;
        }
        Ok(version)
    }

    fn push_text(&mut self, slot: &FieldSlot<'_>) -> Result<(), RowError> {
        if slot.stored_bytes() > Some(MAX_TEXT_BYTES) {
            return Err(RowCode::WrongType.because(format!(
                "text in a version has at most {MAX_TEXT_BYTES} bytes; shorten it"
            )));
        }
        self.0.extend(slot.text()?.chars().flat_map(escaped));
        Ok(())
    }
}

/// Rejects a time that is too far in the future, unless its field has its own `max_ahead`. A row
/// with a mistyped year would otherwise beat every later row.
fn check_not_ahead(
    field: &Field,
    typed: &TypedValue,
    arrival: Option<Timestamp>,
) -> Result<(), RowError> {
    let has_own_rule = field.steps.as_ref().is_some_and(|steps| steps.rules.max_ahead.is_some());
    if has_own_rule || matches!(field.source, Source::Meta(Meta::ReceivedAt)) {
        return Ok(());
    }
    let (Some(time), Some(arrival)) = (typed.time(), arrival) else { return Ok(()) };
    let as_sent = match &field.kind {
        Kind::Timestamp(rules) | Kind::Date(rules) => {
            rules.add.and_then(|added| time.plus(-added).ok()).unwrap_or(time)
        }
        _ => time,
    };
    if as_sent.since_epoch() - arrival.as_duration() <= DEFAULT_MAX_AHEAD {
        return Ok(());
    }
    let message = format!(
        "{} is more than a day after the request arrived, and as a version would beat every later \
         row; correct it",
        quoted(typed.value.text().unwrap_or_default())
    );
    Err(RowCode::RuleBroken.because(message).hint("declare the field with a longer `max_ahead`"))
}

/// Returns the parts of a tag's version as a person would write them. The result is right only if
/// the dataset still has the settings that produced the tag.
pub fn version_as_text(schema: &ItemSchema, version: &str) -> Vec<String> {
    if version.is_empty() {
        return Vec::new();
    }
    let kinds = schema
        .version
        .iter()
        .map(|index| Some(&schema.fields[*index].kind))
        .chain(std::iter::repeat(None));
    let to_text = |(part, kind): (&str, Option<&Kind>)| {
        let number = Decimal::from_sortable(part);
        let time =
            number.as_ref().and_then(|seconds| Instant::from_epoch_nanos(seconds.scaled(9)?));
        match (kind, number, time) {
            (Some(Kind::String), ..) | (_, None, _) => unescaped(part),
            (Some(Kind::Timestamp(_)), _, Some(time)) => time.spelled(time.decimals()),
            (Some(Kind::Date(_)), _, Some(time)) => time.utc().date().to_string(),
            (_, Some(number), _) => number.as_str().into(),
        }
    };
    version.split(PART_SEPARATOR).zip(kinds).map(to_text).collect()
}

fn unescaped(text: &str) -> String {
    let mut characters = text.chars();
    let next = || match characters.next()? {
        ESCAPE => char::from_u32(u32::from(characters.next()?).checked_sub(b'0'.into())?),
        character => Some(character),
    };
    std::iter::from_fn(next).collect()
}

/// Escapes a character so that it sorts above the separators of a tag. Escaped texts sort in the
/// same order as the original texts.
fn escaped(character: char) -> impl Iterator<Item = char> {
    let is_low = character <= ESCAPE;
    let last = if is_low { char::from(b'0' + character as u8) } else { character };
    is_low.then_some(ESCAPE).into_iter().chain([last])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaped_texts_sort_as_the_texts_do_whatever_follows_them() {
        let mut random = fastrand::Rng::with_seed(1);
        let characters = Vec::from_iter("\0 #,-.0a~é".chars());
        let mut text = || -> String {
            (0..random.usize(..4)).map(|_| characters[random.usize(..characters.len())]).collect()
        };
        let to_text = |parts: &[String; 2]| {
            let [a, b] =
                parts.each_ref().map(|part| String::from_iter(part.chars().flat_map(escaped)));
            format!("{a}{PART_SEPARATOR}{b}#")
        };
        for _ in 0..5000 {
            let ours = [text(), text()];
            let theirs = [text(), text()];
            assert_eq!(
                to_text(&ours).cmp(&to_text(&theirs)),
                ours.cmp(&theirs),
                "{ours:?} {theirs:?}"
            );
            assert_eq!(to_text(&ours).matches('#').count(), 1);
            assert_eq!(unescaped(&String::from_iter(ours[0].chars().flat_map(escaped))), ours[0]);
        }
    }
}
