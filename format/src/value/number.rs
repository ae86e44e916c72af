//! Numbers as DynamoDB holds them: up to 38 decimal digits, never a float.

use compact_str::CompactString;
use serde::Deserialize;

use super::{currency, may_mean_absent};
use crate::model::{
    codes::RowCode,
    errors::{IF_ABSENT, RowError},
    quoting::quoted,
};

const AS_STRING: &str = "declare the field a string";
const MAX_DIGITS: usize = 38;
const MAGNITUDES: std::ops::RangeInclusive<i64> = -130..=125;

/// A number within DynamoDB's limits, in canonical form: `1.50E2` is held as `150`.
#[derive(Debug, Clone, PartialEq)]
pub struct Decimal {
    plain: CompactString,
    /// The power of ten of the first significant digit.
    magnitude: i16,
}

/// The decimal separator of numbers that arrive as text. The other character may then group
/// thousands.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize, Deserialize)]
pub enum DecimalSeparator {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

impl DecimalSeparator {
    pub fn mark(self) -> char {
        if self == Self::Comma { ',' } else { '.' }
    }

    pub fn other(self) -> Self {
        if self == Self::Comma { Self::Point } else { Self::Comma }
    }

    /// Parses text with this separator. It is cheaper than [`Decimal::from_text`] for text that is
    /// not a number, because it works out no advice.
    pub fn read(self, text: &str) -> Option<Decimal> {
        Decimal::from_json(&ungrouped(text.trim(), self)?).ok()
    }
}

/// Returns whether the text's only separator could either group thousands or start a fraction, as
/// in `1.234`.
pub fn is_ambiguous_number(text: &str) -> bool {
    let Some((whole, fraction)) = split_sign(text.trim()).1.split_once(['.', ',']) else {
        return false;
    };
    let has_valid_first_group = (1..=3).contains(&whole.len()) && !whole.starts_with('0');
    has_valid_first_group && fraction.len() == 3 && all_digits(whole) && all_digits(fraction)
}

impl Decimal {
    /// Parses an optional sign, digits with at most one point, and an optional exponent.
    pub fn from_json(text: &str) -> Result<Self, RowError> {
        let (negative, unsigned) = split_sign(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let (has_negative_exponent, exponent) = split_sign(exponent);
        let well_formed = [whole, fraction, exponent].into_iter().all(all_digits);
        if !well_formed || exponent.is_empty() || whole.len() + fraction.len() == 0 {
            return Err(not_a_number(text, None));
        }

        let digits = CompactString::from_iter([whole, fraction]);
        let from_first = digits.trim_start_matches('0');
        let significant = from_first.trim_end_matches('0');
        if significant.is_empty() {
            return Ok(Self { plain: "0".into(), magnitude: 0 });
        }
        if significant.len() > MAX_DIGITS {
            return Err(RowCode::NumberTooPrecise
                .because(format!(
                    "{} has {} significant digits, and DynamoDB holds {MAX_DIGITS}; \
                 round it",
                    quoted(text),
                    significant.len()
                ))
                .hint(AS_STRING));
        }
        let exponent = i64::from(exponent.parse().unwrap_or(u32::MAX));
        let magnitude = from_first.len() as i64 - fraction.len() as i64 - 1
            + if has_negative_exponent { -exponent } else { exponent };
        if !MAGNITUDES.contains(&magnitude) {
            return Err(RowCode::NumberOutOfRange
                .because(format!(
                    "{} is outside DynamoDB's range, 1e-130 to under 1e126; send one within it",
                    quoted(text)
                ))
                .hint(AS_STRING));
        }
        Ok(Self::from_digits(negative, significant, magnitude as i16))
    }

    /// Reads a number that arrived as text, such as a CSV cell.
    pub fn from_text(text: &str, separator: Option<DecimalSeparator>) -> Result<Self, RowError> {
        let text = text.trim();
        let Some(separator) = separator else {
            return Self::from_json(text).map_err(|error| {
                let both = [DecimalSeparator::Comma, DecimalSeparator::Point].into_iter();
                let fitting = both.filter(|separator| separator.read(text).is_some());
                let marks = Vec::from_iter(fitting.map(|fit| format!("\"{}\"", fit.mark())));
                if marks.is_empty() {
                    return error;
                }
                RowCode::AmbiguousValue
                    .because(format!(
                        "{} has a decimal comma or grouped digits; write it like 1234.5",
                        quoted(text)
                    ))
                    .hint(format!(
                        "set the dataset's `decimal_separator` to {}",
                        marks.join(" or ")
                    ))
            });
        };
        match ungrouped(text, separator).map(|plain| Self::from_json(&plain)) {
            Some(Err(error)) if error.code != RowCode::WrongType => Err(error),
            Some(Ok(number)) => Ok(number),
            _ => Err(not_a_number(text, Some(separator))),
        }
    }

    fn from_digits(negative: bool, significant: &str, magnitude: i16) -> Self {
        let mut plain = CompactString::default();
        if negative {
            plain.push('-');
        }
        let zeros = |count| std::iter::repeat_n('0', count);
        let places = usize::from(magnitude.unsigned_abs());
        if magnitude < 0 {
            plain.push_str("0.");
            plain.extend(zeros(places - 1));
            plain.push_str(significant);
        } else if significant.len() <= places + 1 {
            plain.push_str(significant);
            plain.extend(zeros(places + 1 - significant.len()));
        } else {
            let (whole, fraction) = significant.split_at(places + 1);
            plain.extend([whole, ".", fraction]);
        }
        Self { plain, magnitude }
    }

    pub fn as_str(&self) -> &str {
        &self.plain
    }

    fn significant_digits(&self) -> impl Iterator<Item = u8> {
        self.plain.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit)
    }

