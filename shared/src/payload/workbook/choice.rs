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
    payload::{
        folded,
        table::{
            ColumnName,
            titles::{SAMPLE_BYTES, SAMPLE_ROWS, Shape, header_among},
        },
    },
};

/// What the settings say of the table.
pub struct Wanted {
    pub sheet: Option<String>,
    pub key_names: Vec<String>,
    pub edition: u32,
    pub is_headerless: bool,
}

pub struct Choice {
    pub sheet: String,
    /// This is due unless the sheet is an error file, which need not have the dataset's name for it.
    pub unless_correction: Option<Refusal>,
    /// This is the message of `several_sheets`, if another sheet could be the table or a part of it.
    pub doubt: Option<String>,
}

/// Takes the sheet that the settings name, or else the first visible one that has a table.
pub async fn choose(workbook: &mut Workbook, wanted: &Wanted) -> Result<Choice, Refusal> {
    let all = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let all = Vec::from_iter(all.cloned());
    let visible = Vec::from_iter(visible_among(&all));
    let mut choice = Choice { sheet: String::new(), unless_correction: None, doubt: None };
    if let Some(name) = &wanted.sheet {
        if let Some(named) = all.iter().find(|sheet| folded(&sheet.name) == folded(name)) {
            return Ok(Choice { sheet: named.name.clone(), ..choice });
        }
        choice.unless_correction = Some(RequestCode::InvalidWorkbook.because(format!(
            "the workbook has no sheet {}, only {}; rename the sheet, or correct the dataset's `sheet`",
            quoted(name),
            listed(all.iter().map(|sheet| sheet.name.as_str()))
        )));
    }
    let Some(&first) = visible.first() else {
        return Err(choice.unless_correction.unwrap_or_else(|| {
            RequestCode::InvalidWorkbook
                .because("the workbook has no visible sheet of cells; show the one with the table")
        }));
    };
    choice.sheet = first.into();
    if wanted.sheet.is_some() || visible.len() == 1 {
        return Ok(choice);
    }

    let (mut tables, mut pace) = (Vec::new(), Pace::default());
    for &name in &visible {
        // An empty table counts only in front, where a sheet of examples must not take its place.
        let rows = rows_under_a_header(workbook, name, wanted, &mut pace).await?;
        if rows.is_some_and(|rows| rows > 0 || name == first) {
            tables.push(name);
        }
    }
    // Before edition 3 it was always the first sheet, and stored payloads are numbered by that.
    if let Some(&table) = tables.first().filter(|_| wanted.edition >= 3) {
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

/// Counts the first few rows under a sheet's header. Gives `None` if it has no header that fits.
async fn rows_under_a_header(
    workbook: &mut Workbook,
    name: &str,
    wanted: &Wanted,
    pace: &mut Pace,
) -> Result<Option<usize>, Refusal> {
    let (mut rows, mut bytes) = (Vec::new(), 0);
    let take = |row: sheet::SheetRow| {
        bytes += row.bytes;
        rows.push(row);
        Ok(rows.len() <= SAMPLE_ROWS && bytes < SAMPLE_BYTES)
    };
    sheet::each_row(workbook, name, &mut sheet::Extras::default(), UPLOAD_BYTES, pace, take)
        .await?;
    let key = ColumnName::new(&wanted.key_names);
    let shapes = Vec::from_iter(rows.iter().map(|row| Shape::of(&row.as_row(0), &key)));
    if wanted.is_headerless {
        return Ok(Some(shapes.len()).filter(|rows| *rows > 0));
    }
    let fits = |&at: &usize| match wanted.key_names.is_empty() {
        true => shapes[at].width > 1,
        false => shapes[at].has_key,
    };
    Ok(header_among(&shapes).filter(fits).map(|at| shapes.len() - at - 1))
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
