//! Tests of loading and sending exports: folders of parts, ZIP archives and DynamoDB JSON.

use std::collections::BTreeMap;

use aws_sdk_dynamodb::types::AttributeValue::{Bs, Ns, Ss};
use forebay_tests::{Item, exports::zip_of, gzip};
use serde_json::json;

use super::table::*;
use crate::harness::*;

#[tokio::test]
async fn a_folder_is_loaded_as_one_file_and_its_errors_name_their_part() {
    let shop = Shop::new().await;
    shop.write("out/_temporary/0/part-9.csv", "sku,price\nhalf,");
    shop.write("out/shop=a/part-0.csv", "sku,price\np0,1\n,2\n");
    shop.write("out/shop=b/part-0.csv.gz", gzip(b"sku,price\np1,3\n"));
    let load = "load out --table Products --yes --type shop=string";
    shop.forebay(load).await.exits(1).says("the export is not complete");

    std::fs::remove_dir_all(shop.path("out/_temporary")).unwrap();
    shop.write("out/_SUCCESS", "");
    let result = shop.forebay(load).await.says("2 written, 1 rejected");
    result.says(r#"line 3 of "shop=a/part-0.csv""#);
    assert_eq!(
        json!(shop.items().await),
        json!({"p0": {"price": 1, "shop": "a"}, "p1": {"price": 3, "shop": "b"}})
    );
    assert!(shop.path("out.errors.csv").exists());
}

#[tokio::test]
async fn an_incremental_export_is_loaded_from_its_own_folder_with_its_deletes() {
    let shop = Shop::new().await;
    shop.put(json!({"sku": {"S": "gone"}})).await;
    let line = |sku, image: &str| {
        let (keys, time) =
            (json!({"sku": {"S": sku}}), json!({"WriteTimestampMicros": {"N": "1"}}));
        json!({"Metadata": time, "Keys": keys, image: {"sku": {"S": sku}, "n": {"N": "1"}}})
    };
    let lines = format!("{}\n{}\n", line("new", "NewImage"), line("gone", "OldImage"));
    shop.write("AWSDynamoDB/data/a.json.gz", gzip(lines.as_bytes()));
    shop.write("AWSDynamoDB/data/of-another.json.gz", "");
    shop.write("AWSDynamoDB/01/manifest-summary.json", r#"{"itemCount":2}"#);
    let files = r#"{"itemCount":2,"dataFileS3Key":"backups/AWSDynamoDB/data/a.json.gz"}"#;
    shop.write("AWSDynamoDB/01/manifest-files.json", files);

    shop.forebay("load AWSDynamoDB/01 --table Products --yes").await.exits(0).says("1 deleted");
    assert_eq!(json!(shop.items().await), json!({"new": {"n": 1}}));
}

#[tokio::test]
async fn a_folder_and_an_archive_can_be_inferred_from_checked_sent_and_compared() {
    let parts = [("a.csv", "sku,price\np0,1\np1,2\n"), ("b.csv", "sku,price\np2,3\n")];
    for input in ["out", "out.zip"] {
        let folder = Folder::new();
        folder.write("out.zip", zip_of(&parts));
        for (name, content) in parts {
            folder.write(&format!("out/{name}"), content);
        }
        folder.forebay(&format!("init --from {input}")).await.exits(0);
        folder.forebay(&format!("send {input} --dry-run")).await.exits(0).says("3 records");
        folder.save_settings(
            "[datasets.out]
            partition_key = { name = 'pk', value = '{seller}' }
            sort_key = { name = 'sk', value = '{sku}' }
            snapshot = { scope = 'partition' }
            fields.seller = { type = 'string', meta = 'sender' }",
        );

        let dev = folder.dev("--interval 1").await;
        dev.forebay(&format!("send {input} --dry-run")).await.exits(0).says("3 records");
        dev.forebay(&format!("diff {input}")).await.exits(0).says("3 added");
        dev.forebay(&format!("send {input} --wait")).await.exits(0).says("3 written");
        dev.forebay(&format!("diff {input}")).await.exits(0).says("3 unchanged");
    }
}

#[tokio::test]
async fn a_rejected_item_is_corrected_as_dynamodb_json_and_keeps_its_types() {
    let shop = Shop::new().await;
    let others = json!({"L": [{"NULL": true}, {"B": "/w=="}, {"BS": ["/w=="]}, {"M": {"n": {"NS": ["1.5"]}}}]});
    let item = |sku| json!({"sku": {"S": sku}, "none": {"NULL": true}, "yes": {"BOOL": true}, "others": others});
    shop.write("q.json", json!({"Items": [item("a"), item("")]}).to_string());
    shop.forebay("load q.json --table Products --yes").await.says("1 written, 1 rejected");

    let rejected = String::from_utf8(shop.read("q.errors.jsonl")).unwrap();
    assert_eq!(rejected.parse::<serde_json::Value>().unwrap(), json!({"Item": item("")}));
    shop.write("q.errors.jsonl", rejected.replace(r#"{"S":""}"#, r#"{"S":"b"}"#));
    shop.forebay("load q.errors.jsonl --table Products --yes").await.exits(0);
    let items = shop.items().await;
    assert_eq!((items["b"].as_object().unwrap().len(), &items["b"]), (3, &items["a"]));
}

/// Returns a table's items without their tags, and with their sets in order.
async fn exact_items(shop: &Shop, table: &str) -> BTreeMap<String, Item> {
    let items = shop.stores.scan(table).await.into_iter().map(|mut item| {
        item.retain(|name, _| !name.starts_with("_forebay_"));
        for value in item.values_mut() {
            match value {
                Ss(elements) | Ns(elements) => elements.sort(),
                Bs(elements) => elements.sort_by(|a, b| a.as_ref().cmp(b.as_ref())),
                _ => {}
            }
        }
        (item["sku"].as_s().unwrap().clone(), item)
    });
    items.collect()
}

#[tokio::test]
#[ignore = "needs the AWS CLI"]
async fn a_table_that_the_aws_cli_has_scanned_is_loaded_into_another_item_for_item() {
    let shop = Shop::new().await;
    let values = [
        json!({"S": "é \"\\ \u{1F600}\n"}),
        json!({"S": ""}),
        json!({"S": "NaN"}),
        json!({"S": "base64:AA=="}),
        json!({"N": "-12345678901234567890.123456789012345678"}),
        json!({"N": "1E+100"}),
        json!({"B": "/wD+"}),
        json!({"B": "dGV4dA=="}),
        json!({"B": ""}),
        json!({"BOOL": false}),
        json!({"NULL": true}),
        json!({"SS": ["b", "a", ""]}),
        json!({"NS": ["1", "0.5"]}),
        json!({"BS": ["/w==", "AA=="]}),
        json!({"L": []}),
        json!({"M": {}}),
        json!({"L": [{"NULL": true}, {"SS": ["a"]}, {"M": {"a.b": {"B": "/w=="}, "n": {"NS": ["1"]}}}]}),
    ];
    // Each attribute has every type in some item, and is absent from one.
    for row in 0..=values.len() {
        let attributes = (0..values.len()).filter(|at| *at != row);
        let attributes =
            attributes.map(|at| (format!("a{at}"), values[(at + row) % values.len()].clone()));
        let mut item = serde_json::Map::from_iter(attributes);
        item.insert("sku".into(), json!({"S": format!(" 00{row}")}));
        shop.put(item.into()).await;
    }
    shop.run(
        "sh",
        &[
            "-c",
            "aws dynamodb scan --table-name Products --page-size 5 --region $AWS_REGION >scan.json",
        ],
    )
    .await;

    for (table, flags) in [("Merged", ""), ("Replaced", " --write replace")] {
        shop.stores.create_table(table, &[("sku".into(), false)]).await;
        // The second load meets the first one's items, with all of their types.
        for _ in 0..2 {
            shop.forebay(&format!("load scan.json --table {table} --yes{flags}")).await.exits(0);
        }
        let copy = exact_items(&shop, table).await;
        assert_eq!((copy.len(), copy), (values.len() + 1, exact_items(&shop, "Products").await));
    }
}
