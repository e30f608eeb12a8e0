//! Lets a request's future move to another thread, or outlive its caller, without being split up.
//!
//! A request starts inside its connection's task, wrapped in a [`Movable`]. Code at any depth
//! inside it may then call the functions here, which leave a note for that wrapper.

use std::cell::Cell;
use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll};

use futures_lite::future::yield_now;
use http::header::CONTENT_ENCODING;
use http::{HeaderMap, HeaderName};
use pingora_runtime::NoStealRuntime;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

/// Checking this much takes about half a millisecond, against some 20 µs for the move.
const LARGE: usize = 256 << 10;

/// Deflate expands its input at most about this many times.
const MAX_INFLATION: usize = 1000;

/// A worker that wakes gets the core sooner, and a busy one still leaves a quarter of it.
const BULK_NICENESS: i32 = 5;

static GRPC_ENCODING: HeaderName = HeaderName::from_static("grpc-encoding");

/// The threads for large messages, which start on first use.
static BULK: LazyLock<NoStealRuntime> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let bulk = NoStealRuntime::new(threads, "bulk", Default::default(), Default::default());
    // Elsewhere a priority belongs to the whole process.
    if cfg!(target_os = "linux") {
        for index in 0..threads {
            bulk.get_runtime_at(index).spawn(async { rustix::process::nice(BULK_NICENESS) });
        }
    }
    bulk
});

/// The bulk threads, if they have started.
pub(crate) fn bulk_threads<'a>() -> impl Iterator<Item = &'a Handle> {
    LazyLock::get(&BULK)
        .into_iter()
        .flat_map(|bulk| (0..bulk.threads()).map(|index| bulk.get_runtime_at(index)))
}

/// What the future that is being polled has asked for.
#[derive(Clone, Copy, Default)]
struct Flags {
    offload: bool,
    outlive_caller: bool,
}

thread_local! {
    static FLAGS: Cell<Flags> = Cell::default();
    static IS_BULK: Cell<bool> = Cell::default();
}

/// Continues on a bulk thread if `size` bytes are about to be checked, so that they do not stall the
/// small calls on this core.
pub(crate) async fn if_large(size: usize) {
    if size >= LARGE && !IS_BULK.get() {
        FLAGS.set(Flags { offload: true, ..FLAGS.get() });
        yield_now().await;
    }
}

/// The most that `size` bytes of a body with these headers can come to once they are inflated.
pub(crate) fn inflated_size(headers: &HeaderMap, size: usize) -> usize {
    let is_compressed = |name: &HeaderName| headers.get(name).is_some_and(|coding| coding != "identity");
    if is_compressed(&CONTENT_ENCODING) || is_compressed(&GRPC_ENCODING) {
        size.saturating_mul(MAX_INFLATION)
    } else {
        size
    }
}

/// [`if_large`], for a whole body.
pub(crate) async fn before_checking(headers: &HeaderMap, size: usize) {
    if size >= LARGE / MAX_INFLATION {
        if_large(inflated_size(headers, size)).await;
    }
}

/// Makes the future run to its end even if its caller hangs up.
pub(crate) fn outlive_caller() {
    FLAGS.set(Flags { outlive_caller: true, ..FLAGS.get() });
}

/// A future that does as the functions above ask. It gives `None` only if the gateway is stopping.
pub(crate) struct Movable<T: Send + 'static> {
    running: Running<T>,
    outlive_caller: bool,
    /// Its caller has left. Only a stopping runtime drops it now, and that must be the end of it.
    orphaned: bool,
}

enum Running<T> {
    Here(Pin<Box<dyn Future<Output = T> + Send>>),
    Bulk(JoinHandle<Option<T>>),
    Done,
}

impl<T: Send + 'static> Movable<T> {
    pub(crate) fn new(work: impl Future<Output = T> + Send + 'static) -> Self {
        Self { running: Running::Here(Box::pin(work)), outlive_caller: false, orphaned: false }
    }

    /// The same future, as if it had already called [`outlive_caller`] if `wanted`.
    pub(crate) fn outliving_caller(mut self, wanted: bool) -> Self {
        self.outlive_caller = wanted;
        self
    }
}

impl<T: Send + 'static> Future for Movable<T> {
    type Output = Option<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        match std::mem::replace(&mut self.running, Running::Done) {
            Running::Here(mut work) => {
                FLAGS.set(Flags { offload: false, outlive_caller: self.outlive_caller });
                if let Poll::Ready(output) = work.as_mut().poll(cx) {
                    return Poll::Ready(Some(output));
                }
                let flags = FLAGS.get();
                self.outlive_caller = flags.outlive_caller;
                if flags.offload {
                    // Aborting that task drops the inner `Movable`, which then decides whether to go on.
                    let moved = Self { running: Running::Here(work), ..*self };
                    self.running = Running::Bulk(BULK.get_runtime().spawn(async {
                        IS_BULK.set(true);
                        moved.await
                    }));
                    return self.poll(cx);
                }
                self.running = Running::Here(work);
                Poll::Pending
            }
            Running::Bulk(mut task) => {
                let outcome = Pin::new(&mut task).poll(cx);
                if outcome.is_pending() {
                    self.running = Running::Bulk(task);
                }
                outcome.map(|joined| joined.ok().flatten())
            }
            Running::Done => Poll::Ready(None),
        }
    }
}

impl<T: Send + 'static> Drop for Movable<T> {
    fn drop(&mut self) {
        match std::mem::replace(&mut self.running, Running::Done) {
            running @ Running::Here(_) if self.outlive_caller && !self.orphaned => {
                if let Ok(runtime) = Handle::try_current() {
                    runtime.spawn(Self { running, outlive_caller: true, orphaned: true });
                }
            }
            Running::Bulk(task) => task.abort(),
            Running::Here(_) | Running::Done => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, StreamExt, stream};
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn only_a_large_message_moves_even_from_inside_a_combinator() {
        for (size, moves) in [(LARGE - 1, false), (LARGE, true)] {
            let work = stream::iter([if_large(size)]).buffered(1).count().map(|_| IS_BULK.get());
            assert_eq!(Movable::new(work).await, Some(moves));
        }
    }

    #[tokio::test]
    async fn a_small_body_that_is_compressed_moves() {
        for (coding, moves) in [("identity", false), ("gzip", true)] {
            let headers = HeaderMap::from_iter([("grpc-encoding".parse().unwrap(), coding.parse().unwrap())]);
            let work = async move { before_checking(&headers, 1000).map(|()| IS_BULK.get()).await };
            assert_eq!(Movable::new(work).await, Some(moves));
        }
    }

    #[tokio::test]
    async fn a_dropped_future_goes_on_only_if_it_asked_to() {
        for (size, outlives) in [(0, false), (0, true), (LARGE, false), (LARGE, true)] {
            let [(began, has_begun), (go, may_go), (ended, has_ended)] = [(); 3].map(|()| oneshot::channel());
            let work = Movable::new(async move {
                if_large(size).await;
                outlives.then(outlive_caller);
                began.send(()).unwrap();
                may_go.await.unwrap();
                ended.send(()).unwrap();
            });
            tokio::select! {
                _ = work => unreachable!("it waits to be told"),
                _ = has_begun => {}
            }
            let kept = if outlives { go.send(()).err().and(None) } else { Some(go) };
            assert_eq!(has_ended.await.is_ok(), outlives);
            drop(kept);
        }
    }
}
