//! `ListTasks`: our own index says which tasks are the caller's, and the agent says how each is now.

use std::pin::pin;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures_util::{StreamExt, stream};
use gate_identity::ReplicaTag;
use gate_protocol::{ListQuery, Phase, Reason, Refusal, ReplyFormat, TaskPage, TaskState};
use gate_state::{Cursor, Entry, Key};
use tokio::time::{Instant, timeout_at};

use super::checks::{Checked, Replies};
use super::error::ReplyError;
use super::error::fails_a_list;
use super::index::TaskIndex;
use super::path::ReplyPath;
use crate::agents::response::AgentResponse;
use crate::gateway::store::unavailable;
use crate::net::budget::Lease;
use crate::pipeline::agent_client::AgentClient;
use crate::pipeline::ids::Ids;
use crate::pipeline::translator::Translator;
use crate::telemetry::Record;

/// Tasks that are asked of the agent at once.
const CONCURRENT_FETCHES: usize = 8;

/// One call reads at most this many rows of the index, and asks the agent for at most this many
/// tasks. Past either it returns a short page with a token.
const MAX_ROWS: usize = 10_000;
const MAX_FETCHES: usize = 400;
const ROWS_AT_ONCE: usize = 1000;

/// One page of the caller's own tasks, or of those in the agent's `context`.
pub(in crate::pipeline) async fn page(
    client: &AgentClient,
    translator: &Translator,
    context: Option<&str>,
    query: &ListQuery,
    lease: &mut Lease,
    record: &mut Record,
) -> Result<Checked, Refusal> {
    let owners: Vec<Key> =
        client.caller.owners(&client.agent).map(|owner| client.sealer().owner_key(owner)).collect();
    let mut cursor = query.page_token.as_deref().map(|token| open_token(client, token)).transpose()?;
    let deadline = Instant::now() + client.limits().request_timeout;
    let list = List { client, translator, query, deadline };
    let (mut found, mut rows, mut fetches, mut total) = (Found::default(), 0, 0, None);
    let filtered = query.state.is_some() || query.after.is_some();
    loop {
        let wanted = query.page_size - found.tasks.len();
        let rows_wanted = if filtered { ROWS_AT_ONCE } else { wanted };
        let page = client.store().list(&owners, context, cursor, rows_wanted).await.map_err(unavailable)?;
        let candidates: Vec<&Entry> =
            page.entries.iter().filter(|entry| may_match(entry, query)).take(wanted).collect();
        let stopped_at =
            list.fetch(&candidates, cursor.unwrap_or(Cursor::END), &mut found, lease, record).await?;
        let unfinished =
            stopped_at.or(candidates.last().filter(|_| candidates.len() == wanted).map(|entry| entry.cursor));
        let more_here =
            |at: &Cursor| page.entries.iter().any(|entry| entry.cursor < *at && may_match(entry, query));
        cursor = unfinished.filter(more_here).or(page.next);
        (rows, fetches) = (rows + page.entries.len().max(1), fetches + candidates.len());
        total.get_or_insert(page.total);
        let is_full = stopped_at.is_some() || found.tasks.len() == query.page_size;
        if cursor.is_none()
            || is_full
            || rows >= MAX_ROWS
            || fetches >= MAX_FETCHES
            || Instant::now() >= deadline
        {
            break;
        }
    }
    // An empty page would say that the caller has no tasks, unless it leads on to another replica's.
    let leads_on = found.passed_over && cursor.is_some();
    if let Some(refusal) = found.failure.filter(|_| !found.answered && !leads_on) {
        return Err(refusal);
    }
    found.tasks.sort_by_key(|(time, _)| std::cmp::Reverse(*time));
    let page = TaskPage {
        tasks: Vec::new(),
        next_page_token: cursor.map(|cursor| seal_token(client, cursor)).transpose()?.unwrap_or_default(),
        page_size: query.page_size,
        total_size: total.unwrap_or_default().saturating_sub(found.forgotten),
    };
    Ok(Checked::page(translator.caller(), page, found.tasks.into_iter().map(|(_, task)| task)))
}

/// One call for a list.
struct List<'a> {
    client: &'a AgentClient,
    translator: &'a Translator,
    query: &'a ListQuery,
    deadline: Instant,
}