    /// Returns the stored size. DynamoDB packs the digits on each side of the point in pairs, and a
    /// minus sign takes one byte.
    pub fn stored_bytes(&self) -> usize {
        let digits = self.significant_digits().count();
        let whole = usize::try_from(self.magnitude + 1).unwrap_or(0).min(digits);
        let sign = if self.plain.starts_with('-') { 1 } else { 0 };
        1 + whole.div_ceil(2) + (digits - whole).div_ceil(2) + sign
    }

    /// Returns text that sorts as the number does, provided that `#` or `,` follows it.
    pub fn sortable(&self) -> String {
        let digits = self.significant_digits();
        match self.plain.as_bytes() {
            b"0" => "o".into(),
            // The larger a negative number's digits are, the earlier it sorts. The `~` puts -1
            // after -1.5.
            [b'-', ..] => {
                let complement: String =
                    digits.map(|digit| char::from(b'9' - digit + b'0')).collect();
                format!("n{:03}{complement}~", 500 - self.magnitude)
            }
            _ => format!(
                "p{:03}{}",
                500 + self.magnitude,
                digits.map(char::from).collect::<String>()
            ),
        }
    }

    /// Parses the text that [`Self::sortable`] returns.
    pub fn from_sortable(text: &str) -> Option<Self> {
        if text == "o" {
            return Self::from_json("0").ok();
        }
        let power = text.get(1..4)?.parse::<i32>().ok()?;
        let digits = text.get(4..)?;
        let plain = match digits.strip_suffix('~') {
            None => format!("0.{digits}e{}", power - 499),
            Some(complement) => {
                let digits =
                    complement.chars().map(|digit| char::from_digit(9 - digit.to_digit(10)?, 10));
                format!("-0.{}e{}", digits.collect::<Option<String>>()?, 501 - power)
            }
        };
        Self::from_json(&plain).ok().filter(|number| number.sortable() == text)
    }

    pub fn is_below(&self, other: &Self) -> bool {
        self.sortable() < other.sortable()
    }

    pub fn is_whole(&self) -> bool {
        !self.plain.contains('.')
    }

    /// Returns the number times 10^`places`, or `None` if that is not whole or does not fit.
    pub fn scaled(&self, places: usize) -> Option<i128> {
        let (whole, fraction) = self.plain.split_once('.').unwrap_or((&self.plain, ""));
        if fraction.len() > places {
            return None;
        }
        format!("{whole}{fraction:0<places$}").parse().ok()
    }
}

/// Returns whether the text is negative, and the text without its sign.
fn split_sign(text: &str) -> (bool, &str) {
    match text.strip_prefix(['-', '\u{2212}']) {
        Some(rest) => (true, rest),
        None => (false, text.strip_prefix('+').unwrap_or(text)),
    }
}

fn all_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Returns the error for text that is not a number. Its example uses the sender's separator, and
/// its hint is chosen to work for this value.
fn not_a_number(text: &str, separator: Option<DecimalSeparator>) -> RowError {
    let mark = separator.map_or('.', DecimalSeparator::mark);
    if separator.is_some_and(|separator| separator.other().read(text).is_some()) {
        let message = format!(
            "{} is not a number as they are written here; write it like 1234{mark}5",
            quoted(text)
        );
        return RowCode::WrongType.because(message).hint("correct the `decimal_separator`");
    }
    let hint = match currency::sign_in(text) {
        Some(sign) => format!(
            "set the field's `currency` to {}, if all its amounts are in that",
            quoted(sign)
        ),
        None if may_mean_absent(text) => IF_ABSENT.into(),
        None => format!("{AS_STRING}, to store it as it is sent"),
    };
    RowCode::WrongType
        .because(format!("{} is not a number; send digits such as -12{mark}5", quoted(text)))
        .hint(hint)
}

/// Removes the separators between groups of digits, and makes the decimal separator a point.
/// Returns `None` unless the digits are grouped in threes.
fn ungrouped(text: &str, separator: DecimalSeparator) -> Option<String> {
    let (mark, grouping) = match separator {
        DecimalSeparator::Point => ('.', ','),
        DecimalSeparator::Comma => (',', '.'),
    };
    let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
    let groups: Vec<&str> = whole.split([grouping, ' ', '\u{a0}', '\u{202f}', '\'']).collect();
    if let [first, rest @ ..] = groups.as_slice()
        && !rest.is_empty()
    {
        let first = split_sign(first).1;
        let has_valid_first_group = (1..=3).contains(&first.len()) && !first.starts_with('0');
        let in_threes = rest.iter().all(|group| group.len() == 3 && all_digits(group));
        if !has_valid_first_group || !all_digits(first) || !in_threes {
            return None;
        }
    }
    let point = if fraction.is_empty() { "" } else { "." };
    Some(format!("{}{point}{fraction}", groups.concat()))
}

#[cfg(test)]
mod tests {
    use super::{DecimalSeparator::*, *};

