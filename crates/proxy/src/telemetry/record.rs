//! The audit record of one call or event.

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use gate_content::contract::Notes;
use gate_identity::Principal;
use gate_policy::Caller;
use gate_protocol::{Dialect, Operation, Refusal, Repair, Repairs};
use gate_sanitize::Counts;
use http::{HeaderMap, HeaderValue, StatusCode};
use smallvec::SmallVec;

use super::Telemetry;
use super::line::{Line, Shown, hex};
use super::outcome::Outcome;
use super::trace::Trace;

/// A long stream can breach an observed contract, or lose fields, in many ways.
const MAX_NOTES: usize = 16;

/// What a record is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Event {
    /// A call, when it ends.
    Call,
    /// A stream, when it begins. Its `Call` record follows with the same request id.
    StreamOpened,
    /// A notification that an agent sent to the relay.
    Notification,
    /// A notification that its webhook took.
    Delivered,
    /// A delivery that will be tried again.
    DeliveryFailed,
    /// A notification that will never be delivered.
    GivenUp,
    /// An agent's card differs from the last one.
    CardChanged,
    /// An agent's card is not served.
    CardRefused,
    /// A replica passes its health check again.
    AgentUp,
    /// A replica fails its health check.
    AgentDown,
}

impl Event {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::StreamOpened => "stream_opened",
            Self::Notification => "notification",
            Self::Delivered => "notification_delivered",
            Self::DeliveryFailed => "notification_failed",
            Self::GivenUp => "notification_given_up",
            Self::CardChanged => "card_changed",
            Self::CardRefused => "card_refused",
            Self::AgentUp => "agent_up",
            Self::AgentDown => "agent_down",
        }
    }

    /// Whether the event is a request from outside, which takes time and gets an answer.
    pub(super) fn is_request(self) -> bool {
        matches!(self, Self::Call | Self::Notification)
    }
}

/// What is known of a call so far. Dropping it writes it, so no path can forget to. Nothing is decided by reading it.
pub struct Record {
    /// The caller's address, after trusted proxies.
    pub client: Option<IpAddr>,
    /// The agent. It labels metrics, so it must be a name from the policy.
    pub agent: Option<Arc<str>>,
    /// What the call asks for.
    pub operation: Option<Operation>,
    /// The method's name.
    pub method: Option<Cow<'static, str>>,
    /// The version and binding.
    pub dialect: Option<Dialect>,
    /// The version and binding that the agent was called in. Each is written only if it differs from the caller's.
    pub agent_dialect: Option<Dialect>,
    /// The names of fields that had no place in the other dialect.
    untranslated: Vec<String>,
    /// The task's id.
    pub task: Option<String>,
    /// The rule that decided.
    pub rule: Option<Arc<str>>,
    /// The HTTP status of the answer.
    pub status: Option<StatusCode>,
    /// Why the call was refused, or its reply withheld.
    pub refusal: Option<Refusal>,
    /// The code of an error that the agent itself answered with.
    pub agent_error: Option<i64>,
    /// What would have refused the call but for `mode: observe`.
    pub observed: Vec<String>,
    /// Slips in the request or its replies that were put right.
    pub repaired: Repairs,
    /// Characters removed from the request.
    pub stripped_in: Counts,
    /// Characters removed from the reply.
    pub stripped_out: Counts,
    /// References to tasks that the caller does not own.
    pub dropped_references: u32,
    /// Parts and artifacts left out of the reply.
    pub dropped_parts: u32,
    /// Metadata entries and unknown members left out of the request.
    pub dropped_members: u32,
    /// Whether a rule let the caller reach a task that is not its own.
    pub any_task: bool,
    /// Events relayed in a stream.
    pub events: u64,
    /// Attempts to deliver a notification.
    pub attempts: u32,
    /// One more fact about an event, never a credential or a payload.
    pub detail: Option<String>,

