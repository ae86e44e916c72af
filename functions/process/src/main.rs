//! The `process` function, which runs each minute and writes pending payloads to DynamoDB.

// mimalloc is used because a batch makes thousands of small allocations. `receive` does not use it,
// because that function would gain nothing and grow by 5 MB.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::process::ExitCode {
    forebay_core::lambda::process().await
}
