//! A field for each of a sample's columns, and how the dataset spells its values.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{
    key::{self, Choice},
    page::{self, Page, string},
    sample::{Column, Sample},
    types::{self, Guess, Times},
};
use crate::{
    mapping::tag::TAG_PREFIX,
    model::codes::quoted,
    payload::{Format, RecordStyle, folded},
    value::{json::pointer_of, number::DecimalSeparator},
};

pub struct Fields<'a> {
    columns: &'a [Column],
    names: Vec<String>,
    /// Nothing for a column that no field can read.
    guesses: Vec<Option<Guess>>,
    pub key: Option<Choice>,
    null_values: BTreeSet<&'static str>,
    /// Each `decimal_separator` that reads all numbers. Empty if they need none.
    separators: Vec<DecimalSeparator>,
}

impl<'a> Fields<'a> {
    pub fn of(sample: &'a Sample, format: Format) -> Self {
        let columns = sample.columns.as_slice();
        // A field reads a table's column whatever its case, and so could not tell these apart.
        let mut alike = HashMap::<_, usize>::new();
        columns.iter().for_each(|column| *alike.entry(folded(&column.path[0])).or_default() += 1);
        let guess = |column: &Column| {
            let is_distinct =
                format.record_style() == RecordStyle::Json || alike[&folded(&column.path[0])] == 1;
            is_distinct.then(|| types::guess(column, key::is_named_like_a_code(&column.path[0])))
        };
        let mut guesses = Vec::from_iter(columns.iter().map(guess));
        let separators = settle_separators(&mut guesses);
        let is_typed = |guess: &Option<Guess>| {
            matches!(guess, Some(Guess::Number(_) | Guess::Time(_) | Guess::Boolean))
        };
        let typed = columns
            .iter()
            .zip(&guesses)
            .filter(|(column, guess)| column.path.len() == 1 && is_typed(guess));
        let null_values = typed.flat_map(|(column, _)| types::null_words(column)).collect();
        Self {
            key: key::choose(sample, &guesses),
            names: names_of(columns),
            columns,
            guesses,
            null_values,
            separators,
        }
    }

    pub fn name(&self, column: usize) -> &str {
        &self.names[column]
    }

    pub fn is_time(&self, column: usize) -> bool {
        matches!(self.guesses[column], Some(Guess::Time(_)))
    }

    /// The dataset's own settings for that.
    pub fn write_spelling(&self, page: &mut Page) {
        if !self.null_values.is_empty() {
            page.comment("The sample has these where a number or a time is missing.");
            page.line(format!(
                "null_values = [{}]",
                Vec::from_iter(self.null_values.iter().map(|word| string(word))).join(", ")
            ));
        }
        let setting = |separator: &DecimalSeparator| {
            format!(
                "decimal_separator = \"{}\"",
                if *separator == DecimalSeparator::Comma { ',' } else { '.' }
            )
        };
        match self.separators.as_slice() {
            [] => {}
            [only] => page.line(setting(only)),
            both => page.ask(
                "Do numbers such as 1,234 or 1.234 have a decimal comma or a decimal point? Until that is said, a comma rejects its row, and a point is decimal.".into(),
                "Remove the # before the mark that is the decimal one:",
                &Vec::from_iter(both.iter().map(setting)),
            ),
        }
    }

    pub fn write(&self, page: &mut Page) {
        for (at, (column, guess)) in self.columns.iter().zip(&self.guesses).enumerate() {
            let is_in_key = self.key.as_ref().is_some_and(|key| key.parts.contains(&at));
            let (name, is_nested) = (&self.names[at], column.path.len() > 1);
            let mut settings = Vec::new();
            if column.path != [name.as_str()] {
                settings
                    .push(("from", string(&pointer_of(column.path.iter().map(String::as_str)))));
            }
            settings.extend(is_nested.then(|| ("store", "false".into())));
            let leave_out = |page: &mut Page, why: &str| {
                page.comment(&format!("{} is not declared, since {why}.", quoted(name)))
            };
            let has_null_word =
                types::null_words(column).any(|word| self.null_values.contains(word));
            let kind = match guess {
                _ if is_nested && !is_in_key => continue,
                None => {
                    leave_out(page, "another column has its name but for case");
                    continue;
                }
                Some(Guess::Unknown) if settings.is_empty() => {
                    leave_out(page, "the sample has no value for it");
                    continue;
                }
                Some(Guess::Text | Guess::Json) if has_null_word && settings.is_empty() => {
                    leave_out(page, "`null_values` would drop some of its text");
                    continue;
                }
                Some(Guess::Text) => "string",
                Some(Guess::Unknown | Guess::Json) => "json",
                Some(Guess::Boolean) => "boolean",
                Some(Guess::Number(numbers)) if numbers.are_whole && is_in_key => "integer",
                Some(Guess::Number(_)) => "number",
                Some(Guess::Time(times)) => {
                    settings.extend(
                        (is_in_key && times.are_finer_than_millis)
                            .then(|| ("truncate", string("microsecond"))),
                    );
                    write_time(page, name, column, times, settings);
                    continue;
                }
            };
            settings.insert(0, ("type", string(kind)));
            page.line(inline(name, &settings));
        }
    }
}

