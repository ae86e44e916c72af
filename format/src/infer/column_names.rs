//! Tells from a column's name whether the column holds identifiers or codes.

const IDENTIFIER_WORDS: [&str; 11] =
    ["id", "uuid", "guid", "key", "sku", "code", "ean", "upc", "gtin", "isbn", "ref"];
/// These words name codes that are made of digits, and that many rows can share.
const OTHER_CODE_WORDS: [&str; 5] = ["zip", "postcode", "plz", "phone", "fax"];

/// Returns whether the column's values should be text, even if they have only digits.
pub fn is_named_like_a_code(name: &str) -> bool {
    // In capitals, a word such as `PAID` cannot be told from one that ends in `ID`.
    let last = last_word(name);
    let name = if last == last.to_uppercase() { &name.to_lowercase() } else { name };
    is_named_like_an_id(name) || is_named_like_another_code(name)
}

pub fn is_named_like_an_identifier(name: &str) -> bool {
    is_named_like_an_id(name) || is_named_like_a_serial(name)
}

/// Returns whether the name is like `id`, `order_id` or `deviceId`.
pub fn is_named_like_an_id(name: &str) -> bool {
    let last = last_word(name);
    let has_ending = ["Id", "ID", "Code"].iter().any(|ending| last.ends_with(ending));
    (IDENTIFIER_WORDS.contains(&last.to_lowercase().as_str()) || has_ending)
        && !is_named_like_another_code(name)
}

fn is_named_like_another_code(name: &str) -> bool {
    let name = name.to_lowercase();
    OTHER_CODE_WORDS.iter().chain(&["postal"]).any(|word| name.contains(word))
}

/// Returns whether the name is like `Order No.`. Such a column may still hold a count, so its
/// values decide its type.
pub fn is_named_like_a_serial(name: &str) -> bool {
    ["no", "nr", "num", "number"]
        .contains(&last_word(name.trim_end_matches('.')).to_lowercase().as_str())
}

fn last_word(name: &str) -> &str {
    name.rsplit(|character: char| !character.is_alphanumeric()).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_word_of_a_name_makes_it_an_id() {
        for name in ["id", "order_id", "deviceId", "Product SKU"] {
            assert!(is_named_like_an_id(name), "{name}");
        }
        for name in ["paid", "id_count", "monkey", ""] {
            assert!(!is_named_like_an_id(name), "{name}");
        }
    }

    #[test]
    fn a_code_that_many_rows_share_is_text_but_not_an_identifier() {
        for name in ["zip_code", "PostalCode", "Phone"] {
            assert!(is_named_like_a_code(name) && !is_named_like_an_identifier(name), "{name}");
        }
    }

    #[test]
    fn a_serial_is_an_identifier_whose_values_decide_its_type() {
        assert!(is_named_like_an_identifier("Order No."));
        assert!(!is_named_like_a_code("Order No."));
    }
}
