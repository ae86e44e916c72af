//! Tests that load public data sets and compare each with its known result.
//!
//! The files are not in the repository, so these tests are ignored by default.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use forebay_core::Clock;
use forebay_tests::{App, DATASET, repository};
use serde_json::{Value, json, value::RawValue};

use crate::support::*;

fn read(name: &str) -> String {
    std::fs::read_to_string(repository(&format!("../shared/data/{name}"))).expect(name)
}

fn keyed(partition: &str, sort: &str, settings: &str, fields: &str) -> String {
    dataset(settings, fields).replace("{id}", partition).replace("{ts}", sort)
}

/// Runs `process` until no request is pending. Returns the number of rows that were written or
/// superseded, and the codes of the rows that were rejected.
async fn drain(app: &App) -> (u64, Vec<Value>) {
    let mut settled = 0;
    while !app.stores.keys("pending/").await.is_empty() {
        let rows = app.process().await.rows();
        assert!(rows.total > 0 && rows.retrying == 0, "{rows}");
        settled += rows.written + rows.superseded;
    }
    let rejected = app.stores.lines("rejected/").await;
    (settled, rejected.iter().map(|line| line["error"]["code"].clone()).collect())
}

/// Returns the exact value of a number that [`forebay_tests::plain`] has converted to JSON.
fn number(value: &Value) -> bigdecimal::BigDecimal {
    value["N"].as_str().map_or_else(|| value.as_i64().unwrap().into(), decimal)
}

