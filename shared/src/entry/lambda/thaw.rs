//! Lambda freezes a function between invocations, and its connections can die unseen meanwhile.
//!
//! The pool's own time-out cannot tell, since the clock that it reads may be frozen too.

use std::time::Duration;

use lambda_runtime::Context;

use crate::store::{Connections, IDLE};

/// Keeps connections across invocations that follow each other closely, to spare each a handshake.
pub struct Thaw {
    connections: Connections,
    /// The deadline of the first invocation on these connections.
    first_deadline: u64,
}

impl Thaw {
    pub fn new(connections: Connections) -> Self {
        Self { connections, first_deadline: 0 }
    }

    /// Deadlines are by Lambda's clock, and as far apart as their invocations' starts. The pool's
    /// age counts, not the last pause: a busy function may leave one of its connections unused.
    pub fn begin(&mut self, invocation: &Context) {
        if Duration::from_millis(invocation.deadline.abs_diff(self.first_deadline)) > IDLE {
            self.connections.renew();
            self.first_deadline = invocation.deadline;
        }
    }
}
