//! The one list of checks that an agent's words pass on their way to a caller.

mod checked;
mod other;

use std::time::Duration;

use gate_content::Verdict;
use gate_content::contract::{Notes, Validation};
use gate_content::guard::{Direction, Guards};
use gate_content::scan::Sentences;
use gate_content::text::{OwnSecrets, Runs, TextChecks};
use gate_identity::ReplicaTag;
use gate_protocol::{
    A2aError, Answer, EventTemplate, ItemKind, Method, Phase, Reason, Refusal, Reply, ReplyFormat, TaskState,
};
use gate_sanitize::Cleaner;

pub use self::checked::Checked;
use super::catch_up;
use super::error::{CheckedError, ReplyError};
use super::index::TaskIndex;
use super::path::ReplyPath;
use super::pushed::PushedArtifacts;
use super::scan::{Release, Scan, Scanning};
use crate::agents::response::{AgentResponse, UnaryBody};
use crate::net::budget::Lease;
use crate::pipeline::agent_client::AgentClient;
use crate::pipeline::ids::Ids;
use crate::pipeline::translator::Translator;
use crate::pipeline::webhook_change::{AgentOutcome, WebhookChange};
use crate::telemetry::Record;

/// Checks the replies to one call, and keeps what passes until it is taken.
pub(in crate::pipeline) struct Replies {
    pub(in crate::pipeline) client: AgentClient,
    pub(in crate::pipeline) translator: Translator,
    pub(super) ids: Ids,
    pub(super) index: TaskIndex,
    pub(super) path: ReplyPath,
    /// The replica that answers, if the replies come from a call.
    replica: Option<ReplicaTag>,
    /// A change of webhooks that waits for the agent to accept it.
    change: Option<Box<WebhookChange>>,
    text: TextChecks,
    pub(super) scanning: Scanning,
    pub(super) notes: Notes,
    /// Why something was left out without failing the call.
    left_out: Option<String>,
    output: Vec<Checked>,
    output_size: usize,
}

impl Replies {
    /// `secrets` are those that the agent was sent. The result is boxed, so that moving it into a stream copies little.
    pub(in crate::pipeline) fn new(
        client: AgentClient,
        translator: Translator,
        mut ids: Ids,
        index: TaskIndex,
        path: ReplyPath,
        (replica, secrets): (Option<ReplicaTag>, OwnSecrets),
        change: Option<Box<WebhookChange>>,
    ) -> Box<Self> {
        replica.into_iter().for_each(|replica| ids.place(client.sealer(), replica));
        let text =
            TextChecks::new(client.agent.unicode, secrets.with_relay(!client.agent.webhooks.is_empty()))
                .with_guards(client.guards(Direction::Reply));
        Box::new(Self {
            client,
            translator,
            ids,
            index,
            path,
            replica,
            change,
            text,
            scanning: Scanning::default(),
            notes: Notes::default(),
            left_out: None,
            output: Vec::new(),
            output_size: 0,
        })
    }

    /// Reads a response that is not a stream to its end, within `timeout`, and checks it.
    pub(in crate::pipeline) async fn process_whole(
        &mut self,
        response: &mut AgentResponse,
        timeout: Duration,
        lease: &mut Lease,
    ) -> Result<(), ReplyError> {
        match response.read(&self.translator.agent, self.client.limits(), timeout, lease).await? {
            UnaryBody::Error(error) => Err(Box::pin(self.process_error(error)).await),
            // The JS SDK answers a delete with 204, which the Python client cannot read.
            UnaryBody::Json(json)
                if json.is_empty() && self.translator.agent.method == Some(Method::PushDelete) =>
            {
                self.push(Checked::acknowledgement(self.translator.caller()));
                Ok(())
            }
            UnaryBody::Json(json) => {
                self.process(&json, lease).await?;
                // Translation can make a reply several times longer.
                Ok(lease.grow_to(self.output_size)?)
            }
        }
    }

    /// Checks one answer or event.
    pub(super) async fn process(&mut self, json: &[u8], lease: &mut Lease) -> Result<(), ReplyError> {
        if let Some(reply) = &mut self.read_by_template(json) {
            return Ok(self.check_item(reply, lease).await?);
        }
        let envelope = match Answer::parse(&self.translator.agent, json, self.client.limits().json())? {
            Answer::Result(envelope) => envelope,
            Answer::Error(error) => return Err(Box::pin(self.process_error(error)).await),
        };
        self.notes.repairs |= envelope.repairs();
        match self.translator.agent.method {
            Some(Method::Send | Method::Stream | Method::Subscribe | Method::Get | Method::Cancel) => {
                let reply = &mut envelope.into_reply()?;
                if let Some(state) = self.path.state().filter(|state| state.pushed.is_none()) {
                    state.template = EventTemplate::of(reply).or(state.template.take());
                }
                Ok(self.check_item(reply, lease).await?)
            }
            _ => Ok(Box::pin(other::check(self, envelope, json, lease)).await?),
        }
    }

