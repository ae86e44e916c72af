//! Writes a column's value as JSON, as its logical type says.

use std::{fmt::Display, io::Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use half::f16;
use jiff::{SignedDuration, civil::date};
use num_bigint::BigInt;
use parquet::{
    basic::{ConvertedType, LogicalType, TimeUnit},
    data_type::Int96,
    schema::types::Type,
};
use serde::Serialize;
use uuid::Uuid;

use super::column::Physical;
use crate::value::json::{BINARY_PREFIX, NON_FINITE, UNSTORABLE_PREFIX};

const SECONDS_IN_A_DAY: i64 = 86_400;
const JULIAN_DAY_OF_1970: i64 = 2_440_588;
/// The calendar repeats itself after 400 years, which are this many days.
const DAYS_IN_400_YEARS: i64 = 146_097;
/// No writer has wider decimals than these, and longer ones would take long to print.
const MAX_DECIMAL_BYTES: usize = 32;
const MAX_SCALE: usize = 77;

/// A time comes with the number of its decimals, which its unit gives.
#[derive(Clone, Copy)]
pub enum Spelling {
    Plain,
    Unsigned,
    Decimal { scale: usize },
    Float16,
    Date,
    TimeOfDay { decimals: u32 },
    Timestamp { decimals: u32, is_utc: bool },
    Text,
    Uuid,
    Unstorable(&'static str),
}

impl Spelling {
    pub fn of(column: &Type) -> Self {
        let decimals = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => 3,
            TimeUnit::MICROS => 6,
            TimeUnit::NANOS => 9,
        };
        let info = column.get_basic_info();
        // The crate derives the converted type from the logical one, wherever that says as much.
        match (info.logical_type_ref(), info.converted_type()) {
            (Some(LogicalType::Timestamp(time)), _) => Self::Timestamp {
                decimals: decimals(&time.unit),
                is_utc: time.is_adjusted_to_u_t_c,
            },
            (Some(LogicalType::Time(time)), _) => {
                Self::TimeOfDay { decimals: decimals(&time.unit) }
            }
            (Some(LogicalType::Uuid), _) => Self::Uuid,
            (Some(LogicalType::Float16), _) => Self::Float16,
            (_, ConvertedType::UTF8 | ConvertedType::ENUM | ConvertedType::JSON) => Self::Text,
            (_, ConvertedType::DECIMAL) => match usize::try_from(column.get_scale()) {
                Ok(scale @ ..=MAX_SCALE) => Self::Decimal { scale },
                _ => Self::Unstorable("DECIMAL of this scale"),
            },
            (_, ConvertedType::DATE) => Self::Date,
            (_, ConvertedType::TIME_MILLIS) => Self::TimeOfDay { decimals: 3 },
            (_, ConvertedType::TIME_MICROS) => Self::TimeOfDay { decimals: 6 },
            (_, ConvertedType::TIMESTAMP_MILLIS) => Self::Timestamp { decimals: 3, is_utc: true },
            (_, ConvertedType::TIMESTAMP_MICROS) => Self::Timestamp { decimals: 6, is_utc: true },
            (
                _,
                ConvertedType::UINT_8
                | ConvertedType::UINT_16
                | ConvertedType::UINT_32
                | ConvertedType::UINT_64,
            ) => Self::Unsigned,
            (_, ConvertedType::INTERVAL) => Self::Unstorable("INTERVAL"),
            _ => Self::Plain,
        }
    }

    pub fn write(self, value: Physical<'_>, json: &mut Vec<u8>) {
        match (self, value) {
            (Self::Unstorable(name), _) => write_unstorable(name, json),
            (Self::Unsigned, Physical::Int32(bits)) => write_json(bits.cast_unsigned(), json),
            (_, Physical::Int32(number)) => self.write_integer(number.into(), json),
            (_, Physical::Int64(number)) => self.write_integer(number, json),
            (_, Physical::Int96(time)) => write_int96(time, json),
            (_, Physical::Boolean(truth)) => write_json(truth, json),
            (_, Physical::Float(number)) => write_float(number, json),
            (_, Physical::Double(number)) => write_float(number, json),
            (_, Physical::Bytes(bytes)) => self.write_bytes(bytes, json),
        }
    }

    fn write_integer(self, number: i64, json: &mut Vec<u8>) {
        match self {
            Self::Unsigned => write_json(number.cast_unsigned(), json),
            Self::Decimal { scale } => write_decimal(number, scale, json),
            Self::Date => write_text(format_args!("\"{}\"", day(number)), json),
            Self::TimeOfDay { decimals } => {
                write_text(format_args!("\"{}\"", time_of_day(number, decimals)), json)
            }
            Self::Timestamp { decimals, is_utc } => {
                let units = SECONDS_IN_A_DAY * 10i64.pow(decimals);
                write_timestamp(
                    (number.div_euclid(units), number.rem_euclid(units)),
                    decimals,
                    is_utc,
                    json,
                );
            }
            _ => write_json(number, json),
        }
    }

    fn write_bytes(self, bytes: &[u8], json: &mut Vec<u8>) {
        match (self, bytes) {
            (Self::Text, _) => match str::from_utf8(bytes) {
                Ok(text) => write_json(text, json),
                Err(_) => write_unstorable("STRING that is not UTF-8", json),
            },
            (Self::Decimal { .. }, _) if bytes.len() > MAX_DECIMAL_BYTES => {
                write_unstorable("DECIMAL of this size", json)
            }
            (Self::Decimal { scale }, _) => {
                write_decimal(BigInt::from_signed_bytes_be(bytes), scale, json)
            }
            (Self::Float16, [low, high]) => {
                write_float(f16::from_le_bytes([*low, *high]).to_f32(), json)
            }
            (Self::Uuid, _) if bytes.len() == 16 => {
                write_json(Uuid::from_slice(bytes).unwrap_or_default(), json)
            }
            _ => {
                write_text(format_args!("{BINARY_PREFIX}{}\"", BASE64_STANDARD.encode(bytes)), json)
            }
        }
    }
}

pub fn write_unstorable(name: &str, json: &mut Vec<u8>) {
    write_text(format_args!("{UNSTORABLE_PREFIX}{name}\""), json);
}

const IN_MEMORY: &str = "writing to memory cannot fail";

fn write_json(value: impl Serialize, json: &mut Vec<u8>) {
    serde_json::to_writer(json, &value).expect(IN_MEMORY);
}

fn write_text(text: impl Display, json: &mut Vec<u8>) {
    write!(json, "{text}").expect(IN_MEMORY);
}

/// Writes the shortest spelling that gives the same float back, at the float's own precision.
fn write_float(number: impl Serialize + Into<f64> + Copy, json: &mut Vec<u8>) {
    let [(_, nan), (_, infinity), (_, minus_infinity)] = NON_FINITE;
    match number.into() {
        f64::INFINITY => write_text(infinity, json),
        f64::NEG_INFINITY => write_text(minus_infinity, json),
        wide if wide.is_nan() => write_text(nan, json),
        _ => write_json(number, json),
    }
}

fn write_decimal(unscaled: impl Display, scale: usize, json: &mut Vec<u8>) {
    let text = unscaled.to_string();
    let (sign, digits) = text.split_at(usize::from(text.starts_with('-')));
    match digits.len().checked_sub(scale) {
        _ if scale == 0 => write_text(text.as_str(), json),
        None | Some(0) => write_text(format_args!("{sign}0.{digits:0>scale$}"), json),
        Some(whole) => {
            write_text(format_args!("{sign}{}.{}", &digits[..whole], &digits[whole..]), json)
        }
    }
}

/// Spark and Hive, which write this type, mean a time in UTC.
fn write_int96(time: Int96, json: &mut Vec<u8>) {
    let [low, high, julian_day] = [0, 1, 2].map(|at| time.data()[at]);
    let (julian_day, nanoseconds) =
        (julian_day.cast_signed(), (u64::from(high) << 32 | u64::from(low)).cast_signed());
    if julian_day < 0 || !(0..SECONDS_IN_A_DAY * 1_000_000_000).contains(&nanoseconds) {
        // Spark lets its microseconds overflow for a distant year, and the same overflow brings them back.
        return Spelling::Timestamp { decimals: 6, is_utc: true }
            .write_integer(time.to_micros(), json);
    }
    write_timestamp((i64::from(julian_day) - JULIAN_DAY_OF_1970, nanoseconds), 9, true, json);
}

fn write_timestamp((days, units): (i64, i64), decimals: u32, is_utc: bool, json: &mut Vec<u8>) {
    let zone = if is_utc { "Z" } else { "" };
    write_text(format_args!("\"{}T{}{zone}\"", day(days), time_of_day(units, decimals)), json);
}

/// Spells the day that is this many days after the start of 1970. Its year may be past 9999.
fn day(days: i64) -> impl Display {
    let near =
        date(1970, 1, 1) + SignedDuration::from_hours(24 * days.rem_euclid(DAYS_IN_400_YEARS));
    let year = i64::from(near.year()) + 400 * days.div_euclid(DAYS_IN_400_YEARS);
    std::fmt::from_fn(move |f| match year {
        0..=9999 => write!(f, "{year:04}-{:02}-{:02}", near.month(), near.day()),
        _ => write!(f, "{year:+07}-{:02}-{:02}", near.month(), near.day()),
    })
}

fn time_of_day(units: i64, decimals: u32) -> impl Display {
    let (seconds, fraction) =
        (units.div_euclid(10i64.pow(decimals)), units.rem_euclid(10i64.pow(decimals)));
    let (hour, minute, second, width) =
        (seconds / 3600, seconds / 60 % 60, seconds % 60, decimals as usize);
    std::fmt::from_fn(move |f| write!(f, "{hour:02}:{minute:02}:{second:02}.{fraction:0width$}"))
}
