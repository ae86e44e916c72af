//! What the text of a cell looks like. The checks of a table compare rows by this, and not by words.

/// Whether a cell is a number, a date or a time, which no column is usually called.
pub fn is_value(cell: &str) -> bool {
    let has_word = cell.as_bytes().windows(2).any(|pair| pair.iter().all(u8::is_ascii_alphabetic));
    let digits = cell.trim_start_matches(['-', '+', '.']);
    digits.starts_with(|first: char| first.is_ascii_digit()) && cell.is_ascii() && !has_word
}

/// Whether a cell is a value, or one word with a digit in it, as `P080` is. A title, a note and a
/// line of totals do not start with one.
pub fn is_code(cell: &str) -> bool {
    let cell = cell.trim();
    cell.bytes().any(|byte| byte.is_ascii_digit()) && (!cell.contains(' ') || is_value(cell))
}

/// A cell's number, with either decimal mark and any currency sign. It serves only as evidence, and
/// is never stored, so a float will do.
pub fn amount(cell: &str) -> Option<f64> {
    let loosely = || {
        if cell.contains(char::is_alphabetic) {
            return None;
        }
        let decimal_mark =
            cell.rfind(['.', ',']).filter(|at| cell[*at..].matches(char::is_numeric).count() != 3);
        let kept = cell.char_indices().filter_map(|(at, letter)| match letter {
            '0'..='9' | '-' => Some(letter),
            _ => (Some(at) == decimal_mark).then_some('.'),
        });
        String::from_iter(kept).parse().ok()
    };
    cell.parse().ok().or_else(loosely).filter(|number: &f64| number.abs() < 1e30)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_may_have_either_mark_and_a_currency_sign() {
        for text in ["1299.5", "1.299,50", "$1,299.50", "1 299,5 €"] {
            assert_eq!(amount(text), Some(1299.5), "{text}");
        }
        for text in ["", "M8", "2026-03-01", "NaN", "inf"] {
            assert_eq!(amount(text), None, "{text}");
        }
    }
}
