//! Events that the gateway writes in the agent's name, to finish a task's artifacts before it pauses or ends.

use gate_content::text::Runs;
use gate_protocol::{Answer, Method, Phase, Reason, Refusal, Reply, ReplyFormat, TaskState, Version};

use super::pushed::PushedArtifacts;
use super::stream_state::StreamState;
use crate::net::budget::Lease;
use crate::pipeline::agent_client::AgentClient;
use crate::pipeline::ids::{Ids, Reach};

/// With more tasks than this, asking the agent about one is cheaper than searching their list.
const MAX_LOOKED_AT: usize = 100;

/// An empty last chunk for each artifact whose JSON text is still held.
pub(super) fn closing_events(
    state: &StreamState,
    format: &ReplyFormat,
    ids: &Ids,
    task_state: TaskState,
) -> Vec<Vec<u8>> {
    let Some(task) = ids.task() else { return Vec::new() };
    state
        .assemblies
        .due(task_state)
        .iter()
        .map(|key| format.closing_event(task, ids.context(), key))
        .collect()
}

/// The artifacts that did not reach the caller whole, fetched from the agent: those that began before
/// the stream joined, and those of which a webhook may have missed a chunk.
pub(super) async fn missed_events(
    state: &mut StreamState,
    client: &AgentClient,
    format: &ReplyFormat,
    ids: &Ids,
    task_state: TaskState,
    lease: &mut Lease,
) -> Result<Vec<Vec<u8>>, Refusal> {
    let withheld = state.assemblies.needs_snapshot(&client.agent.contracts, task_state);
    let may_have_a_gap = state.pushed.as_ref().is_some_and(PushedArtifacts::may_have_a_gap);
    let is_unguarded = state.runs.has_missed_text();
    let Some(task) = ids.task().filter(|_| withheld || may_have_a_gap || is_unguarded) else {
        return Ok(Vec::new());
    };
    let unusable = |cause| {
        Reason::ReplyContract
            .because(format!("the task's earlier artifacts cannot be checked: {cause}"))
            .by("artifacts")
    };
    let alike = client.card.dialects().filter(|dialect| dialect.shares_json_with(format.dialect));
    let dialect = alike.min_by_key(|dialect| *dialect != format.dialect);
    let dialect = dialect.ok_or_else(|| unusable("the agent serves no such version"))?;
    let json = client.fetch_task(dialect, task, ids.placement(), lease).await?;
    let json = json.ok_or_else(|| unusable("the agent no longer has the task"))?;
    let snapshot = parse(client, &ReplyFormat::bare_task(dialect), &json)?;
    if snapshot.task().as_deref() != Some(task) {
        return Err(unusable("the agent answered with another task"));
    }
    if state.pushed.as_ref().is_some_and(|pushed| pushed.is_ahead_of(&snapshot)) {
        return Err(unusable("the agent has not saved all that it has pushed"));
    }
    state.assemblies.caught_up();
    state.runs.catch_up(snapshot.state().unwrap_or(task_state));
    let has_gap = state.pushed.as_mut().is_some_and(|pushed| pushed.compare(&snapshot));
    let is_missed = |key: &str| has_gap || is_unguarded || (withheld && !state.assemblies.has_followed(key));
    let missed = snapshot.item.artifacts.iter().filter(|artifact| is_missed(&artifact.key(&snapshot.doc)));
    Ok(missed
        .map(|artifact| format.artifact_event(task, ids.context(), &snapshot.doc.to_bytes(artifact.node)))
        .collect())
}

/// Where the runs of a guarded stream begin, if its call names a task. It must be asked before the call is sent.
///
/// A message to a paused task starts a new run of status messages. One to a running task joins a run, as a subscription does.
pub(in crate::pipeline) async fn first_runs(
    client: &AgentClient,
    format: &ReplyFormat,
    ids: &Ids,
    lease: &mut Lease,
) -> Runs {
    let Some(task) = ids.task().filter(|_| format.method.is_some_and(Method::sends)) else {
        return Runs::joined_late(true);
    };
    // In 0.1 even the first message names its task.
    if format.dialect.version == Version::V0_1 && is_unheard_of(client, ids, task).await {
        return Runs::default();
    }
    let json = match client.fetch_task(format.dialect, task, ids.placement(), lease).await {
        Ok(Some(json)) => json,
        Ok(None) => return Runs::default(),
        Err(_) => return Runs::joined_late(true),
    };
    match parse(client, &ReplyFormat::bare_task(format.dialect), &json) {
        Ok(task) if task.phase() != Some(Phase::Running) && task.item.artifacts.is_empty() => Runs::default(),
        Ok(task) => Runs::joined_late(task.phase() == Some(Phase::Running)),
        Err(_) => Runs::joined_late(true),
    }
}

/// Whether the index shows that the caller has no such `task`.
async fn is_unheard_of(client: &AgentClient, ids: &Ids, task: &str) -> bool {
    let page = client.store().list(&[ids.owner_key], None, None, MAX_LOOKED_AT).await;
    ids.reach == Reach::Own
        && page.is_ok_and(|page| page.next.is_none() && page.entries.iter().all(|entry| entry.task != task))
}

/// Reads JSON that must be a task or an event, and not an error.
pub(super) fn parse<'j>(
    client: &AgentClient,
    format: &ReplyFormat,
    json: &'j [u8],
) -> Result<Reply<'j>, Refusal> {
    match Answer::parse(format, json, client.limits().json())? {
        Answer::Result(envelope) => envelope.into_reply(),
        Answer::Error(_) => Err(Reason::InvalidReply.because("an error stands in place of a task")),
    }
}