    #[test]
    fn text_is_read_by_the_separator_and_never_guessed() {
        let read = |text, separator| {
            Decimal::from_text(text, separator)
                .map(|number| number.plain)
                .map_err(|error| error.code)
        };
        assert_eq!(read(" +1.50E2 ", None), Ok("150".into()));
        assert_eq!(read("1.234,5", Some(Comma)), Ok("1234.5".into()));
        assert_eq!(read("-1,234.5", Some(Point)), Ok("-1234.5".into()));
        assert_eq!(read("\u{2212}0,5", Some(Comma)), Ok("-0.5".into()));
        assert_eq!(read("1,234", None), Err(RowCode::AmbiguousValue));
        assert_eq!(read("12.5", Some(Comma)), Err(RowCode::WrongType));
        assert_eq!(read("0.125", Some(Comma)), Err(RowCode::WrongType));
        for text in ["1_0", "", ".", "1e", "NaN", "0x10", "--1", "١"] {
            assert_eq!(read(text, None), Err(RowCode::WrongType), "{text}");
        }
        assert_eq!(read("1e99999999999999999999", None), Err(RowCode::NumberOutOfRange));
        assert_eq!(read("-0e99999999999999999999", None), Ok("0".into()));
    }

    #[test]
    fn a_sign_and_an_odd_digit_on_each_side_of_the_point_take_a_byte_each() {
        let bytes = |text| Decimal::from_json(text).unwrap().stored_bytes();
        let sizes = ["0", "42", "-42", "1.5", "-1.5", "1e100", "0.001", "123.45"].map(bytes);
        assert_eq!(sizes, [1, 2, 3, 3, 4, 2, 2, 4]);
    }

    #[test]
    fn only_three_digits_after_a_short_whole_part_are_ambiguous() {
        for text in ["1.234", "-12,345", " 999.000 "] {
            assert!(is_ambiguous_number(text), "{text}");
        }
        for text in ["0.123", "1.23", "1234.567", "1,234.5", "1234", ".123"] {
            assert!(!is_ambiguous_number(text), "{text}");
        }
    }

    #[test]
    fn the_limits_are_dynamodbs_38_digits_and_its_range_of_exponents() {
        let error = |text: &str| Decimal::from_json(text).err().map(|error| error.code);
        assert_eq!(error(&"9".repeat(38)), None);
        assert_eq!(error(&"9".repeat(39)), Some(RowCode::NumberTooPrecise));
        assert_eq!(["1e-130", "9.9e125"].map(error), [None, None]);
        assert_eq!(["9e-131", "1e126"].map(error), [Some(RowCode::NumberOutOfRange); 2]);
    }

    #[test]
    fn spaces_and_apostrophes_group_digits_only_in_threes() {
        for text in ["1 234 567,5", "1\u{a0}234\u{202f}567,5", "1'234'567,5"] {
            assert_eq!(Comma.read(text).unwrap().as_str(), "1234567.5", "{text}");
        }
        for text in ["12 34,5", "1234 567", "01 234"] {
            assert_eq!(Comma.read(text), None, "{text}");
        }
    }

    #[test]
    fn an_exponent_is_not_a_group_of_digits() {
        for (text, separator) in [("1.5e3", Comma), ("1,5e3", Point), ("1e0,002", Point)] {
            let error = Decimal::from_text(text, Some(separator)).unwrap_err();
            assert_eq!(error.code, RowCode::WrongType, "{text}");
        }
        assert_eq!(Decimal::from_text("1,5e3", Some(Comma)).unwrap().as_str(), "1500");
    }

    #[test]
    fn canonical_form_keeps_the_value_and_sortable_text_keeps_the_order() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut draw = || {
            let (digits, places) = (random.i128(-1200..1200), random.u32(0..12));
            let number =
                Decimal::from_json(&format!("{digits}e{}", i64::from(places) - 6)).unwrap();
            (digits * 10_i128.pow(places), number)
        };
        for _ in 0..20_000 {
            let (a, first) = draw();
            let (b, second) = draw();
            assert_eq!(first.scaled(6), Some(a));
            assert_eq!(Decimal::from_sortable(&first.sortable()).as_ref(), Some(&first));
            assert_eq!((first.sortable() + "#").cmp(&(second.sortable() + "#")), a.cmp(&b));
        }
    }
}
