//! Decides the name and the type of the field for one column, or asks where a guess could store
//! something that the table's application does not expect.

use std::collections::BTreeSet;

use super::{
    existing::{AttributeType, ExistingTable},
    keys::TableKey,
    numeric::{Counting, NumericShare, has_one_width},
};
use crate::{
    infer::{
        answers::{Answers, NAME, SPLIT, TYPE},
        column_names::is_named_like_a_code,
        fields::{inline, write_time},
        sample::SampleColumn,
        shapes::ValueOrigin,
        types::{Guess, NULL_WORDS, null_words},
        writer::{Question, SettingsWriter, string, strings},
    },
    map::{names::are_spellings, tag::TAG_PREFIX},
    model::quoting::{counted, quoted},
    read::RecordStyle,
    value::json::pointer_of,
};

/// What every column's field depends on.
pub struct Destination<'a> {
    pub table: &'a ExistingTable,
    pub keys: &'a [TableKey<'a>],
    pub columns: &'a [SampleColumn],
    pub answers: &'a Answers,
    pub style: RecordStyle,
    /// The file states DynamoDB's own type for every value, which leaves nothing to ask.
    pub is_typed: bool,
}

pub struct TableField<'a> {
    column: &'a SampleColumn,
    style: RecordStyle,
    pub name: String,
    kind: &'a str,
    pub guess: Guess,
    /// One of the table's keys is built from the field.
    is_in_key: bool,
    is_index_key: bool,
    /// This is the text between the elements of a set.
    split: Option<&'a str>,
    /// The column holds the tags of a table that Forebay has written and somebody has exported.
    is_tag: bool,
    pub questions: Vec<Question>,
}

impl<'a> TableField<'a> {
    /// Fails if the column cannot make the key that it is part of.
    pub fn of(to: &Destination<'a>, at: usize, guess: Guess) -> Result<Self, String> {
        let column = &to.columns[at];
        let sent_name = column.path[0].as_str();
        let keys = Vec::from_iter(
            to.keys.iter().filter(|key| key.template.inputs().any(|input| input == at)),
        );
        let matched_key = keys.iter().find(|key| key.is_matched_by_name).map(|key| key.name);
        let renamed = matched_key.or(to.answers.of_column(sent_name, NAME));
        let is_tag = renamed.is_none() && sent_name.starts_with(TAG_PREFIX);
        let name =
            if is_tag { format!("sent{sent_name}") } else { renamed.unwrap_or(sent_name).into() };

        // A field that has a key's name is stored only as that key.
        let is_a_key = keys.iter().any(|key| key.name == name);
        if !is_a_key && to.keys.iter().any(|key| key.name == name) {
            return Err(format!(
                "the file has a column {}, which the key that is built would replace; leave out \
                 that --key, or store the column elsewhere with --answer {name}.{NAME}=OTHER",
                quoted(&name)
            ));
        }

        let index_type = to.table.index_keys.get(&name).and_then(|kind| kind.field_type());
        let mut field = Self {
            column,
            style: to.style,
            name,
            kind: "",
            guess,
            is_in_key: !keys.is_empty(),
            is_index_key: index_type.is_some() && !is_a_key,
            split: to.answers.of_column(sent_name, SPLIT),
            is_tag,
            questions: Vec::new(),
        };
        let number_key = keys.iter().find(|key| key.kind == AttributeType::Number);
        if let Some(key) = number_key {
            field.check_numbers_for(key.name)?;
        }

        let required = number_key.map(|_| "number").or(index_type.filter(|_| !is_a_key));
        let stored = to.table.sampled.get(&field.name).filter(|_| !is_a_key);
        let chosen = to.answers.of_column(sent_name, TYPE).or(required);
        field.kind = chosen.unwrap_or_else(|| field.own_type(stored));
        if chosen.is_none() && !is_tag && !to.is_typed {
            let question = field.nearly_numeric(stored).or_else(|| field.unlike_the_table(stored?));
            field.questions.extend(question.map(|question| Question {
                type_of: Some(sent_name.into()),
                ..question.of_field(sent_name)
            }));
        }
        if field.is_a_set() && field.split.is_none() && !field.has_only_lists() {
            let text = format!("What separates the elements of the set {}?", quoted(sent_name));
            let question =
                Question::new(SPLIT, text).choice(",", "a comma").choice(";", "a semicolon");
            field.questions.push(question.or_other("any other text").of_field(sent_name));
        }
        if renamed.is_none() && !is_a_key && stored.is_none() {
            field.questions.extend(field.spelled_otherwise(to));
        }

        // Only the fields that are stored as numbers have a say in the decimal separator.
        if ["number", "integer"].contains(&field.kind) {
            let numbers = NumericShare::of(column, Counting::Readable).guess;
            field.guess = numbers.map_or(Guess::Unknown, Guess::Number);
        } else if matches!(field.guess, Guess::Number(_)) {
            field.guess = Guess::Text;
        }
        Ok(field)
    }

