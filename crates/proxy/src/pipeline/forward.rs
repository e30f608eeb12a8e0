//! Sends a call that has passed every check, and takes the agent's response through [`reply`](super::reply).

use std::time::SystemTime;

use gate_content::guard::Direction;
use gate_content::text::Runs;
use gate_protocol::{Binding, ListQuery, Method, Outgoing, Reason, Refusal, ReplyFormat, grpc};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};

use super::agent_client::{AgentClient, SendError};
use super::reply::{
    Checked, EventStream, Replies, ReplyError, ReplyPath, StreamState, TaskIndex, Wait, first_runs, list,
};
use super::request::{Job, Outbound, OutboundCall};
use super::response::{self, Body};
use super::webhook_change::AgentOutcome;
use crate::agents::response::AgentResponse;
use crate::auth::delegation;
use crate::headers::{A2A_JSON, spell_extensions_both_ways};
use crate::net::budget::Lease;
use crate::net::offload;
use crate::telemetry::{ChainLink, Record};

const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
const GRPC_TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");

/// How a call is answered.
pub enum Answered {
    /// At once.
    Whole(Response<Body>),
    /// By events, after these headers of the agent's.
    Stream(Box<EventStream>, HeaderMap),
}

/// Has the agent, or for a list the index, answer a call.
pub async fn forward(call: Outbound, mut lease: Lease, record: &mut Record) -> Result<Answered, ReplyError> {
    let (job, mut call) = call.into_parts();
    lease.expect_reply();
    let outgoing = match job {
        Job::Send(outgoing) => outgoing,
        Job::List(query) => return Box::pin(answer_from_index(&call, &query, lease, record)).await,
    };
    // If the caller gives up, a new task must still reach its list, and a webhook must be as the agent has it.
    if call.starts_task() || call.change.is_some() {
        offload::outlive_caller();
    }
    let mut runs = Runs::default();
    if call.streams() && call.ids.task().is_some() && call.client.guards(Direction::Reply).enforces() {
        runs = Box::pin(first_runs(&call.client, &call.translator.agent, &call.ids, &mut lease)).await;
    }
    lease.resize(outgoing.body.len())?;
    // The other calls that are ready are checked first, and then all are sent in a row. That keeps the checks and
    // the kernel's send path in the CPU's caches, and saves 5% of a small call's CPU.
    futures_lite::future::yield_now().await;
    let response = match send(&call, outgoing, record).await {
        Ok(response) => response,
        Err(_) if call.has_deleted_webhook() => return acknowledge(call.translator.caller(), lease),
        Err(SendError { refusal, maybe_sent }) => {
            if let Some(change) = call.change.take() {
                Box::pin(change.conclude(&call.client, &call.ids, AgentOutcome::Failed { maybe_sent }))
                    .await?;
            }
            return Err(refusal.into());
        }
    };
    lease.shrink_to(0);
    relay(call, response, runs, lease, record).await
}

/// Checks the agent's `response` to `call`. `runs` is where the text of a stream begins.
async fn relay(
    mut call: Box<OutboundCall>,
    mut response: Box<AgentResponse>,
    runs: Runs,
    mut lease: Lease,
    record: &mut Record,
) -> Result<Answered, ReplyError> {
    let (streams, has_deleted_webhook) = (call.streams(), call.has_deleted_webhook());
    let (wait, timeout) = (call.wait.take(), call.client.agent.timeout);
    let deadline = call.started + timeout;
    let mut headers = response.headers_for_caller(&call.translator.agent);
    if call.client.translates(call.translator.caller().dialect) {
        spell_extensions_both_ways(&mut headers);
    }
    let mut replies = replies_to(*call, &response, runs);
    if streams && response.is_stream(&replies.translator.agent) {
        record.answered();
        return match Box::pin(EventStream::open(replies, *response, lease, record)).await {
            Ok(events) => Ok(Answered::Stream(events, headers)),
            Err(error) => Err(error.with_headers(headers)),
        };
    }
    let end = replies.process_whole(&mut response, timeout, &mut lease).await;
    record.answered_at(response.ended);
    let mut output = match replies.finish(end, record).await {
        (output, Ok(())) => output,
        (_, Err(_)) if has_deleted_webhook => return acknowledge(replies.translator.caller(), lease),
        (_, Err(error)) => return Err(error.with_headers(headers)),
    };
    if let Some(wait) = wait.filter(|_| Wait::is_needed(&replies)) {
        output = Box::pin(wait.until_stopped(&replies, output, deadline, &mut lease, record)).await?;
    }
    let mut answer = answer(replies.translator.caller(), output, &response)?;
    answer.headers_mut().extend(headers);
    whole(answer, lease)
}

