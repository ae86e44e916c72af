//! Tells totals and notes from a table's records, by how they differ from the rows above them.
//!
//! A word such as "Total" is not enough, since a record can have that name. The row must also add
//! up the rows above it, or have another shape than they have.

use serde::{Deserialize, Serialize};

use super::{
    Row,
    cell::{amount, is_code},
};
use crate::{
    model::{limits::FOOTER_ROWS, warnings::WarningCode},
    payload::BodySummary,
};

/// The sums of further columns would make a bookmark large, and add little evidence.
const SUMMED_COLUMNS: usize = 64;
/// Whole sums below this are met by chance, as in a column of 1, 2 and 3.
const SMALL_SUM: f64 = 20.0;
const LONGEST_LABEL: usize = 48;
const TOTAL_WORDS: &[&str] = &[
    "total",
    "totals",
    "subtotal",
    "sum",
    "summe",
    "gesamt",
    "totale",
    "totaal",
    "итого",
    "합계",
    "총계",
    "合計",
    "合计",
    "总计",
];

/// What the rows so far have in common, and which of them stand out.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Footer {
    /// This counts the ordinary rows.
    rows: u32,
    /// This is the most cells that an ordinary row has filled.
    fullest: usize,
    /// An ordinary row has started with something else than a code.
    has_words: bool,
    /// An ordinary row has started with several words.
    has_prose: bool,
    columns: Vec<Column>,
    /// These rows are no records, whatever follows them.
    certain: Vec<u32>,
    /// The rows from this one on look like totals or notes.
    suspects_from: Option<u32>,
    /// The rows from this one on are unlike the records, which is all that `skip_last_rows` needs.
    unlike_from: Option<u32>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Column {
    sum: f64,
    /// This is the sum since the last subtotal.
    section: f64,
    numbers: u32,
    others: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Record,
    /// It is not like the rows above, but could well be a record.
    Unlike,
    /// It is a total or a note, unless a record follows it.
    Suspect,
    Total,
}

/// How a row's cells compare with the columns above them.
#[derive(Default)]
struct Sums {
    numbers: usize,
    matches: usize,
    has_strong_match: bool,
    counts_the_rows: bool,
    /// It has other text in a column that has had only numbers.
    breaks_a_column: bool,
}

impl Footer {
    /// Takes in the row at `position`. It `fits` if it has a cell for each column.
    pub fn note(&mut self, row: &Row<'_>, position: u32, after_gap: bool, fits: bool) {
        let label = row.cells.first().map_or("", |cell| cell.trim());
        let verdict =
            if is_code(label) { Verdict::Record } else { self.judge(row, label, after_gap, fits) };
        let run_from =
            |start: Option<u32>, goes_on: bool| start.or(Some(position)).filter(|_| goes_on);
        let is_suspect = matches!(verdict, Verdict::Suspect | Verdict::Total);
        self.suspects_from = run_from(self.suspects_from, is_suspect);
        self.unlike_from = run_from(self.unlike_from, verdict != Verdict::Record);
        if verdict == Verdict::Total {
            self.reject(position);
            self.columns.iter_mut().for_each(|column| column.section = 0.0);
            return;
        }
        self.add_to_sums(row);
        if !is_suspect {
            self.rows += 1;
            self.fullest = self.fullest.max(row.filled());
            self.has_words |= !is_code(label);
            self.has_prose |= label.contains(' ');
        }
    }

    /// Marks a row that is no record.
    pub fn reject(&mut self, position: u32) {
        if self.certain.len() <= FOOTER_ROWS {
            self.certain.push(position);
        }
    }

    fn add_to_sums(&mut self, row: &Row<'_>) {
        let width = row.cells.len().min(SUMMED_COLUMNS).max(self.columns.len());
        self.columns.resize_with(width, Column::default);
        for (column, cell) in self.columns.iter_mut().zip(&row.cells) {
            // A column of text is given up after its first cells, which saves parsing the rest.
            if cell.is_empty() || column.others > column.numbers + 2 {
                continue;
            }
            match amount(cell) {
                Some(number) => {
                    column.sum += number;
                    column.section += number;
                    column.numbers += 1;
                }
                None => column.others += 1,
            }
        }
    }

    fn sums(&self, row: &Row<'_>) -> Sums {
        let mut sums = Sums::default();
        for (column, cell) in self.columns.iter().zip(&row.cells) {
            if cell.is_empty() || column.numbers == 0 {
                continue;
            }
            let Some(number) = amount(cell) else {
                sums.breaks_a_column |= column.others == 0;
                continue;
            };
            // A total may be rounded to the cent, or a large one to the unit.
            let is_near = |sum: f64| (number - sum).abs() <= 0.011_f64.max(sum.abs() * 1e-6);
            sums.numbers += 1;
            sums.counts_the_rows |= number == f64::from(self.rows);
            if number != 0.0 && (is_near(column.sum) || is_near(column.section)) {
                sums.matches += 1;
                sums.has_strong_match |=
                    column.numbers > 1 && (number.abs() >= SMALL_SUM || number.fract() != 0.0);
            }
        }
        sums
    }

