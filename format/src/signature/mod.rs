//! HMAC signatures. Every scheme is a value of one description, and nothing here does I/O.

mod delivery;
mod presets;
mod scheme;

pub use delivery::Delivery;
pub use presets::{PRESETS, preset};
pub use scheme::{Scheme, SecretForm, header_name};
