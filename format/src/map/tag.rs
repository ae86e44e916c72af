//! The tag: a string on every item that sorts by rank, and identifies the row that wrote the item.
//!
//! Its format is `1#<version>#<request id>#<row>#<generation>`. The generation is `0`, or the id of
//! a replay. A snapshot's rank is a tag with no row, which sorts just below the tags of the
//! snapshot's rows. The tag of a row in a resubmitted error file has the request and the row that
//! it corrects, and the row is followed by `.<own request id>.<own row>`.

use std::fmt::Write;

use super::version::Version;
use crate::model::{ids::RequestId, versions};

pub use crate::model::ids::TAG_PREFIX;
const FORMAT: u8 = versions::TAG;
/// This is the position of a row that a sender has added to an error file. Such a row ranks above
/// all the rows of the original request.
const ADDED_ROW: u32 = 999_999_999;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tag(String);

/// The reason why a write's condition failed against a stored tag.
#[derive(Debug, PartialEq)]
pub enum TagConflict {
    /// An earlier attempt of this same write has succeeded.
    Ours,
    /// The stored tag belongs to another row, or to a later generation of this row.
    Superseded,
    /// The stored tag is from an older generation of the same row, and ranks higher only because
    /// its version was wrong.
    OlderGeneration,
}

/// Three bytes that identify the row that a tag names, whatever the tag's version and generation.
/// Two rows have the same digest once in 16 million times.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RowDigest(pub [u8; 3]);

impl RowDigest {
    /// Returns the digest of a request's row, or with `None`, of its rank as a snapshot.
    pub fn of(request: RequestId, row: Option<u32>) -> Self {
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(request.as_bytes());
        checksum.update(&row.unwrap_or(u32::MAX).to_be_bytes());
        let [first, second, third, _] = checksum.finalize().to_be_bytes();
        Self([first, second, third])
    }
}

/// The parsed parts of a tag.
#[derive(Clone, Copy)]
pub struct TagParts<'a> {
    pub is_reset: bool,
    pub version: &'a str,
    pub origin: RequestId,
    /// This is `None` for a snapshot's rank.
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
        // This makes one allocation for each row, where `format!` would make four.
        let mut tag = String::with_capacity(version.len() + if replay.is_some() { 88 } else { 52 });
        let _ = match replay {
            None => write!(tag, "{FORMAT}#{version}#{origin}#{row:09}#0"),
            Some(replay) => write!(tag, "{FORMAT}#{version}#{origin}#{row:09}#{replay}"),
        };
        Self(tag)
    }

    /// Returns the tag for a row of a resubmitted error file. The tag sorts above the row that it
    /// corrects and any replay of that row, and below the next row.
    pub fn of_resubmitted_row(
        Version(version): &Version,
        (original, original_row): (RequestId, Option<u32>),
        (request, row): (RequestId, u32),
        replay: Option<RequestId>,
    ) -> Self {
        let position = original_row.unwrap_or(ADDED_ROW).min(ADDED_ROW);
        let generation = replay.map_or("0".into(), |replay| replay.to_string());
        Self(format!("{FORMAT}#{version}#{original}#{position:09}.{request}.{row:09}#{generation}"))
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

    /// Returns whether both tags come from one request, or from its replays.
    pub fn shares_origin(&self, other: &Self) -> bool {
        self.0.split('#').nth(2) == other.0.split('#').nth(2)
    }

    /// Returns whether a rank is below this one, or is of the same row.
    pub fn covers(&self, rank: &Self) -> bool {
        rank < self || rank.is_same_row(self)
    }

    /// Returns whether both tags name one row, whatever their versions and generations.
    pub fn is_same_row(&self, other: &Self) -> bool {
        let both = self.parts().zip(other.parts());
        both.is_some_and(|(ours, theirs)| (ours.origin, ours.row) == (theirs.origin, theirs.row))
    }

    /// Returns whether both tags have the same format, version and original request.
    pub fn shares_version_and_origin(&self, other: &Self) -> bool {
        self.0.split('#').take(3).eq(other.0.split('#').take(3))
    }

    pub fn generation(&self) -> &str {
        self.0.rsplit('#').next().unwrap_or_default()
    }

    /// Parses the tag. Returns `None` if Forebay did not write it.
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

    /// Returns `None` if Forebay did not write the tag.
    pub fn row_digest(&self) -> Option<RowDigest> {
        self.parts().map(|parts| RowDigest::of(parts.origin, parts.row))
    }

    pub fn is_reset(&self) -> bool {
        self.parts().is_some_and(|parts| parts.is_reset)
    }

    /// Returns whether a snapshot with this `watermark` supersedes the tag's row. A snapshot
    /// supersedes none of its own rows.
    pub fn is_below_watermark(&self, watermark: &Self) -> bool {
        self < watermark && !self.shares_origin(watermark)
    }

    /// Returns a tag that sorts below every row's tag, and still identifies the same row.
    pub fn reset(&self) -> Self {
        Self(format!("{}#{}", versions::RESET_TAG, self.0.split_once('#').unwrap_or_default().1))
    }

    /// Returns whether `stored` ranks higher only because a wrong setting gave this same row too
    /// high a version.
    pub fn corrects(&self, stored: &Self) -> bool {
        stored > self && self.against(stored.as_str()) == TagConflict::OlderGeneration
    }

    pub fn is_replay(&self) -> bool {
        !self.0.ends_with("#0")
    }

    /// Explains why a write with this tag failed its condition against the `stored` tag.
    pub fn against(&self, stored: &str) -> TagConflict {
        match (origin_and_generation(&self.0), origin_and_generation(stored)) {
            (Some(ours), Some(theirs)) if ours == theirs => TagConflict::Ours,
            (Some(ours), Some(theirs)) if ours.0 == theirs.0 && ours.1 > theirs.1 => {
                TagConflict::OlderGeneration
            }
            _ => TagConflict::Superseded,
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
        assert!(
            rank < tag(Some("5"), 2, 0, None)
                && rank.shares_version_and_origin(&tag(Some("5"), 2, 0, None))
        );
    }

    #[test]
    fn a_replay_outdates_only_its_own_original_row() {
        let replayed = tag(Some("5"), 1, 3, Some(7));
        assert_eq!(
            replayed.against(tag(Some("500"), 1, 3, None).as_str()),
            TagConflict::OlderGeneration
        );
        assert_eq!(
            replayed.against(tag(Some("500"), 1, 4, None).as_str()),
            TagConflict::Superseded
        );
        assert_eq!(
            replayed.against(tag(Some("5"), 1, 3, Some(8)).as_str()),
            TagConflict::Superseded
        );
        assert_eq!(replayed.against(replayed.as_str()), TagConflict::Ours);
    }
}
