//! The routes that tell a sender what it may send, which a page needs in order to offer an upload.

use std::collections::BTreeMap;

use axum::{Json, response::IntoResponse};
use forebay_format::{
    model::{
        codes::RequestCode,
        ids::{DatasetName, SenderName},
    },
    read::XLSX_TYPE,
    settings::{Column, Dataset},
};
use http::header::{CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    entry::http::{
        auth::Caller,
        call::{DatasetCall, SenderCall},
        openapi::{DatasetPath, GetErrors},
        problem::Problem,
    },
    query::blank_workbook,
};

#[derive(Serialize, ToSchema)]
#[schema(as = Sender)]
pub struct SenderBody {
    #[schema(value_type = String, example = "acme")]
    sender: SenderName,
    datasets: Vec<DatasetBody>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Dataset)]
pub struct DatasetBody {
    #[schema(value_type = String, example = "products")]
    name: DatasetName,
    #[schema(example = "Your catalogue")]
    title: String,
    /// What the sender calls its items, in the plural.
    #[schema(example = "products")]
    items: String,
    snapshot: Snapshots,
    columns: Vec<Column>,
    /// The `param.NAME` values that the dataset reads, each with whether it is required.
    parameters: BTreeMap<String, bool>,
}

/// Whether this sender's requests are snapshots.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Snapshots {
    Never,
    OnRequest,
    ByDefault,
}

/// Describe the sender and its datasets
#[utoipa::path(
    get,
    path = "/v1/sender",
    tag = "forebay",
    responses((status = 200, description = "What the sender may send", body = SenderBody), GetErrors)
)]
pub async fn describe_sender(SenderCall { api, caller }: SenderCall) -> impl IntoResponse {
    let settings = &api.deployment.settings;
    let own = settings.datasets.values().filter(|dataset| caller.may_use(settings, dataset));
    let datasets = own.map(|dataset| describe(dataset, &caller)).collect();
    ([(CACHE_CONTROL, "no-store")], Json(SenderBody { sender: caller.sender, datasets }))
}

fn describe(dataset: &Dataset, caller: &Caller) -> DatasetBody {
    let parameters = dataset.parameters().into_iter().map(|(name, needed)| (name.into(), needed));
    DatasetBody {
        name: dataset.name.clone(),
        title: dataset.upload.title.clone().unwrap_or_else(|| dataset.name.to_string()),
        items: dataset.upload.items.clone().unwrap_or_else(|| "items".into()),
        snapshot: match dataset.snapshot.as_ref().filter(|rules| rules.allows(&caller.sender)) {
            None => Snapshots::Never,
            Some(rules) if rules.always => Snapshots::ByDefault,
            Some(_) => Snapshots::OnRequest,
        },
        columns: columns_of(dataset, caller),
        parameters: parameters.collect(),
    }
}

fn columns_of(dataset: &Dataset, caller: &Caller) -> Vec<Column> {
    let own = caller.added.as_ref().and_then(|sender| sender.decimal_separator);
    dataset.columns(dataset.schema.decimal_separator_of(&caller.sender, own))
}

/// Get a blank workbook
///
/// It has a header with the columns that the dataset declares.
#[utoipa::path(
    get,
    path = "/v1/datasets/{dataset}/workbook",
    tag = "forebay",
    params(DatasetPath),
    responses(
        (status = 200, description = "The workbook", content(
            (String = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
        )),
        GetErrors,
    )
)]
pub async fn get_workbook(call: DatasetCall) -> Result<impl IntoResponse, Problem> {
    let bytes = blank_workbook(call.dataset(), &columns_of(call.dataset(), &call.caller)).map_err(|error| {
        RequestCode::UnknownRoute.because(format!(
            "no workbook can be made from the dataset's settings ({error}); tell the dataset's owner"
        ))
    })?;
    let headers = [
        (CONTENT_TYPE, XLSX_TYPE.into()),
        (CONTENT_DISPOSITION, format!("attachment; filename=\"{}.xlsx\"", call.dataset().name)),
        (X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
    ];
    Ok((headers, bytes))
}
