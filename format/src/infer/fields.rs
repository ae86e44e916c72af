//! Declares a field for each of a sample's columns, and the dataset's decimal separator.

use std::collections::{HashMap, HashSet};

use super::{
    column_names::is_named_like_a_code,
    key::{self, KeyChoice},
    sample::{Sample, SampleColumn},
    shapes::ValueOrigin,
    types::{self, Guess, Times},
    writer::{self, Question, SettingsWriter, string, strings},
};
use crate::{
    map::{is_invisible, tag::TAG_PREFIX},
    model::quoting::quoted,
    read::{Format, RecordStyle, folded},
    value::{json::pointer_of, number::DecimalSeparator},
};

pub struct InferredFields<'a> {
    columns: &'a [SampleColumn],
    names: Vec<String>,
    /// A guess is `None` for a column that no field can read.
    guesses: Vec<Option<Guess>>,
    pub key: Option<KeyChoice>,
    /// Each of these separators reads all of the numbers. The list is empty if none is needed.
    pub separators: Vec<DecimalSeparator>,
    /// The sample is DynamoDB JSON, whose values already have their types.
    is_typed: bool,
    /// These columns are `pk` and `sk`, if the sample's items come with those keys.
    pub own_keys: Option<[usize; 2]>,
}

impl<'a> InferredFields<'a> {
    pub fn of(sample: &'a Sample, format: Format, dataset: &str) -> Self {
        let columns = sample.columns.as_slice();
        // A field matches a table's column regardless of case, so it could not tell apart columns
        // whose names differ only in case.
        let mut alike = HashMap::<_, usize>::new();
        for column in columns {
            *alike.entry(folded(&column.path[0])).or_default() += 1;
        }
        let guess = |column: &SampleColumn| {
            let is_distinct =
                format.record_style() == RecordStyle::Json || alike[&folded(&column.path[0])] == 1;
            is_distinct.then(|| types::guess(column, is_named_like_a_code(&column.path[0])))
        };
        let mut guesses = Vec::from_iter(columns.iter().map(guess));
        let is_typed = format == Format::DynamoDb;
        let separators = if is_typed { Vec::new() } else { settle_separators(&mut guesses) };
        let of_strings = |name: &str| {
            columns.iter().position(|column| {
                column.path == [name]
                    && column.values.keys().all(|(origin, _)| *origin == ValueOrigin::JsonString)
            })
        };
        Self {
            is_typed,
            own_keys: of_strings("pk").zip(of_strings("sk")).filter(|_| is_typed).map(Into::into),
            key: key::choose(sample, &guesses, dataset),
            names: names_of(columns),
            columns,
            guesses,
            separators,
        }
    }

    pub fn name(&self, column: usize) -> &str {
        &self.names[column]
    }

    /// Returns the index of the named column, or `None` unless a field can read the column.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|other| other == name).filter(|at| self.guesses[*at].is_some())
    }

    pub fn is_time(&self, column: usize) -> bool {
        matches!(self.guesses[column], Some(Guess::Time(_)))
    }

    pub fn write(&self, writer: &mut SettingsWriter<'_>, key: &[usize]) {
        for (at, (column, guess)) in self.columns.iter().zip(&self.guesses).enumerate() {
            let name = &self.names[at];
            let is_in_key = key.contains(&at);
            // DynamoDB's types are kept by values that no field converts.
            if self.is_typed
                && column.path.len() == 1
                && (column.path == [name.as_str()]
                    || self.own_keys.is_some_and(|keys| keys.contains(&at)))
            {
                continue;
            }
            let is_nested = column.path.len() > 1 && !column.is_in_envelope;
            let pointer = string(&pointer_of(column.path.iter().map(String::as_str)));
            let mut settings = Vec::new();
            if column.is_in_envelope {
                settings.push(("envelope", pointer));
            } else if column.path != [name.as_str()] {
                settings.push(("from", pointer));
            }
            if is_nested {
                settings.push(("store", "false".into()));
            }

            let leave_out = |writer: &mut SettingsWriter<'_>, why: &str| {
                writer.comment(&format!("{} is not declared, since {why}.", quoted(name)))
            };
            let is_json_number =
                column.values.keys().all(|(origin, _)| *origin == ValueOrigin::JsonNumber);
            let kind = match guess {
                _ if is_nested && !is_in_key => continue,
                None => {
                    leave_out(writer, "another column has its name but for case");
                    continue;
                }
                Some(Guess::Unknown) if settings.is_empty() => {
                    leave_out(writer, "the sample has no value for it");
                    continue;
                }
                Some(Guess::Text) => "string",
                Some(Guess::Unknown | Guess::Json) => "json",
                Some(Guess::Boolean) => "boolean",
                // As a number, a later 007 would be the same key as 7.
                Some(Guess::Number(_)) if is_in_key && !is_json_number => "string",
                Some(Guess::Number(numbers)) if numbers.are_whole && is_in_key => "integer",
                Some(Guess::Number(_)) => "number",
                Some(Guess::Time(times)) if times.are_dates => "date",
                Some(Guess::Time(_)) => "timestamp",
            };

            settings.insert(0, ("type", string(kind)));
            if !["string", "json"].contains(&kind) && types::null_words(column).next().is_some() {
                settings.push(("null_values", strings(types::null_words(column))));
            }
            if is_in_key
                && kind == "string"
                && column.values.keys().any(|(_, text)| text.trim_matches(is_invisible) != text)
            {
                settings.push(("trim", "true".into()));
            }
            match guess {
                Some(Guess::Time(times)) => {
                    if is_in_key && times.are_finer_than_millis {
                        settings.push(("truncate", string("microsecond")));
                    }
                    write_time(writer, name, column, times, settings);
                }
                _ => {
                    if let Some(advice) = other_shapes(column).filter(|_| !is_in_key) {
                        writer.comment(&format!("{} {advice}", quoted(name)));
                    }
                    writer.line(inline(name, &settings));
                }
            }
        }
    }
}

