//! Writes where a sample's rows are, and asks about what is doubtful in that.

use super::{
    Answers, COLUMNS, HEADER, RECORDS, SHEET,
    page::{Page, Question, string, strings},
    sample::{Column, Sample},
    wrapping::Wrapping,
};
use crate::{
    model::{codes::quoted, warnings::WarningCode},
    read::{Format, Manifest, RecordStyle, is_value, visible_sheets},
};

pub const NAME_THE_HEADER: &str =
    "If titles stand above the header, start again with `--header-line`";
const GO_ON: &str = "go on";

pub fn write_place(
    page: &mut Page<'_>,
    answers: &Answers,
    manifest: &Manifest,
    wrapping: Option<&Wrapping>,
) {
    let is_open = |it: &&Wrapping| !it.is_certain && !answers.by_topic.contains_key(RECORDS);
    if let Some(Wrapping { pointer, length, .. }) = wrapping.filter(is_open) {
        let text = format!(
            "Is the whole body one record, or are the records the {length} objects at {}?",
            quoted(pointer)
        );
        let question = Question::new(RECORDS, text)
            .choice("", "the whole body")
            .choice(pointer, "those objects");
        page.ask(question, "The settings below take the whole body. For the objects, start again with `--records`.", &[]);
    }
    if let Some(pointer) = &manifest.records {
        page.comment("The body is one object, and the records are in this array.");
        page.line(format!("records = {}", string(pointer)));
    }
    if let Some(sheet) = manifest.sheet.as_ref().filter(|_| manifest.format == Format::Xlsx) {
        page.line(format!("sheet = {}", string(sheet)));
    }
    if let Some(line) = manifest.csv.header_line {
        page.line(format!("csv.header_line = {line}"));
    }
    if manifest.csv.headerless {
        page.line(format!(
            "csv.columns = {}",
            strings(manifest.csv.columns.iter().map(String::as_str))
        ));
    }
}

pub fn ask_about_doubts(page: &mut Page<'_>, manifest: &Manifest, sample: &Sample, body: &[u8]) {
    let is_table = manifest.format.record_style() == RecordStyle::Cells;
    let is_stated = manifest.csv.headerless || manifest.csv.header_line.is_some();
    if let Some(column) = sample
        .columns
        .iter()
        .find(|column| is_table && !is_stated && is_named_like_its_values(column))
    {
        let text = format!(
            "Is the first row a header? {} looks like the values below it.",
            quoted(&column.path[0])
        );
        let question = Question::new(COLUMNS, text).choice(HEADER, "it is a header");
        let question = question.or_other("the columns' names, with commas between");
        page.ask(
            question,
            "If it is a record, start again with `--columns`, and name each column.",
            &[],
        );
    }
    for doubt in &sample.summary.failed_checks {
        if doubt.is(WarningCode::SeveralSheets) {
            let question = Question::new(
                SHEET,
                format!("Which sheet has the table? It was found that {}.", doubt.message),
            );
            let question = visible_sheets(body)
                .iter()
                .fold(question, |question, name| question.choice(name, quoted(name)));
            page.ask(question, "Start again with `--sheet`.", &[]);
        } else {
            let text = format!(
                "Is the sample as its sender meant it? It would be stopped, because {}.",
                doubt.message
            );
            let allow = format!("If it is, list \"{}\" in `ignore_warnings`.", doubt.code);
            page.ask(
                Question::new(&doubt.code, text).choice(GO_ON, "no, so stop such files"),
                &allow,
                &[],
            );
        }
    }
    ask_about_footers(page, sample);
    if sample.misfits > 0 {
        let titles = if is_table { format!(" {NAME_THE_HEADER}.") } else { String::new() };
        let text = format!(
            "Are {} rows of the sample broken? They are no objects, or do not fit the header.{titles}",
            sample.misfits
        );
        let question = Question::new("broken_rows", text).choice(GO_ON, "yes, so reject such rows");
        page.ask(question, "They will be rejected, and `forebay send --dry-run` shows them.", &[]);
    }
    if sample.error_cells > 0 {
        let text =
            format!("Are the {} cells with an error such as #DIV/0! mistakes?", sample.error_cells);
        let question =
            Question::new("error_cells", text).choice(GO_ON, "yes, so reject their rows");
        page.ask(
            question,
            "Their rows will be rejected. If they stand for no value, list them in `null_values`.",
            &[],
        );
    }
}

fn ask_about_footers(page: &mut Page<'_>, sample: &Sample) {
    let (footers, total) = (&sample.summary.footer_rows, sample.summary.total);
    let Some(first) = footers.first() else { return };
    let text = format!(
        "What is to become of rows that look like totals or notes? The sample has {}.",
        footers.len()
    );
    let (keep, skip) = (
        "ignore_warnings = [\"possible_footer\"]".to_owned(),
        format!("csv.skip_last_rows = {}", footers.len()),
    );
    let mut question = Question::new("footer", text)
        .choice(GO_ON, "reject such rows")
        .choice(&keep, "they are records");
    let mut settings = vec![keep];
    if first + footers.len() as u32 == total {
        question = question.choice(&skip, "drop them from the end of each file");
        settings.push(skip);
    }
    let answer = page.ask(
        question,
        "They will be rejected, unless you remove the # before one of these:",
        &settings,
    );
    answer.filter(|answer| *answer != GO_ON).inspect(|setting| page.line(setting));
}

/// A name such as `9.5` or `A1`, above `3` or `A2`. Years head the columns of many real tables.
fn is_named_like_its_values(column: &Column) -> bool {
    let name = column.path[0].as_str();
    let is_year = |text: &str| text.parse().is_ok_and(|year: u16| (1900..2100).contains(&year));
    let mut values = column.values.keys().map(|(_, text)| text.trim());
    if is_year(name) {
        return !column.values.is_empty() && values.all(is_year);
    }
    let is_telling = name.contains(|letter: char| letter.is_ascii_digit() || letter == '@');
    let is_plain_number = |text: &str| {
        is_value(text) && !text.contains(['/', ':']) && text.rfind('-').unwrap_or(0) == 0
    };
    let own = shape(name);
    is_telling
        && values.any(|text| shape(text) == own || (is_plain_number(name) && is_plain_number(text)))
}

/// Each run of letters becomes `a`, and each run of digits `9`.
fn shape(text: &str) -> Vec<char> {
    let class = |letter: char| match letter {
        _ if letter.is_numeric() => '9',
        _ if letter.is_alphabetic() => 'a',
        mark => mark,
    };
    let mut classes = Vec::from_iter(text.chars().map(class));
    classes.dedup();
    classes
}
