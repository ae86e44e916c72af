//! The tag: a string on every item that sorts as rows rank, and names the row that wrote it.
//!
//! `1#<version>#<request id>#<row>#<generation>`. The generation is `0`, or the id of a replay.
//! A snapshot's rank is a tag with no row, which sorts just below those of its rows. A row of an
//! error file has the request and the row that it corrects, and then its own after a dot each.

use std::fmt::Write;

use super::version::Version;
use crate::model::{ids::RequestId, versions};

pub const TAG_PREFIX: &str = "_forebay_";
const FORMAT: u8 = versions::TAG;
/// A row that a sender adds to an error file ranks after all of the original's.
const ADDED_ROW: u32 = 999_999_999;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tag(String);

/// What it means that a write's condition failed against a stored tag.
#[derive(Debug, PartialEq)]
pub enum TagConflict {
    /// An earlier attempt of this very write landed.
    Ours,
    Beaten,
    /// An older generation of the same row, which ranks higher only by a wrong version.
    OutdatedCopy,
}

/// What a tag says, part by part.
#[derive(Clone, Copy)]
pub struct TagParts<'a> {
    pub is_reset: bool,
    pub version: &'a str,
    pub origin: RequestId,
    /// Nothing for a snapshot's rank.
    pub row: Option<u32>,
    pub replay: Option<RequestId>,
}

impl Tag {
    pub fn new(
        Version(version): &Version,
        origin: RequestId,
        row: u32,
        replay: Option<RequestId>,
    ) -> Self {
        // One allocation, where `format!` would make four for each row.
        let mut tag = String::with_capacity(version.len() + if replay.is_some() { 88 } else { 52 });
        let _ = match replay {
            None => write!(tag, "{FORMAT}#{version}#{origin}#{row:09}#0"),
            Some(replay) => write!(tag, "{FORMAT}#{version}#{origin}#{row:09}#{replay}"),
        };
        Self(tag)
    }

    /// It sorts above the row that it corrects and any replay of that, and below the next row.
    pub fn of_resubmitted_row(
        Version(version): &Version,
        (original, original_row): (RequestId, Option<u32>),
        (request, row): (RequestId, u32),
        replay: Option<RequestId>,
    ) -> Self {
        let place = original_row.unwrap_or(ADDED_ROW).min(ADDED_ROW);
        let generation = replay.map_or("0".into(), |replay| replay.to_string());
        Self(format!("{FORMAT}#{version}#{original}#{place:09}.{request}.{row:09}#{generation}"))
    }

    pub fn of_snapshot(
        Version(version): &Version,
        origin: RequestId,
        replay: Option<RequestId>,
    ) -> Self {
        let generation = replay.map_or("0".into(), |replay| replay.to_string());
        Self(format!("{FORMAT}#{version}#{origin}##{generation}"))
    }

    pub fn stored(text: &str) -> Self {
        Self(text.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether both come from one request, or from its replays.
    pub fn shares_origin(&self, other: &Self) -> bool {
        self.0.split('#').nth(2) == other.0.split('#').nth(2)
    }

    /// Whether both also have one version.
    pub fn shares_rank(&self, other: &Self) -> bool {
        self.0.split('#').take(3).eq(other.0.split('#').take(3))
    }

    pub fn generation(&self) -> &str {
        self.0.rsplit('#').next().unwrap_or_default()
    }

    /// Nothing if Forebay did not write it.
    pub fn parts(&self) -> Option<TagParts<'_>> {
        let [format, version, origin, row, generation] =
            Vec::from_iter(self.0.split('#')).try_into().ok()?;
        let of_resubmitted_row = row.split_once('.').and_then(|(_, own)| own.split_once('.'));
        let (origin, row) = of_resubmitted_row.unwrap_or((origin, row));
        Some(TagParts {
            is_reset: format.parse() == Ok(versions::RESET_TAG),
            version,
            origin: origin.parse().ok()?,
            row: row.parse().ok(),
            replay: generation.parse().ok(),
        })
    }

    /// It sorts below every row's, and still names the row that wrote the item.
    pub fn reset(&self) -> Self {
        Self(format!("{}#{}", versions::RESET_TAG, self.0.split_once('#').unwrap_or_default().1))
    }

    /// Whether `stored` ranks higher only because a wrong setting gave this very row too high a version.
    pub fn corrects(&self, stored: &Self) -> bool {
        stored > self && self.against(stored.as_str()) == TagConflict::OutdatedCopy
    }

    pub fn is_replay(&self) -> bool {
        !self.0.ends_with("#0")
    }

    pub fn against(&self, stored: &str) -> TagConflict {
        match (origin_and_generation(&self.0), origin_and_generation(stored)) {
            (Some(ours), Some(theirs)) if ours == theirs => TagConflict::Ours,
            (Some(ours), Some(theirs)) if ours.0 == theirs.0 && ours.1 > theirs.1 => {
                TagConflict::OutdatedCopy
            }
            _ => TagConflict::Beaten,
        }
    }
}

fn origin_and_generation(tag: &str) -> Option<(&str, &str)> {
    tag.splitn(3, '#').nth(2)?.rsplit_once('#')
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::number::Decimal;

    fn number(text: &str) -> Version {
        Version(Decimal::from_json(text).unwrap().sortable())
    }

    fn tag(version: Option<&str>, request: u8, row: u32, replay: Option<u8>) -> Tag {
        let id = |n| format!("019b0000-0000-7000-8000-0000000000{n:02}").parse().unwrap();
        Tag::new(&version.map(number).unwrap_or_default(), id(request), row, replay.map(id))
    }

    #[test]
    fn tags_sort_by_version_then_arrival_then_position_then_generation() {
        let ascending = [
            tag(Some("99"), 9, 0, None).reset(),
            tag(None, 9, 0, None),
            tag(Some("-1"), 9, 0, None),
            tag(Some("9"), 2, 0, None),
            tag(Some("10"), 1, 9, None),
            tag(Some("10"), 1, 10, None),
            tag(Some("10"), 1, 10, Some(7)),
            tag(Some("10"), 1, 10, Some(8)),
            tag(Some("10"), 2, 0, None),
        ];
        assert!(ascending.is_sorted_by(|a, b| a < b));
    }

    #[test]
    fn a_snapshot_ranks_below_its_own_rows_and_above_older_ones() {
        let id = |n| format!("019b0000-0000-7000-8000-0000000000{n:02}").parse().unwrap();
        let rank = Tag::of_snapshot(&number("5"), id(2), Some(id(8)));
        assert!(tag(Some("5"), 1, 9, Some(9)) < rank && tag(Some("4.9"), 3, 0, None) < rank);
        assert!(rank < tag(Some("5"), 2, 0, None) && rank.shares_rank(&tag(Some("5"), 2, 0, None)));
    }

    #[test]
    fn a_replay_outdates_only_its_own_original_row() {
        let replayed = tag(Some("5"), 1, 3, Some(7));
        assert_eq!(
            replayed.against(tag(Some("500"), 1, 3, None).as_str()),
            TagConflict::OutdatedCopy
        );
        assert_eq!(replayed.against(tag(Some("500"), 1, 4, None).as_str()), TagConflict::Beaten);
        assert_eq!(replayed.against(tag(Some("5"), 1, 3, Some(8)).as_str()), TagConflict::Beaten);
        assert_eq!(replayed.against(replayed.as_str()), TagConflict::Ours);
    }
}
