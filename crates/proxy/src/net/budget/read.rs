//! Whole bodies, read and inflated within a size, a time and the memory budget.

use std::io::Read;
use std::iter::successors;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use gate_protocol::{Reason, Refusal};
use http_body_util::BodyExt;
use hyper::body::Body;

use super::Lease;

/// The buffer for a body of declared length grows by this factor, so little is copied on the way.
const GROWTH: usize = 4;

/// Why a body could not be had.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BodyError {
    /// It is longer than this limit.
    #[error("the body is over {0} bytes")]
    TooLarge(usize),
    /// It did not end in time.
    #[error("the body did not arrive in time")]
    TimedOut,
    /// The connection failed, or the framing or compression is wrong.
    #[error("the body is cut short or corrupt")]
    Broken,
    /// The memory budget has no room for it.
    #[error(transparent)]
    NoRoom(#[from] Refusal),
}

impl BodyError {
    /// The refusal when the body is a caller's.
    pub fn of_request(self) -> Refusal {
        self.refusal(Reason::TooLarge, Reason::RequestTimeout, Reason::BadHttp)
    }

    /// The refusal when the body is an agent's.
    pub fn of_reply(self) -> Refusal {
        self.refusal(Reason::InvalidReply, Reason::AgentTimeout, Reason::AgentUnreachable)
    }

    fn refusal(self, too_large: Reason, timed_out: Reason, broken: Reason) -> Refusal {
        let reason = match self {
            Self::TooLarge(_) => too_large,
            Self::TimedOut => timed_out,
            Self::Broken => broken,
            Self::NoRoom(refusal) => return refusal,
        };
        reason.because(self.to_string())
    }
}

/// Reads up to `limit` bytes, charging them as they arrive: a declared length reserves nothing.
pub async fn read_body(
    body: impl Body<Data = Bytes>,
    limit: usize,
    timeout: Duration,
    lease: &mut Lease,
) -> Result<Bytes, BodyError> {
    if body.size_hint().lower() > limit as u64 {
        return Err(BodyError::TooLarge(limit));
    }
    let declared = body.size_hint().exact().and_then(|length| usize::try_from(length).ok());
    let read = async {
        let mut body = pin!(body);
        let mut buffer = Buffer { in_transit: lease.in_transit, declared, ..Buffer::new(limit, lease) };
        while let Some(frame) = body.frame().await {
            let Ok(data) = frame.map_err(|_| BodyError::Broken)?.into_data() else { continue };
            // Most bodies are one frame, which needs no copy.
            if buffer.bytes.is_empty() && data.len() <= limit && body.is_end_stream() {
                buffer.lease.charge(data.len())?;
                return Ok(data);
            }
            buffer.push(&data)?;
        }
        Ok(buffer.finish())
    };
    // This sets no timer unless the body has to be waited for.
    tokio::time::timeout(timeout, read).await.map_err(|_| BodyError::TimedOut)?
}

/// Inflates gzip to at most `limit` bytes, so a compression bomb costs no more than a plain body.
pub fn inflate(gzip: &[u8], limit: usize, lease: &mut Lease) -> Result<Bytes, BodyError> {
    let mut decoder = MultiGzDecoder::new(gzip);
    let mut buffer = Buffer::new(limit, lease);
    let mut piece = [0; 16 << 10];
    loop {
        let length = decoder.read(&mut piece).map_err(|_| BodyError::Broken)?;
        match piece.get(..length) {
            Some(data @ [_, ..]) => buffer.push(data)?,
            _ => return Ok(buffer.finish()),
        }
    }
}

/// A vector whose capacity is paid for before it is allocated.
struct Buffer<'a> {
    bytes: Vec<u8>,
    limit: usize,
    declared: Option<usize>,
    /// What its connection may hold meanwhile, which is paid for too.
    in_transit: usize,
    lease: &'a mut Lease,
    paid: usize,
}

impl<'a> Buffer<'a> {
    fn new(limit: usize, lease: &'a mut Lease) -> Self {
        Self { bytes: Vec::new(), limit, declared: None, in_transit: 0, lease, paid: 0 }
    }

    fn push(&mut self, data: &[u8]) -> Result<(), BodyError> {
        let needed = self.bytes.len() + data.len();
        if needed > self.limit {
            return Err(BodyError::TooLarge(self.limit));
        }
        if needed > self.bytes.capacity() {
            self.grow(needed)?;
        }
        self.bytes.extend_from_slice(data);
        Ok(())
    }

    fn grow(&mut self, needed: usize) -> Result<(), Refusal> {
        let declared = self.declared.filter(|declared| *declared >= needed);
        let steps = successors(declared, |step| Some(step / GROWTH)).take_while(|step| *step >= needed);
        let capacity = steps.last().unwrap_or((2 * needed).min(self.limit));
        // A connection's buffers grow with what has come through them.
        let [now, in_the_end] = [capacity, declared.unwrap_or(capacity)]
            .map(|size| size.saturating_add(size.min(self.in_transit)).saturating_sub(self.paid));
        // Under overload, bodies that cannot be finished would crowd out those that can.
        self.lease.expect(in_the_end)?;
        self.lease.charge(now)?;
        self.paid += now;
        self.bytes.reserve_exact(capacity - self.bytes.len());
        Ok(())
    }

    /// Leaves exactly the body's length charged.
    fn finish(self) -> Bytes {
        self.lease.release(self.paid - self.bytes.len());
        self.bytes.into_boxed_slice().into()
    }
}
