//! Removes hidden characters from text, keeps the gateway's own secrets out of it, and shows it to the guards.
//!
//! All three read *runs*: the pieces of text that a receiver will join. These are the text parts of a
//! message or artifact, an artifact's appended chunks, the messages of consecutive `working` updates, and
//! consecutive agent messages in a history. The first two are readers in `run.rs`. Guards read what those
//! have decided.

mod artifacts;
mod echo;
mod format_1;
mod guarded;
mod messages;
mod run;
mod runs;
mod secrets;
mod statuses;

use gate_protocol::json::{Document, clean};
use gate_protocol::{Call, Parts, Refusal, Reply, TaskState};
use gate_sanitize::{Cleaner, Flow, Profile};

pub use runs::Runs;
pub use secrets::{
    DELEGATION_PREFIX, MIN_SECRET_LENGTH, OwnSecrets, RELAY_PREFIX, RELAY_RANDOM_LENGTH, mask_relay_secrets,
};

pub(crate) use artifacts::{Address, as_part, stored_size};
pub(crate) use run::write_texts;

use crate::guard::{Direction, Guards, Watch, guard_fields, guard_parts};
use messages::read_messages;
use run::Run;

/// Removes hidden characters from every string, key and text file of a request.
pub fn clean_call(call: &mut Call<'_>, cleaner: &mut Cleaner) -> Result<(), Refusal> {
    if let Some((doc, message)) = call.message() {
        let mut checks = TextChecks {
            cleaner: cleaner.clone(),
            ..TextChecks::new(cleaner.profile(), OwnSecrets::default())
        };
        let read = checks.read_parts(doc, &message.parts, Flow::End);
        *cleaner = checks.cleaner;
        read?;
        message.parts.clean_files(doc, cleaner)?;
    }
    clean(call.document(), cleaner).map(drop)
}

/// All that reads the text of one call's replies.
#[derive(Debug)]
pub struct TextChecks {
    /// Removes hidden characters, and counts them.
    pub cleaner: Cleaner,
    /// What the agent must not repeat.
    pub secrets: OwnSecrets,
    /// What the policy keeps from the caller.
    pub guards: Guards,
    /// The run of messages that the next snapshot's first message continues.
    unseen: Option<Box<Watch>>,
}

impl TextChecks {
    /// Checks that have found nothing yet.
    pub fn new(profile: Profile, secrets: OwnSecrets) -> Self {
        Self {
            cleaner: Cleaner::new(profile),
            secrets,
            guards: Guards::new([], Direction::Reply),
            unseen: None,
        }
    }

    /// The same checks, with `guards`.
    #[must_use]
    pub fn with_guards(self, guards: Guards) -> Self {
        Self { guards, ..self }
    }

    /// Leaves only the last `length` messages in the history of the reply that is checked next. The guards read the others first.
    pub fn cut_history(&mut self, reply: &mut Reply<'_>, length: Option<usize>) {
        let (history, length) = (reply.item.history(), length.unwrap_or(usize::MAX));
        let unseen = history.get(..history.len().saturating_sub(length)).unwrap_or_default();
        self.unseen = (!unseen.is_empty())
            .then(|| Box::new(guarded::read_unseen(&reply.doc, unseen, &mut self.guards)));
        unseen.iter().for_each(|message| reply.doc.remove(message.node));
        if unseen.len() == history.len() && self.unseen.is_some() {
            reply.hide_history()
        } else {
            reply.forget_removed_history()
        }
    }

    /// Checks a reply that no other continues. Its bytes must still pass [`OwnSecrets::conceal`].
    pub fn whole(&mut self, reply: &mut Reply<'_>) -> Result<(), Refusal> {
        self.read_whole(reply).map_err(Refusal::of_reply)
    }

    fn read_whole(&mut self, reply: &mut Reply<'_>) -> Result<(), Refusal> {
        let flow = reply.state().map_or(Flow::End, flow_after);
        for artifact in &reply.item.artifacts {
            self.read_parts(&mut reply.doc, &artifact.parts, without_waiting(flow))?;
        }
        read_messages(reply, without_waiting(flow), self)?;
        self.check_rest(reply)?;
        if self.guards.is_empty() {
            return Ok(());
        }
        for artifact in &reply.item.artifacts {
            guard_parts(&mut reply.doc, &artifact.parts, flow, &mut self.guards)?;
        }
        self.guard_messages(reply, flow).map(drop)
    }

    /// Has the guards, if there are any, read a snapshot's messages once they are clean. Gives the run that they end in.
    fn guard_messages(&mut self, reply: &mut Reply<'_>, flow: Flow) -> Result<Option<Watch>, Refusal> {
        if self.guards.is_empty() {
            return Ok(None);
        }
        let watch = self.unseen.take().map(|watch| *watch).unwrap_or_default();
        guarded::guard_messages(reply, watch, flow, &mut self.guards).map(Some)
    }

    /// Reads text parts that are a run by themselves.
    fn read_parts(&mut self, doc: &mut Document<'_>, parts: &Parts, flow: Flow) -> Result<(), Refusal> {
        if !is_one_string(parts, flow) {
            let mut run = Run::default();
            let decided = run.gather(doc, parts).and_then(|texts| run.read(&texts, flow, self))?;
            write_texts(doc, parts, decided.iter().flat_map(|pieces| pieces.iter()));
        }
        Ok(())
    }

    /// Cleans the inline files, and each string and key that was not read in a run. The guards then read all but the text parts.
    fn check_rest(&mut self, reply: &mut Reply<'_>) -> Result<(), Refusal> {
        let (doc, item) = (&mut reply.doc, &reply.item);
        let messages = item.messages().map(|message| &message.parts);
        for parts in item.artifacts.iter().map(|artifact| &artifact.parts).chain(messages) {
            parts.clean_files(doc, &mut self.cleaner)?;
        }
        clean(doc, &mut self.cleaner)?;
        if self.guards.is_empty() { Ok(()) } else { guard_fields(reply, &mut self.guards) }
    }
}

/// Whether the parts are a whole run of no more than one string, which the checks on every string cover.
fn is_one_string(parts: &Parts, flow: Flow) -> bool {
    parts.texts().nth(usize::from(flow == Flow::End)).is_none()
}

/// What follows the text of a task in this state.
fn flow_after(state: TaskState) -> Flow {
    match state {
        TaskState::Unknown | TaskState::Submitted | TaskState::Working => Flow::More,
        // The text may have been cut off anywhere.
        TaskState::Failed | TaskState::Canceled => Flow::Pause,
        TaskState::Completed | TaskState::Rejected | TaskState::InputRequired | TaskState::AuthRequired => {
            Flow::End
        }
    }
}

fn without_waiting(flow: Flow) -> Flow {
    if flow == Flow::More { Flow::Pause } else { flow }
}
