//! Finds broken quoting in CSV. `csv_core` reads anything, so it would take a quote that is never
//! closed, and every row up to the next quote, as one cell.

use super::csv::Dialect;

pub struct Quotes {
    dialect: Dialect,
    place: Place,
    /// In the latest quoted cell.
    line_breaks: usize,
}

#[derive(Clone, Copy)]
enum Place {
    RowStart,
    CellStart,
    Plain,
    Quoted,
    /// After a quote that either closes the cell or is the first of a pair.
    Closing,
    /// In spaces after a closed cell.
    Closed,
}

/// Text after a cell's closing quote.
pub struct Stray {
    pub position: usize,
    /// Between the cell's quotes.
    pub line_breaks: usize,
}

impl Quotes {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, place: Place::RowStart, line_breaks: 0 }
    }

    /// Follows the next piece of the body. Of several strays, it gives the one of most lines.
    pub fn scan(&mut self, piece: &str) -> Option<Stray> {
        let mut worst: Option<Stray> = None;
        for (position, byte) in piece.bytes().enumerate() {
            self.place = match (self.place, byte) {
                (Place::Quoted, b'"') => Place::Closing,
                (Place::Quoted, _) => {
                    self.line_breaks += usize::from(byte == b'\n');
                    Place::Quoted
                }
                (_, b'\r' | b'\n') => Place::RowStart,
                _ if byte == self.dialect.delimiter => Place::CellStart,
                (Place::CellStart, b' ') if self.dialect.spaced => Place::CellStart,
                (Place::RowStart | Place::CellStart, b'"') => {
                    self.line_breaks = 0;
                    Place::Quoted
                }
                (Place::RowStart | Place::CellStart | Place::Plain, _) => Place::Plain,
                (Place::Closing, b'"') => Place::Quoted,
                (Place::Closing | Place::Closed, b' ') => Place::Closed,
                (Place::Closing | Place::Closed, _) => {
                    if worst.as_ref().is_none_or(|other| other.line_breaks < self.line_breaks) {
                        worst = Some(Stray { position, line_breaks: self.line_breaks });
                    }
                    Place::Plain
                }
            };
        }
        worst
    }
}
