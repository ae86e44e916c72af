use jiff::{Unit, tz::TimeZone};

use super::{EpochUnit, TimeFormat, TimeRules};
use crate::model::codes::RowCode;

fn in_zone(name: &str) -> TimeRules {
    TimeRules { timezone: TimeZone::get(name).ok(), ..TimeRules::default() }
}

#[test]
fn everyday_formats_of_one_instant_are_one_key() {
    for text in [
        "2026-03-01T10:00:00Z",
        "2026-03-01t10:00:00.000z",
        "2026-03-01 19:00",
        "2026-03-01T19:00:00+0900",
        "2026-03-01 19:00:00 +09:00",
        " 2026/3/1 19:00:00 ",
        "2026.03.01 19:00",
        "2026-03-01 10:00:00 UTC",
        "1 Mar 2026 7:00 PM",
        "March 1, 2026 7:00:00 pm",
        "Sun, 01 Mar 2026 10:00:00 GMT",
        "20260301T100000Z",
    ] {
        let read = in_zone("Asia/Seoul").read_instant(text).map(|time| time.spelled(3));
        assert_eq!(read, Ok("2026-03-01T10:00:00.000Z".into()), "{text}");
    }
}

#[test]
fn an_ambiguous_time_names_the_setting_that_decides() {
    for (rules, text, setting) in [
        (TimeRules::default(), "2026-03-01 10:00", "`timezone`"),
        (in_zone("UTC"), "01/02/2026 10:00", "`parse`"),
        (in_zone("UTC"), "01/02/26", "`parse`"),
        (in_zone("UTC"), "1772359200", "`parse`"),
        (in_zone("Europe/Berlin"), "2026-10-25 02:30", "offset"),
        (in_zone("Europe/Berlin"), "2026-03-29 02:30", "offset"),
    ] {
        let error = rules.read_instant(text).unwrap_err();
        assert_eq!(error.code, RowCode::AmbiguousValue, "{text}");
        assert!(error.to_string().contains(setting), "{error}");
    }
}

#[test]
fn a_zone_that_the_text_names_beats_the_fields_own() {
    let parse = Some(TimeFormat::Pattern("%F %R %Q".into()));
    let rules = TimeRules { parse: Vec::from_iter(parse), ..in_zone("America/New_York") };
    let read =
        |text| rules.read_instant(text).map(|time| time.spelled(3)).map_err(|error| error.code);
    assert_eq!(read("2026-03-01 19:00 Asia/Seoul"), Ok("2026-03-01T10:00:00.000Z".into()));
    assert_eq!(read("2026-03-01 19:00 +0900"), Ok("2026-03-01T10:00:00.000Z".into()));
    assert_eq!(read("2026-03-01 19:00 Asia/Nowhere"), Err(RowCode::InvalidTime));
    assert_eq!(read("2026-10-25 02:30 Europe/Berlin"), Err(RowCode::AmbiguousValue));
}

#[test]
fn an_epoch_out_of_range_is_an_error() {
    let rules =
        TimeRules { parse: vec![TimeFormat::Epoch(EpochUnit::Seconds)], ..TimeRules::default() };
    for text in ["1e20", "1e100", "-1e15"] {
        assert_eq!(rules.read_instant(text).unwrap_err().code, RowCode::InvalidTime);
    }
}

#[test]
fn the_last_day_is_cut_and_shown_in_any_zone() {
    let format = Some(TimeFormat::Pattern("%a %F %R %:z".into()));
    let format_timezone = TimeZone::get("America/New_York").ok();
    let rules = TimeRules { truncate: Some(Unit::Day), format, format_timezone, ..in_zone("UTC") };
    let time = rules.adjust(rules.read_instant("9999-12-31 23:59:59").unwrap()).unwrap();
    assert_eq!(rules.format_instant(time).unwrap().text(), Some("Fri 9999-12-31 00:00 -05:00"));

    let past_the_end = rules.read_instant("9999-12-31T23:00:00-05:00");
    assert_eq!(past_the_end.unwrap_err().code, RowCode::InvalidTime);
}

#[test]
fn a_pattern_and_its_text_may_each_have_any_kind_of_space() {
    for (pattern, text) in
        [("%F %I %p", "2026-03-01 7\u{202f}PM"), ("%F %I\u{202f}%p", "2026-03-01\u{a0}7 PM")]
    {
        let rules =
            TimeRules { parse: vec![TimeFormat::Pattern(pattern.into())], ..in_zone("UTC") };
        assert_eq!(rules.read_instant(text).unwrap().spelled(3), "2026-03-01T19:00:00.000Z");
    }
}
