//! Writes a load's rejected rows beside its file, and finds their settings when they come back.
//!
//! A few rejected rows say little about their columns' types, so an error file is never inferred
//! from. Its original's settings are kept next to it, under a first line that names the request.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use forebay_core::{
    ErrorFileKind, Forebay, Format, RecordStyle, RequestId, RowState, corrected_request,
    export_line,
};
use serde_json::value::to_raw_value;
use tempfile::NamedTempFile;

use super::plan::Plan;
use crate::{args::LoadArgs, input_file::InputFile, output::warn, rows::one_line};

const FIRST_LINE: &str = "# forebay load reads these settings with the error file: ";
const PAGE_ROWS: u16 = 1000;

/// The paths that one load's errors go to.
pub struct ErrorPaths {
    /// This table has each rejected row with its errors.
    pub table: PathBuf,
    kind: ErrorFileKind,
    /// This has the rejected records of a JSON file, whose types a table would lose.
    records: PathBuf,
    settings: PathBuf,
}

impl ErrorPaths {
    /// Without `--errors`, the paths are ones that no file has yet. With it, only the files of an
    /// earlier load may be overwritten.
    pub fn of(args: &LoadArgs, input: &InputFile) -> Result<Self> {
        let Some((path, kind)) = &args.errors else { return Ok(Self::unused_beside(input)) };
        let paths = Self::at(path.clone(), *kind);
        let is_input = |path: &PathBuf| {
            path.canonicalize().is_ok_and(|path| args.body.file.canonicalize().ok() == Some(path))
        };
        if paths.all().into_iter().any(is_input) {
            bail!("--errors would overwrite the file that is loaded; give it another name");
        }
        let in_the_way = paths.all().into_iter().find(|path| path.exists());
        if let Some(other) = in_the_way.filter(|_| read_plan(&paths.settings).is_none()) {
            bail!("--errors would overwrite {}; give it another name", other.display());
        }
        Ok(paths)
    }

    /// Writes the files, and returns the one that is to be corrected and loaded. `plan` must name
    /// the original load.
    pub async fn write(&self, forebay: &Forebay, id: RequestId, plan: &Plan) -> Result<&Path> {
        let heading = Plan { settings: String::new(), ..plan.clone() };
        let text = format!("{FIRST_LINE}{}\n{}", serde_json::to_string(&heading)?, plan.settings);
        write_whole(&self.settings, async |file| Ok(file.write_all(text.as_bytes())?)).await?;

        let states = [RowState::Rejected];
        let rows = forebay.queries().error_file(id, &states).await?.unwrap_or_default();
        write_whole(&self.table, async |file| Ok(rows.write(self.kind, file)?)).await?;

        let first = forebay.queries().rows(id, &states, 0, 1).await?;
        let format = first.and_then(|page| page.rows.first()?.format);
        if format.is_none_or(|format| format.record_style() == RecordStyle::Cells) {
            return Ok(&self.table);
        }
        write_whole(&self.records, async |file| write_records(forebay, id, file).await).await?;
        Ok(&self.records)
    }

    fn at(table: PathBuf, kind: ErrorFileKind) -> Self {
        let [records, settings] =
            ["jsonl", "toml"].map(|extension| table.with_extension(extension));
        Self { table, kind, records, settings }
    }

    fn all(&self) -> [&PathBuf; 3] {
        [&self.table, &self.records, &self.settings]
    }

    fn unused_beside(input: &InputFile) -> Self {
        let is_workbook = input.format == Format::Xlsx;
        let kind = if is_workbook { ErrorFileKind::Xlsx } else { ErrorFileKind::Csv };
        let path = input.path().unwrap_or(Path::new("stdin"));
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let stem = Path::new(name.trim_end_matches(".gz")).file_stem().unwrap_or_default();
        let stem = stem.to_string_lossy();
        let stem = stem.split(".errors").next().unwrap_or_default();

        let numbered = |number: u32| {
            let suffix = if number == 1 { String::new() } else { format!("-{number}") };
            Self::at(
                path.with_file_name(format!("{stem}.errors{suffix}.{}", kind.extension())),
                kind,
            )
        };
        let mut candidates = (1..).map(numbered);
        candidates
            .find(|paths| paths.all().iter().all(|path| !path.exists()))
            .expect("a folder has a limited number of files")
    }
}

