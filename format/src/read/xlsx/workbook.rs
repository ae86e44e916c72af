//! Reads a workbook from start to end: checks its size, chooses its sheet and sends the rows.

use std::{io::Cursor, sync::mpsc::Sender};

use calamine::{Reader, Xlsx, XlsxError};

use super::{
    archive,
    choice::{self, SheetChoice, SheetCriteria},
    formulas,
    refusals::damaged,
    sheet::{SheetExtras, SheetRow, each_row},
    yielder::Yielder,
};
use crate::{
    model::{
        errors::Refusal,
        limits::{UPLOAD_BYTES, WORKBOOK_XML_TIMES},
    },
    read::{sniff, table::resubmitted},
};

/// Sends the rows of the table's sheet to `rows`. Returns the message of the `several_sheets` check
/// if that check fails.
pub async fn read(
    body: Vec<u8>,
    criteria: SheetCriteria,
    max_inflated_bytes: u64,
    rows: Sender<SheetRow>,
) -> Result<Option<String>, Refusal> {
    if sniff::is_old_office_file(&body) {
        let is_encrypted = matches!(Xlsx::new(Cursor::new(body)), Err(XlsxError::Password));
        return Err(sniff::old_office_file(is_encrypted));
    }

    let max_xml_bytes = (max_inflated_bytes * WORKBOOK_XML_TIMES).min(UPLOAD_BYTES);
    let measured = archive::measure(&body, max_xml_bytes).await?;
    drop(body);
    let mut workbook = Xlsx::new(Cursor::new(measured.archive)).map_err(damaged)?;
    let SheetChoice { sheet, mut refusal_unless_error_file, several_sheets } =
        choice::choose(&mut workbook, &criteria).await?;

    let mut extras = SheetExtras::default();
    let mut yielder = Yielder::default();
    if measured.has_formulas && refusal_unless_error_file.is_none() {
        extras.unsaved_formulas =
            formulas::unsaved(&mut workbook, &sheet, measured.is_uncalculated, &mut yielder)
                .await?;
    }
    if measured.merges_rows && criteria.parser_version >= 3 {
        let ranges = workbook.merge_cells_by_sheet_name(&sheet).map_err(damaged)?;
        extras.merges = ranges.into_iter().map(|range| (range.start, range.end.0)).collect();
    }

    let send = |row: SheetRow| {
        if let Some(refusal) = refusal_unless_error_file.take()
            && !resubmitted::is_header(&row.as_row(0))
        {
            return Err(refusal);
        }
        // The send cannot fail, because the receiver is dropped only together with this future.
        let _ = rows.send(row);
        Ok(true)
    };
    each_row(&mut workbook, &sheet, &mut extras, max_inflated_bytes, &mut yielder, send).await?;
    match refusal_unless_error_file {
        Some(refusal) => Err(refusal),
        None => Ok(several_sheets),
    }
}
