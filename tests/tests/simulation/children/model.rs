//! Works out each order's items from what was sent. The model knows nothing of tags or rechecks.

/// One id is the start of the other, so a prefix that is too short would mix their lines.
pub const ORDERS: [&str; 2] = ["a", "ab"];

#[derive(Debug)]
pub struct Sent {
    pub id: String,
    /// No two requests have one version, so an item shows which request has written it.
    pub version: u32,
    /// Each order with its lines, one letter each, or with `None` for a delete.
    pub rows: Vec<(&'static str, Option<String>)>,
    pub is_undone: bool,
}

impl Sent {
    pub fn words(&self) -> String {
        let word = |(order, lines): &(&str, Option<String>)| match lines {
            Some(lines) => format!("{order}:{lines} "),
            None => format!("-{order} "),
        };
        self.rows.iter().map(word).collect()
    }
}

/// Returns the order and then its lines, as `App::orders` shows them.
pub fn items_of(sent: &[Sent], order: &str) -> Vec<String> {
    let rows = sent.iter().filter(|request| !request.is_undone).filter_map(|request| {
        Some((request.version, &request.rows.iter().rfind(|(own, _)| *own == order)?.1))
    });
    let Some((version, Some(lines))) = rows.max() else { return Vec::new() };
    let lines = lines.chars().map(|line| format!("{order}#{line}@{version}"));
    [format!("{order}@{version}")].into_iter().chain(lines).collect()
}
