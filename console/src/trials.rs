//! Keeps the last few forms of the page Try, so that each has an address that a browser can reload or
//! go back to.

use std::collections::VecDeque;

use parking_lot::Mutex;
use uuid::Uuid;

use crate::form_values::FormValues;

/// A form can hold a file of several megabytes.
const TRIALS_KEPT: usize = 10;

#[derive(Default)]
pub struct Trials(Mutex<VecDeque<(String, FormValues)>>);

impl Trials {
    /// Returns the id under which the values are kept.
    pub fn keep(&self, values: FormValues) -> String {
        let id = Uuid::new_v4().simple().to_string();
        let mut trials = self.0.lock();
        trials.push_front((id.clone(), values));
        trials.truncate(TRIALS_KEPT);
        id
    }

    pub fn find(&self, id: &str) -> Option<FormValues> {
        self.0.lock().iter().find(|(other, _)| other == id).map(|(_, values)| values.clone())
    }
}
