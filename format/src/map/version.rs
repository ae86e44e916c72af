//! A row's version, as the part of its tag that sorts first.

use jiff::{SignedDuration, Timestamp};

use super::{convert::Typed, slot::Slot};
use crate::{
    model::codes::{RowCode, RowError, quoted},
    schema::{Field, Kind, Meta, Schema, Source},
    value::{number::Decimal, time::Instant},
};

const TEXT_BYTES: usize = 255;
/// It sorts above the `#` that ends a version, and below all that a part can hold. So a version
/// that gains a field still beats the tags that were written without it.
const BETWEEN_PARTS: char = ',';
const ESCAPE: char = '-';
/// This is `max_ahead` for a time in a version. A day allows for a date in any zone.
const USUALLY_AHEAD: SignedDuration = SignedDuration::from_hours(24);

/// Empty for a dataset without `version`.
#[derive(Debug, Default, Hash)]
pub struct Version(pub(super) String);

impl Version {
    pub(super) fn of(
        schema: &Schema,
        slots: &[Slot<'_>],
        arrival: Option<Timestamp>,
    ) -> Result<Self, RowError> {
        let mut version = Self::default();
        for (position, &index) in schema.version.iter().enumerate() {
            let (field, slot) = (&schema.fields[index], &slots[index]);
            version.0.extend((position > 0).then_some(BETWEEN_PARTS));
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

    fn push_text(&mut self, slot: &Slot<'_>) -> Result<(), RowError> {
        if slot.stored_bytes() > Some(TEXT_BYTES) {
            return Err(RowCode::WrongType
                .because(format!("text in a version has at most {TEXT_BYTES} bytes; shorten it")));
        }
        self.0.extend(slot.text()?.chars().flat_map(escaped));
        Ok(())
    }
}

/// One mistyped year would beat every later row, so a time is held to this unless its field has a
/// `max_ahead` of its own.
fn check_not_ahead(
    field: &Field,
    typed: &Typed,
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
    if as_sent.since_epoch() - arrival.as_duration() <= USUALLY_AHEAD {
        return Ok(());
    }
    let message = format!(
        "{} is more than a day after the request arrived, and as a version would beat every later \
         row; correct it",
        quoted(typed.value.text().unwrap_or_default())
    );
    Err(RowCode::RuleBroken.because(message).hint("declare the field with a longer `max_ahead`"))
}

/// The parts of a tag's version as a person would write them, if the settings are still those that made it.
pub fn spelled(schema: &Schema, version: &str) -> Vec<String> {
    let kinds = schema
        .version
        .iter()
        .map(|index| Some(&schema.fields[*index].kind))
        .chain(std::iter::repeat(None));
    let spell = |(part, kind): (&str, Option<&Kind>)| {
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
    version.split(BETWEEN_PARTS).filter(|_| !version.is_empty()).zip(kinds).map(spell).collect()
}

fn unescaped(text: &str) -> String {
    let mut letters = text.chars();
    let next = || match letters.next()? {
        ESCAPE => char::from_u32(u32::from(letters.next()?).checked_sub(b'0'.into())?),
        letter => Some(letter),
    };
    std::iter::from_fn(next).collect()
}

/// Keeps the order of the letters, and leaves none as low as the marks of a tag.
fn escaped(letter: char) -> impl Iterator<Item = char> {
    let is_low = letter <= ESCAPE;
    let last = if is_low { char::from(b'0' + letter as u8) } else { letter };
    is_low.then_some(ESCAPE).into_iter().chain([last])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaped_texts_sort_as_the_texts_do_whatever_follows_them() {
        let (mut random, letters) =
            (fastrand::Rng::with_seed(1), Vec::from_iter("\0 #,-.0a~é".chars()));
        let mut text = || -> String {
            (0..random.usize(..4)).map(|_| letters[random.usize(..letters.len())]).collect()
        };
        let spell = |parts: &[String; 2]| {
            let [a, b] =
                parts.each_ref().map(|part| String::from_iter(part.chars().flat_map(escaped)));
            format!("{a}{BETWEEN_PARTS}{b}#")
        };
        for _ in 0..5000 {
            let (ours, theirs) = ([text(), text()], [text(), text()]);
            assert_eq!(spell(&ours).cmp(&spell(&theirs)), ours.cmp(&theirs), "{ours:?} {theirs:?}");
            assert_eq!(spell(&ours).matches('#').count(), 1);
            assert_eq!(unescaped(&String::from_iter(ours[0].chars().flat_map(escaped))), ours[0]);
        }
    }
}
