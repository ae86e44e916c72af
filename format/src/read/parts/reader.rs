//! Goes through a body's parts, one after another.

use bytes::Bytes;

use super::{
    entry::{Part, too_large},
    list,
    part::OpenPart,
    zip,
};
use crate::{
    model::{
        codes::RequestCode,
        errors::Refusal,
        limits::{INFLATED_PARTS_BYTES, PARTS_INFLATION, ROWS_OF_PARTS},
        quoting::quoted_path,
    },
    read::{
        Container, Manifest,
        agreement::FinishedParts,
        parser::{Parsed, SeekingParser, YIELD_BYTES},
        ranges::RangeBuffer,
        refusals::invalid_parts,
    },
};

pub struct PartsReader {
    manifest: Manifest,
    max_part_bytes: u64,
    input: RangeBuffer,
    /// This is `None` until the body's list or directory has been read.
    parts: Option<Vec<Part>>,
    finished: FinishedParts,
    open: Option<OpenPart>,
}

impl PartsReader {
    pub fn open(
        manifest: &Manifest,
        first: Bytes,
        size: u64,
        max_part_bytes: u64,
    ) -> Box<dyn SeekingParser> {
        Box::new(Self {
            manifest: manifest.clone(),
            max_part_bytes,
            input: RangeBuffer::new(first, size),
            parts: None,
            finished: FinishedParts::default(),
            open: None,
        })
    }

    /// Returns `None` if more bytes must be fed first.
    fn find_parts(&mut self) -> Result<Option<Vec<Part>>, Refusal> {
        let found = match self.manifest.container {
            Some(Container::Zip) => zip::parts(&mut self.input)?,
            _ => list::parts(&mut self.input, &mut self.finished.summary)?,
        };
        let Some(parts) = found else { return Ok(None) };
        if let Some(part) = parts.iter().find(|part| part.size > self.max_part_bytes) {
            return Err(RequestCode::InflatedTooLarge.because(too_large(&part.name)));
        }
        self.check_inflated(parts.iter().map(|part| part.size).sum())?;
        Ok(Some(parts))
    }

    /// The limit grows with the body's size, so that a small body cannot cause hours of work.
    fn check_inflated(&self, bytes: u64) -> Result<(), Refusal> {
        let by_size = self.input.size().saturating_mul(PARTS_INFLATION);
        let limit =
            by_size.clamp(self.max_part_bytes, INFLATED_PARTS_BYTES.max(self.max_part_bytes));
        if bytes <= limit {
            return Ok(());
        }
        Err(RequestCode::InflatedTooLarge.because(format!(
            "the parts inflate past the limit of {limit} bytes; send them as several requests"
        )))
    }

    fn finish_part(&mut self) -> Result<(), Refusal> {
        let Some(open) = self.open.take() else { return Ok(()) };
        let FinishedParts { count, inflated_bytes, summary, .. } = &mut self.finished;

        *count += 1;
        *inflated_bytes += open.inflated_bytes();
        let name = open.name();
        let of_part = open.summary();
        if of_part.is_error_file {
            return Err(invalid_parts(format!(
                "{} is an error file; send it by itself, and not in an archive or a folder",
                quoted_path(&name)
            )));
        }
        summary.add_part(name, of_part);
        self.check_inflated(self.finished.inflated_bytes)
    }
}

impl SeekingParser for PartsReader {
    fn feed(&mut self, piece: Bytes) {
        self.input.feed(piece);
    }

    fn take_seek(&mut self) -> Option<u64> {
        self.input.take_seek()
    }

    fn next(&mut self, _row: u32, build: bool) -> Result<Parsed, Refusal> {
        if let Some(open) = &mut self.open {
            let parsed = open.next(&mut self.finished.agreement, build);
            match parsed.map_err(|refusal| in_part(&open.name(), refusal))? {
                Parsed::End => self.finish_part()?,
                _ if self.finished.summary.total + open.rows() > ROWS_OF_PARTS => {
                    return Err(RequestCode::BodyTooLarge.because(format!(
                        "the parts have over {ROWS_OF_PARTS} rows; send them as several requests"
                    )));
                }
                _ if open.added_bytes() > self.max_part_bytes => {
                    return Err(RequestCode::InflatedTooLarge.because(too_large(&open.name())));
                }
                other => return Ok(other),
            }
        }
        let has_ended = self.parts.as_ref().is_some_and(|all| self.finished.count >= all.len());
        Ok(if has_ended { Parsed::End } else { Parsed::NeedText })
    }

    fn read_more(&mut self) -> Result<Option<usize>, Refusal> {
        let Some(parts) = &self.parts else {
            self.parts = self.find_parts()?;
            return Ok(self.parts.is_some().then_some(YIELD_BYTES));
        };
        let open = self.open.get_or_insert_with(|| {
            OpenPart::new(parts[self.finished.count].clone(), &self.manifest, self.max_part_bytes)
        });
        open.read_more(&mut self.input).map_err(|refusal| in_part(&open.name(), refusal))
    }

    fn inflated_bytes(&self) -> u64 {
        self.finished.inflated_bytes
    }

    fn finished_parts(&self) -> Option<&FinishedParts> {
        Some(&self.finished)
    }

    fn continue_after(&mut self, finished: FinishedParts) {
        (self.finished, self.open) = (finished, None);
    }
}

fn in_part(name: &str, refusal: Refusal) -> Refusal {
    Refusal { message: format!("in {}, {}", quoted_path(name), refusal.message), ..refusal }
}
