//! Tells one part of a run that it has something new to look at.

use std::sync::Arc;

use tokio::sync::watch;

/// Many may ring, and one answers. Rings that come before an answer count as one.
#[derive(Clone, Default)]
pub struct Bell(Arc<watch::Sender<State>>);

#[derive(Clone, Copy, Default)]
struct State {
    is_rung: bool,
    /// From an answer until the next wait.
    is_at_work: bool,
    is_closed: bool,
}

impl Bell {
    pub fn ring(&self) {
        self.0.send_modify(|state| state.is_rung = true);
    }

    /// No more rings are waited for.
    pub fn close(&self) {
        self.0.send_modify(|state| state.is_closed = true);
    }

    /// Whether all that it was rung for has been done.
    pub fn is_quiet(&self) -> bool {
        let state = *self.0.borrow();
        !state.is_rung && !state.is_at_work
    }

    /// Ends the work on the last ring, and waits for the next. False if none will come.
    pub async fn answer(&self) -> bool {
        self.set_at_work(false);
        // The sender is ours, so the wait cannot fail.
        let _ = self.0.subscribe().wait_for(|state| state.is_rung || state.is_closed).await;
        let was_rung = self.take();
        self.set_at_work(was_rung);
        was_rung
    }

    /// For a ring that comes in the midst of the work. It waits for ever if none does.
    pub async fn rung_again(&self) {
        let _ = self.0.subscribe().wait_for(|state| state.is_rung).await;
        self.take();
    }

    /// Whether it has been rung, which from now on it has not.
    pub fn take(&self) -> bool {
        let mut was_rung = false;
        self.0.send_modify(|state| was_rung = std::mem::take(&mut state.is_rung));
        was_rung
    }

    fn set_at_work(&self, is_at_work: bool) {
        self.0.send_modify(|state| state.is_at_work = is_at_work);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::Bell;

    #[test]
    fn a_ring_during_the_work_or_before_the_close_is_answered() {
        let bell = Bell::default();
        assert_eq!((bell.answer().now_or_never(), bell.is_quiet()), (None, true));
        bell.ring();
        bell.ring();
        assert_eq!((bell.answer().now_or_never(), bell.is_quiet()), (Some(true), false));
        assert_eq!(bell.rung_again().now_or_never(), None);
        bell.ring();
        bell.close();
        assert_eq!(bell.answer().now_or_never(), Some(true));
        assert_eq!((bell.answer().now_or_never(), bell.is_quiet()), (Some(false), true));
    }
}
