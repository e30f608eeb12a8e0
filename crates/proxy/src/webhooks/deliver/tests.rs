//! The worker against a receiver on loopback.
#![expect(clippy::disallowed_methods, reason = "these tests stand in for the pipeline")]

use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use gate_state::{Enqueued, Intake, NewWebhook, Registered, Settings};
use http::{HeaderMap, Request, Response, StatusCode};
use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use url::Url;

use super::*;

/// The status that stands for never answering.
const SILENCE: u16 = 0;

#[derive(Default)]
struct Receiver {
    connections: AtomicUsize,
    /// The path, headers and body of each request.
    requests: Mutex<Vec<(String, HeaderMap, Bytes)>>,
}

impl Receiver {
    /// Answers with `statuses` in turn, and then with 200. Returns its port.
    async fn start(statuses: &'static [u16]) -> (Arc<Self>, u16) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (receiver, port) = (Arc::new(Self::default()), listener.local_addr().unwrap().port());
        let shared = Arc::clone(&receiver);
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                shared.connections.fetch_add(1, Ordering::SeqCst);
                let shared = Arc::clone(&shared);
                let service = service_fn(move |request| Arc::clone(&shared).answer(request, statuses));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
            }
        });
        (receiver, port)
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
        statuses: &[u16],
    ) -> Result<Response<Empty<Bytes>>, Infallible> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.unwrap().to_bytes();
        let status = statuses.get(self.requests.lock().len()).copied().unwrap_or(200);
        self.requests.lock().push((head.uri.path().to_owned(), head.headers, body));
        if status == SILENCE {
            std::future::pending::<()>().await;
        }
        Ok(Response::builder().status(status).header("location", "/elsewhere").body(Empty::new()).unwrap())
    }

    fn bodies(&self) -> Vec<Bytes> {
        self.requests.lock().iter().map(|request| request.2.clone()).collect()
    }
}

struct Plan {
    url: Url,
    timing: Timing,
    outcomes: mpsc::Sender<Outcome>,
}

/// A notification's own text says how it is to be treated.
impl Dispatch for Plan {
    fn timing(&self) -> Timing {
        self.timing
    }

    fn prepare(&self, delivery: &Delivery) -> Prepared {
        let text = &delivery.notification[..];
        if text == b"withdrawn" {
            return Prepared::Drop("withdrawn".into());
        }
        if text == b"locked" && delivery.attempt == 1 {
            return Prepared::Fail(DeliveryError::NoKey);
        }
        Prepared::Send(Box::new(Post {
            url: self.url.clone(),
            private: text != b"public only",
            egress: None,
            headers: HeaderMap::from_iter([(http::header::AUTHORIZATION, "Bearer caller".parse().unwrap())]),
            body: text.to_vec().into(),
        }))
    }

    fn report(&self, _: &Delivery, outcome: Outcome) {
        self.outcomes.try_send(outcome).unwrap();
    }
}

/// Queues `notifications` for one webhook, and returns every outcome until each is settled.
async fn deliver(host: &str, port: u16, timing: Timing, notifications: &[&str]) -> Vec<Outcome> {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::embedded(folder.path(), Settings::default()).unwrap();
    let (outcomes, mut reported) = mpsc::channel(64);
    let url = format!("http://{host}:{port}/hook").parse().unwrap();
    let worker = tokio::spawn(run(store.clone(), Arc::new(Plan { url, timing, outcomes })));

    let id = Key([1; 16]);
    let webhook = NewWebhook { id, owner: Key([2; 16]), task: None, blob: Vec::new() };
    assert_eq!(store.register(webhook).await, Ok(Registered::Stored));
    let mut unsettled = notifications.len();
    let notifications = notifications.iter().map(|text| text.as_bytes().to_vec()).collect();
    let intake = Intake {
        id,
        task: None,
        route: Route { caller: id, receiver: id },
        urgent: false,
        version: 0,
        stream: Vec::new(),
        notifications,
        ended: true,
    };
    assert_eq!(store.enqueue(intake).await, Ok(Enqueued::Stored));

    let mut seen = Vec::new();
    while unsettled > 0 {
        let outcome = reported.recv().await.unwrap();
        unsettled -= usize::from(!matches!(outcome, Outcome::Retrying(_)));
        seen.push(outcome);
    }
    worker.abort();
    seen
}

