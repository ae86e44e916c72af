//! Reads the file that a command is given, and works out its size, hash and content type.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use forebay_core::{BODY_BYTES, Format, UPLOAD_BYTES};
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use sha2::{Digest, Sha256};
use tokio_util::io::ReaderStream;

use crate::args::{self, BodyArgs};

const BUFFER_BYTES: usize = 256 * 1024;

pub struct InputFile {
    pub size: u64,
    pub content_type: String,
    content: FileContent,
}

enum FileContent {
    /// The file is small, or comes from a pipe, which cannot be read twice.
    InMemory(Bytes),
    OnDisk(PathBuf),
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
        let (content, size) =
            read(path).with_context(|| format!("cannot read {}", path.display()))?;
        if size > UPLOAD_BYTES {
            bail!("{} is past the limit of {UPLOAD_BYTES} bytes; split it", path.display());
        }

        let format = match format {
            None => Format::of_name(&path.to_string_lossy()),
            Some(args::FormatArg::Json) => Some(Format::Json),
            Some(args::FormatArg::Jsonl) => Some(Format::Jsonl),
            Some(args::FormatArg::Csv) => Some(Format::Csv),
            Some(args::FormatArg::Xlsx) => Some(Format::Xlsx),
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
        Ok(Self { size, content_type, content })
    }

    /// Returns the whole body, or `None` if it is too large to post.
    pub fn postable(&self) -> Option<&Bytes> {
        match &self.content {
            FileContent::InMemory(bytes) if self.size <= BODY_BYTES => Some(bytes),
            _ => None,
        }
    }

    pub fn whole(&self) -> std::io::Result<Bytes> {
        match &self.content {
            FileContent::InMemory(bytes) => Ok(bytes.clone()),
            FileContent::OnDisk(path) => std::fs::read(path).map(Into::into),
        }
    }

    /// Streams the body from its start, and advances `bar` as it is read.
    pub fn pieces(&self, bar: ProgressBar) -> stream::BoxStream<'static, std::io::Result<Bytes>> {
        let pieces = match &self.content {
            FileContent::InMemory(bytes) => {
                ReaderStream::with_capacity(std::io::Cursor::new(bytes.clone()), BUFFER_BYTES)
                    .boxed()
            }
            FileContent::OnDisk(path) => {
                let file = stream::once(tokio::fs::File::open(path.clone()));
                file.map_ok(|file| ReaderStream::with_capacity(file, BUFFER_BYTES))
                    .try_flatten()
                    .boxed()
            }
        };
        bar.reset();
        pieces.inspect_ok(move |piece| bar.inc(piece.len() as u64)).boxed()
    }

    pub async fn sha256(&self, bar: ProgressBar) -> Result<String> {
        let hasher = self
            .pieces(bar)
            .try_fold(Sha256::new(), async |hasher, piece| Ok(hasher.chain_update(piece)));
        Ok(hex::encode(hasher.await?.finalize()))
    }
}

fn read(path: &Path) -> std::io::Result<(FileContent, u64)> {
    let reader: Box<dyn Read> = if path == "-" {
        Box::new(std::io::stdin())
    } else {
        let file = std::fs::File::open(path)?;
        let size = file.metadata()?.len();
        if size > BODY_BYTES {
            return Ok((FileContent::OnDisk(path.into()), size));
        }
        Box::new(file)
    };
    let mut bytes = Vec::new();
    let size = reader.take(UPLOAD_BYTES + 1).read_to_end(&mut bytes)?;
    Ok((FileContent::InMemory(bytes.into()), size as u64))
}
