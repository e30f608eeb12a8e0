//! The reply path: every task, message and event is checked here, whether it comes as an answer, in
//! a stream, in a list or to a webhook.

mod catch_up;
mod faults;

use std::time::{Duration, Instant, SystemTime};

use gate_content::Verdict;
use gate_content::contract::{Assemblies, Notes, Validation};
use gate_content::text::{Runs, TextChecks};
use gate_policy::Exposure;
use gate_protocol::json::NodeId;
use gate_protocol::{A2aError, Answer, ItemKind, Phase, Reason, Refusal, Reply, ReplyFormat, TaskState};
use gate_sanitize::Cleaner;
use gate_state::{Slot, TaskPhase, TaskUpdate};
use serde::{Deserialize, Serialize};

use crate::net::budget::Lease;
use crate::pipeline::agent_client::AgentClient;
use crate::pipeline::ids::{Ids, Reach};
use crate::telemetry::Record;
use gate_content::text::OwnSecrets;

/// A model's every token can be a status update. While the state stays the same, the index hears of
/// one this often, which keeps the task's slot and its place in the list.
const SAME_STATE_INTERVAL: Duration = Duration::from_secs(1);

/// Checks the replies to one call.
pub(crate) struct Inspector {
    pub(crate) access: AgentClient,
    pub(crate) form: ReplyFormat,
    pub(crate) ids: Ids,
    pub(crate) cleaner: Cleaner,
    pub(crate) presented: OwnSecrets,
    /// What earlier events left. Only streams and webhooks have it.
    pub(crate) following: Option<StreamState>,
    notes: Notes,
    slot: Slot,
    /// The call starts its task, and the index does not have it yet.
    pub(crate) starts_task: bool,
    /// The newest status that the index has not been told.
    unrecorded: Option<(TaskState, Option<SystemTime>)>,
    recorded: Option<(TaskState, Instant)>,
    /// Reused for each event's JSON.
    scratch: Vec<u8>,
}

/// What is remembered between the events of one task. Webhooks store it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StreamState {
    seams: Runs,
    assemblies: Assemblies,
}

/// What an event came to.
pub(crate) enum Checked {
    /// It was passed on or withheld, and the task is in this phase if the event says so.
    Event(Option<Phase>),
    /// It was the agent's error, which ends the stream.
    Error(A2aError),
}

/// Receives each event that has passed, as JSON.
pub(crate) trait Sink: FnMut(&ReplyFormat, &[u8]) -> Result<(), Refusal> + Send {}

impl<F: FnMut(&ReplyFormat, &[u8]) -> Result<(), Refusal> + Send> Sink for F {}

impl StreamState {
    /// `exists` says that the task began before this stream or webhook did.
    pub(crate) fn new(exists: bool) -> Self {
        Self {
            assemblies: if exists { Assemblies::of_existing_task() } else { Assemblies::default() },
            ..Self::default()
        }
    }

    pub(crate) fn of_webhook(exists: bool) -> Self {
        Self { assemblies: Assemblies::of_webhook(exists), ..Self::default() }
    }

    pub(crate) fn shrink(&mut self) {
        self.assemblies.shrink();
    }

    pub(crate) fn held(&self) -> usize {
        self.assemblies.held()
    }
}

impl Inspector {
    pub(crate) fn new(access: AgentClient, form: ReplyFormat, ids: Ids, slot: Slot) -> Box<Self> {
        let cleaner = Cleaner::new(access.agent.unicode);
        let (presented, following, notes, starts_task, unrecorded, recorded, scratch) = Default::default();
        Box::new(Self {
            access,
            form,
            ids,
            cleaner,
            presented,
            following,
            notes,
            slot,
            starts_task,
            unrecorded,
            recorded,
            scratch,
        })
    }

    /// Checks the one reply to a send, get or cancel, and gives its JSON.
    pub(crate) async fn unary(&mut self, reply: &mut Reply<'_>) -> Result<Vec<u8>, Refusal> {
        self.notice(reply).await?;
        // The task is listed even if its reply is then withheld.
        self.index().await?;
        if self.pass(reply)? == Verdict::Withhold {
            return Err(Reason::ReplyContract.because("nothing of the direct message may be relayed"));
        }
        let mut json = reply.doc.to_bytes(NodeId::ROOT);
        self.guard(&mut json).map(|()| json)
    }

    /// Checks one event of a stream or webhook. Call [`Self::index`] before its output is shown.
    pub(crate) async fn event(
        &mut self,
        json: &[u8],
        lease: &mut Lease,
        sink: &mut impl Sink,
    ) -> Result<Checked, Refusal> {
        let mut reply = match Answer::parse(&self.form, json, self.access.limits().json())? {
            Answer::Result(envelope) => envelope.into_reply()?,
            Answer::Error(fault) => return self.fault(fault).map(Checked::Error),
        };
        self.notice(&reply).await?;
        let phase = reply.phase();
        if let Some(state) = reply
            .state()
            .filter(|_| reply.item.kind == ItemKind::StatusUpdate && phase != Some(Phase::Running))
        {
            Box::pin(self.settle_artifacts(state, lease, sink)).await?;
        }
        self.emit(&mut reply, sink).map(|()| Checked::Event(phase))
    }

