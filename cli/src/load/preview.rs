//! Shows what a load would write, and what that would cost.

use std::time::Duration;

use anyhow::Result;
use forebay_core::{
    Body, Dataset, DraftRequest, Only, Settings, ValidationReply, WriteMode, validate_locally,
};
use indicatif::HumanDuration;
use serde::Serialize;
use serde_json::value::RawValue;

use super::{
    advice::{for_a_load, read_error},
    table::UserTable,
};
use crate::{
    input_file::InputFile,
    output::{CommandOutcome, counted, reading_bar},
    send::dry_run,
};

/// This is the on-demand price of a million write units in us-east-1, in US dollars.
const PRICE_PER_MILLION: f64 = 0.625;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    table: String,
    validation: Box<RawValue>,
    write_units: u64,
    estimated_usd: f64,
    max_writes_per_second: Option<u32>,
    #[serde(skip)]
    pub text: String,
    #[serde(skip)]
    pub outcome: CommandOutcome,
    /// A check stops the whole file.
    #[serde(skip)]
    pub is_stopped: bool,
}

impl Preview {
    pub async fn of(
        (settings, dataset): (&Settings, &Dataset),
        draft: &DraftRequest<&dyn Body>,
        input: &InputFile,
        table: &UserTable,
    ) -> Result<Self> {
        let bar = reading_bar("checking", input.size());
        let body: &dyn Body = &input.shown_on(&bar);
        let draft = DraftRequest { body, ..draft.clone() };
        let validation = validate_locally(settings, dataset, &draft).await;
        bar.finish_and_clear();
        let validation = validation.map_err(read_error)?;

        let reply: ValidationReply = serde_json::from_str(validation.json.get())?;
        let is_stopped = reply.error.is_some();
        let (rows, outcome) = dry_run::describe(reply);
        let billed =
            validation.write_units as f64 * table.description.billed_per_unit(&dataset.schema);
        let mut preview = Self {
            table: table.name().into(),
            write_units: billed.ceil() as u64,
            estimated_usd: billed * PRICE_PER_MILLION / 1e6,
            max_writes_per_second: dataset.max_writes_per_second.map(u32::from),
            validation: validation.json,
            text: for_a_load(&rows),
            outcome,
            is_stopped,
        };
        if !is_stopped {
            preview.text += &preview.effect(dataset, table, validation.write_units);
        }
        Ok(preview)
    }

    /// `paced_units` are the rows' own write units, which are what a cap counts.
    fn effect(&self, dataset: &Dataset, table: &UserTable, paced_units: u64) -> String {
        let kinds = dataset.schema.kinds.iter();
        let existing = Vec::from_iter(kinds.map(|kind| {
            let name = kind.name.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
            let has_children = !kind.children.is_empty();
            let children = if has_children { " Its children become those of its row." } else { "" };
            format!("{name}{}{children}", effect_on_items(kind.write, kind.only))
        }));
        let existing = existing.join("\n");
        let price = match self.estimated_usd {
            ..0.01 => "less than $0.01".into(),
            usd => format!("${usd:.2}"),
        };
        let pace = match self.max_writes_per_second {
            Some(rate) => format!(
                "At {} a second it takes {}; --rate changes that.",
                counted(rate.into(), "write unit"),
                HumanDuration(Duration::from_secs(paced_units.div_ceil(rate.into())))
            ),
            None => "It slows down if the table throttles.".into(),
        };
        format!(
            "\n\nThey go to the table {} in {}.\n{existing}\nThat is about {}, or {price} on \
             demand.\n{pace}",
            table.name(),
            table.place,
            counted(self.write_units, "write unit"),
        )
    }
}

fn effect_on_items(write: WriteMode, only: Option<Only>) -> String {
    let existing = match write {
        WriteMode::Merge => {
            "An item that exists keeps the attributes that are not columns of the file. A column \
             with no value, such as an empty number or NA, removes its attribute."
        }
        WriteMode::Patch => {
            "An item that exists keeps the attributes that its row lacks. A null or a blank cell \
             removes its attribute."
        }
        WriteMode::Replace => "An item that exists is replaced, and loses its other attributes.",
    };
    match only {
        None => existing.into(),
        Some(Only::Existing) => format!("{existing} A row that has no item is skipped."),
        Some(Only::New) => "An item that exists is left alone, and its row is skipped.".into(),
    }
}
