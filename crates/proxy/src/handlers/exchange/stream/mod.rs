//! Relays a stream, event by event. Events that arrived together leave together.

mod source;
mod standing;

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use gate_protocol::sse::{Event, KEEP_ALIVE};
use gate_protocol::{A2aError, Binding, Reason, Refusal, ReplyFormat};
use http::{HeaderMap, HeaderValue, Response};
use hyper::body::{Body as _, Frame};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use self::source::Source;
use super::Exchange;
use super::push::Pending;
use crate::agents::response::AgentResponse;
use crate::gateway::{Gateway, Lifecycle};
use crate::handlers::respond::{self, Body};
use crate::net::budget::Lease;
use crate::net::offload::Carrier;
use crate::pipeline::agent_client::AgentClient;
use crate::pipeline::inspect::{Checked, Inspector, StreamState};
use crate::telemetry::Record;

/// Output is handed over at this size, so a slow reader slows its own agent.
const BATCH: usize = 64 << 10;

/// An agent's stream whose headers have arrived.
pub(super) struct Opened {
    inspector: Box<Inspector>,
    source: Source,
    headers: HeaderMap,
    lease: Lease,
    push: Option<Pending>,
}

/// A stream under way.
struct Relay {
    opened: Box<Opened>,
    gateway: Arc<Gateway>,
    carrier: Carrier,
    record: Record,
    lifecycle: watch::Receiver<Lifecycle>,
    heard: Instant,
    rechecked: Instant,
    out: Vec<u8>,
}

enum Flow {
    More,
    Ended(Option<A2aError>),
}

impl Opened {
    pub(super) fn new(
        mut inspector: Box<Inspector>,
        arrival: AgentResponse,
        lease: Lease,
        push: Option<Pending>,
    ) -> Result<Self, Refusal> {
        let mut headers = HeaderMap::new();
        arrival.copy_headers(&mut headers);
        inspector.follow();
        // As they came, the caller's headers would pin its connection's read buffer for the whole stream.
        for value in inspector.access.headers.values_mut() {
            *value = HeaderValue::from_bytes(value.as_bytes()).unwrap_or_else(|_| value.clone());
        }
        let source = Source::new(&inspector.form, arrival, inspector.access.limits())?;
        Ok(Self { inspector, source, headers, lease, push })
    }

    /// Bytes kept of events and artifacts that are not whole yet.
    fn held(&self) -> usize {
        self.source.events.held() + self.inspector.following.as_ref().map_or(0, StreamState::held)
    }

    pub(super) fn relay(mut self: Box<Self>, exchange: Exchange) -> Response<Body> {
        let Exchange { gateway, mut record, form, .. } = exchange;
        record.opened();
        let (headers, lifecycle) = (std::mem::take(&mut self.headers), gateway.lifecycle());
        let (carrier, heard) = (Carrier::default(), Instant::now());
        let relay = Relay {
            opened: self,
            gateway,
            carrier,
            record,
            lifecycle,
            heard,
            rechecked: heard,
            out: Vec::new(),
        };
        let mut response = respond::stream(&form, Box::new(relay).into_body(Bytes::new()));
        response.headers_mut().extend(headers);
        response
    }
}

/// Some agents answer a streaming call with one plain result.
pub(super) async fn of_one_event(
    inspector: &mut Inspector,
    json: &[u8],
    lease: &mut Lease,
) -> Result<Response<Body>, Refusal> {
    let mut out = Vec::new();
    inspector.follow();
    inspector
        .event(json, lease, &mut |form: &ReplyFormat, json: &[u8]| form.write_event(&mut out, json))
        .await?;
    inspector.index().await?;
    Ok(respond::stream(&inspector.form, respond::stream_end(&inspector.form, out, None)))
}

impl Inspector {
    fn follow(&mut self) {
        self.following = Some(StreamState::new(self.ids.shown.task.is_some()));
    }
}

impl Relay {
    /// A body that gives `data`, and then the rest of the stream.
    fn into_body(self: Box<Self>, data: Bytes) -> Body {
        // If the caller leaves before the task has an id, the first event must still reach the index.
        let unnamed = self.opened.inspector.ids.shown.task.is_none() && self.record.events == 0;
        self.carrier.outlive_caller(unnamed && self.record.started().elapsed() < self.access().agent.timeout);
        Body { data, rest: Some(self.carrier.clone().carry(self.next_batch())), ..Body::default() }
    }

    fn access(&self) -> &AgentClient {
        &self.opened.inspector.access
    }

    async fn next_batch(mut self: Box<Self>) -> Body {
        let flow = self.fill().await;
        let held = self.out.len() + self.opened.held();
        let Opened { inspector, push, lease, .. } = &mut *self.opened;
        if let Err(refusal) = inspector.index().await {
            self.out.clear();
            return self.end(Err(refusal));
        }
        let over = !matches!(flow, Ok(Flow::More));
        if let Some(push) = push.take_if(|_| over || inspector.ids.shown.task.is_some()) {
            Box::pin(push.conclude(inspector, true)).await;
        }
        inspector.report(&mut self.record);
        lease.release_all();
        match flow.and_then(|flow| lease.charge(held).map(|()| flow)) {
            Ok(Flow::More) => {
                let data = std::mem::take(&mut self.out).into();
                self.into_body(data)
            }
            Ok(Flow::Ended(fault)) => self.end(Ok(fault)),
            Err(refusal) => self.end(Err(refusal)),
        }
    }

