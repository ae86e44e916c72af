//! Looks for the fewest and likeliest columns that tell a sample's rows apart.

use std::collections::{HashMap, HashSet};

use super::{
    sample::{ABSENT, Column, Origin, Sample},
    types::{Guess, as_stored, null_words},
};

const MOST_CANDIDATES: usize = 12;
const MOST_PARTS: u32 = 4;
/// So many parts of this length still fit a sort key.
const LONGEST_PART: usize = 300;
/// From this cost on, a column measures something and does not name it.
const MEASURE: u32 = 9;
/// Up to this cost, a column is named like an identifier.
const IDENTIFIER: u32 = 3;
const IDENTIFIER_WORDS: [&str; 11] =
    ["id", "uuid", "guid", "key", "sku", "code", "ean", "upc", "gtin", "isbn", "ref"];
/// These are made of digits, and many rows can share one.
const OTHER_CODE_WORDS: [&str; 5] = ["zip", "postcode", "plz", "phone", "fax"];

pub struct Choice {
    /// Indexes into the sample's columns, with times and measures last.
    pub parts: Vec<usize>,
    pub doubt: Option<Doubt>,
}

/// Why the sample does not settle a key.
pub enum Doubt {
    /// These of its parts are unique in the sample, perhaps by chance.
    MayBeShorter(Vec<usize>),
    /// Without its measures it has these parts, and so many rows repeat them.
    Corrections(Vec<usize>, usize),
    OnlyMeasures,
    /// So many rows repeat the key of another.
    Repeats(usize),
}

impl Choice {
    /// The keys that a question offers.
    pub fn offers(&self) -> impl Iterator<Item = &[usize]> {
        let other = match &self.doubt {
            Some(Doubt::MayBeShorter(parts) | Doubt::Corrections(parts, _)) => {
                Some(parts.as_slice())
            }
            _ => None,
        };
        [self.parts.as_slice()].into_iter().chain(other)
    }
}

/// Its values are text, even if they have only digits.
pub fn is_named_like_a_code(name: &str) -> bool {
    is_named_like_an_id(name) || is_named_like_another_code(name)
}

pub fn is_named_like_an_identifier(name: &str) -> bool {
    is_named_like_an_id(name) || is_named_like_a_serial(name)
}

/// As in `id`, `order_id` and `deviceId`.
fn is_named_like_an_id(name: &str) -> bool {
    let last = last_word(name);
    let has_ending = ["Id", "ID", "Code"].iter().any(|ending| last.ends_with(ending));
    (IDENTIFIER_WORDS.contains(&last.to_lowercase().as_str()) || has_ending)
        && !is_named_like_another_code(name)
}

fn is_named_like_another_code(name: &str) -> bool {
    let name = name.to_lowercase();
    OTHER_CODE_WORDS.iter().chain(&["postal"]).any(|word| name.contains(word))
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
        Guess::Text | Guess::Number(_) if is_named_like_an_id(name) => 2,
        Guess::Text | Guess::Number(_) if is_named_like_a_serial(name) => IDENTIFIER,
        Guess::Text | Guess::Time(_) => 4,
        Guess::Number(numbers) if numbers.are_whole => MEASURE,
        Guess::Number(_) | Guess::Boolean => 20,
    };
    // An `id` around the records names their batch, or what they belong to.
    Some(if column.is_in_envelope { IDENTIFIER } else { own + u32::from(column.path.len() > 1) })
}

