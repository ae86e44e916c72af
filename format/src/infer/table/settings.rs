//! Writes the settings of a load.

use futures::FutureExt;

use super::{
    existing::ExistingTable,
    field::{Destination, TableField},
    keys::table_keys,
};
use crate::{
    infer::{
        answers::Answers,
        column_names::is_named_like_a_code,
        fields::{settle_separators, write_decimal_separator},
        inference::{Inference, SampledFile},
        layout::GO_ON,
        sample::{Keep, SampleColumn},
        types::{self, Guess},
        writer::{SettingsWriter, string},
    },
    model::{
        codes::RequestCode,
        ids::RequestId,
        limits::UPDATED_ATTRIBUTES,
        quoting::{counted, listed, quoted},
    },
    read::{Body, Format, ReadError, RecordStream, RecordStyle},
    schema::{Only, WriteMode},
    settings::{Settings, SettingsError},
    value::number::DecimalSeparator,
};

/// Every load without a settings file has this dataset, so their items share one tag.
pub const LOAD_DATASET: &str = "load";

/// What the user has chosen for a load.
#[derive(Debug, Clone)]
pub struct TableChoices {
    pub write: Option<WriteMode>,
    pub only: Option<Only>,
    /// Each entry is the name of a key and the template that builds it.
    pub keys: Vec<(String, String)>,
    /// Each entry is the name of a column and the type of its field.
    pub types: Vec<(String, String)>,
}

impl TableChoices {
    /// An incremental export has whole items and deletes of whole items, which a merge would leave in place.
    fn write_for(&self, file: &SampledFile) -> WriteMode {
        let usual = if file.sample.is_incremental { WriteMode::Replace } else { WriteMode::Merge };
        self.write.unwrap_or(usual)
    }
}

impl Inference {
    /// Infers the settings that put a file into `table`. The questions leave out those about single
    /// rows, which are simply rejected. A file that does not fit the table gives a message.
    pub fn for_table(
        table: &ExistingTable,
        choices: &TableChoices,
        content_type: &str,
        answers: &Answers,
        body: &dyn Body,
    ) -> Result<Self, ReadError> {
        let mut answers = answers.clone();
        for (column, kind) in &choices.types {
            answers.set_type(column, kind);
        }
        let file = SampledFile::read(content_type, &answers, body, Keep::Shapes)?;

        let mut writer = SettingsWriter::new(&answers.by_topic);
        writer.comment(&format!(
            "Forebay's settings for the table {}, fitted to {} of a file. \
             docs/reference/settings.md explains each one.",
            table.name,
            counted(file.sample.rows as u64, "row")
        ));
        file.write_layout(&mut writer, LOAD_DATASET, &answers, body);
        writer.questions.retain(|question| question.choices.first().is_none_or(|c| c.0 != GO_ON));

        // The columns mean nothing yet if it is open which sheet, or which row, has their names.
        let has_open_layout = !writer.questions.is_empty();
        match write_dataset(&mut writer, table, choices, &answers, &file) {
            Err(message) if !has_open_layout => {
                Err(RequestCode::NotRecords.because(message).into())
            }
            _ => Ok(Self {
                settings: writer.without_questions,
                questions: writer.questions,
                rows: file.sample.rows,
            }),
        }
    }
}

/// Returns the request whose rows a file corrects, if it is an error file.
pub fn corrected_request(content_type: &str, body: &dyn Body) -> Option<RequestId> {
    let manifest = Answers::default().manifest(content_type, body).ok()?;
    if manifest.format.record_style() != RecordStyle::Cells {
        return None;
    }
    let mut records = RecordStream::of_body(&manifest, body).ok()?;
    records.skip().now_or_never()?.ok()?;
    Some(records.reader.summary().corrects?.id)
}

