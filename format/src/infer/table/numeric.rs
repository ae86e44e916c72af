//! Measures how much of a column is numbers, for a column in which not every value is one.

use crate::{
    infer::{
        sample::SampleColumn,
        shapes::{Shape, ValueOrigin},
        types::{NULL_WORDS, Numbers, is_code, numbers, separator_for},
    },
    value::number::{Decimal, DecimalSeparator},
};

/// Says which values count as numbers.
#[derive(Clone, Copy, PartialEq)]
pub enum Counting {
    /// A code such as `007`, or a JSON string, does not count.
    Plain,
    /// Everything counts that a field of the type `number` can read.
    Readable,
}

pub struct NumericShare<'a> {
    pub numbers: u64,
    /// This is the number of the other values, apart from cells that may mean "no value".
    pub others: u64,
    pub first_other: Option<&'a str>,
    /// This describes the values that are numbers.
    pub guess: Option<Numbers>,
}

impl<'a> NumericShare<'a> {
    /// Counts with the decimal separator that reads the most values.
    pub fn of(column: &'a SampleColumn, counting: Counting) -> Self {
        let [point, comma] = [DecimalSeparator::Point, DecimalSeparator::Comma]
            .map(|separator| Self::with_separator(column, counting, separator));
        if comma.numbers > point.numbers { comma } else { point }
    }

    pub fn is_over_half(&self) -> bool {
        self.numbers > self.others
    }

    fn with_separator(
        column: &'a SampleColumn,
        counting: Counting,
        separator: DecimalSeparator,
    ) -> Self {
        let is_number = |origin: ValueOrigin, text: &str| {
            let is_plain = match origin {
                ValueOrigin::JsonNumber => true,
                ValueOrigin::JsonString => false,
                _ => !is_code(text),
            };
            (is_plain || counting == Counting::Readable)
                && Decimal::from_text(text, separator_for(origin, Some(separator))).is_ok()
        };

        let mut share =
            Self { numbers: 0, others: column.shapes.total, first_other: None, guess: None };
        for Shape { origin, example, count } in &column.shapes.all {
            if is_number(*origin, example.trim()) {
                share.numbers += count;
                share.others -= count;
            } else if NULL_WORDS.contains(&example.trim()) && *origin != ValueOrigin::JsonString {
                share.others -= count;
            } else {
                share.first_other.get_or_insert(example);
            }
        }

        let values = column.values.keys().map(|(origin, text)| (*origin, text.trim()));
        let values = Vec::from_iter(values.filter(|(origin, text)| is_number(*origin, text)));
        Self { guess: numbers(&values).filter(|_| !values.is_empty()), ..share }
    }
}

/// Returns whether the values are all digits and all of one length, as padded codes are.
pub fn has_one_width(column: &SampleColumn) -> bool {
    let examples = column.shapes.all.iter().map(|shape| shape.example.trim());
    let examples = Vec::from_iter(examples.filter(|text| !NULL_WORDS.contains(text)));
    examples
        .iter()
        .all(|text| text.len() == examples[0].len() && text.bytes().all(|b| b.is_ascii_digit()))
}
