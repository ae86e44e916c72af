//! The refusals of a Parquet file, and the checks of its two ends, which need no decoder.

use std::{fmt::Display, ops::Range};

use parquet::{basic::Compression, errors::ParquetError, file::metadata::ColumnChunkMetaData};

use crate::{
    model::{
        codes::RequestCode,
        errors::{Refusal, RefusedBody},
        quoting::quoted,
    },
    read::{refusals::empty, sniff},
};

/// A file ends with the length of its footer and with these four bytes, which also start it.
const MAGIC: &[u8] = b"PAR1";
pub const TAIL_BYTES: u64 = 8;

/// Checks as much of a whole file as is possible without reading its footer.
pub fn check_ends(file: &[u8]) -> Result<(), Refusal> {
    check_start(file, file.len() as u64)?;
    footer_range(&file[file.len() - TAIL_BYTES as usize..], file.len() as u64).map(drop)
}

pub fn check_start(first: &[u8], size: u64) -> Result<(), Refusal> {
    match first {
        [] => Err(empty()),
        [b'P', b'A', b'R', b'E', ..] => Err(encrypted()),
        _ if sniff::is_gzip(first) => {
            Err(invalid("the file is gzip; unpack it, because Parquet has its own compression"))
        }
        _ if !first.starts_with(MAGIC) => Err(invalid(
            "the file is not Parquet, whatever its name or type says; export it again, or name its real format",
        )),
        _ if size < MAGIC.len() as u64 + TAIL_BYTES => Err(cut_off()),
        _ => Ok(()),
    }
}

/// Returns where the footer is, given the file's last eight bytes.
pub fn footer_range(tail: &[u8], size: u64) -> Result<Range<u64>, Refusal> {
    let (length, _) =
        tail.split_first_chunk().filter(|(_, magic)| *magic == MAGIC).ok_or_else(cut_off)?;
    let end = size - TAIL_BYTES;
    let start = end.checked_sub(u32::from_le_bytes(*length).into());
    Ok(start.ok_or_else(|| damaged("its footer is longer than the file"))?..end)
}

pub fn check_column(column: &ColumnChunkMetaData) -> Result<(), Refusal> {
    let name = || quoted(&column.column_path().string());
    match column.compression() {
        _ if column.file_path().is_some_and(|path| !path.is_empty()) => Err(invalid(format!(
            "the column {} is in another file; send the files that hold the data",
            name()
        ))),
        Compression::LZO | Compression::BROTLI(_) => Err(invalid(format!(
            "the column {} is compressed with LZO or Brotli; use Snappy, Zstandard, gzip or LZ4",
            name()
        ))),
        _ => Ok(()),
    }
}

/// Returns the refusal for an error of the decoder, which may carry one of Forebay's own.
pub fn in_column(name: &str, error: ParquetError) -> Refusal {
    let detail = quoted(&error.to_string());
    if let ParquetError::External(cause) = error
        && let Ok(own) = cause.downcast::<RefusedBody>()
    {
        return own.0;
    }
    // Without the crate's feature for encryption, an encrypted column only looks damaged.
    damaged(format_args!(
        "the column {} cannot be decoded, or is encrypted ({detail})",
        quoted(name)
    ))
}

pub fn damaged(cause: impl Display) -> Refusal {
    invalid(format!("the Parquet file is damaged: {cause}; export it again"))
}

pub fn too_large(what: &str, limit: u64, remedy: &str) -> Refusal {
    RequestCode::InflatedTooLarge
        .because(format!("{what} of the Parquet file is past the limit of {limit} bytes; {remedy}"))
}

pub fn invalid(message: impl Into<String>) -> Refusal {
    RequestCode::InvalidParquet.because(message.into())
}

fn cut_off() -> Refusal {
    invalid(
        "the Parquet file is cut off, because it has no footer; send it whole, once its writer has closed it",
    )
}

fn encrypted() -> Refusal {
    invalid("the Parquet file is encrypted; export it without Parquet's own encryption")
}