/// Says how else a column of lists or objects could be stored. Only the application that reads the
/// table can tell which is right, so the column stays as it is sent.
fn other_shapes(column: &SampleColumn) -> Option<&'static str> {
    let values = column.values.keys().filter(|(_, text)| !text.trim().is_empty());
    let values = Vec::from_iter(values.map(|(origin, text)| (*origin, text.trim())));
    let are_all = |test: &dyn Fn(ValueOrigin, &str) -> bool| {
        !values.is_empty() && values.iter().all(|(origin, text)| test(*origin, text))
    };
    let has_objects =
        values.iter().any(|(_, text)| text.trim_start_matches('[').trim_start().starts_with('{'));
    let is_json_text = |origin: ValueOrigin, text: &str| {
        !origin.is_opaque()
            && text.starts_with(['[', '{'])
            && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
    };
    if are_all(&is_json_text) {
        Some(
            "holds JSON as text. To store a list or a map, set type = \"json\" and parse = \"json\".",
        )
    } else if !are_all(&|origin, text| origin == ValueOrigin::JsonNested && text.starts_with('[')) {
        None
    } else if has_objects {
        Some(
            "is stored as one list. For an item of each element, see docs/guides/store-several-items.md.",
        )
    } else {
        Some("is stored as a list. For a set, change its type to \"string_set\" or \"number_set\".")
    }
}

/// Writes the dataset's decimal separator, or asks for it if several of them read the numbers.
pub fn write_decimal_separator(writer: &mut SettingsWriter<'_>, separators: &[DecimalSeparator]) {
    let setting = |mark: &str| format!("decimal_separator = {}", string(mark));
    let mark = match separators {
        [] => None,
        [only] => Some(if *only == DecimalSeparator::Comma { "," } else { "." }),
        _ => {
            let text = "Do numbers such as 1,234 or 1.234 have a decimal comma or a decimal point?";
            let question = Question::new("decimal_separator", text.into())
                .choice(".", "a point")
                .choice(",", "a comma");
            writer.ask(
                question,
                "Remove the # before the mark that is the decimal one:",
                &[".", ","].map(setting),
            )
        }
    };
    if let Some(mark) = mark {
        writer.line(setting(mark));
    }
}

pub fn inline(name: &str, settings: &[(&str, String)]) -> String {
    let settings =
        Vec::from_iter(settings.iter().map(|(setting, value)| format!("{setting} = {value}")));
    format!("{} = {{ {} }}", writer::key(name), settings.join(", "))
}

