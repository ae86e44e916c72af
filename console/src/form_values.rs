//! The values that a browser has sent in a query string or a form.

use std::str::FromStr;

use forebay_core::{DatasetName, Selection};
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

use crate::error::PageError;

/// The names and values of a query or a form, in the order in which they were sent.
#[derive(Clone, Default)]
pub struct FormValues(pub Vec<(String, String)>);

impl FormValues {
    /// Returns the first value of `name`, or `None` if that is missing or empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next().filter(|value| !value.is_empty())
    }

    pub fn all(&self, wanted: &str) -> impl Iterator<Item = &str> {
        let named = self.0.iter().filter(|(name, _)| name == wanted);
        Vec::from_iter(named.map(|(_, value)| value.as_str())).into_iter()
    }

    pub fn parsed<T: FromStr>(&self, name: &str) -> Result<Option<T>, PageError> {
        let wrong = |text| {
            PageError::invalid(format!("“{text}” is no valid {name}. Go back and correct it."))
        };
        self.get(name).map(|text| text.trim().parse().map_err(|_| wrong(text))).transpose()
    }

    /// Returns the fields of a key. A form names each of them `f.NAME`.
    pub fn key_fields(&self) -> Vec<(String, String)> {
        let given = self.0.iter().filter(|(_, value)| !value.is_empty());
        given
            .filter_map(|(name, value)| Some((name.strip_prefix("f.")?.into(), value.clone())))
            .collect()
    }

    pub fn selection(&self, dataset: &DatasetName) -> Result<Selection, PageError> {
        let time = |name| -> Result<Option<Timestamp>, PageError> {
            let time = self.parsed::<DateTime>(name)?.map(|time| TimeZone::UTC.to_timestamp(time));
            time.transpose().map_err(|_| {
                PageError::invalid(format!(
                    "The time for “{name}” is out of range. Go back and correct it."
                ))
            })
        };
        Ok(Selection {
            dataset: Some(dataset.clone()),
            request: self.parsed("request")?,
            sender: self.parsed("sender")?,
            since: time("since")?,
            until: time("until")?,
            code: self.parsed("code")?,
        })
    }
}
