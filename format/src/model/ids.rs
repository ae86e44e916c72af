//! Typed names and ids. Each is safe to place in an S3 key, a header or a log line.

use std::{fmt, str::FromStr, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::clock::Clock;

/// The name of every attribute that Forebay adds to an item starts with this.
pub const TAG_PREFIX: &str = "_forebay_";

/// Identifies one request. It is a UUIDv7, so ids sort by arrival.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RequestId(Uuid);

impl RequestId {
    pub fn new(clock: &Clock) -> Self {
        Self::at(clock.now(), clock.random())
    }

    /// Returns an id that depends only on `time` and `bits`.
    pub fn derived(time: Timestamp, bits: u64) -> Self {
        Self::at(time, bits >> 2)
    }

    /// Returns an id that sorts before every id made at `time` or later.
    pub fn before(time: Timestamp) -> Self {
        Self(Uuid::from_u64_pair(millis(time) << 16, 0))
    }

    // The 12 bits after the version hold the fraction of the millisecond (RFC 9562, method 3),
    // so two requests that follow each other within one millisecond still rank in order.
    fn at(time: Timestamp, random: u64) -> Self {
        let nanos = u64::from(time.subsec_nanosecond().unsigned_abs() % 1_000_000);
        let high = (millis(time) << 16) | 0x7000 | (nanos * 4096 / 1_000_000);
        Self(Uuid::from_u64_pair(high, (0b10 << 62) | random))
    }

    /// Returns the time at which the request arrived, to the millisecond.
    pub fn received_at(self) -> Timestamp {
        let millis = (self.0.as_u64_pair().0 >> 16).cast_signed();
        Timestamp::from_millisecond(millis).unwrap_or(Timestamp::MAX)
    }

    pub(crate) fn as_bytes(&self) -> &[u8; 16] {
        self.0.as_bytes()
    }

    /// Returns the index of the worker, out of `shares` workers, that this request belongs to.
    pub fn share(self, shares: u32) -> u32 {
        (self.0.as_u64_pair().1 % u64::from(shares.max(1))) as u32
    }
}

fn millis(time: Timestamp) -> u64 {
    time.as_millisecond().max(0).unsigned_abs()
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for RequestId {
    type Err = uuid::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Uuid::try_parse(text).map(Self)
    }
}

/// The text cannot name a dataset or a sender.
#[derive(Debug, thiserror::Error)]
#[error(
    "a name is 1 to 64 ASCII letters, digits, `-` or `_`, since it is part of URLs and S3 keys"
)]
pub struct InvalidName;

macro_rules! name {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(Arc<str>);

        impl $name {
            /// Returns the name as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = InvalidName;

            fn from_str(text: &str) -> Result<Self, InvalidName> {
                let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
                let valid = (1..=64).contains(&text.len()) && text.bytes().all(allowed);
                if valid { Ok(Self(text.into())) } else { Err(InvalidName) }
            }
        }

        impl TryFrom<String> for $name {
            type Error = InvalidName;

            fn try_from(text: String) -> Result<Self, InvalidName> {
                text.parse()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

name! {
    /// Names a dataset in the settings.
    DatasetName
}
name! {
    /// Names a sender in the settings.
    SenderName
}

impl SenderName {
    /// Returns the sender that `FOREBAY_TOKEN_SHA256` authenticates.
    pub fn default_sender() -> Self {
        Self("default".into())
    }

    /// Returns the sender of the requests that `forebay dev` accepts without credentials.
    pub fn anonymous() -> Self {
        Self("anonymous".into())
    }

    pub fn built_in() -> [Self; 2] {
        [Self::default_sender(), Self::anonymous()]
    }

    pub fn is_built_in(&self) -> bool {
        matches!(self.as_str(), "default" | "anonymous")
    }
}

/// All that is needed to find a request's objects and state.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestRef {
    pub dataset: DatasetName,
    pub sender: SenderName,
    pub id: RequestId,
}

/// Distinguishes the copies of one request's payload. Redriving an unreadable payload makes a new
/// copy under a new key, so that a slow run that is still deleting the old copy cannot delete the
/// new one.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct CopyId(pub u64);

impl CopyId {
    /// The body as it arrived.
    pub const ORIGINAL: Self = Self(0);
    /// The first copy of a replay. This id lets a listing tell a replay from a new arrival.
    pub const REPLAY: Self = Self(1);

    pub fn new(clock: &Clock) -> Self {
        Self(clock.random().max(2))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_version_7_and_sort_by_arrival_within_a_millisecond() {
        let at = |text: &str, random| RequestId::at(text.parse().unwrap(), random);
        let earlier = at("2026-03-01T11:00:02.113100Z", u64::MAX >> 2);
        let later = at("2026-03-01T11:00:02.113101Z", 0);

        assert!(earlier.to_string() < later.to_string());
        assert_eq!(later.0.get_version_num(), 7);
        assert_eq!(later.received_at().to_string(), "2026-03-01T11:00:02.113Z");
        assert!(RequestId::before(later.received_at()) < earlier);
    }
}
