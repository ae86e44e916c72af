//! Guards a cell's text with a leading apostrophe, if a spreadsheet that opens the CSV file would
//! otherwise run the text as a formula or convert it.

use forebay_format::read::resubmitted::{GUARD, is_error_word};

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
/// The words for true and false in the commonest languages of spreadsheets.
const BOOLEANS: [&str; 12] = [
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

/// Returns the text with an apostrophe before it, unless a spreadsheet would leave it unchanged.
pub fn guarded(text: &str) -> String {
    if text.is_empty() || is_plain_number(text) || is_plain_words(text) {
        text.into()
    } else {
        format!("{GUARD}{text}")
    }
}

/// Removes a cell's apostrophe, because a workbook stores text as it is. The apostrophe stays only
/// if Forebay would otherwise read the resubmitted cell differently.
pub fn for_workbook(cell: &str) -> &str {
    let bare = cell.strip_prefix(GUARD);
    bare.filter(|text| !text.starts_with(GUARD) && !is_error_word(text)).unwrap_or(cell)
}

/// Returns whether the text is a number that a spreadsheet shows and saves unchanged. At most two
/// decimals are allowed, because three could be read as a group of thousands.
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

/// Returns whether the text starts with a letter, is not a boolean, and does not resemble a date
/// such as `MAR1` or `Mai 5`.
fn is_plain_words(text: &str) -> bool {
    let starts_with =
        |word: &&str| text.get(..3).is_some_and(|start| start.eq_ignore_ascii_case(word));
    let is_date = MONTHS.iter().any(starts_with)
        && text.len() <= 32
        && text.contains(|character: char| character.is_ascii_digit());
    let after_word = text.trim_start_matches(char::is_alphabetic);
    let is_foreign_date = after_word.starts_with([' ', '.', '-', '/'])
        && after_word.len() <= 11
        && after_word.ends_with(|last: char| last.is_ascii_digit())
        && !after_word.contains(char::is_alphabetic);
    let is_boolean = BOOLEANS.iter().any(|word| text.trim().eq_ignore_ascii_case(word));
    text.starts_with(char::is_alphabetic) && !is_date && !is_foreign_date && !is_boolean
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_words_and_short_numbers_go_without_an_apostrophe() {
        for plain in ["", "Bolt M8", "상품", "0", "-12.5", "19.99", "12345678901", "Market"] {
            assert_eq!(guarded(plain), plain);
        }
        let risky = "=1+1|+1|-A1|@x|\t=1| =1|＝1|007|1.50|1.234|1e5|4006381333931|-0|1/2|\
                     MAR1|Mai 5|Wahr|true|'x|#N/A";
        for text in risky.split('|') {
            assert_eq!(guarded(text), format!("'{text}"));
        }
    }
}
