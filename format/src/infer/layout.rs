//! Writes the settings that say where a sample's rows are, and asks about the checks that reading
//! the sample has failed.

use super::{
    answers::{Answers, COLUMNS, HEADER, RECORDS, SHEET},
    sample::{Sample, SampleColumn},
    wrapping::Wrapping,
    writer::{Question, SettingsWriter, string, strings},
};
use crate::{
    model::{
        quoting::{counted, quoted},
        warnings::WarningCode,
    },
    read::{Body, Format, Manifest, RecordStyle, is_value, visible_sheets},
};

pub const NAME_THE_HEADER: &str =
    "If titles stand above the header, start again with `--header-line`";
/// This answer leaves a check as it is. It is the first choice of every question that has it.
pub const GO_ON: &str = "go on";

pub fn write_layout(
    writer: &mut SettingsWriter<'_>,
    answers: &Answers,
    manifest: &Manifest,
    wrapping: Option<&Wrapping>,
) {
    let is_open =
        |wrapping: &&Wrapping| !wrapping.is_certain && !answers.by_topic.contains_key(RECORDS);
    if let Some(Wrapping { pointer, length, .. }) = wrapping.filter(is_open) {
        let text = format!(
            "Is the whole body one record, or are the records the {length} objects at {}?",
            quoted(pointer)
        );
        let question = Question::new(RECORDS, text)
            .choice("", "the whole body")
            .choice(pointer, "those objects");
        writer.ask(
            question,
            "The settings below take the whole body. For the objects, start again with \
             `--records`.",
            &[],
        );
    }
    if let Some(pointer) = &manifest.records {
        writer.comment("The body is one object, and the records are in this array.");
        writer.line(format!("records = {}", string(pointer)));
    }
    if manifest.format == Format::Xlsx
        && let Some(sheet) = &manifest.sheet
    {
        writer.line(format!("sheet = {}", string(sheet)));
    }
    if let Some(line) = manifest.csv.header_line {
        writer.line(format!("csv.header_line = {line}"));
    }
    if manifest.csv.headerless {
        writer.line(format!(
            "csv.columns = {}",
            strings(manifest.csv.columns.iter().map(String::as_str))
        ));
    }
}

pub fn ask_about_failed_checks(
    writer: &mut SettingsWriter<'_>,
    manifest: &Manifest,
    sample: &Sample,
    body: &dyn Body,
) {
    let is_table = manifest.format.record_style() == RecordStyle::Cells;
    let is_stated = manifest.csv.headerless || manifest.csv.header_line.is_some();
    if is_table
        && !is_stated
        && let Some(column) = sample.columns.iter().find(|column| is_named_like_its_values(column))
    {
        let text = format!(
            "Is the first row a header? {} looks like the values below it.",
            quoted(&column.path[0])
        );
        let question = Question::new(COLUMNS, text).choice(HEADER, "it is a header");
        let question = question.or_other("the columns' names, with commas between");
        writer.ask(
            question,
            "If it is a record, start again with `--columns`, and name each column.",
            &[],
        );
    }

    for failed_check in &sample.summary.failed_checks {
        if failed_check.is(WarningCode::SeveralSheets) {
            let question = Question::new(
                SHEET,
                format!("Which sheet has the table? It was found that {}.", failed_check.message),
            );
            let question = visible_sheets(&body.whole().unwrap_or_default())
                .iter()
                .fold(question, |question, name| question.choice(name, quoted(name)));
            writer.ask(question, "Start again with `--sheet`.", &[]);
        } else {
            let text = format!(
                "Is the sample as its sender meant it? It would be stopped, because {}.",
                failed_check.message
            );
            let allow = format!("If it is, list \"{}\" in `ignore_warnings`.", failed_check.code);
            writer.ask(
                Question::new(&failed_check.code, text).choice(GO_ON, "no, so stop such files"),
                &allow,
                &[],
            );
        }
    }

    ask_about_footers(writer, sample);
    if sample.malformed_rows > 0 {
        let titles = if is_table { format!(" {NAME_THE_HEADER}.") } else { String::new() };
        let text = format!(
            "Are rows that are no objects, or do not fit the header, broken? The sample has \
             {} like that.{titles}",
            counted(sample.malformed_rows as u64, "row")
        );
        let question = Question::new("broken_rows", text).choice(GO_ON, "yes, so reject such rows");
        writer.ask(
            question,
            "They will be rejected, and `forebay send --dry-run` shows them.",
            &[],
        );
    }
    if sample.error_cells > 0 {
        let text =
            format!("Are the {} cells with an error such as #DIV/0! mistakes?", sample.error_cells);
        let question =
            Question::new("error_cells", text).choice(GO_ON, "yes, so reject their rows");
        writer.ask(
            question,
            "Their rows will be rejected. If they stand for no value, list them in `null_values`.",
            &[],
        );
    }
}

fn ask_about_footers(writer: &mut SettingsWriter<'_>, sample: &Sample) {
    let footers = &sample.summary.footer_rows;
    let Some(first) = footers.first() else { return };
    let text = format!(
        "What is to become of rows that look like totals or notes? The sample has {}.",
        footers.len()
    );
    let keep = "ignore_warnings = [\"possible_footer\"]".to_owned();
    let skip = format!("csv.skip_last_rows = {}", footers.len());
    let mut question = Question::new("footer", text)
        .choice(GO_ON, "reject such rows")
        .choice(&keep, "they are records");
    let mut settings = vec![keep];
    if first + footers.len() as u32 == sample.summary.total {
        question = question.choice(&skip, "drop them from the end of each file");
        settings.push(skip);
    }
    let answer = writer.ask(
        question,
        "They will be rejected, unless you remove the # before one of these:",
        &settings,
    );
    if let Some(setting) = answer
        && setting != GO_ON
    {
        writer.line(setting);
    }
}

/// Returns whether a column's name looks like one of its values, such as `9.5` above `3`, or `A1`
/// above `A2`. Many real tables have years as column names, so a year counts only if all the values
/// are years too.
fn is_named_like_its_values(column: &SampleColumn) -> bool {
    let name = column.path[0].as_str();
    let is_year = |text: &str| text.parse().is_ok_and(|year: u16| (1900..2100).contains(&year));
    let mut values = column.values.keys().map(|(_, text)| text.trim());
    if is_year(name) {
        return !column.values.is_empty() && values.all(is_year);
    }
    let is_telling =
        name.contains(|character: char| character.is_ascii_digit() || character == '@');
    let is_plain_number = |text: &str| {
        is_value(text) && !text.contains(['/', ':']) && text.rfind('-').unwrap_or(0) == 0
    };
    let own = shape(name);
    is_telling
        && values.any(|text| shape(text) == own || (is_plain_number(name) && is_plain_number(text)))
}

/// Returns a text's shape, in which each run of letters becomes `a`, and each run of digits `9`.
fn shape(text: &str) -> Vec<char> {
    let class = |character: char| match character {
        _ if character.is_numeric() => '9',
        _ if character.is_alphabetic() => 'a',
        mark => mark,
    };
    let mut classes = Vec::from_iter(text.chars().map(class));
    classes.dedup();
    classes
}
