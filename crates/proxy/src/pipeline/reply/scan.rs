//! Has outside scanners judge replies, after the checks on text and before the contracts.

use gate_content::Verdict;
use gate_content::guard::Direction;
use gate_content::scan::{Copier, Piece, Sentences};
use gate_content::text::TextChecks;
use gate_protocol::json::NodeId;
use gate_protocol::{A2aError, Refusal, Reply, ReplyFormat};
use gate_sanitize::{Cleaner, Profile};
use tokio::time::Instant;

use super::catch_up;
use super::path::ReplyPath;
use crate::net::budget::Lease;
use crate::pipeline::agent_client::AgentClient;
use crate::scanners::{Panel, Report};

/// Chooses what [`Sentences`] gives up.
pub(super) type Release = fn(&mut Sentences, &ReplyFormat, &mut Cleaner) -> Result<Vec<Piece>, Refusal>;

/// What scanning adds to one call.
#[derive(Default)]
pub(super) struct Scanning {
    pub(super) report: Report,
    /// Since when text has waited for the rest of its sentence.
    pub(super) waiting_since: Option<Instant>,
    /// Text has been judged since a stream last looked.
    pub(super) has_judged: bool,
    /// Events that have passed, to relay before the one in hand.
    pub(super) released: Vec<Vec<u8>>,
}

/// One step of scanning.
pub(super) struct Scan<'a> {
    client: &'a AgentClient,
    format: &'a ReplyFormat,
    text: &'a mut TextChecks,
    scanning: &'a mut Scanning,
    /// A reload can take the scanners away from a stream that still holds text for them.
    panel: Option<Panel>,
    /// Where a stream or webhook keeps its sentences.
    state: Option<&'a mut Option<Box<Sentences>>>,
}

impl<'a> Scan<'a> {
    /// `None` if there is nothing to do: no scanner reads these replies, and none has before.
    pub(super) fn new(
        client: &'a AgentClient,
        format: &'a ReplyFormat,
        text: &'a mut TextChecks,
        scanning: &'a mut Scanning,
        path: &'a mut ReplyPath,
    ) -> Option<Self> {
        let (panel, state) = (client.scanners(Direction::Reply), path.state().map(|it| &mut it.sentences));
        let is_needed = panel.is_some() || state.as_ref().is_some_and(|sentences| sentences.is_some());
        is_needed.then_some(Self { client, format, text, scanning, panel, state })
    }

    /// Judges an answer, or the pieces that an event completes. [`Verdict::Withhold`] means that the event waits.
    pub(super) async fn reply(
        mut self,
        reply: &mut Reply<'_>,
        lease: Option<&mut Lease>,
    ) -> Result<Verdict, Refusal> {
        let Some(state) = self.state.take() else {
            return self.judge(Piece::default(), Some(reply), lease).await.map(|_| Verdict::Relay);
        };
        let reads_copies = !self.panel.as_ref().is_some_and(Panel::is_enforced);
        if let Some(mut old) = state.take_if(|it| it.reads_copies != reads_copies || self.panel.is_none()) {
            self.release_from(&mut old, Sentences::finish).await?;
        }
        if self.panel.is_none() {
            return Ok(Verdict::Relay);
        }
        let (sentences, mut due) = (state.get_or_insert_default(), Vec::new());
        sentences.reads_copies = reads_copies;
        if reads_copies {
            let json = reply.doc.to_bytes(NodeId::ROOT);
            // Observing changes nothing, so not even its own faults count.
            let _ = self.observe(sentences, &json).await;
            return Ok(Verdict::Relay);
        }
        let own = sentences
            .read(reply, self.format, &mut self.text.cleaner, &mut due)
            .map_err(Refusal::of_reply)?;
        self.scanning.waiting_since.take_if(|_| own.is_some() || !due.is_empty());
        self.pass(sentences, due).await?;
        let Some(own) = own else { return Ok(Verdict::Withhold) };
        let earlier = self.judge(own, Some(reply), lease).await?;
        self.scanning.released.extend(earlier);
        Ok(Verdict::Relay)
    }

    /// Judges the words of an agent's error.
    pub(super) async fn error(self, error: &mut A2aError) -> Result<(), Refusal> {
        let (Some(panel), mut copier) = (self.panel, Copier::default()) else { return Ok(()) };
        copier.read_error(error);
        panel.judge(&mut copier.excerpt, None, &mut self.scanning.report).await?;
        if panel.is_enforced() { copier.write_error(error, &mut self.text.cleaner) } else { Ok(()) }
    }

    /// Judges held text as it stands.
    pub(super) async fn release(mut self, release: Release) -> Result<(), Refusal> {
        let Some(Some(sentences)) = self.state.take() else { return Ok(()) };
        self.release_from(sentences, release).await
    }

    async fn release_from(&mut self, sentences: &mut Sentences, release: Release) -> Result<(), Refusal> {
        let mut lenient = Cleaner::new(Profile::Strip);
        let cleaner = if sentences.reads_copies { &mut lenient } else { &mut self.text.cleaner };
        let due = release(sentences, self.format, cleaner).map_err(Refusal::of_reply)?;
        self.pass(sentences, due).await
    }

    async fn observe(&mut self, sentences: &mut Sentences, json: &[u8]) -> Result<(), Refusal> {
        let (mut copy, mut due) = (catch_up::parse(self.client, self.format, json)?, Vec::new());
        let own = sentences.read(&mut copy, self.format, &mut Cleaner::new(Profile::Strip), &mut due)?;
        self.pass(sentences, due).await?;
        let Some(own) = own else { return Ok(()) };
        self.judge(own, Some(&mut copy), None).await.map(drop)
    }

    async fn pass(&mut self, sentences: &Sentences, due: Vec<Piece>) -> Result<(), Refusal> {
        let (since, waits) =
            (&mut self.scanning.waiting_since, sentences.is_waiting() && !sentences.reads_copies);
        *since = waits.then(|| since.unwrap_or_else(Instant::now));
        for piece in due {
            let events = self.judge(piece, None, None).await?;
            self.scanning.released.extend(events.into_iter().filter(|_| !sentences.reads_copies));
        }
        Ok(())
    }

    /// Judges a piece's events together with the `last` one, and gives them as they may pass.
    async fn judge(
        &mut self,
        piece: Piece,
        mut last: Option<&mut Reply<'_>>,
        lease: Option<&mut Lease>,
    ) -> Result<Vec<Vec<u8>>, Refusal> {
        let events =
            piece.events.iter().map(|json| catch_up::parse(self.client, self.format, json.as_bytes()));
        let (mut events, mut copier) = (events.collect::<Result<Vec<_>, _>>()?, Copier::after(piece.before));
        events.iter_mut().try_for_each(|event| copier.read_reply(event))?;
        last.iter_mut().try_for_each(|last| copier.read_reply(last))?;
        if let Some(panel) = self.panel.as_ref().filter(|_| !copier.excerpt.is_blank()) {
            self.scanning.has_judged = true;
            match copier.excerpt.conceal(&self.text.secrets) {
                Ok(()) => panel.judge(&mut copier.excerpt, lease, &mut self.scanning.report).await?,
                Err(refusal) if panel.is_enforced() => return Err(refusal),
                Err(_) => {}
            }
        }
        for (number, event) in events.iter_mut().enumerate() {
            copier.write_reply(number, event, &mut self.text.cleaner)?;
        }
        last.into_iter()
            .try_for_each(|last| copier.write_reply(events.len(), last, &mut self.text.cleaner))?;
        Ok(events.iter().map(|event| event.doc.to_bytes(NodeId::ROOT)).collect())
    }
}