#[tokio::test(start_paused = true)]
#[ignore = "needs ../shared"]
async fn earthquakes_are_1707_intact_items_however_often_they_are_sent() {
    let fields = "updated = { type = 'number', from = '/properties/updated', store = false }";
    let app =
        App::start(&keyed("{id}", "EVENT", "records = '/features'\nversion = 'updated'", fields))
            .await;
    let body = read("usgs_earthquakes.json");
    let features = serde_json::from_str::<Object>(&body).unwrap()["features"];
    let features: Vec<&RawValue> = serde_json::from_str(features.get()).unwrap();
    let mut ids = Vec::new();
    for _ in 0..2 {
        ids.push(post_and_process(&app, &[], body.clone()).await);
        assert_eq!(app.summary(ids.last().unwrap()).await, "completed: 1707 written");
        let stored = stored_records(&app).await;
        assert_eq!(stored.len(), 1707);
        for feature in &features {
            let sent: Value = serde_json::from_str(feature.get()).unwrap();
            assert!(equals_json(&stored[sent["id"].as_str().unwrap()], feature), "{feature}");
        }
    }
    assert_ne!(ids[0], ids[1]);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs ../shared"]
async fn the_later_temperature_wins_each_repeated_time() {
    let fields = "series = { type = 'string', param = 'series' }\nvalue = { type = 'number' }\n\
        timestamp = { type = 'timestamp', timezone = 'UTC' }";
    let app = App::start(&keyed("{series}", "{timestamp}", "", fields)).await;
    let file = read("machine_temperature_system_failure.csv");
    let lines: Vec<_> = file.lines().collect();
    for rows in lines[1..].chunks(60) {
        let body = format!("{}\n{}", lines[0], rows.join("\n"));
        app.post("d/requests?param.series=m", CSV, body).await.accepted();
    }
    assert_eq!(drain(&app).await, (22_686, vec!["repeated_key".into(); 9]));
    let items = app.stores.items().await;
    assert_eq!(items.len(), 22_683);
    let latest: BTreeMap<_, _> =
        lines[1..].iter().map(|line| line.split_once(',').unwrap()).collect();
    for (time, value) in latest {
        let item = &items[&format!("m/{}.000Z", time.replace(' ', "T"))];
        assert_eq!(number(&item["value"]), decimal(value), "{time}");
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs ../shared"]
async fn the_weather_is_16_000_items_without_their_missing_values() {
    let file = read("nyc_airport_weather_hourly.csv");
    let rows: Vec<Vec<_>> = file.lines().map(|line| line.split(',').collect()).collect();
    let numbers: String =
        rows[0][1..14].iter().map(|name| format!("{name} = {{ type = 'number' }}\n")).collect();
    let fields = numbers + "time_hour = { type = 'timestamp' }";
    let app = App::start(&keyed("{origin}", "{time_hour}", "null_values = ['NA']", &fields)).await;
    app.post("d/requests", CSV, file.clone()).await.accepted();
    assert_eq!(drain(&app).await, (16_000, vec![]));
    let items = app.stores.items().await;
    assert_eq!(items.len(), 16_000);
    for row in &rows[1..] {
        let item = &items[&format!("{}/{}", row[0], row[14].replace('Z', ".000Z"))];
        for (name, cell) in rows[0].iter().zip(row).take(14).skip(1) {
            assert_eq!(
                item.get(name).map(number),
                (*cell != "NA").then(|| decimal(cell)),
                "{row:?}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs ../shared"]
async fn korean_prices_are_the_5512_latest_in_utf_8_and_in_cp949() {
    let fields = "'조사일' = { type = 'date' }\n'판매가격' = { type = 'number' }";
    let settings = keyed("{판매업소}", "{상품명}", "version = '조사일'", fields);
    let file = read("korean_prices_by_shop.csv");
    let (cp949, _, lossy) = encoding_rs::EUC_KR.encode(&file);
    assert!(!lossy);
    let mut tables = Vec::new();
    for (content_type, body) in [("text/csv", file.as_bytes()), ("text/csv; charset=cp949", &cp949)]
    {
        let app = App::start(&settings).await;
        app.post("d/requests", &[("content-type", content_type)], body.to_vec()).await.accepted();
        // One product's name ends in a space.
        assert_eq!(drain(&app).await, (10_775, vec!["suspicious_key".into(); 6]));
        tables.push(app.stores.items().await);
    }
    assert!(tables[0].len() == 5512 && tables[0] == tables[1]);

    // A product's name may hold commas, so the date marks where it ends.
    let mut rows = Vec::from_iter(file.lines().skip(1).map(|line| {
        let (product, rest) = line.split_at(line.find(",2022-").unwrap());
        let cells: Vec<_> = rest.split(',').collect();
        (format!("{}/{}", cells[3], product.trim_matches('"')), (cells[1], cells[2]))
    }));
    rows.retain(|(key, _)| !key.ends_with(' '));
    rows.sort_by_key(|(_, (date, _))| *date);
    for (key, (date, price)) in BTreeMap::from_iter(rows) {
        let item = &tables[0][&key];
        assert_eq!(
            (&item["조사일"], number(&item["판매가격"])),
            (&json!(date), decimal(price)),
            "{key}"
        );
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs ../shared"]
async fn each_csv_spectrum_file_yields_the_records_of_its_json_counterpart() {
    let files = std::fs::read_dir(repository("../shared/data/csv-spectrum/csvs")).unwrap();
    let names = Vec::from_iter(files.map(|file| file.unwrap().file_name().into_string().unwrap()));
    assert_eq!(names.len(), 11);
    for name in names {
        let body = read(&format!("csv-spectrum/csvs/{name}"));
        let expected = read(&format!("csv-spectrum/json/{}", name.replace(".csv", ".json")));
        let expected: Vec<&RawValue> = serde_json::from_str(&expected).unwrap();
        let first_column = body.split_once(',').unwrap().0;
        let app = App::start(&keyed(&format!("{{{first_column}}}"), "ROW", "", "")).await;
        post_and_process(&app, CSV, body).await;
        let stored = stored_records(&app).await;
        assert_eq!(stored.len(), expected.len(), "{name}");
        for record in expected {
            assert!(stored.values().any(|item| equals_json(item, record)), "{name}: {record}");
        }
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs ../shared"]
async fn every_valid_json_value_is_stored_unchanged_or_rejected_for_a_named_limit() {
    let app = App::start(DATASET).await;
    let (mut sent, mut rejected) = (BTreeMap::new(), Vec::new());
    for line in read("y_cases.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let value =
            String::from_utf8(BASE64_STANDARD.decode(case["base64"].as_str().unwrap()).unwrap());
        let name = case["name"].as_str().unwrap().trim_end_matches(".json").to_owned();
        let record = format!(r#"{{"id":"{name}","ts":1,"v":{}}}"#, value.unwrap());
        let id = post_and_process(&app, &[], record.clone()).await;
        match rejections(&app, &id).await.pop() {
            Some(why) => rejected.push(format!("{name}: {why}")),
            None => drop(sent.insert(name, record)),
        }
    }
    rejected.sort();
    assert_eq!(
        rejected,
        ["y_object_duplicated_key: 0 duplicate_name v", "y_object_empty_key: 0 invalid_name v"]
    );
    let stored = stored_records(&app).await;
    assert_eq!(stored.len(), 93);
    for (name, record) in sent {
        assert!(
            equals_json(&stored[&name], serde_json::from_str(&record).unwrap()),
            "{record}: {:?}",
            stored[&name]
        );
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs ../shared"]
async fn the_published_webhook_vector_verifies() {
    let vector: Value = serde_json::from_str(&read("standard_webhooks_vector.json")).unwrap();
    let (text, time) = (|name: &str| vector[name].as_str().unwrap(), &vector["timestamp"]);
    let clock = Clock::simulated(jiff::Timestamp::from_second(time.as_i64().unwrap()).unwrap());
    let sender = "[senders.svix]\nwebhook_secrets = [{ env = 'SECRET' }]\ndatasets = ['d']";
    let app =
        App::start_with(&keyed("{test}", "ROW", "", sender), &[("SECRET", text("secret"))], clock)
            .await;
    let headers = [
        ("webhook-id", text("id")),
        ("webhook-timestamp", &time.to_string()),
        ("webhook-signature", text("signature")),
    ];
    app.call("POST", "/v1/datasets/d/requests", &headers, text("payload").to_owned())
        .await
        .accepted();
    app.process().await;
    assert_eq!(item_keys(&app).await, ["2432232314/ROW"]);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs ../shared"]
async fn shuffled_snapshots_of_korean_prices_leave_exactly_each_shops_latest_prices() {
    let file = read("korean_prices_by_shop.csv");
    let (header, lines) = file.split_once('\n').unwrap();
    // Only a product's name ever holds a comma, so the other cells are counted from the end.
    let mut price_lists = BTreeMap::<(&str, &str), Vec<(&str, &str, &str)>>::new();
    for line in lines.lines() {
        let [_, _, _, shop, price, date, product] =
            line.rsplitn(7, ',').collect::<Vec<_>>().try_into().unwrap();
        price_lists.entry((shop, date)).or_default().push((line, product.trim_matches('"'), price));
    }
    let latest: BTreeMap<_, _> =
        price_lists.iter().map(|((shop, _), rows)| (*shop, rows)).collect();
    let expected: BTreeMap<_, _> = (latest.iter())
        .flat_map(|(shop, rows)| {
            rows.iter()
                .map(move |(_, product, price)| (format!("{shop}/{product}"), decimal(price)))
        })
        .collect();

    let settings = "version = 'date'\n\
        snapshot = { scope = 'partition', senders = ['default'], max_deleted = '100%' }\n\
        unknown_fields = 'drop'\n\
        ignore_warnings = ['suspicious_key', 'repeated_key']";
    let fields = "shop = { type = 'string', param = 'shop' }\n\
        date = { type = 'date', param = 'date', store = false }\n\
        price = { type = 'number', from = '/판매가격' }";
    for seed in 0..3 {
        let app = App::start(&keyed("{shop}", "{상품명}", settings, fields)).await;
        let mut shuffled = Vec::from_iter(&price_lists);
        let mut random = fastrand::Rng::with_seed(seed);
        random.shuffle(&mut shuffled);
        let (mut rows, mut removed) = (forebay_core::RowCounts::default(), 0);
        for (index, ((shop, date), lines)) in shuffled.iter().enumerate() {
            let shop =
                percent_encoding::utf8_percent_encode(shop, percent_encoding::NON_ALPHANUMERIC);
            let body =
                lines.iter().fold(header.to_owned(), |body, (line, ..)| body + "\n" + line) + "\n";
            app.post(
                &format!("d/requests?snapshot=true&param.shop={shop}&param.date={date}"),
                CSV,
                body,
            )
            .await
            .accepted();
            if random.u8(..8) == 0 || index + 1 == shuffled.len() {
                let report = app.process().await;
                rows += report.rows();
                removed += report.datasets["d"].removed;
            }
        }
        let items = app.stores.items().await;
        let stored: BTreeMap<_, _> =
            items.iter().map(|(key, item)| (key.clone(), number(&item["price"]))).collect();
        assert!(stored == expected, "{} items for {}", stored.len(), expected.len());
        assert!(rows.total == 10_781 && removed > 0, "{rows}");
        println!(
            "{} snapshots of {} shops leave {} items: {rows}; {removed} removed",
            price_lists.len(),
            latest.len(),
            stored.len()
        );
        app.assert_drained().await;
    }
}
