//! Checks the lengths and counts in a page before it is decoded, because the decoder panics on wrong ones.

use bytes::Bytes;
use parquet::basic::Encoding;

use crate::model::limits::RECORD_BYTES;

/// Returns `None` if the page is damaged. It has at most `count` strings, which begin at `start`.
pub fn make_strings_safe(
    page: &mut Bytes,
    start: usize,
    encoding: Encoding,
    count: u32,
) -> Option<()> {
    let mut rest = page.get(start..)?;
    let mut prefixes = None;
    match encoding {
        Encoding::PLAIN => {
            while let Some(after) = rest
                .split_first_chunk()
                .and_then(|(length, after)| after.get(u32::from_le_bytes(*length) as usize..))
            {
                rest = after;
            }
            // The decoder panics if it finds too few bytes for a length, but reports an impossible one.
            *page = [&page[..page.len() - rest.len()], &i32::MAX.to_le_bytes()].concat().into();
            return Some(());
        }
        Encoding::DELTA_BYTE_ARRAY => prefixes = Some(lengths(&mut rest, count)?.count),
        Encoding::DELTA_LENGTH_BYTE_ARRAY => {}
        _ => return Some(()),
    }
    let own = lengths(&mut rest, count)?;
    (own.sum <= rest.len() as u64 && prefixes.is_none_or(|prefixes| prefixes == own.count))
        .then_some(())
}

/// Returns whether values in the encoding `DELTA_BINARY_PACKED` state that there are none of them.
pub fn has_no_deltas(mut values: &[u8]) -> bool {
    std::iter::from_fn(|| varint(&mut values)).nth(2) == Some(0)
}

/// Reads an unsigned integer of seven bits a byte.
fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let length = 1 + bytes.iter().take(10).position(|byte| *byte < 0x80)?;
    Some(
        bytes
            .split_off(..length)?
            .iter()
            .rfold(0, |higher, byte| higher << 7 | u64::from(byte & 0x7f)),
    )
}

pub fn signed_varint(bytes: &mut &[u8]) -> Option<i64> {
    varint(bytes).map(|zigzag| (zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
}

#[derive(Default)]
struct Lengths {
    count: u64,
    sum: u64,
}

/// Reads lengths in the encoding `DELTA_BINARY_PACKED`, none of which may be negative.
fn lengths(bytes: &mut &[u8], at_most: u32) -> Option<Lengths> {
    let (block, miniblocks, count) = (varint(bytes)?, varint(bytes)?, varint(bytes)?);
    let per_miniblock =
        block.checked_div(miniblocks).filter(|it| (1..=RECORD_BYTES as u64).contains(it))?;
    let mut length = signed_varint(bytes)? as i32;
    let mut found = Lengths::default();
    if count > 0 {
        found = Lengths {
            count: 1,
            sum: u64::try_from(length).ok().filter(|_| count <= at_most.into())?,
        };
    }
    while found.count < count {
        let least_delta = signed_varint(bytes)? as i32;
        for &width in bytes.split_off(..usize::try_from(miniblocks).ok()?)? {
            if found.count == count {
                break;
            }
            let width = Some(usize::from(width)).filter(|width| *width <= 32)?;
            let packed = bytes.split_off(..width * per_miniblock as usize / 8)?;
            for first_bit in
                (0..per_miniblock.min(count - found.count) as usize).map(|at| at * width)
            {
                let word = packed
                    .iter()
                    .skip(first_bit / 8)
                    .take(5)
                    .rfold(0, |higher, byte| higher << 8 | u64::from(*byte));
                let delta = word >> (first_bit % 8) & ((1 << width) - 1);
                length = length.wrapping_add(least_delta).wrapping_add(delta as i32);
                found = Lengths {
                    count: found.count + 1,
                    sum: found.sum + u64::try_from(length).ok()?,
                };
            }
        }
    }
    Some(found)
}
