//! How a call ends when it has no result: with the gateway's refusal, or with the agent's own error.

use gate_content::guard::guard_json;
use gate_content::text::TextChecks;
use gate_protocol::{A2aError, Reason, Refusal};
use http::HeaderMap;

use super::scan::Scan;
use crate::pipeline::agent_client::AgentClient;
use crate::pipeline::ids::Ids;
use crate::telemetry::Record;

/// Why a call has no result, or a stream no further event.
pub enum ReplyError {
    /// The gateway said no, or could not get a usable reply.
    Refused(Refusal),
    /// The agent answered with an error of the protocol.
    Agent(Box<CheckedError>),
}

impl From<Refusal> for ReplyError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl ReplyError {
    pub(in crate::pipeline) fn on_the_wire(&self) -> A2aError {
        match self {
            Self::Refused(refusal) => refusal.into(),
            Self::Agent(checked) => checked.error.clone(),
        }
    }

    /// Adds the agent's headers that may go with an error of its own.
    pub(in crate::pipeline) fn with_headers(mut self, headers: HeaderMap) -> Self {
        if let Self::Agent(checked) = &mut self {
            checked.headers = headers;
        }
        self
    }

    /// Writes it into the call's audit record.
    pub(crate) fn audit(self, record: &mut Record) {
        match self {
            Self::Refused(refusal) => record.refusal = Some(refusal),
            Self::Agent(checked) => record.agent_error = Some(checked.error.code),
        }
    }
}

/// An agent's error, made fit for a caller.
pub struct CheckedError {
    error: A2aError,
    headers: HeaderMap,
}

impl CheckedError {
    pub(super) fn new(
        mut error: A2aError,
        client: &AgentClient,
        ids: &Ids,
        text: &mut TextChecks,
    ) -> Result<Box<Self>, Refusal> {
        if error.is_task_not_found() {
            // SDKs word it differently, and a forgotten task must look like someone else's.
            error = A2aError::from(&Reason::TaskNotFound.because(""));
            return Ok(Box::new(Self { error, headers: HeaderMap::new() }));
        }
        if !client.caller.exposure(&client.agent).metadata {
            error.withhold_text();
        }
        error.clean(&mut text.cleaner)?;
        let (addresses, mut repeats_secret) = (client.upstream.addresses(), false);
        error.rewrite(&mut |words| {
            let words =
                addresses.iter().fold(ids.show_in(words), |words, address| words.replace(address, "[agent]"));
            let mut bytes = words.into_bytes();
            repeats_secret |= text.secrets.conceal(&mut bytes).is_err();
            String::from_utf8_lossy(&bytes).into_owned()
        });
        if repeats_secret {
            error.withhold_text();
        } else if !text.guards.is_empty() {
            error.edit(|json| guard_json(json, &mut text.guards))?;
        }
        Ok(Box::new(Self { error, headers: HeaderMap::new() }))
    }

    /// Has the scanners, if there are any, judge its words.
    pub(super) async fn scanned(mut self: Box<Self>, scan: Option<Scan<'_>>) -> Result<Box<Self>, Refusal> {
        // These words are the gateway's own.
        if let Some(scan) = scan.filter(|_| !self.error.is_task_not_found()) {
            scan.error(&mut self.error).await?;
        }
        Ok(self)
    }

    pub(super) fn error(&self) -> &A2aError {
        &self.error
    }

    pub(in crate::pipeline) fn headers(&self) -> &HeaderMap {
        &self.headers
    }
}

/// Whether a refusal says nothing of its task, so that a page without the task would mislead.
pub(super) fn fails_a_list(refusal: &Refusal) -> bool {
    matches!(refusal.reason, Reason::Overloaded | Reason::ScannerUnavailable)
}
