//! Finds the sheet that has a workbook's table.

use std::io::Cursor;

use calamine::{Reader, Sheet, SheetType, SheetVisible, Xlsx};

use super::{
    sheet::{self, Workbook},
    yielder::Yielder,
};
use crate::{
    model::{
        codes::RequestCode,
        errors::Refusal,
        limits::UPLOAD_BYTES,
        quoting::{listed, quoted},
    },
    read::{
        folded,
        parser::YIELD_BYTES,
        table::{
            ColumnName, TableRow, is_code,
            titles::{SAMPLE_BYTES, SAMPLE_ROWS, Shape, header_among},
        },
    },
};

/// At most this many sheets are searched, because any number of them can refer to one large part of
/// the archive.
const SEARCHED_SHEETS: usize = 100;

/// What the settings say about the table that is to be found.
pub struct SheetCriteria {
    pub sheet: Option<String>,
    pub key_names: Vec<String>,
    pub parser_version: u32,
    pub is_headerless: bool,
}

pub struct SheetChoice {
    pub sheet: String,
    /// The refusal to return unless the sheet is a resubmitted error file, whose sheet need not
    /// have the name in the settings.
    pub refusal_unless_error_file: Option<Refusal>,
    /// The message of the `several_sheets` check, if another sheet could be the table or a part of
    /// it.
    pub several_sheets: Option<String>,
}

/// Chooses the sheet that the settings name, or else the first visible sheet that has a table.
pub async fn choose(
    workbook: &mut Workbook,
    criteria: &SheetCriteria,
) -> Result<SheetChoice, Refusal> {
    let all = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let all = Vec::from_iter(all.cloned());
    let visible = Vec::from_iter(visible_among(&all));
    let mut choice =
        SheetChoice { sheet: String::new(), refusal_unless_error_file: None, several_sheets: None };
    if let Some(name) = &criteria.sheet {
        if let Some(named) = all.iter().find(|sheet| folded(&sheet.name) == folded(name)) {
            return Ok(SheetChoice { sheet: named.name.clone(), ..choice });
        }
        choice.refusal_unless_error_file = Some(RequestCode::InvalidWorkbook.because(format!(
            "the workbook has no sheet {}, only {}; rename the sheet, or correct the dataset's \
             `sheet`",
            quoted(name),
            listed(all.iter().map(|sheet| sheet.name.as_str()))
        )));
    }
    let Some(&first) = visible.first() else {
        return Err(choice.refusal_unless_error_file.unwrap_or_else(|| {
            RequestCode::InvalidWorkbook
                .because("the workbook has no visible sheet of cells; show the one with the table")
        }));
    };
    choice.sheet = first.into();
    if criteria.sheet.is_some() || visible.len() == 1 {
        return Ok(choice);
    }

    if visible.len() > SEARCHED_SHEETS {
        choice.several_sheets = Some(format!(
            "the workbook has over {SEARCHED_SHEETS} sheets, and only the first would be read; \
             send the table by itself, or name its sheet in the dataset's `sheet`"
        ));
        return Ok(choice);
    }

    let mut samples = Vec::new();
    let mut yielder = Yielder::default();
    for &name in &visible {
        // Reading a sheet can be slow even if it has no cells.
        yielder.after(YIELD_BYTES).await;
        match SheetSample::of(workbook, name, criteria, &mut yielder).await {
            // Before parser version 3 the other sheets were not opened, and an earlier release may
            // already have begun this payload.
            Err(_) if criteria.parser_version < 3 => {}
            sample => samples.push((name, sample?)),
        }
    }

    // A table with no rows counts only on the first sheet, where a later sheet of examples must not
    // replace it.
    let has_table = |(name, sample): &&(&str, SheetSample)| {
        sample.first_record.is_some() && (sample.record().is_some() || *name == first)
    };
    let mut tables = Vec::from_iter(samples.iter().filter(has_table));
    if tables.iter().any(|(_, sample)| !sample.has_key_among_records) {
        tables.retain(|(_, sample)| !sample.has_key_among_records);
    }
    if let [(_, table)] = tables[..] {
        tables.extend(
            samples
                .iter()
                .filter(|(_, sample)| sample.first_record.is_none() && sample.continues(table)),
        );
    }
    let tables = Vec::from_iter(tables.into_iter().map(|(name, _)| *name));

    // Before parser version 3 the first sheet is always read, and the row positions of stored
    // payloads depend on that.
    if criteria.parser_version >= 3
        && let Some(&table) = tables.first()
    {
        choice.sheet = table.into();
    }
    if tables.len() > 1 {
        choice.several_sheets = Some(format!(
            "the sheets {} each have a table that fits, and only one would be read; put all rows \
             on one sheet or send each by itself, or name one in the dataset's `sheet`",
            listed(tables.into_iter())
        ));
    }
    Ok(choice)
}

