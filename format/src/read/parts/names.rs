//! What the name of a file says about it: whether it is data, and where it comes in the order.

use std::cmp::Ordering;

use crate::{
    model::{errors::Refusal, quoting::quoted_path},
    read::{Format, refusals::invalid_parts},
};

/// Tools use names with these prefixes and suffixes for unfinished files and for their own
/// metadata.
const TEMPORARY_PREFIXES: [&str; 3] = ["_", ".", "~$"];
const TEMPORARY_SUFFIXES: [&str; 3] = [".part", ".filepart", ".tmp"];

/// Returns whether a file, or a folder that it is in, is named as hidden or unfinished. A folder
/// such as `_day=1` is a column, and so is not hidden.
pub fn is_temporary(path: &str) -> bool {
    let (folders, file) = path.rsplit_once('/').unwrap_or(("", path));
    let has_prefix = |name: &str| TEMPORARY_PREFIXES.iter().any(|start| name.starts_with(start));
    let is_hidden =
        |name: &str| has_prefix(name) && !name.contains('=') && name != "." && name != "..";
    has_prefix(file)
        || folders.split('/').any(is_hidden)
        || TEMPORARY_SUFFIXES.iter().any(|end| file.to_lowercase().ends_with(end))
}

/// Returns whether an exporter has written this file about its parts, so that it holds no rows.
pub fn is_bookkeeping(path: &str) -> bool {
    let file = path.rsplit('/').next().unwrap_or_default();
    ["manifest-summary.json", "manifest-files.json", "_SUCCESS", "_started"].contains(&file)
        || [".md5", ".checksum", ".crc", "_$folder$"].iter().any(|end| file.ends_with(end))
        || (file.ends_with("manifest") && !file.contains('.'))
        || file.is_empty()
}

/// Returns whether a file that somebody has packed with others is meant as data.
pub fn is_data_in_an_archive(path: &str) -> bool {
    let file = path.rsplit('/').next().unwrap_or_default().to_lowercase();
    let is_a_note = ["readme", "license", "licence"].iter().any(|start| file.starts_with(start))
        && Format::of_name(&file).is_none();
    let is_of_the_system =
        ["thumbs.db", "desktop.ini"].contains(&file.as_str()) || path.starts_with("META-INF/");
    !(is_a_note || is_of_the_system || is_temporary(path) || is_bookkeeping(path))
}

/// Fails if one of the files that are no `parts` shows that the parts alone would give the wrong rows.
pub fn check_left_out<'a>(
    all: impl Iterator<Item = &'a str>,
    mut parts: impl Iterator<Item = &'a str>,
) -> Result<(), Refusal> {
    let format = parts.find_map(Format::of_name);
    for path in all {
        let (folders, file) = path.rsplit_once('/').unwrap_or(("", path));
        if folders.split('/').any(|name| name == "_delta_log" || name == ".hoodie") {
            return Err(invalid_parts(format!(
                "{} shows that this is a Delta Lake or Hudi table, whose files include old rows; export \
                 the table as plain Parquet",
                quoted_path(path)
            )));
        }
        let is_like_a_part = format.is_some() && Format::of_name(file) == format;
        if is_like_a_part && file.starts_with('_') && !is_temporary(&format!("{folders}/a")) {
            return Err(invalid_parts(format!(
                "{} is named both as a part and as a hidden file; rename it, or take it out",
                quoted_path(path)
            )));
        }
    }
    Ok(())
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