/// Writes a time field. If the field has a question, each setting gets its own line, so that the
/// user can answer by uncommenting one line.
pub fn write_time(
    writer: &mut SettingsWriter<'_>,
    name: &str,
    column: &SampleColumn,
    times: &Times,
    mut settings: Vec<(&str, String)>,
) {
    let has_short_year = times.patterns.iter().any(|pattern| pattern.contains("%y"));
    if let [only] = times.patterns.as_slice() {
        settings.push(("parse", string(only)));
    }
    if !times.lack_zone && !has_short_year && times.patterns.len() < 2 {
        return writer.line(inline(name, &settings));
    }

    let dotted = |setting: &str, value: &str| format!("{}.{setting} = {value}", writer::key(name));
    for (setting, value) in &settings {
        writer.line(dotted(setting, value));
    }

    let first = column
        .values
        .iter()
        .filter(|((_, text), _)| text.contains(|character: char| character.is_ascii_digit()));
    let example = first
        .min_by_key(|(_, number)| **number)
        .map(|((_, text), _)| quoted(text))
        .unwrap_or_default();
    let mut ask = |question: Question, how: &str, to_toml: fn(&str) -> String| {
        let setting = question.topic.clone();
        let choices = Vec::from_iter(
            question.choices.iter().map(|(value, _)| dotted(&setting, &to_toml(value))),
        );
        if let Some(value) = writer.ask(question.of_field(name), how, &choices) {
            writer.line(dotted(&setting, &to_toml(value)));
        }
    };

    let name = quoted(name);
    if times.patterns.len() > 1 {
        let question = Question::new(
            "parse",
            format!("In {name}, does the day or the month come first in {example}?"),
        );
        let question = times
            .patterns
            .iter()
            .fold(question, |question, pattern| question.choice(pattern, pattern));
        ask(
            question,
            "Remove the # before one of these, in which %d is the day and %m the month:",
            string,
        );
    }
    if has_short_year {
        let question = Question::new(
            "first_year",
            format!(
                "In {name}, which hundred years does a year of two digits fall in, as in {example}?"
            ),
        );
        let question = question
            .choice("1930", "1930 to 2029")
            .choice("2000", "2000 to 2099")
            .or_other("the first year");
        ask(
            question,
            "Remove the # before one of these, and make it the first year that can occur:",
            |year| year.parse::<u16>().map_or_else(|_| string(year), |year| year.to_string()),
        );
    }
    if times.lack_zone {
        let question =
            Question::new("timezone", format!("In which time zone is {name}, as in {example}?"));
        let question = question.choice("UTC", "UTC").or_other("a zone's name, such as Asia/Seoul");
        ask(question, "Name it here, such as \"Asia/Seoul\", and remove the #:", string);
    }
}

/// Returns the decimal separators that read every number column. A dataset has only one separator,
/// so if none reads them all, the columns that need a separator become text.
pub fn settle_separators(guesses: &mut [Option<Guess>]) -> Vec<DecimalSeparator> {
    let numbers = || {
        guesses.iter().filter_map(|guess| match guess {
            Some(Guess::Number(numbers)) => Some(numbers),
            _ => None,
        })
    };
    let mut separators = vec![DecimalSeparator::Point, DecimalSeparator::Comma];
    let is_needed = numbers().any(|numbers| !numbers.are_plain || numbers.may_be_grouped);
    if is_needed {
        separators
            .retain(|separator| numbers().all(|numbers| numbers.separators.contains(separator)));
    } else {
        separators.clear();
    }

    for guess in guesses.iter_mut().flatten() {
        if separators.is_empty() && matches!(guess, Guess::Number(numbers) if !numbers.are_plain) {
            *guess = Guess::Text;
        }
    }
    separators
}

/// Returns a field name for each column. A column keeps its name, unless Forebay reserves the name
/// or a key's template could not hold it.
fn names_of(columns: &[SampleColumn]) -> Vec<String> {
    let own = columns.iter().filter(|column| !column.is_in_envelope);
    let mut taken: HashSet<_> = own.map(|column| column.path[0].clone()).collect();
    let name_of = |column: &SampleColumn| {
        let name = column.path.join("_");
        let is_reserved = ["", "pk", "sk"].contains(&name.as_str()) || name.starts_with(TAG_PREFIX);
        let is_taken = column.is_in_envelope && taken.contains(&name);
        let is_unavailable = is_reserved || is_taken;
        if column.path.len() == 1
            && !is_unavailable
            && name.len() <= 255
            && !name.contains(['{', '}'])
        {
            return name;
        }
        let plain = name[..name.floor_char_boundary(200)].replace(['{', '}'], "");
        let mut name = if is_unavailable || plain.is_empty() || plain.starts_with(TAG_PREFIX) {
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
