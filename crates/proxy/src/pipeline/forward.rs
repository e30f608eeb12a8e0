//! Sends a call that has passed every check, and takes the agent's response through [`reply`](super::reply).

use gate_protocol::{Binding, Method, Outgoing, Reason, Refusal, ReplyFormat, grpc};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, Response, StatusCode};
use tokio::time::Instant;

use super::agent_client::{AgentClient, SendError};
use super::ids::Ids;
use super::reply::{Checked, Delivery, EventStream, Replies, ReplyError, StreamState, TaskIndex, list};
use super::request::{Job, Outbound, OutboundParts};
use super::response::{self, Body};
use super::webhook_change::AgentOutcome;
use crate::agents::response::AgentResponse;
use crate::headers::A2A_JSON;
use crate::net::budget::Lease;
use crate::net::offload;
use crate::telemetry::Record;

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
    let OutboundParts { job, format, client, permit, ids, slot, started } = *call.into_parts();
    lease.expect_reply();
    let (outgoing, change) = match job {
        Job::Send(outgoing, change) => (outgoing, change),
        Job::List(query) => {
            record.forwarded();
            let page =
                Box::pin(list::page(&client, &format, ids.context(), &query, &mut lease, record)).await?;
            return whole(response::result(&format, page)?, lease);
        }
    };
    let (sends, streams) =
        (format.method.is_some_and(Method::sends), format.method.is_some_and(Method::streams));
    // If the caller gives up, a new task must still reach its list, and a webhook must be as the agent has it.
    if (sends && ids.task().is_none()) || change.is_some() {
        offload::outlive_caller();
    }
    // A webhook that the gateway has deleted gets no more, whatever the agent says.
    let deleted = change.as_ref().is_some_and(|change| change.has_deleted());
    lease.shrink_to(outgoing.body.len());
    // The other calls that are ready are checked first, and then all are sent in a row. That keeps the checks and
    // the kernel's send path in the CPU's caches, and saves 5% of a small call's CPU.
    futures_lite::future::yield_now().await;
    let mut response = match send(&client, &format, &ids, outgoing, started, record).await {
        Ok(response) => response,
        Err(_) if deleted => {
            return whole(response::result(&format, Checked::acknowledgement(&format))?, lease);
        }
        Err(SendError { refusal, maybe_sent }) => {
            if let Some(change) = change {
                Box::pin(change.conclude(&client, &ids, AgentOutcome::Failed { maybe_sent })).await?;
            }
            return Err(refusal.into());
        }
    };
    lease.shrink_to(0);

    let index = if sends { TaskIndex::of_send(slot, &ids) } else { TaskIndex::default() };
    let delivery = if streams {
        Delivery::Events(StreamState::of_stream(ids.task().is_some()))
    } else {
        Delivery::Answer(permit)
    };
    let (timeout, headers) = (client.agent.timeout, response.headers_for_caller(&format));
    let mut replies = Replies::new(client, format, ids, index, delivery, response.origin(), change);
    if streams && response.is_stream(&replies.format) {
        record.answered();
        return Ok(Answered::Stream(Box::new(EventStream::new(replies, response, lease)), headers));
    }
    let end = replies.process_whole(&mut response, timeout, &mut lease).await;
    record.answered_at(response.ended);
    let (output, end) = replies.finish(end, record).await;
    let mut answer = match end {
        Err(_) if deleted => response::result(&replies.format, Checked::acknowledgement(&replies.format))?,
        Err(error) => return Err(error.with_headers(headers)),
        Ok(()) => answer(&replies.format, output, &response)?,
    };
    answer.headers_mut().extend(headers);
    whole(answer, lease)
}

async fn send(
    client: &AgentClient,
    format: &ReplyFormat,
    ids: &Ids,
    outgoing: Outgoing,
    started: Instant,
    record: &mut Record,
) -> Result<AgentResponse, SendError> {
    let (mut request, from_caller) = (client.request(format, outgoing)?, client.headers());
    record.propagate(from_caller, request.headers_mut());
    // On a call that names no task, this could make an agent replay someone else's stream.
    let resumed = from_caller.get(LAST_EVENT_ID).filter(|id| ids.task().is_some() && id.to_str().is_ok());
    request.headers_mut().extend(resumed.map(|id| (LAST_EVENT_ID, id.clone())));
    let (binding, mut timeout) = (format.dialect.binding, client.agent.timeout);
    // A send that starts a task is awaited past its caller's deadline, so that the task is listed.
    let starts_task = format.method.is_some_and(Method::sends) && ids.task().is_none();
    if binding == Binding::Grpc
        && !starts_task
        && let Some(deadline) = from_caller.get(GRPC_TIMEOUT).and_then(grpc::parse_timeout)
    {
        let left = deadline.saturating_sub(started.elapsed());
        request.headers_mut().insert(GRPC_TIMEOUT, grpc::format_timeout(left));
        timeout = timeout.min(left);
    }
    record.forwarded();
    client.send(binding, request, ids.placement(), timeout).await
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

fn whole(response: Response<Body>, lease: Lease) -> Result<Answered, ReplyError> {
    Ok(Answered::Whole(response.map(|body| body.holding(lease))))
}
