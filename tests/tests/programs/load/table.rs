//! A user's table, the proxy through which a load reaches it, and the user's folder.

use std::{
    collections::BTreeMap,
    ops::Deref,
    sync::{Arc, Mutex},
};

use aws_sdk_dynamodb::types::AttributeValue;
use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, StatusCode},
};
use forebay_tests::{Stores, plain};
use serde_json::{Value, json};

use crate::harness::*;

pub const STATE: &str = ".local/state/forebay/loads";

pub struct TableCall {
    pub operation: String,
    /// This is the number of rows that the call writes.
    pub rows: usize,
    pub body: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reaction {
    Pass,
    Throttle,
    Deny,
    /// The call takes effect, and gets a server error.
    LoseReply,
    /// The call takes effect, and gets no reply.
    Hang,
}

type Rule = Arc<Mutex<Box<dyn FnMut(&TableCall) -> Reaction + Send>>>;

/// A folder whose shell leads to the table `Products`.
pub struct Shop {
    folder: Folder,
    pub stores: Stores,
    pub url: String,
    rule: Rule,
}

impl Deref for Shop {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.folder
    }
}

impl Shop {
    /// Creates the table with the string key `sku`.
    pub async fn new() -> Self {
        Self::with_table(json!({})).await
    }

    /// Creates the table with these members in its `CreateTable` call, besides the usual ones.
    pub async fn with_table(members: Value) -> Self {
        let stores = Stores::start(None).await;
        let target = stores.variables["AWS_ENDPOINT_URL_DYNAMODB"].clone();
        let rule: Rule = Arc::new(Mutex::new(Box::new(|_| Reaction::Pass)));
        let url = serve(proxy(target, rule.clone())).await;

        let mut folder = Folder::fast();
        let names = ["AWS_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];
        folder.exports.extend(names.map(|name| (name.into(), stores.variables[name].clone())));
        folder.exports.insert("AWS_ENDPOINT_URL".into(), url.clone());

        let mut table = json!({
            "TableName": "Products",
            "BillingMode": "PAY_PER_REQUEST",
            "KeySchema": [{"AttributeName": "sku", "KeyType": "HASH"}],
            "AttributeDefinitions": [{"AttributeName": "sku", "AttributeType": "S"}],
        });
        table.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
        let shop = Self { folder, stores, url, rule };
        assert_eq!(shop.call("CreateTable", table).await, StatusCode::OK);
        shop
    }

    pub fn unset(&mut self, name: &str) {
        self.folder.exports.remove(name);
    }

    /// Makes a call through the proxy, as another client of the table.
    pub async fn call(&self, operation: &str, body: Value) -> StatusCode {
        let signature = "AWS4-HMAC-SHA256 Credential=a/20260301/us-east-1/dynamodb/aws4_request, \
                         SignedHeaders=host, Signature=0";
        let call = http_client().post(&self.url).body(body.to_string());
        let call = call
            .header("x-amz-target", format!("DynamoDB_20120810.{operation}"))
            .header("content-type", "application/x-amz-json-1.0")
            .header("x-amz-date", "20260301T000000Z")
            .header("authorization", signature);
        call.send().await.unwrap().status()
    }

    pub async fn put(&self, item: Value) {
        let call = json!({"TableName": "Products", "Item": item});
        assert_eq!(self.call("PutItem", call).await, StatusCode::OK);
    }

    pub fn react(&self, rule: impl FnMut(&TableCall) -> Reaction + Send + 'static) {
        *self.rule.lock().unwrap() = Box::new(rule);
    }

    /// Returns the items by their `sku`, without it and without their tags.
    pub async fn items(&self) -> BTreeMap<String, Value> {
        let items = self.stores.scan("Products").await.into_iter().map(|mut item| {
            item.retain(|name, _| !name.starts_with("_forebay_"));
            let sku = plain(&item.remove("sku").unwrap());
            (sku.as_str().map_or(sku.to_string(), Into::into), plain(&AttributeValue::M(item)))
        });
        items.collect()
    }

    pub fn unfinished_loads(&self) -> usize {
        std::fs::read_dir(self.path(STATE)).map_or(0, Iterator::count)
    }
}

/// Returns a CSV file in which the product `p{number}` has that number as its price.
pub fn products(rows: usize) -> String {
    let rows = (0..rows).map(|number| format!("p{number},{number}\n"));
    format!("sku,price\n{}", String::from_iter(rows))
}

/// Asserts that the table holds exactly what [`products`] has.
pub async fn assert_has_products(shop: &Shop, rows: usize) {
    let expected = (0..rows).map(|number| (format!("p{number}"), json!({"price": number})));
    let items = shop.items().await;
    assert!(items == expected.collect(), "{} items for {rows} rows", items.len());
}

fn proxy(target: String, rule: Rule) -> Router {
    let client = http_client();
    Router::new().fallback(async move |headers: HeaderMap, body: Bytes| {
        let operation = headers["x-amz-target"].to_str().unwrap().split_once('.').unwrap().1;
        let text = String::from_utf8(body.to_vec()).unwrap();
        let rows = match operation {
            "BatchExecuteStatement" => text.matches("\"Statement\":").count(),
            "PutItem" | "UpdateItem" => usize::from(!text.contains("_forebay_probe")),
            _ => 0,
        };
        let call = TableCall { operation: operation.into(), rows, body: text };
        let reaction = rule.lock().unwrap()(&call);

        let error = |status, code: &str| {
            (status, json!({"__type": format!("a#{code}"), "message": "by the test"}).to_string())
        };
        match reaction {
            Reaction::Deny => return error(StatusCode::BAD_REQUEST, "AccessDeniedException"),
            Reaction::Throttle => {
                return error(StatusCode::BAD_REQUEST, "ProvisionedThroughputExceededException");
            }
            _ => {}
        }

        let reply = client.post(&target).headers(headers).body(body).send().await.unwrap();
        match reaction {
            Reaction::Hang => std::future::pending().await,
            Reaction::LoseReply => error(StatusCode::INTERNAL_SERVER_ERROR, "InternalServerError"),
            _ => (reply.status(), reply.text().await.unwrap()),
        }
    })
}
