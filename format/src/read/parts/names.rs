//! What the name of a file says about it: whether it is data, and where it comes in the order.

use std::{cmp::Ordering, collections::BTreeSet};

use crate::{
    model::{errors::Refusal, quoting::quoted_path},
    read::{Format, refusals::invalid_parts},
};

/// Tools use names with these prefixes and suffixes for unfinished files and for their own
/// metadata.
const TEMPORARY_PREFIXES: [&str; 3] = ["_", ".", "~$"];
const TEMPORARY_SUFFIXES: [&str; 3] = [".part", ".filepart", ".tmp"];
/// What tools leave in these folders is never data.
const TOOL_FOLDERS: [&str; 3] = ["_temporary", "_spark_metadata", "__MACOSX"];

fn has_prefix(name: &str) -> bool {
    TEMPORARY_PREFIXES.iter().any(|start| name.starts_with(start))
}

/// A folder such as `_day=1` is a column, and so is not hidden.
fn is_hidden(folder: &str) -> bool {
    has_prefix(folder) && !folder.contains('=') && folder != "." && folder != ".."
}

/// Returns the path that an unfinished file will have, or `None` for any other file.
fn finished_name(path: &str) -> Option<&str> {
    let (finished, ending) = path.split_at(path.rfind('.')?);
    TEMPORARY_SUFFIXES.iter().any(|end| ending.eq_ignore_ascii_case(end)).then_some(finished)
}

/// Returns whether a file, or a folder that it is in, is named as hidden or unfinished.
pub fn is_temporary(path: &str) -> bool {
    let (folders, file) = path.rsplit_once('/').unwrap_or(("", path));
    has_prefix(file) || folders.split('/').any(is_hidden) || finished_name(file).is_some()
}

/// Returns whether an exporter has written this file about its parts, so that it holds no rows.
pub fn is_bookkeeping(path: &str) -> bool {
    let file = path.rsplit('/').next().unwrap_or_default();
    ["manifest-summary.json", "manifest-files.json", "_SUCCESS", "_started"].contains(&file)
        || [".md5", ".checksum", ".crc", "_$folder$"].iter().any(|end| file.ends_with(end))
        || (file.ends_with("manifest") && !file.contains('.'))
        || file.is_empty()
}

/// Returns whether a file of an archive or a folder is meant as data.
pub fn is_data(path: &str) -> bool {
    let file = path.rsplit('/').next().unwrap_or_default().to_lowercase();
    let stem = file.split('.').next().unwrap_or_default();
    let is_a_note =
        ["readme", "license", "licence"].contains(&stem) && Format::of_name(&file).is_none();
    let is_of_the_system =
        ["thumbs.db", "desktop.ini"].contains(&file.as_str()) || path.starts_with("META-INF/");
    !(is_a_note || is_of_the_system || is_temporary(path) || is_bookkeeping(path))
}

/// Fails if one of the `files` is no part, and shows that the parts alone could give the wrong rows.
pub fn check_left_out<'a>(
    files: impl Iterator<Item = &'a str>,
    parts: impl Iterator<Item = &'a str>,
) -> Result<(), Refusal> {
    let parts = BTreeSet::from_iter(parts);
    let format = parts.iter().copied().find_map(Format::of_name);
    for path in files.filter(|path| !parts.contains(path)) {
        if let Some(problem) = doubt_about(path, &parts, format) {
            return Err(invalid_parts(format!("{} {problem}", quoted_path(path))));
        }
    }
    Ok(())
}

/// Returns why a file cannot simply be left out, with the remedy. `format` is that of the parts' names.
fn doubt_about(path: &str, parts: &BTreeSet<&str>, format: Option<Format>) -> Option<&'static str> {
    let (folders, file) = path.rsplit_once('/').unwrap_or(("", path));
    let is_in = |test: &dyn Fn(&str) -> bool| folders.split('/').any(test);
    if is_in(&|name| name == "_delta_log" || name == ".hoodie") {
        return Some(
            "shows that this is a Delta Lake or Hudi table, whose files include old rows; export the \
             table as plain Parquet",
        );
    }
    let is_of_a_tool =
        |name: &str| TOOL_FOLDERS.contains(&name) || (name.starts_with('.') && is_hidden(name));
    if is_in(&is_of_a_tool) || file.starts_with(['.', '~']) || file.is_empty() {
        return None;
    }

    // Exporters write notes such as `_committed_1`, which only an ending tells from a part.
    let is_hidden_part = if file.starts_with('_') { format.is_some() } else { is_in(&is_hidden) };
    if is_hidden_part && Format::of_name(file) == format && !is_bookkeeping(path) {
        return Some("is named both as a part and as a hidden file; rename it, or take it out");
    }
    if finished_name(path).is_some_and(|finished| !parts.contains(finished)) {
        return Some(
            "is named as an unfinished file, whose rows would be missing; finish it, or take it out",
        );
    }
    let has_no_part =
        |start: &str| parts.range(start..).next().is_none_or(|part| !part.starts_with(start));
    let start = path.strip_suffix("manifest").filter(|_| is_bookkeeping(path) && !has_prefix(file));
    (file != "manifest" && start.is_some_and(has_no_part)).then_some(
        "is named as a manifest, and no part is named after it; give it an ending such as .csv, or take it out",
    )
}

/// Compares digits as numbers, so that `changes-10` follows `changes-9`.
pub fn natural_order(a: &str, b: &str) -> Ordering {
    runs_of(a).cmp(runs_of(b)).then_with(|| a.cmp(b))
}

fn runs_of(name: &str) -> impl Iterator<Item = (usize, &[u8])> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| {
        if run[0].is_ascii_digit() {
            let leading_zeros = run.iter().take_while(|digit| **digit == b'0').count();
            (run.len() - leading_zeros, &run[leading_zeros..])
        } else {
            (usize::MAX, run)
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_sort_as_numbers_and_before_other_characters() {
        let names = ["2", "a-009", "a-9", "a-10", "a-10-2", "a-99999999999999999999999", "b-1"];
        assert!(names.is_sorted_by(|a, b| natural_order(a, b).is_lt()));
    }
}
