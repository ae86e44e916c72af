//! The EventBridge bus on which requests' statuses are announced.

use aws_sdk_eventbridge::{Client, types::PutEventsRequestEntry};

use super::{StoreError, Stores, clients, error::in_call};

/// The largest number of events that one `PutEvents` call accepts.
pub const EVENTS_PER_CALL: usize = 10;

pub struct Bus<'a> {
    client: Client,
    name: &'a str,
}

impl Stores {
    /// Returns the event bus, or `None` if the deployment has none.
    pub fn bus(&self) -> Option<Bus<'_>> {
        let name = self.environment.event_bus()?;
        Some(Bus { client: clients::event_bridge(&self.config, &self.environment), name })
    }
}

impl Bus<'_> {
    /// Puts an event for each detail, and returns a result for each, because a reply with status
    /// 200 can hold failures.
    pub async fn put(
        &self,
        detail_type: &str,
        details: impl Iterator<Item = String>,
    ) -> Result<Vec<Result<(), StoreError>>, StoreError> {
        let entries = Vec::from_iter(details.map(|detail| {
            let entry = PutEventsRequestEntry::builder().event_bus_name(self.name);
            entry.source("forebay").detail_type(detail_type).detail(detail).build()
        }));
        let sent = entries.len();
        let call = self.client.put_events().set_entries(Some(entries));
        let reply = call.send().await.map_err(in_call("PutEvents"))?;
        let result = |index: usize| match reply.entries().get(index) {
            Some(entry) => entry.error_code().map_or(Ok(()), |code| {
                Err(StoreError::from_code("PutEvents", code, entry.error_message()))
            }),
            None => Err(StoreError::from_code("PutEvents", "the reply lacks an event", None)),
        };
        Ok((0..sent).map(result).collect())
    }

    /// Checks that the bus exists. EventBridge may drop the events for a missing bus without an
    /// error.
    pub async fn check_exists(&self) -> Result<(), StoreError> {
        let call = self.client.describe_event_bus().name(self.name);
        call.send().await.map_err(in_call("DescribeEventBus")).map(drop)
    }
}