/// `guesses` has nothing for a column that no field may read. Nothing if no column is in every row.
pub fn choose(sample: &Sample, guesses: &[Option<Guess>], dataset: &str) -> Option<Choice> {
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
    let stored =
        |&(_, at): &(u32, usize)| Some((at, as_stored(&sample.columns[at], guesses[at].as_ref()?)));
    let stored = HashMap::<_, _>::from_iter(candidates.iter().filter_map(stored));
    let repeats = |parts: &[usize], most: usize| {
        let mut keys = HashSet::new();
        let key = |row: usize| Vec::from_iter(parts.iter().map(|part| stored[part][row]));
        rows.iter().filter(|row| !keys.insert(key(**row))).take(most).count()
    };

    let sets = (1_u32..1 << candidates.len()).filter(|set| set.count_ones() <= MOST_PARTS);
    let members = |set: u32| {
        candidates.iter().enumerate().filter(move |(bit, _)| set >> bit & 1 == 1).map(|(_, it)| *it)
    };
    let mut sets = Vec::from_iter(
        sets.filter(|set| !has_names || members(*set).any(|(cost, _)| cost < MEASURE)),
    );
    // The envelope is the same for all records, so it cannot tell them apart.
    sets.retain(|set| members(*set).all(|(_, at)| !sample.columns[at].is_in_envelope));
    sets.sort_by_key(|set| members(*set).map(|(cost, _)| cost).sum::<u32>());
    let parts_of = |set: u32, below: u32| {
        let mut parts = Vec::from_iter(members(set).filter(|(cost, _)| *cost < below));
        parts.sort_by_key(|&(cost, at)| {
            (
                cost >= MEASURE,
                matches!(guesses[at], Some(Guess::Time(_))),
                !sample.columns[at].is_in_envelope,
                at,
            )
        });
        Vec::from_iter(parts.into_iter().map(|(_, at)| at))
    };
    let unique = sets.iter().copied().find(|set| repeats(&parts_of(*set, u32::MAX), 1) == 0);
    let set = unique.unwrap_or((1 << candidates.len().min(MOST_PARTS as usize)) - 1);
    let (parts, names) = (parts_of(set, u32::MAX), parts_of(set, MEASURE));
    // An `id` that is repeated with another name, and no time or further id, has probably been changed.
    let id = parts_of(set, 2);
    let names_a_part = |(cost, at): (u32, usize)| {
        (2..=IDENTIFIER).contains(&cost) || matches!(guesses[at], Some(Guess::Time(_)))
    };
    let (parts, doubt) = match repeats(&parts, usize::MAX) {
        0 if names.is_empty() => (parts, Some(Doubt::OnlyMeasures)),
        0 if names.len() < parts.len() => {
            let count = repeats(&names, usize::MAX);
            (parts, Some(Doubt::Corrections(names, count)))
        }
        0 if !id.is_empty() && id.len() < parts.len() && !members(set).any(names_a_part) => {
            let count = repeats(&id, usize::MAX);
            (parts, Some(Doubt::Corrections(id, count)))
        }
        0 => {
            let key = Unique { sample, guesses, parts: members(set).collect(), dataset };
            let (mut sure, mut wide) = (set, set);
            for (bit, other) in candidates.iter().enumerate().filter(|(bit, _)| set >> bit & 1 == 0)
            {
                let need = key.need_for(*other).filter(|_| wide.count_ones() < MOST_PARTS);
                wide |= u32::from(need.is_some()) << bit;
                sure |= u32::from(need == Some(Need::Certain)) << bit;
            }
            (
                parts_of(wide, u32::MAX),
                (sure != wide).then(|| Doubt::MayBeShorter(parts_of(sure, u32::MAX))),
            )
        }
        count => (parts, Some(Doubt::Repeats(count))),
    };
    Some(Choice { parts, doubt })
}

/// A key that no two rows of the sample share.
struct Unique<'a> {
    sample: &'a Sample,
    guesses: &'a [Option<Guess>],
    /// Each is a cost and a column.
    parts: Vec<(u32, usize)>,
    dataset: &'a str,
}

#[derive(PartialEq)]
enum Need {
    Certain,
    Possible,
}

impl Unique<'_> {
    /// Whether rows that the sample lacks could differ in this other column alone.
    fn need_for(&self, (cost, at): (u32, usize)) -> Option<Need> {
        let is_time = |at: usize| matches!(self.guesses[at], Some(Guess::Time(_)));
        let (column, is_identifier) = (&self.sample.columns[at], cost <= IDENTIFIER);
        // One device, one shop or one day has sent the sample, and others will follow.
        let is_constant = column.values.len() == 1 && self.sample.rows > 1;
        let name_of = |at: usize| self.sample.columns[at].path.join("_").to_lowercase();
        let is_possible = match self.parts[..] {
            _ if cost >= MEASURE => false,
            _ if column.is_in_envelope => true,
            _ if is_constant && is_identifier && self.parts.iter().any(|(_, at)| is_time(*at)) => {
                return Some(Need::Certain);
            }
            [(1, own)] if name_of(own) != "sku" => is_constant && is_identifier,
            [(own_cost @ ..=IDENTIFIER, own)] => {
                // After an order's id, a SKU names only what was ordered.
                let is_its_own = (own_cost == 1 && (own < at || !is_identifier))
                    || (self.dataset.len() > 3
                        && name_of(own).starts_with(self.dataset.trim_end_matches('s')));
                (is_identifier || is_time(at)) && (is_constant || !is_its_own)
            }
            [_] => true,
            _ => is_constant,
        };
        is_possible.then_some(Need::Possible)
    }
}
