//! The task of one HTTP/2 stream, which is reset if its reader stalls.
//!
//! Flow control can stall one stream of a healthy connection, and hyper does not say when it has.
//! It shows as a task that is pending although its body was ready when last asked.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;

use tokio::time::{Sleep, sleep};

use super::shared::Shared;
use super::state::CloseReason;

thread_local! {
    /// Whether the body had a frame, if it was asked during the current poll of its task.
    static HAD_FRAME: Cell<Option<bool>> = const { Cell::new(None) };
}

/// Called by a body each time that it is asked for a frame.
pub(super) fn note(had_frame: bool) {
    HAD_FRAME.set(Some(had_frame));
}

#[derive(Clone)]
pub(super) struct Streams(pub(super) Arc<Shared>);

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Streams {
    fn execute(&self, stream: F) {
        let shared = Arc::clone(&self.0);
        tokio::spawn(async move {
            let mut stream = pin!(stream);
            let mut stalled: Option<Pin<Box<Sleep>>> = None;
            poll_fn(|cx| {
                HAD_FRAME.set(None);
                if stream.as_mut().poll(cx).is_ready() {
                    return Poll::Ready(());
                }
                if let Some(had_frame) = HAD_FRAME.get() {
                    stalled =
                        had_frame.then(|| Box::pin(sleep(shared.settings.load().limits.stalled_reader)));
                }
                let Some(stalled) = &mut stalled else { return Poll::Pending };
                stalled.as_mut().poll(cx).map(|()| shared.count(CloseReason::Stalled))
            })
            .await;
        });
    }
}
