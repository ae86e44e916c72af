//! Each minute: writes pending payloads to DynamoDB.

// An optimised build lays out the whole pipeline's future, which nests deeper than the default.
#![recursion_limit = "256"]

// The SDK allocates for every attribute of every row, and glibc's allocator took a quarter of the CPU.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::process::ExitCode {
    forebay_core::lambda::process().await
}