    pub(super) event: Event,
    pub(super) id: u128,
    pub(super) trace: Option<Trace>,
    pub(super) stream: bool,
    who: Who,
    started: Instant,
    time: SystemTime,
    waiting_since: Option<Instant>,
    agent_time: Option<Duration>,
    telemetry: Arc<Telemetry>,
}

enum Who {
    Unknown,
    Caller(Principal, SmallVec<[Arc<str>; 2]>),
    Owner(String),
}

/// Where a call's time went.
#[derive(Clone, Copy)]
pub(super) struct Timing {
    pub(super) total: Duration,
    pub(super) agent: Option<Duration>,
}

impl Timing {
    /// The time that the gateway added to a forwarded call.
    pub(super) fn added(self) -> Option<Duration> {
        self.agent.map(|agent| self.total.saturating_sub(agent))
    }
}

impl Record {
    pub(super) fn new(telemetry: Arc<Telemetry>, event: Event, id: u128, trace: Option<Trace>) -> Self {
        Self {
            client: None,
            agent: None,
            operation: None,
            method: None,
            dialect: None,
            agent_dialect: None,
            untranslated: Vec::new(),
            task: None,
            rule: None,
            status: None,
            refusal: None,
            agent_error: None,
            observed: Vec::new(),
            repaired: Repairs::default(),
            stripped_in: Counts::default(),
            stripped_out: Counts::default(),
            dropped_references: 0,
            dropped_parts: 0,
            dropped_members: 0,
            any_task: false,
            events: 0,
            attempts: 0,
            detail: None,
            event,
            id,
            trace,
            stream: false,
            who: Who::Unknown,
            started: Instant::now(),
            time: SystemTime::now(),
            waiting_since: None,
            agent_time: None,
            telemetry,
        }
    }

    /// Names the verified caller.
    pub fn identified(&mut self, caller: &Caller) {
        self.who = Who::Caller(caller.principal().clone(), caller.names().cloned().collect());
    }

    /// Names a principal that has no [`Caller`] at hand, such as the owner of a webhook.
    pub fn on_behalf(&mut self, principal: &str) {
        self.who = Who::Owner(principal.to_owned());
    }

    /// The value of `X-Request-Id`.
    pub fn request_id(&self) -> HeaderValue {
        HeaderValue::from_bytes(&hex::<32>(self.id)).unwrap_or(const { HeaderValue::from_static("") })
    }

    /// When the call began.
    pub(super) fn time(&self) -> SystemTime {
        self.time
    }

    /// Continues the caller's trace, or ours, in the request to the agent.
    pub fn propagate(&self, from_caller: &HeaderMap, to_agent: &mut HeaderMap) {
        if let Some(trace) = &self.trace {
            trace.propagate(from_caller, to_agent);
        }
    }

    /// Starts a wait for the agent.
    pub fn forwarded(&mut self) {
        self.waiting_since = Some(Instant::now());
    }

    /// Ends a wait for the agent. Waits add up.
    pub fn answered(&mut self) {
        self.answered_at(None);
    }

    /// The same, for a wait that ended at `time`, if that is known.
    pub fn answered_at(&mut self, time: Option<Instant>) {
        if let Some(since) = self.waiting_since.take() {
            let waited = time.unwrap_or_else(Instant::now).duration_since(since);
            self.agent_time = Some(self.agent_time.unwrap_or_default() + waited);
        }
    }

    /// Adds what a contract did without refusing.
    pub fn note(&mut self, notes: Notes) {
        self.repaired |= notes.repairs;
        self.dropped_parts = self.dropped_parts.saturating_add(notes.dropped_parts);
        self.dropped_members = self.dropped_members.saturating_add(notes.dropped_members);
        add_distinct(&mut self.observed, notes.observed);
    }

    /// Adds the names of fields that translation left out.
    pub fn note_untranslated(&mut self, names: Vec<String>) {
        add_distinct(&mut self.untranslated, names);
    }

    /// Writes a stream's opening record, and counts the stream as open until this is dropped.
    pub fn opened(&mut self) {
        if !self.stream {
            self.stream = true;
            self.status.get_or_insert(StatusCode::OK);
            self.telemetry.metrics.open_streams.inc();
            let timing = self.timing();
            self.telemetry.journal.append(self, Event::StreamOpened, timing);
        }
    }

