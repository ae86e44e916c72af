//! The pages that only look, and the one for trying a body.

mod draft;
pub mod errors;
mod health;
pub mod items;
pub mod key;
pub mod overview;
pub mod request;
pub mod requests;
pub mod trial;

use crate::visit::Failure;

pub async fn not_found() -> Failure {
    Failure::missing("The console has no such page.")
}
