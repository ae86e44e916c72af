//! The rules that CSV and workbooks share: which row is the header, and which rows are records.

pub mod correction;
mod doubts;
mod header;
mod row;
pub mod titles;

pub use doubts::Footer;
pub use header::{ColumnName, Header, folded};
pub use row::Row;

use correction::Added;
use header::Likeness;

use super::{Format, Manifest, Parsed, findings::Findings};
use crate::model::{
    codes::{Refusal, RequestCode, quoted},
    warnings::WarningCode,
};

/// Gives each row its part: a title, the header, or a record.
pub struct Table {
    pub key_names: Vec<String>,
    pub is_second_edition: bool,
    pub titles_to_skip: usize,
    /// Whether there is a blank row since the last record.
    pub after_gap: bool,
    header_is_stated: bool,
    header: Option<Header>,
    added: Option<Added>,
    format: Format,
}

impl Table {
    pub fn new(manifest: &Manifest) -> Self {
        Self {
            key_names: manifest.key_names(),
            is_second_edition: manifest.is_second_edition(),
            titles_to_skip: 0,
            after_gap: false,
            header_is_stated: manifest.csv.header_line.is_some(),
            header: None,
            added: None,
            format: manifest.format,
        }
    }

    pub fn header(&self) -> Option<&Header> {
        self.header.as_ref()
    }

    /// The record that a row gives, if it is one.
    pub fn take(
        &mut self,
        row: &Row<'_>,
        findings: &mut Findings,
        keep: bool,
    ) -> Result<Option<Parsed>, Refusal> {
        let may_be_header = self.header.is_none() && self.titles_to_skip == 0;
        if may_be_header && self.is_second_edition && correction::is_header(row) {
            self.added = Some(Added::in_header(row));
            (findings.is_correction, findings.needs_second_edition) = (true, true);
        }
        let restored = self.added.as_ref().map(|added| added.restore(row));
        let taken = self.take_restored(restored.as_ref().unwrap_or(row), findings, keep);
        taken.map_err(|refusal| self.of_this_format(refusal))
    }

    fn take_restored(
        &mut self,
        row: &Row<'_>,
        findings: &mut Findings,
        keep: bool,
    ) -> Result<Option<Parsed>, Refusal> {
        if row.filled() == 0 {
            self.after_gap = true;
            return Ok(None);
        }
        if self.titles_to_skip > 0 {
            self.titles_to_skip -= 1;
            return Ok(None);
        }
        let Some(header) = &self.header else {
            self.header = Some(Header::new(row, &self.key_names)?);
            self.after_gap = false;
            return Ok(None);
        };
        // Files that were joined repeat their header.
        match header.likeness(row, findings.records == 0) {
            Likeness::Same => return Ok(None),
            Likeness::SameButForCase if self.is_second_edition => {
                findings.needs_second_edition = true;
                return Ok(None);
            }
            Likeness::OtherHeader if self.is_second_edition => {
                return Err(second_header(row, header));
            }
            Likeness::Data => {}
            _ if self.header_is_stated => {}
            _ => findings.warn(WarningCode::HeaderUnsure, || doubts::two_headers(row, header)),
        }
        findings.footer.note(row, findings.records, std::mem::take(&mut self.after_gap));
        findings.needs_second_edition |= header.has_index(row);
        Ok(Some(Parsed::Record(keep.then(|| header.record(row)))))
    }

    pub fn end(&self, findings: &mut Findings) -> Result<Parsed, Refusal> {
        let header = self.header.as_ref().ok_or_else(super::empty)?;
        if findings.records == 0 && self.is_second_edition {
            doubts::check_lone_header(header, &self.key_names, self.format, findings)
                .map_err(|refusal| self.of_this_format(refusal))?;
        }
        Ok(Parsed::End)
    }

    fn of_this_format(&self, refusal: Refusal) -> Refusal {
        match self.format {
            Format::Xlsx => Refusal { code: RequestCode::InvalidWorkbook, ..refusal },
            _ => refusal,
        }
    }
}

fn invalid(message: String) -> Refusal {
    RequestCode::InvalidCsv.because(message)
}

fn second_header(row: &Row<'_>, header: &Header) -> Refusal {
    invalid(format!(
        "line {} is a second header, {}, which differs from {}; send each file by itself, or if \
         the first is a title, set the dataset's `csv.header_line`",
        row.line,
        quoted(&row.text()),
        quoted(&header.text)
    ))
}
