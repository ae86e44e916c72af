//! Works out what the table should hold from what was sent and what the operator has decided. The
//! model knows nothing of tags, receipts or the archive.

pub const KEYS: [&str; 4] = ["a", "b", "c", "d"];
/// The first settings reject prices from this one on, and the later settings accept them.
pub const HIGH_PRICE: u32 = 100;

#[derive(Debug)]
pub struct Sent {
    pub id: String,
    pub version: u32,
    pub is_snapshot: bool,
    /// Each key with its price, or with `None` for a delete.
    pub rows: Vec<(&'static str, Option<u32>)>,
    pub is_cancelled: bool,
    pub is_undone: bool,
    /// The operator has discarded the request's rejected rows.
    pub has_discarded_rows: bool,
    /// The request was a held snapshot, and the operator has discarded it.
    pub is_discarded: bool,
}

impl Sent {
    pub fn words(&self) -> String {
        let word = |(key, price): &(&str, Option<u32>)| match price {
            Some(price) => format!("{key}={price} "),
            None => format!("-{key} "),
        };
        self.rows.iter().map(word).collect()
    }

    pub fn has_high_prices(&self) -> bool {
        self.rows.iter().any(|(_, price)| *price >= Some(HIGH_PRICE))
    }

    /// Returns the price that the request gives a key, or `None` if it says nothing about the key.
    fn says(&self, key: &str, accepts_high_prices: bool) -> Option<Option<u32>> {
        if self.is_undone || self.is_discarded {
            return None;
        }
        let is_valid = |price: Option<u32>| {
            price < Some(HIGH_PRICE) || (accepts_high_prices && !self.has_discarded_rows)
        };
        let last = self.rows.iter().rfind(|(own, price)| *own == key && is_valid(*price));
        last.map(|(_, price)| *price).or(self.is_snapshot.then_some(None))
    }
}

pub fn price_of(sent: &[Sent], key: &str, accepts_high_prices: bool) -> Option<u32> {
    let statements = sent.iter().filter_map(|request| {
        Some(((request.version, &request.id), request.says(key, accepts_high_prices)?))
    });
    statements.max()?.1
}

/// Returns the whole table, as `App::prices` shows it.
pub fn prices(sent: &[Sent], accepts_high_prices: bool) -> String {
    let word = |key: &&str| Some(format!("{key}={}", price_of(sent, key, accepts_high_prices)?));
    Vec::from_iter(KEYS.iter().filter_map(word)).join(" ")
}
