//! Looks for the fewest and likeliest columns that tell a sample's rows apart.

use std::collections::HashSet;

use super::{
    sample::{ABSENT, Column, Origin, Sample},
    types::{Guess, null_words},
};

const MOST_CANDIDATES: usize = 12;
const MOST_PARTS: u32 = 4;
/// So many parts of this length still fit a sort key.
const LONGEST_PART: usize = 300;
/// From this cost on, a column measures something and does not name it.
const MEASURE: u32 = 9;
const CODE_WORDS: [&str; 14] = [
    "id", "uuid", "guid", "key", "sku", "code", "ean", "upc", "gtin", "isbn", "ref", "zip",
    "postcode", "phone",
];

pub struct Choice {
    /// Indexes into the sample's columns, with times and measures last.
    pub parts: Vec<usize>,
    /// The rows that another row with this key would replace.
    pub repeats: usize,
    /// The same key without its measures, and its repeats, if it has any.
    pub without_measures: Option<(Vec<usize>, usize)>,
}

/// As in `id`, `order_id` and `deviceId`.
pub fn is_named_like_a_code(name: &str) -> bool {
    let last = last_word(name);
    CODE_WORDS.contains(&last.to_lowercase().as_str())
        || last.ends_with("Id")
        || last.ends_with("Code")
}

/// As in `Order No.`. It may be a count all the same, so its type is left to its values.
fn is_named_like_a_serial(name: &str) -> bool {
    ["no", "nr", "num", "number"]
        .contains(&last_word(name.trim_end_matches('.')).to_lowercase().as_str())
}

fn last_word(name: &str) -> &str {
    name.rsplit(|letter: char| !letter.is_alphanumeric()).next().unwrap_or_default()
}

/// How unlikely a column is to be in the key. Nothing if it cannot be.
fn cost(column: &Column, guess: &Guess) -> Option<u32> {
    let is_part = |(origin, text): &(Origin, String)| {
        *origin != Origin::JsonNested && (1..=LONGEST_PART).contains(&text.len())
    };
    let has_gaps = column.rows.contains(&ABSENT)
        || (*guess != Guess::Text && null_words(column).next().is_some());
    if has_gaps || !column.values.keys().all(is_part) {
        return None;
    }
    let name = column.path.last()?;
    let own = match guess {
        Guess::Unknown | Guess::Json => return None,
        _ if ["id", "uuid", "sku"].contains(&name.to_lowercase().as_str()) => 1,
        Guess::Text | Guess::Number(_) if is_named_like_a_code(name) => 2,
        Guess::Text | Guess::Number(_) if is_named_like_a_serial(name) => 3,
        Guess::Text | Guess::Time(_) => 4,
        Guess::Number(numbers) if numbers.are_whole => MEASURE,
        Guess::Number(_) | Guess::Boolean => 20,
    };
    Some(own + u32::from(column.path.len() > 1))
}

/// `guesses` has nothing for a column that no field may read. Nothing if no column is in every row.
pub fn choose(sample: &Sample, guesses: &[Option<Guess>]) -> Option<Choice> {
    let costs = sample.columns.iter().zip(guesses).enumerate();
    let costs =
        costs.filter_map(|(at, (column, guess))| Some((cost(column, guess.as_ref()?)?, at)));
    let mut candidates = Vec::from_iter(costs);
    candidates.sort_unstable();
    candidates.truncate(MOST_CANDIDATES);
    let has_names = candidates.first()?.0 < MEASURE;

    // Rows that are alike in every column are one row, sent twice.
    let mut seen = HashSet::new();
    let values = |row: usize| Vec::from_iter(sample.columns.iter().map(|column| column.rows[row]));
    let rows = Vec::from_iter((0..sample.rows).filter(|row| seen.insert(values(*row))));
    let repeats = |parts: &[usize], most: usize| {
        let mut keys = HashSet::new();
        let key =
            |row: usize| Vec::from_iter(parts.iter().map(|part| sample.columns[*part].rows[row]));
        rows.iter().filter(|row| !keys.insert(key(**row))).take(most).count()
    };

    let sets = (1_u32..1 << candidates.len()).filter(|set| set.count_ones() <= MOST_PARTS);
    let members = |set: u32| {
        candidates.iter().enumerate().filter(move |(bit, _)| set >> bit & 1 == 1).map(|(_, it)| *it)
    };
    let mut sets = Vec::from_iter(
        sets.filter(|set| !has_names || members(*set).any(|(cost, _)| cost < MEASURE)),
    );
    sets.sort_by_key(|set| members(*set).map(|(cost, _)| cost).sum::<u32>());
    let parts_of = |set: u32, below: u32| {
        let mut parts = Vec::from_iter(members(set).filter(|(cost, _)| *cost < below));
        parts.sort_by_key(|&(cost, at)| {
            (cost >= MEASURE, matches!(guesses[at], Some(Guess::Time(_))), at)
        });
        Vec::from_iter(parts.into_iter().map(|(_, at)| at))
    };
    let unique = sets.iter().copied().find(|set| repeats(&parts_of(*set, u32::MAX), 1) == 0);
    let set = unique.unwrap_or((1 << candidates.len().min(MOST_PARTS as usize)) - 1);
    let (parts, names) = (parts_of(set, u32::MAX), parts_of(set, MEASURE));
    let has_both = !names.is_empty() && names.len() < parts.len();
    Some(Choice {
        repeats: repeats(&parts, usize::MAX),
        without_measures: has_both
            .then(|| (repeats(&names, usize::MAX), names))
            .map(|(count, names)| (names, count)),
        parts,
    })
}
