//! Distinguishes totals and notes from a table's records, by how they differ from the rows above.
//!
//! A word such as "Total" is not enough, since a record can have that name. The row must also add
//! up the rows above it, or have another shape than they have.

use serde::{Deserialize, Serialize};

use super::{
    TableRow,
    cell::{amount, is_code},
};
use crate::{
    model::{limits::FOOTER_ROWS, warnings::WarningCode},
    read::BodySummary,
    value::may_mean_absent,
};

/// Only this many columns are summed. More would make a checkpoint large, and add little evidence.
const SUMMED_COLUMNS: usize = 64;
/// A whole sum below this can match by chance, as in a column of 1, 2 and 3.
const SMALL_SUM: f64 = 20.0;
/// This many rows are enough to show what a table's records look like.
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

/// Tracks what the rows so far have in common, and which rows stand out.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Footer {
    /// The number of ordinary rows.
    rows: u32,
    /// The largest number of filled cells in an ordinary row.
    fullest: usize,
    /// An ordinary row has started with something other than a code.
    has_words: bool,
    /// An ordinary row has started with several words.
    has_prose: bool,
    columns: Vec<ColumnSums>,
    /// The positions of the rows that are not records, whatever follows them.
    certain: Vec<u32>,
    /// The position from which all rows so far look like totals or notes.
    #[serde(rename = "suspectsFrom")]
    candidates_from: Option<u32>,
    /// The position from which all rows so far are unlike the records. That is enough for
    /// `skip_last_rows` to drop them.
    unlike_from: Option<u32>,
    /// One of the candidates is a total or states the number of rows. That shows the file to be
    /// complete, which an error message at its end would not.
    is_summed_up: bool,
    /// The columns and numbers of the first row, if that row is labelled as a total.
    leading_total: Vec<(usize, f64)>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct ColumnSums {
    sum: f64,
    /// The sum since the last subtotal.
    section: f64,
    /// The number of cells that were numbers.
    numbers: u32,
    /// The number of cells that were other text.
    others: u32,
}

impl ColumnSums {
    fn has_only_numbers(&self) -> bool {
        self.numbers > 0 && self.others == 0
    }
}

/// Returns whether `number` is `sum`, allowing for a total that is rounded to the cent, or a large
/// total that is rounded to the unit.
fn is_near(number: f64, sum: f64) -> bool {
    number != 0.0 && (number - sum).abs() <= 0.011_f64.max(sum.abs() * 1e-6)
}

#[derive(Clone, Copy, PartialEq)]
enum RowVerdict {
    Record,
    /// The row is unlike the rows above, but could well be a record.
    Unlike,
    /// The row is a total or a note, unless a record follows it.
    Candidate,
    Total,
}

/// How a row's cells compare with the columns above them.
#[derive(Default)]
struct Sums {
    numbers: usize,
    /// The number of cells that equal their column's sum, or its sum since the last subtotal.
    matches: usize,
    /// One of the matches is unlikely to be chance.
    has_strong_match: bool,
    /// One of the row's numbers is the number of ordinary rows.
    counts_the_rows: bool,
    /// One of the row's numbers is close to its column's sum, as when rounded shares add up to
    /// 99.9.
    has_rough_match: bool,
    /// The row has other text in a column that has had only numbers.
    breaks_a_column: bool,
}

impl Footer {
    /// Classifies the row at `position`, and adds it to the statistics. The row `fits` if it has a
    /// cell for each column.
    pub fn note(&mut self, row: &TableRow<'_>, position: u32, after_gap: bool, fits: bool) {
        let label = row.cells.first().map_or("", |cell| cell.trim());
        let verdict = match row.cells.get(1) {
            _ if !is_code(label) => self.judge(row, label, after_gap, fits),
            // A report that needs a key on every line also gives its total a key.
            Some(name)
                if name.len() < 12 && is_total_word(name) && self.sums(row).has_strong_match =>
            {
                RowVerdict::Total
            }
            _ => RowVerdict::Record,
        };
        if position == 0 && wording(label) == Wording::Total {
            let cells = row.cells.iter().take(SUMMED_COLUMNS).enumerate();
            self.leading_total = cells.filter_map(|(at, cell)| Some((at, amount(cell)?))).collect();
        }

        let run_from = |start: Option<u32>, continues: bool| {
            if continues { start.or(Some(position)) } else { None }
        };
        let is_candidate = matches!(verdict, RowVerdict::Candidate | RowVerdict::Total);
        self.candidates_from = run_from(self.candidates_from, is_candidate);
        self.unlike_from = run_from(self.unlike_from, verdict != RowVerdict::Record);
        self.is_summed_up = is_candidate
            && (self.is_summed_up || verdict == RowVerdict::Total || self.sums_up(row, label));
        if verdict == RowVerdict::Total {
            self.reject(position);
            for column in &mut self.columns {
                column.section = 0.0;
            }
            return;
        }

        self.add_to_sums(row);
        if !is_candidate {
            self.rows += 1;
            self.fullest = self.fullest.max(row.filled());
            self.has_words |= !is_code(label);
            self.has_prose |= label.contains(' ');
        }
    }

