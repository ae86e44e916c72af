//! Runs futures side by side, a bounded number at once.
//!
//! Each future is made only when there is room for it. The results are boxed, because the compiler
//! cannot prove that a future is `Send` while it holds a stream with a borrowing closure in it.

use futures::{FutureExt, StreamExt, future::BoxFuture, stream};

/// S3 or state table calls that one job makes at once.
pub const STORE_CALLS: usize = 8;

/// The outputs in the order of `futures`.
pub fn in_order<'a, T: Send + 'a>(
    at_once: usize,
    futures: impl Iterator<Item: Future<Output = T> + Send + 'a> + Send + 'a,
) -> BoxFuture<'a, Vec<T>> {
    stream::iter(futures).buffered(at_once).collect().boxed()
}

/// The outputs as they finish, so that a slow future holds up no other.
pub fn any_order<'a, T: Send + 'a>(
    at_once: usize,
    futures: impl Iterator<Item: Future<Output = T> + Send + 'a> + Send + 'a,
) -> BoxFuture<'a, Vec<T>> {
    stream::iter(futures).buffer_unordered(at_once).collect().boxed()
}