fn inline(name: &str, settings: &[(&str, String)]) -> String {
    let settings =
        Vec::from_iter(settings.iter().map(|(setting, value)| format!("{setting} = {value}")));
    format!("{} = {{ {} }}", page::key(name), settings.join(", "))
}

/// With a question, each setting has its own line, so that an answer is one line to uncomment.
fn write_time(
    page: &mut Page,
    name: &str,
    column: &Column,
    times: &Times,
    mut settings: Vec<(&str, String)>,
) {
    settings.insert(0, ("type", string(if times.are_dates { "date" } else { "timestamp" })));
    if let [only] = times.patterns.as_slice() {
        settings.push(("parse", string(only)));
    }
    if !times.lack_zone && times.patterns.len() < 2 {
        return page.line(inline(name, &settings));
    }
    let dotted = |setting: &str, value: &str| format!("{}.{setting} = {value}", page::key(name));
    settings.iter().for_each(|(setting, value)| page.line(dotted(setting, value)));
    let first = column
        .values
        .iter()
        .filter(|((_, text), _)| text.contains(|letter: char| letter.is_ascii_digit()));
    let example = first
        .min_by_key(|(_, number)| **number)
        .map(|((_, text), _)| quoted(text))
        .unwrap_or_default();
    if times.patterns.len() > 1 {
        page.ask(
            format!("In {}, does the day or the month come first in {example}? Until that is said, its rows are rejected.", quoted(name)),
            "Remove the # before one of these, in which %d is the day and %m the month:",
            &Vec::from_iter(times.patterns.iter().map(|pattern| dotted("parse", &string(pattern)))),
        );
    }
    if times.lack_zone {
        page.ask(
            format!("In which time zone is {}, as in {example}? Until that is said, its rows are rejected.", quoted(name)),
            "Name it here, such as \"Asia/Seoul\", and remove the #:",
            &[dotted("timezone", "\"UTC\"")],
        );
    }
}

/// A dataset has one separator. If none reads all columns, those that would need one are text.
fn settle_separators(guesses: &mut [Option<Guess>]) -> Vec<DecimalSeparator> {
    let numbers = || {
        guesses.iter().filter_map(|guess| match guess {
            Some(Guess::Number(numbers)) => Some(numbers),
            _ => None,
        })
    };
    let mut separators = vec![DecimalSeparator::Point, DecimalSeparator::Comma];
    let is_needed = numbers().any(|numbers| !numbers.are_plain || numbers.may_be_grouped);
    separators.retain(|it| is_needed && numbers().all(|numbers| numbers.separators.contains(it)));
    for guess in guesses.iter_mut().flatten() {
        if separators.is_empty() && matches!(guess, Guess::Number(numbers) if !numbers.are_plain) {
            *guess = Guess::Text;
        }
    }
    separators
}

/// A column keeps its name, unless that is Forebay's own or could not stand in a key's template.
fn names_of(columns: &[Column]) -> Vec<String> {
    let mut taken: HashSet<_> = columns.iter().map(|column| column.path[0].clone()).collect();
    let name_of = |column: &Column| {
        let name = column.path.join("_");
        let is_own = ["", "pk", "sk"].contains(&name.as_str()) || name.starts_with(TAG_PREFIX);
        if column.path.len() == 1 && !is_own && name.len() <= 255 && !name.contains(['{', '}']) {
            return name;
        }
        let plain = name[..name.floor_char_boundary(200)].replace(['{', '}'], "");
        let mut name = if is_own || plain.is_empty() || plain.starts_with(TAG_PREFIX) {
            format!("sent_{plain}")
        } else {
            plain
        };
        while !taken.insert(name.clone()) {
            name.push('_');
        }
        name
    };
    columns.iter().map(name_of).collect()
}
