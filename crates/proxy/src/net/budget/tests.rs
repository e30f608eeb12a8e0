use std::collections::VecDeque;
use std::io::Write;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::Full;
use hyper::body::{Body, Frame, SizeHint};

use super::*;

const LONG: Duration = Duration::from_secs(60);

fn limits() -> Limits {
    Limits {
        calls_per_principal: 2,
        calls_per_agent: 3,
        streams_per_principal: 1,
        memory_budget: 400,
        ..Limits::default()
    }
}

fn call(budget: &Arc<Budget>, principal: &str, agent: &str) -> Result<Lease, Reason> {
    let mut lease = budget.admit(&limits(), principal).map_err(|refusal| refusal.reason)?;
    lease.enter(&limits(), agent, SlotKind::Call).map_err(|refusal| refusal.reason)?;
    lease.expect_reply();
    Ok(lease)
}

fn roomy() -> Lease {
    Arc::<Budget>::default().admit(&Limits::default(), "ann").unwrap()
}

/// Pieces of undeclared length, after which the body ends or hangs.
struct Pieces(VecDeque<usize>, Poll<()>);

impl Body for Pieces {
    type Data = Bytes;
    type Error = std::io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<std::io::Result<Frame<Bytes>>>> {
        match self.0.pop_front() {
            Some(length) => Poll::Ready(Some(Ok(Frame::data(vec![b'x'; length].into())))),
            None => self.1.map(|()| None),
        }
    }
}

#[test]
fn a_noisy_principal_or_a_hung_agent_leaves_room_for_the_rest() {
    let budget = Arc::default();
    let held = [("ann", "hung"), ("ann", "hung"), ("bob", "hung")].map(|(p, a)| call(&budget, p, a).unwrap());
    assert_eq!(call(&budget, "ann", "hung").err(), Some(Reason::OverQuota));
    assert_eq!(call(&budget, "bob", "hung").err(), Some(Reason::Overloaded));
    assert!(call(&budget, "ann", "quick").is_ok() && call(&budget, "bob", "quick").is_ok());
    drop(held);
    assert!(call(&budget, "ann", "hung").is_ok() && budget.is_idle());
}

#[test]
fn requests_that_are_still_arriving_have_a_limit_of_their_own() {
    let budget = Arc::<Budget>::default();
    let [mut first, _second] = [(); 2].map(|()| budget.admit(&limits(), "ann").unwrap());
    assert!(budget.admit(&limits(), "ann").is_err());
    first.enter(&limits(), "agent", SlotKind::Call).unwrap();
    assert!(budget.admit(&limits(), "ann").is_ok());
}

#[test]
fn streams_are_counted_apart_from_calls_and_for_each_agent() {
    let budget = Arc::<Budget>::default();
    let stream = |agent| {
        let mut lease = budget.admit(&limits(), "ann")?;
        lease.enter(&limits(), agent, SlotKind::Stream).map(|()| lease)
    };
    let (open, _calls) = (stream("agent").unwrap(), [(); 2].map(|()| call(&budget, "ann", "agent").unwrap()));
    assert_eq!(stream("agent").err().unwrap().reason, Reason::OverQuota);
    assert!(stream("other").is_ok());
    drop(open);
    assert!(stream("agent").is_ok());
}

#[test]
fn a_principal_has_a_quarter_and_an_agent_half_and_all_of_it_comes_back() {
    let budget = Arc::<Budget>::default();
    let filled = |principal, agent| {
        let mut lease = call(&budget, principal, agent).unwrap();
        lease.charge(100).map(|()| lease).ok()
    };
    let mut held = vec![filled("a", "x").unwrap(), filled("b", "x").unwrap()];
    assert!(filled("a", "y").is_none() && filled("c", "x").is_none());
    held.extend([filled("c", "y").unwrap(), filled("d", "z").unwrap()]);
    let mut last = call(&budget, "e", "z").unwrap();
    assert!(last.charge(1).is_err());
    held[0].shrink_to(99);
    assert!(last.resize(1).is_ok() && !budget.is_idle());
    drop((held, last));
    assert!(budget.is_idle());
    assert_eq!(budget.used(), 0);
}

#[test]
fn large_calls_leave_room_for_small_ones_and_requests_for_replies() {
    const EIGHTH: usize = SMALL_CALL * 2;
    let limits = Limits { memory_budget: 8 * EIGHTH * PRINCIPAL_SHARES, ..Limits::default() };
    let budget = Arc::<Budget>::default();
    let mut held = Vec::new();
    for (size, is_reply, eighths) in
        [(EIGHTH, false, 5), (EIGHTH, true, 6), (SMALL_CALL, false, 7), (SMALL_CALL, true, 8)]
    {
        held.extend(std::iter::from_fn(|| {
            let mut lease = budget.admit(&limits, "ann").unwrap();
            is_reply.then(|| lease.expect_reply());
            lease.charge(size).ok().map(|()| lease)
        }));
        assert_eq!(budget.used(), eighths * EIGHTH);
    }
    held.clear();
    assert!(
        budget.admit(&limits, "ann").unwrap().charge(8 * EIGHTH).is_ok(),
        "a call alone has the whole share"
    );
}

