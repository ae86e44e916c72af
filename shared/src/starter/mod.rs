//! Writes settings that fit a sample, and asks what the sample cannot tell. No I/O.

mod fields;
mod key;
mod page;
mod sample;
mod types;

use std::num::NonZeroU32;

use bytes::Bytes;

use fields::Fields;
use page::{Page, string};
use sample::Sample;

use crate::{
    config::Settings,
    model::{
        codes::{RequestCode, listed, quoted},
        ids::DatasetName,
    },
    payload::{
        BadLines, CsvSettings, Description, Format, Layout, Manifest, RecordStyle, visible_sheets,
    },
    query::Unreadable,
};

/// Those that may stand between the parts of a key.
const SEPARATORS: [&str; 5] = ["#", "|", "~", "^", "\u{1f}"];
const NAME_THE_HEADER: &str = "If titles stand above the header, start again with `--header-line`";

/// A settings file for one dataset.
#[derive(Debug)]
#[non_exhaustive]
pub struct Starter {
    pub settings: String,
    /// Each also stands in the settings, above the lines that answer it.
    pub questions: Vec<String>,
    /// Those that were looked at.
    pub rows: usize,
}

/// Where a sample's table is, if it would not be found.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct TablePlace {
    pub sheet: Option<String>,
    pub header_line: Option<NonZeroU32>,
}

impl Starter {
    /// Fails if the sample cannot be read, or has no rows.
    pub fn fitted_to(
        dataset: &DatasetName,
        content_type: &str,
        place: &TablePlace,
        body: Bytes,
    ) -> Result<Self, Unreadable> {
        let csv = &CsvSettings { header_line: place.header_line, ..CsvSettings::default() };
        let layout = Layout {
            records: None,
            key_names: &[],
            csv,
            sheet: place.sheet.as_deref(),
            bad_lines: BadLines::Refuse,
            takes_null: false,
        };
        let mut manifest = Manifest::new(
            layout,
            Description { content_type: Some(content_type), ..Description::default() },
        )?;
        manifest.recognise(&body);
        let wrapped = sample::wrapped_records(&manifest, &body);
        manifest.records = wrapped.as_ref().map(|(pointer, _)| pointer.clone());
        let sample = Sample::read(&manifest, &body)?;
        if sample.rows == 0 {
            let message =
                match sample.misfits > 0 && manifest.format.record_style() == RecordStyle::Cells {
                    true => format!("no row fits what was taken for its header. {NAME_THE_HEADER}"),
                    false => "it has no rows to learn from; give a sample with some".into(),
                };
            return Err(RequestCode::NotRecords.because(message).into());
        }

        let (mut page, fields) = (Page::default(), Fields::of(&sample, manifest.format));
        let part = if sample.is_whole { "" } else { "the first " };
        page.comment(&format!(
            "Forebay's settings, fitted to {part}{} rows of a sample. `forebay check` finds mistakes, \
             `forebay dev` picks up changes as you save them, and docs/settings.md has the rest.",
            sample.rows
        ));
        page.line(format!("\n[datasets.{dataset}]"));
        write_place(&mut page, &manifest, &body);
        write_reading(&mut page, &manifest, &sample, wrapped);
        write_key(&mut page, dataset, &sample, &fields);
        fields.write_spelling(&mut page);
        page.line("");
        page.comment("Each type fits every value in the sample. Fields that are not declared are stored as they are sent.");
        page.line(format!("[datasets.{dataset}.fields]"));
        fields.write(&mut page);
        write_sender(&mut page, dataset, &manifest);

        Settings::parse("the settings for it", &page.text)
            .map_err(|mistake| RequestCode::NotRecords.because(mistake.to_string()))?;
        Ok(Self { settings: page.text, questions: page.questions, rows: sample.rows })
    }
}

fn write_place(page: &mut Page, manifest: &Manifest, body: &[u8]) {
    match (&manifest.sheet, manifest.format) {
        (Some(sheet), Format::Xlsx) => page.line(format!("sheet = {}", string(sheet))),
        (None, Format::Xlsx) => {
            if let [first, others @ ..] = visible_sheets(body).as_slice()
                && !others.is_empty()
            {
                let others = listed(others.iter().map(String::as_str));
                let question = format!(
                    "Is the table on the sheet {}? The workbook also has {others}.",
                    quoted(first)
                );
                page.ask(question, "If not, start again with `--sheet`.", &[]);
            }
        }
        _ => {}
    }
    if let Some(line) = manifest.csv.header_line {
        page.line(format!("csv.header_line = {line}"));
    }
}

