//! `ListTasks`: our own index says which tasks are the caller's, and the agent says how each is now.

use std::pin::pin;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures_util::{StreamExt, stream};
use gate_identity::ReplicaTag;
use gate_protocol::{Answer, ListQuery, Phase, Reason, Refusal, Reply, ReplyFormat, TaskPage, TaskState};
use gate_state::{Cursor, Entry, Key, Slot};
use tokio::time::{Instant, timeout_at};

use crate::agents::response::{AgentResponse, Whole};
use crate::gateway::store::unavailable;
use crate::net::budget::Lease;
use crate::pipeline::agent_client::AgentClient;
use crate::pipeline::ids::Ids;
use crate::pipeline::inspect::Inspector;
use crate::telemetry::Record;

/// Tasks that are asked of the agent at once.
const AT_ONCE: usize = 8;
/// One call reads at most this many rows of the index, and asks the agent for at most this many
/// tasks. Past either it returns a short page with a token.
const MAX_ROWS: usize = 10_000;
const MAX_FETCHES: usize = 400;
const ROWS_AT_ONCE: usize = 1000;

/// One page of the caller's own tasks.
pub(super) async fn from_index(
    list: &Inspector,
    query: &ListQuery,
    record: &mut Record,
    lease: &mut Lease,
) -> Result<TaskPage, Refusal> {
    let (access, store) = (&list.access, &list.access.snapshot.store);
    let owners: Vec<Key> =
        access.caller.owners(&access.agent).map(|owner| access.sealer().owner_key(owner)).collect();
    let context = list.ids.shown.context.as_ref().map(|context| context.agent.as_str());
    let mut cursor = query.page_token.as_deref().map(|token| open_token(access, token)).transpose()?;
    let mut found = Found::new(list, query);
    let (mut rows, mut fetches, mut total) = (0, 0, None);
    let filtered = query.state.is_some() || query.after.is_some();
    loop {
        let wanted = query.page_size - found.tasks.len();
        let page = store
            .list(&owners, context, cursor, if filtered { ROWS_AT_ONCE } else { wanted })
            .await
            .map_err(unavailable)?;
        let candidates: Vec<&Entry> =
            page.entries.iter().filter(|entry| may_match(entry, query)).take(wanted).collect();
        let stopped_at = found.fetch(&candidates, cursor.unwrap_or(Cursor::END), record, lease).await?;
        let unfinished =
            stopped_at.or(candidates.last().filter(|_| candidates.len() == wanted).map(|entry| entry.cursor));
        let more_here =
            |at: &Cursor| page.entries.iter().any(|entry| entry.cursor < *at && may_match(entry, query));
        cursor = unfinished.filter(more_here).or(page.next);
        (rows, fetches) = (rows + page.entries.len().max(1), fetches + candidates.len());
        total.get_or_insert(page.total);
        if cursor.is_none()
            || stopped_at.is_some()
            || found.tasks.len() == query.page_size
            || rows >= MAX_ROWS
            || fetches >= MAX_FETCHES
            || Instant::now() >= found.deadline
        {
            break;
        }
    }
    // An empty page would say that the caller has no tasks, unless it leads on to another replica's.
    let leads_on = found.passed_over && cursor.is_some();
    if let Some(refusal) = found.unreachable.filter(|_| !found.answered && !leads_on) {
        return Err(refusal);
    }
    found.tasks.sort_by_key(|(time, _)| std::cmp::Reverse(*time));
    Ok(TaskPage {
        tasks: found.tasks.into_iter().map(|(_, json)| json).collect(),
        next_page_token: cursor.map(|cursor| seal_token(access, cursor)).transpose()?.unwrap_or_default(),
        page_size: query.page_size,
        total_size: total.unwrap_or_default().saturating_sub(found.forgotten),
    })
}

/// The agent's own page, for `ownership: agent`, less any task that fails its checks.
pub(super) async fn from_agent(list: &Inspector, mut page: TaskPage, record: &mut Record) -> TaskPage {
    let form = ReplyFormat::bare_task(list.form.dialect);
    for json in std::mem::take(&mut page.tasks) {
        let ids = Ids::of_owner(list.access.sealer(), &list.ids.owner);
        let mut inspector = Inspector::new(list.access.clone(), form.clone(), ids, Slot::default());
        inspector.presented = list.presented.clone();
        let checked = match inspector.read(&form, &json) {
            // The agent has already left out artifacts that were not asked for.
            Ok(reply) => {
                let with_artifacts = !reply.item.artifacts.is_empty();
                inspector.listed(reply, with_artifacts).await
            }
            Err(refusal) => Err(refusal),
        };
        page.tasks.extend(report(checked, &mut inspector, record));
    }
    page
}

