//! Each minute: writes pending payloads to DynamoDB.

// An optimised build lays out the whole pipeline's future, which nests deeper than the default.
#![recursion_limit = "256"]

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::process::ExitCode {
    forebay_core::lambda::process().await
}
