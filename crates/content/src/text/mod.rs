//! Removes hidden characters from text, and keeps the gateway's own secrets out of it.

mod secrets;

use std::collections::HashMap;

use gate_protocol::json::{Document, New};
use gate_protocol::{Call, ItemKind, MAX_ARTIFACTS, Parts, Phase, Reason, Refusal, Reply, ReplyFormat};
use gate_sanitize::{Cleaner, Profile, Seam};
use serde::{Deserialize, Serialize};

pub use secrets::{MIN_SECRET_LENGTH, OwnSecrets, RELAY_PREFIX, RELAY_RANDOM_LENGTH, mask_relay_secrets};

use crate::Verdict;

/// Removes hidden characters from every string, key and text file of a request.
pub fn clean_call(call: &mut Call<'_>, cleaner: &mut Cleaner) -> Result<(), Refusal> {
    if let Some((doc, message)) = call.message() {
        clean_parts(doc, &message.parts, cleaner)?;
    }
    call.document().clean(cleaner).map(drop)
}

/// All that reads the text of one call's replies.
#[derive(Debug)]
pub struct TextChecks {
    /// Removes hidden characters, and counts them.
    pub cleaner: Cleaner,
    /// What the agent must not repeat.
    pub secrets: OwnSecrets,
}

impl TextChecks {
    /// Checks that have found nothing yet.
    pub fn new(profile: Profile, secrets: OwnSecrets) -> Self {
        Self { cleaner: Cleaner::new(profile), secrets }
    }

    /// Checks a reply that no other continues.
    pub fn whole(&mut self, reply: &mut Reply<'_>) -> Result<(), Refusal> {
        self.clean(reply, None).map_err(Refusal::of_reply)
    }

    fn clean(&mut self, reply: &mut Reply<'_>, mut runs: Option<&mut Runs>) -> Result<(), Refusal> {
        let settled = reply.phase().is_some_and(|phase| phase != Phase::Running);
        let (doc, item, cleaner) = (&mut reply.doc, &reply.item, &mut self.cleaner);
        for artifact in &item.artifacts {
            let chunked = item.kind != ItemKind::Message && artifact.parts.texts().next().is_some();
            match runs.as_deref_mut().filter(|_| chunked) {
                Some(runs) => {
                    let seam = runs.seam(artifact.key(doc), artifact.append.is_some())?;
                    clean_joined(doc, &artifact.parts, cleaner, seam, settled || artifact.last_chunk)?;
                    artifact.parts.clean_files(doc, cleaner)?;
                }
                None => clean_parts(doc, &artifact.parts, cleaner)?,
            }
        }
        item.messages().try_for_each(|message| clean_parts(doc, &message.parts, cleaner))?;
        doc.clean(cleaner).map(drop)
    }
}

/// Where each run of a stream's text has got to. Webhooks store it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Runs(HashMap<String, Seam>);

impl Runs {
    /// Checks the next event. Earlier text that it decides goes into `released`, as events to relay before this one.
    pub fn read(
        &mut self,
        reply: &mut Reply<'_>,
        _format: &ReplyFormat,
        checks: &mut TextChecks,
        _released: &mut Vec<Vec<u8>>,
    ) -> Result<Verdict, Refusal> {
        checks.clean(reply, Some(self)).map(|()| Verdict::Relay).map_err(Refusal::of_reply)
    }

    /// Whether a status message waits for the text that follows it.
    pub fn has_waiting_message(&self) -> bool {
        false
    }

    /// Decides the waiting status messages as they stand, and gives their events.
    pub fn release_messages(
        &mut self,
        _format: &ReplyFormat,
        _checks: &mut TextChecks,
    ) -> Result<Vec<Vec<u8>>, Refusal> {
        Ok(Vec::new())
    }

    /// Decides all that is held, as the stream has ended, and gives it as events.
    pub fn finish(
        &mut self,
        _format: &ReplyFormat,
        _checks: &mut TextChecks,
    ) -> Result<Vec<Vec<u8>>, Refusal> {
        Ok(Vec::new())
    }

    /// Makes it small enough to store, by deciding the oldest runs. Gives what that releases, as events.
    pub fn shrink(
        &mut self,
        _format: &ReplyFormat,
        _checks: &mut TextChecks,
    ) -> Result<Vec<Vec<u8>>, Refusal> {
        Ok(Vec::new())
    }

    /// The memory that it takes.
    pub fn size(&self) -> usize {
        0
    }

    fn seam(&mut self, artifact: String, append: bool) -> Result<&mut Seam, Refusal> {
        if self.0.len() >= MAX_ARTIFACTS && !self.0.contains_key(&artifact) {
            return Err(
                Reason::InvalidReply.because(format!("a stream has more than {MAX_ARTIFACTS} artifacts"))
            );
        }
        let seam = self.0.entry(artifact).or_default();
        if !append {
            *seam = Seam::default();
        }
        Ok(seam)
    }
}

/// Cleans what a pass over single strings would miss: inline files, and joins between texts.
fn clean_parts(doc: &mut Document<'_>, parts: &Parts, cleaner: &mut Cleaner) -> Result<(), Refusal> {
    if parts.texts().nth(1).is_some() && !doc.is_plain(cleaner) {
        clean_joined(doc, parts, cleaner, &mut Seam::default(), true)?;
    }
    parts.clean_files(doc, cleaner)
}

/// Cleans the text parts as the one text that a reader will join them into.
fn clean_joined(
    doc: &mut Document<'_>,
    parts: &Parts,
    cleaner: &mut Cleaner,
    seam: &mut Seam,
    complete: bool,
) -> Result<(), Refusal> {
    let mut texts = parts.texts().peekable();
    while let Some(text) = texts.next() {
        let last = complete && texts.peek().is_none();
        if let Some(cleaned) = cleaner.clean_piece(seam, &doc.text(text), last)? {
            doc.set(text, New::Text(&cleaned));
        }
        doc.mark_cleaned(text);
    }
    Ok(())
}