#[test]
fn large_requests_fill_only_half_of_the_budget() {
    let (budget, limits) = (Arc::<Budget>::default(), Limits::default());
    let mut leases = ["a", "b", "c", "d", "e"].map(|name| budget.admit(&limits, name).unwrap());
    let [flood @ .., late] = &mut leases;
    flood.iter_mut().for_each(|lease| lease.charge(limits.memory_budget / 8).unwrap());
    assert!(late.charge(SMALL_CALL).is_ok() && late.charge(1).is_err());
    late.expect_reply();
    assert!(late.charge(limits.message_size).is_ok());
}

#[tokio::test]
async fn a_body_may_be_as_long_as_the_limit_and_no_longer() {
    let whole = |length| Full::new(Bytes::from(vec![b'x'; length]));
    let pieces = |last| Pieces([10, 30, last].into(), Poll::Ready(()));
    let mut lease = roomy();
    assert_eq!(read_body(whole(50), 50, LONG, &mut lease).await.unwrap().len(), 50);
    assert_eq!(read_body(pieces(10), 50, LONG, &mut lease).await.unwrap().len(), 50);
    assert_eq!(read_body(pieces(1), 50, LONG, &mut lease).await.unwrap().len(), 41);
    assert_eq!(lease.held(), 141);
    assert_eq!(read_body(whole(51), 50, LONG, &mut lease).await, Err(BodyError::TooLarge(50)));
    assert_eq!(read_body(pieces(11), 50, LONG, &mut lease).await, Err(BodyError::TooLarge(50)));
}

#[tokio::test]
async fn a_body_that_hangs_or_does_not_fit_is_refused() {
    let hung =
        read_body(Pieces([1].into(), Poll::Pending), 50, Duration::from_millis(20), &mut roomy()).await;
    assert_eq!(hung.unwrap_err().of_request().reason, Reason::RequestTimeout);

    let mut lease = call(&Arc::default(), "ann", "agent").unwrap();
    let big = read_body(Pieces([101].into(), Poll::Pending), 1000, LONG, &mut lease).await;
    assert_eq!(big.unwrap_err().of_reply().reason, Reason::Overloaded);
}

/// The pieces of a body of this declared length.
struct Declared(u64, Pieces);

impl Body for Declared {
    type Data = Bytes;
    type Error = std::io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<std::io::Result<Frame<Bytes>>>> {
        Pin::new(&mut self.1).poll_frame(cx)
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.0)
    }
}

#[tokio::test]
async fn a_declared_length_reserves_nothing_but_must_have_room() {
    let limits = Limits { memory_budget: 4 * 6700, connection_buffer: 100, ..Limits::default() };
    let budget = Arc::<Budget>::default();
    let [mut slow, mut lease] = [(); 2].map(|()| budget.admit(&limits, "ann").unwrap());
    lease.expect_reply();
    slow.expect_reply();
    let begun = || Declared(6400, Pieces([1].into(), Poll::Pending));
    assert!(read_body(begun(), 6400, LONG, &mut slow).now_or_never().is_none());
    // Its one byte, and as much again for its connection. All of it would take three buffers.
    assert_eq!(budget.used(), 2);

    let refused = read_body(begun(), 6400, LONG, &mut lease).await;
    assert_eq!((refused.unwrap_err().of_request().reason, lease.held()), (Reason::Overloaded, 0));

    drop(slow);
    let whole = Declared(6400, Pieces([100, 300, 6000].into(), Poll::Ready(())));
    assert_eq!(read_body(whole, 6400, LONG, &mut lease).await.unwrap().len(), 6400);
    assert_eq!(budget.used(), 6400);
}

#[test]
fn gzip_inflates_up_to_the_limit() {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(&[b' '; 100_000]).unwrap();
    let gzip = encoder.finish().unwrap();
    assert_eq!(inflate(&gzip, 100_000, &mut roomy()).unwrap().len(), 100_000);
    assert_eq!(inflate(&gzip, 99_999, &mut roomy()), Err(BodyError::TooLarge(99_999)));
    assert_eq!(inflate(&gzip[..gzip.len() - 1], 100_000, &mut roomy()), Err(BodyError::Broken));

    let mut lease = roomy();
    assert!(inflate(&gzip.repeat(1000), 200_000, &mut lease).is_err());
    assert!(lease.held() <= 200_000);
}
