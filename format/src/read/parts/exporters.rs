//! Decides which files of a folder are the parts of an export. No I/O happens here.
//!
//! A manifest only chooses among the files that the caller has listed, so it cannot point at anything
//! else.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use bytes::Bytes;
use serde::Deserialize;

use super::{ListedPart, PartList, entry::RowCount, names};
use crate::{
    model::{
        errors::Refusal,
        limits::PART_NAME_BYTES,
        quoting::{quoted, quoted_path},
    },
    read::{Format, refusals::invalid_parts},
};

const DYNAMODB_SUMMARY: &str = "manifest-summary.json";
const DYNAMODB_FILES: &str = "manifest-files.json";
const REDSHIFT_SUFFIX: &str = "manifest";

/// The file that says that an export is complete. That file is called its marker.
#[derive(Debug, Clone, PartialEq)]
pub enum Completion {
    /// The marker has this name, and every data file in its folder is a part.
    Marker(String),
    RedshiftManifest,
    DynamoDbManifest,
    /// A user has named the folder, so every data file in it is a part.
    Unmarked,
}

/// A file's path, with `/` between its folders, and its size.
#[derive(Clone, Copy)]
pub struct FolderFile<'a> {
    pub path: &'a str,
    pub bytes: u64,
}

/// What a manifest says about one part.
struct Stated {
    location: String,
    bytes: Option<u64>,
    rows: Option<RowCount>,
}

