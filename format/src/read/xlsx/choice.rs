//! Finds the sheet that has a workbook's table.

use std::io::Cursor;

use calamine::{Reader, Sheet, SheetType, SheetVisible, Xlsx};

use super::{
    Pace,
    sheet::{self, Workbook},
};
use crate::{
    model::{
        codes::{Refusal, RequestCode, listed, quoted},
        limits::UPLOAD_BYTES,
    },
    read::{
        YIELD_BYTES, folded,
        table::{
            ColumnName, Row, is_code,
            titles::{SAMPLE_BYTES, SAMPLE_ROWS, Shape, header_among},
        },
    },
};

/// Any number of sheets can name one large part of the archive, so the search must end somewhere.
const SEARCHED_SHEETS: usize = 100;

/// What the settings say of the table.
pub struct Wanted {
    pub sheet: Option<String>,
    pub key_names: Vec<String>,
    pub parser_version: u32,
    pub is_headerless: bool,
}

pub struct Choice {
    pub sheet: String,
    /// This is due unless the sheet is an error file, which need not have the dataset's name for it.
    pub unless_error_file: Option<Refusal>,
    /// This is the message of `several_sheets`, if another sheet could be the table or a part of it.
    pub doubt: Option<String>,
}

/// Takes the sheet that the settings name, or else the first visible one that has a table.
pub async fn choose(workbook: &mut Workbook, wanted: &Wanted) -> Result<Choice, Refusal> {
    let all = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let all = Vec::from_iter(all.cloned());
    let visible = Vec::from_iter(visible_among(&all));
    let mut choice = Choice { sheet: String::new(), unless_error_file: None, doubt: None };
    if let Some(name) = &wanted.sheet {
        if let Some(named) = all.iter().find(|sheet| folded(&sheet.name) == folded(name)) {
            return Ok(Choice { sheet: named.name.clone(), ..choice });
        }
        choice.unless_error_file = Some(RequestCode::InvalidWorkbook.because(format!(
            "the workbook has no sheet {}, only {}; rename the sheet, or correct the dataset's `sheet`",
            quoted(name),
            listed(all.iter().map(|sheet| sheet.name.as_str()))
        )));
    }
    let Some(&first) = visible.first() else {
        return Err(choice.unless_error_file.unwrap_or_else(|| {
            RequestCode::InvalidWorkbook
                .because("the workbook has no visible sheet of cells; show the one with the table")
        }));
    };
    choice.sheet = first.into();
    if wanted.sheet.is_some() || visible.len() == 1 {
        return Ok(choice);
    }

    if visible.len() > SEARCHED_SHEETS {
        choice.doubt = Some(format!(
            "the workbook has over {SEARCHED_SHEETS} sheets, and only the first would be read; send the \
             table by itself, or name its sheet in the dataset's `sheet`"
        ));
        return Ok(choice);
    }

    let (mut tops, mut pace) = (Vec::new(), Pace::default());
    for &name in &visible {
        // A sheet can take long without having a cell.
        pace.after(YIELD_BYTES).await;
        match Top::of(workbook, name, wanted, &mut pace).await {
            // Earlier releases did not open the other sheets, and may have begun this payload.
            Err(_) if wanted.parser_version < 3 => {}
            top => tops.push((name, top?)),
        }
    }
    // An empty table counts only in front, where a sheet of examples must not take its place.
    let has_table = |(name, top): &&(&str, Top)| {
        top.header.is_some_and(|_| top.record().is_some() || *name == first)
    };
    let mut tables = Vec::from_iter(tops.iter().filter(has_table));
    if tables.iter().any(|(_, top)| !top.has_key_among_records) {
        tables.retain(|(_, top)| !top.has_key_among_records);
    }
    if let [(_, table)] = tables[..] {
        tables.extend(tops.iter().filter(|(_, top)| top.header.is_none() && top.continues(table)));
    }
    let tables = Vec::from_iter(tables.into_iter().map(|(name, _)| *name));
    // Before edition 3 it was always the first sheet, and stored payloads are numbered by that.
    if let Some(&table) = tables.first().filter(|_| wanted.parser_version >= 3) {
        choice.sheet = table.into();
    }
    if tables.len() > 1 {
        choice.doubt = Some(format!(
            "the sheets {} each have a table that fits, and only one would be read; put all rows on \
             one sheet or send each by itself, or name one in the dataset's `sheet`",
            listed(tables.into_iter())
        ));
    }
    Ok(choice)
}

/// The first rows of a sheet.
struct Top {
    rows: Vec<sheet::SheetRow>,
    /// This is the position of the first record, if the sheet has a header that fits.
    header: Option<usize>,
    /// The key's name stands below another row as wide, as in a sheet that explains the columns.
    has_key_among_records: bool,
}

impl Top {
    async fn of(
        workbook: &mut Workbook,
        name: &str,
        wanted: &Wanted,
        pace: &mut Pace,
    ) -> Result<Self, Refusal> {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        let take = |row: sheet::SheetRow| {
            bytes += row.bytes;
            rows.push(row);
            Ok(rows.len() <= SAMPLE_ROWS && bytes < SAMPLE_BYTES)
        };
        sheet::each_row(workbook, name, &mut sheet::Extras::default(), UPLOAD_BYTES, pace, take)
            .await?;
        if wanted.is_headerless {
            let header = (!rows.is_empty()).then_some(0);
            return Ok(Self { rows, header, has_key_among_records: false });
        }
        let key = ColumnName::new(&wanted.key_names);
        let shapes = Vec::from_iter(rows.iter().map(|row| Shape::of(&row.as_row(0), &key)));
        let fits = |&at: &usize| match wanted.key_names.is_empty() {
            true => shapes[at].width > 1,
            false => shapes[at].has_key,
        };
        let at = header_among(&shapes).filter(fits);
        let has_no_value = |row: &sheet::SheetRow| !row.as_row(0).cells.into_iter().any(is_code);
        let has_key_among_records = at.is_some_and(|at| {
            at > 0 && shapes[at - 1].width >= shapes[at].width && rows.iter().all(has_no_value)
        });
        Ok(Self { rows, header: at.map(|at| at + 1), has_key_among_records })
    }

    fn record(&self) -> Option<Row<'_>> {
        Some(self.rows.get(self.header?)?.as_row(0))
    }

    /// Whether this sheet has more of the `table`'s records: with no header, or with most of its names.
    fn continues(&self, table: &Self) -> bool {
        let (Some(record), Some(first)) = (table.record(), self.rows.first()) else { return false };
        let first = first.as_row(0);
        let codes = |row: &Row<'_>| Vec::from_iter(row.cells.iter().map(|cell| is_code(cell)));
        let is_a_record = first.cells.len() > 1
            && codes(&first).contains(&true)
            && codes(&first) == codes(&record);
        let names = table.header.and_then(|at| Some(table.rows.get(at.checked_sub(1)?)?.as_row(0)));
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

/// The names of the visible sheets, of a workbook that has been read.
pub fn visible_sheets(body: &[u8]) -> Vec<String> {
    let Ok(workbook) = Xlsx::new(Cursor::new(body)) else { return Vec::new() };
    visible_among(workbook.sheets_metadata()).map(Into::into).collect()
}