    /// Judges a row that does not start with a code.
    fn judge(&self, row: &Row<'_>, label: &str, after_gap: bool, fits: bool) -> Verdict {
        let is_alone = row.filled() == 1;
        let is_prose = label.contains(' ');
        let wording = wording(label);
        // Databases end their output with a line such as `(2 rows)`.
        if is_alone
            && label.starts_with('(')
            && label.ends_with(')')
            && label.contains(char::is_numeric)
        {
            return Verdict::Suspect;
        }
        if self.rows == 0 {
            let is_unlike =
                !fits || wording == Wording::Total || (is_alone && is_prose && row.cells.len() > 1);
            return if is_unlike { Verdict::Unlike } else { Verdict::Record };
        }
        let sums = self.sums(row);
        let adds_up = sums.matches > 0;
        let has_blanks = row.filled() < self.fullest;
        let follows_codes = !self.has_words;
        let is_heading = label.ends_with(':');

        let is_total = match wording {
            Wording::Total | Wording::TotalOfSomething => adds_up,
            Wording::NameWithTotal => sums.has_strong_match || (adds_up && has_blanks),
            Wording::Other => false,
        };
        if is_total {
            return Verdict::Total;
        }
        let is_bare_total = wording == Wording::Total
            && (follows_codes || has_blanks || after_gap || is_heading || sums.counts_the_rows);
        let is_unnamed_total = adds_up
            && sums.matches == sums.numbers
            && self.rows > 1
            && (follows_codes || (sums.has_strong_match && (has_blanks || sums.matches > 1)));
        let is_new_prose = is_prose && !self.has_prose;
        let is_sentence = is_new_prose && (follows_codes || label.split(' ').count() > 2);
        let is_note = has_blanks
            && match is_alone {
                true => {
                    self.suspects_from.is_some()
                        || is_heading
                        || is_sentence
                        || (after_gap && (is_prose || follows_codes))
                }
                false => after_gap && (follows_codes || is_heading),
            };
        if is_bare_total || is_unnamed_total || is_note {
            return Verdict::Suspect;
        }
        let has_other_shape = has_blanks || sums.breaks_a_column;
        let is_unlike = !fits
            || after_gap
            || is_heading
            || wording == Wording::Total
            || (follows_codes && (has_other_shape || adds_up || sums.counts_the_rows))
            || ((is_new_prose || label.is_empty()) && has_other_shape);
        if is_unlike { Verdict::Unlike } else { Verdict::Record }
    }

    /// Gives the summary of a table of so many `records` its total, and the rows that look like
    /// totals or notes. Of the last `skip_last_rows`, a row that is like the records stays a row.
    pub fn conclude(&self, records: u32, skip_last_rows: u32, summary: &mut BodySummary) {
        let skipped_from = records.saturating_sub(skip_last_rows);
        summary.total = skipped_from.max(self.unlike_from.unwrap_or(records));
        let tail = skipped_from.min(self.suspects_from.unwrap_or(records))..summary.total;
        let above = self.certain.iter().copied().filter(|row| *row < tail.start);
        summary.footer_rows = above.chain(tail.clone()).take(FOOTER_ROWS + 1).collect();
        if summary.footer_rows.len() > FOOTER_ROWS {
            let message = format!(
                "over {FOOTER_ROWS} rows look like totals or notes; export the table without them"
            );
            WarningCode::PossibleFooter.because(message).add_to(&mut summary.doubts);
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Wording {
    /// It says nothing else, as in `Total (EUR)` and `Grand total:`.
    Total,
    /// It is like `Total sales`.
    TotalOfSomething,
    /// It is like `Total Energies`.
    NameWithTotal,
    Other,
}

fn wording(label: &str) -> Wording {
    let is_total_word = |word: &&str| match word.is_ascii() {
        true => TOTAL_WORDS.iter().any(|total| word.eq_ignore_ascii_case(total)),
        false => TOTAL_WORDS.contains(&word.to_lowercase().as_str()),
    };
    let outside_brackets = label.split('(').next().unwrap_or_default();
    let words = outside_brackets.split(|letter: char| !letter.is_alphabetic());
    let words = words.filter(|word| !word.is_empty());
    if label.len() > LONGEST_LABEL || !words.clone().any(|word| is_total_word(&word)) {
        return Wording::Other;
    }
    let is_qualifier =
        |word: &&str| ["grand", "sub"].iter().any(|it| word.eq_ignore_ascii_case(it));
    let mut others = words.filter(|word| !is_total_word(word) && !is_qualifier(word)).peekable();
    if others.peek().is_none() {
        Wording::Total
    } else if others.any(|word| word.starts_with(char::is_uppercase)) {
        Wording::NameWithTotal
    } else {
        Wording::TotalOfSomething
    }
}
