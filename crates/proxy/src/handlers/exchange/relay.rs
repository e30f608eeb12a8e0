//! Forwards a cleared call, and answers with what passes the checks.

use gate_policy::Permit;
use gate_protocol::{A2aError, Answer, Binding, Envelope, Method, Outgoing, Refusal, grpc};
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderName, Response, StatusCode};

use super::push::Pending;
use super::stream::Opened;
use super::{Answered, Cleared, Exchange, Job, list};
use crate::agents::response::{AgentResponse, Whole};
use crate::handlers::respond::{self, A2A_JSON, Body};
use crate::net::budget::Lease;
use crate::pipeline::inspect::Inspector;

const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
const GRPC_TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");

impl Exchange {
    pub(super) async fn relay(&mut self, cleared: Cleared, mut lease: Lease) -> Result<Answered, Refusal> {
        let Cleared { mut inspector, permit, job } = cleared;
        lease.clear();
        let response = match job {
            Job::List(query) => {
                self.record.forwarded();
                let page =
                    Box::pin(list::from_index(&inspector, &query, &mut self.record, &mut lease)).await?;
                respond::result(&self.form, StatusCode::OK, self.form.result(page.to_json()))?
            }
            Job::Forward(outgoing, mut push) => {
                let mut arrival = self.forward(&mut inspector, outgoing, &mut lease).await?;
                if self.form.method.is_some_and(Method::streams) && arrival.is_stream(&self.form) {
                    self.record.answered();
                    return Ok(Answered::Stream(Box::new(Opened::new(inspector, arrival, lease, push)?)));
                }
                let response = self.unary(&mut inspector, &mut arrival, &permit, &mut push, &mut lease).await;
                inspector.report(&mut self.record);
                if let Some(push) = push {
                    Box::pin(push.conclude(&inspector, self.record.agent_error.is_none())).await;
                }
                let mut response = response?;
                arrival.copy_headers(response.headers_mut());
                response
            }
        };
        Ok(Answered::Whole(response.map(|mut body| {
            // Only the answer is still in memory.
            lease.release(lease.held().saturating_sub(body.data.len()));
            body.lease = Some(lease);
            body
        })))
    }

    async fn forward(
        &mut self,
        inspector: &mut Inspector,
        outgoing: Outgoing,
        lease: &mut Lease,
    ) -> Result<AgentResponse, Refusal> {
        let (access, names_task) = (&inspector.access, inspector.ids.shown.task.is_some());
        lease.release(lease.held().saturating_sub(outgoing.body.len()));
        let mut request = access.request(&self.form, outgoing)?;
        self.record.propagate(&access.headers, request.headers_mut());
        // On a call that names no task, this could make an agent replay someone else's stream.
        let resumed = access.headers.get(LAST_EVENT_ID).filter(|id| names_task && id.to_str().is_ok());
        request.headers_mut().extend(resumed.map(|id| (LAST_EVENT_ID, id.clone())));
        let mut timeout = access.agent.timeout;
        // If the caller gives up, or its deadline passes, its task must still reach its list.
        let starts_task = self.form.method.is_some_and(Method::sends) && !names_task;
        self.carrier.outlive_caller(starts_task);
        if self.form.dialect.binding == Binding::Grpc
            && !starts_task
            && let Some(deadline) = access.headers.get(GRPC_TIMEOUT).and_then(grpc::parse_timeout)
        {
            let left = deadline.saturating_sub(self.record.started().elapsed());
            request.headers_mut().insert(GRPC_TIMEOUT, grpc::format_timeout(left));
            timeout = timeout.min(left);
        }
        self.record.forwarded();
        let arrival = access.send(&self.form, request, inspector.ids.placement(), timeout).await?;
        lease.release_all();
        inspector.ids.place(access.sealer(), arrival.replica);
        inspector.presented = arrival.presented.clone();
        Ok(arrival)
    }