    /// Returns whether the row is worded as a total, or states a sum or the number of rows.
    fn sums_up(&self, row: &TableRow<'_>, label: &str) -> bool {
        let count = self.rows.to_string();
        let sums = self.sums(row);
        // `Export limited to 90 rows` also has the number of rows, but not as its first word.
        let has_count = label.trim_start_matches('(').split(' ').next() == Some(&count);
        wording(label) != Wording::Other || has_count || sums.counts_the_rows || sums.matches > 0
    }

    /// Returns whether a row has names where all rows above have a code and numbers, as the header
    /// of a second table does.
    pub fn is_like_a_header(&self, row: &TableRow<'_>) -> bool {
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

    /// Handles a repeat of the header before `position`. The candidates just above it are the end
    /// of one file or the start of the next, so they are not records.
    pub fn end_part(&mut self, position: u32) {
        if let Some(first) = self.candidates_from.take() {
            self.certain.retain(|row| *row < first);
            for row in first..position {
                self.reject(row);
            }
        }
    }

    /// Marks a row as not being a record.
    pub fn reject(&mut self, position: u32) {
        if self.certain.len() <= FOOTER_ROWS {
            self.certain.push(position);
        }
    }

    fn add_to_sums(&mut self, row: &TableRow<'_>) {
        let width = row.cells.len().min(SUMMED_COLUMNS).max(self.columns.len());
        self.columns.resize_with(width, ColumnSums::default);
        for (column, cell) in self.columns.iter_mut().zip(&row.cells) {
            // A column of text is abandoned after its first cells, which saves parsing the rest.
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

    fn sums(&self, row: &TableRow<'_>) -> Sums {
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
    fn judge(&self, row: &TableRow<'_>, label: &str, after_gap: bool, fits: bool) -> RowVerdict {
        let is_alone = row.filled() == 1;
        let is_prose = label.contains(' ');
        let wording = wording(label);
        // Some reports draw a line under the header, or above the totals.
        let is_dashes = |cell: &&str| cell.trim().bytes().all(|byte| byte == b'-' || byte == b'=');
        if label.len() > 1 && row.cells.iter().all(is_dashes) {
            return RowVerdict::Total;
        }
        // Databases end their output with a line such as `(2 rows)`.
        if is_alone
            && label.starts_with('(')
            && label.ends_with(')')
            && label.contains(char::is_numeric)
        {
            return RowVerdict::Candidate;
        }
        if self.rows == 0 {
            let is_unlike =
                !fits || wording == Wording::Total || (is_alone && is_prose && row.cells.len() > 1);
            return if is_unlike { RowVerdict::Unlike } else { RowVerdict::Record };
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
            return RowVerdict::Total;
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
        // Most words of a long name are capitalised, and few words of a sentence are.
        let capitals = label.split(' ').filter(|word| word.starts_with(char::is_uppercase)).count();
        let words = label.split(' ').count();
        let is_sentence = is_new_prose && (follows_codes || (words > 2 && capitals * 2 <= words));
        // `Average,,7` and `EOF,,` lack what describes a record, and `MISC,Glue,` has it.
        let has_description =
            row.cells[1..].iter().any(|cell| !cell.is_empty() && amount(cell).is_none());
        let is_a_label =
            follows_codes && has_blanks && (is_prose || is_heading || !has_description);
        let is_note = if !has_blanks {
            false
        } else if is_alone {
            self.candidates_from.is_some()
                || is_heading
                || is_sentence
                || (after_gap && (is_prose || follows_codes))
        } else {
            after_gap && (follows_codes || is_heading)
        };
        let is_sure_label = is_a_label && self.rows >= ESTABLISHED_ROWS && self.fullest > 2;
        if is_bare_total || is_unnamed_total || is_note || is_sure_label {
            return RowVerdict::Candidate;
        }

        let has_other_shape = has_blanks || sums.breaks_a_column;
        let is_unlike = !fits
            || after_gap
            || is_heading
            || wording == Wording::Total
            || is_a_label
            || (follows_codes && (sums.breaks_a_column || adds_up || sums.counts_the_rows))
            || ((is_new_prose || label.is_empty()) && has_other_shape);
        if is_unlike { RowVerdict::Unlike } else { RowVerdict::Record }
    }

    /// Sets the summary's `total` and `footer_rows` for a table of `records` rows.
    ///
    /// Of the last `skip_last_rows` rows, only a final run of rows that are unlike the records is
    /// dropped. The others are kept and listed as footer rows.
    pub fn conclude(&self, records: u32, skip_last_rows: u32, summary: &mut BodySummary) {
        let skipped_from = records.saturating_sub(skip_last_rows);
        summary.total = skipped_from.max(self.unlike_from.unwrap_or(records));
        let tail = skipped_from.min(self.candidates_from.unwrap_or(records))..summary.total;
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
            summary.may_end_mid_row = false;
        } else if self.candidates_from.is_some() {
            summary.may_end_mid_row = true;
        }
        if summary.footer_rows.len() > FOOTER_ROWS {
            let message = format!(
                "over {FOOTER_ROWS} rows look like totals or notes; export the table without them"
            );
            WarningCode::PossibleFooter.because(message).add_to(&mut summary.failed_checks);
        }
    }
}

/// How a row's first cell uses a word such as "total".
#[derive(Debug, Clone, Copy, PartialEq)]
enum Wording {
    /// The label says nothing but "total", as in `Total (EUR)` and `Grand total:`.
    Total,
    /// The label's other words are in lower case, as in `Total sales`.
    TotalOfSomething,
    /// The label has another capitalised word, as in `Total Energies`.
    NameWithTotal,
    Other,
}

fn is_total_word(word: &str) -> bool {
    if word.is_ascii() {
        TOTAL_WORDS.iter().any(|total| word.eq_ignore_ascii_case(total))
    } else {
        TOTAL_WORDS.contains(&word.to_lowercase().as_str())
    }
}

fn wording(label: &str) -> Wording {
    let outside_brackets = label.split('(').next().unwrap_or_default();
    let words = outside_brackets.split(|character: char| !character.is_alphabetic());
    let words = words.filter(|word| !word.is_empty());
    if label.len() > LONGEST_LABEL || !words.clone().any(is_total_word) {
        return Wording::Other;
    }
    let is_qualifier =
        |word: &&str| ["grand", "sub"].iter().any(|known| word.eq_ignore_ascii_case(known));
    let mut others = words.filter(|word| !is_total_word(word) && !is_qualifier(word)).peekable();
    if others.peek().is_none() {
        Wording::Total
    } else if others.any(|word| word.starts_with(char::is_uppercase)) {
        Wording::NameWithTotal
    } else {
        Wording::TotalOfSomething
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RECORDS: [&str; 3] = ["P1,Bolt,10.5", "P2,Nut,20", "P3,Washer,30"];

    /// Returns the total and the footer rows of a table that has `RECORDS` and then `more`.
    fn conclude(more: &[&str], skip_last_rows: u32) -> (u32, Vec<u32>) {
        let mut footer = Footer::default();
        let mut records = 0;
        for line in RECORDS.iter().chain(more) {
            let row = TableRow::new(line.split(',').collect(), records + 2, ',');
            footer.note(&row, records, false, row.cells.len() == 3);
            records += 1;
        }
        let mut summary = BodySummary::default();
        footer.conclude(records, skip_last_rows, &mut summary);
        (summary.total, summary.footer_rows)
    }

    #[test]
    fn a_total_that_adds_up_is_a_footer_even_if_records_follow() {
        assert_eq!(conclude(&["Total,,60.5", "P4,Pin,1"], 0), (5, vec![3]));
    }

    #[test]
    fn a_name_with_the_word_total_is_a_record_unless_it_adds_up() {
        assert_eq!(conclude(&["Total Energies,Oil,7"], 0), (4, vec![]));
        assert_eq!(conclude(&["Total Energies,Oil,60.5"], 0), (4, vec![3]));
    }

    #[test]
    fn a_note_is_a_footer_only_if_no_record_follows() {
        assert_eq!(conclude(&["(3 rows)"], 0), (4, vec![3]));
        assert_eq!(conclude(&["(3 rows)", "P4,Pin,1"], 0), (5, vec![]));
    }

    #[test]
    fn skip_last_rows_drops_a_footer_but_lists_a_row_that_looks_like_a_record() {
        assert_eq!(conclude(&["Total,,60.5"], 1), (3, vec![]));
        assert_eq!(conclude(&[], 1), (3, vec![2]));
    }
}
