//! Reads the file or the folder that a command is given, and works out its size, hash and content type.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    ops::Range,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use forebay_core::{BODY_BYTES, Body, Container, Format, UPLOAD_BYTES};
use indicatif::ProgressBar;
use sha2::{Digest, Sha256};

use crate::{
    args::{self, BodyArgs},
    input_folder::InputFolder,
    opened_file::Original,
};

/// A file, a folder of parts, or what has come through a pipe. Clones share their content.
#[derive(Clone)]
pub struct InputFile {
    pub content_type: String,
    /// The input is a folder or a ZIP archive.
    pub has_parts: bool,
    /// If neither a flag nor the name gives the format, this is what the file's start suggests.
    pub format: Format,
    size: u64,
    content: FileContent,
    /// This is `None` for a pipe.
    path: Option<PathBuf>,
    /// This is `None` for a pipe or a folder.
    original: Option<Original>,
    /// This bar shows how far into the file the latest read was.
    bar: ProgressBar,
}

#[derive(Clone)]
enum FileContent {
    InMemory(Bytes),
    /// This is the file itself, or a nameless copy of what a pipe has brought.
    OnDisk(Arc<Mutex<File>>),
    Folder(Arc<InputFolder>),
}

impl InputFile {
    pub fn open(args: &BodyArgs) -> Result<Self> {
        Self::of_file(&args.file, args.format, args.charset.as_deref())
    }

    pub fn of_file(
        path: &Path,
        format: Option<args::FormatArg>,
        charset: Option<&str>,
    ) -> Result<Self> {
        let (content, size, original) =
            open(path).with_context(|| format!("cannot read {}", path.display()))?;
        let folder = if let FileContent::Folder(folder) = &content { Some(folder) } else { None };
        if size > UPLOAD_BYTES && folder.is_none() {
            bail!("{} is past the limit of {UPLOAD_BYTES} bytes; split it", path.display());
        }

        let format = match format {
            None => folder.map_or_else(|| Format::of_name(&path.to_string_lossy()), |it| it.format),
            Some(args::FormatArg::Dynamodb) => Some(Format::DynamoDb),
            Some(args::FormatArg::Json) => Some(Format::Json),
            Some(args::FormatArg::Jsonl) => Some(Format::Jsonl),
            Some(args::FormatArg::Csv) => Some(Format::Csv),
            Some(args::FormatArg::Xlsx) => Some(Format::Xlsx),
            Some(args::FormatArg::Parquet) => Some(Format::Parquet),
        };

        // API Gateway passes JSON on as UTF-8 text, which would damage gzip and other charsets.
        let is_text = charset.is_none()
            && matches!(&content, FileContent::InMemory(bytes) if str::from_utf8(bytes).is_ok());
        let mut content_type = String::from(match format {
            Some(Format::Json) if is_text => "application/json",
            other => Format::media_type(other),
        });
        if let Some(charset) = charset {
            content_type += &format!("; charset={charset}");
        }
        let file = Self {
            path: match folder {
                Some(_) => Some(path.canonicalize()?),
                None => original.as_ref().map(|original| original.path.clone()),
            },
            has_parts: false,
            content_type,
            format: Format::Json,
            size,
            content,
            original,
            bar: ProgressBar::hidden(),
        };
        let start = file.piece_at(0)?;
        let has_parts = Container::of_signature(&start).is_some();
        let by_signature = Format::of_signature(&start).filter(|_| !has_parts);
        let format = by_signature.or(format).unwrap_or_else(|| Format::of_text(&start));
        Ok(Self { has_parts, format, ..file })
    }

    /// Returns the same file, with reads that move `bar`.
    pub fn shown_on(&self, bar: &ProgressBar) -> Self {
        Self { bar: bar.clone(), ..self.clone() }
    }

    /// Returns the whole body, or `None` if it is too large to post.
    pub fn postable(&self) -> Option<&Bytes> {
        match &self.content {
            FileContent::InMemory(bytes) => Some(bytes),
            FileContent::OnDisk(_) | FileContent::Folder(_) => None,
        }
    }

    /// Returns the file's path, or `None` for a pipe.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    pub fn pieces(self) -> impl Iterator<Item = io::Result<Bytes>> + Send {
        let mut offset = 0;
        std::iter::from_fn(move || {
            let piece = (offset < self.size).then(|| self.piece_at(offset))?;
            offset = piece.as_ref().map_or(self.size, |piece| offset + piece.len() as u64);
            Some(piece)
        })
    }

    pub fn sha256(&self) -> io::Result<String> {
        let mut hasher = Sha256::new();
        for piece in self.clone().pieces() {
            hasher.update(piece?);
        }
        Ok(hex::encode(hasher.finalize()))
    }

    /// Fails if the input has changed since it was opened.
    pub fn check_unchanged(&self) -> io::Result<()> {
        match &self.content {
            FileContent::Folder(folder) => folder.check_unchanged(),
            _ => self.original.as_ref().map_or(Ok(()), Original::check_unchanged),
        }
    }
}

impl Body for InputFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        self.bar.set_position(range.end);
        let file = match &self.content {
            FileContent::InMemory(bytes) => return bytes.read(range),
            FileContent::Folder(folder) => return folder.read(range),
            FileContent::OnDisk(file) => file,
        };

        let mut bytes = vec![0; (range.end - range.start) as usize];
        let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
        let read =
            file.seek(SeekFrom::Start(range.start)).and_then(|_| file.read_exact(&mut bytes));
        // The check comes after the read, so that no changed byte is ever returned.
        self.check_unchanged().and(read)?;
        Ok(bytes.into())
    }
}

fn open(path: &Path) -> Result<(FileContent, u64, Option<Original>)> {
    if path.is_dir() {
        let folder = InputFolder::open(path)?;
        let size = folder.size();
        return Ok((FileContent::Folder(folder.into()), size, None));
    }
    let mut original = None;
    let mut reader: Box<dyn Read> = if path == "-" {
        Box::new(io::stdin())
    } else {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_file() {
            original = Some(Original::of(path, &metadata)?);
        }
        if metadata.len() > BODY_BYTES {
            return Ok((FileContent::OnDisk(Arc::new(file.into())), metadata.len(), original));
        }
        Box::new(file)
    };

    let mut start = Vec::new();
    let size = reader.by_ref().take(BODY_BYTES + 1).read_to_end(&mut start)? as u64;
    if size <= BODY_BYTES {
        return Ok((FileContent::InMemory(start.into()), size, original));
    }

    // A pipe cannot be read twice.
    let mut copy = tempfile::tempfile()?;
    copy.write_all(&start)?;
    let size = size + io::copy(&mut reader.take(UPLOAD_BYTES), &mut copy)?;
    Ok((FileContent::OnDisk(Arc::new(copy.into())), size, original))
}