    async fn unary(
        &mut self,
        inspector: &mut Inspector,
        arrival: &mut AgentResponse,
        permit: &Permit,
        push: &mut Option<Pending>,
        lease: &mut Lease,
    ) -> Result<Response<Body>, Refusal> {
        let access = &inspector.access;
        let whole = arrival.read(&self.form, access.limits(), access.agent.timeout, lease).await?;
        self.record.answered();
        let json = match whole {
            Whole::Error(fault) => return self.agent_fault(inspector, arrival, fault).await,
            // The JS SDK answers a delete with 204, which the Python client cannot read.
            Whole::Json(json) if json.is_empty() && self.form.method == Some(Method::PushDelete) => {
                return respond::result(&self.form, StatusCode::OK, self.form.result(b"{}".into()));
            }
            Whole::Json(json) => json,
        };
        self.carrier.line_up(json.len()).await;
        let envelope = match Answer::parse(&self.form, &json, access.limits().json())? {
            Answer::Result(envelope) => envelope,
            Answer::Error(fault) => return self.agent_fault(inspector, arrival, fault).await,
        };
        let answer = match self.form.method {
            Some(Method::Send | Method::Get | Method::Cancel) => {
                let mut reply = envelope.into_reply()?;
                lease.charge(reply.doc.footprint())?;
                push.iter_mut().for_each(|push| push.notice(&reply));
                inspector.unary(&mut reply).await?
            }
            Some(Method::Stream | Method::Subscribe) => {
                drop(envelope);
                return Box::pin(super::stream::of_one_event(inspector, &json, lease)).await;
            }
            _ => Box::pin(self.other_answer(inspector, envelope, permit, push)).await?,
        };
        let status = if arrival.status == StatusCode::CREATED { arrival.status } else { StatusCode::OK };
        let mut response = respond::result(&self.form, status, answer)?;
        if self.form.dialect.binding == Binding::Rest && arrival.has_type("application/a2a+json") {
            response.headers_mut().insert(CONTENT_TYPE, A2A_JSON);
        }
        Ok(response)
    }

    /// The answers that are neither a task nor a message.
    async fn other_answer(
        &mut self,
        inspector: &mut Inspector,
        envelope: Envelope<'_>,
        permit: &Permit,
        push: &mut Option<Pending>,
    ) -> Result<Vec<u8>, Refusal> {
        let mut answer = match (self.form.method, push) {
            (Some(Method::List), _) => self
                .form
                .result(list::from_agent(inspector, envelope.into_page()?, &mut self.record).await.to_json()),
            (Some(Method::ExtendedCard), _) => {
                let (access, source) = (&inspector.access, envelope.into_json()?);
                let cards = access.snapshot.cards();
                let card = cards.extended(
                    &access.caller,
                    &access.agent,
                    permit,
                    self.form.dialect,
                    &source,
                    &mut inspector.cleaner,
                );
                self.form.result(card.await?.into_bytes())
            }
            (Some(Method::PushDelete), _) => envelope.into_acknowledgement(&self.form),
            (Some(Method::PushCreate | Method::PushGet | Method::PushList), Some(push)) => {
                // The caller's own token comes back here, so the guard has nothing to find in it.
                return push.restore(inspector, envelope.into_webhooks()?).await;
            }
            _ => envelope.into_cleaned(&mut inspector.cleaner)?,
        };
        inspector.guard(&mut answer).map(|()| answer)
    }

    async fn agent_fault(
        &mut self,
        inspector: &mut Inspector,
        arrival: &mut AgentResponse,
        fault: A2aError,
    ) -> Result<Response<Body>, Refusal> {
        self.record.agent_error = Some(fault.code);
        let about_task = matches!(self.form.method, Some(Method::Get | Method::Cancel));
        let is_gone = about_task && fault.is_task_not_found() && inspector.ids.was_made_by(arrival.replica);
        if let Some(task) = inspector.ids.shown.task.as_ref().filter(|_| is_gone) {
            Box::pin(inspector.access.snapshot.store.forget(inspector.ids.owner_key, &task.agent)).await;
        }
        let mut response = respond::fault(&self.form, &inspector.fault(fault)?);
        if self.form.dialect.binding == Binding::Rest && matches!(arrival.status.as_u16(), 429 | 503) {
            response.headers_mut().extend(retry_after(arrival).map(|seconds| (RETRY_AFTER, seconds.into())));
        }
        Ok(response)
    }
}

/// The agent's `Retry-After`, if it is a number of seconds.
fn retry_after(arrival: &AgentResponse) -> Option<u32> {
    let text = arrival.headers.get(RETRY_AFTER)?.to_str().ok()?;
    text.parse().ok().filter(|_| text.bytes().all(|byte| byte.is_ascii_digit()))
}