/// The first rows of a sheet.
struct SheetSample {
    rows: Vec<sheet::SheetRow>,
    /// The index of the first record. This is `None` unless the sheet has a header that fits.
    first_record: Option<usize>,
    /// The key's name is below a row that is at least as wide, as in a sheet that explains the
    /// columns.
    has_key_among_records: bool,
}

impl SheetSample {
    async fn of(
        workbook: &mut Workbook,
        name: &str,
        criteria: &SheetCriteria,
        yielder: &mut Yielder,
    ) -> Result<Self, Refusal> {
        let mut rows = Vec::new();
        let mut bytes = 0;
        let take = |row: sheet::SheetRow| {
            bytes += row.bytes;
            rows.push(row);
            Ok(rows.len() <= SAMPLE_ROWS && bytes < SAMPLE_BYTES)
        };
        sheet::each_row(
            workbook,
            name,
            &mut sheet::SheetExtras::default(),
            UPLOAD_BYTES,
            yielder,
            take,
        )
        .await?;
        if criteria.is_headerless {
            let first_record = if rows.is_empty() { None } else { Some(0) };
            return Ok(Self { rows, first_record, has_key_among_records: false });
        }

        let key = ColumnName::new(&criteria.key_names);
        let shapes = Vec::from_iter(rows.iter().map(|row| Shape::of(&row.as_row(0), &key)));
        let fits = |&at: &usize| {
            if criteria.key_names.is_empty() { shapes[at].width > 1 } else { shapes[at].has_key }
        };
        let at = header_among(&shapes).filter(fits);
        let has_no_value = |row: &sheet::SheetRow| !row.as_row(0).cells.into_iter().any(is_code);
        let has_key_among_records = at.is_some_and(|at| {
            at > 0 && shapes[at - 1].width >= shapes[at].width && rows.iter().all(has_no_value)
        });
        Ok(Self { rows, first_record: at.map(|at| at + 1), has_key_among_records })
    }

    fn record(&self) -> Option<TableRow<'_>> {
        Some(self.rows.get(self.first_record?)?.as_row(0))
    }

    /// Returns whether this sheet holds more of `table`'s records, either with no header or under
    /// most of the same names.
    fn continues(&self, table: &Self) -> bool {
        let (Some(record), Some(first)) = (table.record(), self.rows.first()) else { return false };
        let first = first.as_row(0);
        let codes = |row: &TableRow<'_>| Vec::from_iter(row.cells.iter().map(|cell| is_code(cell)));
        let is_a_record = first.cells.len() > 1
            && codes(&first).contains(&true)
            && codes(&first) == codes(&record);
        let names =
            table.first_record.and_then(|at| Some(table.rows.get(at.checked_sub(1)?)?.as_row(0)));
        let has_its_names = names.is_some_and(|names| {
            let pairs = || names.cells.iter().zip(&first.cells);
            let alike = pairs().filter(|(ours, theirs)| folded(ours) == folded(theirs)).count();
            names.cells.len() == first.cells.len() && alike > 0 && alike + 1 >= names.cells.len()
        });
        is_a_record || (has_its_names && self.rows.len() > 1)
    }
}

fn visible_among(sheets: &[Sheet]) -> impl Iterator<Item = &str> {
    let visible = sheets.iter().filter(|sheet| sheet.visible == SheetVisible::Visible);
    visible.map(|sheet| sheet.name.as_str())
}

/// Returns the names of the visible sheets. The workbook must already have been read successfully,
/// because this function does not check the limits.
pub fn visible_sheets(body: &[u8]) -> Vec<String> {
    let Ok(workbook) = Xlsx::new(Cursor::new(body)) else { return Vec::new() };
    visible_among(workbook.sheets_metadata()).map(Into::into).collect()
}
