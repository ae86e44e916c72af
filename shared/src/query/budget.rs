//! The handle through which every question is asked, and the limits on what an answer may cost.

use forebay_format::{map::WrongKey, model::ids::DatasetName, settings::Dataset};
use futures::future::BoxFuture;

use crate::{
    deployment::Deployment,
    store::{StoreError, bucket::Bucket, state::StateTable},
};

/// Limits the calls that one answer makes. An answer that stops short because of a limit says so.
#[derive(Debug, Clone, Copy)]
pub struct CallBudget {
    /// Only this many of a dataset's oldest pending payloads are listed.
    pub pending_objects: Option<u16>,
    /// A listing of set-aside objects skips to the next sender or day after this many.
    pub set_aside_objects: Option<u16>,
    /// A page of requests ends after it has examined this many, even if few of them matched.
    pub requests_examined: usize,
    /// A page of requests ends after this many receipts have needed a call of their own.
    pub receipt_calls: usize,
    /// A page of requests may make a call for each pending replay or file from the inbox, to show
    /// where it came from.
    pub reads_manifests: bool,
    /// The state table may be scanned for senders that have been removed from the settings.
    pub may_scan: bool,
    /// A page of requests may look for older pending payloads after it has read the receipts. That
    /// takes a `BatchGetItem`, which `receive` may not call.
    pub may_list_again: bool,
    /// A page must fit into a Lambda function's reply.
    pub must_fit_a_reply: bool,
}

impl CallBudget {
    /// A command gives a complete answer, however long that takes.
    pub const UNLIMITED: Self = Self {
        pending_objects: None,
        set_aside_objects: None,
        requests_examined: usize::MAX,
        receipt_calls: usize::MAX,
        reads_manifests: true,
        may_scan: true,
        may_list_again: true,
        must_fit_a_reply: false,
    };

    /// The API gives a complete answer over several pages, each of which is quick.
    pub const API: Self = Self {
        requests_examined: 1000,
        reads_manifests: false,
        may_scan: false,
        may_list_again: false,
        must_fit_a_reply: true,
        ..Self::UNLIMITED
    };

    /// The console reloads its pages every few seconds, so their calls must not grow with the
    /// number of stored requests.
    pub const CONSOLE: Self = Self {
        pending_objects: Some(1000),
        set_aside_objects: Some(300),
        requests_examined: 500,
        receipt_calls: 50,
        reads_manifests: true,
        may_scan: false,
        may_list_again: true,
        must_fit_a_reply: false,
    };
}

/// The reads of one deployment, within one budget. Its public methods return boxed futures, so that
/// a caller's crate does not compile them again.
#[derive(Clone, Copy)]
pub struct Queries<'a> {
    pub(super) deployment: &'a Deployment,
    pub(super) budget: CallBudget,
}

pub(super) type QueryFuture<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

/// Why a key cannot be looked up or reset.
#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error(transparent)]
    Wrong(#[from] WrongKey),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl<'a> Queries<'a> {
    pub(crate) fn new(deployment: &'a Deployment, budget: CallBudget) -> Self {
        Self { deployment, budget }
    }

    pub fn within(self, budget: CallBudget) -> Self {
        Self { budget, ..self }
    }

    pub(super) fn bucket(self) -> &'a Bucket {
        self.deployment.stores.bucket()
    }

    pub(super) fn state(self) -> &'a StateTable {
        self.deployment.stores.state()
    }

    pub(crate) fn dataset(self, name: &DatasetName) -> Result<&'a Dataset, WrongKey> {
        let dataset = self.deployment.settings.datasets.get(name);
        dataset.ok_or_else(|| WrongKey(format!("there is no dataset `{name}`")))
    }
}
