//! Tests of files that real spreadsheet programs have saved. They need LibreOffice's `soffice`, and
//! a `python3` with openpyxl, on the PATH.

use std::{collections::BTreeMap, num::NonZeroU64};

use bigdecimal::{BigDecimal, RoundingMode};
use forebay_tests::{App, repository, workbooks::XLSX};
use serde_json::{Value, json};

use crate::harness::*;

/// LibreOffice's CSV filter options for commas, double quotes and UTF-8.
const CSV_OPTIONS: &str = "44,34,76";

async fn libreoffice(folder: &Folder, file: &str, to: &str, out: &str) {
    let filter = format!("--infilter=Text - txt - csv (StarCalc):{CSV_OPTIONS}");
    let mut arguments = vec!["--headless", "--convert-to", to, "--outdir", out, file];
    arguments.splice(..0, file.ends_with(".csv").then_some(filter.as_str()));
    folder.run("soffice", &arguments).await;
}

async fn script(folder: &Folder, name: &str, arguments: &[&str]) {
    let path = repository("tests/tests/programs/spreadsheets").join(name);
    folder.run("python3", &[&[path.to_str().unwrap()], arguments].concat()).await;
}

async fn items_of(settings: &str, content_type: &str, body: Vec<u8>) -> BTreeMap<String, Value> {
    let app = App::start(settings).await;
    let id = app.upload(content_type, body).await;
    app.process().await;
    assert_eq!(app.receipt(&id).await["status"], "completed");
    app.stores.items().await
}

/// Rounds each number as a spreadsheet does, and counts those that change.
fn to_fifteen_digits(items: &mut BTreeMap<String, Value>) -> usize {
    let values = items.values_mut().flat_map(|item| item.as_object_mut().unwrap().values_mut());
    let round = |value: &mut Value| {
        let exact: BigDecimal = value.get("N")?.as_str()?.parse().ok()?;
        let rounded =
            exact.with_precision_round(NonZeroU64::new(15)?, RoundingMode::HalfEven).normalized();
        *value = forebay_tests::plain(&aws_sdk_dynamodb::types::AttributeValue::N(
            rounded.to_plain_string(),
        ));
        (rounded != exact).then_some(())
    };
    values.filter_map(round).count()
}

#[tokio::test(start_paused = true)]
#[ignore = "needs ../shared, LibreOffice and openpyxl"]
async fn the_public_tables_give_the_same_items_as_workbooks() {
    let numbers = |names: &str| {
        String::from_iter(
            names.split(' ').map(|name| format!("'{name}' = {{ type = 'number' }}\n")),
        )
    };
    let weather = numbers("temp dewp humid wind_dir wind_speed wind_gust precip pressure visib")
        + "time_hour = { type = 'timestamp' }";
    let files = [
        (
            "korean_prices_by_shop",
            "{판매업소}",
            "{상품명}",
            "version = '조사일'\nignore_warnings = ['suspicious_key']",
            numbers("판매가격") + "'조사일' = { type = 'date' }",
            5515,
        ),
        (
            "machine_temperature_system_failure",
            "m",
            "{timestamp}",
            "ignore_warnings = ['repeated_key']",
            numbers("value") + "timestamp = { type = 'timestamp', timezone = 'UTC' }",
            22_683,
        ),
        (
            "nyc_airport_weather_hourly",
            "{origin}",
            "{time_hour}",
            "null_values = ['NA']",
            weather,
            16_000,
        ),
    ];
    for (name, partition, sort, more, fields, count) in files {
        let settings = forebay_tests::DATASET.replace("{id}", partition).replace("{ts}", sort);
        let settings = format!("{settings}{more}\n[datasets.d.fields]\n{fields}");
        let folder = Folder::new();
        let csv = std::fs::read(repository(&format!("../shared/data/{name}.csv"))).unwrap();
        folder.write("a.csv", &csv);
        libreoffice(&folder, "a.csv", "xlsx", ".").await;
        script(&folder, "save.py", &["a.csv", "text.xlsx", "typed.xlsx"]).await;

        let mut expected = items_of(&settings, "text/csv", csv).await;
        assert_eq!(expected.len(), count);
        assert!(
            items_of(&settings, XLSX, folder.read("text.xlsx")).await == expected,
            "{name} as text cells"
        );
        let rounded = to_fifteen_digits(&mut expected);
        println!("{name}: {count} items, in which {rounded} numbers have over 15 digits");
        for file in ["a.xlsx", "typed.xlsx"] {
            let items = items_of(&settings, XLSX, folder.read(file)).await;
            assert_eq!(items.len(), count);
            items
                .iter()
                .zip(&expected)
                .for_each(|(found, expected)| assert_eq!(found, expected, "{name} as {file}"));
        }
    }
}