    fn end(self: Box<Self>, outcome: Result<Option<A2aError>, Refusal>) -> Body {
        let Self { opened, mut record, out, .. } = *self;
        let fault = match outcome {
            Ok(fault) => fault.inspect(|fault| record.agent_error = Some(fault.code)),
            Err(refusal) => Some(A2aError::from(&*record.refusal.insert(refusal))),
        };
        let mut body = respond::stream_end(&opened.inspector.form, out, fault.as_ref());
        body.lease = Some(opened.lease);
        body
    }

    /// Checks events until there is output, and no more input without waiting.
    async fn fill(&mut self) -> Result<Flow, Refusal> {
        // The last batch has left, or we would not have been asked.
        self.opened.lease.release(self.opened.lease.held().saturating_sub(self.opened.held()));
        self.check_standing().await?;
        loop {
            while let Some(event) = self.opened.source.next_event()? {
                if let Some(fault) = self.check(event).await? {
                    return Ok(Flow::Ended(Some(fault)));
                }
                if self.out.len() >= BATCH {
                    return Ok(Flow::More);
                }
            }
            if self.opened.source.ended {
                return self.finish().await;
            }
            let frame = match poll_fn(|cx| Poll::Ready(Pin::new(&mut self.opened.source.body).poll_frame(cx)))
                .await
            {
                Poll::Ready(frame) => frame,
                // Even with no output yet, what was seen must reach the index.
                Poll::Pending if !self.out.is_empty() || self.opened.inspector.has_news() => {
                    return Ok(Flow::More);
                }
                Poll::Pending => match Box::pin(self.wait()).await? {
                    Some(frame) => frame,
                    None => return Ok(Flow::More),
                },
            };
            self.receive(frame.transpose()?)?;
        }
    }

    fn receive(&mut self, frame: Option<Frame<Bytes>>) -> Result<(), Refusal> {
        if let Some(data) = frame.as_ref().and_then(Frame::data_ref) {
            let held = data.len() + self.out.len() + self.opened.held();
            self.opened.lease.charge(held.saturating_sub(self.opened.lease.held()))?;
            self.heard = Instant::now();
            // Seals make the output a little longer than the input.
            self.out.reserve((data.len() + data.len() / 4).min(BATCH));
        }
        self.opened.source.push(frame);
        Ok(())
    }

    async fn check(&mut self, event: Event) -> Result<Option<A2aError>, Refusal> {
        self.carrier.make_way(event.data.len()).await;
        let (Opened { inspector, lease, .. }, out, count) =
            (&mut *self.opened, &mut self.out, &mut self.record.events);
        let id = event.id.as_deref().filter(|id| inspector.presented.check(id.as_bytes()).is_ok());
        let mut last = None;
        let mut sink = |form: &ReplyFormat, json: &[u8]| {
            (*count, last) = (*count + 1, Some(out.len()));
            form.write_event(out, json)
        };
        let checked = inspector.event(&event.data, lease, &mut sink).await?;
        // Only the last of the events that this one released may carry its id, or a client that
        // resumed from it would miss the others.
        if let Some((id, last)) = id.zip(last) {
            out.splice(last..last, format!("id: {id}\n").into_bytes());
        }
        Ok(match checked {
            Checked::Event(_) => None,
            Checked::Error(fault) => Some(fault),
        })
    }

    async fn finish(&mut self) -> Result<Flow, Refusal> {
        if let Some(event) = self.opened.source.events.finish()?
            && let Some(fault) = Box::pin(self.check(event.decode()?)).await?
        {
            return Ok(Flow::Ended(Some(fault)));
        }
        let Opened { inspector, source, .. } = &mut *self.opened;
        let fault = match inspector.form.dialect.binding {
            Binding::Grpc => A2aError::from_grpc(&source.trailers.take().unwrap_or_default())?,
            Binding::JsonRpc | Binding::Rest => None,
        };
        fault.map(|fault| inspector.fault(fault)).transpose().map(Flow::Ended)
    }

    /// Waits for the agent. `None` means that a keep-alive is due, or that the policy has changed.
    async fn wait(&mut self) -> Result<Option<Option<Result<Frame<Bytes>, Refusal>>>, Refusal> {
        let access = &self.opened.inspector.access;
        let silence_left = access.limits().stream_silence.saturating_sub(self.heard.elapsed());
        if silence_left.is_zero() {
            return Err(Reason::AgentTimeout.because("the agent's stream has been silent for too long"));
        }
        let valid_for =
            self.deadline().map(|deadline| deadline.duration_since(SystemTime::now()).unwrap_or_default());
        let pause = access
            .limits()
            .stream_keepalive
            .min(silence_left)
            .min(valid_for.into_iter().chain(self.until_recheck()).min().unwrap_or(Duration::MAX));
        let body = &mut self.opened.source.body;
        tokio::select! {
            biased;
            _ = self.lifecycle.changed() => self.lifecycle.mark_changed(),
            frame = poll_fn(|cx| Pin::new(&mut *body).poll_frame(cx)) => return Ok(Some(frame)),
            () = sleep(pause) => {
                // HTTP/2 has its own pings, and gRPC has no comments.
                if self.opened.inspector.form.dialect.binding != Binding::Grpc {
                    self.out.extend_from_slice(KEEP_ALIVE);
                }
            }
        }
        Ok(None)
    }
}
