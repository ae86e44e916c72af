//! Keeps an error file's rows until its columns are all known. The rows of a large file go to a
//! temporary file, so that memory does not grow with their number.

use std::io::{self, BufReader, BufWriter, Seek, SeekFrom, Write};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tempfile::SpooledTempFile;

const BYTES_IN_MEMORY: usize = 8 << 20;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct ErrorLine {
    pub(super) cells: Vec<ErrorCell>,
    /// The row's line in the sender's file.
    pub(super) line: Option<u32>,
    pub(super) error: String,
    /// The row's position in the request that the file corrects.
    pub(super) original_row: Option<u32>,
    /// The cells that are under no column's name. They are written after the added columns, so the
    /// row is rejected again unless the sender corrects it.
    pub(super) extra_cells: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ErrorCell {
    pub(super) column: usize,
    pub(super) text: String,
    pub(super) is_wrong: bool,
}

pub(super) struct ErrorLines {
    file: Mutex<BufWriter<SpooledTempFile>>,
    count: usize,
    /// The first failure to write, which is reported when the rows are read.
    failure: Option<String>,
}

impl Default for ErrorLines {
    fn default() -> Self {
        let file = BufWriter::new(SpooledTempFile::new(BYTES_IN_MEMORY));
        Self { file: Mutex::new(file), count: 0, failure: None }
    }
}

impl ErrorLines {
    pub fn len(&self) -> usize {
        self.count
    }

    pub fn push(&mut self, line: &ErrorLine) {
        self.count += 1;
        if let Err(error) = serde_json::to_writer(self.file.get_mut(), line) {
            self.failure.get_or_insert(error.to_string());
        }
    }

    /// Calls `visit` for each row, in order.
    pub fn for_each<E: From<io::Error>>(
        &self,
        mut visit: impl FnMut(ErrorLine) -> Result<(), E>,
    ) -> Result<(), E> {
        if let Some(failure) = &self.failure {
            return Err(io::Error::other(failure.clone()).into());
        }
        let mut writer = self.file.lock();
        writer.flush()?;
        let file = writer.get_mut();
        file.rewind()?;
        for line in serde_json::Deserializer::from_reader(BufReader::new(&mut *file)).into_iter() {
            visit(line.map_err(io::Error::from)?)?;
        }
        file.seek(SeekFrom::End(0))?;
        Ok(())
    }
}