    fn timing(&mut self) -> Timing {
        self.answered();
        Timing { total: self.started.elapsed(), agent: self.agent_time }
    }

    pub(super) fn principal(&self) -> Option<&str> {
        match &self.who {
            Who::Unknown => None,
            Who::Caller(principal, _) => Some(principal.as_str()),
            Who::Owner(principal) => Some(principal),
        }
    }

    pub(super) fn outcome(&self) -> Outcome {
        match (&self.refusal, self.event) {
            (Some(refusal), _) => Outcome::Refused(refusal.reason),
            (None, Event::Call) if self.status.is_none() => Outcome::Abandoned,
            (None, Event::DeliveryFailed | Event::GivenUp | Event::CardRefused | Event::AgentDown) => {
                Outcome::Failed
            }
            (None, _) => Outcome::Allowed,
        }
    }

    /// Writes every field after the time and the event.
    pub(super) fn write(&self, line: &mut Line<'_>, addresses: &mut Shown<IpAddr>) {
        line.plain("request_id", &hex::<32>(self.id));
        if let Some(trace) = &self.trace {
            line.plain("trace_id", &hex::<32>(trace.id));
        }
        line.text("principal", self.principal());
        if let Who::Caller(_, names) = &self.who {
            line.texts("callers", names.iter().map(|name| &**name));
        }
        if let Some(client) = self.client {
            line.plain("client", addresses.of(client));
        }
        line.text("agent", self.agent.as_deref());
        if let Some(operation) = self.operation {
            line.word("operation", operation.as_str());
        }
        line.text("method", self.method.as_deref());
        if let Some(dialect) = self.dialect {
            line.word("version", dialect.version.as_str());
            line.word("binding", dialect.binding.as_str());
            let agent = self.agent_dialect.unwrap_or(dialect);
            if agent.version != dialect.version {
                line.word("agent_version", agent.version.as_str());
            }
            if agent.binding != dialect.binding {
                line.word("agent_binding", agent.binding.as_str());
            }
        }
        line.texts("untranslated", self.untranslated.iter().map(String::as_str));
        line.text("task", self.task.as_deref());

        let outcome = self.outcome();
        line.word("decision", outcome.decision().as_str());
        line.text("rule", self.rule.as_deref());
        line.text("reason", outcome.reason());
        line.text("cause", self.refusal.as_ref().map(|refusal| &*refusal.cause));
        line.count("status", self.status.map_or(0, |status| status.as_u16().into()));
        if let Some(code) = self.agent_error {
            line.number("agent_error", code);
        }
        line.texts("observed", self.observed.iter().map(String::as_str));
        line.texts("repaired", self.repaired.iter().map(Repair::as_str));
        for (key, counts) in [("stripped_in", &self.stripped_in), ("stripped_out", &self.stripped_out)] {
            line.counts(key, counts.iter().map(|(class, count)| (class.as_str(), count)));
        }
        line.count("dropped_references", self.dropped_references.into());
        line.count("dropped_parts", self.dropped_parts.into());
        line.count("dropped_members", self.dropped_members.into());
        line.flag("any_task", self.any_task);
        line.count("events", self.events);
        line.count("attempts", self.attempts.into());
        line.text("detail", self.detail.as_deref());
    }
}

fn add_distinct(list: &mut Vec<String>, notes: Vec<String>) {
    for note in notes {
        if list.len() < MAX_NOTES && !list.contains(&note) {
            list.push(note);
        }
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        let timing = self.timing();
        let telemetry = &self.telemetry;
        if self.stream {
            telemetry.metrics.open_streams.dec();
        }
        // A flood that is too big for the audit log is too big for the collector as well.
        if telemetry.journal.append(self, self.event, timing) && !telemetry.tracer.finish(self, timing) {
            telemetry.metrics.spans_dropped.inc();
        }
    }
}
