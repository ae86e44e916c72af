//! Puts a sender's text into a message.

/// Quotes, escapes and shortens a sender's text for use in a message.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// Quotes the path of a file. A long path keeps its end, which is what tells two parts apart.
pub fn quoted_path(path: &str) -> String {
    match path.char_indices().nth_back(160) {
        Some((start, _)) => format!("…{:?}", &path[start..]),
        None => format!("{path:?}"),
    }
}

/// Returns a line with its part, if it is in one, as in `line 3 of "a.csv"`.
pub fn place(line: u32, part: Option<&str>) -> String {
    match part {
        Some(part) => format!("line {line} of {}", quoted_path(part)),
        None => format!("line {line}"),
    }
}

/// Returns a count with its noun, as in `1 item` and `2 items`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Lists the first few of a sender's names, so that a message stays short however many there are.
pub fn listed<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> String {
    const BYTES: usize = 100;
    let count = names.len();
    let mut shown = Vec::new();
    let mut bytes = 0;
    for name in names.map(quoted) {
        bytes += name.len() + 2;
        shown.push(name);
        if bytes > BYTES {
            break;
        }
    }
    match count - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
