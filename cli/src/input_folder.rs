//! Presents a folder of parts as one body, without copying its files.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use forebay_core::{Completion, FolderFile, Format, RefusedBody};
use walkdir::WalkDir;

use crate::opened_file::Original;

pub struct InputFolder {
    /// This is the format that the folder's exporter always writes, if there is one.
    pub format: Option<Format>,
    list: Bytes,
    /// Each part has its place in the body, which starts with the list.
    parts: Vec<(Range<u64>, Original)>,
}

/// The files of a folder, by their paths below `root`.
struct Listing {
    root: PathBuf,
    files: BTreeMap<String, Original>,
}

impl InputFolder {
    pub fn open(folder: &Path) -> Result<Self> {
        let folder = folder.canonicalize()?;
        let mut listing = Listing::of(&folder, &[String::new()])?;
        let (completion, mut marker) = listing.completion()?;
        // An incremental export has its data beside its own folder.
        if completion == Completion::DynamoDbManifest
            && !listing.files.keys().any(|path| path.contains("data/"))
            && let Some((parent, name)) = folder.parent().zip(folder.file_name())
        {
            marker = format!("{}/{marker}", name.to_string_lossy());
            listing = Listing::of(parent, &completion.prefixes(&marker))?;
        }

        let mut manifests = BTreeMap::new();
        for path in completion.manifests(&marker) {
            if listing.files.contains_key(&path) {
                manifests.insert(path.clone(), fs::read(listing.root.join(path))?.into());
            }
        }
        let files = listing.files.iter().map(|(path, file)| FolderFile { path, bytes: file.size });
        let parts = completion.parts(&marker, &Vec::from_iter(files), &manifests);
        let parts = parts.map_err(RefusedBody)?;
        if parts.parts.is_empty() && manifests.is_empty() {
            bail!("it has no data file; give the folder that has the parts");
        }
        let list = parts.to_bytes().map_err(RefusedBody)?;
        let placed = parts.ranges(list.len() as u64);
        let parts =
            placed.map(|(part, place)| (place, listing.files[&part.name].clone())).collect();
        Ok(Self { format: completion.format(), list, parts })
    }

    pub fn size(&self) -> u64 {
        self.parts.last().map_or(self.list.len() as u64, |(place, _)| place.end)
    }

    pub fn check_unchanged(&self) -> io::Result<()> {
        self.parts.iter().try_for_each(|(_, part)| part.check_unchanged())
    }

    pub fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        let of_list = [range.start, range.end].map(|at| self.list.len().min(at as usize));
        let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
        bytes.extend_from_slice(&self.list[of_list[0]..of_list[1]]);
        let first = self.parts.partition_point(|(place, _)| place.end <= range.start);
        for (place, part) in self.parts[first..].iter().take_while(|(at, _)| at.start < range.end) {
            let start = place.start.max(range.start);
            let read = File::open(&part.path).and_then(|mut file| {
                file.seek(SeekFrom::Start(start - place.start))?;
                file.take(place.end.min(range.end) - start).read_to_end(&mut bytes)
            });
            // The check comes after the read, so that no changed byte is ever returned.
            part.check_unchanged().and(read)?;
        }
        Ok(bytes.into())
    }
}

impl Listing {
    /// Lists the files in those subfolders of `root` that exist.
    fn of(root: &Path, subfolders: &[String]) -> Result<Self> {
        let mut files = BTreeMap::new();
        let folders =
            subfolders.iter().map(|name| root.join(name)).filter(|folder| folder.exists());
        for entry in folders.flat_map(|folder| WalkDir::new(folder).follow_links(true)) {
            let entry = entry?;
            if entry.file_type().is_file() {
                let names = entry.path().strip_prefix(root)?.iter().map(|name| name.to_str());
                let names = names.collect::<Option<Vec<_>>>().with_context(|| {
                    format!("the name of {} is not UTF-8; rename it", entry.path().display())
                })?;
                files.insert(
                    names.join("/"),
                    Original::of(entry.path(), &fs::metadata(entry.path())?)?,
                );
            }
        }
        Ok(Self { root: root.into(), files })
    }

    /// Returns the exporter's manifest, if the folder has one. Without one, the user has said that the
    /// folder is complete by naming it, unless an exporter's own files say otherwise.
    fn completion(&self) -> Result<(Completion, String)> {
        let with_manifests = [Completion::DynamoDbManifest, Completion::RedshiftManifest];
        let manifests = with_manifests.iter().flat_map(|completion| {
            let is_manifest =
                |path: &&String| completion.is_marker(path) && Completion::is_bookkeeping(path);
            self.files
                .keys()
                .filter(is_manifest)
                .map(move |path| (completion.clone(), path.clone()))
        });
        let is_unfinished =
            |path: &&String| path.split('/').any(|name| ["_temporary", "_started"].contains(&name));
        match (Vec::from_iter(manifests).as_slice(), self.files.keys().find(is_unfinished)) {
            ([only], _) => Ok(only.clone()),
            ([(_, first), (_, second), ..], _) => {
                bail!("it has several exports, such as {first:?} and {second:?}; give one's folder")
            }
            ([], Some(path)) => {
                bail!("{path:?} shows that the export is not complete; wait for it")
            }
            ([], None) => Ok((Completion::Unmarked, String::new())),
        }
    }
}
