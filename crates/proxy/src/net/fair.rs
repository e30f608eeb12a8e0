//! A TCP socket that takes turns with the others on its thread.
//!
//! Small writes wait until the tasks that are ready have run, and then leave one after another. The
//! checks and the kernel's send path each stay in the CPU's caches that way. A large transfer pauses
//! now and then, so that the runtime hears of other sockets.

use std::cell::RefCell;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker, ready};

use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

/// Up to this size a copy costs little beside a system call.
const SMALL: usize = 8 << 10;
/// Moving this much takes the kernel about 0.1 ms.
const TURN: usize = 128 << 10;
/// A larger round saves no more, and keeps the first of its sockets waiting.
const ROUND_SIZE: usize = 32;

pub(crate) struct CoalescingStream {
    line: Arc<Mutex<Inner>>,
    /// Bytes read and written since the socket last had to wait.
    moved: usize,
}

struct Inner {
    socket: TcpStream,
    /// Bytes that were accepted, and that the kernel does not have yet.
    unsent: Vec<u8>,
    /// Present while a round is to send `unsent`. If it cannot, it leaves that to this task.
    writer: Option<Waker>,
}

/// The sockets whose writes leave together. It is `None` once they have left.
type WriteBatch = Mutex<Option<Vec<Arc<Mutex<Inner>>>>>;

thread_local! {
    static ROUND: RefCell<Weak<WriteBatch>> = const { RefCell::new(Weak::new()) };
}

impl CoalescingStream {
    pub(crate) fn new(socket: TcpStream) -> Self {
        // This fails only on a broken socket, which its first use reports.
        let _ = socket.set_nodelay(true);
        Self { line: Arc::new(Mutex::new(Inner { socket, unsent: Vec::new(), writer: None })), moved: 0 }
    }

    fn in_turn(
        &mut self,
        cx: &mut Context<'_>,
        transfer: impl FnOnce(&mut Inner, &mut Context<'_>) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        let moved = std::mem::take(&mut self.moved);
        if moved >= TURN {
            // Unlike waking ourselves, this waits until the runtime has looked at its other sockets.
            ready!(pin!(tokio::task::yield_now()).poll(cx));
        }
        let length = ready!(transfer(&mut self.line.lock(), cx))?;
        self.moved = moved + length;
        Poll::Ready(Ok(length))
    }
}

fn join_round(line: &Arc<Mutex<Inner>>) {
    if let Some(round) = ROUND.with_borrow(Weak::upgrade) {
        let mut guard = round.lock();
        if let Some(lines) = &mut *guard {
            lines.push(Arc::clone(line));
            if lines.len() >= ROUND_SIZE {
                drop(guard);
                send_round(&round);
            }
            return;
        }
    }
    let mut lines = Vec::with_capacity(ROUND_SIZE);
    lines.push(Arc::clone(line));
    let round = Arc::new(Mutex::new(Some(lines)));
    ROUND.set(Arc::downgrade(&round));
    // A new task goes to the back of the queue.
    tokio::spawn(async move { send_round(&round) });
}

fn send_round(round: &WriteBatch) {
    let lines = round.lock().take();
    lines.into_iter().flatten().for_each(|line| line.lock().try_send());
}

impl Inner {
    fn try_send(&mut self) {
        let writer = self.writer.take();
        if !self.unsent.is_empty() {
            // If this fails, the writer meets the same error when it tries.
            self.sent(self.socket.try_write(&self.unsent).unwrap_or(0));
        }
        writer.filter(|_| !self.unsent.is_empty()).into_iter().for_each(Waker::wake);
    }

    /// Drops what the kernel has taken of `unsent`, and says how much it took beyond that.
    fn sent(&mut self, length: usize) -> usize {
        let beyond = length.saturating_sub(self.unsent.len());
        self.unsent = self.unsent.get(length..).unwrap_or_default().to_vec();
        beyond
    }

    /// Writes all of `unsent`, and at least one byte of `more` if that has any.
    fn poll_send(&mut self, cx: &mut Context<'_>, more: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        loop {
            let mut room = TURN;
            let all = [&*self.unsent].into_iter().chain(more.iter().map(|slice| &**slice));
            let slices: SmallVec<[IoSlice<'_>; 8]> = all
                .filter_map(|slice| {
                    let slice = slice.get(..room).unwrap_or(slice);
                    room -= slice.len();
                    (!slice.is_empty()).then(|| IoSlice::new(slice))
                })
                .collect();
            if slices.is_empty() {
                return Poll::Ready(Ok(0));
            }
            let length = ready!(Pin::new(&mut self.socket).poll_write_vectored(cx, &slices))?;
            drop(slices);
            match (length, self.sent(length)) {
                (0, _) => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                (_, 0) => {}
                (_, beyond) => return Poll::Ready(Ok(beyond)),
            }
        }
    }

