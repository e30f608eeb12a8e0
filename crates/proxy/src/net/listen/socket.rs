//! A connection's bytes on their way to and from hyper, watched for what hyper does not report.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::state::ConnectionState;

/// hyper doubles its buffer whenever a read fills it.
const LARGE_READ: usize = 32 << 10;

pub(super) struct Socket<'a, S> {
    stream: &'a mut S,
    state: &'a ConnectionState,
    /// Bytes that were read to tell the protocol, and are still owed to hyper.
    unread: &'a [u8],
    /// Present on HTTP/1 only.
    head: Option<HeadScan>,
}

impl<'a, S> Socket<'a, S> {
    pub(super) fn new(stream: &'a mut S, state: &'a ConnectionState, unread: &'a [u8], http1: bool) -> Self {
        Self { stream, state, unread, head: http1.then(HeadScan::default) }
    }

    fn watch<T>(&self, progress: Poll<T>) -> Poll<T> {
        self.state.set_blocked(progress.is_pending());
        progress
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Socket<'_, S> {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        let before = buf.filled().len();
        // Given these few bytes alone, hyper would double its buffer for the life of the connection.
        ready!(Pin::new(&mut this.unread).poll_read(cx, buf))?;
        if Pin::new(&mut *this.stream).poll_read(cx, buf)?.is_pending() && buf.filled().len() == before {
            return Poll::Pending;
        }
        if this.head.is_some() && buf.filled().len() - before >= LARGE_READ {
            this.state.enlarged.store(true, Relaxed);
        }
        if let (Some(head), Some(read @ [_, ..])) = (&mut this.head, buf.filled().get(before..))
            && this.state.is_between_requests()
        {
            if this.state.begin_head() {
                *head = HeadScan::default();
            }
            this.state.declared_length.store(head.feed(read), Relaxed);
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Socket<'_, S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let progress = Pin::new(&mut *self.stream).poll_write(cx, bytes);
        self.watch(progress)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let progress = Pin::new(&mut *self.stream).poll_write_vectored(cx, slices);
        self.watch(progress)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let progress = Pin::new(&mut *self.stream).poll_flush(cx);
        self.watch(progress)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let progress = Pin::new(&mut *self.stream).poll_shutdown(cx);
        self.watch(progress)
    }
}

/// Looks for `Content-Length` in an HTTP/1 head.
///
/// Given that and `Transfer-Encoding`, hyper hides the length, reads chunks and then closes, as RFC 9112
/// §6.1 allows. That is safe, but we would rather refuse. A pipelined head is not seen, and gets hyper's answer.
#[derive(Default)]
struct HeadScan {
    /// The start of the current line, and the length of all of it so far.
    start: [u8; Self::NAME.len()],
    length: usize,
    begun: bool,
    ended: bool,
    found: bool,
}

impl HeadScan {
    const NAME: &[u8] = b"content-length:";

    fn feed(&mut self, mut bytes: &[u8]) -> bool {
        while !(self.ended || self.found) {
            let end = memchr::memchr(b'\n', bytes);
            let (line, rest) = bytes.split_at(end.map_or(bytes.len(), |end| end + 1));
            self.start.iter_mut().skip(self.length).zip(line).for_each(|(to, from)| *to = *from);
            self.length += line.len();
            if end.is_none() {
                break;
            }
            let blank = self.length <= b"\r\n".len();
            self.found = self.length > Self::NAME.len() && self.start.eq_ignore_ascii_case(Self::NAME);
            self.ended = blank && self.begun;
            self.begun |= !blank;
            (self.length, bytes) = (0, rest);
        }
        self.found
    }
}

#[cfg(test)]
mod tests {
    use super::HeadScan;

    #[test]
    fn a_length_is_found_in_the_head_only_however_the_bytes_arrive() {
        for (text, declared) in [
            ("\r\nPOST / HTTP/1.1\r\nHost: a\r\nCONTENT-length: 3\r\n\r\n", true),
            ("POST / HTTP/1.1\nContent-Length:3\n\n", true),
            ("POST / HTTP/1.1\r\nX-Content-Length: 3\r\nA: content-length: 3\r\n\r\n", false),
            ("POST / HTTP/1.1\r\nHost: a\r\n\r\n12\r\ncontent-length: 3\r\n", false),
        ] {
            for size in 1..=text.len() {
                let mut scan = HeadScan::default();
                assert_eq!(text.as_bytes().chunks(size).map(|piece| scan.feed(piece)).last(), Some(declared));
            }
        }
    }
}
