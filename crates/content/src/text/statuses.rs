//! The messages of a stream's status updates. An update waits whole until its text is decided.

use std::collections::VecDeque;
use std::iter;

use gate_protocol::json::{JsonLimits, NodeId};
use gate_protocol::{Answer, Reason, Refusal, Reply, ReplyFormat};
use gate_sanitize::Flow;
use serde::{Deserialize, Serialize};

use super::TextChecks;
use super::messages::MessageRun;
use super::run::write_texts;
use crate::Verdict;

/// Once the updates that wait take this many bytes, the next one decides them as they stand.
const MAX_WAITING: usize = 256 << 10;

/// The run of status messages, and the updates that wait for it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Statuses {
    run: MessageRun,
    waiting: VecDeque<WaitingUpdate>,
    waiting_size: usize,
    /// An update was refused, so the text that follows may be the rest of a secret.
    #[serde(default)]
    is_broken: bool,
}

/// An update that has been cleaned but for its text.
#[derive(Debug, Serialize, Deserialize)]
struct WaitingUpdate {
    json: Box<str>,
    /// How many of its texts were taken out: all or none.
    texts: usize,
}

impl Statuses {
    /// Continues the run that a snapshot ended in.
    pub(super) fn after(run: MessageRun) -> Self {
        Self { run, ..Self::default() }
    }

    /// What is left of a run after a refusal. It takes no more text until its task pauses or ends.
    pub(super) fn broken() -> Box<Self> {
        Box::new(Self { is_broken: true, ..Self::default() })
    }

    /// Reads and cleans a status update. It waits behind earlier ones even if it has no text, to keep their order.
    pub(super) fn read(
        &mut self,
        reply: &mut Reply<'_>,
        mut flow: Flow,
        format: &ReplyFormat,
        checks: &mut TextChecks,
        released: &mut Vec<Vec<u8>>,
    ) -> Result<Verdict, Refusal> {
        if self.is_broken
            && flow == Flow::More
            && reply.item.messages().any(|it| it.parts.texts().next().is_some())
        {
            return Err(Reason::InvalidReply.because("a status message continues text that was refused"));
        }
        if flow == Flow::More && self.waiting_size > MAX_WAITING {
            flow = Flow::Pause;
        }
        let mut texts = 0;
        match reply.item.messages().next() {
            Some(message) if self.run.read(&mut reply.doc, &message.parts, flow, checks)? => {}
            Some(message) => texts = message.parts.texts().count(),
            None => self.run.settle(flow, checks)?,
        }
        self.release_decided(format, released)?;
        let decided = if self.waiting.is_empty() { self.run.take(texts) } else { None };
        if let Some(decided) = decided {
            write_status(reply, decided);
            return checks.clean_rest(reply).map(|()| Verdict::Relay);
        }
        drop(decided);
        write_status(reply, iter::repeat_n("", texts));
        checks.clean_rest(reply)?;
        let json = reply.doc.to_json(NodeId::ROOT).into_boxed_str();
        self.waiting_size += json.len();
        self.waiting.push_back(WaitingUpdate { json, texts });
        Ok(Verdict::Withhold)
    }

    /// Decides the updates that wait as they stand.
    pub(super) fn release(
        &mut self,
        format: &ReplyFormat,
        checks: &mut TextChecks,
        released: &mut Vec<Vec<u8>>,
    ) -> Result<(), Refusal> {
        self.run.settle(Flow::Pause, checks)?;
        self.release_decided(format, released)
    }

    pub(super) fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub(super) fn size(&self) -> usize {
        let waiting = self.waiting.capacity() * size_of::<WaitingUpdate>() + self.waiting_size;
        size_of::<Self>() + self.run.heap_size() + waiting
    }

    fn release_decided(&mut self, format: &ReplyFormat, released: &mut Vec<Vec<u8>>) -> Result<(), Refusal> {
        while let Some(texts) = self.waiting.front().and_then(|first| self.run.take(first.texts))
            && let Some(WaitingUpdate { json, .. }) = self.waiting.pop_front()
        {
            self.waiting_size -= json.len();
            // It met the policy's limits when it came.
            let limits = JsonLimits::unbounded();
            let Answer::Result(envelope) = Answer::parse(format, json.as_bytes(), limits)? else {
                return Err(Reason::InvalidReply.because("the agent changed the format of its events"));
            };
            let mut reply = envelope.into_reply()?;
            write_status(&mut reply, texts);
            released.push(reply.doc.to_bytes(NodeId::ROOT));
        }
        Ok(())
    }
}

fn write_status(reply: &mut Reply<'_>, texts: impl Iterator<Item = impl AsRef<str>>) {
    if let Some(message) = reply.item.messages().next() {
        write_texts(&mut reply.doc, &message.parts, texts);
    }
}
