//! The audit record of one call or event.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use gate_content::contract::Notes;
use gate_content::guard::FindCounts;
use gate_identity::Proven;
use gate_policy::{Caller, Policy, PolicyDigest};
use gate_protocol::{Call, Dialect, Operation, Reason, Refusal, Repairs};
use gate_sanitize::Counts;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode};

use super::Telemetry;
use super::event::Event;
use super::line::{Id, hex};
use super::outcome::Outcome;
use super::path;
use super::trace::Trace;
use super::who::Who;

/// A long stream can breach an observed contract, or lose fields, in many ways.
const MAX_NOTES: usize = 16;
/// A scanner names the kinds that it finds, so the policy does not bound them.
const MAX_KINDS: usize = 64;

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
    pub(super) untranslated: Vec<String>,
    pub(super) task: Id,
    pub(super) context: Id,
    pub(super) message_id: Id,
    /// The HTTP method and masked path, where the other fields do not say what was asked.
    pub(super) target: Option<Box<(Method, String)>>,
    /// The policy that judged the call.
    pub policy: PolicyDigest,
    /// The call's place in a chain of agents.
    pub chain: Option<Box<ChainLink>>,
    /// The rule that decided.
    pub rule: Option<Arc<str>>,
    /// The HTTP status of the answer.
    pub status: Option<StatusCode>,
    /// Why the call was refused, or its reply withheld.
    pub refusal: Option<Refusal>,
    /// The code of an error that the agent itself answered with.
    pub agent_error: Option<i64>,
    /// The state of a task that the agent has given up.
    pub task_state: Option<&'static str>,
    /// What would have refused the call but for `mode: observe`.
    pub(super) observed: Vec<String>,
    /// How many finds each guard made, of each kind.
    pub(super) guarded: BTreeMap<Box<str>, BTreeMap<Box<str>, u64>>,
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
    pub(super) who: Who,
    started: Instant,
    time: SystemTime,
    waiting_since: Option<Instant>,
    agent_time: Option<Duration>,
    telemetry: Arc<Telemetry>,
}

/// Where a call stands in a chain of agents.
#[derive(Clone, Debug)]
pub struct ChainLink {
    /// The request id of the chain's first call.
    pub id: u128,
    /// The request id of the call that led to this one. The first has none.
    pub parent: Option<u128>,
    /// The agents that the call came through, in order.
    pub via: Vec<Arc<str>>,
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
            task: Id::default(),
            context: Id::default(),
            message_id: Id::default(),
            target: None,
            policy: telemetry.policy(),
            chain: None,
            rule: None,
            status: None,
            refusal: None,
            agent_error: None,
            task_state: None,
            observed: Vec::new(),
            guarded: BTreeMap::new(),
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
            who: Who::default(),
            started: Instant::now(),
            time: SystemTime::now(),
            waiting_since: None,
            agent_time: None,
            telemetry,
        }
    }

    /// Names the caller that showed `proven`.
    pub fn identified(&mut self, caller: &Caller, proven: &Proven) {
        self.who = Who::caller(caller, proven);
    }

    /// Says what is known of someone whom `proven` did not get in.
    pub fn turned_away(&mut self, policy: &Policy, proven: &Proven) {
        self.who = Who::stranger(policy, proven);
    }

    /// Names a principal that has no [`Caller`] at hand, such as the owner of a webhook.
    pub fn on_behalf(&mut self, principal: &str) {
        self.who = Who::owner(principal);
    }

    /// Says what a call asks for, as its caller wrote it.
    pub fn note_call(&mut self, call: &Call<'_>) {
        self.note_method(call.method(), call.dialect());
        if let Some(name) = call.extension() {
            self.method = Some(name.to_owned().into());
        }
        self.note_ids(call.task(), call.context().as_deref());
        self.message_id.fill(call.message_id().as_deref());
    }

    /// Says as much of that as is known of a call that could not be read.
    pub fn note_method(&mut self, method: gate_protocol::Method, dialect: Dialect) {
        self.method = method.rpc_name(dialect.version).map(Into::into).or(self.method.take());
        (self.operation, self.dialect) = (method.operation(), Some(dialect));
    }

    /// Adds the ids that the record does not have yet.
    pub fn note_ids(&mut self, task: Option<&str>, context: Option<&str>) {
        self.task.fill(task);
        self.context.fill(context);
    }

    /// Adds a refused request's method and path, unless its agent and what it asked of it are known.
    pub fn note_target(&mut self, head: &Parts) {
        if self.agent.is_none() || (self.operation.is_none() && self.method.is_none()) {
            self.target = Some(Box::new((head.method.clone(), path::masked(head.uri.path()))));
        }
    }

    /// Keeps a refusal whose place a rate limit has taken. A rule that denied the call has then not decided it.
    pub fn overtaken(&mut self, refusal: &Refusal) {
        self.rule.take_if(|_| refusal.reason == Reason::Forbidden);
        self.detail = Some(format!("it would have been refused anyway, as {refusal}"));
    }

    /// The request id.
    pub fn id(&self) -> u128 {
        self.id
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

    /// Gives the means to start, later, the record of an `event` that follows from this call.
    pub(crate) fn sequel(&self, event: Event) -> impl FnOnce() -> Self + use<> {
        let (telemetry, id, agent) = (Arc::clone(&self.telemetry), self.id, self.agent.clone());
        let who = self.who.clone();
        move || {
            let mut record = Self::new(telemetry, event, id, None);
            (record.who, record.agent) = (who, agent);
            record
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
        self.note_observed(notes.observed);
    }

    /// Adds what would have refused the call but for `mode: observe`.
    pub fn note_observed(&mut self, causes: impl IntoIterator<Item = String>) {
        add_distinct(&mut self.observed, causes);
    }

    /// Adds `count` finds of one `kind` by one `guard`. Neither name may hold any of the text that was read.
    pub fn note_guarded(&mut self, guard: &str, kind: &str, count: u64) {
        let kinds = self.guarded.entry(guard.into()).or_default();
        let kind = if kinds.len() < MAX_KINDS || kinds.contains_key(kind) { kind } else { "other" };
        let total = kinds.entry(kind.into()).or_default();
        *total = total.saturating_add(count);
    }

    /// Adds what guards have found.
    pub fn note_finds(&mut self, finds: &FindCounts) {
        for (guard, kind, count) in finds.iter() {
            self.note_guarded(&guard.name, kind, count);
            if guard.observe {
                self.note_observed([format!("guard {} found `{kind}`", guard.name)]);
            }
        }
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

    pub(super) fn outcome(&self) -> Outcome {
        match (&self.refusal, self.event) {
            (Some(refusal), _) => Outcome::Refused(refusal.reason),
            (None, Event::Call) if self.status.is_none() => Outcome::Abandoned,
            (
                None,
                Event::DeliveryFailed
                | Event::GivenUp
                | Event::CardRefused
                | Event::AgentDown
                | Event::ReloadFailed,
            ) => Outcome::Failed,
            (None, _) => Outcome::Allowed,
        }
    }
}

fn add_distinct(list: &mut Vec<String>, notes: impl IntoIterator<Item = String>) {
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