    /// Returns whether the field would store what an undeclared member stores.
    pub fn is_as_sent(&self) -> bool {
        self.kind == "json" && !self.is_in_key && self.column.path == [self.name.as_str()]
    }

    pub fn write(&self, writer: &mut SettingsWriter<'_>) {
        let mut settings = vec![("type", string(self.kind))];
        if self.column.path != [self.name.as_str()] {
            settings.push(("from", string(&pointer_of([self.column.path[0].as_str()]))));
        }
        if self.is_tag {
            settings.push(("store", "false".into()));
        }

        match self.split {
            _ if !self.is_a_set() => {}
            Some(split) => settings.extend([("split", string(split)), ("trim", "true".into())]),
            None => settings.push(("parse", string("json"))),
        }
        let is_text = ["string", "json"].contains(&self.kind);
        if !is_text && null_words(self.column).next().is_some() {
            settings.push(("null_values", strings(null_words(self.column))));
        } else if is_text && self.is_index_key {
            // DynamoDB refuses an item whose index key is an empty string.
            settings.push(("null_values", strings([""].into_iter())));
        }
        if self.is_in_key && self.kind == "string" && self.style == RecordStyle::Cells {
            settings.push(("trim", "true".into()));
        }

        match &self.guess {
            Guess::Time(times) if ["timestamp", "date"].contains(&self.kind) => {
                write_time(writer, &self.name, self.column, times, settings);
            }
            _ => writer.line(inline(&self.name, &settings)),
        }
    }

    fn is_a_set(&self) -> bool {
        self.kind.ends_with("_set")
    }

    /// Returns whether every value is a JSON list, or text that holds one.
    fn has_only_lists(&self) -> bool {
        let mut examples = self.column.shapes.all.iter().map(|shape| shape.example.trim());
        examples.all(|text| text.starts_with('[') || NULL_WORDS.contains(&text))
    }

    fn check_numbers_for(&self, key: &str) -> Result<(), String> {
        let share = NumericShare::of(self.column, Counting::Readable);
        match share.first_other {
            Some(other) if share.numbers < share.others => Err(format!(
                "the table's key {} is a number, but the column {} has values such as {}; name a \
                 column of numbers with --key {key}='{{COLUMN}}'",
                quoted(key),
                quoted(&self.column.path[0]),
                quoted(other)
            )),
            _ => Ok(()),
        }
    }

