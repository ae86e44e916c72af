//! The context that every handler receives: the deployment, the path's parameters, and the values
//! of the query and the form.

use std::sync::Arc;

use axum::{
    body::Bytes,
    extract::{FromRequest, FromRequestParts, RawPathParams, Request},
};
use forebay_core::{CallBudget, DatasetForm, DatasetName, Forebay, Queries};
use http::StatusCode;

use crate::{
    error::PageError,
    form_values::FormValues,
    state::{Console, ShownDeployment},
    urls::{HOME, url},
};

pub struct PageContext {
    pub console: Arc<Console>,
    pub forebay: Forebay,
    /// The error in the saved settings file. This is `None` if the saved settings are in use.
    pub mistake: Option<String>,
    pub first_command: String,
    /// The dataset that the path names. This is `None` on the overview.
    pub dataset: Option<DatasetName>,
    /// The request, the repair or the sender that the path names. It is empty if the path names none.
    pub id: String,
    pub values: FormValues,
}

impl FromRequest<Arc<Console>> for PageContext {
    type Rejection = PageError;

    async fn from_request(request: Request, console: &Arc<Console>) -> Result<Self, PageError> {
        let (mut parts, body) = request.into_parts();
        let path = RawPathParams::from_request_parts(&mut parts, console).await.ok();
        let path_param = |wanted| {
            path.iter().flatten().find(|(name, _)| *name == wanted).map(|(_, value)| value)
        };
        let dataset = path_param("dataset")
            .map(|name| name.parse().map_err(|_| PageError::no_dataset()))
            .transpose()?;

        let query = parts.uri.query().unwrap_or_default().to_owned();
        let form = Bytes::from_request(Request::from_parts(parts, body), console).await;
        let form = form.map_err(|_| PageError::too_large())?;
        let values = form_urlencoded::parse(query.as_bytes()).chain(form_urlencoded::parse(&form));
        let values = FormValues(values.map(|(name, value)| (name.into(), value.into())).collect());

        let ShownDeployment { forebay, mistake, first_command } = (console.subject)();
        let mut context = Self {
            console: console.clone(),
            forebay,
            mistake,
            first_command,
            dataset,
            id: path_param("id").unwrap_or_default().into(),
            values: FormValues::default(),
        };
        context.use_values(values).await?;
        Ok(context)
    }
}

impl PageContext {
    /// There may be thousands of added senders, so forms offer only the one that the values name.
    pub async fn use_values(&mut self, values: FormValues) -> Result<(), PageError> {
        if let Ok(Some(sender)) = values.parsed("sender") {
            self.forebay = self.forebay.with_sender(&sender).await?;
        }
        self.values = values;
        Ok(())
    }

    pub fn dataset(&self) -> Result<&DatasetName, PageError> {
        self.dataset.as_ref().ok_or_else(PageError::no_dataset)
    }

    /// Returns the deployment's reads, within a budget that suits a page that reloads itself.
    pub fn queries(&self) -> Queries<'_> {
        self.forebay.queries().within(CallBudget::CONSOLE)
    }

    /// Returns what forms need to know of the dataset's settings. Fails if the settings have no
    /// such dataset.
    pub fn dataset_form(&self) -> Result<DatasetForm, PageError> {
        self.queries().form(self.dataset()?).ok_or_else(PageError::no_dataset)
    }

    pub fn may_change(&self) -> bool {
        !self.console.read_only
    }

    pub fn check_may_change(&self) -> Result<(), PageError> {
        if self.may_change() {
            return Ok(());
        }
        let message = "This console is read-only. Start it without --read-only to change anything.";
        Err(PageError { status: StatusCode::FORBIDDEN, message: message.into() })
    }

    /// Returns the address of one of this dataset's pages.
    pub fn url(&self, route: &str, query: &[(&str, &str)]) -> String {
        self.dataset.as_ref().map_or(HOME.into(), |dataset| url(dataset, route, query))
    }

    /// Returns the address of one of this dataset's pages with the current query, in which `values`
    /// replace the values of `name`.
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
