//! Classifies the text of a cell. A table's checks compare rows by these classes, and not by their
//! words.

/// Returns whether a cell is a number, a date or a time, which is rarely the name of a column.
pub fn is_value(cell: &str) -> bool {
    let has_word = cell.as_bytes().windows(2).any(|pair| pair.iter().all(u8::is_ascii_alphabetic));
    let digits = cell.trim_start_matches(['-', '+', '.']);
    digits.starts_with(|first: char| first.is_ascii_digit()) && cell.is_ascii() && !has_word
}

/// Returns whether a cell is a value, or a single word with a digit in it, such as `P080`. Titles,
/// notes and lines of totals do not start with such a cell.
pub fn is_code(cell: &str) -> bool {
    let cell = cell.trim();
    cell.bytes().any(|byte| byte.is_ascii_digit()) && (!cell.contains(' ') || is_value(cell))
}

/// Returns a cell's number, allowing either decimal separator and any currency sign. The number is
/// only evidence for a check and never reaches an item, so a float is exact enough.
pub fn amount(cell: &str) -> Option<f64> {
    let loosely = || {
        if cell.contains(char::is_alphabetic) {
            return None;
        }
        let decimal_mark =
            cell.rfind(['.', ',']).filter(|at| cell[*at..].matches(char::is_numeric).count() != 3);
        let kept = cell.char_indices().filter_map(|(at, character)| match character {
            '0'..='9' | '-' => Some(character),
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
