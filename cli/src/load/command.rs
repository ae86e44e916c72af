//! The steps of a load, from its flags to its result.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result, anyhow, bail};
use forebay_core::{
    AcceptError, Body, Clock, DraftRequest, Forebay, Receipt, RequestId, RowErrors, RowState,
    Status, StoreError,
};
use forebay_local::{InProcessStores, LinkedBody};
use serde::Serialize;

use super::{
    advice::{for_a_load, read_error},
    error_file::{ErrorPaths, original_plan},
    infer,
    plan::{OriginalLoad, Plan, inference_flags},
    preview::Preview,
    state::{StartedLoad, StateFolder},
    table::UserTable,
    write::{Written, write},
};
use crate::{
    args::LoadArgs,
    draft::draft_of,
    env_file::quote,
    input_file::InputFile,
    output::{CommandOutcome, Output, confirm, counted, warn, warning_lines},
    send::flags::{ROWS_SHOWN, receipt_in_flags, row_errors_in_flags},
};

/// The command's JSON output.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct LoadOutput<'a> {
    table: &'a str,
    #[serde(flatten)]
    receipt: &'a Receipt,
    error_file: Option<String>,
    stopped_by: Option<&'a str>,
}

struct Load<'a> {
    args: &'a LoadArgs,
    input: InputFile,
    table: UserTable,
    output: Output,
}

pub async fn run(args: &LoadArgs, output: Output) -> Result<CommandOutcome> {
    if args.config.is_none() && args.body.dataset.is_some() {
        bail!("--dataset names a dataset in a settings file; give that with --config");
    }
    let input = InputFile::open(&args.body)?;
    ErrorPaths::of(args, &input)?;
    let given = match &args.config {
        Some(path) => Some(Plan::of_config(path, args)?),
        None => original_plan(args, &input)?,
    };
    let name = given.as_ref().map(|plan| &plan.table).or(args.table.as_ref());
    let table = UserTable::open(args, name.context("name the table with --table")?).await?;
    if let Some(plan) = &given {
        plan.check_against_original(args, &table.identity())?;
    }
    let load = Load { args, input, table, output };

    if args.dry_run {
        let plan = load.plan(given)?;
        let preview = load.preview(&plan, &load.pipeline(&plan)?).await?;
        output.show(
            &preview,
            format!("{}\nThis was a dry run, so nothing was written.", preview.text),
        );
        return Ok(preview.outcome);
    }

    let folder = StateFolder::lock(args, &load.input, &load.table, given.as_ref())?;
    let unfinished = folder.unfinished();
    let plan = match &unfinished {
        Some(started) => started.plan.clone(),
        None => load.plan(given)?,
    };
    let forebay = load.pipeline(&plan)?;
    let probed = forebay.probe_table(&forebay.settings().datasets[&plan.dataset]).await;
    probed.map_err(|error| load.table.unusable(&error))?;

    if unfinished.is_none() && !args.yes {
        let preview = load.preview(&plan, &forebay).await?;
        if preview.is_stopped {
            output.show(&preview, &preview.text);
            return Ok(preview.outcome);
        }
        confirm(&preview.text, "nothing was written")?;
    }
    let started = match unfinished {
        Some(started) => started,
        None => folder.start(RequestId::new(&Clock::default()), plan)?,
    };

    // The table's errors are in a run's report, so a store's error here is of the local state.
    load.finish(forebay, &folder, &started).await.map_err(|error| match error.downcast_ref() {
        Some(cause @ StoreError { .. }) => anyhow!(
            "the load cannot use its state in {} ({cause}); if that disk is full, free some space, \
             and the same command goes on",
            folder.stores().display()
        ),
        None => error,
    })
}

