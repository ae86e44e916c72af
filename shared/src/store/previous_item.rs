//! What a row's write found in the table, which an undo needs to know later.

use base64::{Engine, prelude::BASE64_STANDARD};
use forebay_format::map::tag::RowDigest;

/// The item that a row has replaced or deleted.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum PreviousItem {
    /// The row was not written, or no reply has shown what was there.
    #[default]
    Unknown,
    /// There was no item. With `merge`, there may have been one with none of the dataset's fields.
    None,
    /// The item had no tag.
    OfAnotherWriter,
    OfRow(RowDigest),
    /// The item was superseded. This and the next variant are recorded only for a row of several
    /// items, whose state does not show what happened to each.
    HigherRank,
    /// The item was not written, because of `only`.
    LeftAlone,
}

impl PreviousItem {
    /// Returns whether the write has replaced or deleted what this describes.
    pub fn was_replaced(self) -> bool {
        matches!(self, Self::None | Self::OfAnotherWriter | Self::OfRow(_))
    }
    /// Encodes a list as one character for each entry, or four for a digest.
    pub fn encode(list: &[Self]) -> String {
        let mut text = String::with_capacity(list.len());
        for previous in list {
            match previous {
                Self::Unknown => text.push('.'),
                Self::None => text.push('-'),
                Self::OfAnotherWriter => text.push('!'),
                Self::HigherRank => text.push('^'),
                Self::LeftAlone => text.push('_'),
                Self::OfRow(RowDigest(digest)) => BASE64_STANDARD.encode_string(digest, &mut text),
            }
        }
        text
    }

    /// Reverses [`encode`](Self::encode). The list ends at the first entry that is damaged.
    pub fn decode(text: &str) -> Vec<Self> {
        let mut rest = text.as_bytes();
        let next = || {
            let (previous, length) = match rest.first()? {
                b'.' => (Self::Unknown, 1),
                b'-' => (Self::None, 1),
                b'!' => (Self::OfAnotherWriter, 1),
                b'^' => (Self::HigherRank, 1),
                b'_' => (Self::LeftAlone, 1),
                _ => {
                    let mut digest = [0; 3];
                    BASE64_STANDARD.decode_slice(rest.get(..4)?, &mut digest).ok()?;
                    (Self::OfRow(RowDigest(digest)), 4)
                }
            };
            rest = &rest[length..];
            Some(previous)
        };
        std::iter::from_fn(next).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_survives_encoding_and_ends_where_it_is_damaged() {
        let row = PreviousItem::OfRow(RowDigest([251, 255, 0]));
        let list = [PreviousItem::None, row, PreviousItem::Unknown, PreviousItem::OfAnotherWriter];

        assert_eq!(PreviousItem::encode(&list), "-+/8A.!");
        assert_eq!(PreviousItem::decode("-+/8A.!"), list);
        assert_eq!(PreviousItem::decode("-+/"), [PreviousItem::None]);
    }
}