/// Where the records are, and what is doubtful about that.
fn write_reading(
    page: &mut Page,
    manifest: &Manifest,
    sample: &Sample,
    wrapped: Option<(String, usize)>,
) {
    if let Some((pointer, length)) = wrapped {
        page.comment(&format!("The body is one object, with {length} objects in this array. If it is itself the record, remove this, and fit the rest to it."));
        page.line(format!("records = {}", string(&pointer)));
    }
    for warning in &sample.warnings {
        page.ask(
            format!(
                "Is the sample read rightly? It gives the warning `{}`: {}.",
                warning.code, warning.message
            ),
            "",
            &[],
        );
    }
    if sample.misfits > 0 {
        let question = format!(
            "Are {} rows of the sample broken? They are no objects, or do not fit the header, and will be rejected.",
            sample.misfits
        );
        let question = match manifest.format.record_style() {
            RecordStyle::Cells => format!("{question} {NAME_THE_HEADER}."),
            RecordStyle::Json => question,
        };
        page.ask(question, "`forebay send --dry-run` shows them.", &[]);
    }
    if sample.error_cells > 0 {
        let question = format!(
            "Can the {} cells with an error such as #DIV/0! be mended? Their rows will be rejected.",
            sample.error_cells
        );
        page.ask(question, "If they stand for no value, list them in `null_values`.", &[]);
    }
}

fn write_key(page: &mut Page, dataset: &DatasetName, sample: &Sample, fields: &Fields<'_>) {
    let prefix = dataset.as_str().to_uppercase();
    let lines = |parts: &[usize]| {
        let is_free = |mark: &&str| {
            parts.iter().all(|part| {
                sample.columns[*part].values.keys().all(|(_, text)| !text.contains(mark))
            })
        };
        let separator = SEPARATORS.into_iter().find(is_free).unwrap_or("#");
        let mut holes =
            Vec::from_iter(parts.iter().map(|part| format!("{{{}}}", fields.name(*part))));
        // A series of times belongs in one partition, in which they sort.
        let partition = match parts.first().is_some_and(|first| !fields.is_time(*first)) {
            true => format!("{prefix}#{}", holes.remove(0)),
            false => prefix.clone(),
        };
        let sort = if holes.is_empty() { "ITEM".into() } else { holes.join(separator) };
        [("partition", "pk", partition), ("sort", "sk", sort)].map(|(key, name, value)| {
            format!("{key}_key = {{ name = \"{name}\", value = {} }}", string(&value))
        })
    };
    let named = |parts: &[usize]| {
        Vec::from_iter(parts.iter().map(|part| quoted(fields.name(*part)))).join(" + ")
    };
    let Some(choice) = &fields.key else {
        page.ask(
            "Which field names a row? None has a short value in every row of the sample.".into(),
            "Put it in place of `id`.",
            &[],
        );
        page.line(format!("partition_key = {{ name = \"pk\", value = \"{prefix}#{{id}}\" }}"));
        return page.line("sort_key = { name = \"sk\", value = \"ITEM\" }");
    };
    match (choice.repeats, &choice.without_measures) {
        (0, None) => page.comment(&format!(
            "No two rows of the sample share {}. Check that this holds for all data: of rows with one key, the last replaces the others.",
            named(&choice.parts)
        )),
        (0, Some((names, repeats))) => page.ask(
            format!(
                "Is a row that repeats {} a correction? {repeats} rows of the sample do, so the key is {}, which keeps them all.",
                named(names), named(&choice.parts)
            ),
            "If the later row should replace the earlier, use these two lines in place of the next two:",
            &lines(names),
        ),
        (repeats, _) => page.ask(
            format!("Which fields name a row? No few are unique in the sample: with {}, {repeats} rows replace an earlier one.", named(&choice.parts)),
            "If that is not meant, change the next two lines.",
            &[],
        ),
    }
    lines(&choice.parts).into_iter().for_each(|line| page.line(line));
}

fn write_sender(page: &mut Page, dataset: &DatasetName, manifest: &Manifest) {
    page.line("");
    page.comment(
        "With no sender, `forebay dev` takes anonymous requests, and a deployment takes only the token that \
         was given to `sam deploy`. `forebay token` makes a token and its hash.",
    );
    page.line(format!(
        "#\n# [senders.partner]\n# token_sha256 = [\"the hash\"]\n# datasets = [\"{dataset}\"]"
    ));
    if let Some(charset) = &manifest.charset {
        page.line(format!("# charset = {}", string(charset)));
    }
}