fn replies_to(call: OutboundCall, response: &AgentResponse, runs: Runs) -> Box<Replies> {
    let index = if call.sends() { TaskIndex::of_send(call.slot, &call.ids) } else { TaskIndex::default() };
    let path = match call.translator.agent.method.is_some_and(Method::streams) {
        true => ReplyPath::Events(StreamState::of_stream(call.ids.task().is_some(), runs)),
        false => ReplyPath::Answer(call.permit),
    };
    Replies::new(call.client, call.translator, *call.ids, index, path, response.origin(), call.change)
}

async fn answer_from_index(
    call: &OutboundCall,
    query: &ListQuery,
    mut lease: Lease,
    record: &mut Record,
) -> Result<Answered, ReplyError> {
    record.forwarded();
    let page =
        list::page(&call.client, &call.translator, call.ids.context(), query, &mut lease, record).await?;
    whole(response::result(call.translator.caller(), page)?, lease)
}

async fn send(
    call: &OutboundCall,
    outgoing: Outgoing,
    record: &mut Record,
) -> Result<Box<AgentResponse>, SendError> {
    let (client, format, ids) = (&call.client, &call.translator.agent, &call.ids);
    let (binding, from_caller) = (format.dialect.binding, client.headers());
    let token =
        (call.sends() && client.agent.delegates).then(|| delegation_token(client, record)).transpose()?;
    // On a call that names no task, this could make an agent replay someone else's stream.
    let resumed = from_caller.get(LAST_EVENT_ID).filter(|id| ids.task().is_some() && id.to_str().is_ok());
    // A send that starts a task is awaited past its caller's deadline, so that the task is listed.
    let deadline =
        (binding == Binding::Grpc && !call.starts_task()).then(|| from_caller.get(GRPC_TIMEOUT)).flatten();
    let left = deadline
        .and_then(grpc::parse_timeout)
        .map(|deadline| deadline.saturating_sub(call.started.elapsed()));
    let timeout = left.map_or(client.agent.timeout, |left| left.min(client.agent.timeout));
    record.forwarded();
    let build = || {
        let mut request = client.request(format, outgoing.clone())?;
        let headers = request.headers_mut();
        record.propagate(from_caller, headers);
        headers.extend(token.as_ref().map(|token| (delegation::HEADER.clone(), token.clone())));
        headers.extend(resumed.map(|id| (LAST_EVENT_ID, id.clone())));
        headers.extend(left.map(|left| (GRPC_TIMEOUT, grpc::format_timeout(left))));
        Ok(request)
    };
    let response = client.send(binding, build, ids.placement(), timeout).await?;
    record.repaired |= response.repairs;
    Ok(response)
}

/// The token with which the agent may call others for this send's user.
fn delegation_token(client: &AgentClient, record: &mut Record) -> Result<HeaderValue, Refusal> {
    let (snapshot, id) = (&client.snapshot, record.id());
    record.chain.get_or_insert_with(|| Box::new(ChainLink { id, parent: None, via: Vec::new() }));
    let delegation =
        gate_policy::delegate(&snapshot.policy, &client.caller, &client.agent, id, SystemTime::now());
    delegation::write(&snapshot.secrets, &delegation)
}

/// The response for what passed of an agent's whole `response`.
fn answer(
    format: &ReplyFormat,
    mut output: Vec<Checked>,
    response: &AgentResponse,
) -> Result<Response<Body>, Refusal> {
    // Some agents answer a streaming call with one plain result.
    if format.method.is_some_and(Method::streams) {
        return Ok(response::stream(format, response::last_events(format, &output, None)?));
    }
    let checked = output.pop().ok_or_else(|| Reason::InvalidReply.because("the reply is empty"))?;
    let mut answer = response::result(format, checked)?;
    if format.dialect.binding == Binding::Rest {
        if response.status == StatusCode::CREATED {
            *answer.status_mut() = StatusCode::CREATED;
        }
        if response.has_type("application/a2a+json") {
            answer.headers_mut().insert(CONTENT_TYPE, A2A_JSON);
        }
    }
    Ok(answer)
}

/// A webhook that the gateway has deleted gets no more, whatever the agent says.
fn acknowledge(format: &ReplyFormat, lease: Lease) -> Result<Answered, ReplyError> {
    whole(response::result(format, Checked::acknowledgement(format))?, lease)
}

fn whole(response: Response<Body>, lease: Lease) -> Result<Answered, ReplyError> {
    Ok(Answered::Whole(response.map(|body| body.holding(lease))))
}
