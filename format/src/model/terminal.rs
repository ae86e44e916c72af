//! Escapes output for a terminal.
//!
//! Output can quote a sender's text, which must not be able to control the terminal or reorder what
//! it shows.

use std::io::{self, Write};

/// A writer that escapes control characters. Each `write` must end at a character's end.
pub struct Escaping<W> {
    inner: W,
    escape: fn(char) -> String,
}

impl<W> Escaping<W> {
    /// Returns a writer for text that a person reads.
    pub fn text(inner: W) -> Self {
        Self { inner, escape: |character| character.escape_unicode().to_string() }
    }

    /// Returns a writer for JSON, whose value the escaping does not change.
    pub fn json(inner: W) -> Self {
        let escape = |character| match character {
            // Inside a JSON string these are already escaped, so this character is between tokens.
            '\t' | '\r' => " ".into(),
            _ => format!("\\u{:04x}", u32::from(character)),
        };
        Self { inner, escape }
    }
}

/// Returns whether a terminal would act on the character. That covers the C0 and C1 controls except
/// the line feed, and Unicode's line breaks and bidirectional controls.
fn needs_escaping(character: char) -> bool {
    match character {
        '\n' => false,
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
            true
        }
        _ => character.is_control(),
    }
}

impl<W: Write> Write for Escaping<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut escaped = String::with_capacity(bytes.len());
        for character in String::from_utf8_lossy(bytes).chars() {
            if needs_escaping(character) {
                escaped += &(self.escape)(character);
            } else {
                escaped.push(character);
            }
        }
        self.inner.write_all(escaped.as_bytes()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(writer: fn(Vec<u8>) -> Escaping<Vec<u8>>, text: &str) -> String {
        let mut writer = writer(Vec::new());
        writer.write_all(text.as_bytes()).unwrap();
        String::from_utf8(writer.inner).unwrap()
    }

    #[test]
    fn a_senders_text_cannot_drive_the_terminal() {
        let text = written(Escaping::text, "가\u{1b}[2J\u{9b}\u{202e}\r\n");
        assert_eq!(text, "가\\u{1b}[2J\\u{9b}\\u{202e}\\u{d}\n");
        let json = written(Escaping::json, "[\r\t\"가\u{9b}\u{202e}\"]\n");
        assert_eq!(json, "[  \"가\\u009b\\u202e\"]\n");
    }
}
