//! Formats a seed's store calls as text, which can be compared before and after a change that
//! should alter no call.

use std::{fs, path::Path};

use forebay_tests::journal::Journal;

pub fn text(journal: &Journal) -> String {
    let lines: Vec<_> = journal.entries().iter().map(ToString::to_string).collect();
    lines.join("\n") + "\n"
}

/// Writes the trace to the folder that `FOREBAY_SIM_TRACE` names when it is dropped, so that a seed
/// that fails has a trace too.
pub struct SavedOnDrop {
    pub seed: u64,
    pub journal: Journal,
}

impl Drop for SavedOnDrop {
    fn drop(&mut self) {
        if let Some(folder) = std::env::var_os("FOREBAY_SIM_TRACE") {
            fs::create_dir_all(&folder).unwrap();
            let file = Path::new(&folder).join(format!("{}.txt", self.seed));
            fs::write(file, text(&self.journal)).unwrap();
        }
    }
}
