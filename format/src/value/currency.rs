//! Amounts of money as people write them: `$1,299.00`, `-$1.80`, `12,50 €` and `(3.00)`.

/// Returns the amount without this currency's sign. Another currency's sign is kept, so that the
/// result does not parse as a number.
pub fn without_sign(amount: &str, sign: &str) -> String {
    let amount = amount.trim();
    // Accountants put a negative amount in brackets, with the sign inside or outside them.
    let outside = strip(amount, sign);
    let bracketed = outside.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    match bracketed.or_else(|| amount.strip_prefix(['-', '\u{2212}'])) {
        Some(unsigned) if bracketed.is_some() && outside != amount => {
            format!("-{}", unsigned.trim())
        }
        Some(unsigned) => format!("-{}", strip(unsigned.trim(), sign)),
        None => outside.into(),
    }
}

fn strip<'a>(amount: &'a str, sign: &str) -> &'a str {
    amount.strip_prefix(sign).or_else(|| amount.strip_suffix(sign)).unwrap_or(amount).trim()
}

/// Returns the currency sign of text that looks like an amount, such as the `$` of `-$1.80`.
pub fn sign_in(text: &str) -> Option<&str> {
    let is_number =
        |character: char| character.is_ascii_digit() || ".,'-()\u{2212}".contains(character);
    let sign =
        text.trim_matches(|character: char| is_number(character) || character.is_whitespace());
    let is_symbol =
        sign.contains(|character| matches!(character, '$' | '£' | '¥' | '\u{20a0}'..='\u{20c0}'));
    let is_iso_code = sign.len() == 3 && sign.bytes().all(|byte| byte.is_ascii_uppercase());
    let has_digit = text.contains(|character: char| character.is_ascii_digit());
    (has_digit && sign.chars().count() <= 3 && (is_symbol || (is_iso_code && text.contains(' '))))
        .then_some(sign)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sign_may_stand_on_either_side_of_a_minus_or_a_bracket() {
        for amount in ["-$1.80", "$-1.80", "($1.80)", "$(1.80)", "(1.80)", "-1.80 $", "-1.80"] {
            assert_eq!(without_sign(amount, "$"), "-1.80", "{amount}");
        }
        assert_eq!(without_sign("€5", "$"), "€5");
        assert_eq!(without_sign("$5$", "$"), "5$");
        assert_eq!(without_sign("(-5)", "$"), "--5");
    }
}
