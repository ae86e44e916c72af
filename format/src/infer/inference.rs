//! Infers the settings of a new dataset, whose keys are still to be chosen.

use super::{
    answers::{Answers, RECORDS},
    fields::{InferredFields, write_decimal_separator},
    key_lines, layout,
    sample::{Keep, Sample},
    wrapping::Wrapping,
    writer::{Question, SettingsWriter, string},
};
use crate::{
    model::{codes::RequestCode, ids::DatasetName, quoting::counted},
    read::{Body, DELETED_MEMBER, Manifest, ReadError, RecordStyle},
    settings::Settings,
};

/// A settings file for one dataset.
#[derive(Debug)]
pub struct Inference {
    pub settings: String,
    /// The settings must not be used until each of these has been answered.
    pub questions: Vec<Question>,
    /// This is the number of rows that were examined.
    pub rows: usize,
}

/// A sample, with what was found out about the layout of its file.
pub(super) struct SampledFile {
    pub manifest: Manifest,
    pub wrapping: Option<Wrapping>,
    pub sample: Sample,
}

impl SampledFile {
    /// Fails if the file cannot be read, or has no rows.
    pub fn read(
        content_type: &str,
        answers: &Answers,
        body: &dyn Body,
        keep: Keep,
    ) -> Result<Self, ReadError> {
        let mut manifest = answers.manifest(content_type, body)?;
        let wrapping = Wrapping::of(&manifest, body, keep);
        let certain =
            wrapping.as_ref().filter(|found| found.is_certain).map(|found| &found.pointer);
        let records = answers.by_topic.get(RECORDS).or(certain);
        manifest.records = records.filter(|pointer| !pointer.is_empty()).cloned();

        let sample = Sample::read(&manifest, body, keep)?;
        if sample.rows == 0 {
            let is_table = manifest.format.record_style() == RecordStyle::Cells;
            let message = if is_table && sample.malformed_rows > 0 {
                format!("no row fits what was taken for its header. {}", layout::NAME_THE_HEADER)
            } else {
                "it has no rows to learn from; give a file with some".into()
            };
            return Err(RequestCode::NotRecords.because(message).into());
        }
        Ok(Self { manifest, wrapping, sample })
    }

    /// Starts the dataset's settings with those that say where the rows are.
    pub fn write_layout(
        &self,
        writer: &mut SettingsWriter<'_>,
        dataset: &str,
        answers: &Answers,
        body: &dyn Body,
    ) {
        writer.line(format!("\n[datasets.{dataset}]"));
        layout::write_layout(writer, answers, &self.manifest, self.wrapping.as_ref());
        if self.sample.is_incremental {
            writer.comment("An incremental export marks the items that were deleted.");
            writer.line(format!("delete_when = {{ field = \"{DELETED_MEMBER}\", is_set = true }}"));
        }
        layout::ask_about_failed_checks(writer, &self.manifest, &self.sample, body);
    }
}

impl Inference {
    /// Infers the settings of a dataset. Each open question is also written in the settings, which
    /// are invalid until it has been answered and removed.
    pub fn from_sample(
        dataset: &DatasetName,
        content_type: &str,
        answers: &Answers,
        body: &dyn Body,
    ) -> Result<Self, ReadError> {
        let mut file = SampledFile::read(content_type, answers, body, Keep::Rows)?;
        if file.manifest.records.is_some()
            && let Some(wrapping) = &file.wrapping
        {
            for path in wrapping.identifiers.iter().take(2) {
                file.sample.add_from_envelope(path);
            }
        }

        let SampledFile { manifest, sample, .. } = &file;
        let unusable = |message: String| RequestCode::NotRecords.because(message);
        let fields = InferredFields::of(sample, manifest.format, dataset.as_str());
        let mut writer = SettingsWriter::new(&answers.by_topic);
        let part = if sample.is_whole { "" } else { "the first " };
        writer.comment(&format!(
            "Forebay's settings, fitted to {part}{} of a sample. `forebay check` finds mistakes, \
             `forebay dev` picks up changes as you save them, and docs/reference/settings.md has \
             the rest.",
            counted(sample.rows as u64, "row")
        ));
        file.write_layout(&mut writer, dataset.as_str(), answers, body);
        let key = key_lines::write(&mut writer, dataset, sample, &fields).map_err(unusable)?;
        write_decimal_separator(&mut writer, &fields.separators);

        writer.line("");
        writer.comment(
            "Each type fits every value in the sample. Fields that are not declared are stored as \
             they are sent.",
        );
        writer.line(format!("[datasets.{dataset}.fields]"));
        fields.write(&mut writer, &key);
        write_sender(&mut writer, dataset, manifest);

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