/// Splits a path into its folder, with the last slash, and its file's name.
fn split(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

impl Completion {
    pub fn is_marker(&self, path: &str) -> bool {
        let (folder, file) = split(path);
        let has_its_name = match self {
            Self::Marker(name) => file == name,
            Self::Unmarked => false,
            Self::RedshiftManifest => file.ends_with(REDSHIFT_SUFFIX),
            Self::DynamoDbManifest => file == DYNAMODB_SUMMARY,
        };
        has_its_name && !names::is_temporary(folder)
    }

    /// Returns the format that the exporter always writes, if there is one.
    pub fn format(&self) -> Option<Format> {
        (*self == Self::DynamoDbManifest).then_some(Format::DynamoDb)
    }

    /// Returns the start that the marker's path shares with the export's other files.
    pub fn export_of<'a>(&self, marker: &'a str) -> &'a str {
        match self {
            Self::RedshiftManifest => marker.strip_suffix(REDSHIFT_SUFFIX).unwrap_or(marker),
            _ => split(marker).0,
        }
    }

    /// Returns the starts of the paths at which the export can have files.
    pub fn prefixes(&self, marker: &str) -> Vec<String> {
        let export = self.export_of(marker);
        // Incremental exports share one folder of data, which is beside their own.
        let shared = export.strip_suffix('/').filter(|_| *self == Self::DynamoDbManifest);
        let shared = shared.map(|own| format!("{}data/", split(own).0));
        [export.into()].into_iter().chain(shared.filter(|shared| shared != export)).collect()
    }

    /// Returns the paths of the files whose contents [`parts`](Self::parts) needs.
    pub fn manifests(&self, marker: &str) -> Vec<String> {
        match self {
            Self::Marker(_) | Self::Unmarked => Vec::new(),
            Self::RedshiftManifest => vec![marker.into()],
            Self::DynamoDbManifest => {
                vec![marker.into(), format!("{}{DYNAMODB_FILES}", split(marker).0)]
            }
        }
    }

    /// Returns whether the file is an exporter's own note about its parts.
    pub fn is_bookkeeping(path: &str) -> bool {
        names::is_bookkeeping(path)
    }

    /// Returns whether the file is such a note of the export that has this marker and these parts.
    pub fn is_note_of(&self, marker: &str, path: &str, parts: &HashSet<&str>) -> bool {
        let (folder, file) = split(path);
        let checked = file.strip_prefix('.').and_then(|name| name.strip_suffix(".crc"));
        let is_beside_the_marker = folder == split(marker).0 && *self != Self::RedshiftManifest;
        checked.is_some_and(|name| parts.contains(format!("{folder}{name}").as_str()))
            || (is_beside_the_marker && names::is_bookkeeping(path) && path != marker)
    }

    /// Returns the export's parts, in the order of their names. `files` are those under the
    /// [prefixes](Self::prefixes), and `manifests` has each of the [manifests](Self::manifests) that exists.
    pub fn parts(
        &self,
        marker: &str,
        files: &[FolderFile<'_>],
        manifests: &BTreeMap<String, Bytes>,
    ) -> Result<PartList, Refusal> {
        let export = self.export_of(marker);
        let read = |path: &str| manifests.get(path).ok_or_else(|| missing(path));
        let mut is_incremental = false;
        let mut parts = match self {
            Self::Marker(_) | Self::Unmarked => {
                let parts = self.all_data(export, files);
                let others = files.iter().map(|file| file.path).filter(|path| *path != marker);
                names::check_left_out(others, parts.iter().map(|part| part.name.as_str()))?;
                parts
            }
            Self::RedshiftManifest => {
                let stated = redshift(read(marker)?).map_err(|cause| unreadable(marker, cause))?;
                let is_own = |path: &str| path.strip_prefix(export).is_some_and(is_redshift_part);
                self.find_stated(marker, &stated, files, is_own)?
            }
            Self::DynamoDbManifest => {
                let list = read(&format!("{export}{DYNAMODB_FILES}"))?;
                let stated;
                (stated, is_incremental) =
                    dynamodb(read(marker)?, list).map_err(|cause| unreadable(marker, cause))?;
                let own = format!("{export}data/");
                self.find_stated(marker, &stated, files, |path| path.starts_with(&own))?
            }
        };
        // A manifest may list no part. A bare marker has more likely come before its parts.
        if parts.is_empty() && matches!(self, Self::Marker(_)) {
            return Err(invalid_parts(format!(
                "the folder of {} has no data file; put the parts there, and then that marker again",
                quoted_path(marker)
            )));
        }
        parts.sort_by(|a, b| names::natural_order(&a.name, &b.name));
        Ok(PartList { parts, is_incremental })
    }

    /// Returns the data files, apart from those in a subfolder that has a marker of its own.
    fn all_data(&self, export: &str, files: &[FolderFile<'_>]) -> Vec<ListedPart> {
        let markers = files.iter().filter(|file| self.is_marker(file.path));
        let others = markers.map(|file| split(file.path).0).filter(|folder| *folder != export);
        let others = BTreeSet::from_iter(others);
        let is_part = |FolderFile { path, .. }: &&FolderFile<'_>| {
            let mut folders = path.match_indices('/').map(|(slash, _)| &path[..=slash]);
            names::is_data(path)
                && !self.is_marker(path)
                && !folders.any(|folder| others.contains(folder))
        };
        files.iter().filter(is_part).map(|file| ListedPart::of(*file, None)).collect()
    }

    /// Finds each stated part among the files. A file that `is_own`, and is not stated, is an error.
    fn find_stated(
        &self,
        marker: &str,
        stated: &[Stated],
        files: &[FolderFile<'_>],
        is_own: impl Fn(&str) -> bool,
    ) -> Result<Vec<ListedPart>, Refusal> {
        let mut unclaimed = BTreeMap::from_iter(files.iter().map(|file| (file.path, *file)));
        let (folder, prefixes) = (split(marker).0, self.prefixes(marker));
        let mut parts = Vec::new();
        for Stated { location, bytes, rows } in stated {
            // The export may have been copied from another bucket, so only the end of its path counts.
            let location = &location
                [location.ceil_char_boundary(location.len().saturating_sub(PART_NAME_BYTES))..];
            let ends = location.match_indices('/').map(|(slash, _)| &location[slash + 1..]);
            let in_folder = [location].into_iter().chain(ends).map(|end| [folder, end]);
            let shared = prefixes[1..].iter().map(|shared| [shared, split(location).1]);
            let mut paths = in_folder.chain(shared).map(|path| path.concat());
            let file = paths.find_map(|path| unclaimed.remove(path.as_str()));
            let file = file.ok_or_else(|| missing(location))?;
            if let Some(bytes) = bytes.filter(|bytes| *bytes != file.bytes) {
                return Err(invalid_parts(format!(
                    "the part {} has {} bytes, and the manifest says {bytes}; export again",
                    quoted_path(file.path),
                    file.bytes
                )));
            }
            parts.push(ListedPart::of(file, *rows));
        }
        let mut extra = unclaimed.into_keys();
        match extra.find(|path| is_own(path) && names::is_data(path)) {
            None => Ok(parts),
            Some(path) => Err(invalid_parts(format!(
                "the manifest does not list {}; delete that file if an earlier export has left it, \
                 and otherwise export again",
                quoted_path(path)
            ))),
        }
    }
}

impl ListedPart {
    fn of(file: FolderFile<'_>, rows: Option<RowCount>) -> Self {
        Self { name: file.path.into(), bytes: file.bytes, rows, object: None }
    }
}

/// Returns whether this is what Redshift appends to a prefix, such as `day=1/0000_part_00`.
fn is_redshift_part(appended: &str) -> bool {
    let (folders, file) = split(appended);
    let slice = file.split_once("_part_").map(|(slice, _)| slice);
    slice.is_some_and(|slice| slice.len() == 4 && slice.bytes().all(|byte| byte.is_ascii_digit()))
        && folders.split_terminator('/').all(|folder| folder.contains('='))
}

fn redshift(manifest: &[u8]) -> Result<Vec<Stated>, String> {
    #[derive(Deserialize)]
    struct Manifest {
        entries: Vec<Entry>,
    }
    #[derive(Deserialize)]
    struct Entry {
        url: String,
        #[serde(default)]
        meta: Meta,
    }
    #[derive(Default, Deserialize)]
    struct Meta {
        content_length: Option<u64>,
        record_count: Option<u64>,
    }

    let Manifest { entries } = serde_json::from_slice(manifest).map_err(not_its_json)?;
    let stated = entries.into_iter().map(|Entry { url, meta }| Stated {
        location: url,
        bytes: meta.content_length,
        rows: meta.record_count.map(RowCount::WithHeader),
    });
    Ok(stated.collect())
}

/// Returns the stated parts, and whether the export is incremental.
fn dynamodb(summary: &[u8], files: &[u8]) -> Result<(Vec<Stated>, bool), String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Summary {
        item_count: Option<u64>,
        output_format: Option<String>,
        export_type: Option<String>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct File {
        item_count: u32,
        data_file_s3_key: String,
    }

    let Summary { item_count, output_format, export_type } =
        serde_json::from_slice(summary).map_err(not_its_json)?;
    if let Some(format) = output_format.filter(|format| format != "DYNAMODB_JSON") {
        return Err(format!("its format is {}, and not DYNAMODB_JSON", quoted(&format)));
    }
    let files = serde_json::Deserializer::from_slice(files).into_iter::<File>();
    let files = files.collect::<Result<Vec<_>, _>>().map_err(not_its_json)?;
    let sum: u64 = files.iter().map(|file| u64::from(file.item_count)).sum();
    if let Some(count) = item_count.filter(|count| *count != sum) {
        return Err(format!("it counts {count} items, and {DYNAMODB_FILES} counts {sum}"));
    }
    let stated = files.into_iter().map(|file| Stated {
        location: file.data_file_s3_key,
        bytes: None,
        rows: Some(RowCount::Rows(file.item_count.into())),
    });
    Ok((stated.collect(), export_type.as_deref() == Some("INCREMENTAL_EXPORT")))
}

/// The parser's own message is left out, because it can quote any amount of the file.
fn not_its_json(error: serde_json::Error) -> String {
    format!("line {} is not what that exporter writes", error.line())
}

fn unreadable(manifest: &str, cause: String) -> Refusal {
    invalid_parts(format!(
        "the manifest {} cannot be used: {cause}; export again",
        quoted_path(manifest)
    ))
}

fn missing(location: &str) -> Refusal {
    invalid_parts(format!(
        "the export needs {}, which is not in its folder; put it there and then the manifest again, \
         which makes this the newest export",
        quoted_path(location)
    ))
}