    fn read_by_template<'j>(&mut self, json: &'j [u8]) -> Option<Reply<'j>> {
        self.path.state()?.template.as_ref()?.read(json, &self.client.limits().json())
    }

    /// Every check on a task, a message or an event, in order.
    async fn check_item(&mut self, reply: &mut Reply<'_>, lease: &mut Lease) -> Result<(), Refusal> {
        self.notes.repairs |= reply.repairs;
        // These come first, so that the task is listed even if its reply is then refused.
        self.ids.learn(self.client.sealer(), self.client.store(), reply).await?;
        self.index.observe(reply);
        lease.charge(reply.doc.footprint())?;
        let is_pushed = self.pushed().map(|pushed| pushed.observe(reply)).is_some();
        let is_bare_status = match reply.item.kind {
            ItemKind::Task => is_pushed && reply.item.artifacts.is_empty(),
            kind => kind == ItemKind::StatusUpdate,
        };
        let verdict = self.read_text(reply).await?;
        if let Some(state) = reply.state().filter(|state| is_bare_status && state.phase() != Phase::Running) {
            Box::pin(self.complete_artifacts(state, lease)).await?;
        }
        if verdict == Verdict::Relay { self.scan(reply, Some(lease)).await } else { Ok(()) }
    }

    /// Leaves out what the caller may not see, and reads the rest of the text. Earlier text that this decides goes on first.
    async fn read_text(&mut self, reply: &mut Reply<'_>) -> Result<Verdict, Refusal> {
        let exposure = self.client.caller.exposure(&self.client.agent);
        if self.text.guards.enforces() {
            let is_unwanted = matches!(self.path, ReplyPath::Listed { with_history: false, .. });
            let length = if exposure.history && !is_unwanted { self.client.history_length } else { Some(0) };
            self.text.cut_history(reply, length);
        }
        self.path.hide_unwanted(reply);
        validation(&self.client, &mut self.text, &mut self.notes).hide(reply, exposure);
        let ReplyPath::Events(state) = &mut self.path else {
            return self.text.whole(reply).map(|()| Verdict::Relay);
        };
        let mut released = Vec::new();
        let verdict = state.runs.read(reply, &self.translator.agent, &mut self.text, &mut released)?;
        if !released.is_empty() {
            Box::pin(self.pass_released(released)).await?;
        }
        Ok(verdict)
    }

    /// Has the scanners, if there are any, judge a reply whose text has been read. What they let pass goes on.
    async fn scan(&mut self, reply: &mut Reply<'_>, lease: Option<&mut Lease>) -> Result<(), Refusal> {
        let Some(scan) = self.scanners() else { return self.validate_and_seal(reply) };
        let verdict = Box::pin(scan.reply(reply, lease)).await;
        self.pass_scanned()?;
        if verdict? == Verdict::Relay { self.validate_and_seal(reply) } else { Ok(()) }
    }

    fn scanners(&mut self) -> Option<Scan<'_>> {
        let Self { client, translator, text, scanning, path, .. } = self;
        Scan::new(client, &translator.agent, text, scanning, path)
    }

    /// Applies the contracts, puts in the caller's ids, and writes the result in its dialect.
    /// Every task, message and event passes here, the gateway's own too.
    fn validate_and_seal(&mut self, reply: &mut Reply<'_>) -> Result<(), Refusal> {
        if self.client.agent.contracts.artifacts.is_some() {
            // A breach names its artifact in the audit log, before `conceal_secrets` has searched it for secrets.
            let mut names = reply.item.artifacts.iter().filter_map(|artifact| artifact.name);
            names.try_for_each(|name| self.text.secrets.check(reply.doc.text(name).as_bytes()))?;
        }
        let earlier = self.path.state().map(|state| &mut state.assemblies);
        let verdict = validation(&self.client, &mut self.text, &mut self.notes).reply(reply, earlier)?;
        self.ids.show(self.client.sealer(), reply);
        match (verdict, &self.path) {
            (Verdict::Withhold, ReplyPath::Events(_)) => Ok(()),
            (Verdict::Withhold, _) => Err(Reason::ReplyContract
                .because("nothing of the direct message may be relayed")
                .by("artifacts")),
            (Verdict::Relay, ReplyPath::Listed { .. }) => {
                self.translator.listed(reply).and_then(|json| self.conceal_secrets(json))
            }
            (Verdict::Relay, _) => {
                self.translator.reply(reply)?.into_iter().try_for_each(|json| self.conceal_secrets(json))
            }
        }
    }

    /// The last check, on the very bytes that will leave. They pass if they repeat none of the gateway's secrets.
    fn conceal_secrets(&mut self, mut json: Vec<u8>) -> Result<(), Refusal> {
        self.text.secrets.conceal(&mut json)?;
        self.push(Checked { json, event_id: None });
        Ok(())
    }

    fn push(&mut self, checked: Checked) {
        self.output_size += checked.json.len();
        self.output.push(checked);
    }

    /// Takes events whose text has been read through the remaining checks.
    async fn pass_released(&mut self, events: Vec<Vec<u8>>) -> Result<(), Refusal> {
        for json in events {
            let parse = |replies: &Self| catch_up::parse(&replies.client, &replies.translator.agent, &json);
            let reply = &mut self.read_by_template(&json).map_or_else(|| parse(self), Ok)?;
            self.scan(reply, None).await?;
        }
        Ok(())
    }

    /// The same, for the events that scanners have released.
    fn pass_scanned(&mut self) -> Result<(), Refusal> {
        for json in std::mem::take(&mut self.scanning.released) {
            self.validate_and_seal(&mut catch_up::parse(&self.client, &self.translator.agent, &json)?)?;
        }
        Ok(())
    }

    /// Finishes the task's artifacts, before the caller is told that it is in `task_state`.
    async fn complete_artifacts(&mut self, task_state: TaskState, lease: &mut Lease) -> Result<(), Refusal> {
        self.release_sentences(Sentences::release_artifacts).await?;
        let ReplyPath::Events(state) = &self.path else { return Ok(()) };
        self.pass_released(catch_up::closing_events(state, &self.translator.agent, &self.ids, task_state))
            .await?;
        let ReplyPath::Events(state) = &mut self.path else { return Ok(()) };
        let is_untrue = task_state == TaskState::Completed
            && state.pushed.as_ref().is_some_and(PushedArtifacts::has_a_gap);
        let (client, format) = (&self.client, &self.translator.agent);
        let missed = match catch_up::missed_events(state, client, format, &self.ids, task_state, lease).await
        {
            // An agent never repeats a notification, so the status goes on, unless it calls a cut artifact complete.
            Err(refusal) if state.pushed.is_some() && !is_untrue => {
                self.left_out = Some(format!("artifacts could not be fetched: {refusal}"));
                Vec::new()
            }
            missed => missed?,
        };
        for json in missed {
            let mut reply = catch_up::parse(&self.client, &self.translator.agent, &json)?;
            if self.read_text(&mut reply).await? == Verdict::Relay {
                self.scan(&mut reply, Some(lease)).await?;
            }
        }
        Ok(())
    }

    fn pushed(&mut self) -> Option<&mut PushedArtifacts> {
        self.path.state()?.pushed.as_mut()
    }

    /// Notes that a notification was refused. If it paused or ended the task, its receiver must not go on waiting.
    pub(super) fn refuse_notification(&mut self) -> Result<(), Refusal> {
        self.pushed().into_iter().for_each(PushedArtifacts::refuse);
        let Some(task) =
            self.ids.task().filter(|_| self.index.phase().is_some_and(|it| it != Phase::Running))
        else {
            return Ok(());
        };
        let cause = "The gateway withheld the result of this task.";
        let json = self.translator.agent.failure_event(task, self.ids.context(), cause);
        self.validate_and_seal(&mut catch_up::parse(&self.client, &self.translator.agent, &json)?)
    }

    /// Checks an error of the agent's own.
    pub(super) async fn process_error(&mut self, mut error: A2aError) -> ReplyError {
        self.translator.error(&mut error);
        let is_gone = error.is_task_not_found()
            && matches!(self.translator.agent.method, Some(Method::Get | Method::Cancel))
            && self.replica.is_some_and(|replica| self.ids.is_held_by(replica));
        if let Some(task) = self.ids.task().filter(|_| is_gone) {
            self.client.store().forget(self.ids.owner_key, task).await;
        }
        let checked = async {
            CheckedError::new(error, &self.client, &self.ids, &mut self.text)?.scanned(self.scanners()).await
        };
        checked.await.map_or_else(ReplyError::Refused, ReplyError::Agent)
    }

    /// Lets the text checks release events of their own accord, and takes those through the rest.
    pub(super) async fn release(
        &mut self,
        release: impl FnOnce(&mut Runs, &ReplyFormat, &mut TextChecks) -> Result<Vec<Vec<u8>>, Refusal>,
    ) -> Result<(), Refusal> {
        let ReplyPath::Events(state) = &mut self.path else { return Ok(()) };
        let released = release(&mut state.runs, &self.translator.agent, &mut self.text)?;
        Box::pin(self.pass_released(released)).await
    }

    /// Has the scanners judge text that waits for the rest of its sentence, and takes it through the remaining checks.
    pub(super) async fn release_sentences(&mut self, release: Release) -> Result<(), Refusal> {
        let Some(scan) = self.scanners() else { return Ok(()) };
        let scanned = Box::pin(scan.release(release)).await;
        self.pass_scanned().and(scanned)
    }

    async fn release_all(&mut self) -> Result<(), Refusal> {
        self.release(Runs::finish).await?;
        self.release_sentences(Sentences::finish).await
    }

    /// Gives `id` to the last event that has passed, if more than `before` have. On an earlier one, a
    /// client that resumed from it would miss the rest.
    pub(super) fn label_last(&mut self, before: usize, id: String) {
        let mut id = id.into_bytes();
        if let Some([.., last]) = self.output.get_mut(before..)
            && self.text.secrets.conceal(&mut id).is_ok()
        {
            last.event_id = String::from_utf8(id).ok();
        }
    }

    /// The guards that the replies began under.
    pub(super) fn guards(&self) -> &Guards {
        &self.text.guards
    }

    /// How many replies have passed and not been taken, and their size.
    pub(super) fn passed(&self) -> (usize, usize) {
        (self.output.len(), self.output_size)
    }

    /// Gives what has passed so far. The task is in its owner's list before its id is shown.
    pub(super) async fn flush(&mut self, record: &mut Record) -> Vec<Checked> {
        self.ids.persist_move(self.client.sealer(), self.client.store()).await;
        self.index.write(&self.client, &self.ids).await;
        let sends = self.translator.agent.method.is_some_and(Method::sends);
        if let Some(change) = self.change.take_if(|_| sends && self.index.has_seen_a_reply()) {
            Box::pin(change.accept_with_send(&self.client, &self.ids, self.index.may_go_on(&self.ids))).await;
        }
        let cleaner = std::mem::replace(&mut self.text.cleaner, Cleaner::new(self.client.agent.unicode));
        record.stripped_out += cleaner.counts();
        record.note(std::mem::take(&mut self.notes));
        record.note_finds(&std::mem::take(&mut self.text.guards.counts));
        self.translator.audit(record);
        std::mem::take(&mut self.scanning.report).audit(record);
        record.detail = self.left_out.take().or(record.detail.take());
        if !matches!(self.path, ReplyPath::Listed { .. }) {
            let [task, context] =
                [&self.ids.mapped.task, &self.ids.mapped.context].map(|id| Some(&*id.as_ref()?.public));
            record.note_ids(task, context);
            record.task_state = match self.index.status() {
                Some((TaskState::Failed, _)) => Some("failed"),
                Some((TaskState::Rejected, _)) => Some("rejected"),
                _ => None,
            };
        }
        self.output_size = 0;
        std::mem::take(&mut self.output)
    }

    /// Ends the call as `end` says. It gives the rest of what has passed, and how the call really ended.
    pub(in crate::pipeline) async fn finish(
        &mut self,
        mut end: Result<(), ReplyError>,
        record: &mut Record,
    ) -> (Vec<Checked>, Result<(), ReplyError>) {
        // After a refusal, what is held may be the start of the very thing that was refused.
        let is_agents_silence = |reason| matches!(reason, Reason::AgentUnreachable | Reason::AgentTimeout);
        if !matches!(&end, Err(ReplyError::Refused(refusal)) if !is_agents_silence(refusal.reason))
            && let Err(refusal) = self.release_all().await
        {
            end = Err(refusal.into());
        }
        let output = self.flush(record).await;
        if let Some(change) = self.change.take() {
            let outcome = match &end {
                Ok(()) => AgentOutcome::Accepted,
                Err(ReplyError::Agent(_)) => AgentOutcome::Rejected,
                Err(ReplyError::Refused(_)) => AgentOutcome::Failed { maybe_sent: true },
            };
            let concluded = Box::pin(change.conclude(&self.client, &self.ids, outcome)).await;
            end = end.and(concluded.map_err(ReplyError::from));
        }
        (output, end)
    }
}

fn validation<'a>(client: &'a AgentClient, text: &'a mut TextChecks, notes: &'a mut Notes) -> Validation<'a> {
    Validation {
        contracts: &client.agent.contracts,
        limits: client.limits().content(),
        cleaner: &mut text.cleaner,
        notes,
    }
}