fn write_dataset(
    writer: &mut SettingsWriter<'_>,
    table: &ExistingTable,
    choices: &TableChoices,
    answers: &Answers,
    file: &SampledFile,
) -> Result<(), String> {
    let columns = file.sample.columns.as_slice();
    check_columns(columns, choices, file)?;
    let keys = table_keys(table, &choices.keys, columns)?;
    let style = file.manifest.format.record_style();
    let is_typed = file.manifest.format == Format::DynamoDb;
    let destination = Destination { table, keys: &keys, columns, answers, style, is_typed };

    let guess = |column: &SampleColumn| types::guess(column, is_named_like_a_code(&column.path[0]));
    let mut guesses = Vec::from_iter(columns.iter().map(guess).map(Some));
    keep_answered_separator(&mut guesses, answers);
    settle_separators(&mut guesses);
    let field = |(at, guess): (usize, Guess)| TableField::of(&destination, at, guess);
    let fields: Vec<_> =
        guesses.into_iter().flatten().enumerate().map(field).collect::<Result<_, _>>()?;

    writer.line(format!("table = {}", string(&table.name)));
    writer.line(match choices.write_for(file) {
        WriteMode::Merge => "write = \"merge\"\nunknown_fields = \"reject\"",
        WriteMode::Patch => "write = \"patch\"\nunknown_fields = \"reject\"",
        WriteMode::Replace => "write = \"replace\"",
    });
    if let Some(only) = choices.only {
        writer.line(format!("only = \"{only}\""));
    }
    for (key, role) in keys.iter().zip(["partition", "sort"]) {
        writer.line(format!("{role}_key = {}", key.setting(|column| &fields[column].name)));
    }
    let mut guesses = Vec::from_iter(fields.iter().map(|field| Some(field.guess.clone())));
    let mut separators = settle_separators(&mut guesses);
    // Between commas, "38,40" may be a list. A decimal comma would also turn 1.250 into 1250.
    if separators == [DecimalSeparator::Comma] && !file.sample.summary.has_semicolons {
        separators.push(DecimalSeparator::Point);
    }
    write_decimal_separator(writer, &separators);

    writer.line(format!("\n[datasets.{LOAD_DATASET}.fields]"));
    for mut field in fields {
        writer.questions.append(&mut field.questions);
        // Only an undeclared member keeps a null, and only `replace` stores such members.
        if choices.write_for(file) != WriteMode::Replace || !field.is_as_sent() {
            field.write(writer);
        }
    }

    match Settings::parse("", &writer.without_questions) {
        Err(SettingsError::Invalid { message, .. }) => Err(message),
        _ => Ok(()),
    }
}

/// Turns into text the number columns that the user's decimal separator does not read.
fn keep_answered_separator(guesses: &mut [Option<Guess>], answers: &Answers) {
    let Some(mark) = answers.by_topic.get("decimal_separator") else { return };
    let separator = if mark == "," { DecimalSeparator::Comma } else { DecimalSeparator::Point };
    for guess in guesses.iter_mut().flatten() {
        if matches!(guess, Guess::Number(numbers) if !numbers.separators.contains(&separator)) {
            *guess = Guess::Text;
        }
    }
}

fn check_columns(
    columns: &[SampleColumn],
    choices: &TableChoices,
    file: &SampledFile,
) -> Result<(), String> {
    let names = || columns.iter().map(|column| column.path[0].as_str());
    if let Some((name, _)) = choices.types.iter().find(|(name, _)| names().all(|own| own != name)) {
        return Err(format!(
            "the file has no column {}; give --type one of {}",
            quoted(name),
            listed(names())
        ));
    }
    if let Some(name) = file.sample.summary.repeated_columns.first() {
        return Err(format!("the header has the column {} twice; rename one", quoted(name)));
    }
    if choices.write_for(file) == WriteMode::Merge && columns.len() > UPDATED_ATTRIBUTES {
        return Err(format!(
            "the file has over {UPDATED_ATTRIBUTES} columns, which is more than one update can set; \
             to replace whole items, pass --write replace"
        ));
    }
    Ok(())
}
