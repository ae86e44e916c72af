//! Inflates and decodes a body that arrives in pieces, and presents it as a sliding window of text.

use std::{
    collections::VecDeque,
    io::{self, BufRead, Read},
};

use bytes::{Buf, Bytes};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use flate2::bufread::MultiGzDecoder;
use serde::{Deserialize, Serialize};

use super::{
    Manifest,
    format::encoding_named,
    sniff::{self, is_gzip},
};
use crate::model::{
    codes::RequestCode,
    errors::Refusal,
    limits::{INFLATED_BODY_BYTES, UPLOAD_BYTES},
    remedy::Remedy,
};

/// The least number of bytes that one call of `grow` tries to read.
const STEP_BYTES: usize = 64 * 1024;

/// The part of a body's text that has been decoded and not yet discarded.
pub struct TextWindow {
    source: TextSource,
    decoder: Decoder,
    window: String,
    /// The number of bytes of `window` that the parser has consumed.
    position: usize,
    /// The line breaks before `position`.
    lines: Lines,
    /// The window's offset in the stored body. This is `None` unless the body is plain UTF-8.
    window_offset: Option<u64>,
    size: u64,
    inflated_bytes: u64,
    max_inflated_bytes: u64,
    ended: bool,
    /// The start of the body is checked for binary content even if it decodes. Most bytes are valid
    /// in some charset, so a binary file does not always fail to decode.
    looks_for_binary: bool,
}

/// Counts line breaks as editors do: a line feed, a carriage return, or the two together.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lines {
    pub breaks: u32,
    /// The last byte was a carriage return, so a line feed next is part of the same break.
    pub is_after_return: bool,
    /// Some text has come since the last line break.
    pub is_in_line: bool,
}

impl Lines {
    fn pass(&mut self, text: &str) {
        let bytes = text.as_bytes();
        if let Some(last) = bytes.last() {
            self.is_in_line = !matches!(last, b'\n' | b'\r');
        }
        for at in memchr::memchr2_iter(b'\n', b'\r', bytes) {
            let is_after_return =
                at.checked_sub(1).map_or(self.is_after_return, |before| bytes[before] == b'\r');
            if bytes[at] == b'\r' || !is_after_return {
                self.breaks += 1;
            }
        }
        self.is_after_return = bytes.last().map_or(self.is_after_return, |last| *last == b'\r');
    }
}

enum TextSource {
    Plain(Pieces),
    Gzip(Box<MultiGzDecoder<Pieces>>),
}

impl TextWindow {
    /// Starts decoding a body of `size` bytes. A byte-order mark overrides the manifest's charset.
    pub fn new(
        manifest: &Manifest,
        first: Bytes,
        size: u64,
        max_inflated_bytes: u64,
    ) -> Result<Self, Refusal> {
        let encoding = manifest.charset.as_deref().map_or(Ok(UTF_8), encoding_named)?;
        let gzip = is_gzip(&first);
        let window_offset = match Encoding::for_bom(&first).unwrap_or((encoding, 0)) {
            (encoding, mark_bytes) if encoding == UTF_8 && !gzip => Some(mark_bytes as u64),
            _ => None,
        };
        let mut pieces = Pieces { queue: VecDeque::new(), bytes_to_come: size };
        pieces.push(first);
        Ok(Self {
            source: if gzip {
                TextSource::Gzip(Box::new(MultiGzDecoder::new(pieces)))
            } else {
                TextSource::Plain(pieces)
            },
            decoder: encoding.new_decoder(),
            window: String::new(),
            position: 0,
            lines: Lines::default(),
            window_offset,
            size,
            inflated_bytes: 0,
            max_inflated_bytes,
            ended: false,
            looks_for_binary: manifest.parser_version() >= 2,
        })
    }

    pub fn feed(&mut self, piece: Bytes) {
        match &mut self.source {
            TextSource::Plain(pieces) => pieces.push(piece),
            TextSource::Gzip(decoder) => decoder.get_mut().push(piece),
        }
    }

    /// Returns the offset of `rest` in the stored body, or `None` unless the body is plain UTF-8.
    pub fn offset(&self) -> Option<u64> {
        Some(self.window_offset? + self.position as u64)
    }

    /// Discards the buffered text, and continues from `offset`, which has `lines` before it.
    pub fn jump_to(&mut self, offset: u64, lines: Lines) {
        let bytes_to_come = self.size.saturating_sub(offset);
        self.source = TextSource::Plain(Pieces { queue: VecDeque::new(), bytes_to_come });
        self.decoder = UTF_8.new_decoder_without_bom_handling();
        self.window = String::new();
        self.position = 0;
        self.ended = false;
        self.window_offset = Some(offset);
        self.inflated_bytes = offset;
        self.lines = lines;
    }

    /// Returns the decoded text that the parser has not consumed.
    pub fn rest(&self) -> &str {
        &self.window[self.position..]
    }

    /// Returns whether `rest` is all that is left of the body.
    pub fn ended(&self) -> bool {
        self.ended
    }

    pub fn consume(&mut self, bytes: usize) {
        self.lines.pass(&self.window[self.position..self.position + bytes]);
        self.position += bytes;
    }

    pub fn inflated_bytes(&self) -> u64 {
        self.inflated_bytes
    }

    pub fn lines(&self) -> Lines {
        self.lines
    }

