//! The `receive` function, which runs behind API Gateway. It checks a request, stores it in S3 and
//! answers 202.

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::process::ExitCode {
    forebay_core::lambda::receive().await
}
