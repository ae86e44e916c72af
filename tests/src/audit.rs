//! Checks that must hold for any deployment that has finished its work.

use std::collections::BTreeSet;

use crate::App;

impl App {
    /// Asserts that no payload is pending and no row waits for a retry. It also asserts that a
    /// receipt has an expiry exactly if its request has no object under `rejected/`.
    pub async fn assert_drained(&self) {
        let mut pending = self.stores.keys("pending/").await;
        pending.retain(|key| key != "pending/senders.v1");
        assert_eq!(pending, [""; 0]);
        assert_eq!(self.stores.keys("failed/").await, [""; 0]);
        let rejected = self.stores.keys("rejected/").await;
        let kept: BTreeSet<_> = rejected.iter().map(|key| key.split('/').nth(4).unwrap()).collect();
        for item in self
            .stores
            .scan(&self.stores.variables["FOREBAY_STATE_TABLE"])
            .await
            .iter()
            .filter(|item| item.contains_key("chunk"))
        {
            let id = item["pk"]
                .as_s()
                .unwrap()
                .strip_prefix("chunks#")
                .unwrap_or(item["sk"].as_s().unwrap());
            assert_eq!(
                item.contains_key("expiresAt"),
                !kept.contains(id),
                "a receipt expires exactly when it has no objects: {item:?}"
            );
        }
    }
}