const PATIENT: Timing = Timing { timeout: Duration::from_secs(30), give_up: Duration::from_hours(24) };

#[tokio::test]
async fn a_failure_is_retried_before_anything_later_is_sent() {
    let (receiver, port) = Receiver::start(&[503]).await;
    let outcomes = deliver("127.0.0.1", port, PATIENT, &["first", "second"]).await;
    let failure = DeliveryError::Status(StatusCode::SERVICE_UNAVAILABLE);
    assert_eq!(outcomes, [Outcome::Retrying(failure), Outcome::Delivered, Outcome::Delivered]);
    assert_eq!(receiver.bodies(), ["first", "first", "second"]);
    let headers = &receiver.requests.lock()[0].1;
    assert_eq!(headers["content-length"], "5");
    assert_eq!(headers["authorization"], "Bearer caller");
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let (receiver, port) = Receiver::start(&[307]).await;
    let outcomes = deliver("127.0.0.1", port, PATIENT, &["first", "second"]).await;
    assert_eq!(
        outcomes,
        [Outcome::GaveUp(DeliveryError::Status(StatusCode::TEMPORARY_REDIRECT)), Outcome::Delivered]
    );
    assert!(receiver.requests.lock().iter().all(|request| request.0 == "/hook"));
}

#[tokio::test]
async fn loopback_is_reached_only_where_private_addresses_are_allowed() {
    for host in ["127.0.0.1", "localhost", "2130706433", "0x7f.1"] {
        let (receiver, port) = Receiver::start(&[]).await;
        let outcomes = deliver(host, port, PATIENT, &["allowed", "public only"]).await;
        assert_eq!(outcomes, [Outcome::Delivered, Outcome::GaveUp(DeliveryError::NotPublic)], "{host}");
        assert_eq!(receiver.bodies(), ["allowed"]);
        assert_eq!(receiver.connections.load(Ordering::SeqCst), 1);
    }
}

#[tokio::test]
async fn an_old_notification_is_given_up_after_one_more_try() {
    let (_receiver, port) = Receiver::start(&[SILENCE, SILENCE]).await;
    assert_eq!(
        deliver(
            "127.0.0.1",
            port,
            Timing { timeout: Duration::from_millis(200), give_up: Duration::ZERO },
            &["impatient"]
        )
        .await,
        [Outcome::GaveUp(DeliveryError::TimedOut)]
    );
}

#[tokio::test]
async fn a_dropped_notification_is_not_sent() {
    let (receiver, port) = Receiver::start(&[]).await;
    let outcomes = deliver("127.0.0.1", port, PATIENT, &["withdrawn", "kept"]).await;
    assert_eq!(outcomes, [Outcome::Dropped("withdrawn".into()), Outcome::Delivered]);
    assert_eq!(receiver.bodies(), ["kept"]);
}

#[tokio::test]
async fn a_notification_waits_for_its_key() {
    let (receiver, port) = Receiver::start(&[]).await;
    let outcomes = deliver("127.0.0.1", port, PATIENT, &["locked"]).await;
    assert_eq!(outcomes, [Outcome::Retrying(DeliveryError::NoKey), Outcome::Delivered]);
    assert_eq!(receiver.bodies(), ["locked"]);
}

/// Time stands still here, so a worker that waited for its next poll would never go on.
#[tokio::test(start_paused = true)]
async fn a_healthy_webhook_is_served_with_no_pause() {
    // While a blocking task runs, tokio does not move paused time on.
    let (_running, stopped) = std::sync::mpsc::sync_channel::<()>(0);
    tokio::task::spawn_blocking(move || stopped.recv_timeout(Duration::from_mins(2)));
    let (began, (receiver, port)) = (tokio::time::Instant::now(), Receiver::start(&[]).await);
    deliver("127.0.0.1", port, PATIENT, &["news"; 50]).await;
    assert_eq!((receiver.bodies().len(), began.elapsed()), (50, Duration::ZERO));
    assert_eq!(receiver.connections.load(Ordering::SeqCst), 1);
}

#[test]
fn backoff_doubles_up_to_its_cap() {
    let waits = [1, 2, 3, 11, u32::MAX].map(|attempt| backoff(attempt, Key([0; 16])).as_millis());
    assert_eq!(waits, [500, 1_000, 2_000, 300_000, 300_000]);
    assert_eq!(backoff(2, Key([128; 16])).as_millis(), 875);
}
