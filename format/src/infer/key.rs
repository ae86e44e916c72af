//! Looks for the fewest and likeliest columns that tell a sample's rows apart.
//!
//! Each column has a cost, which is low if the column looks like an identifier. The key is the
//! cheapest set of columns whose values are unique in the sample.

use std::collections::{HashMap, HashSet};

use super::{
    column_names::{is_named_like_a_serial, is_named_like_an_id},
    sample::{ABSENT, Sample, SampleColumn},
    shapes::ValueOrigin,
    types::{Guess, null_words, stored_value_ids},
};

const MAX_CANDIDATES: usize = 12;
const MAX_PARTS: u32 = 4;
/// This length in bytes is short enough for the parts of a key to fit in a sort key together.
const MAX_PART_BYTES: usize = 300;
/// A column with this cost or more measures something, and does not identify it.
const MEASURE_COST: u32 = 9;
/// A column with this cost or less is named like an identifier.
const IDENTIFIER_COST: u32 = 3;
pub struct KeyChoice {
    /// These are indexes into the sample's columns, with times and measures last.
    pub parts: Vec<usize>,
    pub uncertainty: Option<KeyUncertainty>,
}

/// The reason why the sample does not settle which key is right.
pub enum KeyUncertainty {
    /// This shorter list of parts is also unique in the sample, perhaps by chance.
    MayBeShorter(Vec<usize>),
    /// This holds a shorter key, such as the key without its measures, and the number of rows that
    /// repeat it. Those rows may be corrections of earlier rows.
    Corrections(Vec<usize>, usize),
    /// The key is unique, but all of its parts look like measures.
    OnlyMeasures,
    /// No key is unique. This is the number of rows that repeat another row's key.
    Repeats(usize),
}

impl KeyChoice {
    /// Returns the keys that the question offers as answers.
    pub fn offers(&self) -> impl Iterator<Item = &[usize]> {
        let other = match &self.uncertainty {
            Some(KeyUncertainty::MayBeShorter(parts) | KeyUncertainty::Corrections(parts, _)) => {
                Some(parts.as_slice())
            }
            _ => None,
        };
        [self.parts.as_slice()].into_iter().chain(other)
    }
}

/// Returns how unlikely a column is to be in the key, or `None` if it cannot be.
fn cost(column: &SampleColumn, guess: &Guess) -> Option<u32> {
    let is_part = |(origin, text): &(ValueOrigin, String)| {
        !origin.is_opaque() && (1..=MAX_PART_BYTES).contains(&text.len())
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
        Guess::Text | Guess::Number(_) if is_named_like_a_serial(name) => IDENTIFIER_COST,
        Guess::Text | Guess::Time(_) => 4,
        Guess::Number(numbers) if numbers.are_whole => MEASURE_COST,
        Guess::Number(_) | Guess::Boolean => 20,
    };
    // An `id` in the envelope identifies the batch of records, or what the records belong to.
    if column.is_in_envelope {
        return Some(IDENTIFIER_COST);
    }
    let is_nested = column.path.len() > 1;
    Some(if is_nested { own + 1 } else { own })
}

