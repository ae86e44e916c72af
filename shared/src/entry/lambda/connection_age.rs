//! Replaces the connections of `receive` before they can be too old to work.
//!
//! Lambda freezes a function between invocations, and the other end may close a connection
//! meanwhile. The pool's own idle timeout cannot detect this, because its clock may be frozen too.

use std::time::Duration;

use lambda_runtime::Context;

use crate::store::{Connections, IDLE};

/// Keeps connections across invocations that follow each other closely, to spare each a handshake.
pub struct ConnectionAge {
    connections: Connections,
    /// The deadline of the first invocation on these connections.
    first_deadline: u64,
}

impl ConnectionAge {
    pub fn new(connections: Connections) -> Self {
        Self { connections, first_deadline: 0 }
    }

    /// Renews the connections if they were first used too long before this invocation.
    ///
    /// Deadlines come from Lambda's clock, and are as far apart as the starts of their invocations.
    /// The age of the pool is measured instead of the last pause, because even a busy function may
    /// leave one of its connections unused.
    pub fn renew_if_old(&mut self, invocation: &Context) {
        if Duration::from_millis(invocation.deadline.abs_diff(self.first_deadline)) > IDLE {
            self.connections.renew();
            self.first_deadline = invocation.deadline;
        }
    }
}
