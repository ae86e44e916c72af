//! Writes settings that fit a sample file, with questions about what the sample cannot show. No I/O
//! happens here.

mod answers;
mod column_names;
mod fields;
mod key;
mod key_lines;
mod layout;
mod sample;
mod types;
mod wrapping;
mod writer;

use bytes::Bytes;

use crate::{
    model::{codes::RequestCode, errors::RefusedBody, ids::DatasetName},
    read::{Manifest, RecordStyle},
    settings::Settings,
};
pub use answers::Answers;
use answers::RECORDS;
use fields::InferredFields;
use sample::Sample;
use wrapping::Wrapping;
pub use writer::Question;
use writer::{SettingsWriter, string};

/// A settings file for one dataset.
#[derive(Debug)]
pub struct Inference {
    pub settings: String,
    /// Each question is also written in `settings`, which are invalid until it has been answered
    /// and removed.
    pub questions: Vec<Question>,
    /// This is the number of rows that were examined.
    pub rows: usize,
}

impl Inference {
    /// Infers the settings of a dataset. Fails if the sample cannot be read, or has no rows.
    pub fn from_sample(
        dataset: &DatasetName,
        content_type: &str,
        answers: &Answers,
        body: &Bytes,
    ) -> Result<Self, RefusedBody> {
        let mut manifest = answers.manifest(content_type, body)?;
        let wrapping = Wrapping::of(&manifest, body);
        let certain =
            wrapping.as_ref().filter(|found| found.is_certain).map(|found| &found.pointer);
        manifest.records = answers
            .by_topic
            .get(RECORDS)
            .or(certain)
            .filter(|pointer| !pointer.is_empty())
            .cloned();

        let mut sample = Sample::read(&manifest, body)?;
        if sample.rows == 0 {
            let is_table = manifest.format.record_style() == RecordStyle::Cells;
            let message = if is_table && sample.malformed_rows > 0 {
                format!("no row fits what was taken for its header. {}", layout::NAME_THE_HEADER)
            } else {
                "it has no rows to learn from; give a sample with some".into()
            };
            return Err(RequestCode::NotRecords.because(message).into());
        }

        if manifest.records.is_some()
            && let Some(wrapping) = &wrapping
        {
            for path in wrapping.identifiers.iter().take(2) {
                sample.add_from_envelope(path);
            }
        }

        let unusable = |message: String| RequestCode::NotRecords.because(message);
        let fields = InferredFields::of(&sample, manifest.format, dataset.as_str());
        let mut writer = SettingsWriter::new(&answers.by_topic);
        let part = if sample.is_whole { "" } else { "the first " };
        writer.comment(&format!(
            "Forebay's settings, fitted to {part}{} rows of a sample. `forebay check` finds \
             mistakes, `forebay dev` picks up changes as you save them, and \
             docs/reference/settings.md has the rest.",
            sample.rows
        ));
        writer.line(format!("\n[datasets.{dataset}]"));
        layout::write_layout(&mut writer, answers, &manifest, wrapping.as_ref());
        layout::ask_about_failed_checks(&mut writer, &manifest, &sample, body);
        let key = key_lines::write(&mut writer, dataset, &sample, &fields).map_err(unusable)?;
        fields.write_decimal_separator(&mut writer);
        writer.line("");
        writer.comment(
            "Each type fits every value in the sample. Fields that are not declared are stored as \
             they are sent.",
        );
        writer.line(format!("[datasets.{dataset}.fields]"));
        fields.write(&mut writer, &key);
        write_sender(&mut writer, dataset, &manifest);

        Settings::parse("the settings for it", &writer.without_questions)
            .map_err(|mistake| unusable(mistake.to_string()))?;
        Ok(Self { settings: writer.text, questions: writer.questions, rows: sample.rows })
    }
}

fn write_sender(writer: &mut SettingsWriter<'_>, dataset: &DatasetName, manifest: &Manifest) {
    writer.line("");
    writer.comment(
        "With no sender, `forebay dev` takes anonymous requests, and a deployment takes only the \
         token that was given to `sam deploy`. `forebay token` makes a token and its hash.",
    );
    writer.line(format!(
        "#\n# [senders.partner]\n# token_sha256 = [\"the hash\"]\n# datasets = [\"{dataset}\"]"
    ));
    if let Some(charset) = &manifest.charset {
        writer.line(format!("# charset = {}", string(charset)));
    }
}