/// Chooses a key, or returns `None` if no suitable column has a value in every row. `guesses` has
/// `None` for a column that no field can read.
pub fn choose(sample: &Sample, guesses: &[Option<Guess>], dataset: &str) -> Option<KeyChoice> {
    let costs = sample.columns.iter().zip(guesses).enumerate();
    let costs =
        costs.filter_map(|(at, (column, guess))| Some((cost(column, guess.as_ref()?)?, at)));
    let mut candidates = Vec::from_iter(costs);
    candidates.sort_unstable();
    candidates.truncate(MAX_CANDIDATES);
    let has_names = candidates.first()?.0 < MEASURE_COST;

    // Rows that are alike in every column are one row, sent twice.
    let mut seen = HashSet::new();
    let values = |row: usize| Vec::from_iter(sample.columns.iter().map(|column| column.rows[row]));
    let rows = Vec::from_iter((0..sample.rows).filter(|row| seen.insert(values(*row))));
    let stored = |&(_, at): &(u32, usize)| {
        Some((at, stored_value_ids(&sample.columns[at], guesses[at].as_ref()?)))
    };
    let stored = HashMap::<_, _>::from_iter(candidates.iter().filter_map(stored));
    // This counts the rows that repeat an earlier row's key, and stops counting at `most`.
    let repeats = |parts: &[usize], most: usize| {
        let mut keys = HashSet::new();
        let key = |row: usize| Vec::from_iter(parts.iter().map(|part| stored[part][row]));
        rows.iter().filter(|row| !keys.insert(key(**row))).take(most).count()
    };

    // A set of candidates is a bit mask, in which bit `n` stands for `candidates[n]`.
    let sets = (1_u32..1 << candidates.len()).filter(|set| set.count_ones() <= MAX_PARTS);
    let members = |set: u32| {
        candidates
            .iter()
            .enumerate()
            .filter(move |(bit, _)| set >> bit & 1 == 1)
            .map(|(_, candidate)| *candidate)
    };
    let mut sets = Vec::from_iter(
        sets.filter(|set| !has_names || members(*set).any(|(cost, _)| cost < MEASURE_COST)),
    );
    // The envelope is the same for all records, so it cannot tell them apart.
    sets.retain(|set| members(*set).all(|(_, at)| !sample.columns[at].is_in_envelope));
    sets.sort_by_key(|set| members(*set).map(|(cost, _)| cost).sum::<u32>());

    // This lists the columns of a set that cost less than `below`, in their order in the key.
    let parts_of = |set: u32, below: u32| {
        let mut parts = Vec::from_iter(members(set).filter(|(cost, _)| *cost < below));
        parts.sort_by_key(|&(cost, at)| {
            (
                cost >= MEASURE_COST,
                matches!(guesses[at], Some(Guess::Time(_))),
                !sample.columns[at].is_in_envelope,
                at,
            )
        });
        Vec::from_iter(parts.into_iter().map(|(_, at)| at))
    };
    let unique = sets.iter().copied().find(|set| repeats(&parts_of(*set, u32::MAX), 1) == 0);
    let set = unique.unwrap_or((1 << candidates.len().min(MAX_PARTS as usize)) - 1);
    let parts = parts_of(set, u32::MAX);
    let names = parts_of(set, MEASURE_COST);

    // If an `id` is repeated with other text, and the key has no time and no other identifier, the
    // later row is probably a correction.
    let id = parts_of(set, 2);
    let names_a_part = |(cost, at): (u32, usize)| {
        (2..=IDENTIFIER_COST).contains(&cost) || matches!(guesses[at], Some(Guess::Time(_)))
    };
    let (parts, uncertainty) = match repeats(&parts, usize::MAX) {
        0 if names.is_empty() => (parts, Some(KeyUncertainty::OnlyMeasures)),
        0 if names.len() < parts.len() => {
            let count = repeats(&names, usize::MAX);
            (parts, Some(KeyUncertainty::Corrections(names, count)))
        }
        0 if !id.is_empty() && id.len() < parts.len() && !members(set).any(names_a_part) => {
            let count = repeats(&id, usize::MAX);
            (parts, Some(KeyUncertainty::Corrections(id, count)))
        }
        0 => {
            let key = UniqueKey { sample, guesses, parts: members(set).collect(), dataset };
            // `sure` gains the columns that the key certainly needs, and `wide` all it may need.
            let mut sure = set;
            let mut wide = set;
            for (bit, other) in candidates.iter().enumerate().filter(|(bit, _)| set >> bit & 1 == 0)
            {
                if wide.count_ones() >= MAX_PARTS {
                    break;
                }
                let Some(need) = key.need_for(*other) else { continue };
                wide |= 1 << bit;
                if need == Need::Certain {
                    sure |= 1 << bit;
                }
            }
            (
                parts_of(wide, u32::MAX),
                (sure != wide).then(|| KeyUncertainty::MayBeShorter(parts_of(sure, u32::MAX))),
            )
        }
        count => (parts, Some(KeyUncertainty::Repeats(count))),
    };
    Some(KeyChoice { parts, uncertainty })
}

/// A key that no two rows of the sample share.
struct UniqueKey<'a> {
    sample: &'a Sample,
    guesses: &'a [Option<Guess>],
    /// Each part is a cost and the index of a column.
    parts: Vec<(u32, usize)>,
    dataset: &'a str,
}

#[derive(PartialEq)]
enum Need {
    Certain,
    Possible,
}

impl UniqueKey<'_> {
    /// Returns how likely it is that rows outside the sample differ only in the given column, so
    /// that the key needs the column too. This is `None` if that is unlikely.
    fn need_for(&self, (cost, at): (u32, usize)) -> Option<Need> {
        let is_time = |at: usize| matches!(self.guesses[at], Some(Guess::Time(_)));
        let column = &self.sample.columns[at];
        let is_identifier = cost <= IDENTIFIER_COST;
        // A constant column suggests that the sample is from one device, one shop or one day, and
        // that others will follow.
        let is_constant = column.values.len() == 1 && self.sample.rows > 1;
        let name_of = |at: usize| self.sample.columns[at].path.join("_").to_lowercase();
        let is_possible = match self.parts[..] {
            _ if cost >= MEASURE_COST => false,
            _ if column.is_in_envelope => true,
            _ if is_constant && is_identifier && self.parts.iter().any(|(_, at)| is_time(*at)) => {
                return Some(Need::Certain);
            }
            [(1, own)] if name_of(own) != "sku" => is_constant && is_identifier,
            [(own_cost @ ..=IDENTIFIER_COST, own)] => {
                // A SKU that follows an order's id identifies what was ordered, and not the row.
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
