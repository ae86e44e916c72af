//! Whether two names are probably one that was spelled in two ways.

/// With such a word, as in `email_verified`, a column tells about a value and does not hold it.
const ABOUT_A_VALUE: [&str; 8] =
    ["count", "has", "id", "is", "status", "type", "updated", "verified"];

/// Whether they differ only in case and punctuation, as `unitPrice` and `Unit_Price` do.
pub fn are_spellings(ours: &str, theirs: &str) -> bool {
    letters(ours).next().is_some() && letters(ours).eq(letters(theirs))
}

fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase)
}

/// Whether a column could be the `declared` one, renamed: respelled, mistyped, or with more words,
/// as in `Price (EUR)`.
pub fn resembles(declared: &str, column: &str) -> bool {
    let (ours, theirs) = (String::from_iter(letters(declared)), String::from_iter(letters(column)));
    // `address1` is not `address2`, and short words such as `date` and `rate` are too close to tell.
    // Nor is `prime` a `price`: one other letter in a word so short usually makes another word.
    let longest = ours.chars().count().max(theirs.chars().count());
    let is_mistyped = longest > 4
        && (longest > 6 || strsim::hamming(&ours, &theirs) != Ok(1))
        && ours.chars().next() == theirs.chars().next()
        && ours.matches(char::is_numeric).eq(theirs.matches(char::is_numeric))
        && strsim::osa_distance(&ours, &theirs) == 1;
    let (our_words, their_words) = (words(declared), words(column));
    let says_something_else =
        |word: &String| ABOUT_A_VALUE.contains(&word.as_str()) && !our_words.contains(word);
    let has_all_words = !our_words.is_empty()
        && our_words.iter().all(|word| their_words.contains(word))
        && !their_words.iter().any(says_something_else);
    are_spellings(declared, column) || is_mistyped || has_all_words
}

/// Splits at punctuation, and before a capital that follows a small letter.
fn words(name: &str) -> Vec<String> {
    let (mut words, mut previous) = (Vec::<String>::new(), ' ');
    for letter in name.chars() {
        let starts_word =
            !previous.is_alphanumeric() || (previous.is_lowercase() && letter.is_uppercase());
        match words.last_mut() {
            _ if !letter.is_alphanumeric() => {}
            Some(word) if !starts_word => word.extend(letter.to_lowercase()),
            _ => words.push(letter.to_lowercase().collect()),
        }
        previous = letter;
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
