//! An instant up to the end of the year 9999.
//!
//! jiff's `Timestamp` stops a day earlier, and so cannot hold `9999-12-31`, the usual "no end".

use jiff::{
    Error, RoundMode, SignedDuration, Span, Timestamp, Unit, Zoned, ZonedRound,
    civil::{DateTime, date},
    fmt::strtime::BrokenDownTime,
    tz::{Offset, TimeZone},
};

const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);
const NANOS_PER_SECOND: i128 = 1_000_000_000;
/// After this many years the calendar repeats, weekdays and so daylight saving included.
const CYCLE_YEARS: i16 = 400;

/// An instant, which is held as its date and time in UTC.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Instant(DateTime);

impl Instant {
    pub fn at(local: DateTime, offset: Offset) -> Result<Self, Error> {
        local.checked_sub(SignedDuration::from_secs(offset.seconds().into())).map(Self)
    }

    pub fn from_epoch_nanos(nanos: i128) -> Option<Self> {
        let seconds = i64::try_from(nanos / NANOS_PER_SECOND).ok()?;
        let since = SignedDuration::new(seconds, (nanos % NANOS_PER_SECOND) as i32);
        EPOCH.checked_add(since).ok().map(Self)
    }

    pub fn utc(self) -> DateTime {
        self.0
    }

    /// Returns the nearest instant that a `Timestamp` can hold.
    pub fn timestamp(self) -> Timestamp {
        Offset::UTC.to_timestamp(self.0).unwrap_or(if self.0 < EPOCH {
            Timestamp::MIN
        } else {
            Timestamp::MAX
        })
    }

    pub fn since_epoch(self) -> SignedDuration {
        self.0.duration_since(EPOCH)
    }

    pub fn plus(self, span: Span) -> Result<Self, Error> {
        self.0.checked_add(span).map(Self)
    }

    pub fn truncated(self, unit: Unit, zone: TimeZone) -> Result<Self, Error> {
        let (zoned, years) = self.zoned_equivalent(zone)?;
        let cut = zoned.round(ZonedRound::new().smallest(unit).mode(RoundMode::Trunc))?;
        Self(Offset::UTC.to_datetime(cut.timestamp())).plus(Span::new().years(years))
    }

    /// Returns the fewest decimals of a second, out of 3, 6 and 9, that show the instant exactly.
    pub fn decimals(self) -> usize {
        match (self.0.microsecond(), self.0.nanosecond()) {
            (0, 0) => 3,
            (_, 0) => 6,
            _ => 9,
        }
    }

    /// Formats the instant as RFC 3339 in UTC.
    pub fn spelled(self, decimals: usize) -> String {
        format!("{:.decimals$}Z", self.0)
    }

    pub fn formatted(self, pattern: &str, zone: TimeZone) -> Result<String, Error> {
        let (zoned, years) = self.zoned_equivalent(zone)?;
        let mut parts = BrokenDownTime::from(&zoned);
        if years != 0 {
            parts.set_year(Some(zoned.year() + years))?;
            parts.set_timestamp(None);
        }
        parts.to_string(pattern)
    }

    /// Returns an equivalent time that jiff can place in a zone, and the number of years by which
    /// it is earlier than this instant.
    fn zoned_equivalent(self, zone: TimeZone) -> Result<(Zoned, i16), Error> {
        let years = if self.0.year() == DateTime::MAX.year() { CYCLE_YEARS } else { 0 };
        let earlier = if years == 0 { self } else { self.plus(Span::new().years(-years))? };
        Ok((Offset::UTC.to_timestamp(earlier.0)?.to_zoned(zone), years))
    }
}