    /// Returns the type that the column's values suggest. A time stays the text that it is, because
    /// an application that reads the table expects its own format.
    fn own_type(&self, stored: Option<&BTreeSet<AttributeType>>) -> &'static str {
        match (self.style, &self.guess) {
            (RecordStyle::Json, _) => "json",
            // As a number, 007 would be the same key as 7.
            _ if self.is_in_key => "string",
            (_, Guess::Number(_)) => "number",
            (_, Guess::Boolean) => "boolean",
            (_, Guess::Unknown) => {
                stored.and_then(|types| types.first()?.field_type()).unwrap_or("string")
            }
            _ => "string",
        }
    }

    /// Asks about a column that a few values keep from being numbers.
    fn nearly_numeric(&self, stored: Option<&BTreeSet<AttributeType>>) -> Option<Question> {
        let is_text_in_table = stored.is_some_and(|types| !types.contains(&AttributeType::Number));
        // A name such as `phone_price` only looks like a code's, which its fractions show.
        let has_fraction =
            self.column.shapes.all.iter().any(|shape| shape.example.contains(['.', ',']));
        let is_code = (is_named_like_a_code(&self.column.path[0]) && !has_fraction)
            || has_one_width(self.column);
        let is_settled = match self.style {
            RecordStyle::Cells => is_text_in_table || is_code,
            RecordStyle::Json => false,
        };
        let is_mixed = match self.guess {
            Guess::Text | Guess::Json => true,
            // JSON has `null` for "no value", so a word such as "n/a" is not dropped unasked.
            Guess::Number(_) => self.kind == "json" && null_words(self.column).next().is_some(),
            _ => false,
        };
        if is_settled || self.is_in_key || !is_mixed {
            return None;
        }

        let share = NumericShare::of(self.column, Counting::Plain);
        let others = match share.first_other {
            Some(other) => {
                format!("and {}, such as {}", counted(share.others, "other value"), quoted(other))
            }
            None => "and nothing else, but its name or its decimal separator suggests text".into(),
        };
        let text = format!(
            "Is {} a column of numbers? It has {} {others}.",
            quoted(&self.column.path[0]),
            counted(share.numbers, "number")
        );
        let question = Question::new(TYPE, text)
            .choice(
                "number",
                "numbers; a word such as NA is no value, and other text rejects its row",
            )
            .choice(self.kind, "store every value as it is");
        share.is_over_half().then_some(question)
    }

    /// Asks about a column with a type that none of the table's sampled items has in that attribute.
    fn unlike_the_table(&self, stored: &BTreeSet<AttributeType>) -> Option<Question> {
        let sent = self.sent_types();
        let (ours, theirs) = (sent.difference(stored).next()?, stored.first()?);
        let text = format!(
            "Which type should {} have? The table's items have {} there, and the file would give \
             {}.",
            quoted(&self.name),
            theirs.plural(),
            ours.plural()
        );
        let mut question = Question::new(TYPE, text);
        if let Some(kind) = theirs.field_type() {
            question = question.choice(kind, format!("{}, as in the table", theirs.plural()));
        }
        Some(question.choice(self.kind, format!("{}, unlike the table", ours.plural())))
    }

    fn sent_types(&self) -> BTreeSet<AttributeType> {
        let of_origin = |origin| match origin {
            ValueOrigin::JsonNumber => AttributeType::Number,
            ValueOrigin::JsonBoolean => AttributeType::Boolean,
            ValueOrigin::JsonNested => AttributeType::ListOrMap,
            ValueOrigin::Binary => AttributeType::Binary,
            _ => AttributeType::String,
        };
        match self.kind {
            "number" => [AttributeType::Number].into(),
            "boolean" => [AttributeType::Boolean].into(),
            "string" => [AttributeType::String].into(),
            // Only a column without values takes these types unasked, and it takes the table's.
            "binary" | "string_set" | "number_set" | "binary_set" => BTreeSet::new(),
            _ => self.column.shapes.all.iter().map(|shape| of_origin(shape.origin)).collect(),
        }
    }

    /// Asks about a column such as `Price`, which would be stored beside the table's `price`.
    fn spelled_otherwise(&self, to: &Destination<'_>) -> Option<Question> {
        let is_free = |name: &&String| {
            to.columns.iter().all(|column| column.path[0] != **name)
                && to.keys.iter().all(|key| key.name != *name)
        };
        let known = to.table.sampled.keys().chain(to.table.index_keys.keys());
        let theirs = known.filter(|name| are_spellings(name, &self.name)).find(is_free)?;
        let text = format!(
            "Does the column {} belong in the table's attribute {}?",
            quoted(&self.name),
            quoted(theirs)
        );
        let question = Question::new(NAME, text)
            .choice(theirs, "yes")
            .choice(&self.name, "no, it is an attribute of its own");
        Some(question.of_field(&self.name))
    }
}
