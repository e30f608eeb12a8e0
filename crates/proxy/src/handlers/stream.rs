//! Keeps a stream going: hands over what has passed, keeps the connection alive, and ends the stream
//! when its caller may no longer have it.

use std::pin::Pin;
use std::sync::Arc;
use std::time::SystemTime;

use futures_util::future::BoxFuture;
use gate_protocol::{Method, Operation, Reason, Refusal};
use http::Response;
use tokio::time::{Instant, Sleep, sleep_until};

use crate::gateway::Gateway;
use crate::net::offload::Movable;
use crate::pipeline::reply::{EventStream, Progress, ReplyError};
use crate::pipeline::response::{self, Body};
use crate::telemetry::Record;

/// The response to a call that the agent answers with `events`.
pub(super) fn relay(
    events: Box<EventStream>,
    gateway: Arc<Gateway>,
    started: Instant,
    mut record: Record,
) -> Response<Body> {
    record.opened();
    let (format, now) = (events.format().clone(), events.heard());
    let (change, timer) = (gateway.next_change(), None);
    let stream =
        Box::new(Stream { events, gateway, change, timer, record, started, sent: now, rechecked: now });
    response::stream(&format, stream.after(Body::default()))
}

struct Stream {
    events: Box<EventStream>,
    gateway: Arc<Gateway>,
    /// The next reload, or the stop.
    change: BoxFuture<'static, ()>,
    /// It may fire early, since it is not reset for each event.
    timer: Option<Pin<Box<Sleep>>>,
    record: Record,
    started: Instant,
    /// When the caller was last sent anything. What the agent says may all be held, or be comments.
    sent: Instant,
    /// When the issuer was last asked whether the caller's token still stands.
    rechecked: Instant,
}

impl Stream {
    /// A body that gives `batch`, and then the rest of the stream.
    fn after(self: Box<Self>, batch: Body) -> Body {
        // If the caller leaves before the task has an id, the first event must still reach the index.
        let must_go_on =
            self.events.awaits_its_task() && self.started.elapsed() < self.events.agent().timeout;
        batch.followed_by(Movable::new(self.next_batch()).outliving_caller(must_go_on))
    }

    async fn next_batch(mut self: Box<Self>) -> Body {
        let batch = match self.wait().await {
            // Boxed apart from the wait, so that an idle stream does not hold the memory of the checks.
            Ok(()) => Box::pin(self.step()).await,
            Err(refusal) => Err(refusal.into()),
        };
        match batch {
            Ok(Some(batch)) => self.after(batch),
            end => Box::pin(self.finish(end.map(drop))).await,
        }
    }

    /// Waits until the agent says more, the gateway changes, or something falls due.
    async fn wait(&mut self) -> Result<(), Refusal> {
        if !self.events.is_idle() {
            return Ok(());
        }
        let release = self.events.next_release();
        let is_set = |timer: &Pin<Box<Sleep>>| release.is_none_or(|release| timer.deadline() <= release);
        let timer =
            self.timer.take().filter(is_set).unwrap_or_else(|| Box::pin(sleep_until(self.next_due())));
        let timer = self.timer.insert(timer);
        tokio::select! {
            biased;
            received = self.events.receive() => return received,
            () = &mut self.change => self.change = self.gateway.next_change(),
            () = timer => self.timer = None,
        }
        Ok(())
    }

    /// Checks what has arrived, and does what is due. Gives what to send, which may be nothing, or `None` at the end.
    async fn step(&mut self) -> Result<Option<Body>, ReplyError> {
        self.reauthorize().await?;
        if self.events.check_arrived().await? == Progress::Ended {
            return Ok(None);
        }
        let now = Instant::now();
        if self.events.next_release().is_some_and(|release| release <= now) {
            Box::pin(self.events.release_messages()).await?;
        }
        let batch = match &*self.events.flush(&mut self.record).await {
            events @ [_, ..] => response::events(self.events.format(), events)?,
            [] if self.events.is_idle() && self.silence_ends() <= now => {
                return Err(Reason::AgentTimeout
                    .because("the agent's stream has been silent for too long")
                    .into());
            }
            [] if self.next_keep_alive() <= now => response::keep_alive(self.events.format()),
            [] => return Ok(Some(Body::default())),
        };
        self.sent = now;
        Ok(Some(batch))
    }

    async fn finish(self: Box<Self>, end: Result<(), ReplyError>) -> Body {
        let Self { events, mut record, .. } = *self;
        response::end_of_stream(events.finish(end, &mut record).await, &mut record)
    }

    /// Ends a stream whose credential has lapsed, or whose permission a reload has withdrawn.
    async fn reauthorize(&mut self) -> Result<(), Refusal> {
        let now = SystemTime::now();
        if self.expiry().is_some_and(|expiry| expiry <= now) {
            return Err(Reason::Unauthenticated.because("the credential expired during the stream"));
        }
        if self.gateway.has_stopped() {
            return Err(Reason::Overloaded.because("the gateway is stopping"));
        }
        let snapshot = self.gateway.snapshot();
        let reloaded = !Arc::ptr_eq(&snapshot, self.events.snapshot());
        if reloaded || self.next_recheck().is_some_and(|at| at <= Instant::now()) {
            Box::pin(snapshot.authenticator.recheck(self.events.caller(), self.events.headers(), now))
                .await?;
            self.rechecked = Instant::now();
        }
        if reloaded {
            // The new policy may have shorter times.
            (self.record.policy, self.timer) = (snapshot.policy.digest, None);
            self.events.reauthorize(snapshot)?;
        }
        Ok(())
    }

    /// When something must next be done, even if the agent says nothing.
    fn next_due(&self) -> Instant {
        let until = |time: SystemTime| time.duration_since(SystemTime::now()).unwrap_or_default();
        let expiry = self.expiry().and_then(|expiry| Instant::now().checked_add(until(expiry)));
        let others = [Some(self.next_keep_alive()), expiry, self.next_recheck(), self.events.next_release()];
        others.into_iter().flatten().fold(self.silence_ends(), Instant::min)
    }

    fn silence_ends(&self) -> Instant {
        self.events.heard() + self.events.snapshot().policy.limits.stream_silence
    }

    fn next_keep_alive(&self) -> Instant {
        self.sent + self.events.snapshot().policy.limits.stream_keepalive
    }

    /// When the caller's credential stops serving for this stream.
    fn expiry(&self) -> Option<SystemTime> {
        let operation =
            self.events.format().method.and_then(Method::operation).unwrap_or(Operation::Subscribe);
        self.events.caller().stream_deadline(self.events.agent(), operation)
    }

    fn next_recheck(&self) -> Option<Instant> {
        Some(self.rechecked + self.events.snapshot().authenticator.recheck_period(self.events.caller())?)
    }
}
