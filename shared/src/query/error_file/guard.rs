//! Which text a spreadsheet would run or change when it opens CSV, and so needs an apostrophe.

use forebay_format::read::correction::{GUARD, is_error_word};

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
/// In the commonest languages of a spreadsheet.
const TRUTHS: [&str; 12] = [
    "true",
    "false",
    "wahr",
    "falsch",
    "vrai",
    "faux",
    "verdadero",
    "verdadeiro",
    "vero",
    "falso",
    "waar",
    "onwaar",
];

pub fn guarded(text: &str) -> String {
    match text.is_empty() || is_plain_number(text) || is_plain_words(text) {
        true => text.into(),
        false => format!("{GUARD}{text}"),
    }
}

/// For a workbook, whose cells are text as they are. Only what reading would change stays guarded.
pub fn as_in_a_workbook(cell: &str) -> &str {
    let bare = cell.strip_prefix(GUARD);
    bare.filter(|text| !text.starts_with(GUARD) && !is_error_word(text)).unwrap_or(cell)
}

/// One that a spreadsheet shows and saves as it is. Three decimals could be a group of thousands.
pub fn is_plain_number(text: &str) -> bool {
    let unsigned = text.strip_prefix('-').filter(|rest| *rest != "0").unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "1"));
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let has_spare_zero = (whole.len() > 1 && whole.starts_with('0')) || fraction.ends_with('0');
    is_digits(whole)
        && is_digits(fraction)
        && !has_spare_zero
        && fraction.len() <= 2
        && text.len() <= 11
}

/// It starts with a letter, and is neither a truth value nor like the dates `MAR1` and `Mai 5`.
fn is_plain_words(text: &str) -> bool {
    let starts_with =
        |word: &&str| text.get(..3).is_some_and(|start| start.eq_ignore_ascii_case(word));
    let is_date = MONTHS.iter().any(starts_with)
        && text.len() <= 32
        && text.contains(|letter: char| letter.is_ascii_digit());
    let after_word = text.trim_start_matches(char::is_alphabetic);
    let is_foreign_date = after_word.starts_with([' ', '.', '-', '/'])
        && after_word.len() <= 11
        && after_word.ends_with(|last: char| last.is_ascii_digit())
        && !after_word.contains(char::is_alphabetic);
    let is_truth = TRUTHS.iter().any(|word| text.trim().eq_ignore_ascii_case(word));
    text.starts_with(char::is_alphabetic) && !is_date && !is_foreign_date && !is_truth
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_words_and_short_numbers_go_without_an_apostrophe() {
        for plain in ["", "Bolt M8", "상품", "0", "-12.5", "19.99", "12345678901", "Market"] {
            assert_eq!(guarded(plain), plain);
        }
        let risky = "=1+1|+1|-A1|@x|\t=1| =1|＝1|007|1.50|1.234|1e5|4006381333931|-0|1/2|MAR1|Mai 5|Wahr|true|'x|#N/A";
        for text in risky.split('|') {
            assert_eq!(guarded(text), format!("'{text}"));
        }
    }
}
