//! The item that lists the segments of a payload that have no waiting rows.
//!
//! It only saves reading their chunks. If it is lost, the chunks show the same.

use std::{collections::HashSet, ops::Range};

use aws_sdk_dynamodb::types::AttributeValue;
use forebay_format::model::versions::SEGMENTS_ITEM;
use jiff::Timestamp;

use super::{StateTable, item::key_of};
use crate::store::{
    StoreError,
    attributes::{Attributes, number},
    bucket::keys::PayloadKey,
};

const KEPT_SECONDS: i64 = 7 * 86_400;

#[derive(Default)]
pub struct FinishedSegments(HashSet<String>);

impl FinishedSegments {
    pub fn has(&self, rows: &Range<u32>) -> bool {
        self.0.contains(&as_number(rows))
    }
}

/// A number takes half the space of the same digits as text, so a payload's segments fit in one item.
fn as_number(rows: &Range<u32>) -> String {
    (u64::from(rows.start) << 32 | u64::from(rows.end)).to_string()
}

fn segments_key(payload: &PayloadKey) -> Attributes {
    let partition = format!("segments#{}", payload.request.id);
    key_of(partition, format!("{SEGMENTS_ITEM}#{}", payload.copy_id.0))
}

impl StateTable {
    pub async fn finished_segments(
        &self,
        payload: &PayloadKey,
    ) -> Result<FinishedSegments, StoreError> {
        let item = self.item(segments_key(payload)).await?;
        Ok(match item.and_then(|mut item| item.remove("finished")) {
            Some(AttributeValue::Ns(numbers)) => FinishedSegments(numbers.into_iter().collect()),
            _ => FinishedSegments::default(),
        })
    }

    pub async fn finish_segment(
        &self,
        payload: &PayloadKey,
        rows: &Range<u32>,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        let call = self
            .update(segments_key(payload))
            .update_expression("ADD finished :segment SET expiresAt = :expiry")
            .expression_attribute_values(":segment", AttributeValue::Ns(vec![as_number(rows)]))
            .expression_attribute_values(":expiry", number(now.as_second() + KEPT_SECONDS));
        Self::send(call).await.map(drop)
    }
}
