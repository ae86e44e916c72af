//! The common date formats that start with the day or the month, and so need a `parse` setting.

use super::local::by_pattern;

const DATES: [&str; 13] = [
    "%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d/%m/%y", "%d.%m.%y", "%d-%m-%y", "%m/%d/%Y", "%m.%d.%Y",
    "%m-%d-%Y", "%m/%d/%y", "%m.%d.%y", "%m-%d-%y", "%y/%m/%d",
];
const TIMES_OF_DAY: [&str; 5] = ["", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p"];

pub fn all() -> impl Iterator<Item = String> {
    DATES.into_iter().flat_map(|date| TIMES_OF_DAY.map(|time| format!("{date}{time}")))
}

/// Returns the common patterns that match the text.
pub fn fitting(text: &str) -> Vec<String> {
    all().filter(|pattern| by_pattern(pattern, text, None).is_some()).collect()
}

/// Returns the pattern with its day and month swapped. Returns `None` if the year comes first, or
/// if the pattern lacks any of the three.
pub fn swapped(pattern: &str) -> Option<String> {
    let position = |marks: &[&str]| marks.iter().filter_map(|mark| pattern.find(mark)).min();
    let day = position(&["%d", "%e", "%-d"])?;
    let month = position(&["%m", "%-m"])?;
    if position(&["%Y", "%y"])? < day.min(month) {
        return None;
    }
    let plain = pattern.replace("%-d", "%d").replace("%e", "%d").replace("%-m", "%m");
    Some(Vec::from_iter(plain.split("%d").map(|piece| piece.replace("%m", "%d"))).join("%m"))
}
