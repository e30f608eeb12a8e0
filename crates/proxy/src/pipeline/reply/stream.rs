//! An agent's stream, checked event by event.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use gate_content::guard::Direction;
use gate_content::scan::Sentences;
use gate_content::text::Runs;
use gate_policy::{Agent, Caller};
use gate_protocol::sse::Event;
use gate_protocol::{A2aError, Answer, Method, Reason, Refusal, Repair, ReplyFormat};
use http::HeaderMap;
use tokio::time::{Instant, timeout_at};

use super::checks::{Checked, Replies};
use super::error::ReplyError;
use super::held_since::HeldSince;
use super::path::ReplyPath;
use super::source::Source;
use super::stream_state::MAX_MESSAGE_WAIT;
use crate::agents::response::AgentResponse;
use crate::gateway::snapshot::Snapshot;
use crate::net::budget::Lease;
use crate::net::offload;
use crate::pipeline::reauthorize::reauthorize;
use crate::telemetry::Record;

/// Output is handed over at this size, so a slow reader slows its own agent.
const BATCH: usize = 64 << 10;

/// An agent that refuses a call does so at once. After this long the caller gets its headers, and any error as an event.
const MAX_OPENING_WAIT: Duration = Duration::from_secs(1);

/// A stream whose headers have arrived. Events that arrived together leave together.
pub struct EventStream {
    replies: Box<Replies>,
    source: Source,
    /// The first event, if it has been looked at but not yet checked.
    peeked: Option<Event>,
    lease: Lease,
    heard: Instant,
    held_since: HeldSince,
    /// All that has arrived is checked.
    is_idle: bool,
}

/// How far [`EventStream::check_arrived`] got.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    /// The stream goes on.
    Open,
    /// The agent has ended the stream.
    Ended,
}

/// The last of a stream.
pub(crate) struct StreamEnd {
    pub(in crate::pipeline) format: ReplyFormat,
    pub(in crate::pipeline) events: Vec<Checked>,
    pub(in crate::pipeline) error: Option<ReplyError>,
    pub(in crate::pipeline) lease: Lease,
}

impl EventStream {
    /// The stream of `response`. An older agent refuses a call with a stream that opens in an error. A newer
    /// caller expects no stream at all, so that fails the call.
    pub(in crate::pipeline) async fn open(
        mut replies: Box<Replies>,
        response: AgentResponse,
        lease: Lease,
        record: &mut Record,
    ) -> Result<Box<Self>, ReplyError> {
        replies.client.copy_headers();
        let (agent, caller) = (&replies.translator.agent, replies.translator.caller());
        let is_older = agent.dialect.version < caller.dialect.version;
        let source = Source::new(agent, response, replies.client.limits());
        let (heard, held_since) = (Instant::now(), HeldSince::default());
        let mut stream =
            Box::new(Self { replies, source, peeked: None, lease, heard, held_since, is_idle: false });
        if is_older {
            Box::pin(stream.refuse_if_opened_in_error(record)).await?;
        }
        Ok(stream)
    }

    async fn refuse_if_opened_in_error(&mut self, record: &mut Record) -> Result<(), ReplyError> {
        let opened = match self.peek().await {
            Ok(None) => return Ok(()),
            Ok(Some(error)) => self.replies.process_error(error).await,
            Err(refusal) => refusal.into(),
        };
        self.replies.finish(Err(opened), record).await.1
    }

    /// The error that the first event is, if one comes soon.
    async fn peek(&mut self) -> Result<Option<A2aError>, Refusal> {
        let deadline = Instant::now() + MAX_OPENING_WAIT;
        let event = loop {
            match self.source.next_event()? {
                Some(event) => break self.peeked.insert(event.decode()?),
                None if self.source.has_ended() => return self.source.error(),
                None => match timeout_at(deadline, self.receive()).await {
                    Ok(received) => received?,
                    Err(_late) => return Ok(None),
                },
            }
        };
        let Replies { client, translator, .. } = &*self.replies;
        offload::if_large(event.data.len()).await;
        Ok(match Answer::parse(&translator.agent, &event.data, client.limits().json()) {
            Ok(Answer::Error(error)) => Some(error),
            Ok(Answer::Result(_)) | Err(_) => None,
        })
    }

    /// Checks events until there is enough output, or no more input without waiting.
    pub(crate) async fn check_arrived(&mut self) -> Result<Progress, ReplyError> {
        if let Some(event) = self.peeked.take() {
            Box::pin(self.check(event)).await?;
        }
        loop {
            while let Some(event) = self.source.next_event()? {
                offload::if_large(event.size()).await;
                self.check(event.decode()?).await?;
                self.resize_lease()?;
                // What has its verdict does not wait for the next one.
                if self.replies.passed().1 >= BATCH || std::mem::take(&mut self.replies.scanning.has_judged) {
                    return Ok(Progress::Open);
                }
            }
            if self.source.has_ended() {
                return match self.source.error()? {
                    Some(error) => Err(Box::pin(self.replies.process_error(error)).await),
                    // A stream of only pings or prose would otherwise look like success.
                    None if self.format().method.is_some_and(Method::sends)
                        && !self.replies.index.has_seen_a_reply() =>
                    {
                        Err(Reason::InvalidReply.because("the stream ended with no event of A2A's").into())
                    }
                    None => Ok(Progress::Ended),
                };
            }
            match poll_fn(|cx| Poll::Ready(self.source.poll_receive(cx))).await {
                Poll::Ready(size) => offload::if_large(self.received(size?)?).await,
                Poll::Pending => {
                    self.is_idle = true;
                    return Ok(Progress::Open);
                }
            }
        }
    }

