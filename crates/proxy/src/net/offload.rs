//! Runs one exchange, and lets it change where it runs without being split up.
//!
//! An exchange starts inside its connection's task. It may move to a bulk thread, so that a large
//! message does not stall the small calls on its core, and it may outlive a caller that hangs up.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};

use pingora_runtime::NoStealRuntime;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

/// Checking this much takes about half a millisecond, against some 20 µs for the move.
const BULK_SIZE: usize = 256 << 10;

/// A worker that wakes gets the core sooner, and a busy one still leaves a quarter of it.
const BULK_NICENESS: i32 = 5;

/// Its threads start on first use.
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

/// The exchange's side: how it asks.
#[derive(Clone, Default)]
pub(crate) struct Carrier(Arc<Wishes>);

#[derive(Default)]
struct Wishes {
    bulk: AtomicBool,
    outlive_caller: AtomicBool,
}

impl Carrier {
    /// Waits for the turn of a whole message of `size` bytes to be checked.
    ///
    /// The other calls that are ready read theirs first. The checks then run for all of them in a row,
    /// which keeps that code in the CPU's caches.
    pub(crate) async fn line_up(&self, size: usize) {
        futures_lite::future::yield_now().await;
        self.make_way(size).await;
    }

    /// Continues on a bulk thread if `size` bytes are about to be checked.
    pub(crate) async fn make_way(&self, size: usize) {
        if size >= BULK_SIZE && !self.0.bulk.swap(true, Relaxed) {
            let mut first = true;
            // `Carried` sees the wish on this `Pending` and spawns us, so no wake-up is needed.
            poll_fn(|_| if std::mem::take(&mut first) { Poll::Pending } else { Poll::Ready(()) }).await;
        }
    }

    /// Says whether the exchange must go on if the caller leaves.
    pub(crate) fn outlive_caller(&self, wanted: bool) {
        self.0.outlive_caller.store(wanted, Relaxed);
    }

    /// Runs `work`, which may hold a clone of this carrier.
    pub(crate) fn carry<T: Send + 'static>(
        self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Carried<T> {
        self.0.bulk.store(false, Relaxed);
        Carried { wishes: self.0, place: Place::Here(Box::pin(work)) }
    }
}

/// The connection's side. It gives `None` only if the gateway is stopping.
pub(crate) struct Carried<T: Send + 'static> {
    wishes: Arc<Wishes>,
    place: Place<T>,
}

enum Place<T> {
    Here(Pin<Box<dyn Future<Output = T> + Send>>),
    Bulk(JoinHandle<T>),
    Done,
}

impl<T: Send + 'static> Future for Carried<T> {
    type Output = Option<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        loop {
            match std::mem::replace(&mut self.place, Place::Done) {
                Place::Here(mut work) => match work.as_mut().poll(cx) {
                    Poll::Ready(output) => return Poll::Ready(Some(output)),
                    Poll::Pending if self.wishes.bulk.load(Relaxed) => {
                        self.place = Place::Bulk(BULK.get_runtime().spawn(work));
                    }
                    Poll::Pending => {
                        self.place = Place::Here(work);
                        return Poll::Pending;
                    }
                },
                Place::Bulk(mut task) => {
                    let outcome = Pin::new(&mut task).poll(cx);
                    if outcome.is_pending() {
                        self.place = Place::Bulk(task);
                    }
                    return outcome.map(Result::ok);
                }
                Place::Done => return Poll::Ready(None),
            }
        }
    }
}

impl<T: Send + 'static> Drop for Carried<T> {
    fn drop(&mut self) {
        match (std::mem::replace(&mut self.place, Place::Done), self.wishes.outlive_caller.load(Relaxed)) {
            (Place::Here(work), true) => {
                if let Ok(runtime) = Handle::try_current() {
                    // Nobody is left to move it, so it must not ask.
                    self.wishes.bulk.store(true, Relaxed);
                    runtime.spawn(work);
                }
            }
            (Place::Bulk(task), false) => task.abort(),
            (Place::Here(_) | Place::Bulk(_) | Place::Done, _) => {}
        }
    }
}
