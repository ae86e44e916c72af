//! Decides whether two names are probably two spellings of the same name.

/// A column with one of these words in its name, such as `email_verified`, describes a value and
/// does not hold the value itself.
const ABOUT_A_VALUE: [&str; 8] =
    ["count", "has", "id", "is", "status", "type", "updated", "verified"];

/// Returns whether two names differ only in case and punctuation, like `unitPrice` and
/// `Unit_Price`.
pub fn are_spellings(ours: &str, theirs: &str) -> bool {
    characters(ours).next().is_some() && characters(ours).eq(characters(theirs))
}

fn characters(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|character| character.is_alphanumeric()).flat_map(char::to_lowercase)
}

/// Returns whether `column` could be the `declared` column under a new name: with other case or
/// punctuation, with a typo, or with more words, as in `Price (EUR)`.
pub fn resembles(declared: &str, column: &str) -> bool {
    let ours = String::from_iter(characters(declared));
    let theirs = String::from_iter(characters(column));

    // `address1` is not a typo for `address2`, and short words such as `date` and `rate` are too
    // close to judge. `prime` is not a typo for `price` either, because changing one letter of such
    // a short word usually makes another word.
    let longest = ours.chars().count().max(theirs.chars().count());
    let is_mistyped = longest > 4
        && (longest > 6 || strsim::hamming(&ours, &theirs) != Ok(1))
        && ours.chars().next() == theirs.chars().next()
        && ours.matches(char::is_numeric).eq(theirs.matches(char::is_numeric))
        && strsim::osa_distance(&ours, &theirs) == 1;

    let our_words = words(declared);
    let their_words = words(column);
    let says_something_else =
        |word: &String| ABOUT_A_VALUE.contains(&word.as_str()) && !our_words.contains(word);
    let has_all_words = !our_words.is_empty()
        && our_words.iter().all(|word| their_words.contains(word))
        && !their_words.iter().any(says_something_else);
    are_spellings(declared, column) || is_mistyped || has_all_words
}

/// Splits a name at punctuation, and before a capital letter that follows a lower-case letter.
fn words(name: &str) -> Vec<String> {
    let mut words = Vec::<String>::new();
    let mut previous = ' ';
    for character in name.chars() {
        let starts_word =
            !previous.is_alphanumeric() || (previous.is_lowercase() && character.is_uppercase());
        match words.last_mut() {
            _ if !character.is_alphanumeric() => {}
            Some(word) if !starts_word => word.extend(character.to_lowercase()),
            _ => words.push(character.to_lowercase().collect()),
        }
        previous = character;
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_renamed_column_resembles_its_field_and_a_neighbour_does_not() {
        for column in ["Price (EUR)", "unitPrice", "prices", "pirce", "PRICE_"] {
            assert!(resembles("price", column), "{column}");
        }
        let neighbours = [
            ("name", "surname"),
            ("address2", "address1"),
            ("date", "rate"),
            ("price", "prime"),
            ("email", "email_verified"),
            ("sale_price", "price"),
        ];
        for (declared, column) in neighbours {
            assert!(!resembles(declared, column), "{column}");
        }
    }
}
