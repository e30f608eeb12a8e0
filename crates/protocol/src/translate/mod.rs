//! Rewrites a checked request or reply for the other version or another binding.
//!
//! The output is written afresh from the fields that the decoder read, so a member that means nothing in
//! one dialect cannot come to mean something in the other. Where the versions differ, this follows the
//! compatibility layer of the official Python SDK.

mod error;
mod objects;
mod part;
mod reply;
mod request;
mod walk;
mod webhooks;
mod writer;

pub use request::{ask_for_history, history_length, is_untagged, waits};

use self::writer::{Direction, LeftOut, Writer};
use crate::call::STAND_IN_ID;
use crate::{
    A2aError, Binding, Call, Dialect, ItemKind, JsonLimits, Method, Outgoing, Refusal, Reply, ReplyFormat,
    Version,
};

/// The translation of one call and its answers, between any two dialects of 0.3 and 1.0.
#[derive(Clone, Debug)]
pub struct Translation {
    caller: ReplyFormat,
    agent: Dialect,
    /// The caller asked for no history, which 0.3 has no way to say.
    without_history: bool,
    in_both_shapes: bool,
    left_out: LeftOut,
}

impl Translation {
    /// For a call that is answered in the format `caller`, and goes to the agent in the dialect `agent`.
    pub fn new(caller: ReplyFormat, agent: Dialect) -> Self {
        Self { caller, agent, without_history: false, in_both_shapes: false, left_out: LeftOut::default() }
    }

    /// For a notification that came in the dialect `from`, to a webhook that was `registered` in a version.
    pub fn of_notification(from: Dialect, registered: Version) -> Self {
        let mut receiver = ReplyFormat::bare_task(Dialect::new(registered, Binding::JsonRpc));
        receiver.method = Some(Method::Stream);
        Self::new(receiver, from)
    }

    /// The format in which the caller is answered.
    pub fn caller(&self) -> &ReplyFormat {
        &self.caller
    }

    /// The format in which the agent answers.
    pub fn agent_format(&self) -> ReplyFormat {
        let mut format = ReplyFormat::new(self.agent);
        format.method = self.caller.method;
        // Only a JSON-RPC caller has an id, and even its may be null.
        format.id = if self.caller.id == "null" { STAND_IN_ID.into() } else { self.caller.id.clone() };
        format
    }

    /// Writes the request for the agent. `tenant` replaces whatever tenant the caller wrote.
    pub fn request(&mut self, call: &mut Call<'_>, tenant: Option<&str>) -> Result<Outgoing, Refusal> {
        self.without_history = call.dialect().version == Version::V1_0 && history_length(call) == Some(0);
        request::translate(call, &self.agent_format(), tenant, &mut self.left_out)
    }

    /// Writes a task, a direct message or an event as the answer to the caller's method.
    pub fn reply(&mut self, reply: &Reply<'_>) -> Result<Vec<u8>, Refusal> {
        self.item(reply, self.layers())
    }

    /// Writes a task as a list holds it.
    pub fn listed(&mut self, reply: &Reply<'_>) -> Result<Vec<u8>, Refusal> {
        self.item(reply, Layers::default())
    }

    /// Writes a task that has stopped as the events that would have led to it: the task at work, each
    /// artifact, and the status. Some clients read a stream's results only from updates.
    pub fn unfold(&mut self, task: &Reply<'_>) -> Result<Vec<Vec<u8>>, Refusal> {
        let (layers, with_history) = (self.layers(), !self.without_history);
        let mut write = |kind, members: &dyn Fn(&mut Writer<'_>) -> Result<(), Refusal>| {
            self.write(task, kind, layers, Vec::new(), members)
        };
        let mut events = vec![write(ItemKind::Task, &|writer| reply::start(writer, task, with_history))?];
        // The document, unlike the item's list, lacks the artifacts that a check has removed.
        let list = writer::present(&task.doc, task.item.node, "artifacts");
        for artifact in list.into_iter().flat_map(|list| task.doc.children(list)) {
            events.push(write(ItemKind::ArtifactUpdate, &|writer| reply::artifact(writer, task, artifact))?);
        }
        events.push(write(ItemKind::StatusUpdate, &|writer| reply::end(writer, task))?);
        Ok(events)
    }

