use std::io::Write;

use bytes::Bytes;
use serde_json::value::RawValue;

use super::{
    BodySummary, Checkpoint, CsvSettings, Escape, Reader, Step,
    format::Format,
    manifest::{BadLines, Description, Layout, Manifest},
    parser::YIELD_BYTES,
};
use crate::{
    model::{
        codes::RequestCode,
        errors::Refusal,
        limits::{INFLATED_BODY_BYTES, RECORD_BYTES},
    },
    value::json::to_json,
};

pub(super) fn manifest(content_type: &str, records: &str) -> Manifest {
    let records = Some(records).filter(|pointer| !pointer.is_empty());
    let csv = &CsvSettings::default();
    let key_names = &["id".into()];
    let layout = Layout {
        records,
        key_names,
        csv,
        sheet: None,
        bad_lines: BadLines::Refuse,
        takes_null: false,
        reads_typed_json: false,
    };
    let description = Description { content_type: Some(content_type), ..Description::default() };
    Manifest::new(layout, description).unwrap()
}

/// Returns the records and the envelope, feeding the body `piece` bytes at a time.
fn read(
    manifest: &Manifest,
    body: &[u8],
    piece: usize,
) -> Result<(Vec<String>, Option<String>), RequestCode> {
    let mut pieces = body.chunks(piece).map(Bytes::copy_from_slice);
    let first = pieces.next().unwrap_or_default();
    let mut reader = Reader::new(manifest, first, body.len() as u64, INFLATED_BODY_BYTES).unwrap();
    let mut records = Vec::new();
    loop {
        match reader.next(true).map_err(|refusal| refusal.code)? {
            Step::Record(record) => records.push(to_json(&record.unwrap())),
            Step::NeedBytes { .. } => reader.feed(pieces.next().unwrap()),
            Step::Yield => {}
            Step::End => {
                return Ok((records, reader.summary().envelope.map(|json| json.get().to_owned())));
            }
        }
    }
}

fn summary(manifest: &Manifest, body: &str) -> Result<BodySummary, Refusal> {
    let mut reader = Reader::whole(manifest, &body.to_owned().into(), INFLATED_BODY_BYTES)?;
    while !matches!(reader.next(false)?, Step::End) {}
    Ok(reader.summary())
}

fn gzip(body: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(body).unwrap();
    encoder.finish().unwrap()
}

const NESTED: &str = concat!(
    r#"{"a": 1.5e3, "data": [7, {"é\"": "]", "#,
    r#""rows": [{"id": 10.25}, 31, {"id": "é"}], "z": null}], "after": true}"#
);

