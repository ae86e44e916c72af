//! The flags that restrict a command to some datasets, requests, rows or keys.

use clap::Args;
use forebay_core::{DatasetName, RequestId, Selection, SenderName};
use jiff::Timestamp;

use super::values::{name_and_value, point_in_time};

#[derive(Args)]
pub struct SelectDataset {
    /// Only this dataset
    #[arg(long)]
    dataset: Option<DatasetName>,
}

#[derive(Args)]
pub struct Select {
    #[command(flatten)]
    dataset: SelectDataset,
    /// Only this request
    #[arg(long, value_name = "REQUEST_ID")]
    request: Option<RequestId>,
    /// Only requests since a time, a date in UTC, or a while ago, such as 2h or 7d
    #[arg(long, value_name = "WHEN", value_parser = point_in_time)]
    since: Option<Timestamp>,
    /// Only requests before such a time
    #[arg(long, value_name = "WHEN", value_parser = point_in_time)]
    until: Option<Timestamp>,
    /// Only this sender's requests
    #[arg(long)]
    sender: Option<SenderName>,
}

#[derive(Args)]
pub struct SelectRows {
    #[command(flatten)]
    requests: Select,
    /// Only rows that were set aside with this error code
    #[arg(
        long,
        value_parser = clap::builder::PossibleValuesParser::new(Selection::codes()),
        hide_possible_values = true
    )]
    code: Option<String>,
}

/// The flags that name one key of a dataset.
#[derive(Args)]
pub struct SelectKey {
    /// Needed if there are several
    #[arg(long)]
    pub dataset: Option<DatasetName>,
    /// The fields that the key is built from, or its attributes, such as pk=… sk=…
    #[arg(value_name = "FIELD=VALUE", value_parser = name_and_value)]
    pub fields: Vec<(String, String)>,
}

impl From<&SelectDataset> for Selection {
    fn from(select: &SelectDataset) -> Self {
        let mut selection = Self::default();
        selection.dataset.clone_from(&select.dataset);
        selection
    }
}

impl From<&Select> for Selection {
    fn from(select: &Select) -> Self {
        let mut selection = Self::from(&select.dataset);
        selection.request = select.request;
        selection.since = select.since;
        selection.until = select.until;
        selection.sender.clone_from(&select.sender);
        selection
    }
}

impl From<&SelectRows> for Selection {
    fn from(select: &SelectRows) -> Self {
        let mut selection = Self::from(&select.requests);
        selection.code.clone_from(&select.code);
        selection
    }
}
