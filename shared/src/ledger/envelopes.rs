//! Remembers what a task has done with shared envelopes, so that it does not repeat that work for
//! each set-aside object.

use std::{collections::HashSet, sync::Arc};

use forebay_format::{map::RequestContext, model::ids::RequestId};
use parking_lot::Mutex;

#[derive(Default)]
pub struct Envelopes {
    /// The envelopes of these requests are known to be in the bucket.
    pub stored: tokio::sync::Mutex<HashSet<RequestId>>,
    /// A scan visits one request's objects one after another, so one cached envelope is enough.
    pub last_read: Mutex<Option<Arc<RequestContext>>>,
}
