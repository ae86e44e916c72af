//! Recognises text that stands for a missing value.

/// The words that tools write for a missing value. `NA` is not listed, because it is also Namibia.
pub const NO_VALUE: &[&str] = &[
    "NULL",
    "null",
    "NaN",
    "nan",
    "None",
    "NaT",
    "<NA>",
    "N/A",
    "n/a",
    "#N/A",
    "\\N",
    "undefined",
];

/// Returns whether text that fits no type probably stands for a missing value. Only then is
/// `null_values` good advice, because that setting would discard any other text.
pub fn may_mean_absent(text: &str) -> bool {
    let text = text.trim();
    let words = ["NA", "n.a.", "nil", "unknown", "missing", "tbd"];
    NO_VALUE.iter().chain(&words).any(|word| word.eq_ignore_ascii_case(text))
        || !text.contains(|character: char| character.is_alphanumeric() && character != '0')
}