struct Found<'a> {
    list: &'a Inspector,
    query: &'a ListQuery,
    tasks: Vec<(SystemTime, Vec<u8>)>,
    bytes: usize,
    forgotten: u64,
    unreachable: Option<Refusal>,
    answered: bool,
    deadline: Instant,
    /// The replicas that have timed out in this call.
    silent: Vec<ReplicaTag>,
    /// A replica was not asked, since others are up and it is not.
    passed_over: bool,
}

impl<'a> Found<'a> {
    fn new(list: &'a Inspector, query: &'a ListQuery) -> Self {
        let deadline = Instant::now() + list.access.limits().request_timeout;
        let (tasks, bytes, forgotten, unreachable, answered, silent, passed_over) = Default::default();
        Self { list, query, tasks, bytes, forgotten, unreachable, answered, deadline, silent, passed_over }
    }

    /// Fetches and checks `entries`, which follow `from`, in order. If the page fills by size or
    /// time runs out, gives the place after which the next page starts.
    async fn fetch(
        &mut self,
        entries: &[&Entry],
        mut from: Cursor,
        record: &mut Record,
        lease: &mut Lease,
    ) -> Result<Option<Cursor>, Refusal> {
        let (list, query) = (self.list, self.query);
        'afresh: loop {
            let rest = entries.iter().filter(|entry| entry.cursor < from);
            let opened: Vec<_> = rest.filter_map(|entry| Some((*entry, open(list, entry)?))).collect();
            let mut asks = Vec::with_capacity(opened.len());
            for (entry, ids) in opened {
                let replica = self.choose(&ids);
                asks.push(ask(list, query, entry, ids, replica));
            }
            let mut arrivals = pin!(stream::iter(asks).buffered(AT_ONCE));
            loop {
                let (entry, ids, replica, arrival) = match timeout_at(self.deadline, arrivals.next()).await {
                    Ok(Some(next)) => next,
                    Ok(None) => return Ok(None),
                    Err(_late) => return Ok(Some(from)),
                };
                let mut inspector =
                    Inspector::new(list.access.clone(), list.form.clone(), ids, Slot::default());
                let checked = match arrival {
                    Ok((form, arrival)) => {
                        timeout_at(self.deadline, self.check(&mut inspector, entry, &form, arrival, lease))
                            .await
                    }
                    Err(refusal) => Ok(Err(refusal)),
                };
                let Ok(checked) = checked else { return Ok(Some(from)) };
                let timed_out = matches!(&checked, Err(refusal) if refusal.reason == Reason::AgentTimeout);
                self.take(checked, &mut inspector, record, lease)?;
                from = entry.cursor;
                if self.bytes >= list.access.limits().message_size {
                    return Ok(Some(from));
                }
                if timed_out {
                    // What is under way may be waiting for the same replica.
                    self.silent.extend(replica);
                    continue 'afresh;
                }
            }
        }
    }

    /// The replica to ask. One that is ejected or has timed out is not waited for while another is up.
    fn choose(&mut self, ids: &Ids) -> Result<ReplicaTag, Refusal> {
        let (upstream, binding) = (&self.list.access.upstream, self.list.form.dialect.binding);
        let replica = upstream.pick(ids.placement(), binding)?;
        if (!replica.is_up(binding) || self.silent.contains(&replica.tag()))
            && upstream.is_up_without(&self.silent, binding)
        {
            self.passed_over = true;
            return Err(Reason::AgentUnreachable.because("the task's replica does not answer"));
        }
        Ok(replica.tag())
    }

    /// Adds a task to the page, or notes why it is left out.
    fn take(
        &mut self,
        checked: Result<Option<(SystemTime, Vec<u8>)>, Refusal>,
        inspector: &mut Inspector,
        record: &mut Record,
        lease: &mut Lease,
    ) -> Result<(), Refusal> {
        match &checked {
            Err(refusal) if refusal.reason == Reason::Overloaded => return Err(refusal.clone()),
            Err(refusal) if matches!(refusal.reason, Reason::AgentUnreachable | Reason::AgentTimeout) => {
                self.unreachable = Some(refusal.clone());
            }
            _ => self.answered = true,
        }
        if let Some((time, json)) = report(checked, inspector, record).flatten() {
            self.bytes += json.len();
            self.tasks.push((time, json));
        }
        lease.release_all();
        lease.charge(self.bytes)
    }

    async fn check(
        &mut self,
        inspector: &mut Inspector,
        entry: &Entry,
        form: &ReplyFormat,
        mut arrival: AgentResponse,
        lease: &mut Lease,
    ) -> Result<Option<(SystemTime, Vec<u8>)>, Refusal> {
        let access = &self.list.access;
        inspector.presented = arrival.presented.clone();
        let (json, answer);
        match arrival.read(form, access.limits(), patience(access), lease).await? {
            Whole::Error(fault) => answer = Answer::Error(fault),
            Whole::Json(bytes) => {
                json = bytes;
                answer = Answer::parse(form, &json, access.limits().json())?;
            }
        }
        let reply = match answer {
            Answer::Result(envelope) => envelope.into_reply()?,
            Answer::Error(fault) if fault.is_task_not_found() => {
                if !inspector.ids.was_made_by(arrival.replica) {
                    return Err(Reason::TaskNotFound.because("its replica is not among the agent's now"));
                }
                access.snapshot.store.forget(entry.owner, &entry.task).await;
                self.forgotten += 1;
                return Ok(None);
            }
            Answer::Error(fault) => {
                return Err(Reason::InvalidReply.because(format!("the agent answered error {}", fault.code)));
            }
        };
        let (state, time) = (reply.state(), reply.status_time().unwrap_or(entry.status_time));
        let json = inspector.listed(reply, self.query.include_artifacts).await?;
        inspector.index().await?;
        Ok(matches(state, time, self.query).then_some((time, json)))
    }
}