/// What its fetches have come to so far.
#[derive(Default)]
struct Found {
    tasks: Vec<(SystemTime, Checked)>,
    bytes: usize,
    forgotten: u64,
    /// The agent has said what became of at least one task.
    answered: bool,
    /// The last fetch that told nothing of its task.
    failure: Option<Refusal>,
    /// The replicas that have timed out in this call.
    silent: Vec<ReplicaTag>,
    /// A replica was not asked, since others are up and it is not.
    passed_over: bool,
}

/// What one fetch came to.
enum Fetched {
    Task(SystemTime, Checked),
    /// The task no longer meets the list's filters.
    Unwanted,
    /// Its replica no longer has it, so it has left the index.
    Forgotten,
    /// The agent has it, but it may not be shown.
    Withheld(Refusal),
    Failed(Refusal),
}

impl List<'_> {
    /// Fetches and checks `entries`, which follow `from`, in order. If the page fills by size or
    /// time runs out, gives the place after which the next page starts.
    async fn fetch(
        &self,
        entries: &[&Entry],
        mut from: Cursor,
        found: &mut Found,
        lease: &mut Lease,
        record: &mut Record,
    ) -> Result<Option<Cursor>, Refusal> {
        'afresh: loop {
            let mut asks = Vec::new();
            for (entry, ids) in entries
                .iter()
                .filter(|entry| entry.cursor < from)
                .filter_map(|entry| Some((*entry, self.open(entry)?)))
            {
                let replica = self.choose(&ids, found);
                asks.push(self.ask(entry, ids, replica));
            }
            let mut responses = pin!(stream::iter(asks).buffered(CONCURRENT_FETCHES));
            loop {
                let next = async {
                    let (entry, ids, replica, response) = responses.next().await?;
                    Some((entry, replica, self.check(entry, ids, response, lease, record).await))
                };
                let (entry, replica, fetched) = match timeout_at(self.deadline, next).await {
                    Ok(Some(next)) => next,
                    Ok(None) => return Ok(None),
                    Err(_late) => return Ok(Some(from)),
                };
                let timed_out =
                    matches!(&fetched, Fetched::Failed(refusal) if refusal.reason == Reason::AgentTimeout);
                found.add(fetched, record)?;
                lease.resize(found.bytes)?;
                from = entry.cursor;
                if found.bytes >= self.client.limits().message_size {
                    return Ok(Some(from));
                }
                if timed_out {
                    // What is under way may be waiting for the same replica.
                    found.silent.extend(replica);
                    continue 'afresh;
                }
            }
        }
    }

    /// The index only says where to look. As for any call, the seal grants the access.
    fn open(&self, entry: &Entry) -> Option<Ids> {
        Ids::open_indexed(self.client.sealer(), &self.client.caller, &entry.shown)
            .filter(|ids| ids.task() == Some(&entry.task))
    }

    /// The replica to ask. One that is ejected or has timed out is not waited for while another is up.
    fn choose(&self, ids: &Ids, found: &mut Found) -> Result<ReplicaTag, Refusal> {
        let (upstream, binding) = (&self.client.upstream, self.translator.agent.dialect.binding);
        let replica = upstream.pick(ids.placement(), binding)?;
        if (!replica.is_up(binding) || found.silent.contains(&replica.tag()))
            && upstream.is_up_without(&found.silent, binding)
        {
            found.passed_over = true;
            return Err(Reason::AgentUnreachable.because("the task's replica does not answer"));
        }
        Ok(replica.tag())
    }

    async fn ask<'e>(
        &self,
        entry: &'e Entry,
        ids: Ids,
        replica: Result<ReplicaTag, Refusal>,
    ) -> (&'e Entry, Ids, Option<ReplicaTag>, Result<(ReplyFormat, Box<AgentResponse>), Refusal>) {
        let dialect = self.translator.agent.dialect;
        let history = self
            .client
            .history_length
            .map_or(self.query.history_length, |_| self.client.whole_history(dialect));
        let response = match &replica {
            Ok(_) => {
                self.client
                    .ask_for_task(dialect, &entry.task, history, ids.placement(), self.patience())
                    .await
            }
            Err(refusal) => Err(refusal.clone()),
        };
        (entry, ids, replica.ok(), response)
    }

    async fn check(
        &self,
        entry: &Entry,
        ids: Ids,
        response: Result<(ReplyFormat, Box<AgentResponse>), Refusal>,
        lease: &mut Lease,
        record: &mut Record,
    ) -> Fetched {
        let (format, mut response) = match response {
            Ok(answered) => answered,
            Err(refusal) => return Fetched::Failed(refusal),
        };
        let is_held = ids.is_held_by(response.replica);
        // A 0.3 agent reads a length of zero as no limit.
        let with_history = self.query.history_length != Some(0);
        let path = ReplyPath::Listed { with_artifacts: self.query.include_artifacts, with_history };
        let mut replies = Replies::new(
            self.client.clone(),
            self.translator.of_listed(format),
            ids,
            TaskIndex::default(),
            path,
            response.origin(),
            None,
        );
        let end = replies.process_whole(&mut response, self.patience(), lease).await;
        let (mut output, end) = replies.finish(end, record).await;
        match (end, replies.index.status(), output.pop()) {
            (Ok(()), Some((state, time)), Some(task)) => {
                let time = time.unwrap_or(entry.status_time);
                if matches(Some(state), time, self.query) {
                    Fetched::Task(time, task)
                } else {
                    Fetched::Unwanted
                }
            }
            (Ok(()), ..) => Fetched::Unwanted,
            (Err(ReplyError::Refused(refusal)), Some(_), _) => Fetched::Withheld(refusal),
            (Err(ReplyError::Refused(refusal)), None, _) => Fetched::Failed(refusal),
            (Err(ReplyError::Agent(checked)), ..) => match checked.error() {
                error if error.is_task_not_found() && is_held => Fetched::Forgotten,
                error if error.is_task_not_found() => Fetched::Withheld(
                    Reason::TaskNotFound.because("its replica is not among the agent's now"),
                ),
                error => Fetched::Failed(
                    Reason::AgentUnreachable.because(format!("the agent answered error {}", error.code)),
                ),
            },
        }
    }

    /// The wait for one task's headers, and then for its body. Both fit within the list's deadline, so
    /// every page gets past its first task.
    fn patience(&self) -> Duration {
        self.client.limits().request_timeout / 3
    }
}

