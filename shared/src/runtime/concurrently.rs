//! Runs futures side by side, a bounded number at once.
//!
//! Each future is created only when it can start. These functions return boxed futures, because the
//! compiler cannot prove that a future is `Send` while it holds a stream with a borrowing closure
//! in it.

use futures::{FutureExt, StreamExt, future::BoxFuture, stream};

/// The number of calls that one job makes to S3 or the state table at once.
pub const STORE_CALLS: usize = 8;

/// Returns the outputs in the order of `futures`.
pub fn in_order<'a, T: Send + 'a>(
    at_once: usize,
    futures: impl Iterator<Item: Future<Output = T> + Send + 'a> + Send + 'a,
) -> BoxFuture<'a, Vec<T>> {
    stream::iter(futures).buffered(at_once).collect().boxed()
}

/// Returns the outputs in the order in which they finish, so that a slow future holds up no other.
pub fn any_order<'a, T: Send + 'a>(
    at_once: usize,
    futures: impl Iterator<Item: Future<Output = T> + Send + 'a> + Send + 'a,
) -> BoxFuture<'a, Vec<T>> {
    stream::iter(futures).buffer_unordered(at_once).collect().boxed()
}
