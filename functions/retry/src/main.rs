//! The `retry` function, which runs daily and tries failed rows again, with one write in each call.

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::process::ExitCode {
    forebay_core::lambda::retry().await
}
