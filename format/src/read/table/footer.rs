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
    read::BodySummary,
    value::may_mean_absent,
};

/// The sums of further columns would make a bookmark large, and add little evidence.
const SUMMED_COLUMNS: usize = 64;
/// Whole sums below this are met by chance, as in a column of 1, 2 and 3.
const SMALL_SUM: f64 = 20.0;
/// So many rows show what a table's records look like.
const ESTABLISHED_ROWS: u32 = 3;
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
    /// One of the suspects is a total or has the rows' number, as no error message in their place would.
    is_summed_up: bool,
    /// These are the numbers of a first row that is called a total, by their columns.
    leading_total: Vec<(usize, f64)>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Column {
    sum: f64,
    /// This is the sum since the last subtotal.
    section: f64,
    numbers: u32,
    others: u32,
}

impl Column {
    fn has_only_numbers(&self) -> bool {
        self.numbers > 0 && self.others == 0
    }
}

/// A total may be rounded to the cent, or a large one to the unit.
fn is_near(number: f64, sum: f64) -> bool {
    number != 0.0 && (number - sum).abs() <= 0.011_f64.max(sum.abs() * 1e-6)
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
    /// One of its numbers is about a column's sum, as when rounded shares add up to 99.9.
    has_rough_match: bool,
    /// It has other text in a column that has had only numbers.
    breaks_a_column: bool,
}

impl Footer {
    /// Takes in the row at `position`. It `fits` if it has a cell for each column.
    pub fn note(&mut self, row: &Row<'_>, position: u32, after_gap: bool, fits: bool) {
        let label = row.cells.first().map_or("", |cell| cell.trim());
        let verdict = match row.cells.get(1) {
            _ if !is_code(label) => self.judge(row, label, after_gap, fits),
            // A report that needs a key in each line gives its total one.
            Some(name)
                if name.len() < 12 && is_total_word(name) && self.sums(row).has_strong_match =>
            {
                Verdict::Total
            }
            _ => Verdict::Record,
        };
        if position == 0 && wording(label) == Wording::Total {
            let cells = row.cells.iter().take(SUMMED_COLUMNS).enumerate();
            self.leading_total = cells.filter_map(|(at, cell)| Some((at, amount(cell)?))).collect();
        }
        let run_from =
            |start: Option<u32>, goes_on: bool| start.or(Some(position)).filter(|_| goes_on);
        let is_suspect = matches!(verdict, Verdict::Suspect | Verdict::Total);
        self.suspects_from = run_from(self.suspects_from, is_suspect);
        self.unlike_from = run_from(self.unlike_from, verdict != Verdict::Record);
        self.is_summed_up = is_suspect
            && (self.is_summed_up || verdict == Verdict::Total || self.sums_up(row, label));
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

    fn sums_up(&self, row: &Row<'_>, label: &str) -> bool {
        let (count, sums) = (self.rows.to_string(), self.sums(row));
        // `Export limited to 90 rows` has their number too, but not as its first word.
        let has_count = label.trim_start_matches('(').split(' ').next() == Some(&count);
        wording(label) != Wording::Other || has_count || sums.counts_the_rows || sums.matches > 0
    }

    /// Whether a row has names where all rows above have a code and numbers, as a second table's header does.
    pub fn is_like_a_header(&self, row: &Row<'_>) -> bool {
        let is_name = |cell: &&str| {
            cell.contains(char::is_alphabetic) && !is_code(cell) && !may_mean_absent(cell)
        };
        let numeric = self.columns.iter().skip(1).filter(|column| column.has_only_numbers());
        self.rows >= ESTABLISHED_ROWS
            && !self.has_words
            && row.cells.len() >= self.columns.len()
            && row.cells.iter().all(is_name)
            && numeric.count() > 1
    }

    /// The header is repeated before `position`, so the rows above it have ended a file or begun the next.
    pub fn end_part(&mut self, position: u32) {
        if let Some(first) = self.suspects_from.take() {
            self.certain.retain(|row| *row < first);
            (first..position).for_each(|row| self.reject(row));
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
            sums.has_rough_match |=
                column.numbers > 2 && (number - column.sum).abs() <= column.sum.abs() / 200.0;
            sums.numbers += 1;
            sums.counts_the_rows |= number == f64::from(self.rows);
            if is_near(number, column.sum) || is_near(number, column.section) {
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
        // Some draw a line under the header, or above the totals.
        let is_dashes = |cell: &&str| cell.trim().bytes().all(|byte| byte == b'-' || byte == b'=');
        if label.len() > 1 && row.cells.iter().all(is_dashes) {
            return Verdict::Total;
        }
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
            && (follows_codes
                || has_blanks
                || after_gap
                || is_heading
                || sums.counts_the_rows
                || sums.has_rough_match);
        let is_unnamed_total = adds_up
            && sums.matches == sums.numbers
            && self.rows > 1
            && (follows_codes || (sums.has_strong_match && (has_blanks || sums.matches > 1)));
        let is_new_prose = is_prose && !self.has_prose;
        // A long name has mostly capitals, and a sentence has few.
        let capitals = label.split(' ').filter(|word| word.starts_with(char::is_uppercase)).count();
        let words = label.split(' ').count();
        let is_sentence = is_new_prose && (follows_codes || (words > 2 && capitals * 2 <= words));
        // `Average,,7` and `EOF,,` lack what describes a record, and `MISC,Glue,` has it.
        let has_description =
            row.cells[1..].iter().any(|cell| !cell.is_empty() && amount(cell).is_none());
        let is_a_label =
            follows_codes && has_blanks && (is_prose || is_heading || !has_description);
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
        let is_sure_label = is_a_label && self.rows >= ESTABLISHED_ROWS && self.fullest > 2;
        if is_bare_total || is_unnamed_total || is_note || is_sure_label {
            return Verdict::Suspect;
        }
        let has_other_shape = has_blanks || sums.breaks_a_column;
        let is_unlike = !fits
            || after_gap
            || is_heading
            || wording == Wording::Total
            || is_a_label
            || (follows_codes && (sums.breaks_a_column || adds_up || sums.counts_the_rows))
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
        // The sums include the first row itself.
        let adds_up = |&(at, number): &(usize, f64)| {
            self.columns
                .get(at)
                .is_some_and(|column| column.numbers > 2 && is_near(number, column.sum - number))
        };
        let leading = (tail.start > 0 && self.leading_total.iter().any(adds_up)).then_some(0);
        summary.footer_rows =
            leading.into_iter().chain(above).chain(tail.clone()).take(FOOTER_ROWS + 1).collect();
        if summary.total < records || self.is_summed_up {
            summary.has_open_end = false;
        } else if self.suspects_from.is_some() {
            summary.has_open_end = true;
        }
        if summary.footer_rows.len() > FOOTER_ROWS {
            let message = format!(
                "over {FOOTER_ROWS} rows look like totals or notes; export the table without them"
            );
            WarningCode::PossibleFooter.because(message).add_to(&mut summary.failed_checks);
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

fn is_total_word(word: &str) -> bool {
    match word.is_ascii() {
        true => TOTAL_WORDS.iter().any(|total| word.eq_ignore_ascii_case(total)),
        false => TOTAL_WORDS.contains(&word.to_lowercase().as_str()),
    }
}

fn wording(label: &str) -> Wording {
    let outside_brackets = label.split('(').next().unwrap_or_default();
    let words = outside_brackets.split(|letter: char| !letter.is_alphabetic());
    let words = words.filter(|word| !word.is_empty());
    if label.len() > LONGEST_LABEL || !words.clone().any(is_total_word) {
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
