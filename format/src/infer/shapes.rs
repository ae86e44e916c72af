//! Counts a column's values by their shape, so that a file of any size is summed up in little memory.
//!
//! Two values have the same shape if they differ only in digits that cannot change their type.
//! `12.50` and `87.25` have one shape, and `012`, `1,250` and `12.5O` each have another.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::{HashMap, fast::FixedState};

/// A column with more shapes than this holds free text, so the later ones are only counted.
const MAX_SHAPES: usize = 400;
/// No number, time or boolean is longer than this.
const MAX_BYTES: usize = 64;

/// The kind of cell or JSON value that a value was read from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum ValueOrigin {
    TextCell,
    NumberCell,
    TimeCell,
    JsonString,
    JsonNumber,
    JsonBoolean,
    JsonNested,
    Binary,
}

impl ValueOrigin {
    /// Returns whether the value can only be stored as it is.
    pub fn is_opaque(self) -> bool {
        matches!(self, Self::JsonNested | Self::Binary)
    }
}

pub struct Shape {
    pub origin: ValueOrigin,
    /// This is the first value that had the shape.
    pub example: String,
    pub count: u64,
}

#[derive(Default)]
pub struct Shapes {
    /// The shapes are in the order of their first appearance.
    pub all: Vec<Shape>,
    positions: HashMap<u64, usize>,
    /// This is the number of values, including those whose shape was not kept.
    pub total: u64,
}

impl Shapes {
    /// Counts a value, and returns true if it is kept as the first of its shape.
    pub fn add(&mut self, origin: ValueOrigin, text: &str) -> bool {
        self.total += 1;
        let hash = hash_of_shape(origin, text);
        if let Some(at) = self.positions.get(&hash) {
            self.all[*at].count += 1;
            return false;
        }

        // A JSON value of another kind changes the column's type, however late it comes.
        let has_room =
            self.all.len() < MAX_SHAPES || self.all.iter().all(|shape| shape.origin != origin);
        if has_room {
            self.positions.insert(hash, self.all.len());
            self.all.push(Shape { origin, example: shortened(text), count: 1 });
        }
        has_room
    }
}

/// Returns the text, or as much of it as shows that it is free text.
pub fn shortened(text: &str) -> String {
    match text.len() {
        0..=MAX_BYTES => text.into(),
        _ => format!("{}…", &text[..text.floor_char_boundary(MAX_BYTES)]),
    }
}

fn hash_of_shape(origin: ValueOrigin, text: &str) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    origin.hash(&mut hasher);
    if origin.is_opaque() || text.len() > MAX_BYTES {
        return hasher.finish();
    }

    for run in text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        if !run[0].is_ascii_digit() {
            hasher.write(run);
            continue;
        }
        // A run's length tells a group of thousands, an amount, a long code, and a number that is
        // too precise to store. Codes of one width are told by the length of the whole value.
        let length = match run.len() {
            length if length == text.len() => length,
            5..=15 => 5,
            16..=38 => 16,
            length => length.min(39),
        };
        hasher.write_usize(length * 2 + usize::from(run[0] == b'0'));
    }
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(values: impl IntoIterator<Item = String>) -> Vec<u64> {
        let mut shapes = Shapes::default();
        for value in values {
            shapes.add(ValueOrigin::TextCell, &value);
        }
        shapes.all.iter().map(|shape| shape.count).collect()
    }

    #[test]
    fn only_digits_that_cannot_change_a_type_are_alike() {
        let values = ["12.50", "87.25", "012", "112", "1,250", "1,25", "12.5O"];

        assert_eq!(counts(values.map(String::from)), [2, 1, 1, 1, 1, 1]);
    }

    #[test]
    fn free_text_keeps_a_limited_number_of_shapes() {
        let words = (0..5000).map(|number| format!("{:x}", number * 7919).replace('1', "g"));

        assert_eq!(counts(words).len(), MAX_SHAPES);
    }
}
