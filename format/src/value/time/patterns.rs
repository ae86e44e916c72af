//! The usual spellings of a date that start with its day or its month, and so need `parse`.

use super::by_pattern;

const DATES: [&str; 13] = [
    "%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d/%m/%y", "%d.%m.%y", "%d-%m-%y", "%m/%d/%Y", "%m.%d.%Y",
    "%m-%d-%Y", "%m/%d/%y", "%m.%d.%y", "%m-%d-%y", "%y/%m/%d",
];
const TIMES_OF_DAY: [&str; 5] = ["", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p"];

pub fn all() -> impl Iterator<Item = String> {
    DATES.into_iter().flat_map(|date| TIMES_OF_DAY.map(|time| format!("{date}{time}")))
}

/// Those that read this text.
pub fn fitting(text: &str) -> Vec<String> {
    all().filter(|pattern| by_pattern(pattern, text, None).is_some()).collect()
}

/// The same pattern with the day and the month in each other's places, unless the year comes first.
pub fn swapped(pattern: &str) -> Option<String> {
    let place = |marks: &[&str]| marks.iter().filter_map(|mark| pattern.find(mark)).min();
    let (day, month) = (place(&["%d", "%e", "%-d"])?, place(&["%m", "%-m"])?);
    if place(&["%Y", "%y"])? < day.min(month) {
        return None;
    }
    let plain = pattern.replace("%-d", "%d").replace("%e", "%d").replace("%-m", "%m");
    Some(Vec::from_iter(plain.split("%d").map(|piece| piece.replace("%m", "%d"))).join("%m"))
}
