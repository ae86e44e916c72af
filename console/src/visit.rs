//! What every handler starts with: the deployment, the path's parts, and the query and the form.

use std::{str::FromStr, sync::Arc};

use axum::{
    body::Bytes,
    extract::{FromRequest, FromRequestParts, RawPathParams, Request},
    response::{IntoResponse, Response},
};
use forebay_core::{
    CallBudget, DatasetForm, DatasetName, Forebay, KeyError, Queries, RepairError, Selection,
    StoreError,
};
use http::StatusCode;
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

use crate::{Console, Subject, layout};

pub struct Visit {
    pub console: Arc<Console>,
    pub forebay: Forebay,
    pub mistake: Option<String>,
    /// Nothing on the overview.
    pub dataset: Option<DatasetName>,
    /// The path's last part, if it names a request or a repair.
    pub id: String,
    pub values: Values,
}

/// A query's or a form's names and values.
#[derive(Clone, Default)]
pub struct Values(pub Vec<(String, String)>);

/// Why there is no page. Its message says what to do.
pub struct Failure {
    pub status: StatusCode,
    pub message: String,
}

pub type Answer = Result<Response, Failure>;

impl FromRequest<Arc<Console>> for Visit {
    type Rejection = Failure;

    async fn from_request(request: Request, console: &Arc<Console>) -> Result<Self, Failure> {
        let (mut parts, body) = request.into_parts();
        let path = RawPathParams::from_request_parts(&mut parts, console).await.ok();
        let part = |wanted| {
            path.iter().flatten().find(|(name, _)| *name == wanted).map(|(_, value)| value)
        };
        let dataset = part("dataset")
            .map(|name| name.parse().map_err(|_| Failure::no_dataset()))
            .transpose()?;
        let query = parts.uri.query().unwrap_or_default().to_owned();
        let form = Bytes::from_request(Request::from_parts(parts, body), console).await;
        let form = form.map_err(|_| Failure::too_large())?;
        let values = form_urlencoded::parse(query.as_bytes()).chain(form_urlencoded::parse(&form));
        let values = Values(values.map(|(name, value)| (name.into(), value.into())).collect());
        let Subject { forebay, mistake } = (console.subject)();
        Ok(Self {
            console: console.clone(),
            forebay,
            mistake,
            dataset,
            id: part("id").unwrap_or_default().into(),
            values,
        })
    }
}

impl Visit {
    pub fn dataset(&self) -> Result<&DatasetName, Failure> {
        self.dataset.as_ref().ok_or_else(Failure::no_dataset)
    }

    /// Returns the deployment's reads, within a budget that suits a page that reloads itself.
    pub fn queries(&self) -> Queries<'_> {
        self.forebay.queries().within(CallBudget::CONSOLE)
    }

    /// For a page that needs the dataset's settings.
    pub fn shape(&self) -> Result<DatasetForm, Failure> {
        self.queries().form(self.dataset()?).ok_or_else(Failure::no_dataset)
    }

    pub fn may_change(&self) -> bool {
        !self.console.read_only
    }

    pub fn check_may_change(&self) -> Result<(), Failure> {
        let message =
            "This console is read-only. Start it without --read-only to change anything.".into();
        self.may_change().then_some(()).ok_or(Failure { status: StatusCode::FORBIDDEN, message })
    }

    /// The address of one of this dataset's pages.
    pub fn url(&self, route: &str, query: &[(&str, &str)]) -> String {
        self.dataset.as_ref().map_or(crate::HOME.into(), |dataset| url(dataset, route, query))
    }

    /// The same with this page's query, in which `name` has these values instead.
    pub fn url_with(&self, route: &str, name: &str, values: &[impl AsRef<str>]) -> String {
        let others =
            self.values.0.iter().filter(|(other, value)| other != name && !value.is_empty());
        let others = others.map(|(name, value)| (name.as_str(), value.as_str()));
        self.url(
            route,
            &Vec::from_iter(others.chain(values.iter().map(|value| (name, value.as_ref())))),
        )
    }
}

pub fn url(dataset: &DatasetName, route: &str, query: &[(&str, &str)]) -> String {
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
    format!("/console/datasets/{dataset}{route}{}{query}", if query.is_empty() { "" } else { "?" })
}

impl Values {
    /// Nothing if it is empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next().filter(|value| !value.is_empty())
    }

    pub fn all(&self, wanted: &str) -> impl Iterator<Item = &str> {
        let named = self.0.iter().filter(|(name, _)| name == wanted);
        Vec::from_iter(named.map(|(_, value)| value.as_str())).into_iter()
    }

    pub fn parsed<T: FromStr>(&self, name: &str) -> Result<Option<T>, Failure> {
        let wrong = |text| {
            Failure::invalid(format!("“{text}” is no valid {name}. Go back and correct it."))
        };
        self.get(name).map(|text| text.trim().parse().map_err(|_| wrong(text))).transpose()
    }

    /// The parts of a key, each of which is named `f.NAME`.
    pub fn key_fields(&self) -> Vec<(String, String)> {
        let given = self.0.iter().filter(|(_, value)| !value.is_empty());
        given
            .filter_map(|(name, value)| Some((name.strip_prefix("f.")?.into(), value.clone())))
            .collect()
    }

    pub fn selection(&self, dataset: &DatasetName) -> Result<Selection, Failure> {
        let time = |name| -> Result<Option<Timestamp>, Failure> {
            let time = self.parsed::<DateTime>(name)?.map(|time| TimeZone::UTC.to_timestamp(time));
            time.transpose().map_err(|_| {
                Failure::invalid(format!(
                    "The time for “{name}” is out of range. Go back and correct it."
                ))
            })
        };
        let mut selection = Selection::default();
        selection.dataset = Some(dataset.clone());
        (selection.request, selection.sender) = (self.parsed("request")?, self.parsed("sender")?);
        (selection.since, selection.until, selection.code) =
            (time("since")?, time("until")?, self.parsed("code")?);
        Ok(selection)
    }
}

impl Failure {
    pub fn invalid(message: String) -> Self {
        Self { status: StatusCode::BAD_REQUEST, message }
    }

    pub fn missing(message: &str) -> Self {
        Self { status: StatusCode::NOT_FOUND, message: message.into() }
    }

    pub fn no_dataset() -> Self {
        Self::missing("The settings have no such dataset. The overview lists those that there are.")
    }

    fn too_large() -> Self {
        let message = "That is too large for this page. Use `forebay send --dry-run`, which takes up to 1 GiB.";
        Self { status: StatusCode::PAYLOAD_TOO_LARGE, message: message.into() }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        let message = format!(
            "{error}. Reload to try again. If it lasts, check your credentials, and run `forebay doctor`."
        );
        Self { status: StatusCode::BAD_GATEWAY, message }
    }
}

impl From<KeyError> for Failure {
    fn from(error: KeyError) -> Self {
        match error {
            KeyError::Store(error) => error.into(),
            wrong => Self::invalid(wrong.to_string()),
        }
    }
}

impl From<RepairError> for Failure {
    fn from(error: RepairError) -> Self {
        match error {
            RepairError::Store(error) => error.into(),
            other => Self::invalid(other.to_string()),
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.status, layout::failure(&self)).into_response()
    }
}