impl Found {
    /// One task never fails a list. It is left out, and the audit record says why.
    fn add(&mut self, fetched: Fetched, record: &mut Record) -> Result<(), Refusal> {
        self.answered |= !matches!(fetched, Fetched::Failed(_));
        if let Fetched::Withheld(refusal) | Fetched::Failed(refusal) = &fetched {
            if fails_a_list(refusal) {
                return Err(refusal.clone());
            }
            record.detail = Some(format!("a task was left out: {refusal}"));
        }
        match fetched {
            Fetched::Task(time, task) => {
                self.bytes += task.json().len();
                self.tasks.push((time, task));
            }
            Fetched::Forgotten => self.forgotten += 1,
            Fetched::Failed(refusal) => self.failure = Some(refusal),
            Fetched::Unwanted | Fetched::Withheld(_) => {}
        }
        Ok(())
    }
}

/// Only a task that has ended is sure to be as the index last saw it.
fn may_match(entry: &Entry, query: &ListQuery) -> bool {
    let state = TaskState::from_number(entry.state);
    state.is_none_or(|state| state.phase() != Phase::Ended) || matches(state, entry.status_time, query)
}

fn matches(state: Option<TaskState>, time: SystemTime, query: &ListQuery) -> bool {
    query.state.is_none_or(|wanted| state == Some(wanted)) && query.after.is_none_or(|after| time >= after)
}

fn token_purpose(client: &AgentClient) -> Vec<u8> {
    [b"page", &client.sealer().owner_key(client.caller.principal().as_str()).0[..]].concat()
}

fn seal_token(client: &AgentClient, cursor: Cursor) -> Result<String, Refusal> {
    let sealed = client.snapshot.secrets.encrypt(&token_purpose(client), &cursor.0);
    sealed
        .map(|bytes| BASE64_URL_SAFE_NO_PAD.encode(bytes))
        .map_err(|error| Reason::Unavailable.because(error.to_string()))
}

fn open_token(client: &AgentClient, token: &str) -> Result<Cursor, Refusal> {
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(token).ok();
    let cursor = bytes
        .and_then(|bytes| client.snapshot.secrets.decrypt(&token_purpose(client), &bytes)?.try_into().ok());
    cursor
        .map(Cursor)
        .ok_or_else(|| Reason::InvalidParams.because("`pageToken` is not one that this caller was given"))
}