#[test]
fn the_envelope_is_everything_before_and_after_the_records() {
    let (records, envelope) =
        read(&manifest("application/json", "/data/1/rows"), NESTED.as_bytes(), 999).unwrap();
    assert_eq!(records, [r#"{"id": 10.25}"#, "31", r#"{"id": "é"}"#]);
    assert_eq!(
        envelope.unwrap(),
        r#"{"a": 1.5e3, "data":[7,{"é\"": "]", "rows":[], "z": null}], "after": true}"#
    );
}

#[test]
fn any_body_reads_the_same_in_pieces_of_any_size_and_through_gzip() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut escaped = manifest("text/csv", "");
    escaped.csv.escape = Some(Escape::Backslash);
    escaped.csv.header_line = 3.try_into().ok();
    let mut by_line = manifest("application/x-ndjson", "");
    by_line.bad_lines = BadLines::Reject;
    let samples = [
        (escaped, "a\r\n\"\r\nid, v\r\n1, \"a\\\"\"\r\n\u{feff}\"id\", v\r\n2, b\\,\\é\\"),
        (by_line, "[1]\r\n{\"id\": NaN, \"v\": [-Infinity]}\n{\"id\n\u{feff}{}"),
        (manifest("application/x-ndjson", ""), "[{\"id\": \"NaN\"},\n{\"id\": Infinity}] "),
        (manifest("application/json", "/data/1/rows"), NESTED),
        (manifest("application/x-ndjson", ""), "{\"id\": 1}\r\n\r\n{\"id\": -2.5e1}\n12"),
        (manifest("text/csv", ""), "id, v, w\r\n1,  \"a, b\", c\r\n2, , d"),
        (manifest("text/csv", ""), "Report;;\r\n\r\nid;né;x\r\n1;\"a;\"\"\n\";\r\n2;b;c"),
    ];
    for round in 0..3000 {
        let (manifest, sample) = &samples[round % samples.len()];
        let mut body = sample.as_bytes().to_vec();
        for _ in 0..round / samples.len() % 4 {
            let at = random.usize(..body.len());
            body[at] = *random.choice(b"[]{}\",:;\\\n 0e-\xc3").unwrap();
        }
        let whole = read(manifest, &body, 999).ok();
        assert_eq!(read(manifest, &body, random.usize(2..9)).ok(), whole, "round {round}");
        assert_eq!(read(manifest, &gzip(&body), random.usize(2..9)).ok(), whole, "round {round}");
        if manifest.format == Format::Json && whole.is_some() {
            serde_json::from_slice::<&RawValue>(&body).expect("only valid JSON is accepted");
        }
    }
}

#[test]
fn a_csv_header_is_found_below_titles() {
    let csv = manifest("text/csv", "");
    for body in [
        "id,v\n1,a",
        "sep=;\nid;v\n1;a\n;\n",
        "\"sep=~\"\nid~v\n1~a",
        "Report, March, final\n\n id \tv\n1\ta\n",
        "Report,,\nid,v,\n1,a,\nid,v,\n",
    ] {
        assert_eq!(
            read(&csv, body.as_bytes(), 99).unwrap().0,
            [r#"{"id":"1","v":"a"}"#],
            "{body:?}"
        );
    }
    assert_eq!(read(&csv, b"Report\nsku;v\n1;a\n2;b", 99).unwrap().0[0], r#"{"sku":"1","v":"a"}"#);
    assert_eq!(read(&csv, b"id,v\n1,a,b\n2", 99).unwrap().0, [r#"["1","a","b"]"#, r#"["2"]"#]);
    assert_eq!(read(&csv, b"id,v\n1,\"a\n2,b\n", 99), Err(RequestCode::InvalidCsv));
    assert_eq!(read(&csv, b"id,v,v\n1,a,b\n", 99).unwrap().0, [r#"{"id":"1","v":"a","v_2":"b"}"#]);
}

#[test]
fn a_data_row_that_has_the_key_columns_name_is_not_the_header() {
    let (records, _) =
        read(&manifest("text/csv", ""), b"id,country,\n5,US,\n6,ID,x\n7,FR,\n", 99).unwrap();
    assert_eq!((records.len(), records[0].as_str()), (3, r#"{"id":"5","country":"US"}"#));
}

#[test]
fn a_quote_that_closes_inside_a_cell_is_refused_with_its_lines() {
    let csv = manifest("text/csv", "");
    for (body, lines) in [
        ("id,v\n1,\"a\n2,b\n3,\"c\"\n", "opens on line 2 closes on line 4"),
        ("id,v\r\n1,a\r\n2,\"5\" pipe", "opens on line 3 closes on line 3"),
    ] {
        let refusal = summary(&csv, body).unwrap_err();
        assert!(refusal.message.contains(lines), "{}", refusal.message);
        assert_eq!(read(&csv, body.as_bytes(), 2), Err(RequestCode::InvalidCsv));
    }
    let sound = "\"Q1\" report\n\"id\" ,v\n1,5\" pipe\n2,\"\"\"a\"\"\nb\"\n";
    assert_eq!(
        read(&csv, sound.as_bytes(), 99).unwrap().0,
        [r#"{"id":"1","v":"5\" pipe"}"#, r#"{"id":"2","v":"\"a\"\nb"}"#]
    );
}

#[test]
fn concatenated_files_may_each_have_a_byte_order_mark() {
    let body = "\u{feff}id,v\n1,a\n\u{feff}id,v\n2,b\n";
    assert_eq!(read(&manifest("text/csv", ""), body.as_bytes(), 99).unwrap().0.len(), 2);
}

#[test]
fn spaces_after_delimiters_are_dropped_only_if_header_and_rows_both_have_them() {
    let records = |body: &str| read(&manifest("text/csv", ""), body.as_bytes(), 3).unwrap().0;
    assert_eq!(records("v, id, w\na,   1, \" b, c\"\n"), [r#"{"v":"a","id":"1","w":" b, c"}"#]);
    assert_eq!(records("v, id, w, x\na, 1, b,\"c\"\n"), [r#"{"v":"a","id":"1","w":"b","x":"c"}"#]);
    assert_eq!(records("v,id\na, 1\n"), [r#"{"v":"a","id":" 1"}"#]);
    assert_eq!(records("v, id, w\na, 1,b\n"), [r#"{"v":"a","id":" 1","w":"b"}"#]);
}

#[test]
fn only_a_bare_nan_in_the_place_of_a_value_is_replaced() {
    let json = manifest("application/json", "");
    let records = |body: &str| read(&json, body.as_bytes(), 2).map(|(records, _)| records);
    assert_eq!(
        records(r#"[{"NaN": "\" NaN", "v": [NaN,-Infinity, -1]}, Infinity]"#).unwrap(),
        [r#"{"NaN": "\" NaN", "v": ["Na\u004e","-Infinit\u0079", -1]}"#, r#""Infinit\u0079""#]
    );
    for broken in ["{NaN: 1}", r#"{"v": NaNa}"#, r#"{"v": -NaN}"#, r#"{"v": NaN"#, "{\"v\": NaN é}"]
    {
        assert_eq!(records(broken), Err(RequestCode::InvalidJson), "{broken}");
    }
}

#[test]
fn an_array_that_is_too_long_for_a_line_is_still_an_array() {
    let record = format!(r#"{{"v":"{}"}}"#, "x".repeat(RECORD_BYTES / 2));
    let body = format!("[{record},{record},{record}]");
    assert_eq!(summary(&manifest("application/x-ndjson", ""), &body).unwrap().total, 3);
}

#[test]
fn the_reader_yields_even_while_it_skips_text() {
    for (content_type, start, filler) in [
        ("text/csv", "id,v\n", "\n"),
        ("text/csv", "id,v\n", ",\n"),
        ("text/csv", "id,v\n", "id,v\n"),
        ("application/json", "{}", " "),
        ("application/json", "{}", "{}"),
    ] {
        let body = start.to_owned() + &filler.repeat(4 * YIELD_BYTES / filler.len());
        let mut reader =
            Reader::whole(&manifest(content_type, ""), &body.into(), u64::MAX).unwrap();
        let steps = std::iter::from_fn(|| Some(reader.next(false).unwrap()));
        let steps = steps.take_while(|step| !matches!(step, Step::End));
        assert!(steps.filter(|step| matches!(step, Step::Yield)).count() >= 4, "{filler:?}");
    }
}

#[test]
fn a_reader_that_resumes_at_any_checkpoint_reads_the_same_records() {
    /// Returns each record with the checkpoint after it, and then the summary or the refusal.
    fn rest_of(reader: &mut Reader) -> (Vec<(String, String)>, String) {
        let mut records = Vec::new();
        loop {
            match reader.next(true) {
                Ok(Step::Record(record)) => {
                    records.push((to_json(&record), to_json(&reader.checkpoint().unwrap())))
                }
                Ok(Step::End) => return (records, format!("{:?}", reader.summary())),
                Ok(_) => {}
                Err(refusal) => return (records, refusal.message),
            }
        }
    }
    for (manifest, body) in [
        (manifest("application/json", "/data/1/rows"), NESTED),
        (manifest("application/json", ""), "\u{feff}[{\"é\":1},\n{},\n{}\n oops"),
        (manifest("application/x-ndjson", ""), "{\"id\": 1}\r\n\r\n{\"id\": \"é\"}\n12"),
        (
            manifest("text/csv", ""),
            "\u{feff}Title\r\nid;né\r\n1;\"a\n2;b\n3;\"\r\n\u{feff}4;c\r\nid;né\r\n5;d\r\nTotal;9",
        ),
    ] {
        let body = Bytes::from(body);
        let start = |body| Reader::whole(&manifest, body, u64::MAX).unwrap();
        let (records, end) = rest_of(&mut start(&body));
        assert!(records.len() >= 3);
        for (index, (_, checkpoint)) in records.iter().enumerate() {
            let mut reader = start(&body);
            let checkpoint: Checkpoint = serde_json::from_str(checkpoint).unwrap();
            assert!(matches!(reader.next(false), Ok(Step::Record(_))));
            let rest = body.slice(checkpoint.offset().unwrap() as usize..);
            reader.jump_to(checkpoint);
            reader.feed(rest);
            assert_eq!(rest_of(&mut reader), (records[index + 1..].into(), end.clone()));
        }
    }
    for (content_type, body) in [
        ("text/csv", gzip(b"id")),
        ("text/csv; charset=cp949", b"id".into()),
        ("text/csv", b"\xff\xfei\0".into()),
    ] {
        assert_eq!(
            Reader::whole(&manifest(content_type, ""), &body.into(), 99).unwrap().offset(),
            None
        );
    }
}