    fn is_stuck(&self) -> bool {
        self.writer.is_none() && !self.unsent.is_empty()
    }
}

impl AsyncRead for CoalescingStream {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = into.filled().len();
        let read = |line: &mut Inner, cx: &mut Context<'_>| {
            Pin::new(&mut line.socket).poll_read(cx, into).map_ok(|()| into.filled().len() - before)
        };
        self.get_mut().in_turn(cx, read).map_ok(drop)
    }
}

impl AsyncWrite for CoalescingStream {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let length = slices.iter().map(|slice| slice.len()).sum();
        let mut line = self.line.lock();
        if line.is_stuck() || line.unsent.len() + length > SMALL {
            drop(line);
            return self.get_mut().in_turn(cx, |line, cx| line.poll_send(cx, slices));
        }
        line.unsent.reserve(length);
        slices.iter().for_each(|slice| line.unsent.extend_from_slice(slice));
        if line.writer.replace(cx.waker().clone()).is_none() {
            drop(line);
            join_round(&self.line);
        }
        Poll::Ready(Ok(length))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// Bytes that wait for their round count as flushed: they leave even if this is dropped first.
    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut line = self.line.lock();
        if line.is_stuck() { line.poll_send(cx, &[]).map_ok(drop) } else { Poll::Ready(Ok(())) }
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut line = self.line.lock();
        ready!(line.poll_send(cx, &[]))?;
        Pin::new(&mut line.socket).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    async fn pair() -> (CoalescingStream, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let near = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        (CoalescingStream::new(near), listener.accept().await.unwrap().0)
    }

    async fn all_of(mut far: TcpStream) -> Vec<u8> {
        let mut bytes = Vec::new();
        far.read_to_end(&mut bytes).await.map(|_| bytes).unwrap()
    }

    #[tokio::test]
    async fn small_writes_leave_though_their_sockets_are_dropped_at_once() {
        let (mut nears, mut fars) = (Vec::new(), Vec::new());
        for _ in 0..=2 * ROUND_SIZE {
            let (near, far) = pair().await;
            nears.push(near);
            fars.push(far);
        }
        for (number, mut near) in (0u8..).zip(nears) {
            near.write_all(&[number]).now_or_never().unwrap().unwrap();
            near.write_all(b"!").now_or_never().unwrap().unwrap();
        }
        for (number, far) in (0u8..).zip(fars) {
            assert_eq!(all_of(far).await, [number, b'!']);
        }
    }

    #[tokio::test]
    async fn writes_of_any_size_keep_their_order() {
        let (mut near, far) = pair().await;
        let (reader, mut sent) = (tokio::spawn(all_of(far)), Vec::new());
        for (mark, length) in (0u8..).zip([1, SMALL - 1, 1, 5, SMALL + 1, 7, 40 * TURN, 9]) {
            sent.extend(vec![mark; length]);
            near.write_all(&vec![mark; length]).await.unwrap();
        }
        near.shutdown().await.unwrap();
        assert!(reader.await.unwrap() == sent);
    }

    #[tokio::test]
    async fn a_peer_that_does_not_read_stops_the_writer_and_loses_nothing() {
        let (mut near, far) = pair().await;
        let mut sent = Vec::new();
        for mark in (0..=u8::MAX).cycle() {
            let Some(length) = near.write(&[mark; 5000]).now_or_never() else { break };
            sent.extend(vec![mark; length.unwrap()]);
            tokio::task::yield_now().await;
        }
        assert!((1..=SMALL).contains(&near.line.lock().unsent.len()));
        assert!(near.flush().now_or_never().is_none());

        let reader = tokio::spawn(all_of(far));
        near.flush().await.unwrap();
        drop(near);
        assert!(reader.await.unwrap() == sent);
    }

    #[tokio::test]
    async fn a_write_that_fails_in_its_round_fails_the_next_flush() {
        let (mut near, far) = pair().await;
        drop(far);
        while near.flush().await.is_ok() {
            near.write_all(b"anyone?").await.unwrap();
            tokio::task::yield_now().await;
        }
        assert!(near.write_all(b"anyone?").await.is_err());
    }

    #[tokio::test]
    async fn a_large_transfer_pauses_after_each_turn() {
        let (mut near, far) = pair().await;
        let (reader, large) = (tokio::spawn(all_of(far)), vec![0; 8 * TURN]);
        let first = near.write(&large).await.unwrap();
        assert!(first <= TURN);
        near.moved = TURN;
        assert!(near.write(&large).now_or_never().is_none());
        let second = near.write(&large).await.unwrap();
        drop(near);
        assert_eq!(reader.await.unwrap().len(), first + second);
    }
}
