//! The pages that only read, and the page for trying and sending records.

mod draft;
pub mod errors;
mod health;
pub mod items;
pub mod key;
pub mod overview;
pub mod request;
pub mod requests;
pub mod try_records;

use crate::error::PageError;

pub async fn not_found() -> PageError {
    PageError::missing("The console has no such page.")
}