impl Load<'_> {
    fn plan(&self, given: Option<Plan>) -> Result<Plan> {
        let plan = match given {
            Some(plan) => plan,
            None => infer::infer(self.args, &self.input, &self.table, self.output)?,
        };
        if let Some(path) = &self.args.save_config {
            infer::save(&plan.settings, path)?;
        }
        Ok(plan)
    }

    /// Returns the pipeline, with the cap that the flags, the settings or the table's capacity set.
    fn pipeline(&self, plan: &Plan) -> Result<Forebay> {
        let mut settings = plan.settings(self.args.rate)?;
        for dataset in Arc::get_mut(&mut settings.datasets)
            .expect("the settings are not shared yet")
            .values_mut()
        {
            let description = &self.table.description;
            description.check_keys(dataset.schema.first_kind())?;
            let half = description.half_capacity(&dataset.schema);
            dataset.max_writes_per_second = dataset.max_writes_per_second.or(half);
        }
        Ok(self.table.pipeline(settings))
    }

    fn draft(&self, plan: &Plan) -> DraftRequest<&dyn Body> {
        let (names, body): (_, &dyn Body) = ((&plan.dataset, &plan.sender), &self.input);
        let draft = draft_of(&self.args.body, names, &self.input.content_type, body);
        DraftRequest { allowed: self.args.allow.clone(), ..draft }
    }

    async fn preview(&self, plan: &Plan, forebay: &Forebay) -> Result<Preview> {
        let settings = forebay.settings();
        let dataset = &settings.datasets[&plan.dataset];
        Preview::of((settings, dataset), &self.draft(plan), &self.input, &self.table).await
    }

    /// Writes the rows that are left, and removes the state once the result has been reported.
    async fn finish(
        &self,
        forebay: Forebay,
        folder: &StateFolder,
        started: &StartedLoad,
    ) -> Result<CommandOutcome> {
        let forebay = self.with_request(forebay, folder, started).await?;
        let written = write(&forebay, started.request_id, &self.input).await?;
        let outcome = self.report(&forebay, started, &written).await?;
        drop(forebay);
        if written.stopped_by.is_none() {
            folder.forget().context("the load is complete, but its state cannot be removed")?;
        }
        Ok(outcome)
    }

    /// Gives the pipeline its state, and the file as a request unless it has that already.
    async fn with_request(
        &self,
        forebay: Forebay,
        folder: &StateFolder,
        StartedLoad { request_id, plan, .. }: &StartedLoad,
    ) -> Result<Forebay> {
        let input = self.input.clone();
        let linked =
            LinkedBody { size: input.size(), read: Box::new(move |range| input.read(range)) };
        let stores = InProcessStores::open(&folder.stores(), linked, warn).with_context(|| {
            format!(
                "cannot use {}; free some space there, or use --state",
                folder.stores().display()
            )
        })?;
        let forebay = forebay.for_a_load(&stores.into_config());

        if let Some(receipt) = forebay.queries().find(*request_id).await? {
            let left = receipt.rows.map(|rows| counted(rows.waiting + rows.retrying, "row"));
            let left = left.map(|rows| format!(", with {rows} left")).unwrap_or_default();
            warn(&format!("Going on with the unfinished load{left}."));
            return Ok(forebay);
        }

        let (dataset, draft) = (&forebay.settings().datasets[&plan.dataset], self.draft(plan));
        let key = InProcessStores::LINKED_KEY;
        match forebay.accept_object(dataset, &draft, key, *request_id).await {
            Ok(()) => Ok(forebay),
            Err(AcceptError::Store(error)) => Err(error.into()),
            Err(AcceptError::Read(error)) => {
                folder.forget()?;
                Err(read_error(error))
            }
        }
    }

    /// Prints the result, and writes the error file of a finished load.
    async fn report(
        &self,
        forebay: &Forebay,
        started: &StartedLoad,
        Written { receipt, stopped_by }: &Written,
    ) -> Result<CommandOutcome> {
        let (id, table) = (started.request_id, self.table.name());
        let Receipt { rows, error, warnings, .. } = receipt_in_flags(receipt);
        let counts = rows.map_or("no row is written yet".into(), |rows| rows.to_string());
        let mut text = match (stopped_by, error) {
            (Some(why), _) => {
                format!("Stopped: {why}.\n{table}: {counts}. The same command goes on from there.")
            }
            (_, Some(error)) => format!("Nothing was written: {}: {}", error.code, error.message),
            _ => format!("{table}: {counts}"),
        };
        text += &warning_lines(&warnings);

        let mut error_file = None;
        if stopped_by.is_none() && rows.is_some_and(|rows| rows.rejected > 0) {
            let page =
                forebay.queries().rows(id, &[RowState::Rejected], 0, ROWS_SHOWN as u16).await?;
            let first = page.into_iter().flat_map(|page| page.rows);
            let first = first.map(|view| RowErrors {
                row: view.row,
                line: view.line,
                part: view.part,
                errors: view.errors,
            });
            text += &row_errors_in_flags(first.collect());

            let paths = ErrorPaths::of(self.args, &self.input)?;
            let mut plan = started.plan.clone();
            let original = plan.original.get_or_insert_with(|| OriginalLoad {
                request_id: id,
                table_identity: String::new(),
                inference_flags: inference_flags(self.args),
            });
            original.table_identity = self.table.identity();
            let to_correct = paths.write(forebay, id, &plan).await?;
            text += &next_step(&paths.table, to_correct);
            error_file = Some(to_correct.display().to_string());
        }

        let result = LoadOutput { table, receipt, error_file, stopped_by: stopped_by.as_deref() };
        self.output.show(&result, for_a_load(&text));
        Ok(CommandOutcome::done_if(receipt.status == Status::Completed))
    }
}

fn next_step(table: &Path, to_correct: &Path) -> String {
    let name = quote(&to_correct.to_string_lossy());
    if table == to_correct {
        format!("\nCorrect the rows in {name}, and load that file.")
    } else {
        format!(
            "\n{} lists the errors. Correct the records in {name}, and load that file.",
            table.display()
        )
    }
}
