//! The test's direct access to the stores, which bypasses the fault layer.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use aws_config::{BehaviorVersion, Region, SdkConfig, timeout::TimeoutConfig};
use aws_sdk_dynamodb::types::{
    AttributeDefinition, AttributeValue, BillingMode, KeySchemaElement, KeyType,
    ScalarAttributeType,
};
use aws_sdk_s3::config::{Credentials, SharedHttpClient};
use forebay_local::{ACCESS_KEY, LocalStores, PersistentOptions, SECRET_KEY};
use serde_json::{Value, json};

use crate::transport::{Transport, in_background};

pub type Item = HashMap<String, AttributeValue>;

#[derive(Clone)]
pub struct Stores {
    pub s3: aws_sdk_s3::Client,
    pub dynamodb: aws_sdk_dynamodb::Client,
    pub variables: HashMap<String, String>,
    pub(crate) transport: Transport,
    _embedded: Option<Arc<LocalStores>>,
}

impl Stores {
    /// Starts embedded stores. If `FOREBAY_TEST_S3` and `FOREBAY_TEST_DYNAMODB` are set, the stores
    /// at those URLs are used instead.
    pub async fn start(folder: Option<std::path::PathBuf>) -> Self {
        let local = in_background(async move {
            let kept = folder.as_deref().map(|folder| PersistentOptions {
                landed: None,
                folder,
                allowed_hosts: &[],
                failing: None,
                tell: |line| println!("{line}"),
            });
            LocalStores::start(kept, [127, 0, 0, 1].into()).await
        });
        let local = local.unwrap();
        let mut variables: HashMap<_, _> = local.variables().into_iter().collect();
        let (Ok(s3), Ok(dynamodb)) =
            (std::env::var("FOREBAY_TEST_S3"), std::env::var("FOREBAY_TEST_DYNAMODB"))
        else {
            return Self { _embedded: Some(Arc::new(local)), ..Self::at(variables).await };
        };
        // DynamoDB Local keeps a database for each region, which keeps tests apart.
        let unique = format!("test-{}", fastrand::Rng::new().u32(..) ^ std::process::id());
        let own = [
            ("AWS_ENDPOINT_URL_S3", s3),
            ("AWS_ENDPOINT_URL_DYNAMODB", dynamodb),
            ("FOREBAY_BUCKET", unique.clone()),
            ("AWS_REGION", unique),
        ];
        variables.extend(own.map(|(name, value)| (name.into(), value)));
        let stores = Self::at(variables).await;
        stores.s3.create_bucket().bucket(stores.bucket()).send().await.unwrap();
        stores
    }

    /// Connects to the stores that these variables name, such as those of a running `forebay dev`.
    pub async fn at(variables: HashMap<String, String>) -> Self {
        let transport = Transport::new();
        let config = sdk_config(&variables, transport.client(None))
            .await
            .into_builder()
            .timeout_config(TimeoutConfig::disabled())
            .build();
        let s3 = aws_sdk_s3::config::Builder::from(&config)
            .endpoint_url(&variables["AWS_ENDPOINT_URL_S3"])
            .force_path_style(true);
        let dynamodb = aws_sdk_dynamodb::config::Builder::from(&config)
            .endpoint_url(&variables["AWS_ENDPOINT_URL_DYNAMODB"]);
        Self {
            s3: aws_sdk_s3::Client::from_conf(s3.build()),
            dynamodb: aws_sdk_dynamodb::Client::from_conf(dynamodb.build()),
            variables,
            transport,
            _embedded: None,
        }
    }

    pub fn bucket(&self) -> &str {
        &self.variables["FOREBAY_BUCKET"]
    }

    /// Creates a table. Each of `keys` is an attribute's name, and whether its type is a number.
    pub async fn create_table(&self, name: &str, keys: &[(String, bool)]) {
        let mut call =
            self.dynamodb.create_table().table_name(name).billing_mode(BillingMode::PayPerRequest);
        for ((key, is_number), role) in keys.iter().zip([KeyType::Hash, KeyType::Range]) {
            let kind = if *is_number { ScalarAttributeType::N } else { ScalarAttributeType::S };
            call = call.key_schema(
                KeySchemaElement::builder().attribute_name(key).key_type(role).build().unwrap(),
            );
            call = call.attribute_definitions(
                AttributeDefinition::builder()
                    .attribute_name(key)
                    .attribute_type(kind)
                    .build()
                    .unwrap(),
            );
        }
        call.send().await.unwrap();
    }