    /// Learns the reply's ids and status.
    pub(crate) async fn notice(&mut self, reply: &Reply<'_>) -> Result<(), Refusal> {
        if !self.ids.knows(reply) {
            self.ids.learn(self.access.sealer(), &self.access.snapshot.store, reply).await?;
        }
        let status = reply.state().map(|state| (state, reply.status_time()));
        let first_sight = (self.starts_task && reply.item.kind == ItemKind::ArtifactUpdate)
            .then_some((TaskState::Working, None));
        self.unrecorded = status.or(self.unrecorded).or(first_sight);
        Ok(())
    }

    /// Cleans a reply, judges it and seals its ids.
    pub(crate) fn pass(&mut self, reply: &mut Reply<'_>) -> Result<Verdict, Refusal> {
        let (contracts, limits) = (&self.access.agent.contracts, self.access.limits().content());
        let (exposure, notes) = (self.exposure(), &mut self.notes);
        Validation { contracts, limits, cleaner: &mut self.cleaner, notes }.hide(reply, exposure);
        let mut text = TextChecks { cleaner: self.cleaner.clone(), secrets: self.presented.clone() };
        let checked = match &mut self.following {
            Some(state) => state.seams.read(reply, &self.form, &mut text, &mut Vec::new()).map(drop),
            None => text.whole(reply),
        };
        self.cleaner = text.cleaner;
        checked?;
        let earlier = self.following.as_mut().map(|state| &mut state.assemblies);
        let verdict =
            Validation { contracts, limits, cleaner: &mut self.cleaner, notes }.reply(reply, earlier)?;
        self.ids.show(self.access.sealer(), reply);
        Ok(verdict)
    }

    fn emit(&mut self, reply: &mut Reply<'_>, sink: &mut impl Sink) -> Result<(), Refusal> {
        if self.pass(reply)? == Verdict::Withhold {
            return Ok(());
        }
        let mut json = std::mem::take(&mut self.scratch);
        json.clear();
        reply.doc.write(NodeId::ROOT, &mut json);
        self.guard(&mut json)?;
        sink(&self.form, &json)?;
        self.scratch = json;
        Ok(())
    }

    /// The last check on anything that goes to a caller: it must repeat none of the gateway's secrets.
    pub(crate) fn guard(&self, output: &mut [u8]) -> Result<(), Refusal> {
        self.presented.check(output)?;
        if !self.access.agent.webhooks.is_empty() {
            gate_content::text::mask_relay_secrets(output);
        }
        Ok(())
    }

    /// Writes the newest status to the owner's list. An id is never shown before that is done.
    pub(crate) async fn index(&mut self) -> Result<(), Refusal> {
        // A stream that waits should hold no more than it must.
        self.scratch = Vec::new();
        self.ids.settle(self.access.sealer(), &self.access.snapshot.store).await;
        let news = self.has_news();
        let (Some((state, status_time)), Some(task)) =
            (self.unrecorded.take_if(|_| news), &self.ids.shown.task)
        else {
            return Ok(());
        };
        self.recorded = self.following.is_some().then(|| (state, Instant::now()));
        if self.ids.reach == Reach::Foreign {
            return Ok(());
        }
        let created = std::mem::take(&mut self.starts_task);
        let sighting = TaskUpdate {
            owner: self.ids.owner_key,
            principal: self.access.principal_key,
            task: &task.agent,
            shown: &task.shown,
            context: self.ids.shown.context.as_ref().map_or("", |context| &context.agent),
            state: state as u8,
            phase: match state.phase() {
                Phase::Running => TaskPhase::Running,
                Phase::Interrupted => TaskPhase::Paused,
                Phase::Ended => TaskPhase::Ended,
            },
            sent: self.ids.sent_to,
            status_time,
            created,
        };
        self.access.snapshot.store.record(sighting, std::mem::take(&mut self.slot)).await;
        Ok(())
    }

    /// Whether the index lacks a status that is worth a write.
    pub(crate) fn has_news(&self) -> bool {
        self.unrecorded.is_some_and(|(state, _)| {
            self.recorded.is_none_or(|(known, at)| known != state || at.elapsed() >= SAME_STATE_INTERVAL)
        })
    }

    pub(crate) fn exposure(&self) -> Exposure {
        self.access.caller.exposure(&self.access.agent)
    }

    /// Adds what the checks found to the call's audit record.
    pub(crate) fn report(&mut self, record: &mut Record) {
        let cleaner = std::mem::replace(&mut self.cleaner, Cleaner::new(self.access.agent.unicode));
        let notes = std::mem::take(&mut self.notes);
        record.stripped_out += cleaner.counts();
        record.dropped_parts = record.dropped_parts.saturating_add(notes.dropped_parts);
        for observed in notes.observed {
            if !record.observed.contains(&observed) && record.observed.len() < MAX_OBSERVED {
                record.observed.push(observed);
            }
        }
        if record.task.is_none() {
            record.task = self.ids.shown.task.as_ref().map(|task| task.shown.clone());
        }
    }
}

/// A long stream can breach an observed contract in many ways.
const MAX_OBSERVED: usize = 16;