/// Returns the settings of the load whose rejected rows the input holds, if it is an error file.
pub fn original_plan(args: &LoadArgs, input: &InputFile) -> Result<Option<Plan>> {
    let path = input.path().unwrap_or(Path::new("stdin"));
    let beside = path.with_extension("toml");
    let found = match corrected_request(&input.content_type, input) {
        None if path.extension().is_some_and(|extension| extension == "jsonl") => {
            read_plan(&beside).map(|plan| (beside, plan))
        }
        None => None,
        // The user may have saved the corrected file under another name.
        Some(id) => {
            let folder = std::path::absolute(path)?.with_file_name("");
            let others = fs::read_dir(&folder).into_iter().flatten().flatten();
            let others = others.map(|entry| entry.path());
            let mut plans = [beside].into_iter().chain(others).filter_map(|path| {
                let is_toml = path.extension().is_some_and(|extension| extension == "toml");
                let plan = is_toml.then(|| read_plan(&path))??;
                (plan.original.as_ref()?.request_id == id).then_some((path, plan))
            });
            Some(plans.next().context(
                "this is an error file, and the settings of its original are not beside it; put \
                 the .toml file that was written with it in the same folder, or pass --config",
            )?)
        }
    };

    Ok(found.map(|(path, plan)| {
        warn(&format!("This is an error file, so its settings are those in {}.", path.display()));
        Plan { table: args.table.clone().unwrap_or(plan.table.clone()), ..plan }
    }))
}

fn read_plan(path: &Path) -> Option<Plan> {
    let mut file = BufReader::new(File::open(path).ok()?);
    let mut first_line = String::new();
    file.read_line(&mut first_line).ok()?;
    let plan: Plan = serde_json::from_str(first_line.strip_prefix(FIRST_LINE)?).ok()?;
    Some(Plan { settings: std::io::read_to_string(file).ok()?, ..plan })
}

async fn write_records(forebay: &Forebay, id: RequestId, file: &mut impl Write) -> Result<()> {
    let mut next = Some(0);
    while let Some(from) = next {
        let page = forebay.queries().rows(id, &[RowState::Rejected], from, PAGE_ROWS).await?;
        let Some(page) = page else { break };
        for (format, record) in
            page.rows.iter().filter_map(|row| row.format.zip(row.record.as_ref()))
        {
            let json = to_raw_value(record)?;
            // Plain JSON could not say that a null is DynamoDB's own.
            let typed = if format == Format::DynamoDb { export_line(&json) } else { None };
            writeln!(file, "{}", typed.unwrap_or_else(|| one_line(&json).to_string()))?;
        }
        next = page.next;
    }
    Ok(())
}

/// Writes a file so that it is either whole or not there, because the load's state is removed next.
async fn write_whole(
    path: &Path,
    fill: impl AsyncFnOnce(&mut BufWriter<NamedTempFile>) -> Result<()>,
) -> Result<()> {
    let writing = async {
        let folder = std::path::absolute(path)?.with_file_name("");
        let mut file = BufWriter::new(NamedTempFile::new_in(folder)?);
        fill(&mut file).await?;
        let file = file.into_inner().map_err(|error| error.into_error())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        anyhow::Ok(())
    };
    writing.await.with_context(|| {
        format!(
            "the other rows are loaded, but the rejected ones cannot be written to {}; they are \
             kept, so repeat the command with --errors and a .csv file in a folder that has room",
            path.display()
        )
    })
}
