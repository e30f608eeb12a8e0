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
    lease.enter(&limits(), agent).map_err(|refusal| refusal.reason)?;
    lease.clear();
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
    let held = [("ann", "slow"), ("ann", "slow"), ("bob", "slow")].map(|(p, a)| call(&budget, p, a).unwrap());
    assert_eq!(call(&budget, "ann", "quick").err(), Some(Reason::OverQuota));
    assert_eq!(call(&budget, "bob", "slow").err(), Some(Reason::Overloaded));
    assert!(call(&budget, "bob", "quick").is_ok());
    drop(held);
    assert!(call(&budget, "ann", "slow").is_ok());
}

#[test]
fn streams_are_counted_apart_from_calls() {
    let budget = Arc::default();
    let mut stream = call(&budget, "ann", "agent").unwrap();
    stream.stream(&limits()).unwrap();
    let [mut second, _third] = [(); 2].map(|()| call(&budget, "ann", "agent").unwrap());
    assert_eq!(second.stream(&limits()).unwrap_err().reason, Reason::OverQuota);
    drop(stream);
    assert!(second.stream(&limits()).is_ok());
}

#[test]
fn memory_is_shared_in_quarters_and_all_of_it_comes_back() {
    let budget = Arc::<Budget>::default();
    let mut full = ["a", "b", "c"].map(|name| call(&budget, name, name).unwrap());
    full.iter_mut().for_each(|lease| lease.charge(100).unwrap());
    for (principal, agent) in [("a", "d"), ("d", "a")] {
        assert_eq!(
            call(&budget, principal, agent).unwrap().charge(1).unwrap_err().reason,
            Reason::Overloaded
        );
    }
    let mut early = budget.admit(&limits(), "d").unwrap();
    early.clear();
    early.charge(100).unwrap();
    assert!(early.enter(&limits(), "a").is_err());
    assert!(early.enter(&limits(), "d").is_ok());

    let mut last = call(&budget, "e", "e").unwrap();
    assert!(last.charge(1).is_err());
    early.release(1);
    assert!(last.charge(1).is_ok());
    assert!(!budget.is_idle());
    drop((full, early, last));
    assert!(budget.is_idle());
    assert_eq!(budget.used(), 0);
    assert!(call(&budget, "a", "a").unwrap().charge(100).is_ok());
}

#[test]
fn new_requests_leave_room_for_replies() {
    let budget = Arc::<Budget>::default();
    let mut flood = ["a", "b", "c", "d"].map(|name| budget.admit(&limits(), name).unwrap());
    let mut earlier = call(&budget, "a", "agent").unwrap();
    earlier.charge(1).unwrap();
    // Seven eighths of a share that has another call in it, a whole share alone, and seven eighths of it all.
    for (lease, room) in flood.iter_mut().zip([87, 100, 100, 62]) {
        lease.charge(room).unwrap();
        assert_eq!(lease.charge(1).unwrap_err().reason, Reason::Overloaded);
    }
    assert!(earlier.charge(12).is_ok() && earlier.charge(1).is_err());
}

#[test]
fn large_requests_leave_room_for_small_ones() {
    let (budget, limits) = (Arc::<Budget>::default(), Limits::default());
    let mut leases = ["a", "b", "c", "d", "e"].map(|name| budget.admit(&limits, name).unwrap());
    let [flood @ .., late] = &mut leases;
    flood.iter_mut().for_each(|lease| lease.charge(limits.memory_budget / 8).unwrap());
    assert!(late.charge(SMALL_REQUEST).is_ok() && late.charge(1).is_err());
    late.clear();
    assert!(late.charge(limits.message_size).is_ok());
}

#[test]
fn idle_accounts_are_forgotten_and_busy_ones_are_not() {
    let budget = Arc::default();
    let _held = [(); 2].map(|()| call(&budget, "ann", "agent").unwrap());
    (0..100_000).for_each(|n| drop(budget.admit(&limits(), &n.to_string())));
    assert!(budget.principals.shards.iter().all(|shard| shard.0.lock().accounts.len() < 2 * Accounts::KEPT));
    assert!(budget.admit(&limits(), "ann").is_err());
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
    lease.clear();
    slow.clear();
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
