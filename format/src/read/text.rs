//! Turns a body that arrives in pieces into a moving window of text.

use std::{
    collections::VecDeque,
    io::{self, BufRead, Read},
};

use bytes::{Buf, Bytes};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use flate2::bufread::MultiGzDecoder;

use super::{Manifest, manifest::encoding_named, sniff};
use crate::model::{
    codes::{Refusal, RequestCode},
    limits::UPLOAD_BYTES,
    remedy::Remedy,
};

const STEP_BYTES: usize = 64 * 1024;

pub struct Text {
    source: Source,
    decoder: Decoder,
    window: String,
    position: usize,
    /// Those before `position`.
    lines: Lines,
    /// Where the window starts in the stored body, if that is plain UTF-8.
    window_offset: Option<u64>,
    size: u64,
    inflated_bytes: u64,
    max_inflated_bytes: u64,
    ended: bool,
    /// Most bytes are text in some charset, so another kind of file need not fail to decode.
    looks_for_binary: bool,
}

/// Counts line breaks as editors do: a line feed, a carriage return, or the two together.
#[derive(Debug, Clone, Copy, Default)]
pub struct Lines {
    pub breaks: u32,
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
            self.breaks += u32::from(bytes[at] == b'\r' || !is_after_return);
        }
        self.is_after_return = bytes.last().map_or(self.is_after_return, |last| *last == b'\r');
    }
}

enum Source {
    Plain(Pieces),
    Gzip(Box<MultiGzDecoder<Pieces>>),
}

pub fn is_gzip(body: &[u8]) -> bool {
    body.starts_with(&[0x1f, 0x8b])
}

impl Text {
    /// A byte-order mark overrides the manifest's charset.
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
                Source::Gzip(Box::new(MultiGzDecoder::new(pieces)))
            } else {
                Source::Plain(pieces)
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
            Source::Plain(pieces) => pieces.push(piece),
            Source::Gzip(decoder) => decoder.get_mut().push(piece),
        }
    }

    /// Where `rest` starts in the stored body.
    pub fn offset(&self) -> Option<u64> {
        Some(self.window_offset? + self.position as u64)
    }

    /// Forgets what it holds, and goes on from an `offset` that has these `lines` before it.
    pub fn jump_to(&mut self, offset: u64, lines: Lines) {
        let bytes_to_come = self.size.saturating_sub(offset);
        self.source = Source::Plain(Pieces { queue: VecDeque::new(), bytes_to_come });
        self.decoder = UTF_8.new_decoder_without_bom_handling();
        (self.window, self.position, self.ended) = (String::new(), 0, false);
        (self.window_offset, self.inflated_bytes) = (Some(offset), offset);
        self.lines = lines;
    }

    pub fn rest(&self) -> &str {
        &self.window[self.position..]
    }

    /// Whether `rest` is all that is left of the body.
    pub fn ended(&self) -> bool {
        self.ended
    }

    pub fn consume(&mut self, bytes: usize) {
        self.lines.pass(&self.window[self.position..self.position + bytes]);
        self.position += bytes;
    }

    pub fn lines(&self) -> Lines {
        self.lines
    }

    /// The line, from 1, that `rest` starts on.
    pub fn line(&self) -> usize {
        self.lines.breaks as usize + 1
    }

    /// The line that is reached after a start of `rest`.
    fn line_after(&self, text: &str) -> usize {
        let mut lines = self.lines;
        lines.pass(text);
        lines.breaks as usize + 1
    }

    /// Makes `rest` longer or ends the text, and gives the bytes read. Nothing means that the next
    /// piece must be fed first.
    pub fn grow(&mut self) -> Result<Option<usize>, Refusal> {
        self.window_offset = self.offset();
        self.window.drain(..self.position);
        self.position = 0;

        // Doubling keeps the rescanning of a long record linear.
        let wanted = STEP_BYTES.max(self.window.len());
        let source: &mut dyn Read = match &mut self.source {
            Source::Plain(pieces) => pieces,
            Source::Gzip(decoder) => decoder,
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

        let room = self.decoder.max_utf8_buffer_length_without_replacement(bytes.len());
        self.window.reserve(room.unwrap_or_default());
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
        "the gzip data cannot be inflated ({cause}); compress the file again and send its bytes unchanged"
    ))
}

fn inflates_past(limit: u64) -> Refusal {
    RequestCode::InflatedTooLarge.because(format!(
        "the body inflates past the limit of {limit} bytes; split it, or use /uploads, which takes {UPLOAD_BYTES} bytes"
    ))
}

/// Refuses a gzip body that is too large, whatever it holds and without keeping any of it.
pub fn check_inflated_size(body: &[u8], limit: u64) -> Result<(), Refusal> {
    match io::copy(&mut MultiGzDecoder::new(body).take(limit + 1), &mut io::sink()) {
        Ok(inflated) if inflated > limit => Err(inflates_past(limit)),
        Ok(_) => Ok(()),
        Err(error) => Err(damaged_gzip(&error)),
    }
}

/// The pieces fed so far. It would block, rather than end, while more are to come.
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