    /// Checks one event, or passes over one that is not A2A's.
    async fn check(&mut self, event: Event) -> Result<(), ReplyError> {
        let ((before, _), replies) = (self.replies.passed(), &mut self.replies);
        if event.is_unframed {
            replies.notes.repairs.insert(Repair::UnframedEvent);
        }
        match replies.process(&event.data, &mut self.lease).await {
            Err(ReplyError::Refused(_)) if event.is_foreign(replies.client.limits().json()) => {
                replies.notes.repairs.insert(Repair::ForeignEvent);
                return Ok(());
            }
            checked => checked?,
        }
        event.id.into_iter().for_each(|id| replies.label_last(before, id));
        Ok(())
    }

    /// Waits until the agent says more. Nothing is lost if this is dropped.
    pub(crate) async fn receive(&mut self) -> Result<(), Refusal> {
        // The last batch has left, and an idle stream must not go on paying for it.
        self.resize_lease()?;
        let size = poll_fn(|cx| self.source.poll_receive(cx)).await?;
        offload::if_large(self.received(size)?).await;
        Ok(())
    }

    /// Gives the most that these bytes can take to check.
    fn received(&mut self, size: usize) -> Result<usize, Refusal> {
        (self.heard, self.is_idle) = (Instant::now(), false);
        self.lease.charge(size).map(|()| self.source.inflated_size(size))
    }

    /// Makes the lease cover just what the stream holds.
    fn resize_lease(&mut self) -> Result<(), Refusal> {
        let ReplyPath::Events(state) = &self.replies.path else { return Ok(()) };
        self.held_since.update(state.runs.waiting_messages(), self.heard);
        let held = state.size(self.replies.client.limits())? + self.source.held() + self.replies.passed().1;
        self.lease.resize(held)
    }

    /// Lets the text that has waited long enough go on as it stands.
    pub(crate) async fn release_messages(&mut self) -> Result<(), Refusal> {
        if self.held_since.oldest().is_some_and(|since| since.elapsed() >= MAX_MESSAGE_WAIT) {
            self.held_since.clear();
            self.replies.release(Runs::release_messages).await?;
        }
        self.replies.release_sentences(Sentences::release_waiting).await
    }

    /// The events that have passed so far.
    pub(crate) async fn flush(&mut self, record: &mut Record) -> Vec<Checked> {
        let events = self.replies.flush(record).await;
        record.events += events.len() as u64;
        events
    }

    /// Ends the stream as `end` says.
    pub(crate) async fn finish(mut self, end: Result<(), ReplyError>, record: &mut Record) -> StreamEnd {
        let (events, end) = self.replies.finish(end, record).await;
        record.events += events.len() as u64;
        StreamEnd { format: self.format().clone(), events, error: end.err(), lease: self.lease }
    }

    /// Goes on under a new policy, and so under its contracts, if that still allows the call. It keeps its guards.
    pub(crate) fn reauthorize(&mut self, snapshot: Arc<Snapshot>) -> Result<(), Refusal> {
        let Replies { client, ids, translator, path, .. } = &mut *self.replies;
        *client = reauthorize(client, ids, translator.agent.method, snapshot)?;
        // It was read under the old limits.
        path.state().into_iter().for_each(|state| state.template = None);
        // A new guard has not read the text so far, and would let through the rest of a find that began there.
        let guards = client.guards(Direction::Reply);
        guards.added_since(self.replies.guards()).map_or(Ok(()), |guard| {
            Err(Reason::Unavailable
                .because("a reload has added or changed a guard")
                .by(Arc::clone(&guard.name)))
        })
    }

    /// When the agent last said anything.
    pub(crate) fn heard(&self) -> Instant {
        self.heard
    }

    /// Whether nothing happens until the agent says more.
    pub(crate) fn is_idle(&self) -> bool {
        self.is_idle
    }

    /// When the text that has waited longest must go on as it stands.
    pub(crate) fn next_release(&self) -> Option<Instant> {
        let since = self.held_since.oldest().into_iter().chain(self.replies.scanning.waiting_since).min()?;
        Some(since + MAX_MESSAGE_WAIT)
    }

    /// Whether the agent has yet to say anything of the task that this call starts.
    pub(crate) fn awaits_its_task(&self) -> bool {
        self.replies.ids.task().is_none() && !self.replies.index.has_seen_a_reply()
    }

    /// How the caller is answered.
    pub(crate) fn format(&self) -> &ReplyFormat {
        self.replies.translator.caller()
    }

    /// The snapshot under which the stream was last allowed.
    pub(crate) fn snapshot(&self) -> &Arc<Snapshot> {
        &self.replies.client.snapshot
    }

    pub(crate) fn caller(&self) -> &Caller {
        &self.replies.client.caller
    }

    pub(crate) fn agent(&self) -> &Agent {
        &self.replies.client.agent
    }

    /// The headers of the caller's request.
    pub(crate) fn headers(&self) -> &HeaderMap {
        self.replies.client.headers()
    }
}
