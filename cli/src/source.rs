//! The file to send: its size, its hash and its type.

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

use crate::args::{self, Body};

const PIECE_BYTES: usize = 256 * 1024;

pub struct Source {
    pub size: u64,
    pub content_type: String,
    content: Content,
}

enum Content {
    /// Small, or from a pipe, which cannot be read twice.
    InMemory(Bytes),
    OnDisk(PathBuf),
}

impl Source {
    pub fn open(args: &Body) -> Result<Self> {
        Self::of_file(&args.file, args.format, args.charset.as_deref())
    }

    pub fn of_file(
        path: &Path,
        format: Option<args::Format>,
        charset: Option<&str>,
    ) -> Result<Self> {
        let (content, size) =
            read(path).with_context(|| format!("cannot read {}", path.display()))?;
        if size > UPLOAD_BYTES {
            bail!("{} is past the limit of {UPLOAD_BYTES} bytes; split it", path.display());
        }
        let format = match format {
            None => Format::of_name(&path.to_string_lossy()),
            Some(args::Format::Json) => Some(Format::Json),
            Some(args::Format::Jsonl) => Some(Format::Jsonl),
            Some(args::Format::Csv) => Some(Format::Csv),
            Some(args::Format::Xlsx) => Some(Format::Xlsx),
        };
        // API Gateway passes JSON on as UTF-8 text, which would damage gzip and other charsets.
        let is_text = charset.is_none()
            && matches!(&content, Content::InMemory(bytes) if std::str::from_utf8(bytes).is_ok());
        let mut content_type = String::from(match format {
            Some(Format::Json) if is_text => "application/json",
            other => Format::media_type(other),
        });
        content_type.extend(charset.map(|charset| format!("; charset={charset}")));
        Ok(Self { size, content_type, content })
    }

    /// The whole body, if it is small enough to post.
    pub fn postable(&self) -> Option<&Bytes> {
        match &self.content {
            Content::InMemory(bytes) if self.size <= BODY_BYTES => Some(bytes),
            _ => None,
        }
    }

    pub fn whole(&self) -> std::io::Result<Bytes> {
        match &self.content {
            Content::InMemory(bytes) => Ok(bytes.clone()),
            Content::OnDisk(path) => std::fs::read(path).map(Into::into),
        }
    }

    /// The body from its start, moving `bar` as it is read.
    pub fn pieces(&self, bar: ProgressBar) -> stream::BoxStream<'static, std::io::Result<Bytes>> {
        let pieces = match &self.content {
            Content::InMemory(bytes) => {
                ReaderStream::with_capacity(std::io::Cursor::new(bytes.clone()), PIECE_BYTES)
                    .boxed()
            }
            Content::OnDisk(path) => {
                let file = stream::once(tokio::fs::File::open(path.clone()));
                file.map_ok(|file| ReaderStream::with_capacity(file, PIECE_BYTES))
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

fn read(path: &Path) -> std::io::Result<(Content, u64)> {
    let reader: Box<dyn Read> = if path == "-" {
        Box::new(std::io::stdin())
    } else {
        let file = std::fs::File::open(path)?;
        match file.metadata()?.len() {
            size if size > BODY_BYTES => return Ok((Content::OnDisk(path.into()), size)),
            _ => Box::new(file),
        }
    };
    let mut bytes = Vec::new();
    let size = reader.take(UPLOAD_BYTES + 1).read_to_end(&mut bytes)?;
    Ok((Content::InMemory(bytes.into()), size as u64))
}