    /// Returns the line on which `rest` starts, counted from 1.
    pub fn line(&self) -> usize {
        self.lines.breaks as usize + 1
    }

    /// Returns the line on which `text` ends. `text` must be a prefix of `rest`.
    fn line_after(&self, text: &str) -> usize {
        let mut lines = self.lines;
        lines.pass(text);
        lines.breaks as usize + 1
    }

    /// Extends `rest` or marks the end of the text, and returns the number of bytes read. Returns
    /// `None` if the next piece must be fed first.
    pub fn grow(&mut self) -> Result<Option<usize>, Refusal> {
        self.window_offset = self.offset();
        self.window.drain(..self.position);
        self.position = 0;

        // The parser scans a long record again after each call. Doubling the window keeps the total
        // work linear.
        let wanted = STEP_BYTES.max(self.window.len());
        let source: &mut dyn Read = match &mut self.source {
            TextSource::Plain(pieces) => pieces,
            TextSource::Gzip(decoder) => decoder,
        };
        let mut bytes = Vec::new();
        match source.take(wanted as u64).read_to_end(&mut bytes) {
            Ok(read) => self.ended = read < wanted,
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => {
                return Err(damaged_gzip(&error));
            }
            Err(_) if bytes.is_empty() => return Ok(None),
            Err(_) => {}
        }
        let is_start = self.inflated_bytes == 0;
        self.inflated_bytes += bytes.len() as u64;
        if self.inflated_bytes > self.max_inflated_bytes {
            return Err(inflates_past(self.max_inflated_bytes));
        }

        let capacity = self.decoder.max_utf8_buffer_length_without_replacement(bytes.len());
        self.window.reserve(capacity.unwrap_or_default());
        let (result, _) =
            self.decoder.decode_to_string_without_replacement(&bytes, &mut self.window, self.ended);
        let is_decoded = result == DecoderResult::InputEmpty;
        let is_binary = || {
            self.looks_for_binary
                && self.decoder.encoding().is_ascii_compatible()
                && sniff::is_binary(&bytes)
        };
        if is_start
            && (!is_decoded || is_binary())
            && let Some(refusal) = sniff::other_file(&bytes)
        {
            return Err(refusal);
        }
        if is_decoded {
            return Ok(Some(bytes.len()));
        }

        let remedy = Remedy::Charset { name: "windows-1252".into() };
        let message = format!(
            "line {} is not {} text; save the file as UTF-8, or name its charset, as in {}",
            self.line_after(&self.window),
            self.decoder.encoding().name(),
            remedy.in_http()
        );
        Err(RequestCode::InvalidEncoding.because(message).with_remedy(remedy))
    }
}

fn damaged_gzip(cause: &io::Error) -> Refusal {
    RequestCode::InvalidGzip.because(format!(
        "the gzip data cannot be inflated ({cause}); compress the file again and send its bytes \
         unchanged"
    ))
}

fn inflates_past(limit: u64) -> Refusal {
    let mut message = format!("the body inflates past the limit of {limit} bytes; split it");
    if limit < UPLOAD_BYTES {
        message += &format!(", or use /uploads, which takes {UPLOAD_BYTES} bytes");
    }
    RequestCode::InflatedTooLarge.because(message)
}

/// Refuses a gzip body that inflates past `limit`, without keeping any of the inflated data.
fn check_inflated_size(body: &[u8], limit: u64) -> Result<(), Refusal> {
    match io::copy(&mut MultiGzDecoder::new(body).take(limit + 1), &mut io::sink()) {
        Ok(inflated) if inflated > limit => Err(inflates_past(limit)),
        Ok(_) => Ok(()),
        Err(error) => Err(damaged_gzip(&error)),
    }
}

/// The pieces that have been fed and not yet read. If the queue is empty and more bytes are to
/// come, a read fails with `WouldBlock` instead of reporting the end.
struct Pieces {
    queue: VecDeque<Bytes>,
    bytes_to_come: u64,
}

impl Pieces {
    fn push(&mut self, piece: Bytes) {
        self.bytes_to_come = self.bytes_to_come.saturating_sub(piece.len() as u64);
        self.queue.push_back(piece);
    }
}

impl BufRead for Pieces {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.queue.retain(|piece| !piece.is_empty());
        match self.queue.front() {
            Some(piece) => Ok(piece),
            None if self.bytes_to_come == 0 => Ok(&[]),
            None => Err(io::ErrorKind::WouldBlock.into()),
        }
    }

    fn consume(&mut self, bytes: usize) {
        if let Some(piece) = self.queue.front_mut() {
            piece.advance(bytes);
        }
    }
}

impl Read for Pieces {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.fill_buf()?.read(buffer)?;
        self.consume(read);
        Ok(read)
    }
}

/// Inflates and decodes a whole body, which must not be a workbook.
pub fn whole_text(manifest: &Manifest, body: &Bytes, max_bytes: u64) -> Result<String, Refusal> {
    let mut text = TextWindow::new(manifest, body.clone(), body.len() as u64, max_bytes)?;
    while !text.ended() && text.grow()?.is_some() {}
    Ok(text.rest().into())
}

/// Refuses a posted gzip body that inflates past the limit, whatever it holds.
pub fn check_posted_size(body: &[u8]) -> Result<(), Refusal> {
    if is_gzip(body) { check_inflated_size(body, INFLATED_BODY_BYTES) } else { Ok(()) }
}
