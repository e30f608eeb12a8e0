//! The last step of both pipelines: writes what has passed the checks in its receiver's dialect.

use bytes::Bytes;
use gate_protocol::json::NodeId;
use gate_protocol::{
    A2aError, Call, Dialect, ItemKind, JsonLimits, Method, Outgoing, Phase, Refusal, Reply, ReplyFormat,
    Translation, Version, translate,
};
use smallvec::{SmallVec, smallvec};

use crate::telemetry::Record;

/// Each update repeats the ids, so a task with very many small artifacts would grow a hundredfold.
const MAX_UNFOLDED_ARTIFACTS: usize = 1000;

/// The two formats of one call. Checks read in the agent's, and responses are written in the caller's.
pub(super) struct Translator {
    pub(super) agent: ReplyFormat,
    /// Absent while the caller is answered just as the agent answers, which then costs nothing.
    translation: Option<Box<Translation>>,
    unfolds: Unfolds,
    /// The stream has shown its task, and some clients fail on a second one.
    has_shown_task: bool,
}

/// Which tasks a stream turns into updates, since some clients read nothing else.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Unfolds {
    None,
    /// A stream that continues a paused task may open with that pause, which is no news.
    Ended,
    EndedOrPaused,
}

impl Translator {
    fn new(agent: ReplyFormat, translation: Option<Box<Translation>>, unfolds: Unfolds) -> Self {
        Self { agent, translation, unfolds, has_shown_task: false }
    }

    /// For a call that is answered in `caller`, and goes to the agent in `agent`. `translates` is the agent's setting.
    pub(super) fn of_call(call: &Call<'_>, caller: ReplyFormat, agent: Dialect, translates: bool) -> Self {
        let unfolds = match call.task() {
            _ if !translates || call.method() != Method::Stream => Unfolds::None,
            Some(_) => Unfolds::Ended,
            None => Unfolds::EndedOrPaused,
        };
        let is_untagged = translates && translate::is_untagged(call);
        if caller.dialect == agent && !is_untagged {
            return Self::new(caller, None, unfolds);
        }
        let mut translation = Box::new(Translation::new(caller, agent));
        if is_untagged {
            translation.answer_in_both_shapes();
        }
        Self::new(translation.agent_format(), Some(translation), unfolds)
    }

    /// For a notification that came in `agent`, and is delivered in `version`.
    pub(super) fn of_notification(agent: ReplyFormat, version: Version) -> Self {
        let translation = (agent.dialect.version != version)
            .then(|| Box::new(Translation::of_notification(agent.dialect, version)));
        Self::new(agent, translation, Unfolds::None)
    }

    /// For a task that the gateway fetches in `agent`, as one of this call's list.
    pub(super) fn of_listed(&self, agent: ReplyFormat) -> Self {
        Self::new(agent, self.translation.clone(), Unfolds::None)
    }

    /// For a task that the gateway fetches in `agent`, as the answer to this call.
    pub(super) fn of_polled(&self, agent: ReplyFormat) -> Self {
        let translation = self.translation.clone().unwrap_or_else(|| self.within_dialect());
        Self::new(agent, Some(translation), Unfolds::None)
    }

    fn within_dialect(&self) -> Box<Translation> {
        Box::new(Translation::new(self.agent.clone(), self.agent.dialect))
    }

    pub(super) fn caller(&self) -> &ReplyFormat {
        self.translation.as_ref().map_or(&self.agent, |translation| translation.caller())
    }

    /// The request for the agent. `source` is what `call` was parsed from.
    pub(super) fn request(
        &mut self,
        call: &mut Call<'_>,
        source: &Bytes,
        tenant: Option<&str>,
    ) -> Result<Outgoing, Refusal> {
        match &mut self.translation {
            Some(translation) if call.dialect() != self.agent.dialect => translation.request(call, tenant),
            _ => Ok(call.encode(tenant)?.sharing(source)),
        }
    }

    /// The answer or the events that stand for a task, a message or an update.
    pub(super) fn reply(&mut self, reply: &Reply<'_>) -> Result<SmallVec<[Vec<u8>; 1]>, Refusal> {
        if self.unfolds != Unfolds::None && self.takes_turn_to_unfold(reply) {
            let mut translation = self.translation.take().unwrap_or_else(|| self.within_dialect());
            let events = translation.unfold(reply);
            self.translation = Some(translation);
            return Ok(events?.into_iter().skip(self.has_shown_task.into()).collect());
        }
        self.has_shown_task |= reply.item.kind == ItemKind::Task;
        Ok(smallvec![match &mut self.translation {
            Some(translation) => translation.reply(reply)?,
            None => reply.doc.to_bytes(NodeId::ROOT),
        }])
    }

    /// Whether `reply` is to be unfolded. Once a stream has carried any of the result, a task would only repeat it.
    fn takes_turn_to_unfold(&mut self, reply: &Reply<'_>) -> bool {
        let is_due = match (reply.item.kind, reply.phase()) {
            (_, Some(Phase::Running)) => return false,
            (ItemKind::Task, Some(Phase::Interrupted)) if self.unfolds == Unfolds::Ended => return false,
            (kind, _) => kind == ItemKind::Task && reply.item.artifacts.len() <= MAX_UNFOLDED_ARTIFACTS,
        };
        self.unfolds = Unfolds::None;
        is_due
    }

    /// One task of a list.
    pub(super) fn listed(&mut self, task: &Reply<'_>) -> Result<Vec<u8>, Refusal> {
        self.translation.as_mut().map_or_else(|| Ok(task.item_json()), |translation| translation.listed(task))
    }

    /// The answer about the webhooks of the caller's `task`.
    pub(super) fn webhooks(
        &mut self,
        json: Vec<u8>,
        task: &str,
        limits: JsonLimits,
    ) -> Result<Vec<u8>, Refusal> {
        match &mut self.translation {
            Some(translation) => translation.webhooks(&json, task, limits),
            None => Ok(json),
        }
    }

    pub(super) fn error(&mut self, error: &mut A2aError) {
        self.translation.iter_mut().for_each(|translation| translation.error(error));
    }

    /// Records what has had no place in the other dialect.
    pub(super) fn audit(&mut self, record: &mut Record) {
        self.translation
            .iter_mut()
            .for_each(|translation| record.note_untranslated(translation.take_left_out()));
    }
}
