//! Judges a reply or event, and leaves out what its caller may not see.

use gate_protocol::json::{Document, Kind, New, NodeId};
use gate_protocol::{Artifact, ItemKind, Part, Parts, Reason, Refusal, Reply, TaskState};
use serde_json::Value;
use smallvec::SmallVec;

use super::assembly::{Assembly, is_due};
use super::{ArtifactContracts, ArtifactEntry, Contract, Exposure, PartFilter};
use super::{Assemblies, Validation};
use crate::Verdict;

impl Validation<'_> {
    /// Validates a reply whose text has been checked. A stream or webhook passes what its `earlier` events left.
    pub fn reply(
        &mut self,
        reply: &mut Reply<'_>,
        earlier: Option<&mut Assemblies>,
    ) -> Result<Verdict, Refusal> {
        if self.contracts.artifacts.is_none() && self.contracts.drop_parts.is_empty() {
            return Ok(Verdict::Relay);
        }
        let judged = match (reply.item.kind, earlier) {
            (ItemKind::Message, _) => self.direct_message(reply),
            (ItemKind::Task, earlier) => self.snapshot(reply, earlier),
            (ItemKind::StatusUpdate, Some(earlier)) => {
                self.check_required(reply, |entry| !earlier.has_delivered(entry))
            }
            (ItemKind::ArtifactUpdate, Some(earlier)) => self.chunk(reply, earlier),
            (ItemKind::StatusUpdate | ItemKind::ArtifactUpdate, None) => {
                Err("an update came outside a stream".into())
            }
        };
        judged.map_err(|cause| Reason::ReplyContract.because(cause))
    }

    /// Leaves out what the caller may not see. This comes before the text is checked, or text that is
    /// left out could be the context that keeps a hidden character in the rest.
    pub fn hide(&mut self, reply: &mut Reply<'_>, exposure: Exposure) {
        // The caller cannot go on without knowing why the task stopped.
        let explains = matches!(
            reply.state(),
            Some(
                TaskState::InputRequired | TaskState::AuthRequired | TaskState::Failed | TaskState::Rejected
            )
        );
        if !exposure.progress && !explains {
            reply.hide_status_message();
        }
        if !exposure.history {
            reply.hide_history();
        }
        if let Some(message) = reply.item.status.as_mut().and_then(|status| status.message.as_mut())
            && self.drop_parts(&mut reply.doc, &mut message.parts, |filter| !explains || filter.everywhere)
        {
            reply.hide_status_message();
        }
        for message in reply.item.history_mut() {
            if self.drop_parts(&mut reply.doc, &mut message.parts, |_| true) {
                reply.doc.remove(message.node);
            }
        }
        for artifact in &mut reply.item.artifacts {
            self.drop_parts(&mut reply.doc, &mut artifact.parts, |_| true);
        }
        if !exposure.metadata {
            reply.hide_metadata(!explains);
        }
    }

    /// Removes the framework's own parts, and says whether those were all that there was.
    fn drop_parts(
        &mut self,
        doc: &mut Document<'_>,
        parts: &mut Parts,
        applies: impl Fn(&PartFilter) -> bool,
    ) -> bool {
        let (filters, before) = (&self.contracts.drop_parts, parts.as_slice().len());
        if filters.is_empty() {
            return false;
        }
        parts.remove_if(doc, |doc, part| {
            filters.iter().any(|filter| applies(filter) && filter.picks(doc, part))
        });
        self.note_dropped(before - parts.as_slice().len());
        parts.were_all_removed()
    }

    fn note_dropped(&mut self, parts: usize) {
        self.notes.dropped_parts =
            self.notes.dropped_parts.saturating_add(parts.try_into().unwrap_or(u32::MAX));
    }

    fn direct_message(&mut self, reply: &mut Reply<'_>) -> Result<Verdict, String> {
        for message in &mut reply.item.artifacts {
            if !self.artifact(&mut reply.doc, message, &mut Assembly::default(), true)? {
                return Ok(Verdict::Withhold);
            }
        }
        Ok(Verdict::Relay)
    }

    fn snapshot(
        &mut self,
        reply: &mut Reply<'_>,
        mut earlier: Option<&mut Assemblies>,
    ) -> Result<Verdict, String> {
        let due = reply.state().is_some_and(is_due);
        let mut delivered: SmallVec<[Option<String>; 2]> = SmallVec::new();
        if let Some(earlier) = &mut earlier {
            earlier.caught_up();
        }
        for artifact in &mut reply.item.artifacts {
            let mut name = artifact.name.map(|name| reply.doc.text(name).into_owned());
            // A client may append to an earlier artifact of this id, so the first name stays bound.
            let known = earlier
                .as_mut()
                .filter(|_| artifact.id.is_some())
                .and_then(|earlier| earlier.take(&artifact.key(&reply.doc)));
            if let Some(known) = known.filter(Assembly::binds_name) {
                self.check_name(&known, name.as_deref())?;
                name = known.name;
            }
            let mut assembly = Assembly { name, ..Assembly::default() };
            if !self.artifact(&mut reply.doc, artifact, &mut assembly, due)? {
                reply.doc.remove(artifact.node);
                assembly.unstarted = true;
            }
            match &mut earlier {
                Some(earlier) => {
                    delivered.extend(assembly.delivered.then(|| assembly.name.clone()));
                    earlier.keep(artifact.key(&reply.doc), assembly)?;
                }
                None => delivered.extend(assembly.delivered.then_some(assembly.name)),
            }
        }
        self.check_required(reply, |entry| !delivered.iter().any(|name| entry.matches(name.as_deref())))
    }

    fn check_required(
        &mut self,
        reply: &Reply<'_>,
        lacks: impl Fn(&ArtifactEntry) -> bool,
    ) -> Result<Verdict, String> {
        if reply.state() == Some(TaskState::Completed) && !reply.item.artifacts_hidden {
            for entry in self.contracts.required().filter(|entry| lacks(entry)) {
                let name = entry.name.as_ref().map_or_else(|| "*".to_owned(), ToString::to_string);
                self.breach(
                    entry.contract.observe,
                    format!("the task completed without the artifact `{name}`"),
                )?;
            }
        }
        Ok(Verdict::Relay)
    }

    fn chunk(&mut self, reply: &mut Reply<'_>, earlier: &mut Assemblies) -> Result<Verdict, String> {
        let (doc, Some(chunk)) = (&mut reply.doc, reply.item.artifacts.first_mut()) else {
            return Ok(Verdict::Withhold);
        };
        let (key, name) = (chunk.key(doc), chunk.name.map(|name| doc.text(name).into_owned()));
        let handoff = self.contracts.artifacts.as_ref();
        // Without an id, as 0.1 allows, each chunk that does not append is an artifact of its own.
        let known = earlier
            .take(&key)
            .filter(|known| chunk.append.is_some() || (chunk.id.is_some() && known.binds_name()));
        if let Some(known) = known.as_ref().filter(|known| known.binds_name()) {
            self.check_name(known, name.as_deref())?;
        }
        let enforced = handoff.filter(|handoff| !handoff.is_observed());
        let mut assembly = match (known, chunk.append) {
            (Some(known), Some(_)) => known,
            (Some(known), None) => Assembly { name: known.name, unstarted: true, ..Assembly::default() },
            (None, Some(_)) => Assembly {
                name,
                missed: enforced.is_some() && earlier.may_miss_starts(),
                ..Assembly::default()
            },
            (None, None) => {
                // It may replace an artifact whose name, now forgotten, decides its contract.
                let by_name = enforced.is_some_and(|it| it.entries.iter().any(|entry| entry.name.is_some()));
                let missed = by_name && name.is_none() && earlier.has_forgotten();
                Assembly { name, missed, unstarted: true, ..Assembly::default() }
            }
        };
        assembly.after_gap = chunk.append.is_some() && earlier.is_of_webhook();
        let relay = !assembly.missed && self.artifact(doc, chunk, &mut assembly, chunk.last_chunk)?;
        if earlier.is_of_webhook() {
            assembly.give_up_text();
        }
        let relay = relay && !assembly.missed;
        if relay && std::mem::take(&mut assembly.unstarted) {
            // To the caller, this is where the artifact begins.
            chunk.append.into_iter().for_each(|append| doc.remove(append));
            if let (None, Some(name)) = (chunk.name, &assembly.name) {
                doc.put(chunk.node, "name", New::Text(name));
            }
        }
        earlier.keep(key, assembly)?;
        Ok(if relay { Verdict::Relay } else { Verdict::Withhold })
    }

    fn check_name(&mut self, known: &Assembly, name: Option<&str>) -> Result<(), String> {
        match &self.contracts.artifacts {
            Some(handoff) if name.is_some() && name != known.name.as_deref() => {
                self.breach(handoff.is_observed(), "an artifact is renamed".into())
            }
            _ => Ok(()),
        }
    }

    /// Judges an artifact or a chunk of one, and says whether it is to be relayed.
    fn artifact(
        &mut self,
        doc: &mut Document<'_>,
        artifact: &mut Artifact,
        assembly: &mut Assembly,
        due: bool,
    ) -> Result<bool, String> {
        let was_empty = artifact.parts.as_slice().is_empty() && !artifact.parts.were_all_removed();
        if artifact.parts.were_all_removed() && assembly.text.is_empty() {
            return Ok(false);
        }
        let Some(handoff) = &self.contracts.artifacts else { return Ok(true) };
        let matching = handoff.entries.iter().filter(|entry| entry.matches(assembly.name.as_deref()));
        let contracts: SmallVec<[&Contract; 2]> = matching.map(|entry| &entry.contract).collect();
        if contracts.is_empty() {
            if handoff.drop_unmatched && !handoff.is_observed() {
                self.note_dropped(artifact.parts.as_slice().len());
                return Ok(false);
            }
            self.breach(handoff.is_observed(), "an artifact matches no entry of `artifacts`".into())?;
        }
        let has_parts = self.parts(doc, artifact.node, &mut artifact.parts, &contracts, assembly, due)?;
        assembly.delivered |= has_parts;
        assembly.required =
            handoff.entries.iter().any(|entry| entry.required && entry.matches(assembly.name.as_deref()));
        Ok(has_parts || (was_empty && assembly.text.is_empty() && !assembly.unstarted))
    }
}

impl ArtifactContracts {
    /// Whether every entry only records its breaches.
    fn is_observed(&self) -> bool {
        !self.entries.is_empty() && self.entries.iter().all(|entry| entry.contract.observe)
    }
}

impl PartFilter {
    fn picks(&self, doc: &Document<'_>, part: &Part) -> bool {
        let has = |metadata: NodeId, key: &str, wanted: &Value| {
            doc.member(metadata, key).is_some_and(|found| match (doc.kind(found), wanted) {
                (Kind::Text, Value::String(wanted)) => doc.text(found) == *wanted,
                _ => serde_json::from_slice(&doc.to_bytes(found))
                    .is_ok_and(|found| jsonschema::json::cmp::equal(&found, wanted)),
            })
        };
        part.metadata
            .is_some_and(|metadata| self.metadata.iter().all(|(key, wanted)| has(metadata, key, wanted)))
    }
}