    pub async fn scan(&self, table: &str) -> Vec<Item> {
        self.dynamodb
            .scan()
            .table_name(table)
            .consistent_read(true)
            .into_paginator()
            .items()
            .send()
            .try_collect()
            .await
            .unwrap()
    }

    /// Counts a table's items without loading them.
    pub async fn count(&self, table: &str) -> usize {
        let pages = self
            .dynamodb
            .scan()
            .table_name(table)
            .select("COUNT".into())
            .into_paginator()
            .send()
            .try_collect()
            .await
            .unwrap();
        pages.iter().map(|page| page.count as usize).sum()
    }

    /// Returns the default table's items by `pk/sk`, converted by [`plain`] and without their tags.
    pub async fn items(&self) -> BTreeMap<String, Value> {
        let keyed =
            self.scan(&self.variables["FOREBAY_TABLE"]).await.into_iter().map(|mut item| {
                item.retain(|name, _| !name.starts_with("_forebay_"));
                (
                    format!("{}/{}", item["pk"].as_s().unwrap(), item["sk"].as_s().unwrap()),
                    plain(&AttributeValue::M(item)),
                )
            });
        keyed.collect()
    }

    pub async fn keys(&self, prefix: &str) -> Vec<String> {
        let pages = self
            .s3
            .list_objects_v2()
            .bucket(self.bucket())
            .prefix(prefix)
            .into_paginator()
            .send()
            .try_collect()
            .await
            .unwrap();
        pages
            .into_iter()
            .flat_map(|page| page.contents.unwrap_or_default())
            .map(|object| object.key.unwrap())
            .collect()
    }

    /// Puts a file under `inbox/`. The embedded store records `at` as its modification time.
    pub async fn drop_file(&self, path: &str, body: impl Into<bytes::Bytes>, at: jiff::Timestamp) {
        let call = self.s3.put_object().bucket(self.bucket()).key(format!("inbox/{path}"));
        let dated = call.body(body.into().into()).customize().mutate_request(move |request| {
            request.headers_mut().insert(forebay_local::STORED_AT, at.as_millisecond().to_string());
        });
        dated.send().await.unwrap();
    }

    pub async fn object(&self, key: &str) -> Vec<u8> {
        self.s3
            .get_object()
            .bucket(self.bucket())
            .key(key)
            .send()
            .await
            .unwrap()
            .body
            .collect()
            .await
            .unwrap()
            .to_vec()
    }

    /// Returns the lines of all objects of set-aside rows under a prefix.
    pub async fn lines(&self, prefix: &str) -> Vec<Value> {
        let mut lines = Vec::new();
        for key in self.keys(prefix).await.iter().filter(|key| key.ends_with(".jsonl")) {
            lines.extend(
                String::from_utf8(self.object(key).await)
                    .unwrap()
                    .lines()
                    .map(|line| serde_json::from_str::<Value>(line).unwrap()),
            );
        }
        lines
    }
}

pub(crate) async fn sdk_config(
    variables: &HashMap<String, String>,
    client: SharedHttpClient,
) -> SdkConfig {
    let credentials = Credentials::new(ACCESS_KEY, SECRET_KEY, None, None, "tests");
    let loader = aws_config::defaults(BehaviorVersion::v2026_12_14())
        .empty_test_environment()
        .region(Region::new(variables["AWS_REGION"].clone()));
    loader
        .credentials_provider(credentials)
        .identity_cache(aws_config::identity::IdentityCache::no_cache())
        .http_client(client)
        .load()
        .await
}

/// Converts an attribute to JSON for comparisons. A number that is not a small integer becomes
/// `{"N": digits}`, so that no comparison passes through a float.
pub fn plain(value: &AttributeValue) -> Value {
    match value {
        AttributeValue::S(text) => json!(text),
        AttributeValue::N(digits) => {
            digits.parse::<i32>().map_or_else(|_| json!({"N": digits}), |number| json!(number))
        }
        AttributeValue::Bool(value) => json!(value),
        AttributeValue::Null(_) => Value::Null,
        AttributeValue::L(list) => list.iter().map(plain).collect(),
        AttributeValue::M(map) => {
            map.iter().map(|(name, value)| (name.clone(), plain(value))).collect()
        }
        AttributeValue::B(bytes) => json!({"B": hex::encode(bytes)}),
        AttributeValue::Ss(set) => json!({"SS": BTreeSet::from_iter(set)}),
        AttributeValue::Ns(set) => json!({"NS": BTreeSet::from_iter(set)}),
        AttributeValue::Bs(set) => json!({"BS": BTreeSet::from_iter(set.iter().map(hex::encode))}),
        other => panic!("Forebay never stores {other:?}"),
    }
}