async fn ask<'e>(
    list: &Inspector,
    query: &ListQuery,
    entry: &'e Entry,
    ids: Ids,
    replica: Result<ReplicaTag, Refusal>,
) -> (&'e Entry, Ids, Option<ReplicaTag>, Result<(ReplyFormat, AgentResponse), Refusal>) {
    let (access, dialect) = (&list.access, list.form.dialect);
    let arrival = match &replica {
        Ok(_) => {
            access
                .ask_for_task(dialect, &entry.task, query.history_length, ids.placement(), patience(access))
                .await
        }
        Err(refusal) => Err(refusal.clone()),
    };
    (entry, ids, replica.ok(), arrival)
}

/// The wait for one task's headers, and then for its body. Both fit within the list's deadline, so
/// every page gets past its first task.
fn patience(access: &AgentClient) -> Duration {
    access.limits().request_timeout / 3
}

/// The index only says where to look. As for any call, the seal grants the access.
fn open(list: &Inspector, entry: &Entry) -> Option<Ids> {
    let access = &list.access;
    let ids = Ids::open_ids(
        access.sealer(),
        &access.caller,
        Some(&entry.shown),
        None,
        list.form.dialect.version,
        false,
    )
    .ok()?;
    ids.shown.task.as_ref().is_some_and(|task| task.agent == entry.task).then_some(ids)
}

impl Inspector {
    /// Checks one task of a list, and gives its JSON.
    async fn listed(&mut self, mut reply: Reply<'_>, with_artifacts: bool) -> Result<Vec<u8>, Refusal> {
        self.notice(&reply).await?;
        if !with_artifacts {
            reply.hide_artifacts();
        }
        let _always_relayed = self.pass(&mut reply)?;
        let mut json = reply.item_json();
        self.guard(&mut json).map(|()| json)
    }
}

/// One failing task never fails a list. It is left out, and the audit record says why.
fn report<T>(checked: Result<T, Refusal>, inspector: &mut Inspector, record: &mut Record) -> Option<T> {
    inspector.report(record);
    record.task = None;
    checked.inspect_err(|refusal| record.detail = Some(format!("a task was left out: {refusal}"))).ok()
}

/// Only a task that has ended is sure to be as the index last saw it.
fn may_match(entry: &Entry, query: &ListQuery) -> bool {
    let state = TaskState::from_number(entry.state);
    state.is_none_or(|state| state.phase() != Phase::Ended) || matches(state, entry.status_time, query)
}

fn matches(state: Option<TaskState>, time: SystemTime, query: &ListQuery) -> bool {
    query.state.is_none_or(|wanted| state == Some(wanted)) && query.after.is_none_or(|after| time >= after)
}

fn token_purpose(access: &AgentClient) -> Vec<u8> {
    [b"page", &access.sealer().owner_key(access.caller.principal().as_str()).0[..]].concat()
}

fn seal_token(access: &AgentClient, cursor: Cursor) -> Result<String, Refusal> {
    let sealed = access.snapshot.secrets.encrypt(&token_purpose(access), &cursor.0);
    sealed
        .map(|bytes| BASE64_URL_SAFE_NO_PAD.encode(bytes))
        .map_err(|error| Reason::Unavailable.because(error.to_string()))
}

fn open_token(access: &AgentClient, token: &str) -> Result<Cursor, Refusal> {
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(token).ok();
    let cursor = bytes
        .and_then(|bytes| access.snapshot.secrets.decrypt(&token_purpose(access), &bytes)?.try_into().ok());
    cursor
        .map(Cursor)
        .ok_or_else(|| Reason::InvalidParams.because("`pageToken` is not one that this caller was given"))
}