    /// Adds to each 0.3 JSON-RPC reply a copy of itself, wrapped as in 1.0, for a caller that [`is_untagged`].
    pub fn answer_in_both_shapes(&mut self) {
        self.in_both_shapes = true;
    }

    /// Rewrites the agent's answer to creating, getting or listing the webhooks of `task`.
    pub fn webhooks(&mut self, json: &[u8], task: &str, limits: JsonLimits) -> Result<Vec<u8>, Refusal> {
        let (from, to) = (self.agent_format(), self.caller.dialect);
        let result = webhooks::answer(json, task, &from, to, limits, &mut self.left_out);
        result.map(|result| self.caller.result(result)).map_err(Refusal::of_reply)
    }

    /// Gives an agent's error the codes and details that it has in the caller's dialect. The agent's own
    /// words may be all that tells which error it is, so this comes before they are withheld.
    pub fn error(&mut self, error: &mut A2aError) {
        if self.agent != self.caller.dialect {
            error::translate(error, self.agent.binding, &self.caller, &mut self.left_out);
        }
    }

    /// Names what has had no place in the other dialect since the last call, such as `part.mediaType`.
    pub fn take_left_out(&mut self) -> Vec<String> {
        self.left_out.take()
    }

    fn item(&mut self, reply: &Reply<'_>, layers: Layers) -> Result<Vec<u8>, Refusal> {
        let with_history = !self.without_history;
        let out = writer::buffer(&reply.doc);
        self.write(reply, reply.item.kind, layers, out, |writer| reply::item(writer, reply, with_history))
    }

    /// Writes an item of this `kind` from what `source` holds. `members` writes its inside.
    fn write(
        &mut self,
        source: &Reply<'_>,
        kind: ItemKind,
        layers: Layers,
        mut out: Vec<u8>,
        members: impl FnOnce(&mut Writer<'_>) -> Result<(), Refusal>,
    ) -> Result<Vec<u8>, Refusal> {
        let dialects = (self.agent, self.caller.dialect);
        let mut writer = Writer::new(&source.doc, dialects, Direction::Reply, &mut out, &mut self.left_out)?;
        // An unknown member could have the name of the copy.
        writer.keeps_unknown &= !layers.copy;
        if layers.envelope {
            writer.open_envelope(&self.caller.id);
            writer.key("result");
        }
        if layers.wrapper {
            writer.raw("{");
            writer.key(kind.wrapper_key());
        }
        let start = writer.out.len();
        writer.raw("{");
        members(&mut writer).map_err(Refusal::of_reply)?;
        if layers.copy {
            let item = start..writer.out.len();
            writer.key(kind.wrapper_key());
            writer.out.extend_from_within(item);
        }
        let open = [true, layers.copy, layers.wrapper, layers.envelope];
        open.into_iter().filter(|open| *open).for_each(|_| writer.raw("}"));
        Ok(out)
    }

    fn layers(&self) -> Layers {
        let is_choice = !matches!(self.caller.method, Some(Method::Get | Method::Cancel));
        let is_proto = self.caller.dialect.flavor().is_proto();
        Layers {
            envelope: self.caller.has_envelope(),
            wrapper: is_choice && is_proto,
            copy: is_choice && !is_proto && self.in_both_shapes,
        }
    }
}

/// What goes with an item.
#[derive(Clone, Copy, Default)]
struct Layers {
    /// JSON-RPC's response.
    envelope: bool,
    /// ProtoJSON's object that says which kind of item it holds.
    wrapper: bool,
    /// A copy of the item inside itself, under the wrapper's name.
    copy: bool,
}
