//! Writes settings that fit a sample, and asks what the sample cannot tell. No I/O.

mod fields;
mod key;
mod key_lines;
mod page;
mod reading;
mod sample;
mod types;
mod wrapping;

use std::{collections::BTreeMap, num::NonZeroU32};

use bytes::Bytes;

use crate::{
    model::{
        codes::{RefusedBody, RequestCode},
        ids::DatasetName,
    },
    read::{BadLines, CsvSettings, Description, Layout, Manifest, RecordStyle},
    settings::Settings,
};
use fields::Fields;
pub use page::Question;
use page::{Page, string};
use sample::Sample;
use wrapping::Wrapping;

const RECORDS: &str = "records";
const SHEET: &str = "sheet";
const COLUMNS: &str = "columns";
/// As the answer about columns, this says that the table names them itself.
const HEADER: &str = "";

/// A settings file for one dataset.
#[derive(Debug)]
pub struct Inference {
    pub settings: String,
    /// Each also stands in the settings, which nothing takes until it is settled there.
    pub questions: Vec<Question>,
    /// Those that were looked at.
    pub rows: usize,
}

/// What is known besides the sample.
#[derive(Debug, Clone, Default)]
pub struct Answers {
    pub header_line: Option<NonZeroU32>,
    /// `records`, `sheet` and `columns` may be answered before they are asked.
    pub by_topic: BTreeMap<String, String>,
}

impl Inference {
    /// Fails if the sample cannot be read, or has no rows.
    pub fn fitted_to(
        dataset: &DatasetName,
        content_type: &str,
        answers: &Answers,
        body: &Bytes,
    ) -> Result<Self, RefusedBody> {
        let mut manifest = answers.manifest(content_type, body)?;
        let wrapping = Wrapping::of(&manifest, body);
        let certain = wrapping.as_ref().filter(|it| it.is_certain).map(|it| &it.pointer);
        manifest.records =
            answers.by_topic.get(RECORDS).or(certain).filter(|it| !it.is_empty()).cloned();
        let mut sample = Sample::read(&manifest, body)?;
        if sample.rows == 0 {
            let message =
                match sample.misfits > 0 && manifest.format.record_style() == RecordStyle::Cells {
                    true => format!(
                        "no row fits what was taken for its header. {}",
                        reading::NAME_THE_HEADER
                    ),
                    false => "it has no rows to learn from; give a sample with some".into(),
                };
            return Err(RequestCode::NotRecords.because(message).into());
        }

        let identifiers =
            wrapping.iter().filter(|_| manifest.records.is_some()).flat_map(|it| &it.identifiers);
        identifiers.take(2).for_each(|path| sample.add_from_envelope(path));

        let unusable = |message: String| RequestCode::NotRecords.because(message);
        let fields = Fields::of(&sample, manifest.format, dataset.as_str());
        let mut page = Page::new(&answers.by_topic);
        let part = if sample.is_whole { "" } else { "the first " };
        page.comment(&format!(
            "Forebay's settings, fitted to {part}{} rows of a sample. `forebay check` finds mistakes, \
             `forebay dev` picks up changes as you save them, and docs/reference/settings.md has the rest.",
            sample.rows
        ));
        page.line(format!("\n[datasets.{dataset}]"));
        reading::write_place(&mut page, answers, &manifest, wrapping.as_ref());
        reading::ask_about_doubts(&mut page, &manifest, &sample, body);
        let key = key_lines::write(&mut page, dataset, &sample, &fields).map_err(unusable)?;
        fields.write_decimal_separator(&mut page);
        page.line("");
        page.comment("Each type fits every value in the sample. Fields that are not declared are stored as they are sent.");
        page.line(format!("[datasets.{dataset}.fields]"));
        fields.write(&mut page, &key);
        write_sender(&mut page, dataset, &manifest);

        Settings::parse("the settings for it", &page.without_questions)
            .map_err(|mistake| unusable(mistake.to_string()))?;
        Ok(Self { settings: page.text, questions: page.questions, rows: sample.rows })
    }
}

impl Answers {
    fn manifest(&self, content_type: &str, body: &[u8]) -> Result<Manifest, RefusedBody> {
        let columns = self.by_topic.get(COLUMNS).filter(|names| *names != HEADER);
        let csv = &CsvSettings {
            header_line: self.header_line,
            headerless: columns.is_some(),
            columns: columns
                .iter()
                .flat_map(|names| names.split(','))
                .map(|name| name.trim().into())
                .collect(),
            ..CsvSettings::default()
        };
        let layout = Layout {
            records: None,
            key_names: &[],
            csv,
            sheet: self.by_topic.get(SHEET).map(String::as_str),
            bad_lines: BadLines::Refuse,
            takes_null: false,
        };
        let description =
            Description { content_type: Some(content_type), ..Description::default() };
        let mut manifest = Manifest::new(layout, description)?;
        manifest.recognise(body);
        Ok(manifest)
    }
}

fn write_sender(page: &mut Page<'_>, dataset: &DatasetName, manifest: &Manifest) {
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
