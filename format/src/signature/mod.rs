//! Verifies the HMAC signatures of webhooks. No I/O happens here.
//!
//! Every vendor's scheme is a value of the one type [`Scheme`], so no vendor has code of its own.

mod delivery;
mod presets;
mod scheme;
#[cfg(test)]
mod tests;

pub use delivery::SignedRequest;
pub use presets::{PRESETS, preset};
pub use scheme::{Scheme, SecretForm, header_name};
