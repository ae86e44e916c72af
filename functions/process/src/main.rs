//! Each minute: writes pending payloads to DynamoDB.

// A batch is thousands of small allocations. `receive` gains nothing from this, and grows by 5 MB.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::process::ExitCode {
    forebay_core::lambda::process().await
}