#[tokio::test]
#[ignore = "needs LibreOffice"]
async fn an_error_file_that_is_corrected_in_libreoffice_changes_no_other_value() {
    let texts = [
        "=1+1",
        "007",
        "1.50",
        "4006381333931",
        "1e5",
        "3/4",
        "2026-03-01",
        "10:00",
        "5%",
        "$5",
        "true",
        "MAR1",
        "'a",
        " 상품, \"b\"\nc ",
        "-12.5",
    ];
    let mut file = csv::Writer::from_writer(Vec::new());
    file.write_record(["deviceId", "time", "score", "text"]).unwrap();
    for (row, text) in texts.iter().enumerate() {
        file.write_record([&format!("{row:04}"), TIME, "high", text]).unwrap();
    }
    let dev = Dev::running(&settings(NUMBER_SCORE)).await;
    let file = file.into_inner().unwrap();
    dev.write("a.csv", file);
    let ways = [("csv", "csv"), ("csv", "xlsx"), ("xlsx", "xlsx"), ("xlsx", "csv")];
    for (score, (opened, saved)) in ways.into_iter().enumerate() {
        dev.forebay(&format!("send a.csv --wait --errors bad.{opened}")).await.exits(3);
        // LibreOffice converts the error file to its own XML format. The test corrects the cells
        // there, and has LibreOffice save the result.
        libreoffice(&dev, &format!("bad.{opened}"), "fods", ".").await;
        let document = String::from_utf8(dev.read("bad.fods")).unwrap();
        let wrong = "office:value-type=\"string\" calcext:value-type=\"string\">\n      <text:p>high</text:p>";
        assert_eq!(document.matches(wrong).count(), texts.len());
        dev.write(
            "fixed.fods",
            document
                .replace(wrong, &format!("office:value-type=\"float\" office:value=\"{score}\">")),
        );
        let filter = if saved == "csv" {
            format!("csv:Text - txt - csv (StarCalc):{CSV_OPTIONS}")
        } else {
            saved.into()
        };
        libreoffice(&dev, "fixed.fods", &filter, ".").await;

        dev.forebay(&format!("send fixed.{saved} --wait")).await.exits(0);
        let expected = texts.iter().enumerate().map(|(row, text)| {
            json!({"pk": format!("DEVICE#{row:04}"), "sk": TIME, "deviceId": format!("{row:04}"), "time": TIME, "score": score, "text": text})
        });
        assert_eq!(
            Vec::from_iter(dev.stores.items().await.into_values()),
            Vec::from_iter(expected),
            "{opened} to {saved}"
        );
    }
}

#[tokio::test]
#[ignore = "needs LibreOffice"]
async fn the_other_formats_that_libreoffice_saves_are_named() {
    let dev = Dev::idle(&settings("")).await;
    dev.write("a.csv", "deviceId,time\n");
    for format in ["xls", "ods"] {
        libreoffice(&dev, "a.csv", format, ".").await;
        dev.forebay(&format!("send a.{format}"))
            .await
            .exits(1)
            .says(&format!("(.{format})"))
            .says("save it as");
    }
}
